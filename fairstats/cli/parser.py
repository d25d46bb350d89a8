"""The list of commands, and the parser that is made from it."""

import argparse
from collections.abc import Sequence
from typing import NoReturn, Protocol

from fairstats.cli.arguments import compared_model_files
from fairstats.cli.commands import audit, boost, compare, cox, gap, glm, ols, pca, predict, search
from fairstats.cli.output import Output
from fairstats.version import __version__


class Command(Protocol):
    """What each module in `commands/` provides."""

    PURPOSE: str

    def add_flags(self, command: argparse.ArgumentParser) -> None: ...

    def run(self, flags: argparse.Namespace) -> Output: ...


# In the order of --help.
COMMANDS: dict[str, Command] = {
    "ols": ols,
    "glm": glm,
    "cox": cox,
    "boost": boost,
    "search": search,
    "compare": compare,
    "pca": pca,
    "audit": audit,
    "gap": gap,
    "predict": predict,
}


class _Parser(argparse.ArgumentParser):
    """Reports a wrong flag in one line, without the usage."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fairstats: error: {message} (see {self.prog} --help)\n")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fairstats", description="Fair regression, fair PCA, pay gaps and fairness audits.")
    parser.add_argument("--version", action="version", version=f"fairstats {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        # Abbreviations would break as flags are added.
        subparser = subparsers.add_parser(name, help=command.PURPOSE, description=command.PURPOSE, allow_abbrev=False)
        command.add_flags(subparser)
    return parser


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """The flags of a command line. If they are wrong, exit with status 2."""
    parser = make_parser()
    flags = parser.parse_args(arguments)
    if lacking := _lacking_flags(flags):
        parser.prog += f" {flags.command}"
        parser.error(f"the following arguments are required: {', '.join(lacking)}")
    return flags


def _lacking_flags(flags: argparse.Namespace) -> list[str]:
    """The flags that are required unless a saved model brings their values with it, and were not given."""
    if flags.command == "predict" or compared_model_files(flags):
        return []
    lacking = []
    if not flags.sensitive and not getattr(flags, "probabilities", None):
        lacking.append("--sensitive")
    if flags.command == "compare" and flags.outcome is None:
        lacking.append("--outcome")
    return lacking
