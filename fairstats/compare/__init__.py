"""Comparing models on the same rows, and the search for a less discriminatory one."""
