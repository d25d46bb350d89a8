"""Solve, polish and certify."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairstats.core import multiplier, programs
from fairstats.core.arrays import Array
from fairstats.core.problem import NEGLIGIBLE, Diagonal, Problem
from fairstats.errors import SolverError

METHODS = ("qcqp", "sdp", "exact")
COD_TOLERANCE = 1e-11
GAP_TOLERANCE = 1e-9
# Below this, eps changes the loss by less than the gap's tolerance.
ZERO_EPS = 1e-20


@dataclass(frozen=True)
class Certificate:
    """Why a solution is optimal.

    Attributes
    ----------
    method : str
        The solver that was asked for.
    case : str
        ``"slack"``: the unconstrained fit meets the bound. ``"active"``: the optimum lies on the bound.
        ``"null space"``: the feasible set has no interior, as at eps = 0. ``"degenerate"``: the optimum
        dilutes the unfair part with a direction that says nothing about the response.
    multiplier : float
        The bound's Lagrange multiplier; infinite in the null-space case.
    gap : float
        The duality gap, as a share of what the unconstrained fit gains.
    program_gap : float or None
        How far the cvxpy program's own value lay from the polished one, on the same scale.
    rank_ratio : float or None
        For the SDP, its matrix's second eigenvalue over its first.
    """

    method: str
    case: str
    multiplier: float = 0.0
    gap: float = 0.0
    program_gap: float | None = None
    rank_ratio: float | None = None


@dataclass(frozen=True, eq=False)
class Solution:
    w: Array
    eps: float
    cod: float
    certificate: Certificate


def solve(problem: Problem, eps: float, method: str) -> Solution:
    return solve_many([(problem, eps)], method)[0]


def solve_many(tasks: Sequence[tuple[Problem, float]], method: str = "exact") -> list[Solution]:
    """The certified optimum of each (problem, eps). The problems must be of one size."""
    solved: dict[int, Solution] = {}
    forms: dict[int, Diagonal] = {}
    for position, (problem, eps) in enumerate(tasks):
        if problem.plain_cod <= eps:
            w, case = problem.q, "slack"
        elif eps < ZERO_EPS:
            w, case = problem.q - (problem.forbidden @ problem.q) @ problem.forbidden, "null space"
            w = w - (problem.forbidden @ w) @ problem.forbidden  # the first projection's rounding matters if w is tiny
        else:
            form, zero = problem.diagonal(eps), min(1e-14, eps * 1e-6)
            if form.values.min() < -zero:
                forms[position] = form
                continue
            w, case = _to_w(form, np.where(form.values <= zero, form.g, 0.0)), "null space"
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
    answers: list[programs.Answer] = []
    if method != "exact":
        answers = list(map(programs.qcqp if method == "qcqp" else programs.sdp, values, g))
    roots = multiplier.search(values, g, np.array([answer.multiplier for answer in answers]) if answers else None)
    solved = {}
    for row, (position, form) in enumerate(forms.items()):
        problem, eps = tasks[position]
        w = _to_w(form, roots.z[row] * lengths[row])
        primal = float(w @ (w - 2 * problem.q) / lengths[row] ** 2)
        certificate = Certificate(
            method,
            "degenerate" if roots.degenerate[row] else "active",
            float(roots.multiplier[row]),
            abs(primal - float(roots.dual[row])),
            abs(answers[row].value - primal) if answers else None,
            answers[row].rank_ratio if answers else None,
        )
        solved[position] = _certify(problem, eps, w, certificate)
    return solved


def _to_w(form: Diagonal, z: Array) -> Array:
    return z if form.axes is None else form.axes @ z


def _certify(problem: Problem, eps: float, w: Array, certificate: Certificate) -> Solution:
    if w @ w <= NEGLIGIBLE * problem.scale:
        w = np.zeros_like(w)
    cod = problem.cod(w)
    if not (cod <= eps + COD_TOLERANCE and certificate.gap <= GAP_TOLERANCE and np.isfinite(w).all()):
        raise SolverError(
            f"The fit at eps={eps:g} could not be certified: its CoD is {cod:.12g} and its duality gap "
            f"{certificate.gap:.1e}. Remove nearly collinear columns, add a ridge, or use eps=0 for a tiny eps."
        )
    return Solution(w, eps, cod, certificate)
