"""The influence function of a fit under a bound on a CoD.

Every quantity in the fit is a weighted mean over the rows. A row's influence is the derivative of the estimate in
that row's weight. "Standard errors" in the manual's methods page derives it, in the letters that are used here.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairstats.core.arrays import Array
from fairstats.core.determination import Decomposition
from fairstats.solvers.canonical import CanonicalForm
from fairstats.solvers.quadratic import Problem, Solution


@dataclass(frozen=True, eq=False, kw_only=True)
class Influence:
    """The estimating equations at a solution.

    Attributes
    ----------
    root, centre : a root of the covariance of [S, X, y] on the rows that the bound covers, and their mean
    curvature, descent : half the objective's Hessian and minus half its gradient, in (intercept, w)
    """

    canonical: CanonicalForm
    problem: Problem
    solution: Solution
    decomposition: Decomposition
    root: Array
    centre: Array
    curvature: Array
    descent: Array

    def bread(self) -> Array | None:
        """The inverse Jacobian's rows for (intercept, w). None where the estimate is not smooth in the data."""
        problem, case, w = self.problem, self.solution.certificate.case, self.solution.w
        if case == "degenerate" or (case != "slack" and not w.any()):
            return None
        k = len(w)
        hessian, border = self.curvature.copy(), self._border
        if case == "active":
            hessian[1:, 1:] += self.solution.certificate.multiplier * problem.constraint(self.solution.eps)
        elif len(border) and len(problem.forbidden) < len(border):
            return None
        edge = np.hstack([np.zeros((len(border), 1)), border / self._lengths[:, None]])
        jacobian = np.block([[hessian, edge.T], [edge, np.zeros((len(edge), len(edge)))]])
        return np.linalg.inv(jacobian)[: k + 1]

    @cached_property
    def _border(self) -> Array:
        """The gradient of each equation of the constraint."""
        if self.solution.certificate.case == "active":
            return (self.problem.constraint(self.solution.eps) @ self.solution.w)[None, :]
        return self.problem.explained[: 0 if self.solution.certificate.case == "slack" else None]

    @cached_property
    def _lengths(self) -> Array:
        """Those equations are divided by these, which puts every equation in the response's units."""
        return np.linalg.norm(self._border, axis=1)

    @cached_property
    def _on_given(self) -> Array:
        """(1 + given columns, k): the regression of z on a constant and the given columns, where the bound covers."""
        slopes = self.decomposition.given.T @ self.canonical.vectors(self.root)
        return np.vstack([self.centre[:-1] @ self.canonical.to_params, slopes])

    @cached_property
    def _multipliers(self) -> Array:
        """μ, one for each row of N, at eps = 0."""
        return np.linalg.lstsq(self.problem.explained.T, self.descent[1:], rcond=None)[0]

    def scores(self, rows: Array, residuals: Array, cover: Array | float) -> tuple[Array, Array]:
        """Each row's term in the equations, and the squared length of its (1, z).

        `rows` are centred [S, X, y], and `residuals` the log-likelihood's derivatives. `cover` is 0 for a row that
        the bound does not cover, and else one over the share that it does.
        """
        k = len(self.solution.w)
        # Transposed, so that each step runs along whole rows of memory.
        out = np.empty((1 + k + len(self._border), len(rows)))
        along, others, out[k + 1 :] = self._bound_terms(rows, cover)
        out[0] = -residuals
        z = np.matmul(self.canonical.to_params.T, rows.T[:-1], out=out[1 : k + 1])
        squares = 1 + np.einsum("ij,ij->j", z, z)
        z *= along - residuals
        if len(others):
            z += self._of_others @ others
        if self.canonical.strength.any():
            z += self.canonical.to_params.T @ self._ridge_scores(rows).T
        return out.T, squares

    def unmixed(self, rows: Array, residuals: Array, cover: Array | float, factors: Array) -> Array:
        """Without a ridge, `mixing` takes these to the `scores` times the `factors`. It can wait for their sums."""
        along, others, equations = self._bound_terms(rows, cover)
        few, width = np.vstack([-residuals, others, equations]), rows.shape[1] - 1
        out = np.empty((width + len(few), len(rows)))
        np.multiply(rows.T[:-1], (along - residuals) * factors, out=out[:width])
        np.multiply(few, factors, out=out[width:])
        return out.T

    @property
    def mixing(self) -> Array:
        to_z, others, equations = self.canonical.to_params.T, self._of_others, len(self._border)
        (k, width), stop = to_z.shape, to_z.shape[1] + 1 + others.shape[1]
        mixing = np.zeros((1 + k + equations, stop + equations))
        mixing[0, width], mixing[k + 1 :, stop:] = 1.0, np.eye(equations)
        mixing[1 : k + 1, :width], mixing[1 : k + 1, width + 1 : stop] = to_z, others
        return mixing

    @cached_property
    def _of_others(self) -> Array:
        both = np.c_[self.problem.explained.T, -self._on_given.T]
        return both[:, :0] if self.solution.certificate.case == "slack" else both

    def _bound_terms(self, rows: Array, cover: Array | float) -> tuple[Array | float, Array, Array]:
        """The bound adds z × the first of these and `_of_others` @ the second. The third is its own equations."""
        solution, case, n = self.solution, self.solution.certificate.case, self.problem.explained
        if case == "slack":
            return 0.0, np.empty((0, len(rows))), np.empty((0, len(rows)))
        w, given = solution.w, len(self._on_given) - 1
        coordinates = self.decomposition.coordinates(rows) - self._centre_coordinates
        g, s = np.vstack([np.ones(len(rows)), coordinates[:given]]), coordinates[given:]
        p = rows[:, :-1] @ (self.canonical.to_params @ w) - np.dot(self._on_given @ w, g)
        if case == "active":
            e, multiplier = np.dot(n @ w, s), solution.certificate.multiplier * cover
            along, across = multiplier * (e - solution.eps * p), s * (multiplier * (p - e))
            equations = cover * (p * e - (e**2 + solution.eps * p**2) / 2)
        else:
            along, across, equations = cover * (self._multipliers @ s), np.zeros_like(s), s * (cover * p)
        return along, np.vstack([across, g * along]), equations / self._lengths[:, None]

    @cached_property
    def _centre_coordinates(self) -> Array:
        return self.decomposition.coordinates(self.centre[None])

    def _ridge_scores(self, rows: Array) -> Array:
        """The penalty depends on the data too: through the standard deviations, and through B."""
        canonical, w, n = self.canonical, self.solution.w, len(self.canonical.first_stage)
        if canonical.blind:
            return rows[:, :-1] ** 2 * (canonical.strength * (canonical.to_params @ w))
        alpha, beta = np.split(canonical.to_decorrelated @ w, [n])
        s, root = rows[:, :n], canonical.root[:n, :n]
        u = rows[:, n:-1] - s @ canonical.first_stage
        leverage = np.linalg.solve(root, np.linalg.solve(root.T, s.T)).T * (root**2).sum(axis=0)
        first = canonical.strength[:n] * (s**2 * alpha + leverage * (u @ beta)[:, None])
        second = u * (leverage @ (canonical.strength[:n] * alpha))[:, None] + u**2 * (canonical.strength[n:] * beta)
        return np.hstack([first, first @ canonical.first_stage + second])
