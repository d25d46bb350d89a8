"""Boosted trees under bounds."""
