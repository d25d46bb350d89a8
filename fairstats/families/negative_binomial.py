"""Counts that vary more than Poisson counts do. The variance is the mean plus alpha times its square."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.core.parts import Data
from fairstats.errors import check_number
from fairstats.families.base import FAMILIES, NuisanceFamily
from fairstats.families.links import Log
from fairstats.families.poisson import Poisson

# An alpha this small counts as 0, which is the Poisson.
LEAST_ALPHA = 1e-7
# The likelihood has a term for each whole number below the largest count.
MOST_COUNT = 10_000_000


@FAMILIES.register
@dataclass(frozen=True)
class NegativeBinomial(NuisanceFamily):
    """Its shape is log alpha, unless alpha is `fixed`.

    An estimated alpha needs a deviance that compares across alphas, so that is measured from the perfect Poisson fit.
    """

    alpha: float = 0.5
    fixed: bool = False

    kind = "negative_binomial"
    title = "negative binomial regression"
    link = Log()
    statsmodels = "negativebinomial"
    support = f"must be whole numbers from 0 to {MOST_COUNT:,}"
    predicts = "expected counts"
    ratio = "rate"

    def __post_init__(self) -> None:
        check_number("The negative binomial's alpha", self.alpha, 0, strict=True)

    @classmethod
    def like(cls, family: Any) -> Self:
        return cls(float(family.alpha), fixed=True)

    @property
    def shape(self) -> Array:
        return np.log([] if self.fixed else [self.alpha])

    def moved(self, step: Array) -> Self:
        factor = float(np.exp(np.clip(step[0], -3, 3)))
        return replace(self, alpha=max(self.alpha * factor, LEAST_ALPHA))

    def facts(self) -> list[tuple[str, str]]:
        how = "as given" if self.fixed else "estimated; deviances are measured from a perfect Poisson fit"
        return [("Dispersion (alpha)", f"{self.alpha:.4g}, {how}")]

    def cautions(self) -> list[str]:
        if self.alpha > LEAST_ALPHA:
            return []
        return ["The counts vary no more than Poisson counts would, so alpha is 0, and this is the Poisson fit."]

    def valid(self, y: Array) -> Array:
        return (y >= 0) & (y <= MOST_COUNT) & (y == np.round(y))

    def _sum_below(self, y: Array, term: Callable[[Array], Array]) -> Array:
        """The sum of term(j alpha), for j from 0 to y - 1. Gamma functions would lose a small alpha's digits."""
        counts = np.rint(y).astype(int)
        terms = term(self.alpha * np.arange(counts.max(initial=0)))
        partial_sums = np.r_[0.0, np.cumsum(terms)]
        return np.asarray(partial_sums[counts])

    def _log_likelihood(self, y: Array, linear: Array) -> Array:
        """Σ log(1 + j alpha) + y log(mean) - (y + 1 / alpha) log(1 + alpha mean). It leaves out the term in y!."""
        log_spread = np.log1p(self.alpha * self.mean(linear))
        return self._sum_below(y, np.log1p) + y * linear - (y + 1 / self.alpha) * log_spread

    def _perfect_log_likelihood(self, y: Array) -> Array:
        """The same where the mean is y. Unless alpha is fixed, it is the Poisson's."""
        if not self.fixed:
            return np.asarray(scipy.special.xlogy(y, y) - y)
        log_spread = np.log1p(self.alpha * y)
        return self._sum_below(y, np.log1p) + scipy.special.xlogy(y, y) - (y + 1 / self.alpha) * log_spread

    def deviance(self, y: Array, linear: Array) -> Array:
        return 2 * (self._perfect_log_likelihood(y) - self._log_likelihood(y, linear))

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        mean = self.mean(linear)
        spread = 1 + self.alpha * mean  # the variance over the mean
        return (y - mean) / spread, mean * (1 + self.alpha * y) / spread**2

    def shape_derivatives(self, y: Array, linear: Array, weights: Array) -> tuple[Array, Array, Array]:
        """In log alpha. With x = alpha mean, the derivative of log(1 + x) in that is x / (1 + x)."""
        mean = self.mean(linear)
        x = self.alpha * mean
        share = x / (1 + x)
        # The derivative of -log(1 + x) / alpha.
        excess = (np.log1p(x) - share) / self.alpha
        # The first two derivatives of Σ log(1 + j alpha).
        slope_of_sum = self._sum_below(y, lambda j_alpha: j_alpha / (1 + j_alpha))
        curvature_of_sum = self._sum_below(y, lambda j_alpha: j_alpha / (1 + j_alpha) ** 2)

        first = slope_of_sum + excess - y * share
        cross = (y - mean) * share / (1 + x)
        second = excess - share**2 / self.alpha + y * share / (1 + x) - curvature_of_sum
        return first[:, None], cross[:, None], np.array([[weights @ second]])

    def residuals(self, kind: str, y: Array, linear: Array) -> Array:
        """As if alpha were fixed, so that a row which is fitted perfectly has a deviance residual of 0."""
        return NuisanceFamily.residuals(replace(self, fixed=True), kind, y, linear)

    def recession_signs(self, y: Array) -> Array:
        return Poisson().recession_signs(y)

    def saturated(self, y: Array, precision: Array | float = 1.0) -> Array:
        return np.asarray(self._perfect_log_likelihood(y) - scipy.special.gammaln(y + 1))

    def to_data(self) -> Data:
        return {"kind": self.kind, "alpha": self.alpha, "fixed": self.fixed}

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        return cls(data["alpha"], data["fixed"])
