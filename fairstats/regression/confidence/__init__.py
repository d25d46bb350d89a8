"""Tighter limits for the training rows, so that the bounds hold beyond them."""
