"""The columns that a fit reads without their being terms of the model, and the rows that it can use."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fairstats.core.arrays import Array
from fairstats.data.columns import Column, Key, check_finite
from fairstats.data.sources import EVERY_ROW, Chunk, Source, merge_dicts
from fairstats.errors import InputError, Message, advice, listing, warn

MAX_COUNT = 1e12
MAX_REPEATED = 5_000_000


class Computed(ABC):
    """A column that a formula works out from others."""

    @property
    @abstractmethod
    def variables(self) -> tuple[str, ...]: ...

    @abstractmethod
    def column(self, chunk: Chunk) -> Column:
        """On rows in which none of the variables is missing."""


def _read(chunk: Chunk, key: Key | Computed, rows: slice | Array = EVERY_ROW) -> Column:
    return key.column(chunk.take(rows)) if isinstance(key, Computed) else chunk.columns[key][rows]


@dataclass(frozen=True)
class Roles:
    """The columns that weigh, cluster or offset the rows.

    Weights are divided by `unit`, so that their squares neither overflow nor vanish.
    A row counts in proportion to its `extent`: its number of trials, or its exposure if its rate is what is fitted.
    """

    weights: Key | None = None
    cluster: Key | None = None
    offset: Key | Computed | None = None
    exposure: Key | None = None
    counts: Key | None = None
    second_cluster: Key | None = None
    extent: Key | Computed | None = None
    unit: float = 1.0

    @classmethod
    def of(cls, names: Mapping[str, Any]) -> Roles:
        return cls(**names)

    @property
    def by_role(self) -> dict[str, Any]:
        """The roles that a caller can give, where they are filled."""
        return {role: name for role, name in vars(self).items() if role not in ("unit", "extent") and name is not None}

    @property
    def names(self) -> list[Key]:
        """The data's columns behind all the roles."""
        keys = list(self.by_role.values())
        if self.extent:
            keys.append(self.extent)
        names: list[Key] = []
        for key in keys:
            names += key.variables if isinstance(key, Computed) else [key]
        return names

    @property
    def by_rate(self) -> bool:
        """Whether the response is divided by the exposure, which is then a weight and no offset."""
        return self.exposure is not None and self.extent == self.exposure

    def extent_of(self, chunk: Chunk, rows: slice | Array = EVERY_ROW) -> Array | None:
        if self.extent is None:
            return None
        extent = _numbers(_read(chunk, self.extent, rows), self.extent, "trials or exposure")
        if self.by_rate:
            wrong = extent <= 0
            rule = "The exposure must be above zero"
        else:
            wrong = extent < 0
            rule = "The trials must not be negative"
        if wrong.any():
            raise InputError(f"{rule}, but {self.extent} is not so in the rows {listing(chunk.index[rows][wrong])}.")
        return extent

    @property
    def clusters(self) -> list[Key]:
        return [name for name in (self.cluster, self.second_cluster) if name is not None]

    @property
    def weighing(self) -> Roles:
        """Only the roles that say how much each row counts."""
        return Roles(weights=self.weights, counts=self.counts, extent=self.extent, unit=self.unit)

    @property
    def offsets(self) -> Roles:
        """Only the roles that a prediction needs."""
        return Roles(offset=self.offset, exposure=self.exposure)

    def usable_rows(self, chunk: Chunk, names: Iterable[Key]) -> slice | Array:
        """Selects the rows with nothing missing and a weight above zero. This one rule serves every part of a fit."""
        rows = chunk.complete([*names, *self.names])
        weights = self.weights_of(chunk, rows)
        if weights is None or weights.all():
            return rows
        return np.arange(len(chunk))[rows][weights > 0]

    def usable(self, chunk: Chunk, names: Iterable[Key]) -> Chunk:
        return chunk.take(self.usable_rows(chunk, names))

    def weights_of(self, chunk: Chunk, rows: slice | Array = EVERY_ROW) -> Array | None:
        """The sampling weights times the counts and the extent."""
        multiplicity = _product(self.counts_of(chunk, rows), self.extent_of(chunk, rows))
        if self.weights is None:
            return multiplicity
        weights = _numbers(chunk.columns[self.weights][rows], self.weights, "weights")
        if (weights < 0).any():
            raise InputError(f"The weights ({self.weights!r}) must not be negative.")
        return weights / self.unit if multiplicity is None else weights / self.unit * multiplicity

    def counts_of(self, chunk: Chunk, rows: slice | Array = EVERY_ROW) -> Array | None:
        """How many times each row is repeated."""
        if self.counts is None:
            return None
        counts = _numbers(chunk.columns[self.counts][rows], self.counts, "counts")
        wrong = counts[(counts < 0) | (counts > MAX_COUNT) | (counts != counts.round())]
        if len(wrong):
            raise InputError(
                f"The counts ({self.counts!r}) must be whole numbers from 0 to {MAX_COUNT:.0e}, not {wrong[0]:g}. ",
                advice("For sampling weights use {}.", weights=""),
            )
        return counts

    def repeats(self, chunk: Chunk) -> Array | None:
        """The counts of any rows, usable or not. A row whose count is missing is one row."""
        if self.counts is None:
            return None
        known = ~chunk.columns[self.counts].missing()
        repeats = np.ones(len(chunk))
        repeats[known] = self.counts_of(chunk, known)
        return repeats

    def size(self, chunk: Chunk, rows: slice | Array = EVERY_ROW) -> int:
        """How many rows these stand for."""
        repeats = self.repeats(chunk)
        return len(chunk.index[rows]) if repeats is None else int(repeats[rows].sum())

    def repeated(self, chunk: Chunk, purpose: str) -> slice | Array:
        """Selects each row as often as its count says, for work that cannot be done with weights."""
        repeats = self.repeats(chunk)
        if repeats is None:
            return EVERY_ROW
        if repeats.sum() > MAX_REPEATED:
            raise InputError(
                f"{purpose} repeats each row by its count, and takes at most {MAX_REPEATED:,} rows in all."
            )
        return np.repeat(np.arange(len(chunk)), repeats.astype(int))

    def measured(self, source: Source, quiet: bool = False) -> tuple[Roles, list[str]]:
        """With the unit of this source's weights, and a note if they look like counts. That takes a pass."""
        if self.weights is None:
            return self, []
        sums = source.select([self.weights]).reduce(partial(_sums_of_weights, self.weights))
        assert sums is not None
        rows, log_total, total, n_fractions = sums.tolist()
        # A power of two near their geometric mean, so that dividing by it is exact.
        roles = replace(self, unit=2.0 ** int(log_total / max(rows, 1)))
        look_like_counts = not n_fractions and rows < total < rows * MAX_COUNT
        if self.counts or not look_like_counts:
            return roles, []
        note = Message(
            "The weights are whole numbers, but were read as sampling weights: the intervals rest on "
            f"{rows:,.0f} rows, not on {total:,.0f}. ",
            advice("If each says how many people its row stands for, use {} instead.", counts=""),
        )
        if total / rows >= max(5, rows / 10) and not quiet:  # few rows and large numbers: all but surely a table
            warn(note)
        return roles, [note]

    def offset_of(self, chunk: Chunk) -> Array | None:
        """The offset plus the logarithm of the exposure."""
        total = None if self.offset is None else _numbers(_read(chunk, self.offset), self.offset, "offset")
        if self.exposure is None or self.by_rate:
            return total
        exposure = _numbers(chunk.columns[self.exposure], self.exposure, "exposure")
        if (exposure <= 0).any():
            raise InputError(f"The exposure ({self.exposure!r}) must be above zero.")
        return np.log(exposure) + (0.0 if total is None else total)


