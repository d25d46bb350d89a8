"""Cox's proportional hazards, with Efron's handling of ties.

The response is the time of an event, or minus the time of censoring. Each event is set against those still at risk.
Of d events at one time, the l-th is set against them less l / d of each of the d.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy

from fairstats.core.arrays import Array, check_shapes
from fairstats.core.parts import Data
from fairstats.data.roles import MAX_REPEATED
from fairstats.errors import InputError
from fairstats.families.base import FAMILIES, Family
from fairstats.families.links import Log
from fairstats.families.poisson import Poisson


class RiskSets:
    """Who is at risk at each time of an event. Weights are scaled to a mean of 1 for each person."""

    def __init__(self, y: Array, weights: Array, counts: Array | None) -> None:
        counts, self.event, rows = np.ones(len(y)) if counts is None else counts, y > 0, np.arange(len(y))
        self.people = counts.sum()
        self.weights, self.times = weights * (self.people / weights.sum()), np.unique(y[self.event])
        # A row is at risk at so many of the times. An event is at the last of those.
        self.reached = np.searchsorted(self.times, np.abs(y), side="right")
        self._last = scipy.sparse.csr_array((self.weights, (self.reached, rows)), (len(self.times) + 1, len(y)))[1:]
        self._tied = self._last.multiply(self.event).tocsr()
        self.ties = np.bincount(self.reached[self.event] - 1, counts[self.event], len(self.times)).astype(int)
        if self.ties.sum() > max(MAX_REPEATED, len(y)):
            raise InputError(
                f"Efron's method takes each event in turn, so the counts may come to {MAX_REPEATED:,} events."
            )
        self._starts, self.time = np.cumsum(self.ties) - self.ties, np.repeat(np.arange(len(self.times)), self.ties)
        self.fraction = (np.arange(len(self.time)) - self._starts[self.time]) / self.ties[self.time]
        self.mass = (self._tied.sum(axis=1) / self.ties)[self.time]

    def sums(self, values: Array) -> Array:
        """For each event, the weighted sums of values (rows, k) over those that it is set against."""
        at_risk = np.cumsum((self._last @ values)[::-1], axis=0)[::-1]
        if len(self.time) == len(self.times):
            return at_risk
        return np.asarray(at_risk[self.time] - self.fraction[:, None] * (self._tied @ values)[self.time])

    def by_time(self, values: Array) -> Array:
        """Sums over the events (events, k) at each time, after a first row of zeros."""
        sums = np.add.reduceat(values, self._starts) if len(self.times) else values
        return np.vstack([np.zeros(values.shape[1]), sums])

    def exposed(self, values: Array) -> Array:
        """For each row, the sums of values (events, k) over the events, as far as it is set against each."""
        own = self.by_time(self.fraction[:, None] * values)[self.reached * self.event]
        return np.asarray(np.cumsum(self.by_time(values), axis=0)[self.reached] - own)


@dataclass(frozen=True, eq=False)
class PartialLikelihood:
    """At one linear predictor, for each person on average."""

    sets: RiskSets
    linear: Array

    @cached_property
    def _risks(self) -> Array:
        return np.exp(self.linear - self.linear.max(initial=-np.inf))

    @cached_property
    def _totals(self) -> Array:
        return self.sets.sums(self._risks[:, None])

    @cached_property
    def _steps(self) -> Array:
        """Of the baseline hazard, at each event."""
        return np.asarray(self.sets.mass[:, None] / self._totals)

    @property
    def deviance(self) -> float:
        sets = self.sets
        own = (sets.weights * sets.event) @ (self.linear - self.linear.max(initial=-np.inf))
        return float(2 * (sets.mass @ np.log(self._totals[:, 0]) - own) / sets.people)

    @cached_property
    def expected(self) -> Array:
        """Each row's expected number of events in the time that it was at risk."""
        return np.asarray(self._risks * self.sets.exposed(self._steps)[:, 0])

    def _means(self, z: Array) -> Array:
        return np.asarray(self.sets.sums(z * self._risks[:, None]) / self._totals)

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        """The gradient in the coefficients of z, and minus the Hessian."""
        sets = self.sets
        means, scaled = self._means(z) * np.sqrt(sets.mass)[:, None], z * np.sqrt(sets.weights * self.expected)[:, None]
        return (sets.weights * (sets.event - self.expected)) @ z / sets.people, (
            scaled.T @ scaled - means.T @ means
        ) / sets.people

    def by_time(self, z: Array) -> tuple[Array, Array, Array]:
        """What a row's score takes from its time alone, since z is measured from each risk set's mean.

        That is its hazard for a unit of risk, the mean z at its own event, and the sum of the means times the hazard.
        """
        sets, means = self.sets, self._means(z)
        own = sets.by_time(means / sets.ties[sets.time, None])[sets.reached * sets.event]
        return sets.exposed(self._steps)[:, 0], own, sets.exposed(self._steps * means)

    def baseline(self, last: float) -> Cox:
        """Where the linear predictor is 0."""
        sets, steps = self.sets, self._steps * np.exp(-self.linear.max())
        hazard, spared = (sets.by_time(each)[1:, 0] for each in (steps, steps * sets.fraction[:, None]))
        return Cox(sets.times, np.cumsum(hazard), spared, last, len(sets.time))


