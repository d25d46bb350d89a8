"""Arrays in, a certified solution out. Alone in using cvxpy."""
