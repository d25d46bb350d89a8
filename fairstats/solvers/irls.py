"""Iteratively reweighted least squares under the bound: each step is the same problem with a weighted P."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fairstats.core.arrays import Array
from fairstats.errors import ConvergenceError, SolverError
from fairstats.solvers import cones
from fairstats.solvers.quadratic import Estimate, Problem, Solution, solve
from fairstats.solvers.restrictions import Quadratic, Restriction

MAX_STEPS = 200
# The iteration ends when the linear predictor would move by less than this, in root mean square.
STEP_TOLERANCE = 1e-10
# Curvature that has fallen to this share of its first value is vanishing, and at this share is lost in rounding.
FLAT, LOST = 1e-8, 1e-14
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
            return Derivatives(*map(np.add, list(vars(self).values())[:4], vars(other).values()))

    def penalised(self, penalty: Array, point: Array) -> Derivatives:
        """Means in place of sums, with the ridge term |penalty w|² added."""
        free = len(point) - penalty.shape[1]
        shrunk = penalty @ point[free:]
        descent, curvature = self.descent / self.weight, self.curvature / self.weight
        descent[free:] -= shrunk @ penalty
        if penalty.any():
            curvature[free:, free:] += penalty.T @ penalty
        return Derivatives(1.0, self.deviance / self.weight + float(shrunk @ shrunk), descent, curvature, self.profile)

    def reduced(self, point: Array, free: int = 1) -> tuple[Array, Array]:
        """P and q of the quadratic approximation about `point`, once its `free` intercepts are minimised out."""
        cross = np.linalg.solve(self.curvature[:free, :free], self.curvature[:free, free:]).T
        curvature = self.curvature[free:, free:] - cross @ self.curvature[:free, free:]
        return curvature, curvature @ point[free:] + self.descent[free:] - cross @ self.descent[:free]


class FeasibleSet(Protocol):
    """Where the iterates must stay. It holds w = 0."""

    @property
    def least_eps(self) -> float:
        """The smallest bound above zero on a CoD, or 1."""

    def best(self, curvature: Array, linear: Array, w: Array) -> Solution:
        """The least of w'Pw - 2q'w in the set. `w` is where the iteration stands."""

    def normals(self, w: Array) -> Array:
        """A row for each curved boundary on which w lies."""


@dataclass(frozen=True, eq=False)
class UnderBound:
    """The set that one bound on a CoD leaves."""

    problem: Problem
    eps: float
    method: str

    @property
    def _bound(self) -> float:
        return self.eps if self.eps >= LEAST_EPS else 0.0

    @property
    def least_eps(self) -> float:
        return self._bound or 1.0

    def best(self, curvature: Array, linear: Array, w: Array) -> Solution:
        step, back = self.problem.with_objective(curvature, linear)
        (solution,) = solve([(step, self._bound)], self.method)
        certificate = replace(solution.certificate, is_global=solution.certificate.case == "slack" or not self._bound)
        return Solution(back @ solution.w, self.eps, solution.cod, certificate)

    def normals(self, w: Array) -> Array:
        return (self.problem.constraint(self._bound) @ w)[None]


@dataclass(frozen=True, eq=False)
class Iteration:
    """`derive` reads the rows at a point. `when_flat` raises an error if the optimum is at infinity.

    It is given the direction in which the curvature has vanished.
    """

    penalty: Array
    derive: Callable[[Array], Derivatives]
    when_flat: Callable[[Array], None]

    def loss(self, estimate: Estimate) -> float:
        return estimate.deviance + float(np.sum((self.penalty @ estimate.solution.w) ** 2))

    def fit(self, point: Array, feasible: FeasibleSet, constant: Derivatives | None = None) -> Estimate:
        """A local optimum, reached from `point`. Every later iterate is feasible.

        `point` is the constant fit, unless `constant` holds the derivatives there. Then it need not be feasible.
        """
        penalty, sums, free = self.penalty, self.derive(point), len(point) - self.penalty.shape[1]
        model = sums.penalised(penalty, point)
        unit = float((constant or sums).curvature[0, 0] / sums.weight)
        if constant:
            model = replace(model, deviance=1e300)
        damping, on_bound, rejected = 0.0, False, 0
        # The loss changes with the square root of the bound, which is met to within rounding.
        rounding = max(1e-13, 1e-15 / np.sqrt(feasible.least_eps))
        for steps in range(1, MAX_STEPS + 1):
            least, most = np.linalg.eigvalsh(model.curvature)[[0, -1]]
            if least < FLAT * unit:
                self.when_flat(np.linalg.eigh(model.curvature)[1][:, 0])
            # The feasible set is not convex, so half a step may leave it. A damped P shortens the step inside it.
            extra = max(damping, LOST * max(unit, most) - least) * np.eye(len(point))
            if on_bound and rejected:
                # The model's best point can lie on a far sheet of the bound, where the model is wrong. Resisting only
                # motion across the bound rules that out, and leaves the steps along it those of Newton's method.
                for normal in feasible.normals(point[free:]):
                    extra[free:, free:] += (
                        10.0 ** min(rejected, 4) * unit * np.outer(normal, normal) / (normal @ normal)
                    )
            damped = replace(model, curvature=model.curvature + extra)
            try:
                with np.errstate(over="ignore", invalid="ignore"):
                    solution = feasible.best(*damped.reduced(point, free), point[free:])
            except SolverError:  # a damped P is better conditioned
                damping = max(100 * damping, FLAT * unit)
                continue
            w = solution.w
            pull = damped.descent[:free] - damped.curvature[:free, free:] @ (w - point[free:])
            trial = np.r_[point[:free] + np.linalg.solve(damped.curvature[:free, :free], pull), w]
            trial_sums = self.derive(trial)
            trial_model = trial_sums.penalised(penalty, trial)
            # Rounding in the gradient moves a step by about 1e-16 over the smallest curvature.
            size = max(float(np.linalg.norm(w)), 1.0)
            tolerance = max(STEP_TOLERANCE, min(1e-15 * unit / max(least, 1e-300), 1e-7 * size), rounding * size)
            small = np.linalg.norm(trial - point) * (1 + damping / unit) < tolerance
            if small or trial_model.deviance <= model.deviance + rounding * max(abs(model.deviance), unit):
                point, sums, model = trial, trial_sums, trial_model
                if small:
                    deviance, derivatives = float(sums.deviance / sums.weight), (model.curvature, model.descent)
                    return Estimate(
                        solution,
                        point[:free] if free > 1 else float(point[0]),
                        deviance,
                        steps,
                        derivatives,
                        model.profile,
                    )
                on_bound = solution.certificate.case == "active" and bool(w.any())
                damping = damping / 10 if damping > 1e-3 * min(least, unit) else 0.0
            else:
                damping, rejected = max(10 * damping, 0.01 * min(unit, 1e3 * max(least, FLAT * unit))), rejected + 1
        raise ConvergenceError(
            "The GLM did not converge. ",
            "Add a ridge, merge rare levels, mend wild values (such as 9999999 for missing), or check the offset.",
        )


@dataclass(frozen=True, eq=False)
class Restricted(Solution):
    """`prices` are as `cones.Optimum` gives them."""

    prices: Array


@dataclass(frozen=True, eq=False)
class UnderRestrictions:
    """The set that several bounds leave. The `method` is for a first step, and Newton's method follows on from that."""

    restrictions: Sequence[Restriction]
    method: str

    @cached_property
    def _met(self) -> list[Restriction]:
        return [
            replace(each, eps=0.0) if isinstance(each, Quadratic) and each.eps < LEAST_EPS else each
            for each in self.restrictions
        ]

    @property
    def _cones(self) -> list[Quadratic]:
        return [each for each in self._met if isinstance(each, Quadratic) and each.eps and len(each.total)]

    @property
    def least_eps(self) -> float:
        return min((each.eps for each in self._cones), default=1.0)

    def best(self, curvature: Array, linear: Array, w: Array) -> Solution:
        found = cones.minimise(
            curvature, linear, self._met, "exact" if w.any() else self.method, w if w.any() else None
        )
        if found is None:
            raise SolverError("No step meets the bounds.")
        convex = not self.normals(found.w).size
        certificate = replace(found.certificate, method=self.method, is_global=convex)
        return Restricted(found.w, 1.0, np.nan, certificate, found.prices(self._met))

    def normals(self, w: Array) -> Array:
        on_edge = [each for each in self._cones if each.excess(w) >= -1e-7 * each.eps * each.whole(w)]
        return np.array([each.matrix @ w for each in on_edge]).reshape(-1, len(w))
