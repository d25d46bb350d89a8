"""The results that users hold, and their text."""
