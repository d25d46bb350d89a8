"""Ordered labels, by proportional odds: a row is at or below a level with the chance logistic(threshold - score).

Let F be the logistic function, and a and b the thresholds above and below a row's level, each less its score. The
level's chance is F(a) - F(b), which is F(a) F(-b) (1 - exp(b - a)). The product loses no digits to cancellation, and
its last factor depends only on the level's width, a - b. So the log-likelihood is a sum of three terms:

    log F(a) + log F(-b) + log(1 - exp(-width)).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.core.parts import Data
from fairstats.data.columns import Label
from fairstats.families.base import FAMILIES, NuisanceFamily
from fairstats.families.links import Link

# Stands for the infinite threshold at either end.
FAR = 1e4


@FAMILIES.register
@dataclass(frozen=True)
class Ordinal(NuisanceFamily):
    """The response is a level's position. The first of the `thresholds` is 0, as the score has an intercept.

    Its mean is the expected position.
    """

    thresholds: tuple[float, ...] = (0.0, 1.0)

    kind = "ordinal"
    title = "ordinal regression"
    link = Link()
    predicts = "expected levels"
    ratio = "odds"
    response = "ordered"

    def with_labels(self, labels: Sequence[Label]) -> Self:
        return replace(self, thresholds=tuple(float(position) for position in range(len(labels) - 1)))

    @property
    def shape(self) -> Array:
        """The thresholds after the first."""
        return np.array(self.thresholds[1:])

    def moved(self, step: Array) -> Self:
        """The step is shortened until no gap between thresholds shrinks to under a tenth."""
        gaps = np.diff(self.thresholds)
        shrinkage = np.maximum(-np.diff(np.r_[0.0, step]), 1e-300)
        step_length = min(1.0, float((0.9 * gaps / shrinkage).min()))
        shape = self.shape + step_length * step
        return replace(self, thresholds=(0.0, *shape.tolist()))

    @property
    def _edges(self) -> Array:
        """The thresholds, with the infinite ones. Level j lies between edges j and j + 1."""
        return np.array([-FAR, *self.thresholds, FAR])

    def _intervals(self, y: Array, linear: Array) -> tuple[Array, Array, Array]:
        """Each row's level, and its a and b: the upper and the lower threshold, less its score."""
        level = np.rint(y).astype(int)
        edges = self._edges
        return level, edges[level + 1] - linear, edges[level] - linear

    def _tails(self, y: Array, linear: Array) -> tuple[Array, Array, Array]:
        """Each row's level, and its chances of a level above that, F(-a), and of one below, F(b)."""
        level, upper, lower = self._intervals(y, linear)
        return level, scipy.special.expit(-upper), scipy.special.expit(lower)

    def chances(self, linear: Array) -> Array:
        """(rows, levels): each row's chance of each level."""
        at_or_below = scipy.special.expit(np.array(self.thresholds) - linear[:, None])
        return np.diff(at_or_below, prepend=0.0, append=1.0)

    def mean(self, linear: Array) -> Array:
        """The expected position, which is the sum of the chances of being above each threshold."""
        return np.asarray(sum(scipy.special.expit(linear - threshold) for threshold in self.thresholds))

    def deviance(self, y: Array, linear: Array) -> Array:
        level, upper, lower = self._intervals(y, linear)
        width_terms = np.log(-np.expm1(-np.diff(self._edges)))
        return -2 * (scipy.special.log_expit(upper) + scipy.special.log_expit(-lower) + width_terms[level])

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        _, above, below = self._tails(y, linear)
        information = above * (1 - above) + below * (1 - below)
        return below - above, np.maximum(information, 1e-16)

    def shape_derivatives(self, y: Array, linear: Array, weights: Array) -> tuple[Array, Array, Array]:
        """A row has derivatives in the two edges of its level only.

        The width's term has the derivative g = 1 / (exp(width) - 1), and the second derivative -g (1 + g).
        """
        level, above, below = self._tails(y, linear)
        n_edges = len(self.thresholds) + 2
        rows = np.arange(len(y))
        width_slopes = 1 / np.expm1(np.minimum(np.diff(self._edges), 700))  # past 700 it would overflow

        first = np.zeros((len(y), n_edges))
        first[rows, level + 1] = above + width_slopes[level]
        first[rows, level] = -below - width_slopes[level]

        cross = np.zeros((len(y), n_edges))
        cross[rows, level + 1] = -above * (1 - above)
        cross[rows, level] = -below * (1 - below)

        # The first two terms depend on an edge less the score, so their curvature in that edge is minus `cross`.
        from_tails = np.diag(-weights @ cross)
        edges_to_widths = np.diff(np.eye(n_edges), axis=0)
        width_curvatures = np.bincount(level, weights, n_edges - 1) * width_slopes * (1 + width_slopes)
        second = from_tails + (edges_to_widths.T * width_curvatures) @ edges_to_widths

        free = slice(2, -1)  # neither the infinite edges, nor the threshold that is fixed at 0
        return first[:, free], cross[:, free], second[free, free]

    def variance(self, linear: Array) -> Array:
        positions = np.arange(len(self.thresholds) + 1)
        return np.asarray(self.chances(linear) @ positions**2 - self.mean(linear) ** 2)

    def recession_signs(self, y: Array) -> Array:
        is_highest = y == len(self.thresholds)
        is_lowest = y == 0
        return is_highest.astype(float) - is_lowest

    def saturated(self, y: Array, precision: Array | float = 1.0) -> Array:
        return np.zeros(len(y))

    def to_data(self) -> Data:
        return {"kind": self.kind, "thresholds": self.thresholds}

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        thresholds = data["thresholds"]
        if len(thresholds) < 2 or not (np.diff(thresholds) > 0).all():
            raise ValueError("the thresholds must rise")
        return cls(tuple(thresholds))
