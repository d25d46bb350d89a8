"""The command line."""

from fairstats.cli.running import main

__all__ = ["main"]
