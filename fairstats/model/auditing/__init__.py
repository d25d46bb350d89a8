"""The audit of a fitted model."""
