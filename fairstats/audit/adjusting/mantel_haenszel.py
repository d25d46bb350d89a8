"""A group against its reference within strata, pooled by Mantel and Haenszel's weights.

In every function the `group` and the `reference` have an entry for each stratum, and rows in all of them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from fairstats.audit.statistics.intervals import ScalarInterval, as_columns
from fairstats.audit.statistics.means import Means
from fairstats.core.arrays import Array, ratio
from fairstats.inference.sandwich import Meat

# Breslow and Day's test needs strata in which every cell is expected to have this many rows.
LEAST_EXPECTED = 1.0


@dataclass(frozen=True, eq=False)
class _Arm:
    """The group or the reference in the regression: its `fitted` mean in each stratum, and each stratum's share."""

    means: Means
    fitted: Array
    shares: Array

    @property
    def _loadings(self) -> Array:
        """What a row of weight 1 in each stratum counts for in the pooled difference."""
        return self.shares / self.means.weight

    @property
    def unweighted_meat(self) -> float:
        """As if its rows were independent and of equal weight."""
        mean_square = self.means.within_variance + (self.means.mean - self.fitted) ** 2
        return float(self.shares**2 @ (mean_square / self.means.count))

    @property
    def meat(self) -> float:
        """As if its rows were independent."""
        return float(self._loadings**2 @ self.means.squared_residuals(self.fitted))

    @property
    def cluster_scores(self) -> Any:
        """Each cluster's sum of the residuals, times their loadings."""
        clustering = self.means.clustering
        assert clustering is not None
        return self._loadings @ clustering.totals - (self._loadings * self.fitted) @ clustering.weights


def difference(group: Means, reference: Means, alpha: float) -> tuple[ScalarInterval, float]:
    """The pooled difference in means with its interval, and the design effect of any weights and clusters on it.

    The estimate is the group's coefficient in a regression with an effect for each stratum, and the variance is that
    regression's sandwich.
    """
    stratum_weights = group.weight + reference.weight
    shares = group.weight * reference.weight / stratum_weights
    shares = shares / shares.sum()
    gap = float(shares @ (group.mean - reference.mean))
    intercepts = (group.total + reference.total - gap * group.weight) / stratum_weights
    group_arm = _Arm(group, intercepts + gap, shares)
    reference_arm = _Arm(reference, intercepts, shares)

    rows = int(group.count.sum() + reference.count.sum())
    rank = len(shares) + 1
    if group.clustering is None or reference.clustering is None:
        variance = group_arm.meat + reference_arm.meat
        meat = Meat(rows, np.array([[variance]]))
        nested_strata = 0
        few_clusters = 1.0
    else:
        cluster_weights = group.clustering.weights + reference.clustering.weights  # (strata, clusters)
        scores = np.asarray(group_arm.cluster_scores - reference_arm.cluster_scores)
        meat = Meat.of_clusters([scores[cluster_weights.sum(axis=0) > 0, None]], rows)
        variance = meat.products.item() * meat.factor(rank=1)
        # A stratum's effect costs a degree of freedom unless the stratum lies within one cluster.
        nested_strata = int(((cluster_weights > 0).sum(axis=1) == 1).sum())
        # Korn and Graubard's allowance, which lets a normal interval stand in for Student's.
        few_clusters = (scipy.special.stdtrit(meat.df(rank), 0.975) / scipy.special.ndtri(0.975)) ** 2

    standard_error = meat.standard_errors(meat.factor(rank, nested_strata)).item()
    margin = scipy.special.stdtrit(meat.df(rank), 1 - alpha / 2) * standard_error
    unweighted_variance = group_arm.unweighted_meat + reference_arm.unweighted_meat
    design_effect = float(ratio(variance, unweighted_variance, 1.0) * few_clusters)
    return (gap, gap - margin, gap + margin), design_effect


def rates(group: Means, reference: Means, alpha: float) -> dict[str, float]:
    """The pooled odds ratio, impact ratio and difference in rates, and the tests of no gap and of agreement.

    The variances are those of plain counts, times the design effect of the difference.
    """
    from statsmodels.stats.contingency_tables import StratifiedTable

    marginal_effect, design_effect = difference(group, reference, alpha)
    z = -scipy.special.ndtri(alpha / 2)

    def log_interval(estimate: float, log_standard_error: float) -> ScalarInterval:
        stretch = np.exp(z * log_standard_error * np.sqrt(design_effect))
        return estimate, estimate / stretch, estimate * stretch

    # In the textbook's notation, 1 is the group and 0 the reference.
    n1 = group.count
    n0 = reference.count
    p1 = np.clip(group.mean, 0, 1)
    p0 = np.clip(reference.mean, 0, 1)
    tables = np.array([[n1 * p1, n1 * (1 - p1)], [n0 * p0, n0 * (1 - p0)]])
    weights = 1 / (1 / group.weight + 1 / reference.weight)

    row = as_columns("marginal_effect", marginal_effect)
    with np.errstate(all="ignore"):  # nobody or everybody is favoured
        odds_ratio = weights @ (p1 * (1 - p0)) / (weights @ (p0 * (1 - p1)))
        impact_ratio = weights @ p1 / (weights @ p0)
        # Robins, Breslow and Greenland's variance, and Greenland and Robins's. Both hold for many small strata too.
        row |= as_columns("adjusted_odds_ratio", log_interval(odds_ratio, StratifiedTable(tables).logodds_pooled_se))
        row |= as_columns("adjusted_impact_ratio", log_interval(impact_ratio, _log_risk_ratio_error(tables, n1, n0)))

        # Cochran, Mantel and Haenszel's test that there is no gap.
        n = n1 + n0
        pooled_rate = (n1 * p1 + n0 * p0) / n
        excess = marginal_effect[0] * np.sum(n1 * n0 / n)
        null_variance = np.sum(n1 * n0 * pooled_rate * (1 - pooled_rate) / (n - 1)) * design_effect
        row["pooled_p_value"] = scipy.special.chdtrc(1, excess**2 / null_variance)

        # Breslow and Day's test that the strata have one odds ratio.
        testable = np.minimum(n1, n0) * np.minimum(pooled_rate, 1 - pooled_rate) >= LEAST_EXPECTED
        statistic = StratifiedTable(tables[..., testable]).test_equal_odds().statistic if testable.sum() > 1 else np.nan
    row["homogeneity_p_value"] = scipy.special.chdtrc(testable.sum() - 1, statistic / design_effect)
    return row


def _log_risk_ratio_error(tables: Array, n1: Array, n0: Array) -> float:
    """Greenland and Robins's standard error, from `tables` (2, 2, strata) whose rows add up to `n1` and `n0`."""
    a = tables[0, 0]
    c = tables[1, 0]
    n = n1 + n0
    numerator = np.sum((n1 * n0 * (a + c) - a * c * n) / n**2)
    return np.sqrt(numerator / ((a @ (n0 / n)) * (c @ (n1 / n))))
