"""The smooth curves in a numeric attribute that an audit fits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairstats.audit.statistics.distribution import Distribution
from fairstats.core.arrays import Array

# Enough for a U, an S or a W. Each knot adds about 1 / n to a CoD by chance.
COD_KNOTS = 6
ROWS_FOR_A_KNOT = 20
# So large a share of the rows lies beyond each outer knot, and at least so many rows. The curve is straight there.
OUTER_SHARE = 0.01
OUTER_ROWS = 5


@dataclass(frozen=True, eq=False)
class NaturalSpline:
    """The functions that are cubic between the `knots`, smooth at them, and straight beyond the outer two."""

    knots: Array
    unit: float

    @classmethod
    def of(cls, attribute: Distribution, most_knots: int) -> NaturalSpline:
        """With knots at the attribute's quantiles, or at each value if they are few. It must have two."""
        values = attribute.values
        rows = attribute.effective_size
        count = min(most_knots, max(round(rows) // ROWS_FOR_A_KNOT, 3))
        if len(values) <= count:
            return cls(values, attribute.unit)

        # A value that most rows share, such as an income of 0, must not take all the knots.
        capped = Distribution(values, np.minimum(attribute.weights, attribute.total / count), attribute.squares)
        outer = np.clip(OUTER_ROWS / rows, OUTER_SHARE, 0.2)
        knots = np.unique(capped.quantile(np.linspace(outer, 1 - outer, count)))
        return cls(knots if len(knots) > 1 else values[[0, -1]], attribute.unit)

    def basis(self, values: Array) -> Array:
        """(values, knots): the splines that are 1 at one knot and 0 at the others. They add up to 1.

        They span what a formula's ns() does with an intercept, and take one evaluation of a piecewise cubic.
        """
        return np.asarray(self._piecewise_cubics(values / self.unit))

    @cached_property
    def _piecewise_cubics(self) -> Callable[[Array], Array]:
        from scipy.interpolate import CubicSpline, PPoly

        knots = self.knots / self.unit
        identity = np.eye(len(knots))
        cubics = CubicSpline(knots, identity, bc_type="natural")

        # One straight piece is added at each end. A piece's coefficients run from the cube down to the constant.
        span = knots[-1] - knots[0]
        first_slope, last_slope = cubics(knots[[0, -1]], nu=1)
        zeros = np.zeros(len(knots))
        before = np.array([zeros, zeros, first_slope, identity[0] - span * first_slope])
        after = np.array([zeros, zeros, last_slope, identity[-1]])
        pieces = np.concatenate([before[:, None], cubics.c, after[:, None]], axis=1)
        return PPoly(pieces, np.r_[knots[0] - span, knots, knots[-1] + span])


def knots_for_curve(rows: float) -> int:
    """More rows narrow a curve's band, so it must follow the truth more closely: 8 knots for 1,000, 23 for 200,000."""
    return max(round(2 * rows**0.2), COD_KNOTS)
