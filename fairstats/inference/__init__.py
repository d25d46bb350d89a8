"""Influence functions, and the sandwich covariance that they give."""
