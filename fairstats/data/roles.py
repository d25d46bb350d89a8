"""The columns that a fit reads without their being terms of the model, and the rows that it can use."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array
from fairstats.data.columns import Column, Key
from fairstats.data.sources import EVERY_ROW, Chunk, merge_dicts
from fairstats.data.variables import check_finite
from fairstats.errors import InputError, listing


@dataclass(frozen=True)
class Roles:
    weights: Key | None = None
    cluster: Key | None = None
    offset: Key | None = None
    exposure: Key | None = None

    @property
    def names(self) -> list[Key]:
        return [name for name in vars(self).values() if name is not None]

    @property
    def offsets(self) -> Roles:
        """Only the roles that a prediction needs."""
        return Roles(offset=self.offset, exposure=self.exposure)

    def usable_rows(self, chunk: Chunk, names: Iterable[Key]) -> slice | Array:
        """Selects the rows with nothing missing and a weight above zero. This one rule serves every part of a fit."""
        rows = chunk.complete([*names, *self.names])
        weights = self.weights_of(chunk, rows)
        return rows if weights is None or weights.all() else np.arange(len(chunk))[rows][weights > 0]

    def usable(self, chunk: Chunk, names: Iterable[Key]) -> Chunk:
        return chunk.take(self.usable_rows(chunk, names))

    def weights_of(self, chunk: Chunk, rows: slice | Array = EVERY_ROW) -> Array | None:
        if self.weights is None:
            return None
        weights = _numbers(chunk.columns[self.weights][rows], self.weights, "weights")
        if (weights < 0).any():
            raise InputError(f"The weights ({self.weights!r}) must not be negative.")
        return weights

    def offset_of(self, chunk: Chunk) -> Array | None:
        """The offset plus the logarithm of the exposure."""
        total = None if self.offset is None else _numbers(chunk.columns[self.offset], self.offset, "offset")
        if self.exposure is None:
            return total
        exposure = _numbers(chunk.columns[self.exposure], self.exposure, "exposure")
        if (exposure <= 0).any():
            raise InputError(f"The exposure ({self.exposure!r}) must be above zero.")
        return np.log(exposure) + (0.0 if total is None else total)


def _numbers(column: Column, name: Key, role: str) -> Array:
    if column.kind not in ("number", "flag") and len(column):
        raise InputError(f"The {role} ({name!r}) must be numbers, not values such as {listing(column.counts(), 3)}.")
    check_finite(name, column)
    return column.values.astype(float, copy=False)


@dataclass(frozen=True, eq=False)
class RowCounts:
    """How many rows were given and used, and why the others were not."""

    total: int
    used: int
    missing: Mapping[Key, int]
    zero_weight: int

    @property
    def dropped(self) -> int:
        return self.total - self.used

    def describe(self) -> str | None:
        if not self.dropped:
            return None
        worst = sorted(self.missing.items(), key=lambda item: -item[1])
        reasons = [f"{name} is missing in {count:,}" for name, count in worst[:5]]
        if len(worst) > 5:
            reasons.append(f"{len(worst) - 5:,} other columns in some")
        if self.zero_weight:
            reasons.append(f"the weight is zero in {self.zero_weight:,}")
        return f"{self.dropped:,} of {self.total:,} rows were dropped: {'; '.join(reasons)}."

    def __add__(self, other: RowCounts) -> RowCounts:
        missing = merge_dicts(self.missing, other.missing)
        return RowCounts(
            self.total + other.total, self.used + other.used, missing, self.zero_weight + other.zero_weight
        )
