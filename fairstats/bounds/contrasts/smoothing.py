"""A smooth likeness of a decision, whose rates have gradients.

A row's decision becomes sigmoid(u), with u = (score - cutoff) / bandwidth and high scores favourable. The bandwidth
follows the spread of the scores near the cutoff, so that shrinking the coefficients changes no smoothed rate, and a
row with an extreme score has no say in it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array

# The bandwidth is half the distance between the quantiles this far either side of the cutoff.
WINDOW = 0.05


def sigmoid(u: Array) -> tuple[Array, Array]:
    """And its derivative."""
    half = np.tanh(0.5 * u)
    return 0.5 + 0.5 * half, 0.25 - 0.25 * half * half


@dataclass(frozen=True, eq=False)
class SmoothedDecisions:
    """At one point. A row's smoothed decision has the gradient slope * (sign * z - moving - u * widening) / width."""

    cutoff: float
    width: float
    u: Array
    favoured: Array
    slopes: Array
    moving: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Smoothing:
    """Set at an `anchor`, where scores times the decision's sign have this `cutoff` and this `width`.

    Attributes
    ----------
    widening, drift : the gradients there of the bandwidth, and of a cutoff that keeps the share selected
    share : the smoothed share that is favoured, if that is held fixed
    """

    rows: Rows
    sign: float
    anchor: Array
    cutoff: float
    width: float
    widening: Array
    drift: Array
    share: float | None

    @classmethod
    def at(cls, rows: Rows, anchor: Array, decision: Decision) -> Smoothing:
        rule, sign = decision.fixed(rows, anchor), decision.sign
        assert rule.cutoff is not None and rule.selected is not None
        below = 1 - rule.selected if rule.high else rule.selected
        window = np.clip(min(below, 1 - below) / 2, WINDOW / 10, WINDOW)
        low, high, bottom, top = rows.quantiles(anchor, np.clip([below - window, below + window, 0.1, 0.9], 0, 1))
        scores = sign * (rows.linear(anchor) - rule.cutoff)
        # Where many rows tie, the nearest other score sets the width.
        nearest = np.abs(scores).min()
        width = max((high - low) / 2, 0.01 * (top - bottom), nearest) or 1.0
        favoured, slopes = sigmoid(scores / width)
        near = slopes * rows.mass / (slopes @ rows.mass)
        centred = near * (scores - near @ scores)
        # A row's score changes, on average, by its regression on the present score among the rows near the cutoff.
        spread = centred @ scores
        widening = sign * width * (centred @ rows.z) / spread if spread > 1e-12 * width**2 else 0 * anchor
        share = None if decision.select is None else rows.average(favoured)
        return cls(
            rows=rows, sign=sign, anchor=anchor, cutoff=sign * rule.cutoff, width=width, widening=widening,
            drift=sign * (near @ rows.z) - widening * (near @ scores) / width, share=share,
        )  # fmt: skip

    def soften(self, point: Array, more: float = 0.0) -> SmoothedDecisions:
        """With `more` of the rows selected."""
        rows, move = self.rows, point - self.anchor
        scores, width = self.sign * rows.linear(point), max(self.width + self.widening @ move, self.width / 20)
        cutoff = self.cutoff if self.share is None else self.cutoff + self.drift @ move
        for _ in range(50):
            u = (scores - cutoff) / width
            favoured, slopes = sigmoid(u)
            if self.share is None:
                return SmoothedDecisions(cutoff, width, u, favoured, slopes, 0 * point)
            step = (rows.average(favoured) - self.share - more) / max(rows.average(slopes), 1e-12)
            if abs(step) < 0.01:
                break
            cutoff += width * np.clip(step, -1.5, 1.5)
        near = slopes if rows.weights is None else slopes * rows.weights
        moving = (self.sign * (near @ rows.z) - (near @ u) * self.widening) / max(near.sum(), 1e-300)
        # The last of Newton's steps is short enough to take along the tangents.
        bend = slopes * (1 - 2 * favoured)
        return SmoothedDecisions(
            cutoff + width * step, width, u - step, favoured - step * slopes, slopes - step * bend, moving
        )

    def row_gradients(self, some: Rows, point: Array, soft: SmoothedDecisions) -> Array:
        """(rows, 1 + k), for any part of the rows."""
        u = (self.sign * some.linear(point) - soft.cutoff) / soft.width
        return (self.sign * some.z - soft.moving - np.outer(u, self.widening)) * (sigmoid(u)[1] / soft.width)[:, None]
