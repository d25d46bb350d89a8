"""From a file to a table, with a message for each way in which that goes wrong."""

import re
import warnings
from argparse import Namespace
from pathlib import Path

import pandas as pd

from fairstats.cli.arguments import flag_for
from fairstats.cli.reading import stata
from fairstats.cli.reading.codes import blank_missing_codes, strip_currency
from fairstats.cli.reading.formats import EXCEL, STATA, TEXT, read_cells, separator_of, suffix_of
from fairstats.errors import FairstatsError, InputError, listing, warn
from fairstats.files import as_path, is_url

# What pandas calls a column that has no name.
_UNNAMED = r"Unnamed: \d+|"
# Each usual separator, as it is typed after --sep.
_SEPARATORS = {";": "';'", "\t": "tab", "|": "'|'", ",": "','"}
_FORMATS_OF_FLAG = {"sep": TEXT, "sheet": EXCEL, "skip_rows": TEXT + EXCEL, "names": TEXT + EXCEL}
_TITLE_ADVICE = "If there are lines above the column names, pass --skip-rows with their number."


def read_table(flags: Namespace, verbatim: bool = False) -> pd.DataFrame:
    """The file without its blank rows and columns. `verbatim` keeps cells as written, for copying to an output."""
    path = Path(flags.file)
    if not is_url(flags.file) and not as_path(path).exists():
        raise InputError(f"There is no file {flags.file}.")
    frame = _read_or_explain(path, flags, verbatim)

    frame.columns = [str(name).strip() for name in frame.columns]
    blank = frame.columns.str.fullmatch(_UNNAMED) & frame.isna().all().to_numpy()
    frame = frame.loc[:, ~blank].dropna(how="all")
    if not verbatim:
        _check_header(path, frame, flags)
    return frame


def unnamed_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame.columns if re.fullmatch(_UNNAMED, name)]


def _read_or_explain(path: Path, flags: Namespace, verbatim: bool) -> pd.DataFrame:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)  # pandas would cut long lines short
            frame = read_cells(flags, verbatim)
        if not verbatim:
            _warn_of_ignored_flags(path, flags)
            _decode(frame, path, flags)
    except FairstatsError:
        raise
    except UnicodeError:
        encoding = flags.encoding.removesuffix("-sig")
        raise InputError(f"{path} is not {encoding} text. Pass --encoding, such as cp1252 or utf-16.") from None
    except pd.errors.EmptyDataError:
        raise InputError(f"{path} is empty.") from None
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise _uneven_lines(path, error) from None
    except Exception as error:  # each reader has its own exceptions for a damaged file
        raise _unreadable(path, error, flags) from error
    return frame


def _uneven_lines(path: Path, error: Exception) -> InputError:
    """With the line at fault, if pandas names it."""
    line = re.search(r"Expected \d+ fields in line \d+, saw \d+|EOF inside string starting at row \d+", str(error))
    where = f" ({line.group()})" if line else ""
    return InputError(
        f"The lines of {path} do not match its column names{where}. If its columns are separated by something else, "
        f"pass --sep, as in --sep ';' (with --decimal , for decimal commas). {_TITLE_ADVICE}"
    )


def _unreadable(path: Path, error: Exception, flags: Namespace) -> InputError:
    message = f"Cannot read {path}: {str(error).rstrip('.')}."
    if flags.sheet:
        message += " Check --sheet."
    elif isinstance(error, LookupError):
        message += " Check --encoding."
    return InputError(message)


def _warn_of_ignored_flags(path: Path, flags: Namespace) -> None:
    for name, formats in _FORMATS_OF_FLAG.items():
        if getattr(flags, name) and suffix_of(flags) not in formats:
            warn(f"{flag_for(name)} does not apply to {path}, and is ignored.")


def _decode(frame: pd.DataFrame, path: Path, flags: Namespace) -> None:
    """Put missing values and numbers, in place, where the file has codes for them."""
    suffix = suffix_of(flags)
    has_value_labels = suffix in STATA and any(isinstance(dtype, pd.CategoricalDtype) for dtype in frame.dtypes)
    stored = frame
    if has_value_labels:
        stored = stata.read_without_labels(path)
    elif flags.na and suffix in TEXT + EXCEL:
        stored = read_cells(flags, verbatim=True)

    if flags.na:
        blank_missing_codes(frame, stored, flags)
    if has_value_labels:
        stata.restore_numbers(frame, stored)
    if flags.currency:
        strip_currency(frame, flags)


def _check_header(path: Path, frame: pd.DataFrame, flags: Namespace) -> None:
    """Look in the column names for signs that the file was misread."""
    names = list(frame.columns)
    if not names:
        return
    if any("\0" in name for name in names):
        raise InputError(f"{path} looks like UTF-16 text. Pass --encoding utf-16-le or utf-16-be.")
    if len(names) == 1 and (separators := [separator for separator in _SEPARATORS if separator in names[0]]):
        raise InputError(f"{path} was read as one column. {_how_to_split(separators[0], flags)} {_TITLE_ADVICE}")
    if 2 * len(unnamed_columns(frame)) > len(names) or names[0].lower().startswith("sep="):
        raise InputError(f"Most columns of {path} have no name. {_TITLE_ADVICE}")

    all_numbers = all(re.fullmatch(r"[-+]?[\d.,]+", name) for name in names)
    positions = [str(position) for position in range(len(names))]
    if all_numbers and names != positions:
        warn(f"The column names of {path} are all numbers. If its first line is data, pass --names.")
    if repeated := [name for name in names if f"{name}.1" in names]:
        warn(
            f"{listing(repeated)} may head more than one column of {path}. "
            "The name means the first; the second ends in .1."
        )


def _how_to_split(separator: str, flags: Namespace) -> str:
    """Advice for a file whose only column has this separator in its name."""
    if suffix_of(flags) not in TEXT:
        return "Each cell holds a whole line. Split them with a spreadsheet's Text to Columns, or pass the CSV file."
    if separator == separator_of(flags):
        return "Each line is in quotes as a whole. Split them with a spreadsheet's Text to Columns, and save it again."
    return f"Pass --sep {_SEPARATORS[separator]} (with --decimal , for decimal commas)."
