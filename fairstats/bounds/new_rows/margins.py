"""How much tighter than a limit the training rows must be held, for it to hold in the population."""

from collections.abc import Sequence

import numpy as np
import scipy

from fairstats.bounds.base import Inequalities
from fairstats.bounds.contrasts.groups import Groups
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array, split
from fairstats.errors import TooFewRows
from fairstats.inference.sandwich import Meat

# An inequality with this many standard deviations to spare is in no danger.
SAFE = 3.5


def badness(parts: Sequence[Inequalities], values: Sequence[Array]) -> Array:
    """Of every inequality, on a scale where more is worse, and the sampling error is steady.

    It is 0 for a bound that promises nothing about other rows.
    """
    scaled = [-its if part.bound.lower else its**part.power for part, its in zip(parts, values, strict=True)]
    return np.concatenate([its * part.held_out for part, its in zip(parts, scaled, strict=True)])


def margins(optimism: Array, spare: Array, confidence: float) -> Array:
    """From draws (draws, inequalities) of how much worse the population is than the sample.

    Each is the mean plus one multiple of the standard deviation, chosen so that all hold together often enough.
    """
    mean, sd = optimism.mean(axis=0), optimism.std(axis=0, ddof=1)
    near = (spare < mean + SAFE * sd) & (sd > 0)
    near = near if near.any() else sd > 0
    if not near.any():
        return np.zeros(len(mean))
    worst = ((optimism[:, near] - mean[near]) / sd[near]).max(axis=1)
    return np.maximum(mean + np.quantile(worst, confidence, method="weibull") * sd, 0.0)


def too_few(confidence: float, count: int, noun: str) -> str:
    """The start of the error."""
    sure = f"{100 * confidence:g}% confidence"
    return f"The sample is too small to promise these bounds with {sure}: with {count:,} {noun}, "


def held_limits(
    parts: Sequence[Inequalities], asked: Sequence[Array], values: Sequence[Array], every: Array, problem: str
) -> list[Array]:
    """The limits less `every` margin. If one has no room for that, the error starts with `problem`."""
    held = []
    each = split(every, list(map(len, asked)))
    for part, limits, its, margin in zip(parts, asked, values, each, strict=True):
        if not part.held_out or (part.power < 1 and limits[0] == 1):
            held.append(limits)
            continue
        if part.bound.lower:  # a ratio above 1 varies more than it would near its limit. Take its inverse's error
            margin = margin / np.fmax(its, 1) ** 2
        found = limits + margin if part.bound.lower else limits**part.power - margin
        if (found < part.bound.span[0]).any() or (found > part.bound.span[1]).any():
            raise TooFewRows(
                problem,
                f"chance alone can move the {part.bound.title} by {margin.max() ** (1 / part.power):.2g}, and the "
                f"limit "
                f"of {limits[0]:g} has no room for that. Loosen it, lower the confidence, merge small groups, or get "
                "more rows.",
            )
        held.append(found ** (1 / part.power))
    return held


def mean_covariance(groups: Sequence[Groups], rows: Rows, values: Sequence[Array], clusters: Array | None) -> Array:
    """The sampling covariance of all these groups' means, each of its own value for every row."""
    scores = []
    for of_one_bound, outcome in zip(groups, values, strict=True):
        members = of_one_bound.members(rows).tocoo()
        totals = of_one_bound.sums(rows, np.ones(len(rows)))
        means = of_one_bound.sums(rows, outcome) / totals
        residuals = outcome[members.col] - means[members.row]
        influence = members.data * residuals * rows.mass[members.col] / totals[members.row]
        scores.append(scipy.sparse.csr_array((influence, (members.col, members.row)), members.shape[::-1]))
    return Meat.of(scipy.sparse.hstack(scores, "csr"), rows.counts, [] if clusters is None else [clusters]).products
