"""Sequential quadratic programming, for bounds that are smooth functions of the coefficients but no more."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from fairstats.core.arrays import Array
from fairstats.solvers.quadratic import minimise
from fairstats.solvers.restrictions import Linear, Optimum, Restriction

# No step may move the coefficients by more than this share of their length, as the curvature measures it.
LONGEST_STEP = 0.4
SHORTEST_STEP = 1e-3
# The learned curvature stays above this share of the loss's own.
FLATTEST = 0.01


class Progress(Enum):
    """How some steps ended: with a whole step that changed next to nothing, with no step to take, or neither."""

    SETTLED = auto()
    STUCK = auto()
    GOING = auto()


@dataclass(frozen=True, eq=False)
class Evaluation:
    """At a `point` (intercept, w): half the loss with its gradient, and each bound's `slack` with their Jacobian."""

    point: Array
    loss: float
    gradient: Array
    slack: Array
    jacobian: Array

    def merit(self, penalties: Array) -> float:
        """The loss, with a penalty for each bound that is broken."""
        return self.loss + float(penalties @ np.maximum(-self.slack, 0))


def step_from(
    here: Evaluation, curvature: Array, restrictions: Sequence[Restriction], length: float = 1.0
) -> Optimum | None:
    """The best point under a quadratic model and the bounds' tangents, which come first among its multipliers.

    A `length` below 1 shortens the step, and has it make up only that share of each shortfall. Part of a whole step
    would not do, as it could leave the `restrictions`, which are not convex.
    """
    floor = here.jacobian @ here.point - np.where(here.slack < 0, length * here.slack, here.slack)
    linear = curvature @ here.point / length - here.gradient
    return minimise(curvature / length, linear, [Linear(here.jacobian, floor), *restrictions], "newton", here.point)


class Descent:
    """Keeps what its steps have learned of the curvature, so that it can go on after the bounds have been adjusted.

    Every iterate meets the `restrictions`, as the first must. `optimum` is the last step's. Where an offset does the
    predicting, the coefficients are no guide to a step's length, and their squared length counts as at least `size`.
    """

    def __init__(self, curvature: Array, restrictions: Sequence[Restriction], bounds: int, size: float) -> None:
        self.curvature = curvature
        self.least_curvature = FLATTEST * curvature
        self.restrictions = restrictions
        self.size = size
        self.penalties = np.zeros(bounds)
        self.multipliers = np.zeros(bounds)
        self.optimum: Optimum | None = None
        self.steps = 0

    def run(
        self, evaluate: Callable[[Array], Evaluation], here: Evaluation, steps: int, tolerance: float
    ) -> tuple[Evaluation, Progress]:
        """It has settled once a whole step changes the merit by less than `tolerance`."""
        for _ in range(steps):
            step = self._step(evaluate, here, tolerance)
            if step is None:
                return here, Progress.STUCK
            after, length = step
            improvement = here.merit(self.penalties) - after.merit(self.penalties)
            self._learn(here, after)
            self.steps += 1
            here = after
            if length == 1 and improvement < tolerance:
                return here, Progress.SETTLED
        return here, Progress.GOING

    def _step(
        self, evaluate: Callable[[Array], Evaluation], here: Evaluation, tolerance: float
    ) -> tuple[Evaluation, float] | None:
        """The longest that does not raise the merit, and its length."""
        w = here.point[1:]
        reach = LONGEST_STEP**2 * max(w @ self.curvature[1:, 1:] @ w, self.size)
        length = 1.0
        while length > SHORTEST_STEP:
            optimum = step_from(here, self.curvature, self.restrictions, length)
            if optimum is None or (optimum.w - here.point) @ self.curvature @ (optimum.w - here.point) > reach:
                length /= 2
                continue
            multipliers = optimum.multipliers[: len(here.slack)]
            penalties = np.maximum(1.5 * multipliers, (self.penalties + 1.5 * multipliers) / 2)  # Powell's rule
            after = evaluate(optimum.w)
            if after.merit(penalties) <= here.merit(penalties) + tolerance / 10:
                self.penalties = penalties
                self.multipliers = multipliers
                self.optimum = optimum
                return after, length
            length /= 3
        return None

    def _learn(self, before: Evaluation, after: Evaluation) -> None:
        """The BFGS update of the Lagrangian's curvature, damped as by Powell to keep it positive."""
        move = after.point - before.point
        change = after.gradient - before.gradient - self.multipliers @ (after.jacobian - before.jacobian)
        expected = self.curvature @ move
        bend = move @ expected
        if bend <= 1e-24 * after.loss:
            return
        if move @ change < 0.2 * bend:
            share = 0.8 * bend / (bend - move @ change)
            change = share * change + (1 - share) * expected
        updated = self.curvature + np.outer(change, change) / (move @ change) - np.outer(expected, expected) / bend
        # Damping alone would let steps to and fro across a count's jump wear the curvature down to nothing.
        with suppress(np.linalg.LinAlgError):
            np.linalg.cholesky(updated - self.least_curvature)
            self.curvature = updated
