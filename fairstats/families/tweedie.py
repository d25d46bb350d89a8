"""Amounts that are often zero and otherwise positive, such as a policy's total claims."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fairstats.core.arrays import Array
from fairstats.core.parts import Data
from fairstats.errors import check_number
from fairstats.families.base import FAMILIES, Family
from fairstats.families.links import Log


@FAMILIES.register
@dataclass(frozen=True)
class Tweedie(Family):
    """The variance is proportional to the mean to this `power`.

    A total over twice the exposure is the sum of two like totals, so it has twice the variance. That makes the exposure
    the weight of the rate. As an offset it would give short rows too much say.
    """

    power: float = 1.5

    kind = "tweedie"
    title = "Tweedie regression"
    link = Log()
    support = "must not be negative"
    ratio = "rate"
    dispersed = True
    always_by_rate = True

    def __post_init__(self) -> None:
        check_number("Tweedie's var_power", self.power, 1, 2, strict=True)

    @property
    def name(self) -> str:
        return f"{self.kind}, with a power of {self.power:g}"

    @classmethod
    def like(cls, family: Any) -> Self:
        return cls(family.var_power)

    def facts(self) -> list[tuple[str, str]]:
        return [("Variance power", f"{self.power:g}")]

    def valid(self, y: Array) -> Array:
        return y >= 0

    def deviance(self, y: Array, linear: Array) -> Array:
        """With a = 1 - power and b = 2 - power, the log-likelihood is y mean^a / a - mean^b / b."""
        a = 1 - self.power
        b = 2 - self.power
        return 2 * (y**b / (a * b) - y * self.mean(a * linear) / a + self.mean(b * linear) / b)

    def derivatives(self, y: Array, linear: Array) -> tuple[Array, Array]:
        a = 1 - self.power
        b = 2 - self.power
        # The response and its mean, each times mean^a.
        observed = y * self.mean(a * linear)
        expected = self.mean(b * linear)
        return observed - expected, b * expected - a * observed

    def recession_signs(self, y: Array) -> Array:
        return np.where(y > 0, 0.0, -1.0)

    def to_data(self) -> Data:
        return {"kind": self.kind, "power": self.power}

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        return cls(data["power"])
