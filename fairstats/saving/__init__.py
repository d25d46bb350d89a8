"""The saved format, which "The saved format" in the manual writes down, and its migrations."""
