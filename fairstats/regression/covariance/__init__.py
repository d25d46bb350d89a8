"""A regression's standard errors."""
