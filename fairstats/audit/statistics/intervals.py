"""Intervals for gaps between groups. Each function gives (estimate, low, high), with error rate `alpha` apiece."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from fairstats.audit.statistics.distribution import Distribution
from fairstats.audit.statistics.means import Means
from fairstats.core.arrays import Array, ratio

Interval = tuple[Array, Array, Array]


def mean(groups: Means, alpha: float) -> Interval:
    half = scipy.special.stdtrit(np.maximum(groups.units - 1, 1), 1 - alpha / 2) * np.sqrt(groups.variance_of_mean)
    return groups.mean, groups.mean - half, groups.mean + half


def mean_difference(first: Means, second: Means, alpha: float) -> Interval:
    """Welch's interval."""
    gap, variances = first.mean - second.mean, (first.variance_of_mean, second.variance_of_mean)
    parts = sum(ratio(group.variance_of_mean**2, group.units - 1) for group in (first, second))
    freedom, rho = ratio(sum(variances) ** 2, parts, 1.0), first.correlation(second)
    half = scipy.special.stdtrit(np.maximum(freedom, 1), 1 - alpha / 2) * _joined(
        np.sqrt(variances[0]), np.sqrt(variances[1]), rho
    )
    return gap, gap - half, gap + half


def design_effect(first: Means, second: Means) -> Array:
    """By how much clusters multiply the variance of a difference in means."""
    errors = np.sqrt(np.broadcast_arrays(first.variance_of_mean, second.variance_of_mean))
    alone = Means(first.sums).variance_of_mean + Means(second.sums).variance_of_mean
    return ratio(_joined(errors[0], errors[1], first.correlation(second)) ** 2, alone, 1.0)


def _joined(first: Array, second: Array, correlation: Array | float) -> Array:
    """The error of a difference, from those of its two sides."""
    return np.sqrt(np.maximum(first**2 + second**2 - 2 * correlation * first * second, 0))


def rate(rates: Means, alpha: float) -> Interval:
    """Wilson's score interval."""
    p, pull = rates.mean, ratio(scipy.special.ndtri(alpha / 2) ** 2, rates.trials)
    centre, half = (p + pull / 2) / (1 + pull), np.sqrt(pull * (np.maximum(p * (1 - p), 0) + pull / 4)) / (1 + pull)
    return p, centre - half, centre + half


def rate_difference(first: Means, second: Means, alpha: float) -> Interval:
    """Newcombe's score interval."""
    (p, p_low, p_high), (q, q_low, q_high), rho = rate(first, alpha), rate(second, alpha), first.correlation(second)
    return p - q, p - q - _joined(p - p_low, q_high - q, rho), p - q + _joined(p_high - p, q - q_low, rho)


def _in_logs(estimate: Array, logs: Sequence[Array], variances: Sequence[Array], rho: Any, alpha: float) -> Interval:
    """For a ratio of two sides with these logarithms. It is stretched where needed to hold the estimate."""
    first, second = (np.sqrt(np.maximum(each, 0)) for each in variances)
    half = -scipy.special.ndtri(alpha / 2) * _joined(first, second, rho)
    low, high = np.exp(logs[0] - logs[1] - half), np.exp(logs[0] - logs[1] + half)
    return estimate, np.minimum(low, estimate), np.maximum(high, estimate)


def rate_ratio(first: Means, second: Means, alpha: float) -> Interval:
    """The log interval, with half a success added."""
    sides = [(each.mean * each.trials + 0.5, each.trials + 0.5) for each in (first, second)]
    logs, variances = [np.log(k / n) for k, n in sides], [1 / k - 1 / n for k, n in sides]
    return _in_logs(ratio(first.mean, second.mean), logs, variances, first.correlation(second), alpha)


def odds_ratio(first: Means, second: Means, alpha: float) -> Interval:
    """Woolf's interval. If a cell of the table is empty, half is added to each."""
    (p, q), cells = (np.clip(each.mean, 0, 1) for each in (first, second)), _table(first, second)
    a, b, c, d = cells + 0.5 * (cells.min(axis=0) < 1e-9)
    estimate = np.where(q * (1 - p) > 0, ratio(p * (1 - q), q * (1 - p)), np.where(p > q, np.inf, np.nan))
    return _in_logs(
        estimate, [np.log(a / b), np.log(c / d)], [1 / a + 1 / b, 1 / c + 1 / d], first.correlation(second), alpha
    )


