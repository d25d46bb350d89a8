"""Positive amounts whose spread grows with their mean, such as the cost of a claim."""

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.families.base import FAMILIES, Family
from fairstats.families.links import Log


@FAMILIES.register
class Gamma(Family):
    kind, title, link = "gamma", "gamma regression", Log()
    support, ratio, dispersed = "must be above zero", "rate", True

    def valid(self, y: Array) -> Array:
        return y > 0

    def deviance(self, y: Array, linear: Array) -> Array:
        return 2 * (y * self.mean(-linear) - 1 - np.log(y) + linear)

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        relative = y * self.mean(-linear)
        return relative - 1, relative

    def saturated(self, y: Array, precision: Array | float = 1.0) -> Array:
        return np.asarray(precision * (np.log(precision) - 1) - scipy.special.gammaln(precision) - np.log(y))
