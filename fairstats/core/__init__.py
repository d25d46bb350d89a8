"""Moments, the CoD, small linear algebra and other tools that work on arrays alone."""
