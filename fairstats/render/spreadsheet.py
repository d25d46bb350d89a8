"""CSV in which a spreadsheet finds no formula."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from fairstats.files import PathLike, write_whole

_FORMULA = re.compile(r"[\t\r]|\s*[=+@-]")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")


def _inert(value: Any) -> Any:
    risky = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


def as_csv(table: pd.DataFrame, decimal: str = ".") -> str:
    """The columns, without the index. Text that would start a formula gets a leading apostrophe.

    With decimal commas the separator is a semicolon, as spreadsheets that use them expect.
    """
    safe = table.copy(deep=False)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biufmM":
            safe.isetitem(position, table.iloc[:, position].astype(object).map(_inert))
    sep = ";" if decimal == "," else ","
    return str(safe.rename(columns=_inert).to_csv(index=False, lineterminator="\n", sep=sep, decimal=decimal))


def write_csv(path: PathLike, table: pd.DataFrame, decimal: str = ".") -> Path:
    return write_whole(path, as_csv(table, decimal).encode())
