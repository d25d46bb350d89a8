"""Fisher's exact test of two rates, and the allowance for making many tests."""

import numpy as np

from fairstats.audit.statistics.intervals import contingency_tables, error_of_difference
from fairstats.audit.statistics.means import Means
from fairstats.core.arrays import Array, ratio

# Clusters that span both groups can make a comparison more precise. They multiply its counts by no more than this.
MOST_GAIN = 100


def exact_p_values(group: Means, reference: Means) -> Array:
    """Of Fisher's two-sided test. Weights and clusters make the counts those of an equally informative plain sample."""
    group_error = _binomial_error(group)
    reference_error = _binomial_error(reference)
    independent_variance = group_error**2 + reference_error**2
    variance = error_of_difference(group_error, reference_error, group.correlation(reference)) ** 2
    gain = np.minimum(ratio(independent_variance, variance, 1.0), MOST_GAIN)
    tables = (contingency_tables(group, reference) * gain).round()
    return np.array([fisher_p_value(*cells) for cells in tables.T.tolist()])


def _binomial_error(rates: Means) -> Array:
    return np.sqrt(rates.mean * np.maximum(1 - rates.mean, 0) / rates.trials)


def fisher_p_value(a: float, b: float, c: float, d: float) -> float:
    """The chance, given the margins of [[a, b], [c, d]], of a table that is no likelier.

    The margins leave one cell free, whose count k is hypergeometric. Tables too far out to count are skipped.
    """
    # scipy.stats.fisher_exact gives the same p-values to nine digits, but an audit tests thousands of tables, and it
    # takes 15 to 47 times as long on one of 200 to 90,000 rows, and 3.5 times as long on one of a million.
    # That doubles the time of an audit of 31 attributes and their pairs.
    total = a + b + c + d
    if not total > 0:
        return np.nan
    row_total = a + b
    column_total = a + c
    expected = round(row_total * column_total / total)

    # The variance of k is at most the smallest expected cell. Reach ten standard deviations past the table's mirror
    # image, and 30 counts more for the long tail that a small cell has.
    smallest_expected = min(expected, row_total - expected, column_total - expected, d - a + expected)
    sd = np.sqrt(smallest_expected + 1)
    reach = int(min(2 * abs(a - expected) + 10 * sd + 30, 400 * sd))
    if abs(a - expected) > reach:
        return 0.0

    lowest = max(expected - reach, 0, a - d)
    highest = min(expected + reach, row_total, column_total)
    k = np.arange(lowest, highest + 1)
    successive_ratios = (row_total - k[:-1]) * (column_total - k[:-1]) / (k[1:] * (d - a + k[1:]))  # P(k + 1) / P(k)
    log_chances = np.r_[0.0, np.cumsum(np.log(successive_ratios))]
    chances = np.exp(log_chances - log_chances.max())
    no_likelier = log_chances <= log_chances[int(a - lowest)] + 1e-7
    return float(chances[no_likelier].sum() / chances.sum())


def possible_comparisons(large: Array) -> int:
    """How many comparisons there could have been, if any of the `large` groups could have been the reference."""
    large_groups = int(large.sum())
    small_groups = len(large) - large_groups
    among_large = large_groups * (large_groups - 1) // 2
    return max(among_large + large_groups * small_groups, 1)


def holm(p_values: Array, tests: int = 0) -> Array:
    """Holm's step-down adjustment for the number of p-values, or for so many `tests` if that is more.

    NaN is no test.
    """
    # statsmodels' multipletests runs the garbage collector in every call for Holm's method, which takes about 0.1 s.
    # Each attribute and intersection is a family of its own and needs its own call, so an audit of 31 attributes and
    # their 465 pairs, on 50,000 rows, takes 67 s with it and 5.5 s with these lines.
    tested = int(np.count_nonzero(~np.isnan(p_values)))
    ascending = np.argsort(p_values)[:tested]  # NaN sorts last
    remaining_tests = max(tests, tested) - np.arange(tested)
    adjusted = np.full(len(p_values), np.nan)
    adjusted[ascending] = np.minimum(np.maximum.accumulate(p_values[ascending] * remaining_tests), 1)
    return adjusted
