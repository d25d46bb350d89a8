"""CSV files and workbooks in which a spreadsheet finds no formula."""

import io
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from fairstats.errors import InputError, require
from fairstats.files import PathLike, as_path, write_whole
from fairstats.render.text import printable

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


def write_workbook(
    path: PathLike, sheets: Mapping[str, pd.DataFrame], number_format: Callable[[str], str] = lambda name: "General"
) -> Path:
    """A sheet for each table's columns. Text is stored as text, whatever it starts with.

    `number_format` gives Excel's format for the numbers in a column, from its name.
    """
    openpyxl = require("openpyxl", "excel", "Writing a workbook")
    if as_path(path).suffix.lower() != ".xlsx":
        raise InputError(f"A workbook's name must end in .xlsx, and {path} does not.")
    for title in (title for title, table in sheets.items() if len(table) >= 2**20):
        raise InputError(f"The sheet {title!r} would have more rows than Excel holds. Write that table as CSV.")
    book, bold = openpyxl.Workbook(write_only=True), openpyxl.styles.Font(bold=True)

    def cell(sheet: Any, value: Any, form: str) -> Any:
        if pd.isna(value):
            return None
        numeric = isinstance(value, int | float) and abs(value) < 1e15  # Excel would round a longer identifier
        made = openpyxl.cell.WriteOnlyCell(sheet, value if numeric else printable(str(value)))
        if numeric:
            made.number_format = form
        else:
            made.data_type = "s"
        return made

    for title, table in sheets.items():
        sheet, names = book.create_sheet(title), list(map(str, table.columns))
        sheet.freeze_panes = "A2"
        for at, name in enumerate(names):
            texts = [name, *(value for value in table.iloc[:200, at] if isinstance(value, str))]
            width = min(max(11, *map(len, texts)) + 3, 160 if len(names) < 3 else 50)
            sheet.column_dimensions[openpyxl.utils.get_column_letter(at + 1)].width = width
        header, forms = [cell(sheet, name, "General") for name in names], list(map(number_format, names))
        for each in header:
            each.font = bold
        sheet.append(header)
        for row in table.astype(object).itertuples(index=False):
            sheet.append([cell(sheet, value, form) for value, form in zip(row, forms, strict=True)])
    book.save(buffer := io.BytesIO())
    return write_whole(path, buffer.getvalue())
