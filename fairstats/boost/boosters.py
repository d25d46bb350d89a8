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

# From one booster's scores to what the bounds add to the log-likelihood's two derivatives.
Push = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The boosters after some round: what each one's trees were multiplied by, and the rows' scores out of fold and on
    average.

    The average covaries with the response as one booster does, but has less noise. So the response's slope on it is
    steeper, by the ratio of their variances, which is `stretch`.
    """

    round: int
    scales: list[Array]
    out_of_fold: Array
    average: Array
    stretch: float
    deviance: float


class Boosters:
    """They share one binned copy of the rows, in which a booster's own fold has no weight.

    LightGBM so keeps every row's score up to date, and no round needs a prediction. `scores` (folds, rows) start at
    `start`, and are for one unit of the exposure, whose logarithm is `exposure`.
    """

    def __init__(
        self,
        dataset: Any,
        settings: Mapping[str, Any],
        family: Family,
        *,
        y: Array,
        weights: Array | None,
        folds: Array,
        start: Array | float,
        exposure: Array | None,
    ) -> None:
        self.family, self.y, self.weights, self.start, self.exposure = family, y, weights, start, exposure
        self.each = [lightgbm().Booster(dict(settings), dataset) for _ in range(FOLDS)]
        self.masks = [
            ((folds != fold) * (1.0 if weights is None else weights)).astype(np.float32) for fold in range(FOLDS)
        ]
        self.own, self.scores = folds * len(y) + np.arange(len(y)), np.zeros((FOLDS, len(y))) + start
        # LightGBM's thresholds on gains and curvatures are absolute, so the response's units are taken out.
        first, second = family.derivatives(y, self._whole(self.scores[0]))
        self.unit = float(first.std() or 1.0) if family.least_squares else 1.0
        self.curvature = float(second.mean()) if family.outcomes is None else 1.0
        self.read: list[list[Tree]] = [[] for _ in range(FOLDS)]
        self.rounds, self.scales, self.base = 0, [np.empty(0)] * FOLDS, np.broadcast_to(start, self.scores.shape)

    def _whole(self, scores: Array) -> Array:
        return scores if self.exposure is None else scores + self.exposure

    def shrink(self, factor: float) -> None:
        """Multiply every tree so far by this. LightGBM's own sums stay as they are, and `base` makes up for that."""
        self.base = self.base + (factor - 1) * (self.scores - self.start)
        self.scores[:] = self.start + factor * (self.scores - self.start)
        self.scales = [its * factor for its in self.scales]

    def grow(self, push: Push | None) -> None:
        for fold, (booster, scores, mask) in enumerate(zip(self.each, self.scores, self.masks, strict=True)):
            first, second = self.family.derivatives(self.y, self._whole(scores))
            if push is not None:
                pull, stiffness = push(scores)
                first, second = first + pull, second + stiffness
            gradient = np.multiply(first, mask * np.float32(-1 / (self.unit * self.curvature)), dtype=np.float32)
            hessian = np.multiply(second, mask * np.float32(1 / self.curvature), dtype=np.float32)
            booster.update(fobj=lambda *_, found=(gradient, hessian): found)

            def read(trees: Array, _: Any, fold: int = fold) -> tuple[str, float, bool]:
                np.add(trees if self.unit == 1 else trees * self.unit, self.base[fold], out=self.scores[fold])
                return "", 0.0, False

            booster.eval_train(read)
            self.scales[fold] = np.r_[self.scales[fold], np.ones(booster.current_iteration() - len(self.scales[fold]))]
        self.rounds += 1

    def out_of_fold(self) -> Array:
        return self.scores.take(self.own)

    def deviance(self, scores: Array) -> float:
        return float(np.average(self.family.deviance(self.y, self._whole(scores)), weights=self.weights))

    def balance(self, scores: Array) -> float:
        """What must be added to the scores for the predictions to add up to the responses.

        The likelihood does not see to that under Tweedie's or the gamma family, and a price must. For probabilities it
        does, and this is 0.
        """
        if self.family.outcomes is not None:
            return 0.0
        link = self.family.link
        return link.intercept(
            *(float(np.average(each, weights=self.weights)) for each in (self.y, link.pooled(self._whole(scores))))
        )

    def noise(self, scores: Array) -> tuple[float, float]:
        """The root mean square of the log-likelihood's first derivative, and the mean of minus its second."""
        first, second = self.family.derivatives(self.y, self._whole(scores))
        return float(np.sqrt(np.average(first**2, weights=self.weights))), float(
            np.average(second, weights=self.weights)
        )

    def snapshot(self, out_of_fold: Array, deviance: float) -> Snapshot:
        average, some = self.scores.mean(axis=0), slice(None, None, len(self.y) // SAMPLE + 1)
        stretch = float(ratio(self.scores[:, some].var(), average[some].var(), 1.0)) or 1.0
        return Snapshot(self.rounds, list(self.scales), out_of_fold, average, stretch, deviance)

    def forest(self, at: Snapshot) -> Forest:
        """The average of the four, as they were then."""
        for booster, read, scales in zip(self.each, self.read, at.scales, strict=True):
            if (more := len(scales) - len(read)) > 0:
                read += read_trees(booster.model_to_string(more, len(read)))
        trees = [tree for read, scales in zip(self.read, at.scales, strict=True) for tree in read[: len(scales)]]
        return Forest.of(trees, np.concatenate(at.scales) * self.unit / FOLDS)
