"""Any pandas or numpy column as one of five plain kinds."""

from __future__ import annotations

import datetime
import math
import numbers
import unicodedata
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array, runs
from fairstats.core.threads import in_threads
from fairstats.errors import InputError

Label = str | int | float | bool

# From this length on, a column of numbers is shared with the caller and not copied.
SHARED_ROWS = 10_000
# From these sizes on, threads pay.
THREADED_ROWS = 300_000
THREADED_CELLS = 6_000_000

# What pandas infers for columns of numbers, and of dates.
_NUMERIC = {"floating", "integer", "mixed-integer-float", "decimal", "empty"}
_DATES = {"datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period"}


@dataclass(frozen=True, repr=False)
class AddedColumn:
    """The key of a column that is not the data's own: values passed as an argument, or computed ones.

    It shows as its `label`, but never equals a column of the data that has that name.
    """

    label: str

    def __str__(self) -> str:
        return self.label

    def __repr__(self) -> str:
        return repr(self.label)


Key = str | AddedColumn


@dataclass(eq=False, slots=True)
class Column:
    """A column of kind "number", "flag", "text", "category" or "date".

    Numbers keep their dtype in `values`, with NaN for missing. The other kinds hold codes into `labels`, with
    -1 for missing; dates also keep the original values of those labels in `dates`. `clean` promises that
    nothing is missing or infinite. `checksum` shows whether a large array shared with the caller has changed:
    it is the sum, and a hash of a few values to catch a shuffle.
    """

    kind: str
    values: Array
    clean: bool
    labels: Sequence[Label] = ()
    dates: Any = None
    ordered: bool = False
    checksum: tuple[float, int] | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Array) -> Column:
        return Column(self.kind, self.values[rows], self.clean, self.labels, self.dates, self.ordered)

    def missing(self) -> Array:
        return np.isnan(self.values) if self.kind == "number" else self.values < 0

    def coded(self) -> tuple[Array, Sequence[Label]]:
        """Codes and labels, whatever the kind."""
        if self.kind != "number":
            return self.values, self.labels
        codes, uniques = pd.factorize(self.values)
        if uniques.dtype.kind in "iu":
            return codes, uniques.tolist()
        return codes, list(map(label_of, uniques.tolist()))

    def clusters(self) -> tuple[Array, pd.Index]:
        """Each row's position among the values that occur, and labels for those that are the same in every chunk."""
        codes, present = pd.factorize(self.values)
        if self.kind == "number":
            return codes, pd.Index(present)
        labels = [self.labels[code] for code in present]
        if self.kind == "text":
            labels = list(map(fold, labels))
        merged, keys = pd.factorize(pd.Index(labels, dtype=object))
        return merged[codes], keys

    def counts(self, repeats: Array | None = None) -> dict[Label, int]:
        """How often each label occurs, if each row stands for its number of `repeats`."""
        codes, labels = self.coded()
        known = slice(None) if self.clean else codes >= 0
        tally = np.bincount(codes[known], None if repeats is None else repeats[known], len(labels))
        if self.kind == "number" and tally.all():  # its labels are distinct
            return dict(zip(labels, tally.astype(int).tolist(), strict=True))
        counts: dict[Label, int] = {}
        for code in np.flatnonzero(tally).tolist():
            counts[labels[code]] = counts.get(labels[code], 0) + int(tally[code])
        return counts

    def series(self) -> pd.Series:
        """The column as a formula's expression sees it. It must have no missing values."""
        if self.kind == "number":
            return pd.Series(self.values, dtype=float, copy=True)
        if self.kind == "date":
            return pd.Series(self.dates.take(self.values))
        if self.kind == "category" and not stand_for_numbers(self.labels, self.ordered):
            return pd.Series(pd.Categorical.from_codes(self.values, self.labels, self.ordered))
        return pd.Series(pd.Index(self.labels, dtype=bool if self.kind == "flag" else None).take(self.values))


def constant_column(kind: str, value: Any, count: int) -> Column:
    if kind == "number":
        return Column(kind, np.full(count, value, dtype=float), True)
    if kind == "flag":
        return Column(kind, np.full(count, value, dtype=np.int8), True, (False, True))
    return Column(kind, np.zeros(count, dtype=np.int8), True, (value,))


def stacked(columns: Sequence[Column]) -> Column:
    """The rows of one column's chunks, each of which may have labels of its own."""
    clean = all(column.clean for column in columns)
    labelled = [column for column in columns if column.kind != "number"]
    if not labelled:
        return Column("number", np.concatenate([column.values for column in columns]), clean)

    positions: dict[Label, int] = {}
    dates: dict[Label, Any] = {}
    codes = []
    for column in columns:
        own_codes, labels = column.coded()
        # The last entry is the one that a missing value reads.
        recoded = np.array([*(positions.setdefault(label, len(positions)) for label in labels), -1])
        codes.append(recoded[own_codes])
        if column.dates is not None:
            dates |= zip(labels, column.dates, strict=True)
    all_dates = pd.Index([dates[label] for label in positions]) if dates else None
    return Column(labelled[0].kind, np.concatenate(codes), clean, list(positions), all_dates, labelled[0].ordered)


