"""The list of commands, and the parser that is made from it."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any, NoReturn, Protocol

from fairstats.cli import repeats
from fairstats.cli.arguments import compared_model_files
from fairstats.cli.commands import adjust, audit, boost, compare, cox, gap, glm, ols, pca, predict, search
from fairstats.cli.output import Output
from fairstats.cli.shared_flags import STANDARD_OUTPUT
from fairstats.errors import InputError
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
    "adjust": adjust,
    "audit": audit,
    "gap": gap,
    "predict": predict,
}


class _Parser(argparse.ArgumentParser):
    """Reports a wrong flag in one line, without the usage. Its flags remember being given, so it parses only once."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, repeats.Store)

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
    flags, left_over = parser.parse_known_args(_with_bare_json(sys.argv[1:] if arguments is None else arguments))
    # argparse gives up on an optional argument at the first flag.
    if flags.command == "gap" and flags.second is None and len(left_over) == 1 and not left_over[0].startswith("-"):
        flags.second = left_over.pop()
    if left_over:
        parser.error(f"unrecognized arguments: {' '.join(left_over)}")
    if lacking := _lacking_flags(flags):
        parser.prog += f" {flags.command}"
        parser.error(f"the following arguments are required: {', '.join(lacking)}")
    return flags


def _with_bare_json(arguments: Sequence[str]) -> list[str]:
    """Keep --json from taking a formula that follows it for the name of its file."""
    spelt_out = list(arguments)
    for position, following in enumerate(arguments[1:]):
        if (
            arguments[position] == "--json"
            and _looks_like_formula(following)
            and not following.lower().endswith(".json")
        ):
            spelt_out[position] = f"--json={STANDARD_OUTPUT}"
    return spelt_out


def settle_formula(flags: argparse.Namespace) -> None:
    """Set `flags.file` and `flags.formula`, which may come in either order."""
    if flags.command == "gap":
        if (flags.second is None) == (flags.formula is None):
            raise InputError('Give one formula after the file, as in "log(pay) ~ grade + tenure".')
        if flags.second is not None:
            flags.formula = flags.second
    if flags.command == "pca" or "formula" not in flags:  # a PCA's formula has no tilde, and is always a flag
        return
    if _looks_like_formula(flags.file) and not _looks_like_formula(flags.formula):
        flags.file, flags.formula = flags.formula, flags.file


def _looks_like_formula(text: str) -> bool:
    """A tilde at the very start is a path's home folder."""
    return "~" in text[1:]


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
