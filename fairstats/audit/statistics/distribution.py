"""A weighted empirical distribution that merges across chunks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairstats.audit.statistics.means import squared
from fairstats.core.arrays import Array
from fairstats.groups.cutoffs import RankedScores


@dataclass(frozen=True, eq=False)
class Distribution:
    """Sorted distinct `values`, with the sums of their weights and of their squared weights.

    With a `limit` it is thinned to about that many values as it grows, and is then no longer `exact`.
    """

    values: Array
    weights: Array
    squares: Array
    limit: int | None = None
    exact: bool = True

    @classmethod
    def of(
        cls, values: Array, weights: Array | None, limit: int | None = None, counts: Array | None = None
    ) -> Distribution:
        """`weights` include any `counts`."""
        if weights is None:
            ones = np.ones(len(values))
            return cls.of_sorted(np.sort(values), ones, ones, limit)
        order = np.argsort(values)
        return cls.of_sorted(values[order], weights[order], squared(weights, counts)[order], limit)

    @classmethod
    def of_sorted(
        cls, values: Array, weights: Array, squares: Array, limit: int | None = None, exact: bool = True
    ) -> Distribution:
        """Equal values are merged."""
        if not len(values):
            return cls(values, weights, squares, limit, exact)
        differs = values[1:] != values[:-1]
        if not differs.all():
            starts = np.flatnonzero(np.r_[True, differs])
            values = values[starts]
            weights = np.add.reduceat(weights, starts)
            squares = np.add.reduceat(squares, starts)
        distribution = cls(values, weights, squares, limit, exact)
        if limit is None or len(values) <= 2 * limit:
            return distribution
        return distribution._thinned(limit)

    def _thinned(self, limit: int) -> Distribution:
        """Runs of equal weight collapse to their middle value; a heavy value and both extremes stand alone."""
        cumulative = np.cumsum(self.weights)
        run = ((cumulative - self.weights / 2) * (limit / cumulative[-1])).astype(int)
        run[0] = -1
        run[-1] = limit + 1
        starts = np.flatnonzero(np.r_[True, run[1:] != run[:-1]])
        run_weights = np.add.reduceat(self.weights, starts)
        run_squares = np.add.reduceat(self.squares, starts)
        middles = np.searchsorted(cumulative, np.cumsum(run_weights) - run_weights / 2)
        middles = np.minimum(middles, len(self.values) - 1)
        return Distribution(self.values[middles], run_weights, run_squares, limit, exact=False)

    def __add__(self, other: Distribution) -> Distribution:
        values = np.r_[self.values, other.values]
        order = np.argsort(values, kind="stable")
        weights = np.r_[self.weights, other.weights][order]
        squares = np.r_[self.squares, other.squares][order]
        return Distribution.of_sorted(values[order], weights, squares, self.limit, self.exact and other.exact)

    @cached_property
    def _cumulative(self) -> Array:
        return np.concatenate([[0.0], np.cumsum(self.weights)])

    @property
    def total(self) -> float:
        return float(self._cumulative[-1])

    @property
    def shares(self) -> Array:
        """The share of the weight below each value, and then 1."""
        return self._cumulative / self.total

    @cached_property
    def effective_size(self) -> float:
        """The number of equally weighted rows that the weights are worth (Kish)."""
        return float(self.total**2 / self.squares.sum())

    @property
    def unit(self) -> float:
        """A power of two as large as the values. Dividing by it loses no digit, and keeps their squares in range."""
        largest = np.abs(self.values[[0, -1]]).max()
        _, exponent = np.frexp(largest)
        return 2.0 ** int(exponent - 1)

    @property
    def ranked(self) -> RankedScores:
        """Once it has been thinned, only a value that far outweighs an ordinary run of values is known to be a tie."""
        if self.exact or self.limit is None:
            shared = self.weights**2 > self.squares * (1 + 1e-9)
        else:
            shared = self.weights > 4 * self.total / self.limit
        return RankedScores(self.values, self._cumulative[1:], shared)

    def quantile(self, shares: Array | list[float]) -> Array:
        """The inverse of the distribution function, averaged at its jumps, as the usual median is."""
        targets = np.asarray(shares) * self.total
        last = len(self.values) - 1
        below = np.searchsorted(self._cumulative[1:], targets * (1 - 1e-12))
        above = np.searchsorted(self._cumulative[1:], targets * (1 + 1e-12))
        return (self.values[np.minimum(below, last)] + self.values[np.minimum(above, last)]) / 2

    def error_of_share(self, share: float) -> float:
        """The standard error of the share that lies below this quantile. Without weights it is √(p (1 - p) / n)."""
        position = int(np.searchsorted(self._cumulative[1:-1], share * self.total))
        # The quantile's own value is split, so that just this share is below.
        part = (share * self.total - self._cumulative[position]) / self.weights[position]
        squares_below = self.squares[:position].sum() + part * self.squares[position]
        squares_above = self.total**2 / self.effective_size - squares_below
        return float(np.sqrt((1 - share) ** 2 * squares_below + share**2 * squares_above) / self.total)

    def as_stored(self, cuts: Array) -> Array:
        """Cut points as this column would hold them: in single precision, its 0.3 is not above a cut at 0.3."""
        with np.errstate(over="ignore"):
            single = cuts.astype(np.float32)
            if (self.values.astype(np.float32) != self.values).any():
                return cuts
        # A cut with more digits than single precision holds is meant to lie between its values.
        return np.where([float(str(cut)) for cut in single] == cuts, single, cuts)

    def share_before(self, positions: Array) -> Array:
        """The share of the weight that comes before each of these positions among the values."""
        return self._cumulative[positions] / self.total

    def share_through(self, values: Array) -> Array:
        """The distribution function."""
        return self._cumulative[np.searchsorted(self.values, values, side="right")] / self.total

    def placement(self, values: Array) -> Array:
        """The share of this distribution below each value, with ties counting half."""
        below = np.searchsorted(self.values, values)
        through = np.searchsorted(self.values, values, side="right")
        return (self._cumulative[below] + self._cumulative[through]) / (2 * self.total)


@dataclass(frozen=True, eq=False)
class PairedRanks:
    """Where each of a group's values falls among the reference's. One search serves the AUC and the KS distance.

    Attributes
    ----------
    below, through : how many of the reference's values are less than it, and how many are no greater
    share_below, share_through : their shares of the reference's weight
    """

    group: Distribution
    reference: Distribution
    below: Array
    through: Array
    share_below: Array
    share_through: Array

    @classmethod
    def of(cls, group: Distribution, reference: Distribution) -> PairedRanks:
        below = np.searchsorted(reference.values, group.values)
        through = below + (reference.values.take(below, mode="clip") == group.values)
        return cls(group, reference, below, through, reference.share_before(below), reference.share_before(through))

    def placements(self) -> tuple[Array, Array]:
        """The `placement` of the group's values in the reference, and of the reference's in the group."""
        size = len(self.reference.values) + 1
        steps = np.bincount(self.below, self.group.weights, size) + np.bincount(self.through, self.group.weights, size)
        return (self.share_below + self.share_through) / 2, np.cumsum(steps[:-1]) / (2 * self.group.total)
