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
        solution, case, n = self.solution, self.solution.certificate.case, self.problem.explained
        w, k, given = solution.w, len(solution.w), len(self._on_given) - 1
        # Transposed, so that each step runs along whole rows of memory.
        out = np.empty((1 + k + len(self._border), len(rows)))
        out[0] = -residuals
        z = np.matmul(self.canonical.to_params.T, rows.T[:-1], out=out[1 : k + 1])
        squares = 1 + np.einsum("ij,ij->j", z, z)
        if case == "slack":
            z *= -residuals
        else:
            coordinates = self.decomposition.coordinates(rows) - self.decomposition.coordinates(self.centre[None])
            g, s = np.vstack([np.ones(len(rows)), coordinates[:given]]), coordinates[given:]
            p = w @ z - (self._on_given @ w) @ g
            if case == "active":
                e, multiplier = (n @ w) @ s, solution.certificate.multiplier * cover
                along, across = multiplier * (e - solution.eps * p), s * (multiplier * (p - e))
                out[-1] = cover * (p * e - (e**2 + solution.eps * p**2) / 2)
            else:
                along, across = cover * (self._multipliers @ s), np.zeros_like(s)
                out[k + 1 :] = s * (cover * p)
            out[k + 1 :] /= self._lengths[:, None]
            z *= along - residuals
            z += np.c_[n.T, -self._on_given.T] @ np.vstack([across, g * along])
        if self.canonical.strength.any():
            z += self.canonical.to_params.T @ self._ridge_scores(rows).T
        return out.T, squares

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
