"""From whatever the caller passed to a source, and from loose arrays to its columns."""

import numbers
import os
import re
import sys
from collections import ChainMap
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairstats.core.threads import in_threads
from fairstats.data.arrow import data_columns, index_of, pandas_types, restored, stored_index
from fairstats.data.columns import (
    SHARED_ROWS,
    THREADED_ROWS,
    AddedColumn,
    Key,
    arrow_series,
    read_column,
    sorted_unless_ordered,
)
from fairstats.data.dask import Partitions
from fairstats.data.parquet import Parquet
from fairstats.data.sources import InMemoryTable, Memory, Source
from fairstats.errors import InputError, require

VECTORS = (pd.Series, pd.Index, np.ndarray, pd.api.extensions.ExtensionArray, list, tuple, range)

_TEXT_OUTSIDE_Q = re.compile(r"""(?<!Q\()(["']).*?\1""")
# A name that is not an attribute, a function or a keyword argument.
_VARIABLE_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*(?!\w|\s*\(|\s*=[^=])")


def caller_namespace() -> Mapping[str, Any]:
    """The variables of whoever called the function that calls this."""
    frame = sys._getframe(2)
    return ChainMap(dict(frame.f_locals), frame.f_globals)


def is_vector(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 1
    return isinstance(value, VECTORS) or _foreign(value) in ("polars series", "arrow array")


def loose_columns(value: object) -> dict[str, Any] | None:
    """The columns of a frame or mapping in memory, or of a list of named Series."""
    if isinstance(value, pd.DataFrame | Mapping):
        return {str(name): values for name, values in value.items()}
    if _foreign(value) in ("polars frame", "arrow table"):
        return {str(name): value[name] for name in open_source(value).names}  # type: ignore[index]
    if isinstance(value, list | tuple) and value and all(isinstance(item, pd.Series) for item in value):
        named = {str(series.name): series for series in value if series.name is not None}
        if len(named) < len(value):
            raise InputError("Series in a list need distinct names. Name them, or pass a dict.")
        return named
    if isinstance(value, np.ndarray) and value.ndim == 2:
        return {f"group{number}": values for number, values in enumerate(value.T, 1)}
    check_not_lazy(value, "sensitive")
    return None


def attribute_values(sensitive: Any, names_possible: bool) -> dict[str, Any]:
    """The attributes by name, if `sensitive` holds their values. Nothing, if it names them."""
    if isinstance(sensitive, str):
        return {}
    columns = loose_columns(sensitive)
    if columns is not None:
        return columns
    are_names = names_possible and isinstance(sensitive, list | tuple | pd.Index)
    if is_vector(sensitive) and not are_names:
        return {str(getattr(sensitive, "name", None) or "group"): sensitive}
    return {}


def check_not_lazy(value: object, name: str) -> None:
    if hasattr(value, "__dask_graph__"):
        raise InputError(f"{name} is a Dask collection. Make it a column of the data, and pass the column's name.")


def _foreign(value: object) -> str | None:
    """What a frame or column of a library other than pandas is."""
    from narwhals import dependencies as libraries

    if libraries.is_dask_dataframe(value):
        return "dask frame"
    if libraries.is_polars_dataframe(value):
        return "polars frame"
    if libraries.is_polars_lazyframe(value):
        return "polars query"
    if libraries.is_polars_series(value):
        return "polars series"
    arrow = libraries.get_pyarrow()
    if arrow and isinstance(value, arrow.Table | arrow.RecordBatch):
        return "arrow table"
    if arrow and isinstance(value, arrow.Array | arrow.ChunkedArray):
        return "arrow array"
    return None


def open_source(data: Any) -> Source:
    """A source for anything that may be passed as `data`. No column is read yet."""
    if isinstance(data, Source):
        return data
    if isinstance(data, pd.Series):  # one row, as frame.iloc[0] gives it
        data = pd.DataFrame([data.to_dict()], pd.Index([data.name or 0], tupleize_cols=False))
    if isinstance(data, Mapping):
        data = frame_of(data)
    if isinstance(data, pd.DataFrame):
        return _from_pandas(data)
    if isinstance(data, str | os.PathLike):
        return Parquet(data)
    match _foreign(data):
        case "dask frame":
            return Partitions(data)
        case "polars query":
            raise InputError("A Polars LazyFrame cannot be streamed. Call .collect(), or pass the Parquet path itself.")
        case "polars frame":
            return _from_polars_frame(data)
        case "arrow table":
            return _from_arrow_table(data)
    raise InputError(
        "The data must be a pandas, Polars or Dask frame, an Arrow table, "
        f"a dict of columns or a Parquet path, not {type(data).__name__}."
    )


def snapshot(data: Any) -> Any:
    """The data, safe from later sorting or dropping in the caller's own frame. No column is copied."""
    if isinstance(data, Mapping):
        data = frame_of(data)
    return data.copy(deep=False) if isinstance(data, pd.DataFrame) else data


def as_pandas(value: Any) -> pd.DataFrame | None:
    """A pandas or Polars frame, or the result of a Polars query. None for anything else."""
    if isinstance(value, pd.DataFrame):
        return value
    if _foreign(value) not in ("polars frame", "polars query"):
        return None
    return pd.DataFrame({series.name: from_polars(series) for series in value.lazy().collect()})


def _from_arrow_table(table: Any) -> InMemoryTable:
    names = set(data_columns(table.schema))
    columns = table.select([position for position, name in enumerate(table.schema.names) if name in names])
    index = index_of(table, stored_index([table.schema], len(table)))
    types = pandas_types(table.schema)

    def fetch_one(position: int) -> pd.Series:
        field = columns.field(position)
        return restored(arrow_series(columns[position]), field, types.get(field.name))

    return InMemoryTable(columns.schema.names, index, lambda positions: list(map(fetch_one, positions)))


def _from_polars_frame(frame: Any) -> InMemoryTable:
    require("pyarrow", "polars", "Reading a Polars frame")

    def fetch(positions: list[int]) -> list[Any]:
        return [from_polars(frame.to_series(position)) for position in positions]

    return InMemoryTable(frame.columns, pd.RangeIndex(len(frame)), fetch)


def from_polars(series: Any) -> pd.Series:
    if str(series.dtype) in ("Int128", "UInt128"):  # Arrow has no such type
        raise InputError(f"{series.name!r} holds 128-bit integers. Cast it to Int64, Float64 or String.")
    converted = series.to_pandas()
    return converted.cat.as_ordered() if str(series.dtype).startswith("Enum") else sorted_unless_ordered(converted)


def _from_pandas(frame: pd.DataFrame) -> InMemoryTable:
    # Under copy-on-write a view is as good as a copy: pandas copies the data if the caller later writes to it.
    copies_on_write = not pd.__version__.startswith("2.") or pd.options.mode.copy_on_write is True
    labels = frame.columns.tolist()

    def fetch(positions: list[int]) -> list[Any]:
        arrays = {}
        if len(positions) > 50 and len(frame) < SHARED_ROWS:  # short and wide: a Series for each column would dominate
            floats = np.intersect1d(positions, np.flatnonzero(frame.dtypes == np.float64))
            arrays = dict(zip(floats.tolist(), frame.iloc[:, floats].to_numpy().T, strict=True))
        columns = [arrays[position] if position in arrays else frame[labels[position]] for position in positions]
        if copies_on_write:
            return columns
        apply = in_threads if len(frame) >= THREADED_ROWS else map
        return list(apply(lambda column: column.copy(), columns))

    names = [label if isinstance(label, AddedColumn) else str(label) for label in labels]
    return InMemoryTable(names, frame.index, fetch)


def frame_of(vectors: Mapping[Any, Any]) -> pd.DataFrame:
    """Loose columns as a frame, on the index of the first Series among them. Single values make one row."""
    for name, value in vectors.items():
        check_not_lazy(value, str(name))
    columns = [value for value in vectors.values() if is_vector(value)]
    if not columns:
        return pd.DataFrame([dict(vectors)])
    indexes = [column.index for column in columns if isinstance(column, pd.Series)]
    index = indexes[0] if indexes else pd.RangeIndex(len(columns[0]))
    on_index = {name: value if np.isscalar(value) else aligned(value, index, name) for name, value in vectors.items()}
    return pd.DataFrame(on_index, index=index)


def aligned(values: Any, index: pd.Index, key: Key) -> pd.Series:
    """A copy of `values` on `index`. A Series is matched by its index, anything else by position."""
    if key in (AddedColumn("offset"), AddedColumn("exposure")) and isinstance(values, numbers.Real):
        return pd.Series(values, index=index)
    name = f"{key}=" if isinstance(key, AddedColumn) else str(key)
    if not is_vector(values):
        check_not_lazy(values, name)
        shape = f" of shape {values.shape}" if hasattr(values, "shape") else ""
        raise InputError(
            f"{name} must be a column's name or one value for each row, not a {type(values).__name__}{shape}."
        )
    if isinstance(values, pd.Series):
        return _aligned_by_index(values, index, name)
    return _aligned_by_position(values, index, name)


def _aligned_by_position(values: Any, index: pd.Index, name: str) -> pd.Series:
    if len(values) != len(index):
        raise InputError(f"{name} has {len(values):,} values, but the data has {len(index):,} rows.")
    match _foreign(values):
        case "polars series":
            values = from_polars(values).array
        case "arrow array":
            values = sorted_unless_ordered(arrow_series(values)).array
    return pd.Series(values, index=index, copy=True)


def _aligned_by_index(values: pd.Series, index: pd.Index, name: str) -> pd.Series:
    if values.index.equals(index):
        return values.copy()
    if not values.index.is_unique or not index.isin(values.index).all():
        raise InputError(
            f"The index of {name} does not match the data's, so their rows cannot be paired. "
            "Reindex it, or pass .to_numpy() if it is already in the data's order."
        )
    return values.reindex(index)


def variables_frame(texts: Iterable[str], namespace: Mapping[str, Any]) -> pd.DataFrame:
    """For data=None: the caller's vectors that the formulas mention, as long as the longest of them."""
    unquoted = _TEXT_OUTSIDE_Q.sub("", " ".join(texts))
    names = dict.fromkeys(_VARIABLE_NAME.findall(unquoted))
    vectors = {name: namespace[name] for name in names if is_vector(namespace.get(name))}
    if not vectors:
        raise InputError("No data was given, and none of the formula's variables is a vector here. Pass data=.")
    n_rows = max(map(len, vectors.values()))
    return frame_of({name: vector for name, vector in vectors.items() if len(vector) == n_rows})


def attach(source: Source, names: Iterable[Key], extras: Mapping[Key, Any]) -> Source:
    """Select `names`, and add the loose vectors in `extras` as columns."""
    selected = source.select(name for name in names if name not in extras)
    if not extras:
        return selected
    if not isinstance(selected, Memory):
        raise InputError(f"With a Parquet or Dask source, {next(iter(extras))} must be the name of a column.")
    index = selected.chunk.index
    added = {name: read_column(aligned(values, index, name), name) for name, values in extras.items()}
    return Memory(selected.chunk.replacing(added), selected.owner)


def column_or_extra(argument: str, value: Any, extras: dict[Key, Any]) -> Key | None:
    """The column that an argument stands for. Values go into `extras`, for `attach`."""
    if value is None or isinstance(value, str):
        return value
    extras[AddedColumn(argument)] = value
    return AddedColumn(argument)
