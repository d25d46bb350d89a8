"""Stored values that stand for something else: codes for missing, and amounts of money."""

from argparse import Namespace
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.columns import fold
from fairstats.errors import InputError, listing, warn

# pandas' own list also has "None" and "nan", which are ordinary labels.
MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "NULL", ".")


def _as_numbers(texts: Sequence[str], flags: Namespace) -> Array:
    """Read by --thousands and --decimal. Text that is no number gives NaN."""
    plain = [text.replace(flags.thousands or "", "").replace(flags.decimal, ".") for text in texts]
    return np.asarray(pd.to_numeric(plain, errors="coerce"), dtype=float)


def _matches(column: pd.Series, flags: Namespace) -> Array:
    """Whether each row has each code of --na, as an array of (rows, codes).

    Numbers match by value, and text without regard to case or outer spaces.
    """
    code_values = _as_numbers(flags.na, flags)
    if column.dtype.kind in "iuf":
        if column.dtype.kind == "f" and column.dtype.itemsize == 4:
            code_values = code_values.astype(np.float32)  # rounded as the cells were
        return column.to_numpy(dtype=float, na_value=np.nan)[:, None] == code_values

    positions, texts = pd.factorize(column.astype(object).map(str, na_action="ignore"))
    folded = np.array([fold(text) for text in texts], dtype=object)
    same_text = folded[:, None] == [fold(code) for code in flags.na]
    same_value = _as_numbers(list(texts), flags)[:, None] == code_values
    # A missing cell has the position -1, which takes this last row.
    no_match = np.zeros(len(code_values), dtype=bool)
    return np.vstack([same_text | same_value, no_match])[positions]


def blank_missing_codes(frame: pd.DataFrame, stored: pd.DataFrame, flags: Namespace) -> None:
    """Apply --na in place. `stored` has the same cells before the reader blanked or labelled any."""
    code_is_used = np.zeros(len(flags.na), dtype=bool)
    usual_codes_left: set[str] = set()
    # Booleans, durations and dates hold no codes.
    for name in frame.columns[[dtype.kind not in "bmM" for dtype in frame.dtypes]]:
        matches = _matches(frame[name], flags)
        if stored is not frame:
            matches |= _matches(stored[name], flags)
        code_is_used |= matches.any(axis=0)
        if matches.any():
            frame[name] = frame[name].mask(matches.any(axis=1))
        if frame[name].dtype.kind == "O":
            usual_codes_left.update(frame[name][frame[name].isin(MISSING)])

    if unused := [code for code, used in zip(flags.na, code_is_used, strict=True) if code and not used]:
        warn(f"--na {listing(unused)} matches no cell. Give one code to each --na.")
    if usual_codes_left:
        labels = listing(sorted(usual_codes_left))
        warn(f"--na replaces the usual codes, so {labels} is a label here. Add it if it means missing.")


def strip_currency(frame: pd.DataFrame, flags: Namespace) -> None:
    """Apply --currency in place, to each text column that has the sign and is otherwise numbers."""
    any_money = False
    for name in frame.columns[[dtype.kind == "O" for dtype in frame.dtypes]]:
        amounts = _amounts(frame[name], name, flags)
        if amounts is not None:
            frame[name] = amounts
            any_money = True
    if not any_money:
        warn(f"--currency {flags.currency!r} stands beside no number.")


def _amounts(column: pd.Series, name: str, flags: Namespace) -> pd.Series | None:
    """The column as numbers, or None if it is not one of money."""
    cells = column.dropna().astype(object)
    texts = cells[[isinstance(cell, str) for cell in cells]].astype(str)
    has_sign = texts.str.contains(flags.currency, regex=False)
    if not has_sign.any():
        return None

    bare = texts.str.replace(flags.currency, "", regex=False).str.replace(r"\s", "", regex=True)
    numbers = _as_numbers(bare, flags)
    # Amounts such as $52,000 are money even if none can be read for want of --thousands.
    is_money = np.isfinite(numbers[has_sign]).any() or texts[has_sign].str.contains(r"\d[.,'’]\d").all()
    if not is_money:
        return None

    unreadable = texts[~np.isfinite(numbers)]
    if len(unreadable):
        raise InputError(
            f"Without {flags.currency!r}, {name!r} still has values that are not numbers: "
            f"{listing(unreadable.unique(), 3)}. See --thousands, --decimal and --na."
        )
    already_numbers = cells.drop(texts.index).astype(float)
    return pd.Series(numbers, texts.index).combine_first(already_numbers)
