"""Complementary log-log regression: the chance that an event with a constant hazard happens at least once."""

from __future__ import annotations

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.families.base import FAMILIES
from fairstats.families.binomial import EPSILON, Binomial
from fairstats.families.links import THOUSANDFOLD, Link


def _hazard(linear: Array) -> Array:
    return np.exp(np.clip(linear, -700, 700))


class LogLog(Link):
    name = "cloglog"

    def inverse(self, linear: Array) -> Array:
        return -np.expm1(-_hazard(linear))

    def slope(self, linear: Array) -> Array:
        return np.exp(linear - _hazard(linear))

    def intercept(self, mean: float, offset: float) -> float:
        return float(np.log(-np.log1p(-mean)) - offset)

    def responsive(self, intercept: float) -> tuple[float, float]:
        return -THOUSANDFOLD - max(intercept, 0), np.log(THOUSANDFOLD) - min(intercept, 0)


@FAMILIES.register
class ComplementaryLogLog(Binomial):
    kind, title, link, ratio = "cloglog", "complementary log-log regression", LogLog(), "hazard"

    def log_chance(self, happened: Array | bool, linear: Array) -> Array:
        hazard = _hazard(linear)
        return np.where(happened, np.log(-np.expm1(-hazard)), -hazard)

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        hazard = _hazard(linear)
        up = 1 / scipy.special.exprel(hazard)
        return y * up - (1 - y) * hazard, np.maximum(y * up * (up + hazard - 1) + (1 - y) * hazard, EPSILON)
