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
    name = "probit"

    def inverse(self, linear: Array) -> Array:
        return np.asarray(scipy.special.ndtr(linear))

    def slope(self, linear: Array) -> Array:
        return np.exp(-(linear**2) / 2) / np.sqrt(2 * np.pi)

    def intercept(self, mean: float, offset: float) -> float:
        return float(scipy.special.ndtri(mean) - offset)

    def responsive(self, intercept: float) -> tuple[float, float]:
        return -TAIL - max(intercept, 0), TAIL - min(intercept, 0)


def _mills(linear: Array) -> tuple[Array, Array]:
    """The first derivative of log Φ, and minus its second."""
    ratio = np.sqrt(2 / np.pi) / scipy.special.erfcx(-linear / np.sqrt(2))
    return ratio, np.clip(ratio * (ratio + linear), EPSILON, 1.0)


@FAMILIES.register
class Probit(Binomial):
    kind, title, link, ratio = "probit", "probit regression", NormalQuantile(), None

    def log_chance(self, happened: Array | bool, linear: Array) -> Array:
        return np.asarray(scipy.special.log_ndtr(np.where(happened, linear, -linear)))

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        if not self.trials:
            slope, information = _mills((sign := 2 * y - 1) * linear)
            return sign * slope, information
        (up, bend_up), (down, bend_down) = _mills(linear), _mills(-linear)
        return y * up - (1 - y) * down, y * bend_up + (1 - y) * bend_down
