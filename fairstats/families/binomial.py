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


def _entropy(y: Array) -> Array:
    """Of one trial that succeeds with the chance y. It is minus the log-likelihood of a perfect fit."""
    return np.asarray(scipy.special.entr(y) + scipy.special.entr(1 - y))


@FAMILIES.register
@dataclass(frozen=True)
class Binomial(Family):
    """With `trials` the response is a proportion, and each row's weight includes its number of trials."""

    trials: bool = False

    kind = "binomial"
    title = "logistic regression"
    link: ClassVar[Link] = Logit()
    support = "must be 0 or 1, True or False, or two labels; or be cbind(successes, failures), with neither negative"
    predicts = "probabilities"
    statsmodels = "binomial"
    ratio: ClassVar[str | None] = "odds"

    @property
    def response(self) -> str:  # type: ignore[override]
        return "proportion" if self.trials else "event"

    def with_trials(self) -> Self:
        return replace(self, trials=True)

    def valid(self, y: Array) -> Array:
        return (y >= 0) & (y <= 1) if self.trials else (y == 0) | (y == 1)

    def log_chance(self, happened: Array | bool, linear: Array) -> Array:
        """The log of the chance of a success where one `happened`, and else of a failure. It cannot overflow."""
        log_odds_against = np.where(happened, -linear, linear)
        return -np.maximum(log_odds_against, 0) - np.log1p(np.exp(-np.abs(log_odds_against)))

    def deviance(self, y: Array, linear: Array) -> Array:
        if not self.trials:
            return -2 * self.log_chance(y > 0, linear)
        log_likelihood = y * self.log_chance(True, linear) + (1 - y) * self.log_chance(False, linear)
        return -2 * (_entropy(y) + log_likelihood)

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        mean = self.mean(linear)
        clipped = np.clip(mean, EPSILON, 1 - EPSILON)  # so that no row's information is 0
        return y - mean, clipped * (1 - clipped)

    def variance(self, linear: Array) -> Array:
        """p (1 - p), by logarithms, which keep their digits where p is near 1."""
        return np.exp(self.log_chance(True, linear) + self.log_chance(False, linear))

    def recession_signs(self, y: Array) -> Array:
        return (y == 1).astype(float) - (y == 0)

    def saturated(self, y: Array, precision: Array | float = 1.0) -> Array:
        if not self.trials:
            return np.zeros(len(y))
        successes = precision * y
        failures = precision * (1 - y)
        log_binomial_coefficient = -np.log1p(precision) - scipy.special.betaln(successes + 1, failures + 1)
        return np.asarray(log_binomial_coefficient - precision * _entropy(y))

    def to_data(self) -> Data:
        return {"kind": self.kind, "trials": self.trials}

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        return cls(data.get("trials", False))
