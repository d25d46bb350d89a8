"""A rising, piecewise linear map, which calibrates scores without changing their order."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.core.parts import Data
from fairstats.families.base import Family

ROWS_PER_PIECE = 1_500
MOST_PIECES = 8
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

    @property
    def rises(self) -> bool:
        """Whether its knots are in order, and every piece has a positive slope."""
        if self.slopes.shape != (len(self.knots) + 1,):
            return False
        return bool((self.slopes > 0).all() and (np.diff(self.knots) > 0).all())

    def _lengths(self, scores: Array) -> Array:
        """(rows, pieces): how much of the way from the anchor to each score lies in each piece."""
        starts = np.r_[-np.inf, self.knots]
        ends = np.r_[self.knots, np.inf]
        return np.clip(scores[:, None], starts, ends) - np.clip(self.anchor, starts, ends)

    def __call__(self, scores: Array) -> Array:
        corners = np.union1d(self.knots, [self.anchor])
        within = np.interp(scores, corners, self._lengths(corners) @ self.slopes)
        below = np.minimum(scores - corners[0], 0)
        above = np.maximum(scores - corners[-1], 0)
        return self.height + within + self.slopes[0] * below + self.slopes[-1] * above

    def raised(self, shift: float) -> Monotone:
        return replace(self, height=self.height + shift)

    def stretched(self, factor: float) -> Monotone:
        """For scores that must first be moved away from the anchor by this factor."""
        knots = self.anchor + (self.knots - self.anchor) / factor
        return replace(self, knots=knots, slopes=self.slopes * factor)

    @classmethod
    def _identity_in_pieces(cls, scores: Array, fixed: float | None) -> Monotone:
        """With knots at quantiles of the scores. It is anchored at their median, or at a knot on the `fixed` score."""
        pieces = int(np.clip(len(scores) // ROWS_PER_PIECE, 1, MOST_PIECES))
        knots = np.quantile(scores, np.arange(1, pieces) / pieces)
        if fixed is None:
            anchor = float(np.median(scores))
        else:
            anchor = fixed
            knots = np.r_[knots, fixed]
        knots = np.unique(knots)
        return cls(knots, np.ones(len(knots) + 1), anchor, anchor)

    @classmethod
    def fitted(
        cls, family: Family, y: Array, scores: Array, offset: Array | float, weights: Array, fixed: float | None
    ) -> Monotone:
        """By maximum likelihood, where `weights` have a mean of 1. A `fixed` score is left where it is."""
        identity = cls._identity_in_pieces(scores, fixed)
        anchor = identity.anchor
        basis = identity._lengths(scores)

        # In these units the loss is minus the log-likelihood, and the height's curvature is about 1.
        first, second = family.derivatives(y, scores + offset)
        dispersion = max(weights @ first**2 / (weights @ second), 1e-300)
        height_unit = np.sqrt(dispersion / np.average(second, weights=weights)) if fixed is None else 0.0

        def loss_and_gradient(point: Array) -> tuple[float, Array]:
            """A point is the change in the height, and then the slopes."""
            slopes = point[1:]
            linear = anchor + height_unit * point[0] + basis @ slopes + offset
            prior_z = (slopes - 1) / PRIOR_SD
            penalised_deviance = weights @ family.deviance(y, linear) / dispersion + prior_z @ prior_z
            residuals = weights * family.derivatives(y, linear)[0] / dispersion
            gradient = np.r_[-height_unit * residuals.sum(), prior_z / PRIOR_SD - residuals @ basis]
            return penalised_deviance / 2 / len(y), gradient / len(y)

        start = np.r_[0.0, identity.slopes]
        slope_limits = [(LEAST_SLOPE, 1 / LEAST_SLOPE)] * len(identity.slopes)
        with np.errstate(over="ignore", invalid="ignore"):
            optimum = scipy.optimize.minimize(
                loss_and_gradient, start, jac=True, method="SLSQP", bounds=[(None, None), *slope_limits], tol=1e-9
            )
        starting_loss, _ = loss_and_gradient(start)
        if optimum.fun <= starting_loss:  # which a NaN is not
            return cls(identity.knots, optimum.x[1:], anchor, anchor + height_unit * float(optimum.x[0]))
        return identity

    def to_data(self) -> Data:
        return {"knots": self.knots, "slopes": self.slopes, "anchor": self.anchor, "height": self.height}

    @classmethod
    def from_data(cls, data: Data) -> Monotone:
        return cls(data["knots"], data["slopes"], data["anchor"], data["height"])
