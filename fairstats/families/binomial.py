"""Logistic regression, of an event or of the share of some trials that succeed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.core.parts import Data
from fairstats.families.base import FAMILIES, Family
from fairstats.families.links import Link, Logit

EPSILON = np.finfo(float).eps


@FAMILIES.register
@dataclass(frozen=True)
class Binomial(Family):
    """With `trials` the response is a proportion, and each row's weight includes its number of trials."""

    trials: bool = False

    kind, title = "binomial", "logistic regression"
    link: ClassVar[Link] = Logit()
    support = "must be 0 or 1, True or False, or two labels; or be cbind(successes, failures), with neither negative"
    predicts, statsmodels = "probabilities", "binomial"
    ratio: ClassVar[str | None] = "odds"

    @property
    def response(self) -> str:  # type: ignore[override]
        return "proportion" if self.trials else "event"

    def with_trials(self) -> Self:
        return replace(self, trials=True)

    def valid(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1) if self.trials else (y == 0) | (y == 1)

    def log_chance(self, happened: Array | bool, linear: Array) -> Array:
        """Of a success, or else of a failure."""
        against = np.where(happened, -linear, linear)
        return -np.maximum(against, 0) - np.log1p(np.exp(-np.abs(against)))

    def deviance(self, y: Array, linear: Array) -> Array:
        if not self.trials:
            return -2 * self.log_chance(y > 0, linear)
        fitted = y * self.log_chance(True, linear) + (1 - y) * self.log_chance(False, linear)
        return -2 * (scipy.special.entr(y) + scipy.special.entr(1 - y) + fitted)

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        mean = self.mean(linear)
        inside = np.clip(mean, EPSILON, 1 - EPSILON)
        return y - mean, inside * (1 - inside)

    def variance(self, linear: Array) -> Array:
        return np.exp(self.log_chance(True, linear) + self.log_chance(False, linear))

    def rising(self, y: Array) -> Array:
        return (y == 1) * 1.0 - (y == 0)

    def saturated(self, y: Array, precision: Array | float = 1.0) -> Array:
        if not self.trials:
            return np.zeros(len(y))
        ways = -np.log1p(precision) - scipy.special.betaln(precision * y + 1, precision * (1 - y) + 1)
        return np.asarray(ways - precision * (scipy.special.entr(y) + scipy.special.entr(1 - y)))

    def to_data(self) -> Data:
        return {"kind": self.kind, "trials": self.trials}

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        return cls(data.get("trials", False))
