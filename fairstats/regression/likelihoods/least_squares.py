"""Least squares, which needs nothing of the rows but their moments."""

from collections.abc import Sequence

import numpy as np

from fairstats.formula.model_data import Block
from fairstats.regression.coordinates import LinearEstimator, Reweighting, RowDerivatives
from fairstats.solvers.quadratic import Estimate, Solution, solve


class LeastSquares(LinearEstimator):
    def estimates(self, limits: Sequence[float], method: str = "exact") -> list[Estimate]:
        return self.estimates_of(solve([(self.problem, limit) for limit in limits], method))

    def estimates_of(self, solutions: Sequence[Solution]) -> list[Estimate]:
        w = np.array([solution.w for solution in solutions]).T
        errors = ((self.canonical.root[:, -1:] - self.canonical.fitted @ w) ** 2).sum(axis=0)
        # A predictor measures from the means as rounded, which for a mean of 1e9 would show.
        intercepts = self.moments.mean[-1] + self.moments.rounding[:-1] @ self.to_coefficients @ w
        return list(map(Estimate, solutions, intercepts.tolist(), errors.tolist()))

    def row_derivatives(self, estimate: Estimate) -> RowDerivatives:
        params = self.canonical.to_params @ estimate.solution.w
        shift = estimate.intercept - self.moments.mean[-1]  # a bound on decisions at a threshold can move it
        return lambda rows, block: (rows[:, -1] - rows[:, :-1] @ params - shift, 1.0)

    def reweighting(self, block: Block, limit: float) -> Reweighting:
        return lambda weights, canonical, problem: (problem, canonical.to_params)
