"""Decisions on more rows than memory holds: they are learned from a sample, and then corrected on all rows."""