def _table(first: Means, second: Means) -> Array:
    """(4, groups): the favoured and the others in each, as so many independent rows."""
    return np.array(
        np.broadcast_arrays(*(side * each.trials for each in (first, second) for side in (each.mean, 1 - each.mean)))
    )


def exact_p(first: Means, second: Means) -> Array:
    """Of Fisher's two-sided test. Weights and clusters make the counts those of an equally informative plain sample."""
    errors = np.sqrt(
        np.broadcast_arrays(*(each.mean * np.maximum(1 - each.mean, 0) / each.trials for each in (first, second)))
    )
    gain = ratio((errors**2).sum(axis=0), _joined(errors[0], errors[1], first.correlation(second)) ** 2, 1.0)
    return np.array([_fisher(*cells) for cells in (_table(first, second) * np.minimum(gain, 100)).round().T.tolist()])


def _fisher(a: float, b: float, c: float, d: float) -> float:
    """The chance, given the margins, of a table that is no likelier. Tables too far out to count are skipped."""
    if not a + b + c + d > 0:
        return np.nan
    expected = round((a + b) * (a + c) / (a + b + c + d))
    reach = int(40 * np.sqrt(min(expected, a + b - expected, a + c - expected, d - a + expected) + 1))
    reach = min(max(reach, int(2 * abs(a - expected)) + reach // 4), 10 * reach)
    if abs(a - expected) > reach:
        return 0.0
    k = np.arange(max(expected - reach, 0, a - d), min(expected + reach, a + b, a + c) + 1)
    logs = np.r_[0.0, np.cumsum(np.log((a + b - k[:-1]) * (a + c - k[:-1]) / (k[1:] * (d - a + k[1:]))))]
    chances = np.exp(logs - logs.max())
    return float(chances[logs <= logs[int(a - k[0])] + 1e-7].sum() / chances.sum())


def pairs(large: Array) -> int:
    """How many comparisons there could have been, if any of the `large` groups could have been the reference."""
    count = int(large.sum())
    return max(count * (count - 1) // 2 + count * (len(large) - count), 1)


def holm(p: Array, tests: int = 0) -> Array:
    """Adjusted for their number, or for so many `tests` if that is more. NaN is no test."""
    order, adjusted = np.argsort(p)[: np.count_nonzero(~np.isnan(p))], np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * (max(tests, len(order)) - np.arange(len(order)))), 1)
    return adjusted


def largest_gap(rates: Means, alpha: float) -> tuple[float, float, float]:
    """The largest rate less the smallest, from simultaneous intervals for all pairs. NaN without a pair."""
    first, second = np.triu_indices(len(rates.count), 1)
    if not len(first):
        return np.nan, np.nan, np.nan
    return widest(*rate_difference(rates[first], rates[second], alpha / len(first)))


def widest(gap: Array, low: Array, high: Array) -> tuple[float, float, float]:
    """The largest of some gaps in size, from their simultaneous intervals."""
    return float(np.abs(gap).max()), float(max(low.max(), -high.min(), 0.0)), float(max(high.max(), -low.min()))


def auc(group: Distribution, reference: Distribution, alpha: float, effect: float = 1.0) -> tuple[float, float, float]:
    """The chance that a member of the group outscores one of the reference, with DeLong's variance times `effect`."""
    above, under = group.placements(reference)
    estimate = float(group.weights @ above / group.total)
    sizes = [side.total**2 / side.squares.sum() for side in (group, reference)]
    if min(sizes) < 1.5:
        return estimate, np.nan, np.nan
    variance = sum(
        side.squares @ (places - estimate) ** 2 / side.total**2 * size / (size - 1)
        for side, places, size in zip((group, reference), (above, 1 - under), sizes, strict=True)
    )
    if variance < 1e-20 and abs(estimate - 0.5) > 0.49:  # no overlap: the spread is unseen, not absent
        reach = 1 - (alpha / 2) ** (1 / min(sizes))
        return estimate, max(estimate - reach, 0.0), min(estimate + reach, 1.0)
    half = float(scipy.special.stdtrit(min(sizes) - 1, 1 - alpha / 2) * np.sqrt(variance * effect))
    return estimate, max(estimate - half, 0.0), min(estimate + half, 1.0)
