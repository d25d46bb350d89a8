"""What bounds add to the derivatives that the trees are fitted to.

Each function takes a `pull` for every row: the slope, in that row's outcome, of the multipliers times their contrasts.
The chain rule turns it into a slope in the row's score.
"""

from collections.abc import Sequence

import numpy as np

from fairstats.boost.boosters import Penalty, systematic_sample
from fairstats.bounds.contrasts.smoothing import sigmoid
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array
from fairstats.families.base import Family

# The point at which the linear predictor of `Rows.scored(scores)` is those scores.
SCORE = np.array([0.0, 1.0])
# The sigmoid's width is half the distance between the quantiles this far either side of the cutoff. A linear model's
# is narrower, but trees would then learn the few rows near the cutoff by heart.
WINDOW = 0.15


def rate_penalty(scored: Rows, decision: Decision, pull: Array, noise: float) -> Penalty:
    """For bounds on decisions, whose step at the cutoff is smoothed to a sigmoid.

    It is in units of the gradient's own `noise`, which the pull must stand out from to be learned.
    """
    assert decision.selected is not None
    share_below = 1 - decision.selected if decision.high else decision.selected
    width = _sigmoid_width(scored, share_below)
    pull = (decision.sign * noise * pull).astype(np.float32)
    weights = scored.weights
    sample = systematic_sample(len(scored))
    sample_weights = None if weights is None else weights[sample]

    def penalty(scores: Array) -> tuple[Array, Array]:
        cutoff = decision.cutoff
        if decision.select is not None:
            cutoff = np.quantile(scores[sample], share_below, weights=sample_weights, method="inverted_cdf")
        _, slopes = sigmoid(np.multiply(scores - cutoff, 1 / width, dtype=np.float32))

        net_pull = pull
        if decision.select is not None:
            # With the share fixed, a row that is favoured takes the place of a typical one at the cutoff.
            nearness = slopes if weights is None else slopes * weights
            net_pull = pull - np.float32(np.sum(nearness * pull) / nearness.sum())
        force = slopes * net_pull
        return force, np.abs(force) * np.float32(0.25 / width)

    return penalty


def _sigmoid_width(scored: Rows, share_below: float) -> float:
    """The window narrows where the cutoff is in a tail. The width has a floor, for scores that tie at the cutoff."""
    tail = min(share_below, 1 - share_below)
    window = float(np.clip(tail * 0.75, WINDOW / 10, WINDOW))
    shares = np.clip([share_below - window, share_below + window, 0.02, 0.98], 0, 1)
    low, high, bottom, top = scored.quantiles(SCORE, shares)
    return float(max((high - low) / 2, 0.02 * (top - bottom)) or 1.0)


def mean_penalty(scored: Rows, family: Family, pull: Array, curvature: float) -> Penalty:
    """For bounds on mean predictions.

    It is scaled by the log-likelihood's `curvature`, so that a Newton step moves a typical row's mean by its pull.
    """
    scale = curvature / scored.average(_slopes_of_mean(family, scored.linear(SCORE)) ** 2)

    def penalty(scores: Array) -> tuple[Array, Array]:
        force = scale * pull * _slopes_of_mean(family, scores)
        stiffness = np.zeros_like(force) if family.least_squares else np.abs(force)
        return force, stiffness

    return penalty


def _slopes_of_mean(family: Family, scores: Array) -> Array:
    """The derivative of the inverse link, by central differences."""
    step = 1e-5 * (1 + np.abs(scores))
    return (family.mean(scores + step) - family.mean(scores - step)) / (2 * step)


def total_penalty(penalties: Sequence[Penalty]) -> Penalty | None:
    """Their sum, or None if there are none."""
    if not penalties:
        return None

    def total(scores: Array) -> tuple[Array, Array]:
        force, stiffness = penalties[0](scores)
        for penalty in penalties[1:]:
            more_force, more_stiffness = penalty(scores)
            force = force + more_force
            stiffness = stiffness + more_stiffness
        return force, stiffness

    return total
