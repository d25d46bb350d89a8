"""The fair_* functions: check the arguments, then join the steps."""
