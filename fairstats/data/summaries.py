"""The first pass over the rows: what is missing, what kind each column is, and which labels occur."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fairstats.core.arrays import MAX_SIDE, check_side
from fairstats.data.columns import Column, Key, Label, check_exact, fold
from fairstats.data.roles import Roles, RowCounts
from fairstats.data.sources import Chunk, merge_dicts
from fairstats.data.variables import MAX_LEVELS, check_finite, check_level_count, check_not_numbers
from fairstats.errors import InputError

# How a column is used: as a term by itself, inside C(), inside another expression, or to name clusters.
BARE, CODED, INSIDE, CLUSTER = "bare", "coded", "inside", "cluster"


@dataclass(eq=False, slots=True)
class ColumnSummary:
    """A column over some rows. `orders` holds the category lists met; `counts` is None if not kept."""

    name: Key
    use: str
    kind: str
    width: int = 1
    counts: Counter[Label] | None = None
    orders: frozenset[tuple[Label, ...]] = frozenset()
    ordered: bool = False

    @classmethod
    def of(cls, name: Key, use: str, column: Column) -> ColumnSummary:
        if use in (CODED, CLUSTER):
            check_exact(name, column)
        if column.kind == "number" and use != CODED:
            return cls(name, use, "number", 1 if column.values.ndim == 1 else column.values.shape[1])
        if column.values.ndim > 1:
            raise InputError(f"{name} needs one value for each row, not several columns.")
        orders = frozenset([tuple(column.labels)] if column.kind == "category" and use != CLUSTER else [])
        return cls(name, use, column.kind, 1, Counter(column.counts()), orders, column.ordered)._checked()

    def _checked(self) -> ColumnSummary:
        """Stop as soon as a limit is passed, not after the last row."""
        name, use, kind, counts = self.name, self.use, self.kind, self.counts
        if counts is not None and len(counts) > MAX_LEVELS:
            if use == INSIDE:
                return replace(self, counts=None)
            levels = len(set(map(fold, counts))) if kind == "text" else len(counts)
            if use == BARE and kind == "text" and levels > MAX_LEVELS:
                check_not_numbers(name, counts)
                check_level_count(name, levels)
            if use != CLUSTER and kind != "date" and levels > MAX_SIDE:
                check_side(levels, f"The levels of {name!r}")
        return self

    def __add__(self, other: ColumnSummary) -> ColumnSummary:
        kinds = {self.kind, other.kind}
        if len(kinds) > 1 and kinds != {"text", "category"}:
            raise InputError(f"{self.name!r} is {self.kind} in some rows and {other.kind} in others. Give it one type.")
        counts = None if self.counts is None or other.counts is None else self.counts + other.counts
        orders, ordered = self.orders | other.orders, self.ordered or other.ordered
        return ColumnSummary(self.name, self.use, max(kinds), self.width, counts, orders, ordered)._checked()


@dataclass(frozen=True, eq=False)
class DataSummary:
    counts: RowCounts
    columns: Mapping[Key, ColumnSummary]

    @classmethod
    def of(cls, chunk: Chunk, names: Sequence[Key], uses: Mapping[Key, str], roles: Roles) -> DataSummary:
        """`names` decide which rows are complete; the columns in `uses` are summarised on those rows."""
        gaps = {name: int(chunk.columns[name].missing().sum()) for name in names if not chunk.columns[name].clean}
        missing = {name: count for name, count in gaps.items() if count}
        complete = chunk.take(chunk.complete(missing))
        usable = roles.usable(complete, ())
        roles.offset_of(usable)  # a bad offset is refused now, with the other bad values
        columns = {}
        for name, use in uses.items() if len(usable) else ():
            check_finite(name, usable.columns[name])
            columns[name] = ColumnSummary.of(name, use, usable.columns[name])
        return cls(RowCounts(len(chunk), len(usable), missing, len(complete) - len(usable)), columns)

    def __add__(self, other: DataSummary) -> DataSummary:
        return DataSummary(self.counts + other.counts, merge_dicts(self.columns, other.columns))
