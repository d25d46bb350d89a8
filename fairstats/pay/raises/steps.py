"""Raises as a payroll can pay them: none below a minimum, and each a multiple of a round sum."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array

# An amount that is short of a step by this share of it is so by the computer's rounding alone.
ROUNDING = 1e-9


@dataclass(frozen=True)
class RaiseSteps:
    """The raises that can be paid are 0, and the multiples of `round_to` from the `minimum` on. Either may be 0."""

    minimum: float = 0.0
    round_to: float = 0.0

    @property
    def are_free(self) -> bool:
        return not (self.minimum or self.round_to)

    @property
    def least(self) -> float:
        """The smallest that is not 0."""
        if not self.round_to:
            return self.minimum
        return self.round_to * math.ceil(self.minimum / self.round_to - ROUNDING)

    def below(self, amounts: Array) -> Array:
        """The largest that can be paid, up to each amount."""
        if self.round_to:
            amounts = self.round_to * np.floor(amounts / self.round_to + ROUNDING)
        return np.where(amounts >= self.least * (1 - ROUNDING), np.maximum(amounts, self.least), 0.0)

    def above(self, amounts: Array) -> Array:
        """The smallest that can be paid, from each amount on."""
        if self.round_to:
            amounts = self.round_to * np.ceil(amounts / self.round_to - ROUNDING)
        return np.where(amounts > 0, np.maximum(amounts, self.least), 0.0)
