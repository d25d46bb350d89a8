"""Link functions, which take a mean to the linear predictor."""

from typing import ClassVar

import numpy as np
import scipy

from fairstats.core.arrays import Array

# The change in a logarithm that multiplies by a thousand.
THOUSANDFOLD = np.log(1000)


class Link:
    """The identity, which other links override. `name` is statsmodels' name for the link, in lower case."""

    name: ClassVar[str] = "identity"

    def inverse(self, linear: Array) -> Array:
        """The mean that each linear predictor gives."""
        return linear

    def slope(self, linear: Array) -> Array:
        """The derivative of `inverse`."""
        return np.ones(np.shape(linear))

    def of(self, mean: float) -> float | None:
        """The linear predictor that gives this mean, found from `inverse` alone. None if there is none."""

        def excess(linear: float) -> Array:
            return self.inverse(np.array(linear)) - mean

        # The bracket widens until it holds the mean.
        for reach in 4.0 ** np.arange(0, 500, 2):
            low, high = self.inverse(np.array([-reach, reach]))
            if low < mean < high:
                return float(scipy.optimize.bisect(excess, -reach, reach, xtol=1e-300, maxiter=3000))
        return None

    def of_each(self, means: Array) -> Array:
        """The link itself, for means that a model gave."""
        return means

    def pooled(self, offset: Array) -> Array:
        """Offsets on the scale on which `intercept` wants them averaged."""
        return offset

    def intercept(self, mean: float, offset: float) -> float:
        """The intercept of the constant fit, or one near it, from the response's mean and the `pooled` offsets'."""
        return mean - offset

    def responsive(self, intercept: float) -> tuple[float, float]:
        """How far below and above `intercept` the linear predictor can go before the mean all but stops changing."""
        return -np.inf, np.inf


class Logit(Link):
    """The log of the odds."""

    name = "logit"

    def inverse(self, linear: Array) -> Array:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-linear))

    def slope(self, linear: Array) -> Array:
        return self.inverse(linear) * self.inverse(-linear)

    def of_each(self, means: Array) -> Array:
        return np.asarray(scipy.special.logit(means))

    def intercept(self, mean: float, offset: float) -> float:
        return float(np.log(mean / (1 - mean)) - offset)

    def responsive(self, intercept: float) -> tuple[float, float]:
        """To within a thousandth of 0 or 1, and at least a thousandfold change in the odds."""
        return -THOUSANDFOLD - max(intercept, 0), THOUSANDFOLD - min(intercept, 0)


class Log(Link):
    """The log of the mean."""

    name = "log"

    def inverse(self, linear: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(linear)

    def slope(self, linear: Array) -> Array:
        return self.inverse(linear)

    def of_each(self, means: Array) -> Array:
        return np.log(means)

    def pooled(self, offset: Array) -> Array:
        return np.exp(offset)

    def intercept(self, mean: float, offset: float) -> float:
        return float(np.log(mean / offset))

    def responsive(self, intercept: float) -> tuple[float, float]:
        """Down to a thousandth of the typical mean."""
        return -THOUSANDFOLD, np.inf
