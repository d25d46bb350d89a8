"""The problem that every regression here comes to: minimise |w - q|² under some restrictions.

Under one limit on a CoD it is Komiyama et al.'s problem, whose global optimum is found by a search for its one
Lagrange multiplier. `solve` notices that case, and hands any other to `cones`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairstats.core.arrays import Array, invert_triangle, ratio
from fairstats.core.moments import cod
from fairstats.errors import SolverError, advice
from fairstats.solvers import cones, programs
from fairstats.solvers.certificate import Certificate
from fairstats.solvers.restrictions import (
    COD_TOLERANCE,
    GAP_TOLERANCE,
    Linear,
    Optimum,
    Quadratic,
    Restriction,
    for_each_row,
)

METHODS = ("qcqp", "sdp", "exact")
# Below this, eps changes the loss by less than the gap's tolerance.
ZERO_EPS = 1e-20
# Where Q is decomposed afresh, its eigenvalues are rounded to about 1e-16, and an eps below this is lost among them.
ROUNDED_EPS = 1e-14
# A prediction with less than this share of the response's variance is constant but for rounding.
NEGLIGIBLE = 1e-24


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """A model's coefficients, in the coordinates in which it is solved.

    Attributes
    ----------
    intercept : the linear predictor at the columns' means. With several scores for each row it is an array, and w has
        each score's part in turn
    deviance : the mean, without any ridge term
    prices : how fast that would fall as each row of the restrictions was loosened
    steps : how many an iterative fit took
    curvature, descent : half the penalised deviance's Hessian and minus half its gradient, if the fit found them
    profile : whatever its likelihood left with those
    """

    intercept: Any
    w: Array
    deviance: float
    certificate: Certificate
    prices: Array
    steps: int = 0
    curvature: Array | None = None
    descent: Array | None = None
    profile: Any = None

    @property
    def point(self) -> Array:
        """The intercept and then w: (1 + k), or (1 + k, scores) for a model that gives each row several."""
        if np.ndim(self.intercept):
            return np.vstack([self.intercept, self.w.reshape(len(self.intercept), -1).T])
        return np.concatenate([[self.intercept], self.w])


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise |w - q|² under the restrictions. `scale` is the variance beside which a prediction can be constant."""

    q: Array
    restrictions: Sequence[Restriction]
    scale: float = 0.0

    @classmethod
    def of(
        cls, curvature: Array, linear: Array, restrictions: Sequence[Restriction], scale: float = 0.0
    ) -> tuple[Problem, Array, Array]:
        """For the loss w'Pw - 2q'w. It comes with the matrices that take w to its coordinates, and back."""
        forth = np.linalg.cholesky(curvature).T
        back = invert_triangle(forth)
        return cls(linear @ back, [restriction.of(back) for restriction in restrictions], scale), forth, back

    @cached_property
    def only_cod(self) -> Quadratic | None:
        """Its restriction, if it has nothing but one limit on a CoD."""
        rows = [restriction for restriction in self.restrictions if len(restriction)]
        if len(rows) == 1 and isinstance(rows[0], Quadratic) and not rows[0].constant:
            return rows[0]
        return None


def solve(problem: Problem, method: str, start: Array | None = None) -> Optimum | None:
    """None if no w meets the restrictions. `method` and `start` are as in `cones.search`."""
    if not problem.restrictions:
        return Optimum(_without_rounding(problem, problem.q), np.empty(0), Certificate(method, "slack"))
    if problem.only_cod is not None:
        return _solve_under_one_cod([problem], method)[0]
    if any(map(_forbids_all, problem.restrictions)):
        return _solve_in_null_space(problem, method, start)
    return cones.search(problem.q, problem.restrictions, method, start)


def solve_each(problems: Sequence[Problem], method: str) -> list[Optimum]:
    """Problems of one size that each have a solution. Under one CoD apiece, they share one search."""
    if all(problem.only_cod is not None for problem in problems):
        return _solve_under_one_cod(problems, method)
    optima = []
    for problem in problems:
        if (optimum := solve(problem, method)) is None:
            raise SolverError(cones.NOT_CERTIFIED)
        optima.append(optimum)
    return optima


def minimise(
    curvature: Array,
    linear: Array,
    restrictions: Sequence[Restriction],
    method: str,
    start: Array | None,
    scale: float = 0.0,
) -> Optimum | None:
    """`solve`, for the loss w'Pw - 2q'w."""
    problem, forth, back = Problem.of(curvature, linear, restrictions, scale)
    optimum = solve(problem, method, None if start is None else forth @ start)
    return None if optimum is None else replace(optimum, w=back @ optimum.w)


def _forbids_all(restriction: Restriction) -> bool:
    return isinstance(restriction, Quadratic) and restriction.eps < ROUNDED_EPS


