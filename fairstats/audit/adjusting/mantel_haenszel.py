"""A group against its reference within strata, pooled by Mantel and Haenszel's weights."""

from __future__ import annotations

import numpy as np
import scipy

from fairstats.audit.statistics.means import Means
from fairstats.core.arrays import ratio
from fairstats.inference.sandwich import Meat

# Breslow and Day's test needs strata in which every cell is expected to have this many rows.
LEAST_EXPECTED = 1.0


def difference(group: Means, reference: Means, alpha: float) -> tuple[tuple[float, float, float], float]:
    """The pooled difference in means with its interval, and the factor by which weights and clusters raise its
    variance.

    Both have an entry for each stratum, and rows in all of them. The estimate is the group's coefficient in a
    regression with an effect for each stratum, and the variance is that regression's sandwich.
    """
    total, strata, rows = (
        group.weight + reference.weight,
        len(group.weight),
        int(group.count.sum() + reference.count.sum()),
    )
    shares = group.weight * reference.weight / total
    shares = shares / shares.sum()
    gap = float(shares @ (group.mean - reference.mean))
    level = (group.sums[2] + reference.sums[2] - gap * group.weight) / total
    plain, weighted, by_cluster = 0.0, 0.0, 0.0
    for side, fitted, sign in ((group, level + gap, 1), (reference, level, -1)):
        (squares, first, second), each = side.sums[4:], shares / side.weight
        plain += float(shares**2 @ ((side.within_variance + (side.mean - fitted) ** 2) / side.count))
        weighted += float(each**2 @ np.maximum(second - 2 * fitted * first + fitted**2 * squares, 0))
        if side.clustering is not None:
            by_cluster = by_cluster + sign * (each @ side.clustering.totals - (each * fitted) @ side.clustering.weights)
    meat = Meat(rows, np.array([[weighted]]))
    variance = weighted
    nested = 0
    if group.clustering is not None and reference.clustering is not None:
        both = group.clustering.weights + reference.clustering.weights
        meat = Meat.of_clusters([np.asarray(by_cluster)[both.sum(axis=0) > 0, None]], rows)
        variance = meat.products.item() * meat.factor(rank=1)
        # A stratum's effect costs a degree of freedom unless the stratum lies within one cluster.
        nested = int(((both > 0).sum(axis=1) == 1).sum())
    df = meat.df(rank=strata + 1)
    half = scipy.special.stdtrit(df, 1 - alpha / 2) * meat.standard_errors(meat.factor(strata + 1, nested)).item()
    few = (scipy.special.stdtrit(df, 0.975) / scipy.special.ndtri(0.975)) ** 2 if group.clustering else 1.0
    return (gap, gap - half, gap + half), float(ratio(variance, plain, 1.0) * few)


def rates(group: Means, reference: Means, alpha: float) -> dict[str, float]:
    """The pooled odds ratio, impact ratio and difference in rates, and the tests of no gap and of agreement."""
    from statsmodels.stats.contingency_tables import StratifiedTable

    effect, (n1, n0), z = (
        difference(group, reference, alpha),
        (group.count, reference.count),
        -scipy.special.ndtri(alpha / 2),
    )
    (p1, p0), weights = np.clip([group.mean, reference.mean], 0, 1), 1 / (1 / group.weight + 1 / reference.weight)
    table, n = np.array([[n1 * p1, n1 * (1 - p1)], [n0 * p0, n0 * (1 - p0)]]), n1 + n0
    found = dict(zip(("marginal_effect", "marginal_effect_low", "marginal_effect_high"), effect[0], strict=True))
    with np.errstate(all="ignore"):  # nobody or everybody is favoured
        odds, impact = weights @ (p1 * (1 - p0)) / (weights @ (p0 * (1 - p1))), weights @ p1 / (weights @ p0)
        (a, _), (c, _) = table
        # Robins, Breslow and Greenland's variance, and Greenland and Robins's. Both hold for many small strata too.
        errors = {
            "adjusted_odds_ratio": (odds, StratifiedTable(table).logodds_pooled_se),
            "adjusted_impact_ratio": (
                impact,
                np.sqrt(np.sum((n1 * n0 * (a + c) - a * c * n) / n**2) / ((a @ (n0 / n)) * (c @ (n1 / n)))),
            ),
        }
        for name, (value, se) in errors.items():
            stretch = np.exp(z * se * np.sqrt(effect[1]))
            found |= {name: value, f"{name}_low": value / stretch, f"{name}_high": value * stretch}
        favoured = (a + c) / n
        chance = np.sum(n1 * n0 * favoured * (1 - favoured) / (n - 1)) * effect[1]
        found["pooled_p_value"] = scipy.special.chdtrc(1, (effect[0][0] * np.sum(n1 * n0 / n)) ** 2 / chance)
        full = np.minimum(n1, n0) * np.minimum(favoured, 1 - favoured) >= LEAST_EXPECTED
        agree = StratifiedTable(table[..., full]).test_equal_odds().statistic if full.sum() > 1 else np.nan
    return found | {"homogeneity_p_value": scipy.special.chdtrc(full.sum() - 1, agree / effect[1])}
