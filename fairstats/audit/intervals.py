"""Intervals for gaps between groups. Each function gives (estimate, low, high), with error rate `alpha` apiece."""

import numpy as np
import scipy

from fairstats.audit.distribution import Distribution
from fairstats.audit.means import Means
from fairstats.core.arrays import Array, ratio

Interval = tuple[Array, Array, Array]


def mean(groups: Means, alpha: float) -> Interval:
    half = scipy.special.stdtrit(np.maximum(groups.kish - 1, 1), 1 - alpha / 2) * np.sqrt(groups.variance_of_mean)
    return groups.mean, groups.mean - half, groups.mean + half


def mean_difference(first: Means, second: Means, alpha: float) -> Interval:
    """Welch's interval."""
    gap, variance = first.mean - second.mean, first.variance_of_mean + second.variance_of_mean
    parts = sum(ratio(group.variance_of_mean**2, group.kish - 1) for group in (first, second))
    freedom = ratio(variance**2, parts, 1.0)
    half = scipy.special.stdtrit(np.maximum(freedom, 1), 1 - alpha / 2) * np.sqrt(variance)
    return gap, gap - half, gap + half


def _compare_rates(first: Means, second: Means, alpha: float, compare: str, method: str) -> tuple[Array, Array]:
    from statsmodels.stats.proportion import confint_proportions_2indep

    counts = (first.mean * first.trials, first.trials, second.mean * second.trials, second.trials)
    with np.errstate(all="ignore"):  # an empty group gives NaN
        return confint_proportions_2indep(
            *np.array(np.broadcast_arrays(*counts)), method=method, compare=compare, alpha=alpha
        )


def rate_difference(first: Means, second: Means, alpha: float) -> Interval:
    """Newcombe's score interval."""
    return first.mean - second.mean, *_compare_rates(first, second, alpha, "diff", "newcomb")


def rate_ratio(first: Means, second: Means, alpha: float) -> Interval:
    """The log interval with half a success added, stretched where needed to hold the estimate."""
    estimate = ratio(first.mean, second.mean)
    low, high = _compare_rates(first, second, alpha, "ratio", "log-adjusted")
    return estimate, np.minimum(low, estimate), np.maximum(high, estimate)


def largest_gap(rates: Means, alpha: float) -> tuple[float, float, float]:
    """The largest rate less the smallest, from simultaneous intervals for all pairs. NaN without a pair."""
    first, second = np.triu_indices(len(rates.count), 1)
    if not len(first):
        return np.nan, np.nan, np.nan
    gap, low, high = rate_difference(rates[first], rates[second], alpha / len(first))
    return float(np.abs(gap).max()), float(max(low.max(), -high.min(), 0.0)), float(max(high.max(), -low.min()))


def auc(group: Distribution, reference: Distribution, alpha: float) -> tuple[float, float, float]:
    """The chance that a member of the group outscores one of the reference, with DeLong's variance."""
    above, below = reference.placement(group.values), 1 - group.placement(reference.values)
    estimate = float(group.weights @ above / group.total)
    sizes = [side.total**2 / side.squares.sum() for side in (group, reference)]
    if min(sizes) < 1.5:
        return estimate, np.nan, np.nan
    variance = sum(
        side.squares @ (places - estimate) ** 2 / side.total**2 * size / (size - 1)
        for side, places, size in zip((group, reference), (above, below), sizes, strict=True)
    )
    if variance < 1e-20 and abs(estimate - 0.5) > 0.49:  # no overlap: the spread is unseen, not absent
        reach = 1 - (alpha / 2) ** (1 / min(sizes))
        return estimate, max(estimate - reach, 0.0), min(estimate + reach, 1.0)
    half = float(scipy.special.stdtrit(min(sizes) - 1, 1 - alpha / 2) * np.sqrt(variance))
    return estimate, max(estimate - half, 0.0), min(estimate + half, 1.0)
