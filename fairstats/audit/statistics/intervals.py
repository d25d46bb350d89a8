"""Intervals for gaps between groups. Each is (estimate, low, high), with error rate `alpha` apiece."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy

from fairstats.audit.statistics.distribution import Distribution, PairedRanks
from fairstats.audit.statistics.means import Means
from fairstats.core.arrays import Array, ratio

Interval = tuple[Array, Array, Array]
ScalarInterval = tuple[float, float, float]
NO_INTERVAL: ScalarInterval = (np.nan, np.nan, np.nan)


def column_names(figure: str) -> tuple[str, str, str]:
    """What a table calls a figure and the two ends of its interval."""
    return figure, f"{figure}_low", f"{figure}_high"


def as_columns(figure: str, interval: Iterable[Any]) -> dict[str, Any]:
    """An interval's three parts, under the names that a table gives them."""
    return dict(zip(column_names(figure), interval, strict=True))


def error_of_difference(group_error: Array, reference_error: Array, correlation: Array | float) -> Array:
    """The standard error of a difference, from those of its two sides."""
    variance = group_error**2 + reference_error**2 - 2 * correlation * group_error * reference_error
    return np.sqrt(np.maximum(variance, 0))


def _error_of_mean_difference(group: Means, reference: Means) -> Array:
    return error_of_difference(
        np.sqrt(group.variance_of_mean), np.sqrt(reference.variance_of_mean), group.correlation(reference)
    )


def mean(groups: Means, alpha: float) -> Interval:
    """Student's interval."""
    df = np.maximum(groups.units - 1, 1)
    margin = scipy.special.stdtrit(df, 1 - alpha / 2) * np.sqrt(groups.variance_of_mean)
    return groups.mean, groups.mean - margin, groups.mean + margin


def mean_difference(group: Means, reference: Means, alpha: float) -> Interval:
    """Welch's interval, with Satterthwaite's degrees of freedom."""
    gap = group.mean - reference.mean
    variance = group.variance_of_mean + reference.variance_of_mean
    denominator = sum(ratio(side.variance_of_mean**2, side.units - 1) for side in (group, reference))
    df = np.maximum(ratio(variance**2, denominator, 1.0), 1)
    margin = scipy.special.stdtrit(df, 1 - alpha / 2) * _error_of_mean_difference(group, reference)
    return gap, gap - margin, gap + margin


def design_effect(group: Means, reference: Means) -> Array:
    """By how much clusters multiply the variance of a difference in means."""
    without_clusters = Means(group.sums).variance_of_mean + Means(reference.sums).variance_of_mean
    return ratio(_error_of_mean_difference(group, reference) ** 2, without_clusters, 1.0)


def rate(rates: Means, alpha: float) -> Interval:
    """Wilson's score interval."""
    p = rates.mean
    shrinkage = ratio(scipy.special.ndtri(alpha / 2) ** 2, rates.trials)  # z² / n
    centre = (p + shrinkage / 2) / (1 + shrinkage)
    margin = np.sqrt(shrinkage * (np.maximum(p * (1 - p), 0) + shrinkage / 4)) / (1 + shrinkage)
    return p, centre - margin, centre + margin


def rate_difference(group: Means, reference: Means, alpha: float) -> Interval:
    """Newcombe's score interval, which combines the Wilson intervals of the two rates."""
    return _newcombe(rate(group, alpha), rate(reference, alpha), group.correlation(reference))


def _newcombe(group: Interval | Array, reference: Interval | Array, correlation: Array | float) -> Interval:
    p, p_low, p_high = group
    q, q_low, q_high = reference
    gap = p - q
    low = gap - error_of_difference(p - p_low, q_high - q, correlation)
    high = gap + error_of_difference(p_high - p, q - q_low, correlation)
    return gap, low, high


def _log_interval(estimate: Array, log_ratio: Array, standard_error: Array, alpha: float) -> Interval:
    """A normal interval for a ratio's logarithm, transformed back. It is stretched if needed to hold the estimate."""
    margin = -scipy.special.ndtri(alpha / 2) * standard_error
    low = np.exp(log_ratio - margin)
    high = np.exp(log_ratio + margin)
    return estimate, np.minimum(low, estimate), np.maximum(high, estimate)


def _log_rate(rates: Means) -> tuple[Array, Array]:
    """The logarithm of a rate and its standard error, with half a success added."""
    successes = rates.mean * rates.trials + 0.5
    trials = rates.trials + 0.5
    return np.log(successes / trials), np.sqrt(np.maximum(1 / successes - 1 / trials, 0))