def _solve_in_null_space(problem: Problem, method: str, start: Array | None) -> Optimum | None:
    """A limit of 0 is the linear equations Nw = 0. The other restrictions are met within their null space."""
    equations = []
    others = []
    for restriction in problem.restrictions:
        if isinstance(restriction, Quadratic) and _forbids_all(restriction):
            size = np.abs(np.vstack([restriction.ratio.explained, restriction.ratio.total])).max(initial=1e-300)
            equations.append(restriction.ratio.explained / size)
        else:
            others.append(restriction)
    _, singular, axes = np.linalg.svd(np.vstack(equations))
    allowed = axes[np.count_nonzero(singular > 1e-11) :].T

    reduced = Problem(problem.q @ allowed, [_within(restriction, allowed) for restriction in others])
    optimum = solve(reduced, method, None if start is None else start @ allowed)
    if optimum is None:
        return None
    is_equation = for_each_row(list(map(_forbids_all, problem.restrictions)), problem.restrictions)
    multipliers = np.full(len(is_equation), np.inf)
    multipliers[~is_equation] = optimum.multipliers
    return Optimum(allowed @ optimum.w, multipliers, replace(optimum.certificate, case="active"))


def _within(restriction: Restriction, allowed: Array) -> Restriction:
    """A row that is orthogonal to the `allowed` directions must come out as zero, and not as rounding."""
    if isinstance(restriction, Quadratic):
        return restriction.of(allowed)
    inside = restriction.of(allowed)
    remains = np.linalg.norm(inside.matrix, axis=1) > 1e-10 * np.linalg.norm(restriction.matrix, axis=1)
    return Linear(inside.matrix * remains[:, None], inside.floor)


@dataclass(frozen=True, eq=False)
class Diagonal:
    """Minimise z'z - 2g'z subject to sum(values z²) <= 0. Then w = axes z, or z itself without axes."""

    values: Array
    g: Array
    axes: Array | None

    def to_w(self, z: Array) -> Array:
        return z if self.axes is None else self.axes @ z


def _solve_under_one_cod(problems: Sequence[Problem], method: str) -> list[Optimum]:
    """The certified optimum of each."""
    answers = [_closed_form(problem, method) for problem in problems]
    active = {position: answer for position, answer in enumerate(answers) if isinstance(answer, Diagonal)}
    searched = dict(zip(active, _on_the_bound(list(active.values()), method), strict=True))
    optima = []
    for position, answer in enumerate(answers):
        w, certificate = searched[position] if isinstance(answer, Diagonal) else answer
        optima.append(_certified(problems[position], w, certificate))
    return optima


def _closed_form(problem: Problem, method: str) -> tuple[Array, Certificate] | Diagonal:
    """The optimum, if no search is needed. Otherwise the problem, in the eigenvectors of its Q."""
    q = problem.q
    bound = problem.only_cod
    assert bound is not None
    if _cod(problem, q) <= bound.eps:
        return q, Certificate(method, "slack")

    in_null_space = Certificate(method, "null space", np.inf)
    if bound.eps < (ZERO_EPS if bound.ratio.commutes else ROUNDED_EPS):
        forbidden = bound.ratio.forbidden
        w = q - (forbidden @ q) @ forbidden
        w = w - (forbidden @ w) @ forbidden  # the first projection's rounding matters if w is tiny
        return w, in_null_space

    values, axes = bound.ratio.eigen(bound.eps)
    diagonal = Diagonal(values, q if axes is None else q @ axes, axes)
    zero = min(1e-14, bound.eps * 1e-6)
    if values.min() < -zero:
        return diagonal
    # Q has no negative eigenvalue, so only its null space meets the bound.
    return diagonal.to_w(np.where(values <= zero, diagonal.g, 0.0)), in_null_space


def _on_the_bound(diagonals: Sequence[Diagonal], method: str) -> list[tuple[Array, Certificate]]:
    """The methods "qcqp" and "sdp" run the paper's program first, and the search polishes its answer."""
    if not diagonals:
        return []
    values = np.array([diagonal.values for diagonal in diagonals])
    g = np.array([diagonal.g for diagonal in diagonals])
    lengths = np.linalg.norm(g, axis=1)
    g /= lengths[:, None]

    program = {"qcqp": programs.qcqp, "sdp": programs.sdp}.get(method)
    rough = list(map(program, values, g)) if program else []
    roots = search_multiplier(values, g, np.array([answer.multiplier for answer in rough]) if rough else None)

    solutions = []
    for row, diagonal in enumerate(diagonals):
        z = roots.z[row]
        primal = float(z @ (z - 2 * g[row]))
        certificate = Certificate(
            method,
            case="degenerate" if roots.degenerate[row] else "active",
            multiplier=float(roots.multiplier[row]),
            gap=abs(primal - float(roots.dual[row])),
        )
        if rough:
            # Where the Lagrangian is flat, as in the degenerate case, other points are as good as the polished one.
            curvature = np.clip(1 + certificate.multiplier * diagonal.values, 0, 1)
            certificate = replace(
                certificate,
                program_gap=abs(rough[row].value - primal),
                rank_ratio=rough[row].rank_ratio,
                program_distance=float(np.sqrt(curvature @ (rough[row].z - z) ** 2)),
            )
        solutions.append((diagonal.to_w(z * lengths[row]), certificate))
    return solutions


