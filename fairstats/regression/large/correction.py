"""From a model that meets its bounds on a sample to one that meets them on all rows.

A pass counts the decisions of some models, and takes the derivatives of the loss and of the rates at each. The sample's
rates and their slopes are corrected by as much as they were wrong, and the search goes on from the nearest model. That
changes few decisions, so the sample is then wrong by nearly as much. A cushion covers the rest, and several are tried
in one pass.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairstats.bounds.base import Inequalities, Summaries
from fairstats.bounds.counting import DecisionCounter, RateSlopes
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rates import RateContrasts
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array
from fairstats.data.roles import Roles
from fairstats.errors import InfeasibleError
from fairstats.families.base import Family
from fairstats.model.bounding import check_threshold
from fairstats.regression.descent import LossExpansion, SmoothProblem, canonical_rows
from fairstats.regression.model import BoundedEstimate, BoundedRegression, Limits
from fairstats.solvers.irls import Derivatives

# How far inside the limits the first round's models aim. Each further round doubles these.
CUSHIONS = (0.0005, 0.0015, 0.004)
MOST_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class Count:
    """A model on all rows: its decision, and the `values` of the bounds on that."""

    decision: Decision
    values: dict[Inequalities, Array]

    def in_place_of(self, parts: Sequence[Inequalities], values: Sequence[Array]) -> list[Array]:
        """Every part's values, with these in place of the sample's."""
        return [self.values.get(part, own) for part, own in zip(parts, values, strict=True)]

    def shortfall(self, parts: Sequence[Inequalities], limits: Limits) -> float:
        """By how much it misses the bounds on decisions, in all."""
        total = 0.0
        for part, own in zip(parts, limits, strict=True):
            if part in self.values:
                total += float(np.fmax(_tighter(part) * (own - self.values[part]), 0).sum())
        return total


@dataclass(frozen=True, eq=False)
class Correction:
    """What a search on the sample must be told of all rows, near one model.

    Attributes
    ----------
    loss : with its derivatives
    slope_errors : for each bound on decisions, (groups, 1 + k): the gradients of the groups' rates, less the sample's
    """

    loss: Derivatives
    slope_errors: Mapping[RateContrasts, Array]


def on_all_rows(regression: BoundedRegression, estimate: BoundedEstimate, method: str) -> BoundedEstimate:
    """The estimate itself, unless its decisions were counted on a sample."""
    if regression.sample is None:
        return estimate
    parts = regression.parts
    limits = estimate.standing.training_limits
    free = estimate
    if regression.options.bounds_decision:
        lifted = [_loosest(part) if part.bound.decides else own for part, own in zip(parts, limits, strict=True)]
        free = regression.useful(estimate.standing.limits, lifted, method) or estimate
    to_correct = [estimate.optimum.point] if regression.options.bounds_decision else []
    to_count = [estimate.optimum.point, free.optimum.point, regression.likelihood.unbounded.point]
    (count, count_of_free, count_of_unbounded), corrections = _count(regression, to_count, to_correct)
    check_threshold(count_of_unbounded.decision, regression.options)

    if count_of_free.shortfall(parts, limits):
        found, count = _corrected(regression, estimate, count, corrections[0], method)
    else:
        found = free
        count = count_of_free

    values = count.in_place_of(parts, found.standing.values)
    forecasts = zip(estimate.standing.expected, estimate.standing.values, values, strict=True)
    expected = [None if forecast is None else forecast + (new - old) for forecast, old, new in forecasts]
    return replace(
        found,
        standing=replace(found.standing, training_limits=limits, values=values, expected=expected),
        decision=count.decision,
        unbounded_values=count_of_unbounded.in_place_of(parts, regression.unbounded_values),
    )


def _corrected(
    regression: BoundedRegression, estimate: BoundedEstimate, count: Count, correction: Correction, method: str
) -> tuple[BoundedEstimate, Count]:
    parts = regression.parts
    limits = estimate.standing.training_limits
    for turn in range(MOST_ROUNDS):
        candidates = []
        for cushion in CUSHIONS:
            problem = _on_sample(regression, estimate.optimum.point, count, correction, limits, cushion * 2**turn)
            candidate = regression.searched(problem, estimate.optimum, estimate.standing.limits, method)
            if candidate is not None:
                candidates.append(candidate)
        if not candidates:
            break
        points = [candidate.optimum.point for candidate in candidates]
        counts, corrections = _count(regression, points, points)
        # Of those that meet the limits, the first has the least cushion.
        best = int(np.argmin([count.shortfall(parts, limits) for count in counts]))
        estimate = candidates[best]
        count = counts[best]
        correction = corrections[best]
        if not count.shortfall(parts, limits):
            return _with_loss(regression, estimate, correction.loss), count

    reached = "; ".join(f"{part.bound.title} {part.worst(values):.4g}" for part, values in count.values.items())
    raise InfeasibleError(
        f"A model met the bounds on a sample, but none was found that meets them on all rows. The nearest has: "
        f"{reached}. Loosen a limit, or add predictors."
    )


def _on_sample(
    regression: BoundedRegression, point: Array, count: Count, correction: Correction, limits: Limits, cushion: float
) -> SmoothProblem:
    """The problem on the sample, made to agree with all rows at the `point`, and to first order near it."""
    system = regression.system
    assert system.rows is not None and regression.decision is not None
    at_true_cutoff = count.decision.fixed(system.rows, point)
    decision = regression.decision
    if decision.select is not None:
        decision = replace(decision, select=at_true_cutoff.selected)

    sample_limits = list(limits)
    tilts = []
    sample_values = system.values(point, at_true_cutoff)
    for position, part in enumerate(system.parts):
        if isinstance(part, RateContrasts):
            sample_error = np.nan_to_num(sample_values[position] - count.values[part], posinf=0.0, neginf=0.0)
            sample_limits[position] = limits[position] + sample_error + _tighter(part) * cushion
            contrasts, _ = part.contrast(sample_limits[position])
            tilts.append(contrasts @ correction.slope_errors[part])
    return replace(
        regression.smooth_problem(system, sample_limits),
        decision=decision,
        expansion=LossExpansion(point, correction.loss),
        tilt=np.vstack(tilts),
    )


def _with_loss(regression: BoundedRegression, estimate: BoundedEstimate, loss: Derivatives) -> BoundedEstimate:
    """With the loss itself in place of its expansion."""
    shrunk = regression.likelihood.penalty @ estimate.optimum.w
    deviance = loss.deviance - float(shrunk @ shrunk)
    optimum = replace(estimate.optimum, deviance=deviance, curvature=loss.curvature, descent=loss.descent)
    return replace(estimate, optimum=optimum)


def _count(
    regression: BoundedRegression, to_count: Sequence[Array], to_correct: Sequence[Array]
) -> tuple[list[Count], list[Correction]]:
    """One pass, for the counts at some points and the corrections at others."""
    sample = regression.system.rows
    decision = regression.decision
    assert sample is not None and decision is not None
    counters = [DecisionCounter.of(regression.parts, decision, point, sample) for point in to_count]
    slopes = [RateSlopes.of(regression.parts, decision, point, sample) for point in to_correct]
    task = partial(_sums, counters, slopes, regression.options.family, regression.data.roles)
    tallies, slope_sums, losses = regression.over_applicants(task).items

    counts = [Count(*counter.result(tally)) for counter, tally in zip(counters, tallies.items, strict=True)]
    corrections = []
    for rates, sums, loss in zip(slopes, slope_sums.items, losses.items, strict=True):
        true_slopes = rates.jacobians(sums)
        sample_slopes = rates.jacobians(rates.sums(sample))
        errors = {part: true_slopes[part] - sample_slopes[part] for part in rates.parts}
        corrections.append(Correction(loss.penalised(regression.likelihood.penalty, rates.smoothing.point), errors))
    return counts, corrections


def _sums(
    counters: Sequence[DecisionCounter], slopes: Sequence[RateSlopes], family: Family, roles: Roles, rows: Rows
) -> Summaries:
    """The tallies, the sums for the slopes, and the loss's derivatives at the points that have those."""
    observed = canonical_rows(rows.with_outcome, roles)
    tallies = [counter.tally(rows) for counter in counters]
    slope_sums = [rates.sums(rows) for rates in slopes]
    losses = [observed.derivatives(family, rates.smoothing.point) for rates in slopes]
    return Summaries([Summaries(tallies), Summaries(slope_sums), Summaries(losses)])


def _tighter(part: Inequalities) -> float:
    """The direction in which its limits tighten."""
    return 1.0 if part.bound.lower else -1.0


def _loosest(part: Inequalities) -> Array:
    """Limits that every model meets."""
    least, most = part.bound.span
    return np.full(len(part), least if part.bound.lower else most)
