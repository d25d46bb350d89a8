"""The command line."""

from fairstats.cli.commands import main

__all__ = ["main"]
