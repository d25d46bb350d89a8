"""Moments, the CoD and small linear algebra. Arrays only."""
