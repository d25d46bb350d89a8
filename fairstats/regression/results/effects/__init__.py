"""How predictions change with one variable, through all of its terms."""
