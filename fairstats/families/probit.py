"""Probit regression: an event whose chance is the normal distribution function of the score."""

from __future__ import annotations

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.families.base import FAMILIES
from fairstats.families.binomial import EPSILON, Binomial
from fairstats.families.links import Link

# The chance here is a thousandth.
TAIL = 3.09


class NormalQuantile(Link):
    """The probit link, whose inverse is the normal distribution function Φ."""

    name = "probit"

    def inverse(self, linear: Array) -> Array:
        return np.asarray(scipy.special.ndtr(linear))

    def of_each(self, means: Array) -> Array:
        return np.asarray(scipy.special.ndtri(means))

    def slope(self, linear: Array) -> Array:
        return np.exp(-(linear**2) / 2) / np.sqrt(2 * np.pi)

    def intercept(self, mean: float, offset: float) -> float:
        return float(scipy.special.ndtri(mean) - offset)

    def responsive(self, intercept: float) -> tuple[float, float]:
        return -TAIL - max(intercept, 0), TAIL - min(intercept, 0)


def _log_cdf_derivatives(linear: Array) -> tuple[Array, Array]:
    """The first derivative of log Φ, which is the inverse Mills ratio φ / Φ, and minus its second."""
    inverse_mills = np.sqrt(2 / np.pi) / scipy.special.erfcx(-linear / np.sqrt(2))
    return inverse_mills, np.clip(inverse_mills * (inverse_mills + linear), EPSILON, 1.0)


@FAMILIES.register
class Probit(Binomial):
    """The chance of a success is Φ(linear), and that of a failure Φ(-linear)."""

    kind = "probit"
    title = "probit regression"
    link = NormalQuantile()
    ratio = None

    def log_chance(self, happened: Array | bool, linear: Array) -> Array:
        return np.asarray(scipy.special.log_ndtr(np.where(happened, linear, -linear)))

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        if not self.trials:
            sign = 2 * y - 1
            slope, information = _log_cdf_derivatives(sign * linear)
            return sign * slope, information
        success_slope, success_information = _log_cdf_derivatives(linear)
        failure_slope, failure_information = _log_cdf_derivatives(-linear)
        slope = y * success_slope - (1 - y) * failure_slope
        information = y * success_information + (1 - y) * failure_information
        return slope, information
