"""How much tighter than a limit the training rows must be held, for it to hold in the population."""

from collections.abc import Sequence
from typing import Any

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
    """Every inequality's value, on a scale where more is worse, and the sampling error is steady.

    It is 0 for a bound that promises nothing about other rows.
    """
    by_part = []
    for part, part_values in zip(parts, values, strict=True):
        scaled = -part_values if part.bound.lower else part_values**part.power
        by_part.append(scaled if part.held_out else 0 * scaled)
    return np.concatenate(by_part)


def margins(optimism: Array, spare: Array, confidence: float) -> Array:
    """Each inequality's margin, from draws (draws, inequalities) of how much worse the population is than the sample.

    Each is the mean plus one multiple of the standard deviation, chosen so that all hold together often enough. That
    is a quantile of the largest standardised draw, among the inequalities that have little room to `spare`.
    """
    mean = optimism.mean(axis=0)
    sd = optimism.std(axis=0, ddof=1)
    varies = sd > 0
    if not varies.any():
        return np.zeros(len(mean))
    at_risk = varies & (spare < mean + SAFE * sd)
    if not at_risk.any():
        at_risk = varies
    largest = ((optimism[:, at_risk] - mean[at_risk]) / sd[at_risk]).max(axis=1)
    critical_value = np.quantile(largest, confidence, method="weibull")
    return np.maximum(mean + critical_value * sd, 0.0)


def too_few(confidence: float, count: int, noun: str) -> str:
    """The start of the error for a sample that is too small."""
    level = f"{100 * confidence:g}% confidence"
    return f"The sample is too small to promise these bounds with {level}: with {count:,} {noun}, "


def tightened_limits(
    parts: Sequence[Inequalities], limits: Sequence[Array], values: Sequence[Array], all_margins: Array, problem: str
) -> list[Array]:
    """The limits for the training rows: those that were asked for, each tightened by its margin.

    If one has no room for that, the error starts with `problem`.
    """
    margins_by_part = split(all_margins, [len(part_limits) for part_limits in limits])
    return [
        _tightened(part, part_limits, part_values, part_margins, problem)
        for part, part_limits, part_values, part_margins in zip(parts, limits, values, margins_by_part, strict=True)
    ]


def _tightened(part: Inequalities, limits: Array, values: Array, margin: Array, problem: str) -> Array:
    """One part's limits for the training rows. The `margin` is on the scale of `badness`."""
    is_cod_of_one = part.power < 1 and limits[0] == 1  # which every model meets
    if not part.held_out or is_cod_of_one:
        return limits
    if part.bound.lower:
        # A ratio above 1 varies more than it would near its limit, so it takes its inverse's error.
        margin = margin / np.fmax(values, 1) ** 2
        tightened = limits + margin
    else:
        tightened = limits**part.power - margin

    least, most = part.bound.span
    if (tightened < least).any() or (tightened > most).any():
        raise TooFewRows(
            problem,
            f"chance alone can move the {part.bound.title} by {margin.max() ** (1 / part.power):.2g}, and the limit "
            f"of {limits[0]:g} has no room for that. Loosen it, lower the confidence, merge small groups, or get "
            "more rows.",
        )
    return tightened ** (1 / part.power)


def mean_covariance(groups: Sequence[Groups], rows: Rows, values: Sequence[Array], clusters: Array | None) -> Array:
    """The sampling covariance of several bounds' group means. Each bound has its own `values`, one for every row."""
    influences = [
        _influence_on_means(bound_groups, rows, bound_values)
        for bound_groups, bound_values in zip(groups, values, strict=True)
    ]
    scores = scipy.sparse.hstack(influences, "csr")
    return Meat.of(scores, rows.counts, [] if clusters is None else [clusters]).products


def _influence_on_means(groups: Groups, rows: Rows, values: Array) -> Any:
    """A sparse matrix (rows, groups): each row's residual from a group's mean, times its share of that group."""
    members = groups.members(rows).tocoo()
    group = members.row
    row = members.col
    totals = groups.totals(rows)
    means = groups.sums(rows, values) / totals
    residuals = values[row] - means[group]
    influence = members.data * residuals * rows.mass[row] / totals[group]
    return scipy.sparse.csr_array((influence, (row, group)), (len(rows), len(totals)))