@FAMILIES.register
@dataclass(frozen=True, eq=False)
class Cox(Family):
    """Once fitted, it has the baseline's cumulative `hazard` at the `times` of events, and the `last` time seen.

    Tied events are each `spared` a part of their own time's hazard.
    """

    times: Array = field(default_factory=lambda: np.empty(0))
    hazard: Array = field(default_factory=lambda: np.empty(0))
    spared: Array = field(default_factory=lambda: np.empty(0))
    last: float = 0.0
    events: int = 0

    kind, title, link = "cox", "Cox regression", Log()
    predicts, ratio = "relative hazards", "hazard"
    response = "time"
    simple = False
    likelihood = "cox"

    def facts(self) -> list[tuple[str, str]]:
        return [("Events", f"{self.events:,}, at {len(self.times):,} times; ties by Efron's method")]

    def residuals(self, kind: str, y: Array, linear: Array) -> Array:
        """They are those of the number of events, as a Poisson count."""
        with np.errstate(divide="ignore", invalid="ignore"):
            found = Poisson().residuals(kind, (y > 0) * 1.0, np.log(expected := self.derivatives(y, linear)[1]))
        return np.where((expected == 0) & (y <= 0), 0.0, np.where(np.isnan(y), np.nan, found))

    def total_deviance(self, y: Array, linear: Array, weights: Array, counts: Array | None) -> float:
        return (
            PartialLikelihood(RiskSets(y, weights, counts), linear).deviance * float(weights.sum()) if len(y) else 0.0
        )

    def deviance(self, y: Array, linear: Array) -> Array:
        raise InputError("A Cox model's deviance belongs to all of the rows together, and not to any one.")

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        """The martingale residual and the expected number of events, under the fitted baseline."""
        at = np.minimum(np.searchsorted(self.times, y), len(self.times) - 1)
        expected = (self.cumulative(np.abs(y)) - self.spared[at] * (self.times[at] == y)) * self.mean(linear)
        return (y > 0) - expected, expected

    def cumulative(self, times: Array) -> Array:
        return np.asarray(np.r_[0.0, self.hazard][np.searchsorted(self.times, np.maximum(times, 1e-300), side="right")])

    def saturated(self, y: Array, precision: Array | float = 1.0) -> Array:
        return np.zeros(len(y))

    def to_data(self) -> Data:
        return {
            "kind": self.kind,
            "times": self.times,
            "hazard": self.hazard,
            "spared": self.spared,
            "last": self.last,
            "events": self.events,
        }

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        arrays = data["times"], data["hazard"], data["spared"]
        check_shapes(*((each, (max(len(arrays[0]), 1),)) for each in arrays))
        return cls(*arrays, data["last"], data["events"])
