"""A rising, piecewise linear map, which calibrates scores without changing their order."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.families.base import Family

ROWS_PER_PIECE, MOST_PIECES = 1_500, 8
LEAST_SLOPE = 0.05
# A slope that the rows say little about stays near 1, as under a normal prior with this standard deviation.
PRIOR_SD = 0.5


@dataclass(frozen=True, eq=False)
class Monotone:
    """Takes `anchor` to `height`, and has one more of `slopes` than it has `knots`."""

    knots: Array
    slopes: Array
    anchor: float = 0.0
    height: float = 0.0

    @classmethod
    def identity(cls) -> Monotone:
        return cls(np.empty(0), np.ones(1))

    def _lengths(self, scores: Array) -> Array:
        """(rows, pieces): how much of the way from the anchor to each score lies in each piece."""
        low, high = np.r_[-np.inf, self.knots], np.r_[self.knots, np.inf]
        return np.clip(scores[:, None], low, high) - np.clip(self.anchor, low, high)

    def __call__(self, scores: Array) -> Array:
        inner = np.union1d(self.knots, [self.anchor])
        low, high = np.minimum(scores - inner[0], 0), np.maximum(scores - inner[-1], 0)
        within = np.interp(scores, inner, self._lengths(inner) @ self.slopes)
        return self.height + within + self.slopes[0] * low + self.slopes[-1] * high

    def raised(self, shift: float) -> Monotone:
        return replace(self, height=self.height + shift)

    def stretched(self, factor: float) -> Monotone:
        """For scores that must first be moved away from the anchor by this factor."""
        return Monotone(
            self.anchor + (self.knots - self.anchor) / factor, self.slopes * factor, self.anchor, self.height
        )

    @classmethod
    def fitted(
        cls, family: Family, y: Array, scores: Array, offset: Array | float, weights: Array, fixed: float | None
    ) -> Monotone:
        """By maximum likelihood, where `weights` have a mean of 1. A `fixed` score is left where it is."""
        pieces = int(np.clip(len(y) // ROWS_PER_PIECE, 1, MOST_PIECES))
        anchor = float(np.median(scores)) if fixed is None else fixed
        knots = np.quantile(scores, np.arange(1, pieces) / pieces)
        knots = np.unique(knots if fixed is None else np.r_[knots, fixed])
        start = cls(knots, np.ones(len(knots) + 1), anchor, anchor)
        basis = start._lengths(scores)
        first, second = family.derivatives(y, scores + offset)
        # In these units the loss is minus the log-likelihood, and the height's curvature is about 1.
        dispersion = max(weights @ first**2 / (weights @ second), 1e-300)
        unit = 0.0 if fixed is not None else np.sqrt(dispersion / np.average(second, weights=weights))

        def loss(point: Array) -> tuple[float, Array]:
            linear, excess = anchor + unit * point[0] + basis @ point[1:] + offset, (point[1:] - 1) / PRIOR_SD
            slopes = weights * family.derivatives(y, linear)[0] / dispersion
            value = weights @ family.deviance(y, linear) / dispersion + excess @ excess
            return value / 2 / len(y), np.r_[-unit * slopes.sum(), excess / PRIOR_SD - slopes @ basis] / len(y)

        limits = [(None, None), *[(LEAST_SLOPE, 1 / LEAST_SLOPE)] * len(start.slopes)]
        with np.errstate(over="ignore", invalid="ignore"):
            found = scipy.optimize.minimize(
                loss, np.r_[0.0, start.slopes], jac=True, method="SLSQP", bounds=limits, tol=1e-9
            )
        if not found.fun <= loss(np.r_[0.0, start.slopes])[0]:
            return start
        return cls(knots, found.x[1:], anchor, anchor + unit * float(found.x[0]))
