"""Fits at many limits: paths and cross-validation."""
