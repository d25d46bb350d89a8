"""Logistic regression."""

import numpy as np

from fairstats.core.arrays import Array
from fairstats.families.base import FAMILIES, Family
from fairstats.families.links import Logit

EPSILON = np.finfo(float).eps


@FAMILIES.register
class Binomial(Family):
    kind, title, link = "binomial", "logistic regression", Logit()
    support = "must be 0 or 1, True or False, or two labels"
    outcomes, predicts = (0, 1), "probabilities"

    def valid(self, y: Array) -> Array:
        return (y == 0) | (y == 1)

    def deviance(self, y: Array, linear: Array) -> Array:
        return 2 * np.logaddexp(0, np.where(y > 0, -linear, linear))

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        mean = self.mean(linear)
        inside = np.clip(mean, EPSILON, 1 - EPSILON)
        return y - mean, inside * (1 - inside)

    def rising(self, y: Array) -> Array:
        return 2 * y - 1

    def saturated(self, y: Array) -> Array:
        return np.zeros(len(y))
