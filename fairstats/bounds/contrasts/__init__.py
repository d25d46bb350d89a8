"""What bounds on ratios and gaps share: each compares two groups' means."""
