"""What costs a fit another pass over the rows, and so is worked out only when asked for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairstats.core.arrays import Array
from fairstats.errors import ConvergenceError, InfeasibleError, InputError, SeparationError
from fairstats.formula.model_data import Block, TrainingData
from fairstats.inference.sandwich import Inference
from fairstats.model.contributions import typical
from fairstats.model.disclosure import lone_labels
from fairstats.model.fit import Baseline
from fairstats.predictors.neutral import Mix, attribute_mix
from fairstats.regression.coordinates import LinearEstimator
from fairstats.regression.covariance.standard_errors import dispersion, standard_errors
from fairstats.regression.disclosure import lone_columns
from fairstats.regression.fit import BoundedEstimate, SavedRegressionDetails
from fairstats.regression.scoring import decisions_of, judged_baselines, training_aucs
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
        if self.estimator.options.blind:
            return None
        several_scores = self.estimator.options.family.outputs > 1
        return attribute_mix(self.data, None if several_scores else self.estimator.predictor([self.estimate]))

    @cached_property
    def auc(self) -> float | None:
        self.data.source.verify()
        return next(iter(training_aucs(self.estimator, self.estimator.predictor([self.estimate]))), None)

    @cached_property
    def typical(self) -> dict[str, float] | None:
        self.data.source.verify()
        if self.estimator.options.family.outputs > 1:
            return None
        return typical(self.estimator.predictor([self.estimate]), decisions_of([self.estimate])[0], self.data)

    @property
    def null_deviance(self) -> float:
        return self.estimator.null_deviance

    @cached_property
    def llf(self) -> float:
        """A row's is that of a perfect fit, less half its deviance times its precision."""
        family, roles, count, deviance = (
            self.estimator.family_at(self.estimate),
            self.data.roles,
            self.data.counts.used,
            self.estimate.deviance,
        )
        if family.least_squares:
            return -count / 2 * (np.log(2 * np.pi * deviance) + 1) if deviance else np.inf
        precision = 1 / self.dispersion

        def perfect(block: Block) -> Array:
            extent = roles.extent_of(block.chunk, block.rows)
            return (
                family.saturated(block.values[:, -1], precision)
                if extent is None
                else family.saturated(block.values[:, -1], extent) / extent
            )

        return count * self.estimator.extent * (self.data.average(perfect) - deviance * precision / 2)

    @cached_property
    def dispersion(self) -> float:
        return dispersion(self.estimator, self.estimate)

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
    def disclosures(self) -> tuple[str, ...]:
        self.data.source.verify()
        return tuple(lone_labels(self.data) or lone_columns(self.estimator))

    @cached_property
    def inference(self) -> Inference:
        return standard_errors(self.estimator, self.estimate)


AnyRegressionDetails = RegressionDetails | SavedRegressionDetails
