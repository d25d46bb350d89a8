"""Comparing like with like: within strata, and among people with like controls."""
