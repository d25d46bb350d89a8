"""Ordered labels, by proportional odds: a row is at or below a level with the chance logistic(threshold - score)."""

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

    kind, title, link = "ordinal", "ordinal regression", Link()
    predicts, ratio = "expected levels", "odds"
    response = "ordered"

    def with_labels(self, labels: Sequence[Label]) -> Self:
        return replace(self, thresholds=tuple(map(float, range(len(labels) - 1))))

    @property
    def shape(self) -> Array:
        return np.array(self.thresholds[1:])

    def moved(self, step: Array) -> Self:
        """No gap between thresholds shrinks to under a tenth."""
        gaps, change = np.diff(self.thresholds), np.diff(np.r_[0.0, step])
        share = min(1.0, float((0.9 * gaps / np.maximum(-change, 1e-300)).min()))
        return replace(self, thresholds=(0.0, *(self.shape + share * step).tolist()))

    def _ends(self, y: Array, linear: Array) -> tuple[Array, Array, Array]:
        """Each row's level, and its upper and lower threshold less its score."""
        level, cuts = np.rint(y).astype(int), np.array([-FAR, *self.thresholds, FAR])
        return level, cuts[level + 1] - linear, cuts[level] - linear

    @property
    def _widths(self) -> Array:
        return np.diff([-FAR, *self.thresholds, FAR])

    def chances(self, linear: Array) -> Array:
        """(rows, levels)."""
        return np.diff(scipy.special.expit(np.array(self.thresholds) - linear[:, None]), prepend=0.0, append=1.0)

    def mean(self, linear: Array) -> Array:
        return np.asarray(sum(scipy.special.expit(linear - cut) for cut in self.thresholds))

    def deviance(self, y: Array, linear: Array) -> Array:
        level, upper, lower = self._ends(y, linear)
        return -2 * (
            scipy.special.log_expit(upper) + scipy.special.log_expit(-lower) + np.log(-np.expm1(-self._widths))[level]
        )

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        _, upper, lower = self._ends(y, linear)
        above, below = scipy.special.expit(-upper), scipy.special.expit(lower)
        return below - above, np.maximum(above * (1 - above) + below * (1 - below), 1e-16)

    def shape_derivatives(self, y: Array, linear: Array, weights: Array) -> tuple[Array, Array, Array]:
        (level, upper, lower), size, rows = self._ends(y, linear), len(self.thresholds) + 2, np.arange(len(y))
        above, below, narrow = (
            scipy.special.expit(-upper),
            scipy.special.expit(lower),
            1 / np.expm1(np.minimum(self._widths, 700)),
        )
        first, cross = np.zeros((2, len(y), size))
        first[rows, level + 1], first[rows, level] = above + narrow[level], -below - narrow[level]
        cross[rows, level + 1], cross[rows, level] = -above * (1 - above), -below * (1 - below)
        steps = np.diff(np.eye(size), axis=0)
        second = (
            np.diag(-weights @ cross)
            + (steps.T * (np.bincount(level, weights, size - 1) * narrow * (1 + narrow))) @ steps
        )
        return first[:, 2:-1], cross[:, 2:-1], second[2:-1, 2:-1]

    def variance(self, linear: Array) -> Array:
        return np.asarray(self.chances(linear) @ np.arange(len(self.thresholds) + 1) ** 2 - self.mean(linear) ** 2)

    def rising(self, y: Array) -> Array:
        return (y == len(self.thresholds)) * 1.0 - (y == 0)

    def saturated(self, y: Array, precision: Array | float = 1.0) -> Array:
        return np.zeros(len(y))

    def to_data(self) -> Data:
        return {"kind": self.kind, "thresholds": self.thresholds}

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        if len(data["thresholds"]) < 2 or not (np.diff(data["thresholds"]) > 0).all():
            raise ValueError("the thresholds must rise")
        return cls(tuple(data["thresholds"]))
