"""Running a command: its checks, its messages and its exit status."""

from __future__ import annotations

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from fairstats.cli.commands import COMMANDS
from fairstats.cli.gap import settle_formula
from fairstats.cli.parser import parse
from fairstats.errors import (
    Argument,
    FairstatsError,
    FairstatsWarning,
    InputError,
    Message,
    NumbersAsTextError,
    UnknownColumnError,
    listing,
)
from fairstats.files import write_whole
from fairstats.render.text import printable

FLAGGED = 3


def _check_outputs(flags: argparse.Namespace) -> None:
    """Before any work, so that a mistyped path neither wastes a fit nor overwrites an input."""
    file = url2pathname(urlparse(flags.file).path) if flags.file.startswith("file://") else flags.file
    saved = [each for each in getattr(flags, "models", None) or () if isinstance(each, Path)]
    used = {Path(name).expanduser().resolve() for name in (file, getattr(flags, "model", file), *saved)}
    used |= {Path(flags.test).expanduser().resolve()} if getattr(flags, "test", None) else set()
    if getattr(flags, "title", None) and not flags.report:
        raise InputError("--title is the report's heading, so it needs --report.")
    if getattr(flags, "reveal", False) and not flags.save:
        raise InputError("--reveal is about the saved model, so it needs --save.")
    for flag in ("report", "save", "output", "json"):
        if (name := getattr(flags, flag, None)) and (flag, name) != ("json", "-"):
            path = Path(name).expanduser().resolve()
            if path in used:
                raise InputError(f"--{flag} {name} would overwrite another file of this command.")
            if any(path.is_relative_to(folder) for folder in used if folder.is_dir()):
                raise InputError(
                    f"--{flag} {name} is inside the input folder, where it would be read as data next time."
                )
            if not path.parent.is_dir():
                raise InputError(f"--{flag} {name} is in a folder that does not exist.")
            if flag == "json" and path.suffix.lower() != ".json":
                raise InputError(f"--json {name} should end in .json.")
            if flag == "output":
                _check_format(flags.command, name, path.suffix.lower())
            used.add(path)


def _check_format(command: str, name: str, suffix: str) -> None:
    if command == "gap" and suffix != ".xlsx":
        raise InputError(f"--output writes a workbook, so {name} should end in .xlsx.")
    if suffix in (".xls", ".parquet", ".dta", ".tsv") or (suffix == ".xlsx" and command not in ("gap", "audit")):
        raise InputError(f"--output writes CSV, so {name} should end in .csv.")


def _spelt(part: str | Argument, flags: argparse.Namespace) -> str:
    """An argument that this command has a flag for is shown as that flag."""
    if isinstance(part, str) or part.name not in vars(flags):
        return str(part)
    flag = f"--{part.name.replace('_', '-')}"
    if part.value is False:
        return f"--no-{flag[2:]}"
    return flag if part.value is True or part.value == "" else f"{flag} {part.value}"


def _say(kind: str, problem: Exception | str, flags: argparse.Namespace) -> None:
    """One line, with the library's advice put in terms of flags."""
    parts = Message(problem if isinstance(problem, str) else problem.args[0]).parts
    if isinstance(problem, NumbersAsTextError):
        parts[-1] = (
            "Mend it in the file, or wrap it in C() if the values are labels. For decimal commas pass --decimal , and "
            "for thousands --thousands; for a sign such as $, --currency; for words that mean missing, --na."
        )
    if isinstance(problem, UnknownColumnError):
        parts.append(" If those are not its column names, see --skip-rows, --sheet and --sep.")
    print(f"fairstats: {kind}: {printable(''.join(_spelt(part, flags) for part in parts))}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    flags = parse(arguments)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            if flags.command == "gap":
                settle_formula(flags)
            _check_outputs(flags)
            result = COMMANDS[flags.command](flags)
        said = {str(each.message): each.message for each in caught}
        output, target = result.text, getattr(flags, "json", None)
        if target == "-":
            output = result.as_json(flags.command, list(said))
        elif target:
            write_whole(target, result.as_json(flags.command, list(said)).encode())
        for warning in said.values():
            _say("warning", warning if isinstance(warning, FairstatsWarning) else str(warning), flags)
        if flags.command == "predict" and isinstance(
            sys.stdout, io.TextIOWrapper
        ):  # CSV is a file, whatever the locale
            sys.stdout.reconfigure(encoding="utf-8", newline="\n")
        sys.stdout.write(output)
        sys.stdout.flush()
        if getattr(flags, "fail_on_flag", False) and result.flagged:
            _say("flagged", f"{listing(result.flagged, 12)}.", flags)
            return FLAGGED
    except FairstatsError as error:
        _say("error", error, flags)
        return 1
    except UnicodeEncodeError:
        _say("error", "This terminal cannot show the data's labels. Set PYTHONUTF8=1.", flags)
        return 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again on exit
    except KeyboardInterrupt:
        return 130
    return 0
