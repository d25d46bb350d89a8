"""From the optimum under the exact bounds to one that meets the smooth and the counted bounds too.

Each round smooths the counted rates about the present model, shifts them to equal the counts there, and takes a few
steps. Counts move in jumps, so a round aims a little inside the limits, by a cushion that grows when it falls short.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from fairstats.bounds.base import Slack, System
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import AllRows, Rows, RowStream
from fairstats.core.arrays import Array
from fairstats.data.roles import Roles
from fairstats.families.base import Family
from fairstats.regression.likelihoods.base import Likelihood
from fairstats.regression.likelihoods.glm import GLM, CanonicalRows
from fairstats.regression.likelihoods.nuisance import profiled_at
from fairstats.solvers.certificate import Certificate
from fairstats.solvers.irls import Derivatives, penalised_deviance
from fairstats.solvers.quadratic import Estimate
from fairstats.solvers.restrictions import Linear, Restriction
from fairstats.solvers.sequential import Descent, Evaluation, Progress, step_from

MOST_ROUNDS = 60
STEPS_PER_ROUND = 3
# The search ends after so many rounds that come no nearer to the bounds, or that find no better model within them.
MOST_STALLS = 3
PATIENCE = 6
MOST_CUSHION = 0.05
RESTORING_STEPS = 40
# Shares of what the fit without bounds gains: changes in the loss below these do not matter.
COUNTED_TOLERANCE = 5e-5
SMOOTH_TOLERANCE = 1e-11


@dataclass(frozen=True, eq=False)
class SQPResult:
    """`prices` has an array for each part of the system. `multipliers` are the smooth parts', in half the loss."""

    point: Array
    loss: float
    prices: list[Array]
    multipliers: Array
    steps: int


@dataclass(frozen=True, eq=False)
class LossExpansion:
    """The penalised mean deviance, to second order about a `point`. For least squares that is exact."""

    point: Array
    derivatives: Derivatives

    @classmethod
    def about(cls, likelihood: Likelihood, estimate: Estimate) -> LossExpansion:
        curvature, descent = likelihood.derivatives(estimate)
        deviance = penalised_deviance(estimate, likelihood.penalty)
        return cls(estimate.point, Derivatives(1.0, deviance, descent, curvature))

    def at(self, point: Array) -> Derivatives:
        return self.derivatives.moved(point - self.point)


class Aim:
    """Where a round aims. `grain` is the least step in which each slack moves.

    Attributes
    ----------
    cushion : how far inside each limit
    damping : the share of its miss that a round corrects
    """

    def __init__(self, grain: Array) -> None:
        self.grain = grain
        self.cushion = grain / 2
        self.damping = 1.0

    def to_correct(self, slack: Array) -> Array:
        return self.damping * (slack - self.cushion)

    def shrink_cushion(self) -> None:
        self.cushion = np.maximum(self.cushion / 2, self.grain / 2)

    def grow_cushion(self, slack: Array) -> None:
        """For the inequalities that are not met."""
        self.cushion = np.where(slack < 0, np.minimum(1.5 * self.cushion, MOST_CUSHION), self.cushion)

    def damp(self, multipliers: Array, slack_before: Array, slack: Array) -> None:
        """Where scores bunch, the counts move faster than the smoothed rates, and whole corrections would swing."""
        miss_before = multipliers @ (slack_before - self.cushion)
        miss = multipliers @ (slack - self.cushion)
        if miss_before:
            share_corrected = np.clip(1 - miss / miss_before, 0.7, 2.5)
            self.damping = float(np.clip(self.damping / share_corrected, 0.3, 1.0))


@dataclass
class StoppingRule:
    """Counts the rounds in a row that came no nearer to the bounds, and those that ended with no better model."""

    stalls: int = 0
    idle: int = 0

    def count(self, is_stalled: bool, is_idle: bool) -> None:
        self.stalls = self.stalls + 1 if is_stalled else 0
        self.idle += is_idle

    @property
    def is_met(self) -> bool:
        return self.stalls > MOST_STALLS or self.idle > PATIENCE


