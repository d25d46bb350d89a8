"""Filling in missing answers, from each column's own values alone. So no attribute is read."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fairstats.core.arrays import Array
from fairstats.data.columns import Label
from fairstats.data.filling import filled
from fairstats.data.sources import Chunk, Source, merge_dicts, sample_rows
from fairstats.errors import InputError, require

MOST_ROWS = 100_000


def imputed(source: Source, names: Sequence[str]) -> tuple[Source, dict[str, Label], str | None]:
    """The source with its gaps filled, what each column's are filled with, and a note of how many there were.

    A number takes its mean, and a label the commonest one.
    """
    counts = source.reduce(partial(_label_counts, names), partial(merge_dicts, merge=merge_dicts)) or {}
    fills: dict[str, Label] = {name: max(own, key=own.__getitem__) for name, own in counts.items() if own}
    numbers = [name for name in names if name not in fills]
    if numbers:
        sample = sample_rows(source, partial(_numbers, numbers), MOST_ROWS)
        if len(sample) and (
            empty := [name for name, column in zip(numbers, sample.T, strict=True) if np.isnan(column).all()]
        ):
            raise InputError(f"The column {empty[0]!r} is missing in every row, so there is nothing to impute it from.")
        if len(sample):
            imputer = require("sklearn.impute", "sklearn", 'missing="impute"').SimpleImputer()
            fills |= zip(numbers, imputer.fit(sample).statistics_.tolist(), strict=True)

    n_filled = source.reduce(partial(_count_filled, fills))
    note = (
        f"{n_filled:,} missing values were filled with their column's mean, or its commonest label."
        if n_filled
        else None
    )
    return source.derive(partial(filled, fills)), fills, note


def _label_counts(names: Sequence[str], chunk: Chunk) -> dict[str, dict[Label, int]]:
    return {name: chunk.columns[name].counts() for name in names if chunk.columns[name].kind != "number"}


def _numbers(names: Sequence[str], chunk: Chunk) -> Array:
    """With NaN for any that is missing. One that is infinite is left for the fit to refuse."""
    columns = [chunk.columns[name] for name in names]
    values = np.column_stack([np.where(column.missing(), np.nan, column.values) for column in columns])
    return np.where(np.isinf(values), np.nan, values)


def _count_filled(fills: dict[str, Label], chunk: Chunk) -> int:
    after = filled(fills, chunk)
    return sum(int(chunk.columns[name].missing().sum() - after.columns[name].missing().sum()) for name in fills)
