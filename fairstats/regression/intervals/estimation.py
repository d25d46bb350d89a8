"""Intervals for a new response that hold in each group, from quantiles of the leave-one-out residuals.

A bound shifts some groups' predictions, so an interval that is centred on the prediction misses their outcomes. A fit
that reads the attributes gets a quantile regression of the residuals on its groups, and on bands of any number (as by
Gibbs, Cherian and Candès). A blind fit gets the narrowest pair of ends that covers every group.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairstats.core.arrays import Array, ratio
from fairstats.data.sources import Chunk, sample_rows
from fairstats.formula.design import Design
from fairstats.formula.model_data import ModelFrame
from fairstats.groups.attribute_values import attribute_sources, attribute_values
from fairstats.groups.sizes import BOUNDED_ROWS, TESTED_ROWS
from fairstats.inference.sandwich import FULL_LEVERAGE
from fairstats.regression.intervals.quantiles import (
    ALPHAS,
    AttributeShifts,
    ResidualQuantiles,
)
from fairstats.regression.model import BoundedRegression
from fairstats.regression.reading import RowReader

MOST_ROWS = 50_000
MOST_BANDS = 10
PEOPLE_IN_A_BAND = 200
SWEEPS = 4


@dataclass(frozen=True, eq=False)
class _Residuals:
    """Each row has its value, its number of `people`, and the sampling weight of each of those."""

    values: Array
    people: Array
    weights: Array

    def __getitem__(self, rows: Array) -> _Residuals:
        return _Residuals(self.values[rows], self.people[rows], self.weights[rows])

    def can_tell(self, tail: float) -> bool:
        """Whether anyone is expected to lie beyond so small a tail."""
        return bool(tail * (self.people.sum() + 1) >= 1)

    def distribution(self) -> tuple[Array, Array]:
        """Values in order, and the chance that a new one is less. For the k-th of n that is k / (n + 1)."""
        order = np.argsort(self.values)
        weights = self.weights[order]
        through = np.cumsum(weights * self.people[order])
        first = through - weights * (self.people[order] - 1)
        total = through[-1] * (1 + 1 / self.people.sum())
        return np.repeat(self.values[order], 2), np.column_stack([first, through]).ravel() / total

    def quantile(self, level: float) -> float:
        values, chances = self.distribution()
        return float(np.interp(level, chances, values))


@dataclass(frozen=True, eq=False)
class _Partition:
    """One attribute's rows, in `parts` that are large enough for quantiles. `part_of` gives each knot's, or -1."""

    source: int | str
    values: Array
    knots: Array
    parts: list[Array]
    part_of: Array
    pooled: tuple[int, ...] = ()

    @classmethod
    def of_levels(cls, source: int, codes: Array, n_levels: int, people: Array) -> _Partition:
        """The small levels make one part, if together they are enough."""
        sizes = np.array([people[codes == level].sum() for level in range(n_levels)])
        small = np.flatnonzero(sizes < TESTED_ROWS)
        members = [[level] for level in np.flatnonzero(sizes >= TESTED_ROWS)]
        if sizes[small].sum() >= TESTED_ROWS:
            members.append(list(small))
        part_of = np.full(n_levels, -1)
        for part, levels in enumerate(members):
            part_of[levels] = part
        parts = [np.flatnonzero(np.isin(codes, levels)) for levels in members]
        return cls(source, codes, np.arange(n_levels, dtype=float), parts, part_of, tuple(small.tolist()))

    @classmethod
    def of_bands(cls, source: str, values: Array, people: Array) -> _Partition:
        known = np.flatnonzero(~np.isnan(values))
        n_bands = int(np.clip(people[known].sum() // PEOPLE_IN_A_BAND, 2, MOST_BANDS))
        shares = np.arange(1, n_bands) / n_bands
        edges = np.unique(np.quantile(values[known], shares, weights=people[known], method="inverted_cdf"))
        band = np.searchsorted(edges, values[known])
        parts = [known[band == position] for position in np.unique(band)]
        parts = [rows for rows in parts if people[rows].sum() >= TESTED_ROWS] or [known]
        knots = np.array([np.average(values[rows], weights=people[rows]) for rows in parts])
        return cls(source, values, knots, parts, np.arange(len(parts)))

    def at_knots(self, by_part: Array) -> Array:
        return np.asarray(np.r_[by_part, 0.0][self.part_of])

    def on_rows(self, by_part: Array) -> Array:
        return np.interp(self.values, self.knots, self.at_knots(by_part))


def residual_quantiles(regression: BoundedRegression, point: Array) -> ResidualQuantiles | None:
    """For least squares at this point. None if the rows are too few."""
    data = regression.data
    design = data.whole_design
    total_weight = regression.coordinates.moments.weight
    sample = sample_rows(
        data.source, partial(_held_out, data.read, design, regression.reader, point, total_weight), MOST_ROWS
    )
    residuals = _Residuals(*sample.T[:3])
    if residuals.people.sum() < BOUNDED_ROWS:
        return None

    partitions = []
    for source, values in zip(attribute_sources(design), sample.T[3:], strict=True):
        if isinstance(source, int):
            partitions.append(_Partition.of_levels(source, values, design.factors[source].n_levels, residuals.people))
        elif not np.isnan(values).all():
            partitions.append(_Partition.of_bands(source, values, residuals.people))
    if not regression.options.blind:
        return _quantile_regression(residuals, partitions)
    groups = [residuals, *(residuals[rows] for partition in partitions for rows in partition.parts)]
    return ResidualQuantiles(_ends_for_everyone(groups), ())


def _held_out(
    read: Callable[[Chunk], ModelFrame],
    design: Design,
    reader: RowReader,
    point: Array,
    total_weight: float,
    chunk: Chunk,
) -> Array:
    """For each row: the residual that it would have had if left out, its people, their weight, and its attributes."""
    sources = attribute_sources(design)
    frame = read(chunk)
    fitted_design = design if reader.n_sensitive else design.without_attributes
    tables = [np.empty((0, 3 + len(sources)))]
    for block in frame.blocks(fitted_design.terms):
        rows = reader(block)
        people = np.ones(len(rows)) if rows.counts is None else rows.counts
        weights = rows.mass / people
        leverage = weights * (rows.z**2).sum(axis=1) / total_weight
        residuals = ratio(rows.y - rows.linear(point), 1 - leverage)
        table = np.column_stack([residuals, people, weights, attribute_values(design, sources, rows.chunk)])
        tables.append(table[leverage < FULL_LEVERAGE])
    return np.vstack(tables)


def _quantile_regression(residuals: _Residuals, partitions: Sequence[_Partition]) -> ResidualQuantiles:
    """By backfitting: each part in turn moves until the right share of its residuals lies below.

    Each tail starts from the one before it, so a part that is too small to tell keeps the last shift that it could.
    """
    common = np.empty((len(ALPHAS), 2))
    shifts = [np.empty((len(ALPHAS), 2, len(partition.knots))) for partition in partitions]
    for end in (0, 1):
        by_part = [np.zeros(len(partition.parts)) for partition in partitions]
        fitted = np.zeros(len(residuals.values))
        for position, tail in enumerate(ALPHAS / 2):
            level = 1 - tail if end else tail
            common[position, end] = replace(residuals, values=residuals.values - fitted).quantile(level)
            for _ in range(SWEEPS):
                for partition, own in zip(partitions, by_part, strict=True):
                    left = replace(residuals, values=residuals.values - common[position, end] - fitted)
                    parts = [left[rows] for rows in partition.parts]
                    steps = np.array([part.quantile(level) if part.can_tell(tail) else 0.0 for part in parts])
                    own += steps
                    fitted += partition.on_rows(steps)
            for partition, own, stored in zip(partitions, by_part, shifts, strict=True):
                stored[position, end] = partition.at_knots(own)
    attributes = [
        AttributeShifts(partition.source, partition.knots, stored, partition.pooled)
        for partition, stored in zip(partitions, shifts, strict=True)
    ]
    return ResidualQuantiles(common, tuple(attributes))


def _ends_for_everyone(groups: Sequence[_Residuals]) -> Array:
    """(alphas, 2). Each lower end that is tried needs some upper end to cover all groups. The narrowest wins."""
    distributions = [group.distribution() for group in groups]
    ends = np.empty((len(ALPHAS), 2))
    for position, alpha in enumerate(ALPHAS):
        telling = [pair for group, pair in zip(groups, distributions, strict=True) if group.can_tell(alpha / 2)]
        telling = telling or distributions[:1]
        missed_below = alpha * np.linspace(0.1, 0.9, 17)
        lowers = np.min([np.interp(missed_below, chances, values) for values, chances in telling], axis=0)
        uppers = [
            np.interp(np.interp(lowers, values, chances) + 1 - alpha, chances, values) for values, chances in telling
        ]
        widths = np.max(uppers, axis=0) - lowers
        ends[position] = lowers[widths.argmin()], lowers[widths.argmin()] + widths.min()
    # A group that is too small to tell a far tail still needs what it did for a nearer one.
    return np.column_stack([np.minimum.accumulate(ends[:, 0]), np.maximum.accumulate(ends[:, 1])])
