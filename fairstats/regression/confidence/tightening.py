"""Limits for the training rows that keep several bounds at once in the population, with some confidence.

A fit looks better on its own rows than it is. Each resample's fit shows by how much: it is judged on the resample, and
on the sample, which stands for the population. The limits are tightened by a quantile of that optimism.
"""

from dataclasses import replace

import numpy as np

from fairstats.bounds.new_rows.forecast import forecast
from fairstats.bounds.new_rows.margins import badness, held_limits, margins, too_few
from fairstats.core.arrays import Array, split
from fairstats.errors import InfeasibleError, TooFewRows
from fairstats.regression.confidence.bootstrap import Resampling
from fairstats.regression.confidence.one_step import resampled_fits
from fairstats.regression.confidence.optimism import out_of_fold, standard_errors_of
from fairstats.regression.fit import BoundedEstimate
from fairstats.regression.model import Bounded

# The optimism depends on the fit, and so on the limits that it sets. A second round allows for that.
ROUNDS = 2
FOLDS = 5


def tightened(estimator: Bounded, limit: float, method: str) -> BoundedEstimate:
    asked, resampling, confidence = estimator.asked(limit), Resampling.of(estimator), estimator.options.confidence
    assert confidence is not None
    problem, parts = too_few(confidence, resampling.count, resampling.noun), estimator.parts
    estimate = estimator.solve(asked, asked, method)
    for turn in range(1, ROUNDS + 1):
        optimism = _optimism(estimator, estimate, resampling, confidence)
        if optimism is None:
            raise TooFewRows(
                problem, "too many resamples have no fit. Loosen a limit, merge small groups, or get more rows."
            )
        if turn == ROUNDS and estimator.options.decides and estimate.multipliers.any():
            optimism += np.maximum(out_of_fold(estimator, estimate, resampling, FOLDS) - optimism.mean(axis=0), 0)
        spare = badness(parts, asked) - badness(parts, estimate.values)
        held = held_limits(parts, asked, estimate.values, margins(optimism, spare, confidence), problem)
        was_slack = estimate.solution.certificate.case == "slack"
        try:
            estimate = estimator.solve(asked, held, method)
        except InfeasibleError as error:
            raise TooFewRows(problem, f"the training rows need tighter limits. {error}") from None
        if was_slack and estimate.solution.certificate.case == "slack":
            break
    if not estimator.options.decides:
        return estimate
    assert optimism is not None
    allowances = split(np.maximum(optimism.mean(axis=0), 0), list(map(len, parts)))
    errors = standard_errors_of(estimator, estimate, resampling)
    return replace(estimate, expected=forecast(parts, estimate.values, allowances, errors))


def _optimism(estimator: Bounded, estimate: BoundedEstimate, resampling: Resampling, confidence: float) -> Array | None:
    """(resamples, inequalities), or None if over a tenth of the resamples give nothing."""
    found, many = [], resampling.enough(confidence)
    for system, point in resampled_fits(estimator, estimate, resampling.draws(many, estimator.options.seed)):
        decision = system.decided(point, estimator.decision)
        own, population = (
            badness(estimator.parts, each.values(point, decision)) for each in (system, estimator.system)
        )
        with np.errstate(invalid="ignore"):
            found.append(population - own)
    found = [each for each in found if np.isfinite(each).all()]
    return np.array(found) if len(found) >= 0.9 * many else None
