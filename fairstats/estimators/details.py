"""What costs a fit another pass over the rows, and so is worked out only when asked for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairstats.core.arrays import Array
from fairstats.errors import ConvergenceError, InputError, SeparationError
from fairstats.estimators.fits import Baseline
from fairstats.estimators.linear import LinearEstimator
from fairstats.formula.model_data import Block, TrainingData
from fairstats.inference.covariance import Inference, sandwich
from fairstats.inference.influence import Influence
from fairstats.solvers.quadratic import Estimate


@dataclass(frozen=True, eq=False)
class RegressionDetails:
    estimator: LinearEstimator
    estimate: Estimate

    @property
    def data(self) -> TrainingData:
        return self.estimator.data

    @property
    def baselines(self) -> tuple[Baseline, ...]:
        return self.estimator.baselines

    @property
    def null_deviance(self) -> float:
        return self.estimator.null_deviance

    @cached_property
    def llf(self) -> float:
        family = self.estimator.options.family
        saturated = np.nan if family.least_squares else self.data.average(lambda at: family.saturated(at.values[:, -1]))
        return self.data.counts.used * (saturated - self.estimate.deviance / 2)

    @cached_property
    def digest(self) -> str:
        self.verify()
        return self.data.digest()[1]

    def verify(self) -> None:
        """Refuse to go on if the rows have changed. Dask reads its files afresh in each pass, and cannot tell."""
        source, moments = self.data.source, self.estimator.moments
        source.verify()
        if not source.in_memory and not self.data.has_means(moments.count, moments.mean[:-1]):
            raise InputError("The data has changed since the model was fitted to it. Fit again, or pass it as data=.")

    @cached_property
    def frontier(self) -> Array:
        """(points, 2): the CoD and mean deviance along the trade-off."""
        estimator, points = self.estimator, [self.estimate]
        estimator.verify()
        for limit in estimator.default_limits(7 if self.estimate.steps else 21):
            try:
                points += estimator.estimates([limit])
            except (SeparationError, ConvergenceError):
                break
        return np.array(sorted((each.solution.cod, each.deviance) for each in points))

    @cached_property
    def inference(self) -> Inference:
        estimator, estimate = self.estimator, self.estimate
        basis, moments, covered, w = estimator.basis, estimator.moments, estimator.covered, estimate.solution.w
        if estimator.options.kernel is not None:
            return Inference(None, reason="A kernel fit has no meaningful coefficients.")
        if moments.count <= len(w) + 1:
            return Inference(None, reason="There are no standard errors, as there are no more rows than coefficients.")
        curvature, descent = estimate.derivatives or (np.eye(len(w) + 1), np.r_[0.0, estimator.problem.q - w])
        influence = Influence(
            canonical=estimator.canonical, problem=estimator.problem, solution=estimate.solution,
            decomposition=estimator.decomposition, root=estimator.covered_root,
            centre=basis.reduce((covered.mean - moments.mean)[None])[0], curvature=curvature, descent=descent,
        )  # fmt: skip
        if (bread := influence.bread()) is None:
            reason = "There are no standard errors, as this optimum does not change smoothly with the data."
            return Inference(None, reason=reason)
        residuals, covers, centre = estimator.residuals(estimate), estimator.options.constraint.covers, moments.mean
        mean_weight, share = moments.weight / moments.count, covered.weight / moments.weight

        def scores_of(block: Block) -> Array:
            # The response is left as it was, so that a constraint can pick rows by its exact value.
            cover = covers(block.values[:, -1]) / share if covers else 1.0
            block.values[:, -1] -= centre[-1]
            rows = basis.reduce(block.values)
            scores = influence.scores(rows, residuals(rows, block), cover)
            return scores if block.weights is None else scores * (block.weights / mean_weight)[:, None]

        slopes = estimator.to_coefficients[estimator.read]
        to_params = np.block([[1.0, -centre[:-1][estimator.read] @ slopes], [np.zeros((len(slopes), 1)), slopes]])
        cov_type = estimator.options.family.cov_type
        return sandwich(self.data, scores_of, np.r_[centre[:-1], 0.0], to_params @ bread, len(w) + 1, cov_type)
