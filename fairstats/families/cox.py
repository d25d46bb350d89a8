"""Cox's proportional hazards, with Efron's handling of ties.

The response is the time of an event, or minus the time of censoring. Each event is set against those still at risk.
Of d events at one time, the l-th is set against them less l / d of each of the d, for l from 0 to d - 1.

A row's risk is the exponential of its linear predictor. With R the weighted sum of the risks that an event is set
against, and m the mean weight of the events at its time, the log partial likelihood is the weighted sum of the events'
linear predictors, less the sum over events of m log R. The baseline hazard rises by m / R at each event.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy

from fairstats.core.arrays import SINGLE_EPS, Array, check_shapes, in_single_precision
from fairstats.core.parts import Data
from fairstats.data.roles import MAX_REPEATED
from fairstats.errors import InputError
from fairstats.families.base import FAMILIES, Family
from fairstats.families.links import Log
from fairstats.families.poisson import Poisson

# Times that differ by no more than this share of a typical time are tied, as by `timefix` in R's coxph.
TIED = float(np.sqrt(np.finfo(float).eps))
# In single precision, gaps are put down to rounding only if all others are so many times as wide.
CLEARLY_WIDER = 16


def tie_tolerance(times: Array) -> float:
    """The widest gap between these distinct times, in order, that is only rounding.

    R's rule takes half of the digits for noise. In single precision that would chain thousands of measured times into
    one. So there it holds only if the times fall into clear bunches, as differences of rounded dates do.
    """
    typical = float(times[len(times) // 2])
    tolerance = TIED * typical
    if not in_single_precision(times[times > 1e-300]):
        return tolerance
    gaps = np.unique(np.diff(times))
    may_be_rounding = (gaps[:-1] <= np.sqrt(SINGLE_EPS) * typical) & (gaps[1:] >= CLEARLY_WIDER * gaps[:-1])
    for gap in gaps[:-1][may_be_rounding][::-1].tolist():
        starts = np.diff(times, prepend=-np.inf) > gap
        widths = times[np.roll(starts, -1)] - times[starts]
        if widths.max() <= CLEARLY_WIDER / 2 * gap:  # a bunch, and not a long stretch of close times
            return max(tolerance, 2 * gap)
    return tolerance


class RiskSets:
    """Who is at risk at each time of an event. Weights are scaled to a mean of 1 for each person.

    A row with a count stands for that many people, and so for that many events.

    Attributes
    ----------
    event : for each row, whether it had one
    people : the number that the rows stand for
    times : those at which there is an event, in order. Of times that are tied, the earliest stands for all
    tolerance : the gap up to which neighbouring times are tied
    times_at_risk : for each row, at how many of the times it is at risk. An event is at the last of those
    ties : for each time, its number of events, d
    time_of_event, fraction, mass : for each event, its position among the times, its l / d, and its m
    """

    def __init__(self, y: Array, weights: Array, counts: Array | None) -> None:
        if counts is None:
            counts = np.ones(len(y))
        self.event = y > 0
        self.people = counts.sum()
        self.weights = weights * (self.people / weights.sum())
        distinct = np.unique(np.abs(y))
        self.tolerance = tie_tolerance(distinct)
        earliest = distinct[np.diff(distinct, prepend=-np.inf) > self.tolerance]
        self.times = earliest[np.unique(np.searchsorted(earliest, np.sort(y[self.event]), side="right") - 1)]
        self.times_at_risk = np.searchsorted(self.times, np.abs(y), side="right")

        # Sparse matrices (times, rows), with each row's weight at its last time at risk. The second has only events.
        entries = (self.times_at_risk, np.arange(len(y)))
        self._leaving = scipy.sparse.csr_array((self.weights, entries), (len(self.times) + 1, len(y)))[1:]
        self._failing = self._leaving.multiply(self.event).tocsr()

        self.ties = np.bincount(self.times_at_risk[self.event] - 1, counts[self.event], len(self.times)).astype(int)
        if self.ties.sum() > max(MAX_REPEATED, len(y)):
            raise InputError(
                f"Efron's method takes each event in turn, so the counts may come to {MAX_REPEATED:,} events."
            )
        self._first_events = np.cumsum(self.ties) - self.ties
        self.time_of_event = np.repeat(np.arange(len(self.times)), self.ties)
        place_in_tie = np.arange(self.n_events) - self._first_events[self.time_of_event]
        self.fraction = place_in_tie / self.ties[self.time_of_event]
        self.mass = (self._failing.sum(axis=1) / self.ties)[self.time_of_event]

    @property
    def n_events(self) -> int:
        return len(self.time_of_event)

    def risk_set_sums(self, values: Array) -> Array:
        """For each event, the weighted sums of values (rows, k) over those that it is set against."""
        at_risk = np.cumsum((self._leaving @ values)[::-1], axis=0)[::-1]
        if self.n_events == len(self.times):  # no events are tied
            return at_risk
        tied = self._failing @ values
        return np.asarray(at_risk[self.time_of_event] - self.fraction[:, None] * tied[self.time_of_event])

    def sums_by_time(self, values: Array) -> Array:
        """The sums of values (events, k) over the events at each time, after a first row of zeros."""
        sums = np.add.reduceat(values, self._first_events) if len(self.times) else values
        return np.vstack([np.zeros(values.shape[1]), sums])

    def sums_at_own_event(self, values: Array) -> Array:
        """For each row, the sums of values (events, k) over the events at the time of its own. 0 if it is censored."""
        return np.asarray(self.sums_by_time(values)[self.times_at_risk * self.event])

    def sums_while_at_risk(self, values: Array) -> Array:
        """For each row, the sums of values (events, k) over the events, as far as it is set against each."""
        spared = self.sums_at_own_event(self.fraction[:, None] * values)
        cumulative = np.cumsum(self.sums_by_time(values), axis=0)
        return np.asarray(cumulative[self.times_at_risk] - spared)


@dataclass(frozen=True, eq=False)
class PartialLikelihood:
    """Cox's partial likelihood at one linear predictor, for each person on average.

    Risks are measured against the highest, so that none overflows. The likelihood does not depend on their unit.
    """

    sets: RiskSets
    linear: Array

    @property
    def _log_risks(self) -> Array:
        return np.asarray(self.linear - self.linear.max(initial=-np.inf))

    @cached_property
    def _risks(self) -> Array:
        return np.exp(self._log_risks)

    @cached_property
    def _total_risks(self) -> Array:
        """(events, 1): R."""
        return self.sets.risk_set_sums(self._risks[:, None])

    @cached_property
    def _hazard_steps(self) -> Array:
        """(events, 1): m / R, by which the baseline hazard rises."""
        return np.asarray(self.sets.mass[:, None] / self._total_risks)

    @property
    def deviance(self) -> float:
        """Minus twice the log partial likelihood."""
        sets = self.sets
        of_events = (sets.weights * sets.event) @ self._log_risks
        of_risk_sets = sets.mass @ np.log(self._total_risks[:, 0])
        return float(2 * (of_risk_sets - of_events) / sets.people)

    @property
    def _cumulative_hazards(self) -> Array:
        """For each row, the hazard that a unit of risk meets in the time that the row was at risk."""
        return self.sets.sums_while_at_risk(self._hazard_steps)[:, 0]

    @cached_property
    def expected(self) -> Array:
        """Each row's expected number of events in the time that it was at risk."""
        return np.asarray(self._risks * self._cumulative_hazards)

    def _risk_set_means(self, z: Array) -> Array:
        """For each event, the mean of z among those that it is set against, weighted by their risks."""
        return np.asarray(self.sets.risk_set_sums(z * self._risks[:, None]) / self._total_risks)

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        """The gradient in the coefficients of z, and minus the Hessian.

        The first is the weighted sum of z times the martingale residual. The second is the sum over events of m times
        the covariance of z in the risk set. Its second moments are summed by row, where they come to expected * zz'.
        """
        sets = self.sets
        gradient = (sets.weights * (sets.event - self.expected)) @ z
        scaled_means = self._risk_set_means(z) * np.sqrt(sets.mass)[:, None]
        scaled_z = z * np.sqrt(sets.weights * self.expected)[:, None]
        information = scaled_z.T @ scaled_z - scaled_means.T @ scaled_means
        return gradient / sets.people, information / sets.people

    def score_terms(self, z: Array) -> tuple[Array, Array, Array]:
        """What a row's score takes from its time alone, since z is measured from each risk set's mean.

        That is its hazard for a unit of risk, the mean z at its own event, and the sum of the means times the hazard.
        """
        sets = self.sets
        means = self._risk_set_means(z)
        mean_at_own_event = sets.sums_at_own_event(means / sets.ties[sets.time_of_event, None])
        means_times_hazard = sets.sums_while_at_risk(self._hazard_steps * means)
        return self._cumulative_hazards, mean_at_own_event, means_times_hazard

    def baseline(self, last: float) -> Cox:
        """The family, with the hazard of a row whose linear predictor is 0. `last` is the last time seen."""
        sets = self.sets
        steps = self._hazard_steps * np.exp(-self.linear.max())
        hazard = sets.sums_by_time(steps)[1:, 0]
        spared = sets.sums_by_time(steps * sets.fraction[:, None])[1:, 0]
        return Cox(sets.times, np.cumsum(hazard), spared, last, sets.n_events, sets.tolerance)


