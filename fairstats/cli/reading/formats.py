"""The cells of a file, in each format that the command line reads."""

import csv
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from fairstats.cli.reading.codes import MISSING
from fairstats.cli.reading.stata import read_stata
from fairstats.data.parquet import Parquet
from fairstats.errors import InputError, require, warn
from fairstats.files import is_url
from fairstats.formula.syntax.parsing import STORED_INDEX

TEXT = (".csv", ".tsv", ".tab", ".txt")
EXCEL = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
STATA = (".dta",)


def suffix_of(flags: Namespace) -> str:
    """The ending that decides the file's format. A folder or a URL is taken for Parquet."""
    path = Path(flags.file)
    return ".parquet" if is_url(flags.file) or path.is_dir() else path.suffix.lower()


def read_cells(flags: Namespace, verbatim: bool) -> pd.DataFrame:
    """The file as its format's reader gives it. `verbatim` keeps the cells as they were written."""
    if flags.thousands == flags.decimal:
        raise InputError("--thousands must differ from the decimal mark. For 1.234,5 pass --thousands . --decimal ,")
    path = Path(flags.file)
    suffix = suffix_of(flags)
    if suffix in TEXT:
        return _with_given_names(_read_text(path, flags, verbatim), flags)
    if suffix in EXCEL:
        return _with_given_names(_read_excel(path, flags, verbatim), flags)
    if suffix in PARQUET:
        return _read_parquet(flags.file, verbatim)
    if suffix in STATA:
        frame = read_stata(path)
        return frame.convert_dtypes(convert_floating=False, convert_string=False) if verbatim else frame
    raise InputError(
        f"Cannot tell what {path} is from its name. Save it as {', '.join(TEXT)}, .xlsx, .parquet or .dta."
    )


def _cell_options(flags: Namespace, verbatim: bool) -> dict[str, Any]:
    """What pandas' readers of text and of Excel both take."""
    missing_codes = () if verbatim else (flags.na or MISSING)
    options = {
        "skiprows": flags.skip_rows,
        "decimal": flags.decimal,
        "thousands": flags.thousands,
        "keep_default_na": False,
        "na_values": ["", *missing_codes],
        "dtype": object if verbatim else None,
    }
    if flags.names:
        options["header"] = None
    return options


def separator_of(flags: Namespace) -> str:
    if flags.sep in ("tab", "\\t"):
        return "\t"
    if flags.sep:
        return str(flags.sep)
    return "\t" if suffix_of(flags) in (".tsv", ".tab") else ","


def _read_text(path: Path, flags: Namespace, verbatim: bool) -> pd.DataFrame:
    separator = separator_of(flags)
    if len(separator) != 1 or separator == flags.decimal:
        raise InputError("--sep must be one character, or 'tab', and must differ from --decimal.")
    return pd.read_csv(
        path,
        sep=separator,
        encoding=flags.encoding,
        index_col=False,
        skipinitialspace=True,
        low_memory=False,
        **_cell_options(flags, verbatim),
    )


def _read_excel(path: Path, flags: Namespace, verbatim: bool) -> pd.DataFrame:
    require("openpyxl", "excel", "Reading Excel")
    return pd.read_excel(path, flags.sheet or 0, engine="openpyxl", **_cell_options(flags, verbatim))


def _read_parquet(location: str, verbatim: bool) -> pd.DataFrame:
    """An index without a name is dropped. The columns of a named one are listed in `attrs["index"]`."""
    source = Parquet(location)
    frame = source.read(verbatim)
    frame = frame.drop(columns=[name for name in frame if STORED_INDEX.fullmatch(name)])
    frame.attrs["index"] = source.index if isinstance(source.index, list) else []
    if not verbatim:
        for note in source.notes():
            warn(note)
    return frame


def _with_given_names(frame: pd.DataFrame, flags: Namespace) -> pd.DataFrame:
    """Apply --names. Columns past the last name must be empty, and are dropped."""
    if not flags.names:
        return frame
    names = next(csv.reader([flags.names], skipinitialspace=True))
    too_few = frame.iloc[:, len(names) :].notna().any(axis=None)
    too_many = len(names) > frame.shape[1]
    repeated = len(set(names)) < len(names)
    if too_few or too_many or repeated:
        raise InputError(f"--names must give {frame.shape[1]} different names, one for each column of {flags.file}.")
    if len(frame) and [str(cell).strip() for cell in frame.iloc[0, : len(names)]] == names:
        raise InputError(f"{flags.file} has these column names already. Leave out --names.")
    return frame.iloc[:, : len(names)].set_axis(names, axis=1)
