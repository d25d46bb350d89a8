"""Reading a table from a file, and naming the flag that would mend a misreading. Nothing is guessed."""

import argparse
import csv
import re
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from fairstats.cli.codes import MISSING, blank_codes, read_stata, restore_numbers, strip_currency
from fairstats.data.parquet import Parquet
from fairstats.errors import FairstatsError, InputError, listing, require, warn
from fairstats.files import is_url
from fairstats.formula.syntax.parsing import STORED_INDEX

TEXT = (".csv", ".tsv", ".tab", ".txt")
EXCEL = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
_SEPARATORS = {";": "';'", "\t": "tab", "|": "'|'", ",": "','"}
_TITLE = "If there are lines above the column names, pass --skip-rows with their number."


def _suffix(flags: argparse.Namespace) -> str:
    """A folder or a URL is taken for Parquet."""
    path = Path(flags.file)
    return ".parquet" if is_url(flags.file) or path.is_dir() else path.suffix.lower()


def _named(frame: pd.DataFrame, flags: argparse.Namespace) -> pd.DataFrame:
    if not flags.names or _suffix(flags) not in TEXT + EXCEL:
        return frame
    names = next(csv.reader([flags.names], skipinitialspace=True))
    if (
        frame.iloc[:, len(names) :].notna().any(axis=None)
        or frame.shape[1] < len(names)
        or len(set(names)) < len(names)
    ):
        raise InputError(f"--names must give {frame.shape[1]} different names, one for each column of {flags.file}.")
    if len(frame) and [str(cell).strip() for cell in frame.iloc[0, : len(names)]] == names:
        raise InputError(f"{flags.file} has these column names already. Leave out --names.")
    return frame.iloc[:, : len(names)].set_axis(names, axis=1)


def _load(path: Path, flags: argparse.Namespace, verbatim: bool) -> pd.DataFrame:
    suffix = _suffix(flags)
    shared: dict[str, Any] = {"skiprows": flags.skip_rows, "decimal": flags.decimal, "thousands": flags.thousands}
    shared |= {"keep_default_na": False, "na_values": [""] if verbatim else ["", *(flags.na or MISSING)]}
    shared |= {"header": None} if flags.names else {}
    if flags.thousands == flags.decimal:
        raise InputError("--thousands must differ from the decimal mark. For 1.234,5 pass --thousands . --decimal ,")
    if suffix in TEXT:
        sep = "\t" if flags.sep in ("tab", "\\t") else flags.sep or ("\t" if suffix in (".tsv", ".tab") else ",")
        if len(sep) != 1 or sep == flags.decimal:
            raise InputError("--sep must be one character, or 'tab', and must differ from --decimal.")
        return pd.read_csv(
            path, sep=sep, encoding=flags.encoding, index_col=False, skipinitialspace=True, low_memory=False,
            dtype=object if verbatim else None, **shared,
        )  # fmt: skip
    if suffix in EXCEL:
        require("openpyxl", "excel", "Reading Excel")
        return pd.read_excel(path, flags.sheet or 0, engine="openpyxl", dtype=object if verbatim else None, **shared)
    if suffix in PARQUET:
        source = Parquet(flags.file)
        frame, index = source.read(verbatim), source.index if isinstance(source.index, list) else []
        frame = frame.drop(columns=[name for name in frame if STORED_INDEX.fullmatch(name)])
        frame.attrs["index"] = index
        for note in [] if verbatim else source.notes():
            warn(note)
        return frame
    if suffix == ".dta":
        frame = read_stata(path)
        return frame.convert_dtypes(convert_floating=False, convert_string=False) if verbatim else frame
    raise InputError(
        f"Cannot tell what {path} is from its name. Save it as {', '.join(TEXT)}, .xlsx, .parquet or .dta."
    )


