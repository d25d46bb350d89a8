"""Which estimator a call gets, and the stricter one that a blind model of a yes or no may turn out to need."""

from dataclasses import replace
from functools import partial

import numpy as np

from fairstats.bounds.mean_probability import Calibration
from fairstats.bounds.probabilities import LEAST_LIMIT
from fairstats.bounds.rows import RowStream
from fairstats.formula.model_data import TrainingData
from fairstats.model.bounding import check_free_terms
from fairstats.model.options import ModelOptions
from fairstats.regression.clear_signs import clear_signs
from fairstats.regression.coordinates import LinearEstimator
from fairstats.regression.fit import BoundedEstimate
from fairstats.regression.likelihoods.glm import CanonicalRows
from fairstats.regression.model import Bounded, over_blocks, plain_kind, rows_of
from fairstats.solvers.quadratic import Estimate


def estimator_for(data: TrainingData, options: ModelOptions, checked: bool = True) -> LinearEstimator:
    """One bound on one CoD has solvers of its own."""
    if checked:
        check_free_terms(data.whole_design, options)
    if not options.bounds:
        return plain_kind(options).of(data, options, checked)
    estimator = Bounded.of(data, options, checked)
    if not options.keeps_signs:
        return estimator
    plain = estimator.plain if options.blind else estimator.plain.variant(blind=True)
    bounds = (*options.bounds, *clear_signs(plain))
    return estimator.with_bounds(bounds)


def with_probabilities(estimator: LinearEstimator) -> Bounded:
    """The same model, with each `eps` held for its probabilities too, and their mean kept right."""
    options = estimator.options
    bounds = (*(options.bounds or (options.leading,)), *estimator.probability_bounds, Calibration())
    options = replace(options, bounds=bounds, method="exact" if options.method == "sdp" else options.method)
    return Bounded(estimator.data, options, estimator.moments, estimator.root, known_unbounded=estimator.unbounded)


def probabilities_exceed(estimator: LinearEstimator, estimate: Estimate) -> bool:
    """Whether the estimate's probabilities break a limit that its linear predictor was held to."""
    held = [limits[0] for limits in estimate.held] if isinstance(estimate, BoundedEstimate) else [estimate.solution.eps]
    bounds = [bound for bound in estimator.probability_bounds if held[bound.position] < 1]
    if not bounds:
        return False
    data, point = estimator.data, np.array([estimate.intercept, 1.0])
    as_score = partial(
        CanonicalRows.of, centre=estimator.moments.mean[:-1], to_coefficients=estimator.coefficients([estimate])
    )
    rows = RowStream(partial(over_blocks, data, partial(rows_of, canonical=as_score, offset=None, plain=point)))
    for bound in bounds:
        part = bound.on(data.whole_design, estimator.mixing, estimator.options.family)
        limit = max(held[bound.position], LEAST_LIMIT)
        if part.slack(rows, point, np.array([limit]), None).min() < 0:
            return True
    return False
