"""Means, distributions and ranks by group, with their intervals and tests."""
