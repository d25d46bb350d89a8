"""A model's figures with each row's influence on them. Two models' influences subtract, for a paired interval."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy

from fairstats.audit.statistics.ranking import Ranking
from fairstats.core.arrays import Array
from fairstats.groups.cutoffs import RankedScores
from fairstats.inference.degrees_of_freedom import ENOUGH, VarianceSums
from fairstats.inference.sandwich import Meat, sum_by_unit


@dataclass(frozen=True, eq=False)
class LinearisedStatistic:
    """To first order, its sampling error is the sum of the rows' `influence`.

    For each of the means that it is made of, `shares` has the rows' shares in that mean.
    """

    value: float
    influence: Array
    shares: tuple[Array, ...] = ()

    @classmethod
    def mean(cls, values: Array, weights: Array) -> LinearisedStatistic:
        """A row of no weight may have any value."""
        total = weights.sum()
        if not total:
            return cls(np.nan, np.full(len(weights), np.nan))
        values = np.where(weights != 0, values, 0.0)
        mean = float(weights @ values / total)
        return cls(mean, weights * (values - mean) / total, (weights / total,))

    def __sub__(self, other: LinearisedStatistic) -> LinearisedStatistic:
        return LinearisedStatistic(
            self.value - other.value, self.influence - other.influence, self.shares + other.shares
        )

    def __truediv__(self, other: LinearisedStatistic) -> LinearisedStatistic:
        """By the delta method. NaN if the divisor is 0."""
        divisor = other.value or np.nan
        quotient = self.value / divisor
        influence = (self.influence - quotient * other.influence) / divisor
        return LinearisedStatistic(quotient, influence, self.shares + other.shares)

    def interval(self, clusters: Array | None, level: float) -> tuple[float, float]:
        """Student's interval, with the sandwich's standard error and the degrees of freedom of its scantiest mean.

        There is none if a mean rests on one row or cluster, whose spread cannot be seen.
        """
        meat = Meat.of(self.influence[:, None], ways=[] if clusters is None else [clusters])
        factor = meat.factor(rank=1)
        (standard_error,) = meat.standard_errors(factor)
        df = np.min([meat.df(rank=1), *(_df_of_mean(shares, clusters, factor) for shares in self.shares)])
        margin = scipy.special.stdtrit(df, (1 + level) / 2) * standard_error
        return self.value - margin, self.value + margin


def _df_of_mean(shares: Array, clusters: Array | None, factor: float) -> float:
    """As for a regression's coefficient. A unit's leverage on a mean is its share in it."""
    by_unit = np.c_[shares**2, shares]
    if clusters is not None:
        by_unit = sum_by_unit(by_unit, clusters)
    sums = VarianceSums.of(by_unit[:, :1], by_unit[:, 1:], "HC1")
    return float(sums.df(factor, ENOUGH["row" if clusters is None else "cluster"])[0])


@dataclass(frozen=True, eq=False)
class Selection:
    """The best rows, up to a share of the weight.

    Attributes
    ----------
    chosen : each row's share of a favourable decision, which is 0 or 1 unless it is in a tie that is split
    near : weights, adding up to 1, of the rows that rank around the cutoff
    tied : the rows in such a tie
    """

    chosen: Array
    weights: Array
    near: Array
    tied: Array

    @classmethod
    def of(cls, goodness: Array, weights: Array, share: float) -> Selection:
        """The `weights` add up to 1."""
        ranked = RankedScores.of(goodness, weights)
        cutoff = ranked.splitting_ties(share, high=True)
        tied = cutoff.tied(goodness)
        if tied.any():
            # A split tie gives and takes every place at the cutoff, so no other row is near it.
            is_near = tied
        else:
            # The window narrows as n^(-1/5), as a kernel's bandwidth does, but has room for the heaviest row.
            window = max(min(0.3 * len(weights) ** -0.2, share, 1 - share), weights.max())
            low, high = ranked.quantiles(np.clip([1 - share - window, 1 - share + window], 0, 1))
            is_near = (low <= goodness) & (goodness <= high)
        near = weights * is_near
        return cls(cutoff.favours(goodness).astype(float), weights, near / near.sum(), tied)

    def _at_fixed_share(self, figure: LinearisedStatistic, effect: Array) -> LinearisedStatistic:
        """Choosing a row changes the figure by its `effect` times its weight, and displaces a row at the cutoff."""
        displaced = LinearisedStatistic.mean(self.chosen, self.weights).influence
        return replace(figure, influence=figure.influence - displaced * (self.near @ effect))

    def rate(self, members: Array) -> LinearisedStatistic:
        """The share of a group's `members` who are chosen."""
        rate = LinearisedStatistic.mean(self.chosen, self.weights * members)
        return self._at_fixed_share(rate, members / (self.weights @ members))

    def outcome(self, y: Array) -> LinearisedStatistic:
        """Its mean among the chosen, where it is known."""
        known = ~np.isnan(y)
        weights = self.weights * self.chosen * known
        mean = LinearisedStatistic.mean(y, weights)
        effect = np.where(known, y - mean.value, 0.0) / (weights.sum() or np.nan)
        return self._at_fixed_share(mean, effect)


