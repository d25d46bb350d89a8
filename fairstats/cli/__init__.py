"""The command line.

`commands/` has a file for each command, with its flags and what it does. `reading/` turns a file into a table. The
files beside this one hold what several commands share.
"""

from fairstats.cli.running import main

__all__ = ["main"]
