"""Raw and adjusted gaps, and what explains them."""