@dataclass(frozen=True, eq=False, kw_only=True)
class SmoothProblem:
    """A likelihood under a system's limits. A loss is half a deviance.

    The loss is that of the `rows`. If those are a stream, an `expansion` may stand in for it, and the
    slacks of the system's sample are then corrected by `tilt` times the distance from the expansion's point.
    """

    likelihood: Likelihood
    system: System
    limits: Sequence[Array]
    decision: Decision | None
    rows: AllRows
    expansion: LossExpansion | None = None
    tilt: Array | None = None

    @cached_property
    def origin(self) -> Array:
        """The solver's points are measured from here, so that a large intercept costs it no digits."""
        unbounded = self.likelihood.unbounded
        return np.r_[unbounded.intercept, 0 * unbounded.w]

    @property
    def restrictions(self) -> list[Restriction]:
        """The exact bounds, on the whole point."""
        to_w = np.eye(len(self.origin))[1:]
        return [restriction.of(to_w) for restriction in self.system.restrictions(self.limits)]

    def loss(self, point: Array) -> tuple[float, Array]:
        """With its gradient."""
        if self.expansion is not None:
            derivatives = self.expansion.at(point)
            return derivatives.deviance / 2, -derivatives.descent
        roles = self.likelihood.coordinates.data.roles
        exposure = Roles(exposure=None if roles.by_rate else roles.exposure)
        sums = self.rows.over(partial(_loss_sums, self.likelihood.family, exposure, point))
        weight, deviance, *descent = sums
        penalty = self.likelihood.penalty
        shrunk = penalty @ point[1:]
        gradient = np.r_[0.0, shrunk @ penalty] - np.array(descent) / weight
        return (deviance / weight + float(shrunk @ shrunk)) / 2, gradient

    def derivatives(self, point: Array) -> Derivatives:
        """Of the penalised mean deviance, with its curvature."""
        likelihood = self.likelihood
        if self.expansion is not None:
            return self.expansion.at(point)
        if isinstance(self.rows, RowStream):  # only a GLM has other smooth bounds that stream
            return cast(GLM, likelihood).deriver()(point).penalised(likelihood.penalty, point)
        canonical = canonical_rows(self.rows, likelihood.coordinates.data.roles)
        profile = likelihood.unbounded.profile
        sums = profiled_at(profile, point, canonical) if profile else canonical.derivatives(likelihood.family, point)
        return sums.penalised(likelihood.penalty, point)

    def slack(self, point: Array) -> Array:
        """How far inside each of the smooth inequalities a point is, by the counts themselves."""
        if not self.system.smooth:
            return np.empty(0)
        decision = self.system.decided(point, self.decision)
        slacks = [
            part.slack(self.system.summaries[position], point, self.limits[position], decision)
            for position, part in self.system.smooth.items()
        ]
        return np.concatenate(slacks) + self._tilted(point)

    def _tilted(self, point: Array) -> Array | float:
        if self.tilt is None or self.expansion is None:
            return 0.0
        return self.tilt @ (point - self.expansion.point)

    def smoothed(self, anchor: Array) -> list[Slack]:
        return [
            part.smoothed(self.system.summaries[position], anchor, self.limits[position])
            for position, part in self.system.smooth.items()
        ]

    def evaluate(
        self, smoothed: Sequence[Slack], shift: Array | float, moved: Array, earlier: Evaluation | None = None
    ) -> Evaluation:
        """At the point that lies `moved` from the origin. An `earlier` evaluation there already has the loss."""
        point = moved + self.origin
        evaluated = [slack(point) for slack in smoothed]
        slack = np.concatenate([np.empty(0), *(values for values, _ in evaluated)])
        jacobian = np.vstack([np.empty((0, len(point))), *(gradients for _, gradients in evaluated)])
        loss, gradient = (earlier.loss, earlier.gradient) if earlier else self.loss(point)
        if self.tilt is not None:
            jacobian = jacobian + self.tilt
        return Evaluation(moved, loss, gradient, slack + self._tilted(point) + shift, jacobian)

    def solve(self, start: Estimate, gain: float) -> SQPResult | None:
        """The best model met with that is within every bound. `gain` is what the fit without bounds takes off the
        deviance."""
        parts = self.system.smooth
        counted = any(part.counted for part in parts.values())
        grain = np.concatenate([part.grain(self.system.summaries[position]) for position, part in parts.items()])
        tolerance = gain / 2 * (COUNTED_TOLERANCE if counted else SMOOTH_TOLERANCE)
        curvature, _ = self.likelihood.derivatives(start)
        has_offset = self.likelihood.coordinates.data.roles.offset is not None
        descent = Descent(curvature, self.restrictions, len(grain), gain if has_offset else 0.0)

        moved = start.point - self.origin
        slack = self.slack(start.point)
        aim = Aim(grain)
        stopping = StoppingRule()
        here: Evaluation | None = None
        best: SQPResult | None = None
        for _ in range(MOST_ROUNDS):
            # The smoothed slacks are shifted, so that at this point they are what the counts leave to be corrected.
            smoothed = self.smoothed(moved + self.origin)
            to_correct = aim.to_correct(slack)
            here = self.evaluate(smoothed, 0.0, moved, here)
            shifted = partial(self.evaluate, smoothed, to_correct - here.slack)
            here, progress = descent.run(shifted, replace(here, slack=to_correct), STEPS_PER_ROUND, tolerance)
            has_settled = progress is Progress.SETTLED
            has_stopped = progress is not Progress.GOING

            moved = here.point
            slack_before = slack
            slack = self.slack(moved + self.origin)
            meets = bool((slack >= 0).all() and descent.optimum)
            if counted and has_settled:
                aim.damp(descent.multipliers, slack_before, slack)
            if meets:
                if best is None or here.loss < best.loss - tolerance:
                    stopping.idle = 0
                # An earlier point can have less loss than a smooth optimum only by using up the cushion.
                if best is None or here.loss < best.loss or (has_settled and not counted):
                    best = self._result(here, descent)
                left_to_gain = descent.multipliers @ (slack - grain)
                if has_stopped and left_to_gain < tolerance:
                    break
                aim.shrink_cushion()
            elif has_stopped:
                aim.grow_cushion(slack)

            stopping.count(
                is_stalled=not (meets or has_settled or _is_nearer(slack, slack_before)),
                is_idle=best is not None and has_stopped,
            )
            if stopping.is_met:
                break

        if best is None and not counted and here is not None and descent.optimum:
            restored = self._restored(here, curvature, grain)
            return None if restored is None else self._result(restored, descent)
        return best

    def estimate(self, result: SQPResult, method: str) -> Estimate:
        """The optimum that the search ended at. Nothing certifies it as more than local."""
        w = result.point[1:]
        shrunk = self.likelihood.penalty @ w
        derivatives = self.derivatives(result.point)
        return Estimate(
            intercept=float(result.point[0]),
            w=w,
            deviance=derivatives.deviance - float(shrunk @ shrunk),
            certificate=Certificate(method, "active", gap=np.nan, is_global=False),
            prices=np.concatenate(result.prices),
            steps=result.steps,
            curvature=derivatives.curvature,
            descent=derivatives.descent,
        )

    def _restored(self, here: Evaluation, curvature: Array, grain: Array) -> Evaluation | None:
        """A point within the bounds near this one, by Newton's method on the bounds alone.

        Where a bound curves sharply, the search can end just outside it.
        """
        smoothed = self.smoothed(here.point + self.origin)
        for _ in range(RESTORING_STEPS):
            here = self.evaluate(smoothed, 0.0, here.point)
            if (here.slack >= 0).all():
                return here
            aim = replace(here, gradient=0 * here.gradient, slack=here.slack - grain)
            if (nearest := step_from(aim, curvature, self.restrictions)) is None:
                return None
            here = replace(here, point=nearest.w)
        return None

    def _result(self, here: Evaluation, descent: Descent) -> SQPResult:
        assert descent.optimum is not None
        system = self.system
        point = here.point + self.origin
        decision = system.decided(point, self.decision)
        of_slacks = descent.optimum.prices([Linear(here.jacobian, here.slack), *descent.restrictions])
        prices = system.by_part(of_slacks, [*system.smooth, *system.exact])
        for position, part in system.smooth.items():
            prices[position] = prices[position] * part.loosening(system.summaries[position], point, decision)
        return SQPResult(point, here.loss, prices, descent.multipliers, descent.steps)


def canonical_rows(rows: Rows, roles: Roles) -> CanonicalRows:
    """As a likelihood reads them, with any exposure in the offset, unless rates are fitted."""
    offset = roles.offset_of(rows.chunk)
    return CanonicalRows(rows.z, rows.y, 0.0 if offset is None else offset, rows.mass)


def _is_nearer(slack: Array, slack_before: Array) -> bool:
    """Whether the total shortfall has fallen by enough to count."""
    return bool(np.minimum(slack, 0).sum() > 0.98 * np.minimum(slack_before, 0).sum())


def _loss_sums(family: Family, exposure: Roles, point: Array, rows: Rows) -> Array:
    """The rows' weight, their deviance, and the gradient of their log-likelihood."""
    linear = rows.linear(point)
    if exposure.names:
        linear = linear + rows.once("log exposure", partial(exposure.offset_of, rows.chunk))
    with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is rejected by its loss
        deviances = family.deviance(rows.y, linear)
        slopes, _ = family.derivatives(rows.y, linear)
        if rows.weights is None:
            return np.r_[len(rows), deviances.sum(), slopes @ rows.z]
        return np.r_[rows.weights.sum(), deviances @ rows.weights, (slopes * rows.weights) @ rows.z]
