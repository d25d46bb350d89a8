"""Four boosters grown in step. Each learns from three of four folds, so every row has a score that never saw it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairstats.boost.forest import Forest, Tree, lightgbm, read_trees
from fairstats.core.arrays import Array, ratio
from fairstats.families.base import Family

FOLDS = 4
# So many rows are enough for a quantile or a variance that is wanted in every round.
SAMPLE = 20_000
# Under bounds, a split must gain this many times what one of pure noise does on average. Otherwise the trees would
# learn by heart which training rows are in which group, and decide on those rows far past the limits. The lower
# figures are for when the bounds cannot be met with the one before.
SIGNIFICANT_GAINS = (9.0, 3.0, 1.0)

# From one booster's scores to what the bounds add to the log-likelihood's first derivative, and to minus its second.
Penalty = Callable[[Array], tuple[Array, Array]]


def systematic_sample(n_rows: int) -> slice:
    """At most `SAMPLE` evenly spaced rows."""
    return slice(None, None, n_rows // SAMPLE + 1)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The boosters after some round.

    Attributes
    ----------
    scales : for each booster, what each of its trees was multiplied by
    out_of_fold, average : each row's score from the booster that never saw it, and from all four
    stretch : the variance of one booster's scores over that of the average. The average covaries with the response as
        one booster does, but has less noise. So the response's slope on it is steeper by this ratio.
    deviance : the mean, out of fold
    """

    round: int
    scales: list[Array]
    out_of_fold: Array
    average: Array
    stretch: float
    deviance: float


@dataclass(frozen=True)
class DerivativeSizes:
    """The root mean square of the log-likelihood's first derivative, and the mean of minus its second."""

    noise: float
    curvature: float


