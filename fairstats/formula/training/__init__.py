"""Learning a design from the training rows."""
