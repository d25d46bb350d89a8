"""A model's figures with each row's influence on them. Two models' influences subtract, for a paired interval."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from fairstats.audit.statistics.ranking import Ranking
from fairstats.core.arrays import Array
from fairstats.groups.cutoffs import RankedScores
from fairstats.inference.sandwich import Meat


@dataclass(frozen=True, eq=False)
class LinearisedStatistic:
    """To first order, its sampling error is the sum of the rows' `influence`."""

    value: float
    influence: Array

    @classmethod
    def mean(cls, values: Array, weights: Array) -> LinearisedStatistic:
        """A row of no weight may have any value."""
        if not (total := weights.sum()):
            return cls(np.nan, np.full(len(weights), np.nan))
        values = np.where(weights != 0, values, 0.0)
        mean = float(weights @ values / total)
        return cls(mean, weights * (values - mean) / total)

    def __sub__(self, other: LinearisedStatistic) -> LinearisedStatistic:
        return LinearisedStatistic(self.value - other.value, self.influence - other.influence)

    def __truediv__(self, other: LinearisedStatistic) -> LinearisedStatistic:
        quotient = self.value / (other.value or np.nan)
        return LinearisedStatistic(quotient, (self.influence - quotient * other.influence) / (other.value or np.nan))

    def interval(self, clusters: Array | None, level: float) -> tuple[float, float]:
        meat = Meat.of(self.influence[:, None], ways=[] if clusters is None else [clusters])
        (standard_error,) = meat.standard_errors(meat.factor(rank=1))
        half = scipy.special.stdtrit(meat.df(rank=1), (1 + level) / 2) * standard_error
        return self.value - half, self.value + half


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
        window = max(min(0.3 * len(weights) ** -0.2, share, 1 - share), weights.max())
        low, high = ranked.quantiles(np.clip([1 - share - window, 1 - share + window], 0, 1))
        tied = cutoff.tied(goodness)
        # A split tie gives and takes every place at the cutoff, so no other row is near it.
        near = weights * (tied if tied.any() else (low <= goodness) & (goodness <= high))
        return cls(cutoff.favours(goodness).astype(float), weights, near / near.sum(), tied)

    def _at_fixed_share(self, figure: LinearisedStatistic, effect: Array) -> LinearisedStatistic:
        """Choosing a row changes the figure by its `effect` times its weight, and displaces a row at the cutoff."""
        displaced = LinearisedStatistic.mean(self.chosen, self.weights).influence
        return LinearisedStatistic(figure.value, figure.influence - displaced * (self.near @ effect))

    def rate(self, members: Array) -> LinearisedStatistic:
        return self._at_fixed_share(
            LinearisedStatistic.mean(self.chosen, self.weights * members), members / (self.weights @ members)
        )

    def outcome(self, y: Array) -> LinearisedStatistic:
        """Its mean among the chosen, where it is known."""
        known = ~np.isnan(y)
        mean = LinearisedStatistic.mean(y, weights := self.weights * self.chosen * known)
        return self._at_fixed_share(mean, np.where(known, y - mean.value, 0.0) / (weights.sum() or np.nan))


def separation(goodness: Array, good: Array, weights: Array) -> dict[str, LinearisedStatistic]:
    """How far the good rows' scores lie above the others'. The AUC's influence is DeLong's."""
    kept = weights > 0
    ranking = Ranking.of(goodness[kept], good[kept], weights[kept])
    wins = LinearisedStatistic.mean(ranking.others.placement(goodness), weights * good)
    losses = LinearisedStatistic.mean(ranking.events.placement(goodness), weights * ~good)
    auc = LinearisedStatistic(wins.value, wins.influence - losses.influence)
    cuts = np.unique(goodness[kept])
    above = [1 - each.share_through(cuts) for each in (ranking.events, ranking.others)]
    passes = goodness > cuts[np.argmax(above[0] - above[1])]
    ks = LinearisedStatistic.mean(passes, weights * good) - LinearisedStatistic.mean(passes, weights * ~good)
    return {"auc": auc, "gini": LinearisedStatistic(2 * auc.value - 1, 2 * auc.influence), "ks": ks}


def errors(predicted: Array, y: Array, weights: Array, binary: bool) -> dict[str, LinearisedStatistic]:
    """The usual loss, and calibration: the mean error, and the slope of the outcome's regression on the prediction."""
    y = np.nan_to_num(y)
    if binary:
        loss = {
            "log_loss": LinearisedStatistic.mean(
                -np.log(np.maximum(np.where(y > 0, predicted, 1 - predicted), 1e-15)), weights
            )
        }
    else:
        square = LinearisedStatistic.mean((predicted - y) ** 2, weights)
        loss = {"rmse": LinearisedStatistic(root := np.sqrt(square.value), square.influence / (2 * root or 1.0))}
    x, y_centred = (each - np.average(each, weights=weights) for each in (predicted, y))
    slope = LinearisedStatistic.mean(x * y_centred, weights) / LinearisedStatistic.mean(x**2, weights)
    return {**loss, "bias": LinearisedStatistic.mean(predicted - y, weights), "calibration_slope": slope}