@FAMILIES.register
@dataclass(frozen=True, eq=False)
class Cox(Family):
    """Times to an event, some of them censored.

    Once fitted, it has the baseline's cumulative `hazard` at the `times` of events, and the `last` time seen.
    Tied events are each `spared` a part of their own time's hazard. Times within the `tolerance` are the same.
    """

    times: Array = field(default_factory=lambda: np.empty(0))
    hazard: Array = field(default_factory=lambda: np.empty(0))
    spared: Array = field(default_factory=lambda: np.empty(0))
    last: float = 0.0
    events: int = 0
    tolerance: float = 0.0

    kind = "cox"
    title = "Cox regression"
    clustered_cov_type = "HC0"  # as in R's coxph
    link = Log()
    predicts = "relative hazards"
    ratio = "hazard"
    response = "time"
    simple = False
    likelihood = "cox"

    def facts(self) -> list[tuple[str, str]]:
        return [("Events", f"{self.events:,}, at {len(self.times):,} times; ties by Efron's method")]

    def residuals(self, kind: str, y: Array, linear: Array) -> Array:
        """They are those of the number of events, as a Poisson count."""
        with np.errstate(divide="ignore", invalid="ignore"):
            _, expected = self.derivatives(y, linear)
            residuals = Poisson().residuals(kind, (y > 0).astype(float), np.log(expected))
        residuals = np.where(np.isnan(y), np.nan, residuals)
        censored_before_any_event = (expected == 0) & (y <= 0)
        return np.where(censored_before_any_event, 0.0, residuals)

    def total_deviance(self, y: Array, linear: Array, weights: Array, counts: Array | None) -> float:
        if not len(y):
            return 0.0
        likelihood = PartialLikelihood(RiskSets(y, weights, counts), linear)
        return likelihood.deviance * float(weights.sum())

    def deviance(self, y: Array, linear: Array) -> Array:
        raise InputError("A Cox model's deviance belongs to all of the rows together, and not to any one.")

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        """The martingale residual and the expected number of events, under the fitted baseline."""
        position = np.maximum(self._times_passed(np.abs(y)) - 1, 0)
        # A run of tied times can be longer than any one gap in it.
        is_tied = (y > 0) & (np.abs(y - self.times[position]) <= CLEARLY_WIDER * self.tolerance)
        spared = self.spared[position] * is_tied
        expected = (self.cumulative(np.abs(y)) - spared) * self.mean(linear)
        return (y > 0) - expected, expected

    def cumulative(self, times: Array) -> Array:
        """The baseline's cumulative hazard, just after each of these times."""
        return np.asarray(np.r_[0.0, self.hazard][self._times_passed(times)])

    def cumulative_by(self, times: Array) -> Array:
        """The same for times that are asked for, which may be in another precision. NaN past the last time seen."""
        is_single = any(in_single_precision(part[part > 1e-300]) for part in (times, np.r_[self.times, self.last]))
        slack = times * SINGLE_EPS / 2 if is_single else 0.0
        return np.where(times - slack <= self.last + self.tolerance, self.cumulative(times + slack), np.nan)

    def _times_passed(self, times: Array) -> Array:
        # An event at time 0 is stored at a tiny positive time, as its sign must tell it from censoring.
        return np.searchsorted(self.times, np.maximum(times, 1e-300) + self.tolerance, side="right")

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
            "tolerance": self.tolerance,
        }

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        times = data["times"]
        hazard = data["hazard"]
        spared = data["spared"]
        shape = (max(len(times), 1),)
        check_shapes((times, shape), (hazard, shape), (spared, shape))
        return cls(times, hazard, spared, data["last"], data["events"], data.get("tolerance", 0.0))
