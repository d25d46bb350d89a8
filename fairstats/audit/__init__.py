"""Statistics of any predictions by group."""
