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
    return {
        each.get("field_name"): each.get("pandas_type") for each in (schema.pandas_metadata or {}).get("columns", [])
    }


def restored(series: pd.Series, field: Any, pandas_type: str | None) -> pd.Series:
    """A column with the categories that its writer had, and in their order where that was kept."""
    if not isinstance(series.dtype, pd.CategoricalDtype):  # Parquet keeps a dictionary of text only
        return series.astype("category") if pandas_type == "categorical" else series
    if any(b"ENUM" in key + value for key, value in (field.metadata or {}).items()):
        return series.cat.as_ordered()  # an older Polars says so only here
    return series if pandas_type == "categorical" else sorted_unless_ordered(series)


def _index_entries(schema: Any) -> list[Any]:
    return list((schema.pandas_metadata or {}).get("index_columns", []))


def stored_index(schemas: Sequence[Any], rows: int) -> list[str] | pd.RangeIndex:
    """The index that pandas left with some tables: the columns that hold it in all, or a range. Else rows count up."""
    entries = _index_entries(schemas[0])
    if entries and all(entry in schema.names for schema in schemas for entry in entries):
        return entries
    if entries and isinstance(first := entries[0], dict):
        index = pd.RangeIndex(first["start"], first["stop"], first["step"], name=first["name"])
        if len(index) == rows:
            return index
    return pd.RangeIndex(rows)


def index_of(table: Any, stored: list[str] | pd.RangeIndex, start: int = 0) -> pd.Index:
    """The labels of a table's rows, which begin at row `start` of all."""
    if not isinstance(stored, list):
        return stored[start : start + len(table)]
    index = table.select(stored).to_pandas(ignore_metadata=True).set_index(stored).index
    return index.set_names([None if name.startswith("__index_level_") else name for name in stored])
