"""Complementary log-log regression: the chance that an event with a constant hazard happens at least once."""

from __future__ import annotations

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.families.base import FAMILIES
from fairstats.families.binomial import EPSILON, Binomial
from fairstats.families.links import THOUSANDFOLD, Link


def _hazard(linear: Array) -> Array:
    """exp(linear), kept positive and finite."""
    return np.exp(np.clip(linear, -700, 700))


class LogLog(Link):
    """The complementary log-log link, log(-log(1 - p))."""

    name = "cloglog"

    def inverse(self, linear: Array) -> Array:
        return -np.expm1(-_hazard(linear))

    def of_each(self, means: Array) -> Array:
        return np.asarray(np.log(-np.log1p(-means)))

    def slope(self, linear: Array) -> Array:
        return np.exp(linear - _hazard(linear))

    def intercept(self, mean: float, offset: float) -> float:
        return float(np.log(-np.log1p(-mean)) - offset)

    def responsive(self, intercept: float) -> tuple[float, float]:
        """To within a thousandth of 0 or 1."""
        return -THOUSANDFOLD - max(intercept, 0), np.log(THOUSANDFOLD) - min(intercept, 0)


@FAMILIES.register
class ComplementaryLogLog(Binomial):
    """The chance of a success is 1 - exp(-hazard), and the linear predictor is the log of the hazard."""

    kind = "cloglog"
    title = "complementary log-log regression"
    link = LogLog()
    ratio = "hazard"

    def log_chance(self, happened: Array | bool, linear: Array) -> Array:
        hazard = _hazard(linear)
        return np.where(happened, np.log(-np.expm1(-hazard)), -hazard)

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        hazard = _hazard(linear)
        # A success's log chance has the derivative hazard / (exp(hazard) - 1), and a failure's has -hazard.
        success_slope = 1 / scipy.special.exprel(hazard)
        slope = y * success_slope - (1 - y) * hazard
        information = y * success_slope * (success_slope + hazard - 1) + (1 - y) * hazard
        return slope, np.maximum(information, EPSILON)
