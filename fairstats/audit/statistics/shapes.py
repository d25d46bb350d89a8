"""Gaps between whole distributions: at some percentiles, and at the score where they are furthest apart.

Both rest on the error of a group's share of rows below a score. For independent rows that is binomial, and weights
enter by the sandwich. Clusters multiply it by the design effect of just such a share, which `ShareErrors` holds.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from fairstats.audit.statistics.distribution import Distribution, PairedRanks
from fairstats.audit.statistics.intervals import Interval, error_of_difference
from fairstats.audit.statistics.means import Means
from fairstats.core.arrays import Array, ratio

# The columns of the table of groups, and the share of a group that lies below each one's percentile.
PERCENTILES = {"q10_diff": 0.1, "q50_diff": 0.5, "q90_diff": 0.9}


@dataclass(frozen=True, eq=False)
class ShareErrors:
    """What clusters do to each group's share of rows below one of its percentiles.

    Attributes
    ----------
    effect : by how much they multiply its variance
    correlation : of its error with the reference's
    df : of its variance. It is infinite without clusters, and NaN with only one
    """

    effect: Array
    correlation: Array
    df: Array

    @classmethod
    def of(cls, below: Sequence[Means], share: float, groups: int, reference: int) -> ShareErrors:
        """`below` has the groups' clustered shares below a few fixed scores, and is empty without clusters.

        Each group takes the score that comes nearest to having `share` of it below.
        """
        if not below:
            return cls(np.ones(groups), np.zeros(groups), np.full(groups, np.inf))
        log_odds = scipy.special.logit(np.clip([shares.mean for shares in below], 1e-9, 1 - 1e-9))
        nearest = np.abs(log_odds - scipy.special.logit(share)).argmin(axis=0)
        reference_share = below[nearest[reference]][np.array([reference])]
        effect = np.choose(nearest, [shares.effect for shares in below])
        correlation = np.choose(nearest, [shares.correlation(reference_share) for shares in below])
        clusters = below[0].units
        df = np.where(clusters > 1 + 1e-9, np.maximum(clusters - 1, 1), np.nan)
        return cls(effect * ratio(clusters, clusters - 1), correlation, df)

    def stretch(self, alpha: float) -> Array:
        """What to multiply each standard error by: for the effect, and for Student's quantile over the normal one."""
        student = scipy.special.stdtrit(np.minimum(self.df, 1e9), alpha / 2)
        return np.asarray(np.sqrt(self.effect) * student / scipy.special.ndtri(alpha / 2))


def percentile_gaps(
    groups: Sequence[Distribution], reference: int, share: float, errors: ShareErrors, alpha: float
) -> Interval:
    """Each group's quantile less the reference's.

    A quantile's own interval is Woodruff's: the scores at the two ends of an interval for the share below it. Two of
    those are combined as Newcombe combines those of rates, so no density is estimated, and skewness is kept.
    """
    standard_errors = np.array([scores.error_of_share(share) for scores in groups]) * errors.stretch(alpha)
    margins = -scipy.special.ndtri(alpha / 2) * standard_errors
    has_rows_beyond = margins < min(share, 1 - share)
    shares = share + np.outer(np.where(has_rows_beyond, margins, 0.0), [0, -1, 1])
    quantiles, low, high = np.array([scores.quantile(ends) for scores, ends in zip(groups, shares, strict=True)]).T

    unit = max(scores.unit for scores in groups)  # the distances are squared
    below = np.where(has_rows_beyond, quantiles - low, np.nan) / unit
    above = np.where(has_rows_beyond, high - quantiles, np.nan) / unit
    gap = quantiles - quantiles[reference]
    gap_low = gap - unit * error_of_difference(below, above[reference], errors.correlation)
    gap_high = gap + unit * error_of_difference(above, below[reference], errors.correlation)
    return gap, gap_low, gap_high


def furthest_apart(ranks: PairedRanks) -> tuple[float, float]:
    """The group's and the reference's shares below the score at which those differ most.

    The group's is furthest ahead at one of its own scores, and furthest behind just short of one.
    """
    group_shares = ranks.group.shares
    ahead = group_shares[1:] - ranks.share_through
    behind = ranks.share_below - group_shares[:-1]
    most_ahead = ahead.argmax()
    most_behind = behind.argmax()
    if ahead[most_ahead] >= behind[most_behind]:
        return group_shares[most_ahead + 1], ranks.share_through[most_ahead]
    return group_shares[most_behind], ranks.share_below[most_behind]


def kolmogorov_smirnov(
    shares: Array, sizes: Array, reference: int, errors: ShareErrors, alpha: float
) -> tuple[Interval, Array]:
    """The KS distances, and the ones that chance alone would pass with probability `alpha`.

    `shares` (2, groups) are those that are `furthest_apart`, and `sizes` the groups' effective numbers of rows.

    A sample's distance is a maximum, and so too large on average. The lower end takes off all that chance could give,
    and can be wrong only if the truth is near 0. The upper end is that of a gap between two shares, and can be wrong
    only if it is not. So each end has the whole of `alpha`.
    """
    distance = np.abs(shares[0] - shares[1])
    scales = errors.stretch(alpha) / np.sqrt(sizes)
    chance = scipy.special.kolmogi(alpha) * error_of_difference(scales, scales[reference], errors.correlation)

    # One row is added on either side, as by Agresti and Caffo, so that a share of 0 or 1 has an error too.
    both_sizes = np.array([sizes, np.full(len(sizes), sizes[reference])])
    shrunk = (shares * both_sizes + 1) / (both_sizes + 2)
    group_sd, reference_sd = np.sqrt(shrunk * (1 - shrunk))
    standard_error = error_of_difference(group_sd * scales, reference_sd * scales[reference], errors.correlation)
    low = np.maximum(distance - chance, 0)
    high = np.minimum(distance - scipy.special.ndtri(alpha) * standard_error, 1)
    return (distance, low, np.maximum(high, distance)), np.minimum(chance, 1)
