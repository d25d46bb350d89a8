"""Rows as a bound reads them."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fairstats.core.arrays import Array
from fairstats.data.sources import Chunk
from fairstats.groups.cutoffs import RankedScores

T = TypeVar("T")


@dataclass(eq=False)
class _Scores:
    """The linear predictor at one point, and its order once that is asked for."""

    point: Array
    linear: Array

    @cached_property
    def sorted(self) -> Array:
        return np.sort(self.linear)

    @cached_property
    def order(self) -> Array:
        return np.argsort(self.linear)


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows:
    """A model is a `point`: its linear predictor on these rows is z @ point + offset.

    z (rows, 1 + k) is a column of ones and then any others. To judge models that are fitted already, those others are
    their scores.

    Attributes
    ----------
    chunk : the data's own columns, in which an attribute may be unknown
    columns, to_z : z itself, or else columns that `to_z` takes to all of it but the ones, if that comes to be needed
    y : NaN in a row that counts in a decision, but has no outcome
    offset : leaves out any exposure, since how long a row was observed is no prediction
    weights : any sampling weights times any `counts`
    attributes : the design's columns for the sensitive terms, if they are at hand already
    unbounded : the point of the fit without bounds
    """

    chunk: Chunk
    columns: Array
    to_z: Array | None = None
    y: Array
    offset: Array | float
    weights: Array | None
    counts: Array | None
    unbounded: Array
    attributes: Array | None = None
    _known: dict[Hashable, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def z(self) -> Array:
        return self.columns if self.to_z is None else np.c_[np.ones(len(self)), self.columns @ self.to_z]

    @property
    def mass(self) -> Array:
        """The weights, or ones."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def has_outcome(self) -> Array:
        return self.once("has outcome", lambda: ~np.isnan(self.y))

    @property
    def with_outcome(self) -> Rows:
        """Those that a loss is over."""
        return self if self.has_outcome.all() else self._known_part

    @cached_property
    def _known_part(self) -> Rows:
        known = self.has_outcome
        return Rows(
            chunk=self.once("chunk with outcomes", lambda: self.chunk.take(known)),
            columns=self.z[known],
            y=self.y[known],
            offset=self.offset[known] if isinstance(self.offset, np.ndarray) else self.offset,
            weights=None if self.weights is None else self.weights[known],
            counts=None if self.counts is None else self.counts[known],
            unbounded=self.unbounded,
        )

    def times(self, point: Array) -> Array:
        """z @ point."""
        return self.z @ point if self.to_z is None else point[0] + self.columns @ (self.to_z @ point[1:])

    def linear(self, point: Array) -> Array:
        """The linear predictor."""
        return self._scores(point).linear

    def average(self, values: Array) -> float:
        return float(np.average(values, weights=self.weights))

    def ranked(self, point: Array) -> RankedScores:
        """The linear predictor, in order."""
        scores = self._scores(point)
        if self.weights is None:
            return RankedScores(scores.sorted)
        return RankedScores(scores.linear[scores.order], np.cumsum(self.weights[scores.order]))

    def quantiles(self, point: Array, shares: list[float] | Array) -> Array:
        """Of the linear predictor."""
        return self.ranked(point).quantiles(shares)

    def over(self, summarise: Callable[[Rows], T]) -> T:
        """As a `RowStream` has it."""
        return summarise(self)

    def with_z(self, z: Array) -> Rows:
        return replace(self, columns=z, to_z=None)

    def reweighted(self, weights: Array, unbounded: Array) -> Rows:
        return replace(self, weights=weights, unbounded=unbounded)

    def scored(self, scores: Array) -> Rows:
        """With any model's scores as the linear predictor, at the point (0, 1)."""
        known = {**self._known, "last": _Scores(np.array([0.0, 1.0]), scores)}
        return replace(self, columns=np.zeros((len(self), 2)), to_z=None, offset=scores, _known=known)

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Remember something that depends on neither the weights nor a model."""
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def _scores(self, point: Array) -> _Scores:
        """A search asks about one point many times, and under any weights, so the last is remembered."""
        last = self._known.get("last")
        if last is None or not np.array_equal(last.point, point):
            last = self._known["last"] = _Scores(point.copy(), self.times(point) + self.offset)
        return last


@dataclass(frozen=True, eq=False)
class RowStream:
    """Rows that are not held in memory. `over` reads them again, and adds up a summary of each block."""

    over: Callable[[Callable[[Rows], Any]], Any]


AllRows = Rows | RowStream
