"""A fit at one limit, tightened if it is to hold beyond the training rows."""

from collections.abc import Sequence

import numpy as np

from fairstats.core.arrays import Array, ratio
from fairstats.errors import InputError, advice, warn
from fairstats.estimators.bootstrap import resampled_values
from fairstats.estimators.details import RegressionDetails
from fairstats.estimators.linear import LinearEstimator
from fairstats.estimators.scoring import cods_with_offset
from fairstats.formula.model_data import Block
from fairstats.results.regression import RegressionResults, results_for
from fairstats.solvers.quadratic import Estimate

GRID = 9
# Resampling fewer units than this says little about a tail.
MIN_UNITS = 20
MIN_EFFECTIVE = 15
# The summary always shows the CoD with the offset. Past the bound by this much, it is also warned of.
OFFSET_MARGIN = 0.05


class TooFewRows(InputError):
    """No training limit, not even 0, keeps the population's CoD within eps."""


def fit_within(estimator: LinearEstimator, eps: float) -> RegressionResults:
    (estimate,) = estimator.estimates([training_limit(estimator, eps)], estimator.options.method)
    (cautions,), whole = cautions_for(estimator, [estimate])
    notes = [*estimator.notes(), *cautions, *small_groups(estimator, eps)]
    for note in notes:
        warn(note)
    return results_for(
        estimator.fit(estimate, eps, notes, whole[0] if whole else None), RegressionDetails(estimator, estimate)
    )


def cautions_for(estimator: LinearEstimator, estimates: Sequence[Estimate]) -> tuple[list[list[str]], list[float]]:
    """What to warn of at each estimate, and the CoDs with any offset."""
    notes = [
        estimator.cautions(each) + more for each, more in zip(estimates, estimator.dilution(estimates), strict=True)
    ]
    whole = cods_with_offset(estimator, estimates)
    for found, estimate, value in zip(notes, estimates, whole, strict=False):
        if value > estimate.solution.eps + OFFSET_MARGIN:
            found.append(f"The offset carries a disparity that the bound leaves out. With it, the CoD is {value:.3f}.")
    return notes, whole


def _resampled(estimator: LinearEstimator) -> tuple[Block, Array, str]:
    """All rows, the unit that each is drawn with, and what those units are."""
    block = estimator.data.gather("confidence=")
    if block.clusters is None:
        return block, np.arange(len(block.values)), "rows"
    return block, block.clusters.clusters()[0], "clusters"


def _copies(block: Block, units: Array) -> Array:
    """How many times each unit occurs."""
    repeated = block.counts is not None and block.clusters is None
    return np.asarray(block.counts, dtype=int) if repeated else np.ones(units.max() + 1, dtype=int)


def training_limit(estimator: LinearEstimator, eps: float) -> float:
    """The loosest limit whose fits to resamples, scored on the sample itself, stay within eps often enough."""
    confidence = estimator.options.confidence
    if confidence is None or eps == 1:
        return eps
    block, units, noun = _resampled(estimator)
    generator, copies = np.random.default_rng(estimator.options.seed), _copies(block, units)
    count, each = int(copies.sum()), block.weights_or_ones / copies[units]
    # Drawn one by one while that is quick, so that a table of counts gets the resamples of its repeated rows.
    listed = np.repeat(np.arange(len(copies)), copies) if count <= max(len(copies), 1_000_000) else None
    if count < MIN_UNITS:
        needs = f"it has {count:,} {noun}, and resampling needs {MIN_UNITS}."
        raise TooFewRows(advice("The sample is too small for {}: ", confidence=""), needs)

    def draw(_: int) -> Array:
        if listed is None:
            weights = generator.multinomial(count, copies / count)[units] * each
        else:
            weights = np.bincount(listed[generator.integers(count, size=count)], minlength=len(copies))[units] * each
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
    leverages = (whitened**2).sum(axis=1) / (1 if block.counts is None else block.counts)
    shares = np.bincount(units, (whitened @ whitened[leverages.argmax()]) ** 2)
    if (effective := shares.sum() ** 2 / (shares**2 / _copies(block, units)).sum()) >= MIN_EFFECTIVE:
        return []
    return [
        "The confidence is not to be relied on: some sensitive group or direction rests on the equivalent of only "
        f"{effective:.0f} {noun}, too few to resample. Merge rare groups, trim extreme weights, or get more rows."
    ]
