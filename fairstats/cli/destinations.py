"""Checks on the files that a command is to write.

They come before any work, so that a mistyped path neither wastes a fit nor overwrites an input.
"""

from argparse import Namespace
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from fairstats.cli.arguments import compared_model_files
from fairstats.cli.shared_flags import STANDARD_OUTPUT
from fairstats.errors import InputError
from fairstats.files import as_path, is_url


def check_destinations(flags: Namespace) -> None:
    taken = _input_paths(flags)
    if getattr(flags, "title", None) and not flags.report:
        raise InputError("--title is the report's heading, so it needs --report.")
    if getattr(flags, "reveal", False) and not flags.save:
        raise InputError("--reveal is about the saved model, so it needs --save.")

    for flag in ("report", "save", "output", "people", "json"):
        name = getattr(flags, flag, None)
        if not name or (flag == "json" and name == STANDARD_OUTPUT):
            continue
        path = _resolved(name)
        _check_place(f"--{flag} {name}", path, taken)
        if flag == "json" and path.suffix.lower() != ".json":
            raise InputError(f"--json {name} should end in .json.")
        if flag == "people" and path.suffix.lower() != ".xlsx":
            raise InputError(f"--people writes a workbook, so {name} should end in .xlsx.")
        if flag == "output":
            _check_output_format(flags.command, name, path.suffix.lower())
        taken.add(path)


def _resolved(name: str | Path) -> Path:
    return as_path(name).resolve()


def _input_paths(flags: Namespace) -> set[Path]:
    file = flags.file
    if file.startswith("file://"):
        file = url2pathname(urlparse(file).path)
    names = [file, *compared_model_files(flags)]
    if getattr(flags, "model", None):
        names.append(flags.model)
    if getattr(flags, "test", None):
        names.append(flags.test)
    return {_resolved(name) for name in names if not is_url(name)}


def _check_place(as_typed: str, path: Path, taken: set[Path]) -> None:
    if path in taken:
        raise InputError(f"{as_typed} would overwrite another file of this command.")
    if any(path.is_relative_to(folder) for folder in taken if folder.is_dir()):
        raise InputError(f"{as_typed} is inside the input folder, where it would be read as data next time.")
    if not path.parent.is_dir():
        raise InputError(f"{as_typed} is in a folder that does not exist.")


def _check_output_format(command: str, name: str, suffix: str) -> None:
    if command == "gap" and suffix != ".xlsx":
        raise InputError(f"--output writes a workbook, so {name} should end in .xlsx.")
    if suffix == ".xlsx" and command in ("gap", "audit"):
        return
    if suffix in (".xlsx", ".xls", ".parquet", ".dta", ".tsv"):
        raise InputError(f"--output writes CSV, so {name} should end in .csv.")
