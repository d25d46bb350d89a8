"""A smooth likeness of a decision, whose rates have gradients.

Here a row's score is its linear predictor times the decision's sign, so that high scores are favourable. Its decision
becomes sigmoid(u), with u = (score - cutoff) / bandwidth. The bandwidth follows the spread of the scores near the
cutoff, so that shrinking the coefficients changes no smoothed rate, and a row with an extreme score has no say in it.

The score, the cutoff and the bandwidth all depend on the point, so

    ∇u = (sign * z - ∇cutoff - u * ∇bandwidth) / bandwidth.

Under a threshold, ∇cutoff is 0. Where a share is selected, the cutoff moves to keep the mean of sigmoid(u) as it is.
Then the mean of sigmoid'(u) ∇u is 0, so ∇cutoff is the mean of sign * z - u * ∇bandwidth, weighted by sigmoid'(u).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array

# The bandwidth is half the distance between the quantiles this far either side of the cutoff.
WINDOW = 0.05
# The most steps that Newton's method takes to place the cutoff.
MOST_STEPS = 50


def sigmoid(u: Array) -> tuple[Array, Array]:
    """The logistic function of u, and its derivative. The form with tanh cannot overflow."""
    tanh = np.tanh(0.5 * u)
    return 0.5 + 0.5 * tanh, 0.25 - 0.25 * tanh * tanh


@dataclass(frozen=True, eq=False, kw_only=True)
class SmoothedDecisions:
    """The rows' smoothed decisions at one point.

    Attributes
    ----------
    u : each row's distance past the cutoff, in bandwidths
    favoured, slopes : sigmoid(u), and its derivative in u
    cutoff_gradient : in the point
    """

    point: Array
    cutoff: float
    bandwidth: float
    u: Array
    favoured: Array
    slopes: Array
    cutoff_gradient: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class RowSmoothing:
    """The smoothing at one point, for any rows. It is a task for a worker, so it keeps none itself."""

    point: Array
    sign: float
    cutoff: float
    bandwidth: float
    cutoff_gradient: Array
    bandwidth_gradient: Array

    def gradients(self, rows: Rows) -> Array:
        """(rows, 1 + k): the gradient sigmoid'(u) ∇u of each smoothed decision."""
        u, slopes = self._at(rows)
        return self.combined(rows.z * slopes[:, None], slopes * u)

    def sums(self, rows: Rows, members: Any) -> Array:
        """(groups, 2 + k): the weighted sums of sigmoid'(u), and of those gradients. `members` is sparse."""
        u, slopes = self._at(rows)
        weighted = members.multiply(slopes * rows.mass).tocsr()
        slopes_times_z = weighted @ rows.z
        return np.c_[slopes_times_z[:, 0], self.combined(slopes_times_z, weighted @ u)]

    def combined(self, slopes_times_z: Array, slopes_times_u: Array) -> Array:
        """sigmoid'(u) ∇u, from sigmoid'(u) z and sigmoid'(u) u. It is linear, so they may be sums over rows."""
        slopes_alone = slopes_times_z[:, 0]  # the first column of z is ones
        through_scores = self.sign * slopes_times_z
        through_cutoff = np.outer(slopes_alone, self.cutoff_gradient)
        through_bandwidth = np.outer(slopes_times_u, self.bandwidth_gradient)
        return (through_scores - through_cutoff - through_bandwidth) / self.bandwidth

    def _at(self, rows: Rows) -> tuple[Array, Array]:
        """Each row's u and sigmoid'(u)."""
        u = (self.sign * rows.linear(self.point) - self.cutoff) / self.bandwidth
        _, slopes = sigmoid(u)
        return u, slopes


