"""How each kind of model is fitted, a file for each."""
