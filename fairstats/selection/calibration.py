"""A fit at one limit, tightened if it is to hold beyond the training rows."""

import numpy as np

from fairstats.core.arrays import Array, ratio
from fairstats.errors import InputError, advice, warn
from fairstats.estimators.bootstrap import resampled_values
from fairstats.estimators.details import RegressionDetails
from fairstats.estimators.linear import LinearEstimator
from fairstats.formula.model_data import Block
from fairstats.results.regression import RegressionResults, results_for

GRID = 9
# Resampling fewer units than this says little about a tail.
MIN_UNITS = 20
MIN_EFFECTIVE = 15


class TooFewRows(InputError):
    """No training limit, not even 0, keeps the population's CoD within eps."""


def fit_within(estimator: LinearEstimator, eps: float) -> RegressionResults:
    (estimate,) = estimator.estimates([training_limit(estimator, eps)], estimator.options.method)
    notes = [*estimator.notes(), *estimator.cautions(estimate), *small_groups(estimator, eps)]
    notes += estimator.dilution(estimate)
    for note in notes:
        warn(note)
    return results_for(estimator.fit(estimate, eps, notes), RegressionDetails(estimator, estimate))


def _resampled(estimator: LinearEstimator) -> tuple[Block, Array, str]:
    """All rows, the unit that each is drawn with, and what those units are."""
    block = estimator.data.gather("confidence=")
    if block.clusters is None:
        return block, np.arange(len(block.values)), "rows"
    return block, block.clusters.clusters()[0], "clusters"


def training_limit(estimator: LinearEstimator, eps: float) -> float:
    """The loosest limit whose fits to resamples, scored on the sample itself, stay within eps often enough."""
    confidence = estimator.options.confidence
    if confidence is None or eps == 1:
        return eps
    block, units, noun = _resampled(estimator)
    count, generator = int(units.max()) + 1, np.random.default_rng(estimator.options.seed)
    if count < MIN_UNITS:
        needs = f"it has {count:,} {noun}, and resampling needs {MIN_UNITS}."
        raise TooFewRows(advice("The sample is too small for {}: ", confidence=""), needs)

    def draw(_: int) -> Array:
        weights = np.bincount(generator.integers(count, size=count), minlength=count)[units] * block.weights_or_ones
        return weights / weights.sum()

    draws = map(draw, range(max(200, round(10 / (1 - confidence)))))  # enough for ten to fall beyond the quantile
    radii = np.linspace(0, np.sqrt(eps), GRID)  # the CoD's square root is nearly linear in the limit's
    values = resampled_values(estimator, block, draws, (radii**2).tolist())
    reached = np.sqrt(np.quantile(values, confidence, axis=0, method="weibull"))
    if not (over := reached > radii[-1]).any():
        return eps
    if not (first := int(over.argmax())):
        raise TooFewRows(
            advice("The sample is too small to promise {} ", eps=float(f"{eps:g}") or 0),
            f"with {100 * confidence:g}% confidence: with {count:,} {noun}, even a training bound of 0 leaves a CoD "
            f"of up to {reached[0] ** 2:.2g} in the population. Raise eps above that, lower the confidence, or get "
            "more rows.",
        )
    return float(np.interp(radii[-1], reached[first - 1 : first + 1], radii[first - 1 : first + 1]) ** 2)


def small_groups(estimator: LinearEstimator, eps: float) -> list[str]:
    """A warning when a few rows carry a sensitive column, as resampling then cannot show how far it may be off."""
    if estimator.options.confidence is None or eps == 1:
        return []
    block, units, noun = _resampled(estimator)
    weights, moments, s = block.weights_or_ones, estimator.moments, len(estimator.data.design.sensitive.names)
    standard = ratio(block.values[:, :s] - moments.mean[:s], moments.sd[:s], 0.0)
    left, singular, _ = np.linalg.svd(np.sqrt(weights / weights.sum())[:, None] * standard, False)
    # A group of m rows gives each a leverage near 1/m. The effective count is Kish's, along the worst row's direction.
    whitened = left[:, singular > 1e-7]
    shares = np.bincount(units, (whitened @ whitened[(whitened**2).sum(axis=1).argmax()]) ** 2)
    if (effective := shares.sum() ** 2 / (shares @ shares)) >= MIN_EFFECTIVE:
        return []
    return [
        "The confidence is not to be relied on: some sensitive group or direction rests on the equivalent of only "
        f"{effective:.0f} {noun}, too few to resample. Merge rare groups, trim extreme weights, or get more rows."
    ]
