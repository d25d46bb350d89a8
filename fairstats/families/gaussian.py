"""Least squares."""

import numpy as np

from fairstats.core.arrays import Array
from fairstats.families.base import FAMILIES, Family
from fairstats.families.links import Link


@FAMILIES.register
class Gaussian(Family):
    """The deviance is the squared error."""

    kind = "gaussian"
    title = "least squares"
    link = Link()
    least_squares = True
    dispersed = True
    predicts = "scores"
    score_name = "prediction"
    error_name = "rmse"
    error_label = "RMSE"
    error_power = 0.5
    cov_type = "HC1"
    likelihood = "least_squares"

    def deviance(self, y: Array, linear: Array) -> Array:
        return (y - linear) ** 2

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        return y - linear, np.ones(len(y))
