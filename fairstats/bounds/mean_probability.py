"""The mean probability, held at the share of the rows whose outcome is a yes.

A bound on the probabilities depends on the intercept. Left free, a fit would meet the bound by moving every
probability up or down.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from fairstats.bounds.base import Bound, Comparison, Context, Equations, Inequalities, Influence, Slack, Smooth
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import AllRows, Rows
from fairstats.core.arrays import Array, second_derivatives
from fairstats.families.base import Family
from fairstats.families.links import Link

# How far the mean probability may be from the share, either way.
LEEWAY = 1e-7


@dataclass(frozen=True)
class MeanProbability(Bound):
    """A bound that a fit adds for its own sake, beside one on the probabilities."""

    limit: float = 0.0

    kind = "calibration"
    label = "Mean error of the probabilities"
    span = (0.0, 0.0)

    @property
    def listed(self) -> bool:
        return False

    def describe(self, scores: str, attributes: str) -> str:
        return "mean probability, less the share of yeses"

    def streams(self, family: Family) -> bool:
        return True

    def inequalities(self, context: Context) -> Inequalities:
        return MeanError(self, context.family.link)


class MeanError(Smooth):
    """Two inequalities, which hold the mean of p - y from above and from below."""

    held_out = False

    def __init__(self, bound: Bound, link: Link) -> None:
        super().__init__(bound, [Comparison(), Comparison()])
        self.link = link

    def _errors(self, point: Array, rows: Rows) -> tuple[Array, Array]:
        """Each row's p - y, and its slope in the linear predictor."""
        linear = rows.linear(point)
        return self.link.inverse(linear) - rows.y, self.link.slope(linear)

    def _sums(self, point: Array, rows: Rows) -> Array:
        """The total weight, and then the weighted sums of the errors and of their gradients."""
        errors, slopes = self._errors(point, rows)
        return np.r_[rows.mass.sum(), rows.mass @ errors, (rows.mass * slopes) @ rows.z]

    def _mean_error(self, rows: AllRows, point: Array) -> tuple[float, Array]:
        """The mean error, and its gradient in the point."""
        sums = rows.over(partial(self._sums, point))
        weight = sums[0]
        return sums[1] / weight, sums[2:] / weight

    def values(self, summary: AllRows, point: Array, decision: Decision | None) -> Array:
        error, _ = self._mean_error(summary, point)
        return np.array([error, -error])

    def _slack_and_jacobian(self, rows: AllRows, point: Array) -> tuple[Array, Array]:
        error, gradient = self._mean_error(rows, point)
        return np.array([LEEWAY - error, LEEWAY + error]), np.array([-gradient, gradient])

    def slack(self, rows: AllRows, point: Array, limits: Array, decision: Decision | None) -> Array:
        return self._slack_and_jacobian(rows, point)[0]

    def smoothed(self, rows: AllRows, anchor: Array, limits: Array) -> Slack:
        return partial(self._slack_and_jacobian, rows)

    def grain(self, rows: AllRows) -> Array:
        return np.full(2, LEEWAY / 10)

    def equations(self, summary: AllRows, point: Array, limits: Array, binding: Array) -> Equations:
        """Whichever side binds, the equation is that the mean error is 0."""

        def gradient_at(nearby: Array) -> Array:
            return self._mean_error(summary, nearby)[1]

        def hessian(multipliers: Array) -> Array:
            return multipliers[0] * second_derivatives(gradient_at, point, 1e-6)

        gradient = gradient_at(point)
        return Equations(gradient[None], hessian, partial(self._influence, point, gradient))

    def _influence(self, point: Array, gradient: Array, rows: Rows, multipliers: Array) -> Influence:
        """A row's influence on a mean is its own term less that mean, which for the errors is 0."""
        errors, slopes = self._errors(point, rows)
        on_gradient = multipliers[0] * (slopes[:, None] * rows.z - gradient)
        return Influence.dense(on_gradient, errors[:, None])
