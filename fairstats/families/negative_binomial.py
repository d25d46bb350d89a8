"""Counts that vary more than Poisson counts do. The variance is the mean plus alpha times its square."""

from __future__ import annotations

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

LEAST_ALPHA, MOST_COUNT = 1e-7, 10_000_000


@FAMILIES.register
@dataclass(frozen=True)
class NegativeBinomial(NuisanceFamily):
    """Its shape is log alpha, unless alpha is `fixed`.

    An estimated alpha needs a deviance that compares across alphas, so that is measured from the perfect Poisson fit.
    """

    alpha: float = 0.5
    fixed: bool = False

    kind, title, link, statsmodels = "negative_binomial", "negative binomial regression", Log(), "negativebinomial"
    support, predicts, ratio = f"must be whole numbers from 0 to {MOST_COUNT:,}", "expected counts", "rate"

    def __post_init__(self) -> None:
        check_number("The negative binomial's alpha", self.alpha, 0, strict=True)

    @classmethod
    def like(cls, family: Any) -> Self:
        return cls(float(family.alpha), fixed=True)

    @property
    def shape(self) -> Array:
        return np.log([] if self.fixed else [self.alpha])

    def moved(self, step: Array) -> Self:
        return replace(self, alpha=max(self.alpha * float(np.exp(np.clip(step[0], -3, 3))), LEAST_ALPHA))

    def facts(self) -> list[tuple[str, str]]:
        how = "as given" if self.fixed else "estimated; deviances are measured from a perfect Poisson fit"
        return [("Dispersion (alpha)", f"{self.alpha:.4g}, {how}")]

    def cautions(self) -> list[str]:
        poisson = "The counts vary no more than Poisson counts would, so alpha is 0, and this is the Poisson fit."
        return [poisson] if self.alpha <= LEAST_ALPHA else []

    def valid(self, y: Array) -> Array:
        return (y >= 0) & (y <= MOST_COUNT) & (y == np.round(y))

    def _below(self, y: Array, term: Any) -> Array:
        """The sum of a function of j alpha, for j from 0 to y - 1. Gamma functions lose a small alpha's digits."""
        counts = np.rint(y).astype(int)
        return np.asarray(np.r_[0.0, np.cumsum(term(self.alpha * np.arange(counts.max(initial=0))))][counts])

    def _log_likelihood(self, y: Array, linear: Array) -> Array:
        """Without the term in y factorial."""
        return self._below(y, np.log1p) + y * linear - (y + 1 / self.alpha) * np.log1p(self.alpha * self.mean(linear))

    def _perfect(self, y: Array) -> Array:
        if self.fixed:
            return (
                self._below(y, np.log1p) + scipy.special.xlogy(y, y) - (y + 1 / self.alpha) * np.log1p(self.alpha * y)
            )
        return np.asarray(scipy.special.xlogy(y, y) - y)

    def deviance(self, y: Array, linear: Array) -> Array:
        return 2 * (self._perfect(y) - self._log_likelihood(y, linear))

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        spread = 1 + self.alpha * (mean := self.mean(linear))
        return (y - mean) / spread, mean * (1 + self.alpha * y) / spread**2

    def shape_derivatives(self, y: Array, linear: Array, weights: Array) -> tuple[Array, Array, Array]:
        x = self.alpha * (mean := self.mean(linear))
        share = x / (1 + x)
        excess = (np.log1p(x) - share) / self.alpha
        first = self._below(y, lambda at: at / (1 + at)) + excess - y * share
        second = excess - share**2 / self.alpha + y * share / (1 + x) - self._below(y, lambda at: at / (1 + at) ** 2)
        return first[:, None], ((y - mean) * share / (1 + x))[:, None], np.array([[weights @ second]])

    def residuals(self, kind: str, y: Array, linear: Array) -> Array:
        return NuisanceFamily.residuals(replace(self, fixed=True), kind, y, linear)

    def rising(self, y: Array) -> Array:
        return Poisson().rising(y)

    def saturated(self, y: Array, precision: Array | float = 1.0) -> Array:
        return np.asarray(self._perfect(y) - scipy.special.gammaln(y + 1))

    def to_data(self) -> Data:
        return {"kind": self.kind, "alpha": self.alpha, "fixed": self.fixed}

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        return cls(data["alpha"], data["fixed"])
