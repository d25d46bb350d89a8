"""Training rows: a source read through a design, as blocks of [S, X, y] with their weights."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from fairstats.core.arrays import Array
from fairstats.core.moments import ROUGH_ROWS, Moments, rough_mean
from fairstats.design.columns import Column
from fairstats.design.sources import Chunk, Source, T
from fairstats.design.spec import Design, blocks, complete_rows
from fairstats.design.variables import check_finite, conform
from fairstats.errors import InputError, listing


@dataclass(frozen=True)
class Roles:
    """Columns that are not terms of the model."""

    weights: str | None = None
    cluster: str | None = None
    offset: str | None = None
    exposure: str | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in vars(self).values() if name is not None]

    @property
    def offsets(self) -> list[str]:
        return [name for name in (self.offset, self.exposure) if name is not None]

    def usable(self, chunk: Chunk, names: list[str]) -> Chunk:
        """The rows with nothing missing and a weight above zero. This one mask serves every part of a fit."""
        keep = complete_rows(chunk, names)
        chunk = chunk if keep is None else chunk.take(keep)
        weights = self.weights_of(chunk)
        return chunk if weights is None or weights.all() else chunk.take(weights > 0)

    def weights_of(self, chunk: Chunk) -> Array | None:
        if self.weights is None:
            return None
        weights = _numbers(chunk, self.weights, "weights")
        if (weights < 0).any():
            raise InputError(f"The weights ({self.weights!r}) must not be negative.")
        return weights

    def offset_of(self, chunk: Chunk) -> Array | None:
        """The offset plus the logarithm of the exposure."""
        total = None if self.offset is None else _numbers(chunk, self.offset, "offset")
        if self.exposure is None:
            return total
        exposure = _numbers(chunk, self.exposure, "exposure")
        if (exposure <= 0).any():
            raise InputError(f"The exposure ({self.exposure!r}) must be above zero.")
        return np.log(exposure) + (0.0 if total is None else total)


def _numbers(chunk: Chunk, name: str, role: str) -> Array:
    column = chunk.columns[name]
    if column.kind not in ("number", "flag") and len(column):
        raise InputError(f"The {role} ({name!r}) must be numbers, not values such as {listing(column.counts(), 3)}.")
    check_finite(name, column)
    return column.values.astype(float, copy=False)


@dataclass(frozen=True, eq=False)
class Block:
    """`values` (rows, columns) may be overwritten, and does not outlive the next block."""

    values: Array
    weights: Array | None = None
    offset: Array | None = None
    clusters: Column | None = None


@dataclass(frozen=True, eq=False)
class Reader:
    """What a worker needs to read a chunk. Unless `strict`, rows with unseen levels are skipped."""

    design: Design
    roles: Roles
    strict: bool = True

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.design.variables, *self.roles.names]))

    def usable(self, chunk: Chunk) -> Chunk:
        return self.roles.usable(chunk, self.names)

    def blocks(self, chunk: Chunk, centre: Array | None = None) -> Iterator[Block]:
        design = self.design
        chunk = conform(self.usable(chunk), design.variables, design.variables)
        if not len(chunk):
            return
        sides = design.sensitive, design.predictors, design.response
        values = design.evaluate(chunk, sides, self.strict)
        seen = None if self.strict else design.seen(values)
        if seen is not None:
            chunk, values = chunk.take(seen), {position: value[seen] for position, value in values.items()}
        clusters = None if self.roles.cluster is None else chunk.columns[self.roles.cluster]
        weights, offset = self.roles.weights_of(chunk), self.roles.offset_of(chunk)
        for rows, matrix in blocks(values, len(chunk), sides, centre):
            yield Block(
                matrix,
                None if weights is None else weights[rows],
                None if offset is None else offset[rows],
                None if clusters is None else clusters[rows],
            )

    def moments(self, chunk: Chunk, factored: bool) -> Moments | None:
        # On a long chunk it pays to know the origin first, and take it off while the blocks are filled.
        first = next(self.blocks(chunk.take(slice(ROUGH_ROWS))), None) if len(chunk) > 50 * ROUGH_ROWS else None
        shift = None if first is None else rough_mean(first.values, first.weights)
        return Moments.of(((block.values, block.weights) for block in self.blocks(chunk, shift)), factored, shift)


@dataclass(frozen=True, eq=False)
class Census:
    """How many rows were given and used, and why the others were not."""

    total: int
    used: int
    missing: Mapping[str, int] = field(default_factory=dict)
    zero_weight: int = 0

    @property
    def dropped(self) -> int:
        return self.total - self.used

    def describe(self) -> str | None:
        if not self.dropped:
            return None
        worst = sorted(self.missing.items(), key=lambda item: -item[1])
        reasons = [f"{name.rstrip('=')} is missing in {count:,}" for name, count in worst[:5]]
        reasons += [f"{len(worst) - 5:,} other columns in some"] * (len(worst) > 5)
        reasons += [f"the weight is zero in {self.zero_weight:,}"] * bool(self.zero_weight)
        return f"{self.dropped:,} of {self.total:,} rows were dropped: {'; '.join(reasons)}."


@dataclass(frozen=True, eq=False)
class Rows:
    source: Source
    reader: Reader
    census: Census
    notes: tuple[str, ...] = ()

    @property
    def design(self) -> Design:
        return self.reader.design

    def with_design(self, design: Design) -> Rows:
        return replace(self, reader=replace(self.reader, design=design))

    def reduce(
        self,
        summarise: Callable[[Iterator[Block]], T | None],
        merge: Callable[[T, T], T] = operator.add,
        centre: Array | None = None,
    ) -> T:
        reader = self.reader
        return self._merged(lambda chunk: summarise(reader.blocks(chunk, centre)), merge)

    def _merged(self, summarise: Callable[[Chunk], T | None], merge: Callable[[T, T], T] = operator.add) -> T:
        summary = self.source.reduce(summarise, merge)
        if summary is None:
            raise InputError("No row is left once those with missing values are dropped.")
        return summary

    def moments(self, factored: bool = False) -> Moments:
        return self._merged(partial(self.reader.moments, factored=factored))

    def gather(self, purpose: str) -> Block:
        """The whole design at once, from a source in memory."""
        whole = self.source.whole(purpose)
        values = np.vstack([block.values.copy() for block in self.reader.blocks(whole)])
        chunk, roles = self.reader.usable(whole), self.reader.roles
        clusters = None if roles.cluster is None else chunk.columns[roles.cluster]
        return Block(values, roles.weights_of(chunk), roles.offset_of(chunk), clusters)
