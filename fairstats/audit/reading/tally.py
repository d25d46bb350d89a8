"""One chunk's values, prepared once so that they can be summed by many groupings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairstats.audit.reading.coding import OutcomeCoding
from fairstats.audit.reading.sums import BELOW_PERCENTILES, GroupSums, Statistic
from fairstats.audit.statistics.distribution import Distribution
from fairstats.audit.statistics.means import ClusterCells, Means, squared
from fairstats.core.arrays import Array

# The statistics that get intervals, and so must allow for clusters.
CLUSTERED = ("mean", "rate", "error", "tpr", "fpr", "observed", *BELOW_PERCENTILES)


class Variate(NamedTuple):
    """The values that a statistic averages, and the rows `among` which it does so. None is all of them.

    Where a tie is split, a row is favoured in part, and so may be among those rows in part.
    """

    statistic: Statistic
    values: Array
    among: Array | None = None


@dataclass(frozen=True, eq=False)
class SamplingDesign:
    """Each row's weight, which includes its count, then that count, and its cluster's hash."""

    weights: Array | None
    counts: Array | None
    clusters: Array | None

    def __getitem__(self, rows: Array | slice) -> SamplingDesign:
        return SamplingDesign(
            weights=None if self.weights is None else self.weights[rows],
            counts=None if self.counts is None else self.counts[rows],
            clusters=None if self.clusters is None else self.clusters[rows],
        )


class OrderStatistics:
    """Rows in the order of their scores."""

    def __init__(self, prediction: OutcomeCoding, scores: Array, design: SamplingDesign) -> None:
        self.order = np.argsort(scores)
        self.values = prediction.snapped(scores[self.order])
        self.weights = np.ones(len(scores)) if design.weights is None else design.weights[self.order]
        self.squares = squared(self.weights, None if design.counts is None else design.counts[self.order])
        self.weighted = design.weights is not None or design.counts is not None

    def by(self, groups: Array, size: int) -> dict[int, Distribution]:
        """The scores in each group that has rows."""
        # A stable sort keeps each group's scores in order, and is fastest on the smallest integers.
        by_group = np.argsort(groups.astype(np.min_scalar_type(size))[self.order], kind="stable")
        values = self.values[by_group]
        if self.weighted:
            weights = self.weights[by_group]
            squares = self.squares[by_group]
        else:
            weights = squares = self.weights  # all ones, in any order

        sizes = np.bincount(groups)
        present = np.flatnonzero(sizes)
        ends = np.cumsum(sizes[present]).tolist()
        return {
            group: Distribution.of_sorted(values[start:stop], weights[start:stop], squares[start:stop])
            for group, start, stop in zip(present.tolist(), [0, *ends], ends, strict=False)
        }


@dataclass(frozen=True, eq=False)
class _Subsample:
    """The `rows` that one statistic averages over, with their values and their design."""

    rows: Array | slice
    values: Array
    design: SamplingDesign

    @classmethod
    def of(cls, variate: Variate, design: SamplingDesign) -> _Subsample:
        weights = design.counts if variate.statistic == "selected" else design.weights
        clusters = design.clusters if variate.statistic in CLUSTERED else None
        rows: Array | slice = slice(None)
        among = variate.among
        if among is not None:
            if among.dtype != bool:  # a row that is among them in part has that part of its weight
                weights = among if weights is None else among * weights
            if not among.all():
                rows = np.flatnonzero(among)
        return cls(rows, variate.values[rows], SamplingDesign(weights, design.counts, clusters)[rows])


class Tally:
    """Some statistics of one chunk, ready to be summed by any grouping."""

    def __init__(
        self, variates: Sequence[Variate], design: SamplingDesign, ranked: OrderStatistics | None = None
    ) -> None:
        self.subsamples = {variate.statistic: _Subsample.of(variate, design) for variate in variates}
        self.ranked = ranked

    def by(self, groups: Array, size: int) -> GroupSums:
        """`groups` has each row's code, which is below `size`."""
        means = {}
        cells = {}
        for statistic, subsample in self.subsamples.items():
            codes = groups[subsample.rows]
            values = subsample.values
            design = subsample.design
            means[statistic] = Means.of(codes, size, values, design.weights, design.counts)
            if design.clusters is not None:
                weights = np.ones(len(values)) if design.weights is None else design.weights
                cells[statistic] = ClusterCells.of(codes, design.clusters, np.array([weights, weights * values]))
        distributions = {} if self.ranked is None else self.ranked.by(groups, size)
        return GroupSums(means, distributions, cells)
