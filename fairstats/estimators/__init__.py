"""Rows, a family and a constraint in; a predictor out."""
