"""Positive amounts whose spread grows with their mean, such as the cost of a claim."""

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.families.base import FAMILIES, Family
from fairstats.families.links import Log


@FAMILIES.register
class Gamma(Family):
    """The variance is proportional to the square of the mean."""

    kind = "gamma"
    title = "gamma regression"
    link = Log()
    support = "must be above zero"
    ratio = "rate"
    dispersed = True

    def valid(self, y: Array) -> Array:
        return y > 0

    def deviance(self, y: Array, linear: Array) -> Array:
        y_over_mean = y * self.mean(-linear)
        return 2 * (y_over_mean - 1 - np.log(y) + linear)

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        y_over_mean = y * self.mean(-linear)
        return y_over_mean - 1, y_over_mean

    def saturated(self, y: Array, precision: Array | float = 1.0) -> Array:
        return np.asarray(precision * (np.log(precision) - 1) - scipy.special.gammaln(precision) - np.log(y))