def label_of(value: Any) -> Label:
    """A level as a plain value that prints well and survives JSON."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, datetime.datetime) and value.tzinfo is None and value.time() == datetime.time():
        return value.date().isoformat()
    return value if isinstance(value, str | int) else str(value)


def stand_for_numbers(labels: Sequence[Any], ordered: bool) -> bool:
    """Whether a category's labels are numbers, with no order but their own."""
    if any(isinstance(label, str) for label in labels):
        return False
    return not ordered or list(labels) == sorted(labels)


def check_finite(name: Key, column: Column) -> None:
    if column.kind == "number" and not column.clean and np.isinf(column.values).any():
        raise InputError(f"{name!r} has infinite values. Mend or drop those rows.")


def check_exact(name: Key, column: Column) -> None:
    """Refuse to take floats for labels where neighbouring whole numbers have become one."""
    if column.values.dtype.kind == "f" and (np.abs(column.values) >= 2.0**53).any():
        raise InputError(
            f"{name!r} has numbers too long to tell apart as floats, which a missing value makes them. "
            "Convert the column to text."
        )


def fold(label: Label) -> Label:
    """What all spellings of a label have in common: no case, no outer spaces, and Unicode's one form of each letter."""
    if not isinstance(label, str):
        return label
    if label.isascii():
        return label.lower().strip()
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", label).casefold()).strip()


def in_order(labels: Iterable[Label], orders: Iterable[Sequence[Label]] = ()) -> list[Label]:
    """In a categorical's own order where one of `orders` covers them all, else sorted without regard to case."""
    present = set(labels)
    for order in sorted(orders, key=lambda order: (-len(order), repr(order))):
        if present.issubset(order):
            return [label for label in dict.fromkeys(order) if label in present]
    return sorted(present, key=lambda label: (isinstance(label, str), fold(label), label))


def read_columns(given: Mapping[Key, Any]) -> dict[Key, Column]:
    """`read_column` for Series or arrays of one length."""
    floats = {name: np.asarray(values) for name, values in given.items() if _is_float(values.dtype)}
    others = [name for name in given if name not in floats]
    is_long = bool(others) and len(given[others[0]]) >= THREADED_ROWS
    apply = in_threads if is_long else map
    columns = dict(zip(others, apply(lambda name: read_column(given[name], name), others), strict=True))
    columns |= zip(floats, number_columns(list(floats.values())), strict=True)
    return {name: columns[name] for name in given}


def _is_float(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.char in "fd"


def read_column(values: Any, name: Key) -> Column:
    """Classify a Series or array. Long columns of numbers are not copied."""
    if isinstance(values.dtype, pd.SparseDtype) or values.dtype == np.float16:
        values = np.asarray(values, dtype=float if values.dtype.kind == "f" else None)
    dtype = values.dtype
    if isinstance(dtype, np.dtype):
        if dtype.kind in "fiu":
            return number_column(values.to_numpy() if isinstance(values, pd.Series) else values)
        if dtype.kind == "b":
            return Column("flag", np.asarray(values).astype(np.int8), True, (False, True))
    series = values if isinstance(values, pd.Series) else pd.Series(values)
    if isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("dictionary"):
        import pyarrow

        series = sorted_unless_ordered(arrow_series(pyarrow.array(series)))
    if isinstance(series.dtype, pd.CategoricalDtype):
        levels = [label_of(level) for level in series.dtype.categories]
        return _coded("category", series.array.codes, levels, ordered=bool(series.dtype.ordered))
    if isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("null"):
        return number_column(np.full(len(series), np.nan))
    return _read_by_contents(series, name)


def _read_by_contents(series: pd.Series, name: Key) -> Column:
    """A Series whose dtype does not settle its kind."""
    inferred = pd.api.types.infer_dtype(series, skipna=True)
    if series.dtype.kind == "c" or inferred in ("complex", "bytes"):
        contents = "bytes" if inferred == "bytes" else "complex"
        raise InputError(f"{name!r} holds {contents} values. Convert it to real numbers or text.")
    if inferred == "integer" and not series.hasnans and series.dtype.kind in "iu":
        return number_column(series.to_numpy(dtype=series.dtype.numpy_dtype))
    if inferred in _NUMERIC or (inferred.startswith("mixed") and _all_numbers(series)):
        known = series.notna().to_numpy()
        floats = np.full(len(series), np.nan)
        floats[known] = series[known].to_numpy(dtype=float)
        return number_column(floats)

    try:
        codes, uniques = pd.factorize(series)
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"{name!r} holds lists or other containers. Give it one value for each row.") from error
    # A missing value has the code -1, so in a table by code it takes an entry added at the end.
    labels = uniques.tolist()
    if inferred == "boolean":
        flag_by_code = np.r_[np.array(labels, dtype=int), -1]
        return _coded("flag", flag_by_code[codes], (False, True))
    if inferred in _DATES or series.dtype.kind in "mM":
        dates = pd.to_datetime(uniques) if inferred == "date" else uniques
        return _coded("date", codes, [label_of(label) for label in labels], dates)
    if inferred != "string":
        labels = [str(label_of(label)) for label in labels]
    blank = [not label.strip() for label in labels]
    if any(blank):
        missing_by_code = np.r_[blank, True]
        codes = np.where(missing_by_code[codes], -1, codes)
    return _coded("text", codes, labels)


