"""Least squares and its relatives, under any list of bounds."""