class Boosters:
    """A LightGBM booster for each fold. They share one binned copy of the rows, in which a booster's own fold has no
    weight.

    LightGBM so keeps every row's score up to date, and no round needs a prediction. `scores` (folds, rows) start at
    `start`, and are for one unit of the exposure. A row whose `y` is NaN has no loss, and is moved by the bounds alone.
    """

    def __init__(
        self,
        dataset: Any,
        settings: Mapping[str, Any],
        family: Family,
        *,
        y: Array,
        weights: Array | None,
        counts: Array | None,
        folds: Array,
        start: Array | float,
        log_exposure: Array | None,
    ) -> None:
        self.family = family
        self.y = np.nan_to_num(y, nan=float(np.nanmean(y)))
        self.has_outcome = None if not np.isnan(y).any() else ~np.isnan(y)
        self.weights = weights
        self.counts = counts
        self.start = start
        self.log_exposure = log_exposure
        self.rounds = 0
        self.scores = np.zeros((FOLDS, len(y))) + start

        self._boosters = [lightgbm().Booster(dict(settings), dataset) for _ in range(FOLDS)]
        self._significant_gains: tuple[float, ...] = SIGNIFICANT_GAINS
        self.idle_rounds = 0
        self._least_gain = settings.get("min_gain_to_split", 0.0)
        row_weights = 1.0 if weights is None else weights
        self._fold_weights = [((folds != fold) * row_weights).astype(np.float32) for fold in range(FOLDS)]
        # Where each row's score out of fold is, among the flattened scores.
        self._held_out = folds * len(y) + np.arange(len(y))
        # The scores are this plus LightGBM's own sums of its trees.
        self._base = np.broadcast_to(start, self.scores.shape)
        self._scales = [np.empty(0) for _ in range(FOLDS)]
        self._parsed_trees: list[list[Tree]] = [[] for _ in range(FOLDS)]

        # LightGBM's thresholds on gains and curvatures are absolute, so the response's units are taken out.
        first, second = family.derivatives(self.y, self._with_exposure(self.scores[0]))
        self._score_unit = float(first.std() or 1.0) if family.least_squares else 1.0
        self._curvature_unit = float(second.mean()) if family.outcomes is None else 1.0

    def _with_exposure(self, scores: Array) -> Array:
        return scores if self.log_exposure is None else scores + self.log_exposure

    def _mean(self, values: Array) -> float:
        """Over the rows that have an outcome."""
        if self.has_outcome is None:
            return float(np.average(values, weights=self.weights))
        weights = self.has_outcome if self.weights is None else self.has_outcome * self.weights
        return float(np.average(values, weights=weights))

    def _derivatives(self, scores: Array) -> tuple[Array, Array]:
        """The log-likelihood's first, and minus its second."""
        first, second = self.family.derivatives(self.y, self._with_exposure(scores))
        if self.has_outcome is None:
            return first, second
        return first * self.has_outcome, second * self.has_outcome

    def shrink(self, factor: float) -> None:
        """Multiply every tree so far by this. LightGBM's own sums stay as they are, and the base makes up for that."""
        self._base = self._base + (factor - 1) * (self.scores - self.start)
        self.scores[:] = self.start + factor * (self.scores - self.start)
        self._scales = [scales * factor for scales in self._scales]

    def grow(self, penalty: Penalty | None) -> None:
        """One round: each booster adds a tree, which is a Newton step on the penalised log-likelihood."""
        trees_before = sum(map(len, self._scales))
        for fold in range(FOLDS):
            self._add_tree(fold, penalty)
            self._update_scores(fold)
        self.rounds += 1
        most_found_none = sum(map(len, self._scales)) - trees_before < FOLDS / 2
        self.idle_rounds = self.idle_rounds + 1 if most_found_none else 0

    def accept_weaker_splits(self) -> None:
        self._significant_gains = self._significant_gains[1:] or self._significant_gains
        self.idle_rounds = 0

    def _add_tree(self, fold: int, penalty: Penalty | None) -> None:
        scores = self.scores[fold]
        first, second = self._derivatives(scores)
        if penalty is not None:
            pull, stiffness = penalty(scores)
            first = first + pull
            second = second + stiffness

        weights = self._fold_weights[fold]
        gradient_unit = self._score_unit * self._curvature_unit
        gradient = np.multiply(first, weights * np.float32(-1 / gradient_unit), dtype=np.float32)
        hessian = np.multiply(second, weights * np.float32(1 / self._curvature_unit), dtype=np.float32)
        booster = self._boosters[fold]
        if penalty is not None:
            gain_of_noise = float(self._squared_sum(gradient) / hessian.sum())
            least_gain = max(self._significant_gains[0] * gain_of_noise, self._least_gain)
            booster.reset_parameter({"min_gain_to_split": least_gain})
        booster.update(fobj=lambda *_: (gradient, hessian))

        # LightGBM may add no tree, if it finds no split.
        n_added = booster.current_iteration() - len(self._scales[fold])
        self._scales[fold] = np.r_[self._scales[fold], np.ones(n_added)]

    def _squared_sum(self, gradient: Array) -> float:
        """Over people. A row that stands for several has the sum of their gradients."""
        return float(gradient @ (gradient if self.counts is None else gradient / self.counts))

    def _update_scores(self, fold: int) -> None:
        """LightGBM shows its running sums only to a metric, so they are read by one that measures nothing."""

        def metric(sums: Array, _dataset: Any) -> tuple[str, float, bool]:
            if self._score_unit != 1:
                sums = sums * self._score_unit
            np.add(sums, self._base[fold], out=self.scores[fold])
            return "", 0.0, False

        self._boosters[fold].eval_train(metric)

    def out_of_fold(self) -> Array:
        """Each row's score from the booster that never saw it."""
        return self.scores.take(self._held_out)

    def average(self) -> Array:
        """Each row's mean score from all the boosters."""
        return self.scores.mean(axis=0)

    def deviance(self, scores: Array) -> float:
        """The mean over the rows."""
        return self._mean(self.family.deviance(self.y, self._with_exposure(scores)))

    def balancing_shift(self, scores: Array) -> float:
        """What must be added to the scores for the predictions to add up to the responses.

        The likelihood does not see to that under Tweedie's or the gamma family, and a price must. For probabilities it
        does, and this is 0.
        """
        if self.family.outcomes is not None:
            return 0.0
        link = self.family.link
        return link.intercept(self._mean(self.y), self._mean(link.pooled(self._with_exposure(scores))))

    def derivative_sizes(self, scores: Array) -> DerivativeSizes:
        """Over all rows, as the bounds' pull is."""
        first, second = self._derivatives(scores)
        mean_square = np.average(first**2, weights=self.weights)
        return DerivativeSizes(float(np.sqrt(mean_square)), float(np.average(second, weights=self.weights)))

    def snapshot(self, out_of_fold: Array, deviance: float) -> Snapshot:
        """Of the present round, whose scores out of fold and their deviance the caller has already."""
        average = self.average()
        sample = systematic_sample(len(self.y))
        stretch = float(ratio(self.scores[:, sample].var(), average[sample].var(), 1.0)) or 1.0
        return Snapshot(self.rounds, list(self._scales), out_of_fold, average, stretch, deviance)

    def forest(self, snapshot: Snapshot) -> Forest:
        """The average of the four, as they were then."""
        trees = []
        for booster, parsed, scales in zip(self._boosters, self._parsed_trees, snapshot.scales, strict=True):
            n_unparsed = len(scales) - len(parsed)
            if n_unparsed > 0:
                text = booster.model_to_string(num_iteration=n_unparsed, start_iteration=len(parsed))
                parsed.extend(read_trees(text))
            trees += parsed[: len(scales)]
        return Forest.of(trees, np.concatenate(snapshot.scales) * self._score_unit / FOLDS)
