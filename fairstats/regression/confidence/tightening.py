"""`confidence=`: limits for the training rows that keep the bounds in the population, with some probability.

A fit looks better on its own rows than it is. Each resample's fit shows by how much: it is judged on the resample, and
on the sample, which stands for the population.
"""

import numpy as np

from fairstats.bounds.cod import OnAttributes
from fairstats.bounds.contrasts.inequalities import Contrasts
from fairstats.bounds.new_rows.margins import badness, margins, tightened_limits, too_few
from fairstats.bounds.probabilities import SmoothCoD
from fairstats.core.arrays import Array, ratio, split
from fairstats.errors import InfeasibleError, TooFewRows, advice
from fairstats.formula.design import Terms
from fairstats.formula.model_data import term_columns
from fairstats.model.bounding import unreliable
from fairstats.regression.confidence.bootstrap import resampled_cods
from fairstats.regression.confidence.one_step import resampled_fits
from fairstats.regression.confidence.optimism import out_of_fold, shortfall_on_sample, with_forecast
from fairstats.regression.confidence.resampling import Resampling
from fairstats.regression.model import BoundedEstimate, BoundedRegression

# A lone eps is tried at so many limits.
GRID = 9
# Under several bounds the optimism depends on the fit, and so on the limits that it sets. A second round allows
# for that.
ROUNDS = 2
FOLDS = 5


def with_confidence(regression: BoundedRegression, limit: float, method: str) -> BoundedEstimate:
    confidence = regression.options.confidence
    assert confidence is not None
    if not regression.options.has_lone_eps:
        return _by_margins(regression, limit, confidence, method)
    training_limit = 1.0 if limit == 1 else _loosest_limit(regression, limit, confidence)
    return regression.solve(regression.limits(limit), regression.limits(training_limit), method)


def _loosest_limit(regression: BoundedRegression, eps: float, confidence: float) -> float:
    """The loosest whose fits to resamples, scored on the sample itself, stay within eps often enough."""
    resampling = Resampling.of(regression.applicants)
    radii = np.linspace(0, np.sqrt(eps), GRID)  # the CoD's square root is nearly linear in the limit's
    cods = resampled_cods(regression, resampling, resampling.enough(confidence), (radii**2).tolist())
    reached = np.sqrt(np.quantile(cods, confidence, axis=0, method="weibull"))
    is_over = reached > radii[-1]
    if not is_over.any():
        return eps
    if is_over[0]:
        raise TooFewRows(
            advice("The sample is too small to promise {} ", eps=float(f"{eps:g}") or 0),
            f"with {100 * confidence:g}% confidence: with {resampling.count:,} {resampling.noun}, even a training "
            f"bound of 0 leaves a CoD of up to {reached[0] ** 2:.2g} in the population. Raise eps above that, lower "
            "the confidence, or get more rows.",
        )
    crossing = slice(is_over.argmax() - 1, is_over.argmax() + 1)
    return float(np.interp(radii[-1], reached[crossing], radii[crossing]) ** 2)


def _by_margins(regression: BoundedRegression, limit: float, confidence: float, method: str) -> BoundedEstimate:
    """Every limit is tightened by a quantile of its optimism."""
    parts = regression.parts
    limits = regression.limits(limit)
    resampling = Resampling.of(regression.applicants)
    problem = too_few(confidence, resampling.count, resampling.noun)
    estimate = regression.solve(limits, limits, method)
    for turn in range(1, ROUNDS + 1):
        optimism = _resampled_optimism(regression, estimate, resampling, resampling.enough(confidence), problem)
        if turn == ROUNDS and regression.options.bounds_decision and estimate.multipliers.any():
            # One step cannot fit the very people at the cutoff, as a whole search does.
            optimism += np.maximum(out_of_fold(regression, estimate, resampling, FOLDS) - optimism.mean(axis=0), 0)
        values = estimate.standing.values
        spare = badness(parts, limits) - badness(parts, values)
        training_limits = tightened_limits(parts, limits, values, margins(optimism, spare, confidence), problem)
        was_slack = estimate.is_slack
        try:
            estimate = regression.solve(limits, training_limits, method)
        except InfeasibleError as error:
            raise TooFewRows(problem, f"the training rows need tighter limits. {error}") from None
        if was_slack and estimate.is_slack:
            break
    if not regression.options.bounds_decision:
        return estimate
    mean_optimism = split(np.maximum(optimism.mean(axis=0), 0), list(map(len, parts)))
    return with_forecast(regression, estimate, resampling, mean_optimism)


def _resampled_optimism(
    regression: BoundedRegression, estimate: BoundedEstimate, resampling: Resampling, many: int, problem: str
) -> Array:
    """(resamples, inequalities). If over a tenth of the resamples give nothing, the error starts with `problem`."""
    fits = resampled_fits(regression, estimate, resampling.draws(many, regression.options.seed))
    shortfalls = [shortfall_on_sample(regression, system, point) for system, point in fits]
    finite = [shortfall for shortfall in shortfalls if np.isfinite(shortfall).all()]
    if len(finite) < 0.9 * many:
        remedy = "Loosen a limit, merge small groups, or get more rows."
        raise TooFewRows(problem, f"too many resamples have no fit. {remedy}")
    return np.array(finite)


def small_groups(regression: BoundedRegression, limit: float) -> list[str]:
    """A warning when a few rows carry a sensitive column, as resampling then cannot show how far it may be off."""
    if regression.options.confidence is None or (limit == 1 and regression.options.has_lone_eps):
        return []
    parts = [part.linear if isinstance(part, SmoothCoD) else part for part in regression.parts]
    # A bound on groups leaves out the smallest, and knows how small the others are.
    sizes = [part.groups.sizes.min() for part in parts if isinstance(part, Contrasts)]
    terms = [Terms(part.sensitive.subterms) for part in parts if isinstance(part, OnAttributes)]
    if not terms:
        return unreliable(min(sizes, default=np.inf), "rows")
    resampling = Resampling.of(regression.applicants)
    columns = term_columns(resampling.block.chunk, regression.data.whole_design, terms)
    return unreliable(min([_least_effective_count(columns, resampling), *sizes]), resampling.noun)


def _least_effective_count(columns: Array, resampling: Resampling) -> float:
    """Kish's count of units, along the direction of the row with most leverage. A group of m rows gives about m."""
    block = resampling.block
    columns = np.where(np.isnan(columns), np.nanmean(columns, axis=0), columns)
    weights = block.weights_or_ones / block.weights_or_ones.sum()
    centred = np.sqrt(weights)[:, None] * (columns - weights @ columns)
    left, singular, _ = np.linalg.svd(ratio(centred, np.linalg.norm(centred, axis=0), 0.0), full_matrices=False)
    whitened = left[:, singular > 1e-7]
    leverages = (whitened**2).sum(axis=1) / (1 if block.counts is None else block.counts)
    shares = np.bincount(resampling.units, (whitened @ whitened[leverages.argmax()]) ** 2)
    return float(shares.sum() ** 2 / (shares**2 / resampling.copies).sum())
