"""Stored values that stand for something else: codes for missing, and Stata's labelled numbers."""

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.columns import fold
from fairstats.errors import InputError, listing, warn

# pandas' own list also has "None" and "nan", which are ordinary labels.
MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "NULL", ".")


def _numbers(texts: Sequence[str], flags: argparse.Namespace) -> Array:
    plain = [text.replace(flags.thousands or "", "").replace(flags.decimal, ".") for text in texts]
    return np.asarray(pd.to_numeric(plain, errors="coerce"), dtype=float)


def _matches(column: pd.Series, flags: argparse.Namespace) -> Array:
    """(rows, codes). Numbers match by value, and text without regard to case or outer spaces."""
    wanted = _numbers(flags.na, flags)
    if column.dtype.kind in "iuf":
        values = column.to_numpy(dtype=float, na_value=np.nan)[:, None]
        single = column.dtype.kind == "f" and column.dtype.itemsize == 4
        return values == (wanted.astype(np.float32) if single else wanted)
    places, texts = pd.factorize(column.astype(object).map(str, na_action="ignore"))
    spelt = np.array([fold(text) for text in texts], dtype=object)[:, None] == [fold(code) for code in flags.na]
    found = spelt | (_numbers(list(texts), flags)[:, None] == wanted)
    return np.vstack([found, np.zeros(len(wanted), dtype=bool)])[places]


def blank_codes(frame: pd.DataFrame, stored: pd.DataFrame, flags: argparse.Namespace) -> None:
    """Apply --na in place. `stored` has the same cells before the reader blanked or labelled any."""
    used, labels = np.zeros(len(flags.na), dtype=bool), set[str]()
    for name in frame.columns[[dtype.kind not in "bmM" for dtype in frame.dtypes]]:
        hits = _matches(frame[name], flags)
        if stored is not frame:
            hits |= _matches(stored[name], flags)
        used |= hits.any(axis=0)
        if hits.any():
            frame[name] = frame[name].mask(hits.any(axis=1))
        if frame[name].dtype.kind == "O":
            labels.update(frame[name][frame[name].isin(MISSING)])
    if idle := [code for code, found in zip(flags.na, used, strict=True) if code and not found]:
        warn(f"--na {listing(idle)} matches no cell. Give one code to each --na.")
    if labels:
        warn(
            f"--na replaces the usual codes, so {listing(sorted(labels))} is a label here. Add it if it means missing."
        )


def strip_currency(frame: pd.DataFrame, flags: argparse.Namespace) -> None:
    """Apply --currency in place, to each text column that has the sign and is otherwise numbers."""
    found = False
    for name in frame.columns[[dtype.kind == "O" for dtype in frame.dtypes]]:
        cells = frame[name].dropna().astype(object)
        texts = cells[[isinstance(cell, str) for cell in cells]].astype(str)
        if not (signed := texts.str.contains(flags.currency, regex=False)).any():
            continue
        numbers = _numbers(texts.str.replace(flags.currency, "", regex=False).str.replace(r"\s", "", regex=True), flags)
        if np.isfinite(numbers[signed]).any() or texts[signed].str.contains(r"\d[.,'’]\d").all():
            if len(wrong := texts[~np.isfinite(numbers)]):
                raise InputError(
                    f"Without {flags.currency!r}, {name!r} still has values that are not numbers: "
                    f"{listing(wrong.unique(), 3)}. See --thousands, --decimal and --na."
                )
            frame[name], found = (
                pd.Series(numbers, texts.index).combine_first(cells.drop(texts.index).astype(float)),
                True,
            )
    if not found:
        warn(f"--currency {flags.currency!r} stands beside no number.")


def read_stata(path: Path) -> pd.DataFrame:
    """pandas refuses a file in which two codes have one label. Here they become one level."""
    with pd.read_stata(path, iterator=True) as reader:
        for labels in reader.value_labels().values():  # the reader's own, so they can be made distinct for it
            repeated = Counter(labels.values())
            labels.update({code: f"{label}\0{code}" for code, label in labels.items() if repeated[label] > 1})
        frame = reader.read()
    for name in frame.select_dtypes("category"):
        levels = frame[name].cat.categories
        shared = [level.partition("\0")[0] if isinstance(level, str) else level for level in levels]
        if merged := [label for label, count in Counter(shared).items() if count > 1]:
            warn(f"Several codes of {name!r} have the label {listing(merged)}, and count as one level.")
        codes, distinct = pd.factorize(pd.Index(shared, dtype=object))
        frame[name] = pd.Categorical.from_codes(np.r_[codes, -1][frame[name].cat.codes], list(distinct), ordered=True)
    return frame


def restore_numbers(frame: pd.DataFrame, stored: pd.DataFrame) -> None:
    """In place. pandas makes a category of any Stata number with value labels, even an age with one for "refused"."""
    partly = []
    for name in frame.select_dtypes("category"):
        values = frame[name].dropna().unique()
        labels = [value for value in values if isinstance(value, str)]
        if 2 * len(labels) < len(values):
            frame[name] = stored[name].astype(float).where(frame[name].notna())
            partly += [f"{name} = {label}" for label in labels]
    if partly:
        warn(
            f"Columns whose values mostly have no label are read as numbers, and so are {listing(partly)}. "
            "Pass --na for any that means missing."
        )
