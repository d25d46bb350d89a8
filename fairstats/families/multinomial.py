"""Classes with no order. Each has a score, and a row's chances are proportional to their exponentials."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.core.parts import Data
from fairstats.data.columns import Label
from fairstats.families.base import FAMILIES, Family
from fairstats.families.links import Link


@FAMILIES.register
@dataclass(frozen=True)
class Multinomial(Family):
    """The response is a class's position, and `linear` is (rows, classes).

    A row's scores add up to 0, so that no class is a baseline, and a CoD pools them all.
    """

    classes: int = 3

    kind = "multinomial"
    title = "multinomial regression"
    link = Link()
    predicts = "probabilities"
    score_name = "centred linear predictors"
    ratio = "odds"
    response = "classes"
    simple = False
    likelihood = "multinomial"

    @property
    def outputs(self) -> int:  # type: ignore[override]
        return self.classes

    def with_labels(self, labels: Sequence[Label]) -> Self:
        return replace(self, classes=len(labels))

    @property
    def contrasts(self) -> Array:
        """(classes - 1, classes): orthonormal rows that each add up to 0. They take free scores to the classes'."""
        return np.asarray(scipy.linalg.helmert(self.classes))

    def mean(self, linear: Array) -> Array:
        """(rows, classes): the chances, which are the softmax of the scores."""
        odds = np.exp(linear - linear.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    chances = mean

    def slopes(self, linear: Array) -> Array:
        chances = self.mean(linear)
        return np.asarray(chances[:, :, None] * (np.eye(self.classes) - chances[:, None]))

    def deviance(self, y: Array, linear: Array) -> Array:
        shifted = linear - linear.max(axis=1, keepdims=True)  # so that no exponential overflows
        observed_class = np.rint(y).astype(int)
        log_total = np.log(np.exp(shifted).sum(axis=1))
        return np.asarray(2 * (log_total - shifted[np.arange(len(y)), observed_class]))

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        """The first derivatives (rows, classes), and the chances p. Minus the second derivatives are diag(p) - pp'."""
        chances = self.mean(linear)
        indicators = np.rint(y)[:, None] == np.arange(self.classes)
        return indicators - chances, chances

    def saturated(self, y: Array, precision: Array | float = 1.0) -> Array:
        return np.zeros(len(y))

    def to_data(self) -> Data:
        return {"kind": self.kind, "classes": self.classes}

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        return cls(data["classes"])
