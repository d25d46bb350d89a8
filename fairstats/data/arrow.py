"""What an Arrow schema says about the frame that it came from: its index, and its categories."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from fairstats.data.columns import sorted_unless_ordered


def data_columns(schema: Any) -> list[str]:
    """An Arrow schema's columns, without those that only store a pandas index."""
    index = _index_entries(schema)
    return [name for name in schema.names if name not in index]


def pandas_types(schema: Any) -> dict[str, str]:
    """Each column's type in pandas, if pandas wrote the table."""
    columns = _pandas_metadata(schema).get("columns", [])
    return {column.get("field_name"): column.get("pandas_type") for column in columns}


def restored(series: pd.Series, field: Any, pandas_type: str | None) -> pd.Series:
    """A column with the categories that its writer had, and in their order where that was kept."""
    was_categorical = pandas_type == "categorical"
    if not isinstance(series.dtype, pd.CategoricalDtype):  # Parquet keeps a dictionary of text only
        return series.astype("category") if was_categorical else series
    metadata = field.metadata or {}
    if any(b"ENUM" in key + value for key, value in metadata.items()):
        return series.cat.as_ordered()  # an older Polars says so only here
    return series if was_categorical else sorted_unless_ordered(series)


def _pandas_metadata(schema: Any) -> dict[str, Any]:
    """It is empty unless pandas wrote the table."""
    return schema.pandas_metadata or {}


def _index_entries(schema: Any) -> list[Any]:
    """For each level of the index, the name of the column that holds it, or a dict that describes a range."""
    return list(_pandas_metadata(schema).get("index_columns", []))


def stored_index(schemas: Sequence[Any], rows: int) -> list[str] | pd.RangeIndex:
    """The index that pandas left with some tables: the columns that hold it in all, or a range. Else rows count up."""
    entries = _index_entries(schemas[0])
    if not entries:
        return pd.RangeIndex(rows)
    if all(entry in schema.names for schema in schemas for entry in entries):
        return entries
    first = entries[0]
    if isinstance(first, dict):
        index = pd.RangeIndex(first["start"], first["stop"], first["step"], name=first["name"])
        if len(index) == rows:
            return index
    return pd.RangeIndex(rows)


def index_of(table: Any, stored: list[str] | pd.RangeIndex, start: int = 0) -> pd.Index:
    """The labels of a table's rows, which begin at row `start` of all."""
    if not isinstance(stored, list):
        return stored[start : start + len(table)]
    index = table.select(stored).to_pandas(ignore_metadata=True).set_index(stored).index
    # pandas makes up a column's name for a level that has none.
    names = [None if name.startswith("__index_level_") else name for name in stored]
    return index.set_names(names)