def separation(goodness: Array, good: Array, weights: Array) -> dict[str, LinearisedStatistic]:
    """How far the good rows' scores lie above the others'. The AUC's influence is DeLong's."""
    kept = weights > 0
    ranking = Ranking.of(goodness[kept], good[kept], weights[kept])
    good_weights = weights * good
    bad_weights = weights * ~good

    wins = LinearisedStatistic.mean(ranking.others.placement(goodness), good_weights)
    losses = LinearisedStatistic.mean(ranking.events.placement(goodness), bad_weights)
    auc = replace(wins - losses, value=wins.value)
    gini = LinearisedStatistic(2 * auc.value - 1, 2 * auc.influence, auc.shares)

    # Kolmogorov and Smirnov's statistic is the difference in pass rates at the cut where that is largest.
    cuts = np.unique(goodness[kept])
    good_above = 1 - ranking.events.share_through(cuts)
    bad_above = 1 - ranking.others.share_through(cuts)
    passes = goodness > cuts[np.argmax(good_above - bad_above)]
    ks = LinearisedStatistic.mean(passes, good_weights) - LinearisedStatistic.mean(passes, bad_weights)
    return {"auc": auc, "gini": gini, "ks": ks}


def errors(predicted: Array, y: Array, weights: Array, binary: bool) -> dict[str, LinearisedStatistic]:
    """The usual loss, and calibration: the mean error, and the slope of the outcome's regression on the prediction."""
    y = np.nan_to_num(y)
    loss = {"log_loss": _log_loss(predicted, y, weights)} if binary else {"rmse": _rmse(predicted, y, weights)}
    bias = LinearisedStatistic.mean(predicted - y, weights)
    return {**loss, "bias": bias, "calibration_slope": _slope(predicted, y, weights)}


def _log_loss(predicted: Array, y: Array, weights: Array) -> LinearisedStatistic:
    likelihood = np.where(y > 0, predicted, 1 - predicted)
    return LinearisedStatistic.mean(-np.log(np.maximum(likelihood, 1e-15)), weights)


def _rmse(predicted: Array, y: Array, weights: Array) -> LinearisedStatistic:
    mean_square = LinearisedStatistic.mean((predicted - y) ** 2, weights)
    rmse = np.sqrt(mean_square.value)
    return LinearisedStatistic(rmse, mean_square.influence / (2 * rmse or 1.0), mean_square.shares)


def _slope(x: Array, y: Array, weights: Array) -> LinearisedStatistic:
    """Of the least-squares line of y on x."""
    x_centred = x - np.average(x, weights=weights)
    y_centred = y - np.average(y, weights=weights)
    covariance = LinearisedStatistic.mean(x_centred * y_centred, weights)
    return covariance / LinearisedStatistic.mean(x_centred**2, weights)
