"""Immutable results, their summaries, and saving and loading."""
