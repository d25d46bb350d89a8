"""The exact solver: a search for the one Lagrange multiplier of a diagonal problem."""

from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array, ratio


@dataclass(frozen=True, eq=False)
class Roots:
    """For each of b problems: the optimum z (b, k), its multiplier, the dual's value, and whether it is degenerate."""

    z: Array
    multiplier: Array
    dual: Array
    degenerate: Array


def search(values: Array, g: Array, start: Array | None = None) -> Roots:
    """Solve b problems at once. Each has |g| = 1, an active bound, and a negative value among `values` (b, k).

    The optimum is z = g / (1 + ξ values), with ξ in [0, ξ̄) and ξ̄ = -1 / min(values). The search is over
    u = logit(ξ / ξ̄), in which the denominators are sums of non-negative terms and so keep their digits at
    both ends. `start` is a guess at ξ.
    """
    low = -values.min(axis=1)
    height = values / low[:, None] + 1.0
    bottom = height < 1e-12
    height[bottom] = 0.0

    # Where g vanishes on the lowest value the search has no root, and that eigenvector must make up the slack.
    limit = ratio(g, height, 0.0)
    excess = (values * limit**2).sum(axis=1)
    degenerate = ((g**2 * bottom).sum(axis=1) < 1e-22) & (excess > 0)

    share = np.clip(low * (1.0 if start is None else start), 1e-30, 0.5 if start is None else 1 - 1e-12)
    u = np.log(share / (1 - share))
    regular = ~degenerate
    u[regular] = _newton(values[regular], g[regular], height[regular], u[regular])
    share = 1 / (1 + np.exp(-u))
    z = g / (1 / (1 + np.exp(u))[:, None] + share[:, None] * height)
    z[degenerate], share[degenerate] = limit[degenerate], 1.0
    dual = -(g * z).sum(axis=1)
    z[degenerate, bottom.argmax(axis=1)[degenerate]] = np.sqrt(excess[degenerate] / low[degenerate])
    return Roots(z, share / low, dual, degenerate)


def _newton(values: Array, g: Array, height: Array, u: Array) -> Array:
    """The root in u of log(positive terms / negative terms), by Newton's method kept inside a bracket."""
    above, below = np.maximum(values, 0) * g**2, np.maximum(-values, 0) * g**2
    left, right = np.full(len(u), -100.0), np.full(len(u), 60.0)
    pending = np.arange(len(u))
    for _ in range(200):
        if not len(pending):
            break
        at, rise = u[pending], height[pending]
        share, rest = 1 / (1 + np.exp(-at))[:, None], 1 / (1 + np.exp(at))[:, None]
        denominator = rest + share * rise
        change = -2 * share * rest * (rise - 1) / denominator
        up, down = above[pending] / denominator**2, below[pending] / denominator**2
        with np.errstate(all="ignore"):  # a step that is not finite falls outside the bracket
            up_sum, down_sum = up.sum(axis=1), down.sum(axis=1)
            miss = np.log(up_sum / down_sum)
            step = at - miss / ((up * change).sum(axis=1) / up_sum - (down * change).sum(axis=1) / down_sum)
        lower = left[pending] = np.where(miss > 0, at, left[pending])
        upper = right[pending] = np.where(miss > 0, right[pending], at)
        moving = (np.abs(miss) > 1e-14) & (upper - lower > 3e-14)
        pending = pending[moving]
        u[pending] = np.where((step > lower) & (step < upper), step, (lower + upper) / 2)[moving]
    return u