@dataclass(frozen=True, eq=False, kw_only=True)
class Smoothing:
    """Smooths the decisions at points near an `anchor`. The bandwidth is taken to be linear in the point.

    Attributes
    ----------
    cutoff, bandwidth : at the anchor
    cutoff_gradient : at the anchor, of a cutoff that keeps the share selected
    bandwidth_gradient : at the anchor
    share : the smoothed share that is favoured, if that is held fixed
    """

    rows: Rows
    sign: float
    anchor: Array
    cutoff: float
    bandwidth: float
    cutoff_gradient: Array
    bandwidth_gradient: Array
    share: float | None

    @classmethod
    def around(cls, rows: Rows, anchor: Array, decision: Decision) -> Smoothing:
        """With the cutoff and the bandwidth that the rows' scores have at the anchor."""
        rule = decision.fixed(rows, anchor)
        assert rule.cutoff is not None
        sign = decision.sign
        distances = sign * (rows.linear(anchor) - rule.cutoff)
        bandwidth = _bandwidth(rows, anchor, rule, distances)
        favoured, slopes = sigmoid(distances / bandwidth)

        # These weights add up to 1, and are largest for the rows at the cutoff.
        kernel = slopes * rows.mass / (slopes @ rows.mass)
        bandwidth_gradient = _bandwidth_gradient(rows, sign, bandwidth, distances, kernel)
        cutoff_gradient = sign * (kernel @ rows.z) - bandwidth_gradient * (kernel @ distances) / bandwidth
        return cls(
            rows=rows,
            sign=sign,
            anchor=anchor,
            cutoff=sign * rule.cutoff,
            bandwidth=bandwidth,
            cutoff_gradient=cutoff_gradient,
            bandwidth_gradient=bandwidth_gradient,
            share=None if decision.select is None else rows.average(favoured),
        )

    def decisions(self, point: Array, extra_share: float = 0.0) -> SmoothedDecisions:
        """The smoothed decisions at a point. If a share is selected, it is raised by `extra_share`."""
        move = point - self.anchor
        scores = self.sign * self.rows.linear(point)
        bandwidth = max(self.bandwidth + self.bandwidth_gradient @ move, self.bandwidth / 20)
        if self.share is not None:
            first_cutoff = self.cutoff + self.cutoff_gradient @ move
            return self._keeping_share(point, scores, bandwidth, first_cutoff, extra_share)

        u = (scores - self.cutoff) / bandwidth
        favoured, slopes = sigmoid(u)
        return SmoothedDecisions(
            point=point,
            cutoff=self.cutoff,
            bandwidth=bandwidth,
            u=u,
            favoured=favoured,
            slopes=slopes,
            cutoff_gradient=np.zeros(len(point)),
        )

    def _keeping_share(
        self, point: Array, scores: Array, bandwidth: float, cutoff: float, extra_share: float
    ) -> SmoothedDecisions:
        """Solve mean(sigmoid(u)) = share + extra_share for the cutoff, by Newton's method from this `cutoff`."""
        assert self.share is not None
        rows = self.rows
        for _ in range(MOST_STEPS):
            u = (scores - cutoff) / bandwidth
            favoured, slopes = sigmoid(u)
            excess = rows.average(favoured) - self.share - extra_share
            step = excess / max(rows.average(slopes), 1e-12)  # in bandwidths
            if abs(step) < 0.01:
                break
            cutoff += bandwidth * np.clip(step, -1.5, 1.5)

        kernel = slopes if rows.weights is None else slopes * rows.weights
        weighted_sum = self.sign * (kernel @ rows.z) - (kernel @ u) * self.bandwidth_gradient
        # The last of Newton's steps is short enough to take along the tangents.
        curvatures = slopes * (1 - 2 * favoured)
        return SmoothedDecisions(
            point=point,
            cutoff=cutoff + bandwidth * step,
            bandwidth=bandwidth,
            u=u - step,
            favoured=favoured - step * slopes,
            slopes=slopes - step * curvatures,
            cutoff_gradient=weighted_sum / max(kernel.sum(), 1e-300),
        )

    def of_any_rows(self, decisions: SmoothedDecisions) -> RowSmoothing:
        return RowSmoothing(
            point=decisions.point,
            sign=self.sign,
            cutoff=decisions.cutoff,
            bandwidth=decisions.bandwidth,
            cutoff_gradient=decisions.cutoff_gradient,
            bandwidth_gradient=self.bandwidth_gradient,
        )


def _bandwidth(rows: Rows, anchor: Array, rule: Decision, distances: Array) -> float:
    """Half the range of the scores in a window of quantiles around the cutoff. The window narrows near either end."""
    assert rule.selected is not None
    share_below = 1 - rule.selected if rule.high else rule.selected
    window = np.clip(min(share_below, 1 - share_below) / 2, WINDOW / 10, WINDOW)
    shares = np.clip([share_below - window, share_below + window, 0.1, 0.9], 0, 1)
    low, high, first_decile, last_decile = rows.quantiles(anchor, shares)
    # Where many rows tie, the nearest other score sets the bandwidth.
    nearest = np.abs(distances).min()
    bandwidth = max((high - low) / 2, 0.01 * (last_decile - first_decile), nearest)
    return bandwidth or 1.0


def _bandwidth_gradient(rows: Rows, sign: float, bandwidth: float, distances: Array, kernel: Array) -> Array:
    """The bandwidth times the slopes of sign * z on the scores, in a regression weighted by the `kernel`.

    A row's score changes, on average, by its regression on the present score among the rows near the cutoff. That
    stretches the distances between those rows, and the bandwidth with them.
    """
    weighted_deviations = kernel * (distances - kernel @ distances)
    variance = weighted_deviations @ distances
    if variance > 1e-12 * bandwidth**2:
        return sign * bandwidth * (weighted_deviations @ rows.z) / variance
    return np.zeros(rows.z.shape[1])
