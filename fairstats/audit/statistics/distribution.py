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
        if not len(values):
            return cls(values, weights, squares, limit, exact)
        if not (new := values[1:] != values[:-1]).all():
            starts = np.flatnonzero(np.r_[True, new])
            values, weights, squares = (
                values[starts],
                np.add.reduceat(weights, starts),
                np.add.reduceat(squares, starts),
            )
        if limit is None or len(values) <= 2 * limit:
            return cls(values, weights, squares, limit, exact)
        # Runs of equal weight collapse to their middle value; a heavy value and both extremes stand alone.
        cumulative = np.cumsum(weights)
        slot = ((cumulative - weights / 2) * (limit / cumulative[-1])).astype(int)
        slot[0], slot[-1] = -1, limit + 1
        starts = np.flatnonzero(np.r_[True, slot[1:] != slot[:-1]])
        lumps = np.add.reduceat(weights, starts)
        middles = np.minimum(np.searchsorted(cumulative, np.cumsum(lumps) - lumps / 2), len(values) - 1)
        return cls(values[middles], lumps, np.add.reduceat(squares, starts), limit, False)

    def __add__(self, other: Distribution) -> Distribution:
        order = np.argsort(np.r_[self.values, other.values], kind="stable")
        joined = (np.r_[getattr(self, name), getattr(other, name)][order] for name in ("values", "weights", "squares"))
        values, weights, squares = joined
        return Distribution.of_sorted(values, weights, squares, self.limit, self.exact and other.exact)

    @cached_property
    def _cumulative(self) -> Array:
        return np.concatenate([[0.0], np.cumsum(self.weights)])

    @property
    def total(self) -> float:
        return float(self._cumulative[-1])

    @property
    def unit(self) -> float:
        """A power of two as large as the values. Dividing by it loses no digit, and keeps their squares in range."""
        return 2.0 ** int(np.frexp(np.abs(self.values[[0, -1]]).max())[1] - 1)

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
        targets, last = np.asarray(shares) * self.total, len(self.values) - 1
        below = np.searchsorted(self._cumulative[1:], targets * (1 - 1e-12))
        above = np.searchsorted(self._cumulative[1:], targets * (1 + 1e-12))
        return (self.values[np.minimum(below, last)] + self.values[np.minimum(above, last)]) / 2

    def as_stored(self, cuts: Array) -> Array:
        """Cut points as this column would hold them: in single precision, its 0.3 is not above a cut at 0.3."""
        with np.errstate(over="ignore"):
            single = cuts.astype(np.float32)
            if (self.values.astype(np.float32) != self.values).any():
                return cuts
        # A cut with more digits than single precision holds is meant to lie between its values.
        return np.where([float(str(cut)) for cut in single] == cuts, single, cuts)

    def share_through(self, values: Array) -> Array:
        """The distribution function."""
        return self._cumulative[np.searchsorted(self.values, values, side="right")] / self.total

    def placements(self, other: Distribution) -> tuple[Array, Array]:
        """The `placement` of these values in the other, and of its values here. One search gives both."""
        below = np.searchsorted(other.values, self.values)
        through = below + (other.values.take(below, mode="clip") == self.values)
        size = len(other.values) + 1
        steps = np.bincount(below, self.weights, size) + np.bincount(through, self.weights, size)
        theirs = (other._cumulative[below] + other._cumulative[through]) / (2 * other.total)
        return theirs, np.cumsum(steps[:-1]) / (2 * self.total)

    def placement(self, values: Array) -> Array:
        """The share of this distribution below each value, with ties counting half."""
        below, through = np.searchsorted(self.values, values), np.searchsorted(self.values, values, side="right")
        return (self._cumulative[below] + self._cumulative[through]) / (2 * self.total)