def _product(first: Array | None, second: Array | None) -> Array | None:
    """None stands for ones."""
    if first is None:
        return second
    return first if second is None else first * second


def _sums_of_weights(key: Key, chunk: Chunk) -> Array:
    """Of the positive weights: their number, the sum of their logarithms, their sum, and how many are fractions."""
    column = chunk.columns[key]
    weights = column.values.astype(float) if column.kind == "number" else np.empty(0)
    weights = weights[np.isfinite(weights) & (weights > 0)]
    n_fractions = (weights != weights.round()).sum()
    return np.array([len(weights), np.log2(weights).sum(), np.minimum(weights, MAX_COUNT).sum(), n_fractions])


def _numbers(column: Column, name: Any, role: str) -> Array:
    """A role's column as finite floats."""
    if column.kind == "date" and len(column):
        raise InputError(f"The {role} ({name!r}) holds dates or times. Give numbers, such as a duration's .dt.days.")
    if column.kind not in ("number", "flag") and len(column):
        contents = "a category with" if column.kind == "category" else "values such as"
        raise InputError(f"The {role} ({name!r}) must be numbers, not {contents} {listing(column.counts(), 3)}.")
    check_finite(name, column)
    return column.values.astype(float, copy=False)


@dataclass(frozen=True, eq=False)
class RowCounts:
    """How many rows were given and used, and why the others were not.

    A model that decides also counts the rows `without_outcome`. They are not among those `used`, nor are they dropped.
    """

    total: int
    used: int
    missing: Mapping[Key, int]
    zero_weight: int
    without_outcome: int = 0

    @property
    def dropped(self) -> int:
        return self.total - self.used - self.without_outcome

    def describe(self) -> str | None:
        sentences = []
        if self.without_outcome:
            sentences.append(
                f"{self.without_outcome:,} rows lack only the outcome. They count in the cutoff, the share selected "
                "and any bounds on groups, but not in the model's accuracy."
            )
        if self.dropped:
            sentences.append(self._why_dropped())
        return " ".join(sentences) or None

    def _why_dropped(self) -> str:
        worst = sorted(self.missing.items(), key=lambda item: -item[1])
        reasons = [f"{name} is missing in {count:,}" for name, count in worst[:5]]
        if len(worst) > 5:
            reasons.append(f"{len(worst) - 5:,} other columns in some")
        if self.zero_weight:
            reasons.append(f"the weight is zero in {self.zero_weight:,}")
        return f"{self.dropped:,} of {self.total:,} rows were dropped: {'; '.join(reasons)}."

    def __add__(self, other: RowCounts) -> RowCounts:
        return RowCounts(
            total=self.total + other.total,
            used=self.used + other.used,
            missing=merge_dicts(self.missing, other.missing),
            zero_weight=self.zero_weight + other.zero_weight,
        )
