"""The first pass over the rows: what is missing, what kind each column is, and which labels occur."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairstats.core.arrays import MAX_SIDE, Array, check_side
from fairstats.data.columns import Column, Key, Label, check_exact, fold
from fairstats.data.labels import MAX_CODES, MAX_LEVELS, TO_ABSORB, check_level_count, check_not_numbers
from fairstats.data.roles import Roles, RowCounts
from fairstats.data.sources import EVERY_ROW, Chunk, merge_dicts
from fairstats.data.variables import check_finite
from fairstats.errors import InputError

# How a column is used: as a term by itself, inside C(), inside another expression, after the bar, or for clusters.
BARE, CODED, INSIDE, ABSORBED, CLUSTER = "bare", "coded", "inside", "absorbed", "cluster"


@dataclass(eq=False, slots=True)
class ColumnSummary:
    """A column over some rows. `orders` holds the category lists met; `counts` is None if not kept.

    `values` are a number's distinct values, if those were asked for and are few.
    """

    name: Key
    use: str
    kind: str
    width: int = 1
    counts: Counter[Label] | None = None
    orders: frozenset[tuple[Label, ...]] = frozenset()
    ordered: bool = False
    values: frozenset[float] | None = None

    @classmethod
    def of(cls, name: Key, use: str, column: Column, repeats: Array | None = None, few: bool = False) -> ColumnSummary:
        if use in (CODED, ABSORBED, CLUSTER):
            check_exact(name, column)
        if column.kind == "number" and use not in (CODED, ABSORBED):
            width = 1 if column.values.ndim == 1 else column.values.shape[1]
            return cls(name, use, "number", width, values=_few_values(column.values) if few and width == 1 else None)
        if column.values.ndim > 1:
            raise InputError(f"{name} needs one value for each row, not several columns.")
        orders = frozenset([tuple(column.labels)] if column.kind == "category" and use != CLUSTER else [])
        return cls(name, use, column.kind, 1, Counter(column.counts(repeats)), orders, column.ordered)._checked()

    def _checked(self) -> ColumnSummary:
        """Stop as soon as a limit is passed, not after the last row."""
        name, use, kind, counts = self.name, self.use, self.kind, self.counts
        if counts is not None and len(counts) > MAX_LEVELS and use not in (ABSORBED, CLUSTER):
            if use == INSIDE:
                return replace(self, counts=None)
            levels = len(set(map(fold, counts))) if kind == "text" else len(counts)
            if use == BARE and kind == "text" and levels > MAX_LEVELS:
                check_not_numbers(name, counts)
                check_level_count(name, levels)
            if kind != "date" and levels > MAX_SIDE:
                check_side(levels, f"The levels of {name!r}", TO_ABSORB)
        return self

    def __add__(self, other: ColumnSummary) -> ColumnSummary:
        kinds = {self.kind, other.kind}
        if len(kinds) > 1 and kinds != {"text", "category"}:
            raise InputError(f"{self.name!r} is {self.kind} in some rows and {other.kind} in others. Give it one type.")
        counts = (
            None if self.counts is None or other.counts is None else Counter(merge_dicts(self.counts, other.counts))
        )
        orders, ordered = self.orders | other.orders, self.ordered or other.ordered
        values = None if self.values is None or other.values is None else _few_values([*self.values, *other.values])
        return replace(self, kind=max(kinds), counts=counts, orders=orders, ordered=ordered, values=values)._checked()


def _few_values(values: Any) -> frozenset[float] | None:
    many = len(np.unique(values[:1000])) > MAX_CODES or len(distinct := pd.unique(np.ravel(values))) > MAX_CODES
    return None if many else frozenset(distinct.tolist())


@dataclass(frozen=True, eq=False)
class DataSummary:
    counts: RowCounts
    columns: Mapping[Key, ColumnSummary]

    @classmethod
    def of(
        cls, chunk: Chunk, names: Sequence[Key], uses: Mapping[Key, str], roles: Roles, few: Collection[Key]
    ) -> DataSummary:
        """`names` decide which rows are complete; the columns in `uses` are summarised on those rows.

        One that is not among `names` may be missing there. Numbers among `few` have their distinct values kept.
        """
        masks = {name: chunk.columns[name].missing() for name in names if not chunk.columns[name].clean}
        gaps = [name for name, mask in masks.items() if mask.any()]
        missing = {name: count for name in gaps if (count := roles.size(chunk, masks[name]))}
        complete = chunk.take(chunk.complete(gaps))
        usable = roles.usable(complete, ())
        roles.offset_of(usable)  # a bad offset is refused now, with the other bad values
        columns, repeats, needed = {}, roles.counts_of(usable), set(names)
        for name, use in uses.items() if len(usable) else ():
            rows = EVERY_ROW if name in needed else usable.complete([name])
            column = usable.columns[name] if rows is EVERY_ROW else usable.columns[name][rows]
            if len(column):
                check_finite(name, column)
                columns[name] = ColumnSummary.of(
                    name, use, column, None if repeats is None else repeats[rows], name in few
                )
        used = roles.size(usable)
        return cls(RowCounts(roles.size(chunk), used, missing, roles.size(complete) - used), columns)

    def __add__(self, other: DataSummary) -> DataSummary:
        return DataSummary(self.counts + other.counts, merge_dicts(self.columns, other.columns))
