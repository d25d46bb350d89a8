"""Rows as a bound reads them."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from fairstats.core.arrays import Array
from fairstats.data.sources import Chunk
from fairstats.groups.cutoffs import RankedScores

T = TypeVar("T")


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows:
    """A model is a `point`: its linear predictor on these rows is z @ point + offset.

    Attributes
    ----------
    chunk : the data's own columns, in which an attribute may be unknown
    z : (rows, 1 + k), a column of ones and then any others. To judge models that are fitted already, those others
        are their scores.
    offset : leaves out any exposure, since how long a row was observed is no prediction
    weights : any sampling weights times any `counts`
    plain : the point of the fit without bounds
    """

    chunk: Chunk
    z: Array
    y: Array
    offset: Array | float
    weights: Array | None
    counts: Array | None
    plain: Array
    _known: dict[Hashable, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def mass(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    def over(self, summarise: Callable[[Rows], T]) -> T:
        """As a `RowStream` has it."""
        return summarise(self)

    def reweighted(self, weights: Array, plain: Array) -> Rows:
        return replace(self, weights=weights, plain=plain)

    def scored(self, scores: Array) -> Rows:
        """With any model's scores as the linear predictor, at the point (0, 1)."""
        known = {**self._known, "last": {"point": np.array([0.0, 1.0]), "linear": scores}}
        return replace(self, z=np.zeros((len(self), 2)), offset=scores, _known=known)

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Remember something that depends on neither the weights nor a model."""
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def _at(self, point: Array) -> dict[str, Any]:
        """What has been worked out at the point that was last asked about."""
        last = self._known.get("last")
        if last is None or not np.array_equal(last["point"], point):
            last = self._known["last"] = {"point": point.copy(), "linear": self.z @ point + self.offset}
        return last

    def linear(self, point: Array) -> Array:
        return self._at(point)["linear"]

    def average(self, values: Array) -> float:
        return float(np.average(values, weights=self.weights))

    def ranked(self, point: Array) -> RankedScores:
        """The linear predictor, in order."""
        known = self._at(point)
        if self.weights is None:
            if "sorted" not in known:
                known["sorted"] = np.sort(known["linear"])
            return RankedScores(known["sorted"])
        if "order" not in known:  # it serves under any weights
            known["order"] = np.argsort(known["linear"])
        return RankedScores(known["linear"][known["order"]], np.cumsum(self.weights[known["order"]]))

    def quantiles(self, point: Array, shares: list[float] | Array) -> Array:
        """Of the linear predictor."""
        return self.ranked(point).quantiles(shares)


@dataclass(frozen=True, eq=False)
class RowStream:
    """Rows that are not held in memory. `over` reads them again, and adds up a summary of each block."""

    over: Callable[[Callable[[Rows], Any]], Any]


AllRows = Rows | RowStream
