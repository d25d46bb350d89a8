"""Putting set values in the place of missing ones."""

from collections.abc import Mapping

import numpy as np

from fairstats.core.arrays import Array
from fairstats.data.columns import Column, Key, Label, constant_column
from fairstats.data.sources import Chunk


def filled(fills: Mapping[str, Label], chunk: Chunk) -> Chunk:
    """A row that lacks over half of these columns stays as it is, since its values would be mostly guesses."""
    names = [name for name in fills if name in chunk.columns]
    gaps = {name: chunk.columns[name].missing() for name in names if not chunk.columns[name].clean}
    if not gaps:
        return chunk
    may_be_filled = 2 * np.sum(list(gaps.values()), axis=0) <= len(fills)
    columns: dict[Key, Column] = {
        name: _with_value(chunk.columns[name], is_missing & may_be_filled, fills[name])
        for name, is_missing in gaps.items()
        if is_missing.any()
    }
    return chunk.replacing(columns)


def _with_value(column: Column, rows: Array, value: Label) -> Column:
    if column.missing().all():  # a reader cannot tell what kind an empty column is
        kind = "flag" if isinstance(value, bool) else "text" if isinstance(value, str) else "number"
        column = constant_column(kind, value, len(column))
        return Column(kind, np.where(rows, column.values, np.nan if kind == "number" else -1), False, column.labels)
    if column.kind == "number":
        return Column("number", np.where(rows, np.nan if isinstance(value, str) else value, column.values), False)
    labels = list(column.labels) if value in column.labels else [*column.labels, value]
    codes = np.where(rows, np.intp(labels.index(value)), column.values)
    return Column(column.kind, codes, False, labels, column.dates, column.ordered)
