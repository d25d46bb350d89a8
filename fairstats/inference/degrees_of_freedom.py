"""Degrees of freedom for robust standard errors that rest on few rows or few clusters.

"Few rows or clusters" in the manual's methods page derives them. A unit is a row, or a cluster if there are any.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from fairstats.core.arrays import Array, ratio
from fairstats.inference.combinations import MOST_UNSEEN
from fairstats.inference.sandwich import FULL_LEVERAGE, LEVERAGE_POWERS, inflation

# With more degrees of freedom than this a regression uses the normal distribution. A 5% test then rejects at most 7%
# of the time.
ENOUGH = {"row": 15, "cluster": 30}
# A cluster with less than this share of a coefficient's variance is taken to have that share as its leverage.
HEAVY = 0.02
# By default, a residual that shows less than a tenth of its row's error is no guide to it.
MOST_LEVERAGE = 0.9

# For each heavy cluster, by its position, the coefficients for which it is heavy.
HeavyClusters = dict[int, Array]


def may_have_few(leverage: float, unit: str) -> bool:
    """No unit has more than its leverage of any coefficient's variance, so a small one rules out few."""
    return leverage * (ENOUGH[unit] + 10) > 1


@dataclass(frozen=True, eq=False)
class VarianceSums:
    """Sums over the units, for each coefficient, if the errors are independent and alike.

    Attributes
    ----------
    truth : its variance
    mean, half_variance : of the estimate of that
    unseen : the part of the truth that comes from units which are fitted all but exactly
    """

    truth: Array
    mean: Array
    half_variance: Array
    unseen: Array

    @classmethod
    def of(cls, parts: Array, leverage: Array, cov_type: str, copies: Array | None = None) -> VarianceSums:
        """`parts` (units, coefficients) are each unit's part of each variance."""
        copies = np.ones(len(parts)) if copies is None else copies
        estimated = parts * inflation(leverage, cov_type)
        visible = np.maximum(1 - leverage, 0)
        is_hidden = leverage > (FULL_LEVERAGE if cov_type in LEVERAGE_POWERS else MOST_LEVERAGE)
        return cls(
            truth=copies @ parts,
            mean=copies @ (estimated * visible),
            half_variance=copies @ (estimated**2 * visible),
            unseen=copies @ (parts * is_hidden),
        )

    @classmethod
    def of_clusters(
        cls, parts: Array, leverages_of: Callable[[HeavyClusters], dict[int, Array]], cov_type: str
    ) -> VarianceSums:
        """A cluster's leverage on a coefficient is c'Hc / c'c, where c is the coefficient's weight on each of its rows.

        That is dear, so `leverages_of` is asked for it only where the cluster is heavy.
        """
        leverage = ratio(parts, parts.sum(axis=0), 0.0)
        is_heavy = leverage > HEAVY
        heavy = {int(cluster): np.flatnonzero(is_heavy[cluster]) for cluster in np.flatnonzero(is_heavy.any(axis=1))}
        if heavy:
            for cluster, exact in leverages_of(heavy).items():
                leverage[cluster, heavy[cluster]] = exact
        return cls.of(parts, leverage, cov_type)

    def __add__(self, other: VarianceSums) -> VarianceSums:
        return VarianceSums(
            self.truth + other.truth,
            self.mean + other.mean,
            self.half_variance + other.half_variance,
            self.unseen + other.unseen,
        )

    def df(self, factor: float, enough: float = np.inf) -> Array:
        """Satterthwaite's, lowered so that a 95% interval also makes up for the variance's bias.

        They are for estimates that are multiplied by `factor`. They are infinite where there are `enough`, and NaN
        where too much of the variance is unseen.
        """
        satterthwaite = np.clip(ratio(self.mean**2, self.half_variance, np.inf), 1.0, 1e4)
        bias = np.clip(factor * ratio(self.mean, self.truth, 1.0), 0.01, 1.0)
        critical_value = scipy.special.stdtrit(satterthwaite, 0.975) / np.sqrt(bias)
        df = scipy.special.stdtridf(0.975, critical_value)
        return np.where(self.unseen > MOST_UNSEEN * self.truth, np.nan, np.where(df < enough, df, np.inf))
