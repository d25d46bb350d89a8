"""A factor's Python expression, and the functions that it may call."""
