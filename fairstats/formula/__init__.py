"""From a formula's text to a design that can be stored, and from rows to its columns. Alone in using patsy."""
