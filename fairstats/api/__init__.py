"""A file for each public function: its signature, its docstring, its argument checks, and its steps in order."""
