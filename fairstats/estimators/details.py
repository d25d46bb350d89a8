"""What costs a fit another pass over the rows, and so is worked out only when asked for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairstats.core.arrays import Array
from fairstats.errors import ConvergenceError, InfeasibleError, InputError, SeparationError
from fairstats.estimators.fits import Baseline, BoundedEstimate
from fairstats.estimators.linear import LinearEstimator
from fairstats.estimators.scoring import judged_baselines
from fairstats.estimators.standard_errors import standard_errors
from fairstats.formula.model_data import TrainingData
from fairstats.inference.covariance import Inference
from fairstats.predictors.neutral import AttributeMix, Mix
from fairstats.solvers.quadratic import Estimate


@dataclass(frozen=True, eq=False)
class RegressionDetails:
    estimator: LinearEstimator
    estimate: Estimate

    @property
    def data(self) -> TrainingData:
        return self.estimator.data

    @cached_property
    def baselines(self) -> tuple[Baseline, ...]:
        return judged_baselines(self.estimator)

    @cached_property
    def mix(self) -> Mix | None:
        """None if the model reads no attribute, or reads a date."""
        self.data.source.verify()
        mix = None if self.estimator.options.blind else AttributeMix.of(self.data)
        return mix and mix.reduced(self.estimator.predictor([self.estimate]))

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
        """(points, 2): the leading bound's value and the mean deviance along the trade-off."""
        estimator, points = self.estimator, [self.estimate]
        estimator.verify()
        for limit in estimator.default_limits(7 if self.estimate.steps else 21):
            try:
                points += estimator.estimates([limit])
            except (SeparationError, ConvergenceError):
                break
            except InfeasibleError:
                continue
        leading = estimator.parts[0].worst
        values = [
            leading(each.values[0]) if isinstance(each, BoundedEstimate) else each.solution.cod for each in points
        ]
        return np.array(sorted(zip(values, (each.deviance for each in points), strict=True)))

    @cached_property
    def inference(self) -> Inference:
        return standard_errors(self.estimator, self.estimate)