def arrow_series(array: Any) -> pd.Series:
    import pyarrow

    if pyarrow.types.is_dictionary(array.type):  # an older pyarrow cannot convert Polars' unsigned codes
        array = array.cast(pyarrow.dictionary(pyarrow.int32(), array.type.value_type, array.type.ordered))
    return array.to_pandas()


def sorted_unless_ordered(series: pd.Series) -> pd.Series:
    """Arrow and Polars list categories as they first appear, which would let row order pick the reference level."""
    if not isinstance(series.dtype, pd.CategoricalDtype) or series.dtype.ordered:
        return series
    return series.cat.reorder_categories(sorted(series.dtype.categories, key=fold))


def number_column(values: Array) -> Column:
    return number_columns([values])[0]


def number_columns(arrays: Sequence[Array]) -> list[Column]:
    """Short arrays are copied, and long ones shared. Those that lie side by side in memory are read together."""
    if not arrays or len(arrays[0]) < SHARED_ROWS:
        return _copied_columns(arrays)
    return _shared_columns(arrays)


def _copied_columns(arrays: Sequence[Array]) -> list[Column]:
    columns = []
    for run in runs(arrays):
        copy = run.copy()
        are_clean = np.asarray(np.isfinite(copy).all(axis=1)).tolist()
        columns += [Column("number", values, clean) for values, clean in zip(copy, are_clean, strict=True)]
    return columns


def _shared_columns(arrays: Sequence[Array]) -> list[Column]:
    """One sum both shows that a column is clean and starts its checksum."""
    columns = []
    with np.errstate(all="ignore"):  # an overflow only sends the column down the careful path
        totals = np.concatenate(list(map(_totals, runs(arrays))), dtype=float)
        for values, total in zip(arrays, totals.tolist(), strict=True):
            clean = math.isfinite(total)
            if not clean:
                total = float(values.sum(where=np.isfinite(values), dtype=float))
            checksum = (total, zlib.crc32(_probe(values).tobytes()))
            columns.append(Column("number", values, clean, checksum=checksum))
    return columns


def _totals(run: Array) -> Array:
    """The sum of each array in a run. Whole numbers sum exactly, even when they wrap round."""
    total = partial(np.einsum, "ij->i", dtype=float if run.dtype.kind == "f" else None)
    pieces = np.array_split(run, 4 if run.size > THREADED_CELLS else 1, axis=1)
    return reduce(np.add, in_threads(total, pieces))


def _probe(values: Array) -> Array:
    """About 64 evenly spaced values."""
    return values[:: len(values) // 64]


def overwritten(columns: Mapping[Key, Column]) -> list[Key]:
    """The columns whose arrays no longer match their checksums."""
    shared = {name: column for name, column in columns.items() if column.checksum}
    reread = number_columns([column.values for column in shared.values()])
    return [name for name, current in zip(shared, reread, strict=True) if not _same_checksum(shared[name], current)]


def _same_checksum(original: Column, current: Column) -> bool:
    assert original.checksum
    assert current.checksum
    if original.checksum == current.checksum:
        return True
    original_total, original_hash = original.checksum
    current_total, current_hash = current.checksum
    # A copy, as pickling makes, may be summed in another order. That rounds on the scale of the values, not the sum.
    finite_probe = np.nan_to_num(_probe(current.values).astype(float), posinf=0, neginf=0)
    scale = len(current) * float(np.abs(finite_probe).max())
    same_total = math.isclose(original_total, current_total, rel_tol=1e-11, abs_tol=1e-11 * scale)
    return same_total and original_hash == current_hash


def _coded(kind: str, codes: Array, labels: Sequence[Label], dates: Any = None, ordered: bool = False) -> Column:
    """A column of labels, with its codes in the smallest signed type that holds them."""
    compact = codes.astype(np.min_scalar_type(-len(labels) - 1), copy=False)
    return Column(kind, compact, bool(compact.min(initial=0) >= 0), labels, dates, ordered)


def _all_numbers(series: pd.Series) -> bool:
    return all(isinstance(value, numbers.Real | Decimal) for value in series.dropna())
