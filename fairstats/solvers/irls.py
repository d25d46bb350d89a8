"""Iteratively reweighted least squares under restrictions: each step is the same problem with a weighted loss."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairstats.core.arrays import Array
from fairstats.errors import ConvergenceError, SolverError
from fairstats.solvers.quadratic import Estimate, minimise
from fairstats.solvers.restrictions import Optimum, Quadratic, Restriction

MAX_STEPS = 200
# The iteration ends when the linear predictor would move by less than this, in root mean square.
STEP_TOLERANCE = 1e-10
# After a step shorter than this, Newton's method may be known to have converged without a look at the next one.
LAST_STEP = 1e-5
# Curvature that has fallen to the first of these shares of its start is vanishing. At the second, it is rounding.
FLAT = 1e-8
LOST = 1e-14
# Where coefficients may be infinite, the iteration ends when a step lowers the mean deviance by less than this.
SETTLED = 1e-10
# A smaller bound is met as a bound of 0 is. That moves the linear predictor by a millionth of its spread at most.
LEAST_EPS = 1e-12


@dataclass(frozen=True, eq=False)
class Derivatives:
    """The deviance at a point (intercept, w), summed over rows of total `weight`.

    `descent` is minus half its gradient, and `curvature` half its Hessian. A point may have several intercepts.
    If other parameters have been minimised out, `profile` says what they came to.
    """

    weight: float
    deviance: float
    descent: Array
    curvature: Array
    profile: Any = None

    def __add__(self, other: Derivatives) -> Derivatives:
        with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is rejected by its deviance
            return Derivatives(
                self.weight + other.weight,
                self.deviance + other.deviance,
                self.descent + other.descent,
                self.curvature + other.curvature,
            )

    def penalised(self, penalty: Array, point: Array) -> Derivatives:
        """Means in place of sums, with the ridge term |penalty w|² added."""
        intercepts = len(point) - penalty.shape[1]
        shrunk = penalty @ point[intercepts:]
        descent = self.descent / self.weight
        descent[intercepts:] -= shrunk @ penalty
        curvature = self.curvature / self.weight
        if penalty.any():
            curvature[intercepts:, intercepts:] += penalty.T @ penalty
        return Derivatives(1.0, self.deviance / self.weight + float(shrunk @ shrunk), descent, curvature, self.profile)

    def moved(self, step: Array) -> Derivatives:
        """Those of the quadratic approximation, this far away."""
        descent = self.descent - self.curvature @ step
        return replace(self, deviance=self.deviance - float((self.descent + descent) @ step), descent=descent)

    def reduced(self, point: Array, intercepts: int = 1) -> tuple[Array, Array]:
        """P and q of the quadratic approximation about `point`, once its intercepts are minimised out."""
        first = slice(intercepts)
        rest = slice(intercepts, None)
        slopes = np.linalg.solve(self.curvature[first, first], self.curvature[first, rest]).T
        curvature = self.curvature[rest, rest] - slopes @ self.curvature[first, rest]
        return curvature, curvature @ point[rest] + self.descent[rest] - slopes @ self.descent[first]

    def best_intercepts(self, point: Array, w: Array) -> Array:
        """Those that go with another w, in the quadratic approximation about `point`."""
        first = slice(len(point) - len(w))
        rest = slice(first.stop, None)
        pull = self.descent[first] - self.curvature[first, rest] @ (w - point[rest])
        return point[first] + np.linalg.solve(self.curvature[first, first], pull)


class FeasibleSet:
    """Where the iterates must stay. It holds w = 0."""

    def __init__(self, restrictions: Sequence[Restriction], method: str) -> None:
        self.method = method
        self.restrictions = [
            replace(restriction, eps=0.0)
            if isinstance(restriction, Quadratic) and restriction.eps < LEAST_EPS
            else restriction
            for restriction in restrictions
        ]
        quadratics = [restriction for restriction in self.restrictions if isinstance(restriction, Quadratic)]
        self.cones = [quadratic for quadratic in quadratics if not quadratic.is_convex]

    @property
    def rounding(self) -> float:
        """In the loss, which changes with the square root of a limit that is itself met to within rounding."""
        least_eps = min((cone.eps for cone in self.cones), default=1.0)
        return max(1e-13, 1e-15 / np.sqrt(least_eps))

    def best(self, curvature: Array, linear: Array, w: Array) -> Optimum:
        """The least of w'Pw - 2q'w in the set. `w` is where the iteration stands."""
        optimum = minimise(curvature, linear, self.restrictions, self.method, w if w.any() else None, scale=1.0)
        if optimum is None:
            raise SolverError("No step meets the bounds.")
        is_global = optimum.certificate.case == "slack" or not self.normals(optimum.w)
        return replace(optimum, certificate=replace(optimum.certificate, is_global=is_global))

    def normals(self, w: Array) -> list[Array]:
        """One for each curved boundary on which w lies."""
        return [cone.matrix @ w for cone in self.cones if cone.excess(w) >= -1e-7 * cone.eps * cone.denominator(w)]


UNRESTRICTED = FeasibleSet([], "exact")


@dataclass(frozen=True, eq=False)
class Iteration:
    """Newton's method, damped as by Levenberg and Marquardt.

    Attributes
    ----------
    penalty : the ridge term is |penalty w|²
    derive : reads the rows at a point
    when_flat : is given a direction in which the curvature has vanished, and raises an error if the optimum is at
        infinity. Without it, coefficients may run off that way until the deviance settles, as in R's glm
    spares_last_pass : whether it ends as soon as the next step is sure to be negligible. Its estimate then has no
        curvature and no descent, as the rows were not read there
    """

    penalty: Array
    derive: Callable[[Array], Derivatives]
    when_flat: Callable[[Array], None] | None
    spares_last_pass: bool = False

    def fit(self, point: Array, feasible: FeasibleSet, constant: Derivatives | None = None) -> Estimate:
        """A local optimum, reached from `point`. Every later iterate is feasible.

        `point` is the constant fit, unless `constant` holds the derivatives there. Then it need not be feasible.
        """
        intercepts = len(point) - self.penalty.shape[1]
        sums = self.derive(point)
        model = sums.penalised(self.penalty, point)
        unit = float((constant or sums).curvature[0, 0] / sums.weight)
        if constant is not None:
            model = replace(model, deviance=1e300)  # so that the step into the feasible set is taken
        damping = 0.0
        rejections = 0
        on_bound = False
        previous_length = 0.0

        for steps in range(1, MAX_STEPS + 1):
            least, most = np.linalg.eigvalsh(model.curvature)[[0, -1]]
            is_flat = least < FLAT * unit
            if is_flat and self.when_flat is not None:
                self.when_flat(np.linalg.eigh(model.curvature)[1][:, 0])

            # The feasible set is not convex, so half a step may leave it. A damped P shortens the step inside it.
            floor = LOST * (most if self.when_flat is None else max(unit, most))
            extra = max(damping, floor - least) * np.eye(len(point))
            if on_bound and rejections:
                # The model's best point can lie on a far sheet of the bound, where the model is wrong. Resisting only
                # motion across the bound rules that out, and leaves the steps along it those of Newton's method.
                stiffness = 10.0 ** min(rejections, 4) * unit
                for normal in feasible.normals(point[intercepts:]):
                    extra[intercepts:, intercepts:] += stiffness * np.outer(normal, normal) / (normal @ normal)
            damped = replace(model, curvature=model.curvature + extra)
            try:
                with np.errstate(over="ignore", invalid="ignore"):
                    optimum = feasible.best(*damped.reduced(point, intercepts), point[intercepts:])
            except SolverError:  # a damped P is better conditioned
                damping = max(100 * damping, FLAT * unit)
                continue

            trial = np.r_[damped.best_intercepts(point, optimum.w), optimum.w]
            undamped_length = float(np.linalg.norm(trial - point)) * (1 + damping / unit)
            is_plain_newton = not extra.any() and not is_flat
            has_converged = is_plain_newton and _next_is_negligible(undamped_length, previous_length)
            is_last = self.spares_last_pass and has_converged
            # A step this short changes nothing in the derivatives that matters, so the rows are not read again.
            is_negligible = undamped_length < STEP_TOLERANCE
            trial_sums = sums.moved(trial - point) if is_negligible or is_last else self.derive(trial)
            trial_model = trial_sums.penalised(self.penalty, trial)
            is_done = is_last or undamped_length < _step_tolerance(optimum.w, least, unit, feasible)
            if is_flat and self.when_flat is None:
                is_done = is_done or abs(model.deviance - trial_model.deviance) < SETTLED
            if is_done:
                return Estimate(
                    intercept=trial[:intercepts] if intercepts > 1 else float(trial[0]),
                    w=optimum.w,
                    deviance=float(trial_sums.deviance / trial_sums.weight),
                    certificate=optimum.certificate,
                    prices=optimum.prices(feasible.restrictions),
                    steps=steps,
                    curvature=None if is_last else trial_model.curvature,
                    descent=None if is_last else trial_model.descent,
                    profile=trial_model.profile,
                )

            if trial_model.deviance <= model.deviance + feasible.rounding * max(abs(model.deviance), unit):
                point = trial
                previous_length = undamped_length if is_plain_newton else 0.0
                sums = trial_sums
                model = trial_model
                on_bound = optimum.certificate.case == "active" and bool(optimum.w.any())
                damping = damping / 10 if damping > 1e-3 * min(least, unit) else 0.0
            else:
                rejections += 1
                damping = max(10 * damping, 0.01 * min(unit, 1e3 * max(least, FLAT * unit)))
        raise ConvergenceError(
            "The GLM did not converge. ",
            "Add a ridge, merge rare levels, mend wild values (such as 9999999 for missing), or check the offset.",
        )


def _next_is_negligible(length: float, previous_length: float) -> bool:
    """Near the optimum each of Newton's steps is a constant times the square of the last, and two steps give that."""
    if previous_length == 0 or not STEP_TOLERANCE <= length < LAST_STEP:
        return False
    constant = length / previous_length**2
    next_length = constant * length**2
    return next_length < STEP_TOLERANCE


def _step_tolerance(w: Array, least_curvature: float, unit: float, feasible: FeasibleSet) -> float:
    """Rounding in the gradient moves a step by about 1e-16 over the smallest curvature."""
    size = max(float(np.linalg.norm(w)), 1.0)
    from_gradient = min(1e-15 * unit / max(least_curvature, 1e-300), 1e-7 * size)
    return max(STEP_TOLERANCE, from_gradient, feasible.rounding * size)


def penalised_deviance(estimate: Estimate, penalty: Array) -> float:
    """The mean deviance with the ridge term."""
    return estimate.deviance + float(np.sum((penalty @ estimate.w) ** 2))
