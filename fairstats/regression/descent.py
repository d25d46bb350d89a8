"""From the optimum under the exact bounds to one that meets the smooth and the counted bounds too.

Each round smooths the counted rates about the present model, shifts them to equal the counts there, and takes a few
steps. Counts move in jumps, so a round aims a little inside the limits, and further each time that it falls short.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairstats.bounds.base import Slack, System
from fairstats.bounds.decisions import Decision
from fairstats.core.arrays import Array, split
from fairstats.solvers.restrictions import Linear, Restriction
from fairstats.solvers.sequential import Descent, Evaluation, step_from

MOST_ROUNDS, STEPS, PATIENCE = 60, 3, 6
MOST_CUSHION = 0.05
RESTORING_STEPS = 40
# Shares of what the fit without bounds gains: changes in the loss below these do not matter.
COUNTED_TOLERANCE, SMOOTH_TOLERANCE = 5e-5, 1e-11

# From a point to half the penalised mean deviance, and its gradient.
Loss = Callable[[Array], tuple[float, Array]]


@dataclass(frozen=True, eq=False)
class SQPResult:
    """`prices` has an array for each part of the system. `multipliers` are the smooth parts', in half the loss."""

    point: Array
    loss: float
    prices: list[Array]
    multipliers: Array
    steps: int


@dataclass(frozen=True, eq=False, kw_only=True)
class SmoothProblem:
    """The solver's points are measured from `origin`, so that a large intercept costs it no digits."""

    system: System
    limits: Sequence[Array]
    decision: Decision | None
    loss: Loss
    origin: Array
    has_offset: bool

    @property
    def restrictions(self) -> list[Restriction]:
        return [each.of(np.eye(len(self.origin))[1:]) for each in self.system.restrictions(self.limits)]

    def slack(self, point: Array) -> Array:
        system, decision = self.system, self.system.decided(point, self.decision)
        found = [
            part.slack(system.summaries[at], point, self.limits[at], decision) for at, part in system.smooth.items()
        ]
        return np.concatenate([np.empty(0), *found])

    def smoothed(self, anchor: Array) -> list[Slack]:
        system = self.system
        return [part.smoothed(system.summaries[at], anchor, self.limits[at]) for at, part in system.smooth.items()]

    def evaluate(
        self, smoothed: Sequence[Slack], shift: Array | float, moved: Array, loss: Evaluation | None = None
    ) -> Evaluation:
        """`loss` is an earlier evaluation at this point."""
        point = moved + self.origin
        slacks, jacobians = zip(
            (np.empty(0), np.empty((0, len(point)))), *(each(point) for each in smoothed), strict=True
        )
        value, gradient = (loss.loss, loss.gradient) if loss else self.loss(point)
        return Evaluation(moved, value, gradient, np.concatenate(slacks) + shift, np.vstack(jacobians))

    def solve(self, start: Array, curvature: Array, gain: float) -> SQPResult | None:
        """The best model met with that is within every bound. `gain` is in half the loss."""
        parts = self.system.smooth
        counted = any(part.counted for part in parts.values())
        grain = np.concatenate([part.grain(self.system.summaries[at]) for at, part in parts.items()])
        tolerance = gain * (COUNTED_TOLERANCE if counted else SMOOTH_TOLERANCE)
        descent, cushion = (
            Descent(curvature, self.restrictions, len(grain), 2 * gain if self.has_offset else 0.0),
            grain / 2,
        )
        moved, slack, at, best = start - self.origin, self.slack(start), None, None
        damping, stalls, idle = 1.0, 0, 0
        for _ in range(MOST_ROUNDS):
            smoothed, aim = self.smoothed(moved + self.origin), damping * (slack - cushion)
            at = self.evaluate(smoothed, 0.0, moved, at)
            shifted = partial(self.evaluate, smoothed, aim - at.slack)
            at, status = descent.run(shifted, replace(at, slack=aim), STEPS, tolerance)
            moved, before, slack = at.point, slack, self.slack(at.point + self.origin)
            was, now = descent.multipliers @ (before - cushion), descent.multipliers @ (slack - cushion)
            if counted and status == "settled" and was:
                # Where scores bunch, the counts move faster than the smoothed rates, and whole corrections would swing.
                damping = float(np.clip(damping / np.clip(1 - now / was, 0.7, 2.5), 0.3, 1.0))
            if meets := bool((slack >= 0).all() and descent.optimum):
                idle = 0 if best is None or at.loss < best.loss - tolerance else idle
                # An earlier point can have less loss than a smooth optimum only by using up the cushion.
                if best is None or at.loss < best.loss or (status == "settled" and not counted):
                    best = self._reached(at, descent)
                if status != "going" and descent.multipliers @ (slack - grain) < tolerance:
                    break
                cushion = np.maximum(cushion / 2, grain / 2)
            elif status != "going":
                cushion = np.where(slack < 0, np.minimum(1.5 * cushion, MOST_CUSHION), cushion)
            closer = np.minimum(slack, 0).sum() > 0.98 * np.minimum(before, 0).sum()
            stalls = 0 if closer or meets or status == "settled" else stalls + 1
            idle += best is not None and status != "going"
            if stalls > 3 or idle > PATIENCE:
                break
        if best is None and not counted and at is not None and descent.optimum:
            restored = self._restored(at, curvature, grain)
            return None if restored is None else self._reached(restored, descent)
        return best

    def _restored(self, at: Evaluation, curvature: Array, grain: Array) -> Evaluation | None:
        """A point within the bounds near this one, by Newton's method on the bounds alone.

        Where a bound curves sharply, the search can end just outside it.
        """
        smoothed = self.smoothed(at.point + self.origin)
        for _ in range(RESTORING_STEPS):
            at = self.evaluate(smoothed, 0.0, at.point)
            if (at.slack >= 0).all():
                return at
            aim = replace(at, gradient=0 * at.gradient, slack=at.slack - grain)
            if (nearest := step_from(aim, curvature, self.restrictions)) is None:
                return None
            at = replace(at, point=nearest.w)
        return None

    def _reached(self, at: Evaluation, descent: Descent) -> SQPResult:
        system, point = self.system, at.point + self.origin
        assert descent.optimum is not None
        prices = descent.optimum.prices([Linear(at.jacobian, at.slack), *descent.restrictions])
        order = [*system.smooth, *system.exact]
        found = dict(zip(order, split(prices, [len(system.parts[place]) for place in order]), strict=True))
        decision = system.decided(point, self.decision)
        for place, part in system.smooth.items():
            found[place] = found[place] * part.loosening(system.summaries[place], point, decision)
        return SQPResult(point, at.loss, [found[place] for place in sorted(found)], descent.multipliers, descent.steps)
