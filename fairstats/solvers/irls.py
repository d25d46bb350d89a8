"""Iteratively reweighted least squares under the bound: each step is the same problem with a weighted P."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fairstats.core.arrays import Array
from fairstats.errors import ConvergenceError, advice
from fairstats.solvers.quadratic import Estimate, Problem, solve

MAX_STEPS = 200
# The iteration ends when the linear predictor would move by less than this, in root mean square.
STEP_TOLERANCE = 1e-10
# Curvature that has fallen to this share of its first value is vanishing: the optimum is at infinity.
FLAT = 1e-10


@dataclass(frozen=True, eq=False)
class Derivatives:
    """The deviance at a point (intercept, w), summed over rows of total `weight`.

    `descent` is minus half its gradient, and `curvature` half its Hessian.
    """

    weight: float
    deviance: float
    descent: Array
    curvature: Array

    def __add__(self, other: Derivatives) -> Derivatives:
        with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is rejected by its deviance
            return Derivatives(*map(np.add, vars(self).values(), vars(other).values()))

    def penalised(self, penalty: Array, point: Array) -> Derivatives:
        """Means in place of sums, with the ridge term |penalty w|² added."""
        shrunk = penalty @ point[1:]
        descent, curvature = self.descent / self.weight, self.curvature / self.weight
        descent[1:] -= shrunk @ penalty
        if penalty.any():
            curvature[1:, 1:] += penalty.T @ penalty
        return Derivatives(1.0, self.deviance / self.weight + float(shrunk @ shrunk), descent, curvature)

    def profile(self, point: Array) -> tuple[Array, Array]:
        """P and q of the quadratic approximation about `point`, once the intercept is minimised out."""
        cross = self.curvature[0, 1:] / self.curvature[0, 0]
        curvature = self.curvature[1:, 1:] - np.outer(cross, self.curvature[0, 1:])
        return curvature, curvature @ point[1:] + self.descent[1:] - cross * self.descent[0]


class Divergence(Exception):
    """The deviance keeps falling along `direction`, in w."""

    def __init__(self, direction: Array) -> None:
        self.direction = direction


def fit(
    problem: Problem, penalty: Array, derive: Callable[[Array], Derivatives], intercept: float, eps: float, method: str
) -> Estimate:
    """A local optimum under `problem`'s constraint, from the constant fit. Every iterate meets the bound."""
    point = np.r_[intercept, np.zeros(len(problem.q))]
    sums = derive(point)
    model = sums.penalised(penalty, point)
    unit, damping, on_bound = float(model.curvature[0, 0]), 0.0, False
    rejected = 0
    for steps in range(1, MAX_STEPS + 1):
        values, vectors = np.linalg.eigh(model.curvature)
        if values[0] < FLAT * unit and not penalty.any():
            raise Divergence(vectors[1:, 0])
        # The feasible set is not convex, so half a step may leave it. A damped P shortens the step inside it.
        extra = damping * np.eye(len(point))
        if on_bound and rejected:
            # The model's best point can lie on a far sheet of the bound, where the model is wrong. Resisting only
            # motion across the bound rules that out, and leaves the steps along it those of Newton's method.
            normal = np.r_[0.0, problem.constraint(eps) @ point[1:]]
            extra += 10.0 ** min(rejected, 4) * unit * np.outer(normal, normal) / (normal @ normal)
        damped = replace(model, curvature=model.curvature + extra)
        step, back = problem.with_objective(*damped.profile(point))
        (solution,) = solve([(step, eps)], method)
        w = back @ solution.w
        shift = (damped.descent[0] - damped.curvature[0, 1:] @ (w - point[1:])) / damped.curvature[0, 0]
        trial = np.r_[point[0] + shift, w]
        trial_sums = derive(trial)
        trial_model = trial_sums.penalised(penalty, trial)
        # Rounding in the gradient moves a step by about 1e-16 over the smallest curvature.
        small = np.linalg.norm(trial - point) * (1 + damping / unit) < max(STEP_TOLERANCE, 1e-15 * unit / values[0])
        if small or trial_model.deviance <= model.deviance + 1e-13 * max(model.deviance, unit):
            point, sums, model = trial, trial_sums, trial_model
            if small:
                deviance, derivatives = float(sums.deviance / sums.weight), (model.curvature, model.descent)
                return Estimate(replace(solution, w=w), float(point[0]), deviance, steps, derivatives)
            on_bound = solution.certificate.case == "active" and bool(w.any())
            damping = damping / 10 if damping > 1e-3 * unit else 0.0
        else:
            damping, rejected = max(10 * damping, 0.01 * unit), rejected + 1
    raise ConvergenceError(
        f"The GLM did not converge in {MAX_STEPS} steps ",
        advice("at {}. Add a ridge, merge rare levels, or check the offset's scale.", eps=float(f"{eps:g}")),
    )
