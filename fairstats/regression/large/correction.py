"""From a model that meets its bounds on a sample to one that meets them on all rows.

A pass counts the decisions of some models, and takes the derivatives of the loss and of the rates at each. The sample's
rates and their slopes are corrected by as much as they were wrong, and the search goes on from the nearest model. That
changes few decisions, so the sample is then wrong by nearly as much. A cushion covers the rest, and several are tried
in one pass.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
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
from fairstats.regression.descent import LossExpansion, canonical_rows
from fairstats.regression.model import BoundedEstimate, BoundedRegression, Limits
from fairstats.solvers.irls import Derivatives

# How far inside the limits the first round's models aim. Each further round doubles these.
CUSHIONS = (0.0005, 0.0015, 0.004)
MOST_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class Count:
    """A model on all rows: its decision, and the `values` of the bounds on that.

    With any such bound it has its `loss` too, and for each the `slope_errors` (groups, 1 + k): the gradients of the
    groups' rates, less the sample's.
    """

    decision: Decision
    values: dict[Inequalities, Array]
    loss: Derivatives | None = None
    slope_errors: Mapping[Inequalities, Array] = field(default_factory=dict)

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
    points = [estimate.optimum.point, free.optimum.point, regression.likelihood.unbounded.point]
    count, count_of_free, count_of_unbounded = _counts(regression, points)
    check_threshold(count_of_unbounded.decision, regression.options)

    if count_of_free.shortfall(parts, limits):
        found, count = _corrected(regression, estimate, count, method)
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
    regression: BoundedRegression, estimate: BoundedEstimate, count: Count, method: str
) -> tuple[BoundedEstimate, Count]:
    parts = regression.parts
    limits = estimate.standing.training_limits
    for turn in range(MOST_ROUNDS):
        searches = [_searched(regression, estimate, count, limits, cushion * 2**turn, method) for cushion in CUSHIONS]
        candidates = [candidate for candidate in searches if candidate is not None]
        if not candidates:
            break
        counts = _counts(regression, [candidate.optimum.point for candidate in candidates])
        # Of those that meet the limits, the first has the least cushion.
        best = int(np.argmin([count.shortfall(parts, limits) for count in counts]))
        estimate = candidates[best]
        count = counts[best]
        if not count.shortfall(parts, limits):
            return _with_loss(regression, estimate, count), count

    reached = "; ".join(f"{part.bound.title} {part.worst(values):.4g}" for part, values in count.values.items())
    raise InfeasibleError(
        f"A model met the bounds on a sample, but none was found that meets them on all rows. The nearest has: "
        f"{reached}. Loosen a limit, or add predictors."
    )


def _searched(
    regression: BoundedRegression, start: BoundedEstimate, count: Count, limits: Limits, cushion: float, method: str
) -> BoundedEstimate | None:
    """The best model on the sample, once that is corrected by the `count` of the `start`."""
    system = regression.system
    point = start.optimum.point
    assert system.rows is not None and regression.decision is not None and count.loss is not None
    at_true_cutoff = count.decision.fixed(system.rows, point)
    decision = regression.decision
    if decision.select is not None:
        decision = replace(decision, select=at_true_cutoff.selected)

    moved = []
    tilts = []
    for part, own, on_sample in zip(system.parts, limits, system.values(point, at_true_cutoff), strict=True):
        if isinstance(part, RateContrasts):
            error = np.nan_to_num(on_sample - count.values[part], posinf=0.0, neginf=0.0)
            own = own + error + _tighter(part) * cushion
            tilts.append(part.contrast(own)[0] @ count.slope_errors[part])
        moved.append(own)
    problem = regression.smooth_problem(system, moved)
    problem = replace(problem, decision=decision, expansion=LossExpansion(point, count.loss), tilt=np.vstack(tilts))
    return regression.searched(problem, start.optimum, start.standing.limits, method)


def _with_loss(regression: BoundedRegression, estimate: BoundedEstimate, count: Count) -> BoundedEstimate:
    """With the loss itself in place of its expansion."""
    assert count.loss is not None
    shrunk = regression.likelihood.penalty @ estimate.optimum.w
    optimum = replace(
        estimate.optimum,
        deviance=count.loss.deviance - float(shrunk @ shrunk),
        curvature=count.loss.curvature,
        descent=count.loss.descent,
    )
    return replace(estimate, optimum=optimum)


def _counts(regression: BoundedRegression, points: Sequence[Array]) -> list[Count]:
    """One pass for all of the points."""
    sample = regression.system.rows
    assert sample is not None and regression.decision is not None
    distinct, places = np.unique(points, axis=0, return_inverse=True)
    counters = [DecisionCounter.of(regression.parts, regression.decision, point, sample) for point in distinct]
    slopes = [RateSlopes.of(counter, sample) for counter in counters if counter.parts]
    task = partial(_sums, counters, slopes, regression.options.family, regression.data.roles)
    tallies, slope_sums, losses = (sums.items for sums in regression.over_applicants(task).items)

    counts = [Count(*counter.result(tally)) for counter, tally in zip(counters, tallies, strict=True)]
    for position, rates in enumerate(slopes):
        on_sample = rates.jacobians(rates.sums(sample))
        errors = {part: true - on_sample[part] for part, true in rates.jacobians(slope_sums[position]).items()}
        loss = losses[position].penalised(regression.likelihood.penalty, distinct[position])
        counts[position] = replace(counts[position], loss=loss, slope_errors=errors)
    return [counts[place] for place in places.ravel()]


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
