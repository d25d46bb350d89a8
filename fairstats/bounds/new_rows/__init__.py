"""How far a bound that holds on the training rows can be expected to hold on others."""
