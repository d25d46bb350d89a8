"""A file for each command: its `PURPOSE`, `add_flags` and `run`."""
