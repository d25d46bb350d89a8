"""One sandwich, one rule for degrees of freedom, and Wald's test."""
