"""Fair PCA."""