def rate_ratio(group: Means, reference: Means, alpha: float) -> Interval:
    """The log interval, with half a success added."""
    group_log, group_error = _log_rate(group)
    reference_log, reference_error = _log_rate(reference)
    standard_error = error_of_difference(group_error, reference_error, group.correlation(reference))
    return _log_interval(ratio(group.mean, reference.mean), group_log - reference_log, standard_error, alpha)


def _log_odds(successes: Array, failures: Array) -> tuple[Array, Array]:
    """The logarithm of the odds, and its standard error."""
    return np.log(successes / failures), np.sqrt(np.maximum(1 / successes + 1 / failures, 0))


def odds_ratio(group: Means, reference: Means, alpha: float) -> Interval:
    """Woolf's interval. If a cell of the table is empty, half is added to each."""
    p = np.clip(group.mean, 0, 1)
    q = np.clip(reference.mean, 0, 1)
    without_denominator = np.where(p > q, np.inf, np.nan)
    estimate = np.where(q * (1 - p) > 0, ratio(p * (1 - q), q * (1 - p)), without_denominator)

    cells = contingency_tables(group, reference)
    has_empty_cell = cells.min(axis=0) < 1e-9
    a, b, c, d = cells + 0.5 * has_empty_cell
    group_log, group_error = _log_odds(a, b)
    reference_log, reference_error = _log_odds(c, d)
    standard_error = error_of_difference(group_error, reference_error, group.correlation(reference))
    return _log_interval(estimate, group_log - reference_log, standard_error, alpha)


def contingency_tables(group: Means, reference: Means) -> Array:
    """(4, groups): the favoured and the others in the group, then in the reference, as so many independent rows."""
    cells = np.broadcast_arrays(
        group.mean * group.trials,
        (1 - group.mean) * group.trials,
        reference.mean * reference.trials,
        (1 - reference.mean) * reference.trials,
    )
    return np.array(cells)


def largest_gap(rates: Means, alpha: float) -> ScalarInterval:
    """The largest rate less the smallest, from simultaneous intervals for all pairs. NaN without a pair."""
    groups = len(rates.count)
    pairs = groups * (groups - 1) // 2
    if not pairs:
        return NO_INTERVAL
    intervals = np.array(rate(rates, alpha / pairs))

    # One group at a time is set against the later ones, since all pairs at once would need memory by their number.
    by_group = []
    for group in range(groups - 1):
        later = slice(group + 1, None)
        correlations = np.broadcast_to(rates.correlation(rates[np.array([group])]), groups)
        by_group.append(widest(*_newcombe(intervals[:, later], intervals[:, [group]], correlations[later])))
    gap, at_least, at_most = np.max(by_group, axis=0).tolist()
    return gap, at_least, at_most


def widest(gap: Array, low: Array, high: Array) -> ScalarInterval:
    """The largest of some gaps in size, from their simultaneous intervals."""
    at_least = max(low.max(), -high.min(), 0.0)
    at_most = max(high.max(), -low.min())
    return float(np.abs(gap).max()), float(at_least), float(at_most)


def auc(ranks: PairedRanks, alpha: float, effect: float = 1.0) -> ScalarInterval:
    """The chance that a member of the group outscores one of the reference, with DeLong's variance times `effect`."""
    group = ranks.group
    reference = ranks.reference
    group_placements, reference_placements = ranks.placements()
    estimate = float(group.weights @ group_placements / group.total)
    group_size = group.effective_size
    reference_size = reference.effective_size
    smaller_size = min(group_size, reference_size)
    if smaller_size < 1.5:
        return estimate, np.nan, np.nan

    variance = _variance_of_mean(group, group_placements - estimate, group_size)
    variance += _variance_of_mean(reference, 1 - reference_placements - estimate, reference_size)
    if variance < 1e-20 and abs(estimate - 0.5) > 0.49:  # no overlap: the spread is unseen, not absent
        margin = 1 - (alpha / 2) ** (1 / smaller_size)
    else:
        margin = float(scipy.special.stdtrit(smaller_size - 1, 1 - alpha / 2) * np.sqrt(variance * effect))
    return estimate, max(estimate - margin, 0.0), min(estimate + margin, 1.0)


def _variance_of_mean(scores: Distribution, deviations: Array, size: float) -> float:
    """The variance of a weighted mean over the scores, from the deviation from it at each distinct score."""
    return float(scores.squares @ deviations**2 / scores.total**2 * size / (size - 1))
