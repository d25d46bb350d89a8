"""Poisson regression."""

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.families.base import FAMILIES, Family
from fairstats.families.links import Log


@FAMILIES.register
class Poisson(Family):
    """Counts or rates, whose variance is their mean."""

    kind = "poisson"
    title = "Poisson regression"
    link = Log()
    support = "must not be negative"
    predicts = "expected counts"
    ratio = "rate"
    by_rate = True

    def valid(self, y: Array) -> Array:
        return y >= 0

    def deviance(self, y: Array, linear: Array) -> Array:
        log_y = np.log(np.where(y > 0, y, 1.0))  # y log y is 0 at 0
        return 2 * (y * (log_y - linear - 1) + self.mean(linear))

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        mean = self.mean(linear)
        return y - mean, mean

    def recession_signs(self, y: Array) -> Array:
        return np.where(y > 0, 0.0, -1.0)

    def saturated(self, y: Array, precision: Array | float = 1.0) -> Array:
        count = y * precision
        return scipy.special.xlogy(count, count) - count - scipy.special.gammaln(count + 1)
