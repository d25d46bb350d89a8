"""Least squares."""

import numpy as np

from fairstats.core.arrays import Array
from fairstats.families.base import FAMILIES, Family
from fairstats.families.links import Link


@FAMILIES.register
class Gaussian(Family):
    kind, title, link = "gaussian", "least squares", Link()
    least_squares, dispersed = True, True
    predicts, score_name = "scores", "prediction"
    error_name, error_label, error_power = "rmse", "RMSE", 0.5
    cov_type = "HC1"
    likelihood = "least_squares"

    def deviance(self, y: Array, linear: Array) -> Array:
        return (y - linear) ** 2

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        return y - linear, np.ones(len(y))
