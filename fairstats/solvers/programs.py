"""Komiyama et al.'s convex programs, and a cone program for several bounds."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairstats.core.arrays import Array
from fairstats.errors import InputError, SolverError, advice
from fairstats.solvers.restrictions import Linear, Quadratic

MAX_SDP_COLUMNS = 4_000  # cvxpy holds the whole cone, about 200 bytes an entry
_USE_EXACT = advice("Use {}.", method="exact")


@dataclass(frozen=True, eq=False)
class ProgramSolution:
    """A program's own answer, before polishing. `matrix` is the SDP's A, the solution of (3.5)."""

    z: Array
    multiplier: float
    value: float
    matrix: Array | None = None

    @property
    def rank_ratio(self) -> float | None:
        """A's second eigenvalue over its first: near 0 when the relaxation is tight."""
        if self.matrix is None:
            return None
        second, first = np.linalg.eigvalsh(self.matrix)[-2:]
        return float(abs(second) / first)


def check_size(method: str, columns: int) -> None:
    if method == "sdp" and columns > MAX_SDP_COLUMNS:
        raise InputError(
            f'method="sdp" takes at most {MAX_SDP_COLUMNS:,} columns, and this model has {columns:,}. ',
            advice('Use method="qcqp" or {}, which find the same optimum.', method="exact"),
        )


def qcqp(values: Array, g: Array) -> ProgramSolution:
    """Program (3.7): the objective's epigraph, and the same plus ξ̄ times the constraint, which is convex."""
    import cvxpy as cp

    limit = -1 / values.min()
    curvature = np.maximum(1 + limit * values, 0)
    unit = 1 / np.sqrt(np.maximum(curvature, 1))  # a small eps would otherwise put 1 / eps in the program
    x = cp.Variable(len(g))
    gamma = cp.Variable()
    ceiling = gamma + 2 * (g * unit) @ x
    plain = cp.sum_squares(cp.multiply(unit, x)) <= ceiling
    bounded = cp.sum_squares(cp.multiply(unit * np.sqrt(curvature), x)) <= ceiling
    value = _run(cp.Problem(cp.Minimize(gamma), [plain, bounded]), "qcqp")
    return ProgramSolution(unit * x.value, float(limit * np.ravel(bounded.dual_value)[0]), value)


def sdp(values: Array, g: Array) -> ProgramSolution:
    """Program (3.4), an arrow matrix. The dual variable of its cone constraint solves (3.5)."""
    import cvxpy as cp
    from scipy import sparse

    k = len(g)
    gamma = cp.Variable()
    multiplier = cp.Variable(nonneg=True)
    fixed = sparse.bmat([[None, -g[None, :]], [-g[:, None], sparse.eye(k)]], format="csc")
    corner = sparse.csc_matrix(([1.0], ([0], [0])), shape=fixed.shape)
    cone = fixed - gamma * corner + multiplier * sparse.diags(np.r_[0.0, values], format="csc") >> 0
    # The arrow splits into 2 x 2 cones. Clarabel's search for cones to merge finds none, and takes minutes.
    value = _run(cp.Problem(cp.Maximize(gamma), [cone]), "sdp", chordal_decomposition_merge_method="none")
    matrix = np.asarray(cone.dual_value)
    return ProgramSolution(matrix[1:, 0] / matrix[0, 0], float(multiplier.value), value, matrix)


def cone(q: Array, quadratics: Sequence[Quadratic], linear: Linear, anchor: Array) -> Array | None:
    """The w nearest to q, with each quadratic's right side replaced by its tangent at the `anchor`.

    None if there is none. The tangent lies below the right side, so this w meets the restrictions themselves.
    """
    import cvxpy as cp

    w = cp.Variable(len(q))
    lengths = np.linalg.norm(linear.matrix, axis=1)
    lengths[lengths == 0] = 1.0
    constraints = [linear.matrix / lengths[:, None] @ w >= linear.floor / lengths] if len(linear) else []
    for quadratic in quadratics:
        explained = quadratic.ratio.explained
        total = quadratic.ratio.total
        if not explained.any():
            continue
        size = np.linalg.norm(explained)
        tangent = (total @ anchor @ total @ w + quadratic.constant) / (np.sqrt(quadratic.denominator(anchor)) or 1.0)
        constraints.append(cp.SOC(np.sqrt(quadratic.eps) / size * tangent, explained / size @ w))
    try:
        _run(cp.Problem(cp.Minimize(cp.sum_squares(w - q)), constraints), "cone")
    except SolverError:
        return None
    return np.asarray(w.value)


def _run(program: Any, method: str, **settings: str) -> float:
    import cvxpy as cp

    with warnings.catch_warnings():
        # The polished answer is certified on its own, whatever the interior-point method thought of its start.
        warnings.filterwarnings("ignore", message="Solution may be inaccurate")
        try:
            program.solve(solver=cp.CLARABEL, **settings)
        except cp.SolverError as error:
            raise SolverError(f"The {method} program failed in Clarabel. ", _USE_EXACT) from error
    if program.status not in cp.settings.SOLUTION_PRESENT:
        raise SolverError(f"The {method} program ended as {program.status}. ", _USE_EXACT)
    return float(program.value)
