"""Arrays only: moments, constraints, solvers, eigenproblems and covariance."""
