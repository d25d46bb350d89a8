"""From a formula's text to a specification, before any row is read."""
