"""Intervals for a new response that hold in each group."""