def _cod(problem: Problem, w: Array) -> float:
    bound = problem.only_cod
    assert bound is not None
    return cod(bound.numerator(w), bound.denominator(w), NEGLIGIBLE * problem.scale)


def _without_rounding(problem: Problem, w: Array) -> Array:
    return np.zeros_like(w) if w @ w <= NEGLIGIBLE * (problem.scale or problem.q @ problem.q) else w


def _certified(problem: Problem, w: Array, certificate: Certificate) -> Optimum:
    bound = problem.only_cod
    assert bound is not None
    w = _without_rounding(problem, w)
    achieved = _cod(problem, w)
    if not (achieved <= bound.eps + COD_TOLERANCE and certificate.gap <= GAP_TOLERANCE and np.isfinite(w).all()):
        raise SolverError(
            f"The fit at a bound of {bound.eps:g} could not be certified: its CoD is {achieved:.12g} and its duality "
            f"gap {certificate.gap:.1e}. Remove nearly collinear columns, add a ridge, ",
            advice("or for a tiny bound use {}.", eps=0),
        )
    return Optimum(w, np.array([certificate.multiplier]), certificate)


@dataclass(frozen=True, eq=False)
class Roots:
    """For each of b problems: the optimum z (b, k), its multiplier, the dual's value, and whether it is degenerate."""

    z: Array
    multiplier: Array
    dual: Array
    degenerate: Array


def search_multiplier(values: Array, g: Array, start: Array | None = None) -> Roots:
    """Solve b diagonal problems at once. Each has |g| = 1, an active bound, and a negative one among `values` (b, k).

    The optimum is z = g / (1 + ξ values), with ξ in [0, ξ̄) and ξ̄ = -1 / min(values). The search is over
    u = logit(ξ / ξ̄), in which the denominators are sums of non-negative terms and so keep their digits at
    both ends. `start` is a guess at ξ.
    """
    depth = -values.min(axis=1)
    height = values / depth[:, None] + 1.0
    is_lowest = height < 1e-12
    height[is_lowest] = 0.0

    # Where g vanishes on the lowest value the search has no root, and that eigenvector must make up the slack.
    z_at_end = ratio(g, height, 0.0)
    excess = (values * z_at_end**2).sum(axis=1)
    degenerate = ((g**2 * is_lowest).sum(axis=1) < 1e-22) & (excess > 0)
    regular = ~degenerate

    share = np.clip(depth, 1e-30, 0.5) if start is None else np.clip(depth * start, 1e-30, 1 - 1e-12)
    u = np.log(share / (1 - share))
    u[regular] = _newton(values[regular], g[regular], height[regular], u[regular])
    share = 1 / (1 + np.exp(-u))
    z = g / (1 / (1 + np.exp(u))[:, None] + share[:, None] * height)

    z[degenerate] = z_at_end[degenerate]
    share[degenerate] = 1.0
    dual = -(g * z).sum(axis=1)
    z[degenerate, is_lowest.argmax(axis=1)[degenerate]] = np.sqrt(excess[degenerate] / depth[degenerate])
    return Roots(z, share / depth, dual, degenerate)


def _newton(values: Array, g: Array, height: Array, u: Array) -> Array:
    """The root in u of log(positive terms / negative terms), by Newton's method kept inside a bracket."""
    positive = np.maximum(values, 0) * g**2
    negative = np.maximum(-values, 0) * g**2
    left = np.full(len(u), -100.0)
    right = np.full(len(u), 60.0)
    pending = np.arange(len(u))
    for _ in range(200):
        if not len(pending):
            break
        here = u[pending]
        share = 1 / (1 + np.exp(-here))[:, None]
        rest = 1 / (1 + np.exp(here))[:, None]
        denominator = rest + share * height[pending]
        log_slope = -2 * share * rest * (height[pending] - 1) / denominator
        up = positive[pending] / denominator**2
        down = negative[pending] / denominator**2
        with np.errstate(all="ignore"):  # a step that is not finite falls outside the bracket
            miss = np.log(up.sum(axis=1) / down.sum(axis=1))
            slope = (up * log_slope).sum(axis=1) / up.sum(axis=1) - (down * log_slope).sum(axis=1) / down.sum(axis=1)
            proposal = here - miss / slope

        lower = left[pending] = np.where(miss > 0, here, left[pending])
        upper = right[pending] = np.where(miss > 0, right[pending], here)
        proposal = np.where((proposal > lower) & (proposal < upper), proposal, (lower + upper) / 2)
        moving = (np.abs(miss) > 1e-14) & (upper - lower > 3e-14)
        pending = pending[moving]
        u[pending] = proposal[moving]
    return u
