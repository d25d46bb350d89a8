"""What costs a fit more fits, or another pass over the rows, and so is worked out only when it is asked for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fairstats.audit.tables import PLAIN, WITH_ATTRIBUTES
from fairstats.bounds.cod import is_joint_cod
from fairstats.core.arrays import Array
from fairstats.errors import ConvergenceError, InfeasibleError, InputError, SeparationError, warn
from fairstats.formula.model_data import Block, TrainingData
from fairstats.inference.sandwich import Inference
from fairstats.model.contributions import typical
from fairstats.model.disclosure import lone_labels, not_absorbed
from fairstats.model.fit import Baseline
from fairstats.predictors.linear import LinearPredictor
from fairstats.predictors.neutral import Mix, attribute_mix
from fairstats.regression.covariance.standard_errors import standard_errors
from fairstats.regression.disclosure import lone_columns
from fairstats.regression.fit import SavedRegressionDetails
from fairstats.regression.intervals.estimation import residual_quantiles
from fairstats.regression.intervals.quantiles import ResidualQuantiles
from fairstats.regression.large.correction import on_all_rows
from fairstats.regression.model import BoundedEstimate, BoundedRegression
from fairstats.regression.scoring import leading_column, score, training_aucs

# From the caller's namespace and the arguments to change, to new results.
Refit = Callable[[Mapping[str, Any], Mapping[str, Any]], Any]


@dataclass(frozen=True, eq=False)
class RegressionDetails:
    """`SavedRegressionDetails` says what each is. `refit` makes the fit's call again, with some arguments changed."""

    regression: BoundedRegression
    estimate: BoundedEstimate
    refit: Refit | None = None

    @property
    def data(self) -> TrainingData:
        return self.regression.data

    def verify(self) -> None:
        """Refuse to go on if the rows have changed. Dask reads its files afresh in each pass, and cannot tell."""
        source = self.data.source
        moments = self.regression.coordinates.moments
        source.verify()
        if not source.notices_changes and not self.data.has_means(moments.count, moments.mean[:-1]):
            raise InputError("The data has changed since the model was fitted to it. Fit again, or pass it as data=.")

    @property
    def _predictor(self) -> LinearPredictor:
        """For a pass over the rows, which must be as they were."""
        self.data.source.verify()
        return self.regression.predictor([self.estimate])

    @property
    def _has_one_score(self) -> bool:
        return self.regression.options.family.outputs == 1

    @cached_property
    def inference(self) -> Inference:
        return standard_errors(self.regression, self.estimate)

    @cached_property
    def baselines(self) -> tuple[Baseline, ...]:
        return baselines(self.regression)

    @property
    def null_deviance(self) -> float:
        return self.regression.null_deviance

    @cached_property
    def llf(self) -> float:
        return self.regression.likelihood.log_likelihood(self.estimate.optimum)

    @cached_property
    def dispersion(self) -> float:
        return self.regression.likelihood.dispersion(self.estimate.optimum)

    @cached_property
    def balance(self) -> float | None:
        """None unless the model multiplies amounts or counts. Least squares always has the right total."""
        family = self.regression.options.family
        if not family.is_of_amounts:
            return None
        self.data.source.verify()
        coordinates = self.regression.coordinates
        means = coordinates.moments.mean
        slopes = coordinates.to_coefficients @ self.estimate.optimum.w
        intercept = self.estimate.optimum.intercept

        def predicted(block: Block) -> Array:
            return family.mean((block.values[:, :-1] - means[:-1]) @ slopes + intercept + block.offset)

        return coordinates.data.average(predicted) / float(means[-1])

    @cached_property
    def residual_quantiles(self) -> ResidualQuantiles | None:
        """None unless it is least squares, and its predictions have standard errors."""
        options = self.regression.options
        if not options.family.least_squares or options.kernel is not None or self.data.design.absorbed:
            return None
        self.data.source.verify()
        return residual_quantiles(self.regression, self.estimate.optimum.point)

    @cached_property
    def auc(self) -> float | None:
        return next(iter(training_aucs(self.regression, self._predictor)), None)

    @cached_property
    def mix(self) -> Mix | None:
        """None if the model reads no attribute, or reads a date."""
        predictor = self._predictor
        if predictor.blind:
            return None
        return attribute_mix(self.data, predictor if self._has_one_score else None)

    @cached_property
    def typical(self) -> dict[str, float] | None:
        predictor = self._predictor
        return typical(predictor, self.estimate.decision, self.data) if self._has_one_score else None

    @cached_property
    def digest(self) -> str:
        self.verify()
        return self.data.digest()[1]

    @cached_property
    def disclosures(self) -> tuple[str, ...]:
        self.data.source.verify()
        labels = lone_labels(self.data)
        if not_absorbed(labels, self.data.whole_design):  # their columns would only say the same again
            return tuple(labels)
        return (*labels, *lone_columns(self.regression.coordinates, absorbed_too=not labels))

    @cached_property
    def frontier(self) -> Array:
        """(points, 2): the leading bound's value and the mean deviance along the trade-off."""
        regression = self.regression
        regression.likelihood.verify()
        estimates = [self.estimate]
        for limit in default_limits(regression, 7 if self.estimate.optimum.steps else 21):
            try:
                estimates.append(on_all_rows(regression, regression.estimates([limit])[0], "exact"))
            except (SeparationError, ConvergenceError):
                break
            except InfeasibleError:
                continue
        worst = regression.parts[0].worst
        return np.array(sorted((worst(point.standing.values[0]), point.optimum.deviance) for point in estimates))


