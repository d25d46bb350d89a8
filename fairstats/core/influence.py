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
        geometry, solution, case = self.geometry, self.solution, self.solution.certificate.case
        w, unfair, k = solution.w, geometry.problem.unfair, len(solution.w)
        # Transposed, so that each step runs along whole rows of memory.
        out = np.empty((self.bread.shape[1], len(rows)))
        out[0] = -residuals
        z = np.matmul(geometry.to_params.T, rows.T[:-1], out=out[1 : k + 1])
        if case == "slack":
            z *= -residuals
        else:
            s, prediction, on_response = geometry.to_unfair.T @ rows.T, w @ z, np.zeros(k)
            if geometry.odds:
                response = geometry.root[:, -1]
                on_response = response @ geometry.fitted / (response @ response)
                prediction -= (on_response @ w) * rows[:, -1]
            if case == "active":
                explained, multiplier = (unfair @ w) @ s, solution.certificate.multiplier
                pushed, across = (
                    multiplier * (explained - solution.eps * prediction),
                    s * (multiplier * (prediction - explained)),
                )
                out[-1] = prediction * explained - (explained**2 + solution.eps * prediction**2) / 2
            else:
                pushed, across = self.pull @ s, np.zeros_like(s)
                out[k + 1 :] = s * prediction
            z *= pushed - residuals
            z += np.c_[unfair.T, -on_response] @ np.vstack([across, rows[:, -1] * pushed])
        if geometry.strength.any():
            z += geometry.to_params.T @ self._ridge_scores(rows).T
        return out.T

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