def _decode(frame: pd.DataFrame, path: Path, flags: argparse.Namespace) -> None:
    suffix = _suffix(flags)
    for flag, formats in (("sep", TEXT), ("sheet", EXCEL), ("skip_rows", TEXT + EXCEL), ("names", TEXT + EXCEL)):
        if getattr(flags, flag) and suffix not in formats:
            warn(f"--{flag.replace('_', '-')} does not apply to {path}, and is ignored.")
    labelled = suffix == ".dta" and any(isinstance(dtype, pd.CategoricalDtype) for dtype in frame.dtypes)
    stored = pd.read_stata(path, convert_categoricals=False) if labelled else frame
    if flags.na:
        blank_codes(frame, _named(_load(path, flags, True), flags) if suffix in TEXT + EXCEL else stored, flags)
    if labelled:
        restore_numbers(frame, stored)
    if flags.currency:
        strip_currency(frame, flags)


def read_table(flags: argparse.Namespace, verbatim: bool = False) -> pd.DataFrame:
    """The file without its blank rows and columns. `verbatim` keeps cells as written, for copying to an output."""
    path = Path(flags.file)
    if not path.exists() and not is_url(flags.file):
        raise InputError(f"There is no file {flags.file}.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)  # pandas would cut long lines short
            frame = _named(_load(path, flags, verbatim), flags)
        if not verbatim:
            _decode(frame, path, flags)
    except FairstatsError:
        raise
    except UnicodeError:
        raise InputError(
            f"{path} is not {flags.encoding.removesuffix('-sig')} text. Pass --encoding, such as cp1252 or utf-16."
        ) from None
    except pd.errors.EmptyDataError:
        raise InputError(f"{path} is empty.") from None
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        where = re.search(r"Expected \d+ fields in line \d+, saw \d+|EOF inside string starting at row \d+", str(error))
        raise InputError(
            f"The lines of {path} do not match its column "
            f"names{f' ({where.group()})' if where else ''}. If its columns are "
            f"separated by something else, pass --sep, as in --sep ';' (with --decimal , for decimal commas). {_TITLE}"
        ) from None
    except Exception as error:  # each reader has its own exceptions for a damaged file
        hint = " Check --sheet." if flags.sheet else " Check --encoding." if isinstance(error, LookupError) else ""
        raise InputError(f"Cannot read {path}: {str(error).rstrip('.')}.{hint}") from error
    frame.columns = [str(name).strip() for name in frame.columns]
    unnamed = frame.columns.str.fullmatch(r"Unnamed: \d+|")
    frame = frame.loc[:, ~(unnamed & frame.isna().all().to_numpy())].dropna(how="all")
    if not verbatim:
        _check_header(path, frame)
    return frame


def index_columns(frame: pd.DataFrame) -> list[str]:
    """The columns that hold a pandas index: Parquet says which, and Stata files get one called index."""
    numbers = [name for name in ("index", "level_0") if name in frame and frame[name].dtype.kind in "iu"]
    return [*frame.attrs.get("index", []), *(name for name in numbers if frame[name].is_unique and len(frame) > 10)]


def unnamed_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame.columns if re.fullmatch(r"Unnamed: \d+|", name)]


def _check_header(path: Path, frame: pd.DataFrame) -> None:
    names = list(frame.columns)
    if any("\0" in name for name in names):
        raise InputError(f"{path} looks like UTF-16 text. Pass --encoding utf-16-le or utf-16-be.")
    if len(names) == 1:
        for mark, flag in _SEPARATORS.items():
            if mark in names[0]:
                raise InputError(
                    f"{path} was read as one column. Pass --sep {flag} (with --decimal , for decimal commas). {_TITLE}"
                )
    if 2 * len(unnamed_columns(frame)) > len(names) or (names and names[0].lower().startswith("sep=")):
        raise InputError(f"Most columns of {path} have no name. {_TITLE}")
    if (
        names
        and all(re.fullmatch(r"[-+]?[\d.,]+", name) for name in names)
        and names != list(map(str, range(len(names))))
    ):
        warn(f"The column names of {path} are all numbers. If its first line is data, pass --names.")
    if repeated := [name for name in names if f"{name}.1" in names]:
        warn(
            f"{listing(repeated)} may head more than one column of {path}. "
            "The name means the first; the second ends in .1."
        )
