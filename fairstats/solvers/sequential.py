"""Sequential quadratic programming, for bounds that are smooth functions of the coefficients but no more."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array
from fairstats.solvers import cones
from fairstats.solvers.restrictions import Linear, Restriction

# No step may move the coefficients by more than this share of their length, as the curvature measures it.
LONGEST_STEP = 0.4
SHORTEST_STEP = 1e-3
# The learned curvature stays above this share of the loss's own.
FLATTEST = 0.01


@dataclass(frozen=True, eq=False)
class Evaluation:
    """At a `point` (intercept, w): half the loss with its gradient, and each bound's `slack` with their Jacobian."""

    point: Array
    loss: float
    gradient: Array
    slack: Array
    jacobian: Array

    def merit(self, penalties: Array) -> float:
        return self.loss + float(penalties @ np.maximum(-self.slack, 0))


def step_from(
    at: Evaluation, curvature: Array, restrictions: Sequence[Restriction], length: float = 1.0
) -> cones.Optimum | None:
    """The best point under a quadratic model and the bounds' tangents, which come first among its multipliers.

    A `length` below 1 shortens the step, and has it make up only that share of each shortfall. Part of a whole step
    would not do, as it could leave the `restrictions`, which are not convex.
    """
    floor = at.jacobian @ at.point - np.where(at.slack < 0, length * at.slack, at.slack)
    linear = curvature @ at.point / length - at.gradient
    return cones.minimise(curvature / length, linear, [Linear(at.jacobian, floor), *restrictions], "newton", at.point)


class Descent:
    """Keeps what its steps have learned of the curvature, so that it can go on after the bounds have been adjusted.

    Every iterate meets the `restrictions`, as the first must. `optimum` is the last step's. Where an offset does the
    predicting, the coefficients are no guide to a step's length, and their squared length counts as at least `size`.
    """

    def __init__(self, curvature: Array, restrictions: Sequence[Restriction], bounds: int, size: float) -> None:
        self.curvature, self.least, self.restrictions = curvature, FLATTEST * curvature, restrictions
        self.penalties, self.multipliers = np.zeros(bounds), np.zeros(bounds)
        self.optimum: cones.Optimum | None = None
        self.steps, self.size = 0, size

    def run(
        self, evaluate: Callable[[Array], Evaluation], at: Evaluation, steps: int, tolerance: float
    ) -> tuple[Evaluation, str]:
        """Ends as "settled" once a whole step changes the merit by less than `tolerance`, or "stuck", or "going"."""
        for _ in range(steps):
            found = self._step(evaluate, at, tolerance)
            if found is None:
                return at, "stuck"
            after, length = found
            change = at.merit(self.penalties) - after.merit(self.penalties)
            self._learn(at, after)
            at, self.steps = after, self.steps + 1
            if length == 1 and change < tolerance:
                return at, "settled"
        return at, "going"

    def _step(
        self, evaluate: Callable[[Array], Evaluation], at: Evaluation, tolerance: float
    ) -> tuple[Evaluation, float] | None:
        length, reach = 1.0, LONGEST_STEP**2 * max(at.point[1:] @ self.curvature[1:, 1:] @ at.point[1:], self.size)
        while length > SHORTEST_STEP:
            optimum = step_from(at, self.curvature, self.restrictions, length)
            move = None if optimum is None else optimum.w - at.point
            if optimum is None or move is None or move @ self.curvature @ move > reach:
                length /= 2
                continue
            multipliers = optimum.multipliers[: len(at.slack)]
            penalties = np.maximum(1.5 * multipliers, (self.penalties + 1.5 * multipliers) / 2)  # Powell's rule
            after = evaluate(optimum.w)
            if after.merit(penalties) <= at.merit(penalties) + tolerance / 10:
                self.penalties, self.multipliers, self.optimum = penalties, multipliers, optimum
                return after, length
            length /= 3
        return None

    def _learn(self, before: Evaluation, after: Evaluation) -> None:
        """The BFGS update of the Lagrangian's curvature, damped as by Powell to keep it positive."""
        move = after.point - before.point
        change = after.gradient - before.gradient - self.multipliers @ (after.jacobian - before.jacobian)
        expected = self.curvature @ move
        if (bend := move @ expected) <= 1e-24 * after.loss:
            return
        if move @ change < 0.2 * bend:
            share = 0.8 * bend / (bend - move @ change)
            change = share * change + (1 - share) * expected
        updated = self.curvature + np.outer(change, change) / (move @ change) - np.outer(expected, expected) / bend
        # Damping alone would let steps to and fro across a count's jump wear the curvature down to nothing.
        with suppress(np.linalg.LinAlgError):
            np.linalg.cholesky(updated - self.least)
            self.curvature = updated
