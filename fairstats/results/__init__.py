"""Immutable results, and their summaries and reports."""
