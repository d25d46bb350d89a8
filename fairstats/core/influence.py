"""Standard errors from the influence function of the whole estimator.

The estimate solves  gradient + ξQw = 0  and  w'Qw = 0, and every matrix there is a function of the second
moments. A row's influence is the derivative of those equations along that row's own outer product, times the
inverse of their Jacobian. The equations are homogeneous in the moments, so the scores need no centring.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array
from fairstats.core.problem import Geometry
from fairstats.core.solve import Solution


@dataclass(frozen=True, eq=False)
class Influence:
    """The estimating equations at a solution. `pull` is the vector multiplier of the constraint at eps = 0."""

    geometry: Geometry
    solution: Solution
    pull: Array
    bread: Array

    @classmethod
    def at(cls, geometry: Geometry, solution: Solution, curvature: Array, descent: Array) -> Influence | None:
        """None where the estimate is not a smooth function of the moments.

        `curvature` (k + 1, k + 1) and `descent` (k + 1,) are half the objective's Hessian and minus half its
        gradient, in (level, w), where the level is the prediction at the columns' means.
        """
        problem, case, w = geometry.problem, solution.certificate.case, solution.w
        if case == "degenerate" or (case != "slack" and not w.any()):
            return None
        k = len(w)
        hessian, border = curvature.copy(), np.zeros((0, k))
        pull: Array = np.zeros(0)
        if case == "active":
            constraint = problem.constraint(solution.eps)
            hessian[1:, 1:] += solution.certificate.multiplier * constraint
            border = (constraint @ w)[None, :]
        elif case == "null space":
            border = problem.unfair
            if len(problem.forbidden) < len(border):
                return None
            pull = np.linalg.lstsq(border.T, descent[1:], rcond=None)[0]
        lengths = np.linalg.norm(border, axis=1)
        edge = np.hstack([np.zeros((len(border), 1)), border / lengths[:, None]])
        jacobian = np.block([[hessian, edge.T], [edge, np.zeros((len(edge), len(edge)))]])
        return cls(geometry, solution, pull, np.linalg.inv(jacobian)[: k + 1] / np.r_[np.ones(k + 1), lengths])

    def scores(self, rows: Array, residuals: Array) -> Array:
        """Each row's term in the equations. `rows` are centred [S, X, y]; `residuals` are y less its fitted mean."""
        geometry, solution = self.geometry, self.solution
        z = rows[:, :-1] @ geometry.to_params
        slope, border = -z * residuals[:, None], np.zeros((len(rows), 0))
        if geometry.strength.any():
            slope += self._ridge_scores(rows) @ geometry.to_params
        if solution.certificate.case != "slack":
            if geometry.odds:
                response = geometry.root[:, -1]
                z -= np.outer(rows[:, -1], response @ geometry.fitted / (response @ response))
            s, unfair, prediction = rows @ geometry.to_unfair, geometry.problem.unfair, z @ solution.w
            if solution.certificate.case == "active":
                explained = s @ (unfair @ solution.w)
                change = z * (explained - solution.eps * prediction)[:, None]
                change += (s * (prediction - explained)[:, None]) @ unfair
                slope += solution.certificate.multiplier * change
                border = (change @ solution.w / 2)[:, None]
            else:
                slope += z * (s @ self.pull)[:, None]
                border = s * prediction[:, None]
        return np.hstack([-residuals[:, None], slope, border])

    def _ridge_scores(self, rows: Array) -> Array:
        """The penalty depends on the data too: through the standard deviations, and through B."""
        geometry, w, n = self.geometry, self.solution.w, self.geometry.n_sensitive
        if geometry.blind:
            return rows[:, :-1] ** 2 * (geometry.strength * (geometry.to_params @ w))
        alpha, beta = np.split(geometry.to_decorrelated @ w, [n])
        s, root = rows[:, :n], geometry.root[:n, :n]
        u = rows[:, n:-1] - s @ geometry.first_stage
        leverage = np.linalg.solve(root, np.linalg.solve(root.T, s.T)).T * (root**2).sum(axis=0)
        first = geometry.strength[:n] * (s**2 * alpha + leverage * (u @ beta)[:, None])
        second = u * (leverage @ (geometry.strength[:n] * alpha))[:, None] + u**2 * (geometry.strength[n:] * beta)
        return np.hstack([first, first @ geometry.first_stage + second])
