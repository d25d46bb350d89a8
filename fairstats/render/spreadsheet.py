"""CSV files and workbooks in which a spreadsheet finds no formula."""

import importlib
import io
import re
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from fairstats.errors import InputError, require
from fairstats.files import PathLike, as_path, reason_for, write_whole
from fairstats.render.text import printable

# The rows of an Excel sheet, of which the header takes one.
EXCEL_ROWS = 2**20

_FORMULA = re.compile(r"[\t\r]|\s*[=+@-]")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")


def _inert(value: Any) -> Any:
    """With an apostrophe before text that a spreadsheet would take for a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value


def as_csv(table: pd.DataFrame, decimal: str = ".") -> str:
    """The columns, without the index. Text that would start a formula gets a leading apostrophe.

    With decimal commas the separator is a semicolon, as spreadsheets that use them expect.
    """
    safe = table.copy(deep=False)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biufmM":  # anything but numbers and times may hold text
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
    for title, table in sheets.items():
        if len(table) >= EXCEL_ROWS:
            raise InputError(f"The sheet {title!r} would have more rows than Excel holds. Write that table as CSV.")

    book = openpyxl.Workbook(write_only=True)
    buffer = io.BytesIO()
    try:
        for title, table in sheets.items():
            _fill_sheet(openpyxl, book.create_sheet(title), table, number_format)
        book.save(buffer)
        _check_complete(buffer)
    except _disk_errors(openpyxl) as error:
        _abandon(book)
        raise InputError(
            f"Cannot write {path}: {reason_for(error)}. Its sheets are first written to the folder for temporary "
            "files, so free some space there, or set TMPDIR to another."
        ) from error
    return write_whole(path, buffer.getvalue())


def _check_complete(workbook: io.BytesIO) -> None:
    """lxml says nothing if it is a sheet's last write that fails."""
    ending = b"</worksheet>"
    with zipfile.ZipFile(workbook) as archive:
        for name in archive.namelist():
            if name.startswith("xl/worksheets/sheet"):
                with archive.open(name) as sheet:
                    sheet.seek(-len(ending), io.SEEK_END)
                    if sheet.read() != ending:
                        raise OSError("a sheet was cut short")


def _disk_errors(openpyxl: Any) -> tuple[type[Exception], ...]:
    """openpyxl writes through lxml if that is installed, which has its own error for a write that fails."""
    if openpyxl.LXML:
        return OSError, importlib.import_module("lxml.etree").SerialisationError
    return (OSError,)


def _abandon(book: Any) -> None:
    """Close the sheets and remove their temporary files, which would otherwise fail again when they are collected."""
    for sheet in book.worksheets:
        with suppress(Exception):
            sheet.close()
        with suppress(Exception):
            sheet._writer.close()
        with suppress(Exception):
            sheet._writer.cleanup()


def _fill_sheet(openpyxl: Any, sheet: Any, table: pd.DataFrame, number_format: Callable[[str], str]) -> None:
    names = [str(name) for name in table.columns]
    sheet.freeze_panes = "A2"
    for position in range(len(names)):
        letter = openpyxl.utils.get_column_letter(position + 1)
        sheet.column_dimensions[letter].width = _column_width(table, position)

    header = [_cell(openpyxl, sheet, name, "General") for name in names]
    for cell in header:
        cell.font = openpyxl.styles.Font(bold=True)
    sheet.append(header)

    formats = [number_format(name) for name in names]
    for row in table.astype(object).itertuples(index=False):
        sheet.append([_cell(openpyxl, sheet, value, form) for value, form in zip(row, formats, strict=True)])


def _column_width(table: pd.DataFrame, position: int) -> int:
    """In characters: enough for the name and the text in the first rows. A sheet of few columns may have wider ones."""
    texts = [value for value in table.iloc[:200, position] if isinstance(value, str)]
    longest = max(11, len(str(table.columns[position])), *map(len, texts))
    widest = 160 if table.shape[1] < 3 else 50
    return min(longest + 3, widest)


def _cell(openpyxl: Any, sheet: Any, value: Any, number_format: str) -> Any:
    if pd.isna(value):
        return None
    if isinstance(value, int | float) and abs(value) < 1e15:  # Excel would round a longer identifier
        cell = openpyxl.cell.WriteOnlyCell(sheet, value)
        cell.number_format = number_format
    else:
        cell = openpyxl.cell.WriteOnlyCell(sheet, printable(str(value)))
        cell.data_type = "s"
    return cell
