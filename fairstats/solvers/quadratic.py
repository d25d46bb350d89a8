"""The problem that every regression here comes to, minimise w'Pw - 2q'w subject to w'Qw <= 0, and its solution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairstats.core.arrays import Array, invert_triangle
from fairstats.core.determination import cod
from fairstats.errors import SolverError, advice
from fairstats.solvers import multiplier, programs
from fairstats.solvers.certificate import Certificate

METHODS = ("qcqp", "sdp", "exact")
COD_TOLERANCE = 1e-11
GAP_TOLERANCE = 1e-9
# Below this, eps changes the loss by less than the gap's tolerance.
ZERO_EPS = 1e-20
# Where Q is decomposed afresh, its eigenvalues are rounded to about 1e-16, and an eps below this is lost among them.
ROUNDED_EPS = 1e-14
# A prediction with less than this share of the response's variance is constant but for rounding.
NEGLIGIBLE = 1e-24


@dataclass(frozen=True, eq=False)
class Diagonal:
    """Minimise z'z - 2g'z subject to sum(values z²) <= 0. Then w = axes z, or z itself without axes."""

    values: Array
    g: Array
    axes: Array | None

    def to_w(self, z: Array) -> Array:
        return z if self.axes is None else self.axes @ z


@dataclass(frozen=True, eq=False)
class Problem:
    """The problem in coordinates where P = I, with Q = N'N - eps D'D and CoD = |Nw|² / |Dw|².

    Attributes
    ----------
    q : (k,) the unconstrained optimum
    explained : (r, k) N
    total : (m, k) D
    scale : the variance against which a prediction counts as constant
    commutes : whether N'N and D'D share eigenvectors, so that one decomposition serves every eps
    """

    q: Array
    explained: Array
    total: Array
    scale: float
    commutes: bool

    def cod(self, w: Array) -> float:
        explained, whole = self.explained @ w, self.total @ w
        return cod(explained @ explained, whole @ whole, NEGLIGIBLE * self.scale)

    @cached_property
    def plain_cod(self) -> float:
        return self.cod(self.q)

    @cached_property
    def _squares(self) -> tuple[Array, Array]:
        return self.explained.T @ self.explained, self.total.T @ self.total

    def constraint(self, eps: float) -> Array:
        """Q."""
        return self._squares[0] - eps * self._squares[1]

    @cached_property
    def _shared(self) -> tuple[Array | None, Array, Array, Array]:
        middle = self.constraint(0.5)
        if np.count_nonzero(middle) == np.count_nonzero(np.diag(middle)):
            return None, np.diag(self._squares[0]), np.diag(self._squares[1]), self.q
        axes = np.linalg.eigh(middle)[1]
        return axes, ((self.explained @ axes) ** 2).sum(axis=0), ((self.total @ axes) ** 2).sum(axis=0), self.q @ axes

    def diagonal(self, eps: float) -> Diagonal:
        if self.commutes:
            shared_axes, explained, total, g = self._shared
            return Diagonal(explained - eps * total, g, shared_axes)
        values, axes = np.linalg.eigh(self.constraint(eps))
        return Diagonal(values, self.q @ axes, axes)

    @cached_property
    def forbidden(self) -> Array:
        """Orthonormal rows that span the directions in which a prediction covaries with S."""
        _, singular, rows = np.linalg.svd(self.explained, full_matrices=False)
        return rows[singular > 1e-11 * np.linalg.norm(self.total, axis=0).max(initial=0.0)]

    def with_objective(self, curvature: Array, linear: Array) -> tuple[Problem, Array]:
        """The same constraint under another P and q, and the matrix that takes its solutions back to w."""
        back = invert_triangle(np.linalg.cholesky(curvature).T)
        return Problem(linear @ back, self.explained @ back, self.total @ back, 1.0, False), back


@dataclass(frozen=True, eq=False)
class Solution:
    w: Array
    eps: float
    cod: float
    certificate: Certificate


@dataclass(frozen=True, eq=False)
class Estimate:
    """A solution with its `intercept`, the linear predictor at the columns' means, and its mean `deviance`.

    An iterative fit also has its number of `steps`, and the `derivatives` there, as `Influence` takes them.
    `profile` is whatever the fit's likelihood left with those. With several scores for each row, the intercept is an
    array, and w has each score's part in turn.
    """

    solution: Solution
    intercept: Any
    deviance: float
    steps: int = 0
    derivatives: tuple[Array, Array] | None = None
    profile: Any = None


def solve(tasks: Sequence[tuple[Problem, float]], method: str = "exact") -> list[Solution]:
    """The certified optimum of each (problem, eps). The problems must be of one size."""
    solved: dict[int, Solution] = {}
    forms: dict[int, Diagonal] = {}
    for position, (problem, eps) in enumerate(tasks):
        if problem.plain_cod <= eps:
            w, case = problem.q, "slack"
        elif eps < (ZERO_EPS if problem.commutes else ROUNDED_EPS):
            w, case = problem.q - (problem.forbidden @ problem.q) @ problem.forbidden, "null space"
            w = w - (problem.forbidden @ w) @ problem.forbidden  # the first projection's rounding matters if w is tiny
        else:
            form, zero = problem.diagonal(eps), min(1e-14, eps * 1e-6)
            if form.values.min() < -zero:
                forms[position] = form
                continue
            w, case = form.to_w(np.where(form.values <= zero, form.g, 0.0)), "null space"
        solved[position] = _certify(problem, eps, w, Certificate(method, case, 0.0 if case == "slack" else np.inf))
    if forms:
        solved |= _solve_active(tasks, forms, method)
    return [solved[position] for position in range(len(tasks))]


def _solve_active(
    tasks: Sequence[tuple[Problem, float]], forms: dict[int, Diagonal], method: str
) -> dict[int, Solution]:
    values, g = np.array([form.values for form in forms.values()]), np.array([form.g for form in forms.values()])
    lengths = np.linalg.norm(g, axis=1)
    g /= lengths[:, None]
    answers: list[programs.ProgramSolution] = []
    if method != "exact":
        answers = list(map(programs.qcqp if method == "qcqp" else programs.sdp, values, g))
    roots = multiplier.search(values, g, np.array([answer.multiplier for answer in answers]) if answers else None)
    solved = {}
    for row, (position, form) in enumerate(forms.items()):
        problem, eps = tasks[position]
        w = form.to_w(roots.z[row] * lengths[row])
        primal = float(w @ (w - 2 * problem.q) / lengths[row] ** 2)
        case = "degenerate" if roots.degenerate[row] else "active"
        certificate = Certificate(method, case, float(roots.multiplier[row]), abs(primal - float(roots.dual[row])))
        if answers:
            # Where the Lagrangian is flat, as in the degenerate case, other points are as good as the polished one.
            curvature = np.clip(1 + certificate.multiplier * form.values, 0, 1)
            distance = float(np.sqrt(curvature @ (answers[row].z - roots.z[row]) ** 2))
            gap, ratio = abs(answers[row].value - primal), answers[row].rank_ratio
            certificate = replace(certificate, program_gap=gap, rank_ratio=ratio, program_distance=distance)
        solved[position] = _certify(problem, eps, w, certificate)
    return solved


def _certify(problem: Problem, eps: float, w: Array, certificate: Certificate) -> Solution:
    if w @ w <= NEGLIGIBLE * problem.scale:
        w = np.zeros_like(w)
    achieved = problem.cod(w)
    if not (achieved <= eps + COD_TOLERANCE and certificate.gap <= GAP_TOLERANCE and np.isfinite(w).all()):
        raise SolverError(
            f"The fit at a bound of {eps:g} could not be certified: its CoD is {achieved:.12g} and its duality gap "
            f"{certificate.gap:.1e}. Remove nearly collinear columns, add a ridge, ",
            advice("or for a tiny bound use {}.", eps=0),
        )
    return Solution(w, eps, achieved, certificate)
