"""Least squares, which needs nothing of the rows but their moments."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fairstats.core.arrays import Array
from fairstats.families.base import Family
from fairstats.formula.model_data import Block
from fairstats.model.cautions import Caution
from fairstats.regression.coordinates import CanonicalForm
from fairstats.regression.likelihoods.base import Likelihood, Reweighting, RowDerivatives
from fairstats.solvers.quadratic import Estimate, Problem, solve_each
from fairstats.solvers.restrictions import Restriction, VarianceRatio


class LeastSquares(Likelihood):
    def maximise(self, restrictions: Sequence[Sequence[Restriction]], method: str) -> list[Estimate]:
        canonical = self.coordinates.canonical
        moments = self.coordinates.moments
        problems = [Problem(canonical.q, one_set, canonical.response_variance) for one_set in restrictions]
        # A predictor measures from the means as rounded, which for a mean of 1e9 would show.
        rounding = moments.rounding[:-1] @ self.coordinates.to_coefficients

        estimates = []
        for problem, optimum in zip(problems, solve_each(problems, method), strict=True):
            residuals = canonical.root[:, -1] - canonical.fitted @ optimum.w
            estimate = Estimate(
                intercept=float(moments.mean[-1] + rounding @ optimum.w),
                w=optimum.w,
                deviance=float(residuals @ residuals),
                certificate=optimum.certificate,
                prices=optimum.prices(problem.restrictions),
            )
            estimates.append(estimate)
        return estimates

    @cached_property
    def unbounded(self) -> Estimate:
        return self.maximise([[]], "exact")[0]

    @property
    def penalty(self) -> Array:
        return self.coordinates.canonical.penalty

    def outputs(self, estimate: Estimate) -> Array:
        return estimate.point[:, None]

    def fitted_family(self, estimate: Estimate) -> Family:
        return self.family

    def rank(self, estimate: Estimate) -> int:
        return 1 + len(estimate.w) + self.coordinates.data.unseen_rank

    def cautions(self, estimate: Estimate, on_a_cod: bool) -> list[Caution]:
        return []

    def live_shares(self, estimates: Sequence[Estimate]) -> Array:
        return np.ones(len(estimates))

    def verify(self) -> None:
        """It reads no rows."""

    def log_likelihood(self, estimate: Estimate) -> float:
        """The normal one."""
        count = self.coordinates.data.counts.used
        return -count / 2 * (np.log(2 * np.pi * estimate.deviance) + 1) if estimate.deviance else np.inf

    def dispersion(self, estimate: Estimate) -> float:
        count = self.coordinates.data.counts.used
        df = count - self.rank(estimate)
        return estimate.deviance * count / df if df > 0 else np.nan

    def derivatives(self, estimate: Estimate) -> tuple[Array, Array]:
        if estimate.curvature is not None and estimate.descent is not None:  # a bound has moved its intercept too
            return estimate.curvature, estimate.descent
        return np.eye(1 + len(estimate.w)), np.r_[0.0, self.coordinates.canonical.q - estimate.w]

    @property
    def residual_unit(self) -> float:
        return float(self.coordinates.moments.sd[-1])

    def row_derivatives(self, estimate: Estimate) -> RowDerivatives:
        slopes = self.coordinates.to_coefficients @ estimate.w
        intercept = estimate.intercept
        return lambda block: (block.values[:, -1] - intercept - block.values[:, :-1] @ slopes, 1.0)

    def reweighting(self, estimate: Estimate, block: Block) -> Reweighting:
        return refit_least_squares


def refit_least_squares(
    weights: Array, canonical: CanonicalForm, cod: VarianceRatio
) -> tuple[Problem, VarianceRatio, Array]:
    """A resample's canonical form is all that there is to its loss."""
    return Problem(canonical.q, [], canonical.response_variance), cod, canonical.to_params
