"""Scores from which an attribute cannot be recovered, to a limit."""
