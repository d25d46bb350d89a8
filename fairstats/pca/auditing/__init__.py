"""Measuring a reduction: what its scores still reveal, and how well they represent each group."""
