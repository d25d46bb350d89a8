"""Generalised linear models under the bound: each step is the same problem with a weighted P."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairstats.core.arrays import Array
from fairstats.core.problem import Geometry
from fairstats.core.solve import Solution, solve
from fairstats.errors import ConvergenceError

FAMILIES = ("binomial", "poisson")
MAX_STEPS = 200
# The iteration ends when the linear predictor would move by less than this, in root mean square.
STEP_TOLERANCE = 1e-10
# Curvature that has fallen to this share of its first value is vanishing: the optimum is at infinity.
FLAT = 1e-10


def family(name: str) -> Any:
    from statsmodels.genmod import families

    return families.Binomial() if name == "binomial" else families.Poisson()


def mean_of(name: str | None, linear: Array) -> Array:
    """The inverse link, written out so that prediction need not import statsmodels."""
    if name is None:
        return linear
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-linear)) if name == "binomial" else np.exp(linear)


def unit_deviance(name: str | None, y: Array, linear: Array) -> Array:
    """Each row's deviance, from the linear predictor: clipping the mean would hide a wild prediction."""
    if name is None:
        return (y - linear) ** 2
    if name == "binomial":
        return 2 * np.logaddexp(0, np.where(y > 0, -linear, linear))
    return 2 * (y * (np.log(np.where(y > 0, y, 1.0)) - linear - 1) + mean_of(name, linear))


@dataclass(frozen=True, eq=False)
class Expansion:
    """Weighted sums that give the deviance to second order in (level, w)."""

    weight: float
    deviance: float
    descent: Array
    curvature: Array

    @classmethod
    def of(cls, name: str, z: Array, y: Array, offset: Array | float, weights: Array, point: Array) -> Expansion:
        """`z` (n, k + 1) has a column of ones first."""
        linear = z @ point + offset
        mean = mean_of(name, linear)
        with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is rejected by its deviance
            scaled = z * np.sqrt(weights * family(name).variance(mean))[:, None]
            deviance = float(weights @ unit_deviance(name, y, linear))
            return cls(float(weights.sum()), deviance, (weights * (y - mean)) @ z, scaled.T @ scaled)

    def __add__(self, other: Expansion) -> Expansion:
        with np.errstate(over="ignore", invalid="ignore"):
            return Expansion(
                *(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
            )

    def objective(self, geometry: Geometry, point: Array) -> Expansion:
        """Means in place of sums, with the ridge penalty added."""
        shrunk = geometry.penalty @ point[1:]
        descent, curvature = self.descent / self.weight, self.curvature / self.weight
        descent[1:] -= shrunk @ geometry.penalty
        if geometry.penalty.any():
            curvature[1:, 1:] += geometry.penalty.T @ geometry.penalty
        return Expansion(1.0, self.deviance / self.weight + float(shrunk @ shrunk), descent, curvature)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A fitted regression. `level` is the linear predictor at the columns' means; `deviance` is a mean."""

    solution: Solution
    level: float
    deviance: float
    objective: Expansion | None = None
    steps: int = 0

    @property
    def point(self) -> Array:
        return np.r_[self.level, self.solution.w]


class Divergence(Exception):
    """The deviance keeps falling along `direction`, in w."""

    def __init__(self, direction: Array) -> None:
        self.direction = direction


def profile(model: Expansion, point: Array) -> tuple[Array, Array]:
    """P and q of the quadratic model about `point`, once the free level is minimised out."""
    cross = model.curvature[0, 1:] / model.curvature[0, 0]
    curvature = model.curvature[1:, 1:] - np.outer(cross, model.curvature[0, 1:])
    return curvature, curvature @ point[1:] + model.descent[1:] - cross * model.descent[0]


def fit(geometry: Geometry, expand: Callable[[Array], Expansion], level: float, eps: float, method: str) -> Estimate:
    """A local optimum, from the constant fit. Every iterate meets the bound."""
    point = np.r_[level, np.zeros(len(geometry.problem.q))]
    sums = expand(point)
    model = sums.objective(geometry, point)
    unit, damping, on_bound = float(model.curvature[0, 0]), 0.0, False
    rejected = 0
    for steps in range(1, MAX_STEPS + 1):
        values, vectors = np.linalg.eigh(model.curvature)
        if values[0] < FLAT * unit and not geometry.penalty.any():
            raise Divergence(vectors[1:, 0])
        # The feasible set is not convex, so half a step may leave it. A damped P shortens the step inside it.
        extra = damping * np.eye(len(point))
        if on_bound and rejected:
            # The model's best point can lie on a far sheet of the bound, where the model is wrong. Resisting only
            # motion across the bound rules that out, and leaves the steps along it those of Newton's method.
            normal = np.r_[0.0, geometry.problem.constraint(eps) @ point[1:]]
            extra += 10.0 ** min(rejected, 4) * unit * np.outer(normal, normal) / (normal @ normal)
        damped = replace(model, curvature=model.curvature + extra)
        problem, back = geometry.problem.with_objective(*profile(damped, point))
        solution = solve(problem, eps, method)
        w = back @ solution.w
        shift = (damped.descent[0] - damped.curvature[0, 1:] @ (w - point[1:])) / damped.curvature[0, 0]
        trial = np.r_[point[0] + shift, w]
        trial_sums = expand(trial)
        trial_model = trial_sums.objective(geometry, trial)
        # Rounding in the gradient moves a step by about 1e-16 over the smallest curvature.
        small = np.linalg.norm(trial - point) * (1 + damping / unit) < max(STEP_TOLERANCE, 1e-15 * unit / values[0])
        if small or trial_model.deviance <= model.deviance + 1e-13 * max(model.deviance, unit):
            point, sums, model = trial, trial_sums, trial_model
            if small:
                return Estimate(replace(solution, w=w), float(point[0]), sums.deviance / sums.weight, model, steps)
            on_bound = solution.certificate.case == "active" and bool(w.any())
            damping = damping / 10 if damping > 1e-3 * unit else 0.0
        else:
            damping, rejected = max(10 * damping, 0.01 * unit), rejected + 1
    raise ConvergenceError(
        f"The GLM did not converge in {MAX_STEPS} steps at eps={eps:g}. Add a ridge, merge rare levels, or check "
        "the offset's scale."
    )