AnyRegressionDetails = RegressionDetails | SavedRegressionDetails


def baselines(regression: BoundedRegression) -> tuple[Baseline, ...]:
    """The plain fit, and the one with the attributes added. They keep a ridge only if they may not do without."""
    regression.likelihood.verify()
    options = regression.options
    data = regression.data
    is_wide = len(regression.coordinates.root) > data.counts.used
    ridge = options.ridge if options.kernel or is_wide or not options.family.least_squares else 0.0

    peers = {}
    if data.design.stands_without_attributes:
        predictors = data.design.sensitive.width + np.arange(data.design.predictors.width)
        peers[PLAIN] = regression.variant(only=predictors, blind=True, ridge=ridge)
    if not data.keeps_unknown:
        peers[WITH_ATTRIBUTES] = regression.variant(blind=False, ridge=ridge)
    judged = []
    for name, peer in peers.items():
        try:
            judged.append(_baseline(regression, peer))
        except (SeparationError, ConvergenceError) as error:
            warn(f"Comparisons leave out the {name}. {error}")
    return tuple(judged)


def _baseline(regression: BoundedRegression, peer: BoundedRegression) -> Baseline:
    """The peer's fit without bounds, judged by the regression's."""
    coordinates = regression.coordinates
    data = regression.data
    unbounded = peer.likelihood.unbounded
    predictor = peer.unbounded_predictor
    coefficients = peer.coordinates.to_coefficients @ peer.likelihood.outputs(unbounded)[1:]
    correlations = None if data.keeps_unknown else regression.strongest(coordinates.correlations(coefficients))[:, 0]
    if regression.options.has_lone_eps:  # the moments have its CoD
        criterion = regression.options.criterion
        _, root = coordinates.subset(criterion.covers)
        attributes = root[:, : data.design.sensitive.width] @ coordinates.basis.sensitive
        cod = criterion.value(np.c_[attributes, root[:, :-1] @ coefficients, root[:, -1]], attributes.shape[1])
        auc = next(iter(training_aucs(regression, predictor)), None)
        return Baseline(predictor, unbounded.deviance, cod, None, auc, correlations)
    scored = score(regression, predictor, data.source, data.roles, [regression.decision])
    figures = scored.table.iloc[0].to_dict()
    value = figures[leading_column(scored.table)]
    return Baseline(predictor, unbounded.deviance, value, scored.cutoffs[0], figures.get("auc"), correlations)


def default_limits(regression: BoundedRegression, points: int) -> list[float]:
    """Limits of the leading bound along the trade-off, up to the value that the fit without bounds has."""
    part = regression.parts[0]
    leading = regression.options.leading
    value = float(np.clip(_unbounded_value(regression), *leading.span))
    if is_joint_cod(leading) and not any(other.tabulated for other in regression.parts[1:]):
        # From the least CoD within reach, evenly spaced in the square root as gaps are.
        top = min(value * (1 + 1e-9), 1.0)
        least = regression.joint.least(regression.summaries[regression.joint]) if regression.options.blind else 0.0
        least = 0.0 if least < 1e-12 else min(least * (1 + 1e-6), top)
        return np.unique(np.r_[np.linspace(np.sqrt(least), np.sqrt(top), points)[:-1] ** 2, top]).tolist()
    if not (value < leading.limit if leading.lower else value > leading.limit):
        return [leading.limit]
    grid = np.linspace(leading.limit**part.power, value**part.power, points // 2 + 1) ** (1 / part.power)
    return np.unique(np.r_[leading.limit, grid[1:-1], value]).tolist()


def _unbounded_value(regression: BoundedRegression) -> float:
    """The leading bound's. Under a lone eps there may be no fit without it, and least squares then stands in."""
    try:
        return regression.parts[0].worst(regression.unbounded_values[0])
    except (SeparationError, ConvergenceError):
        if not regression.options.has_lone_eps:
            raise
        return float(regression.system.values(np.r_[0.0, regression.coordinates.canonical.q], None)[0][0])
