"""Findings on the gaps in the mean prediction, most of which a split at a threshold throws away."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairstats.audit.tables import AuditSetup, AuditTables, ModelContext
from fairstats.audit.text.phrases import (
    MOST_FINDINGS,
    WITHIN_CHANCE,
    beyond_chance_among,
    interval_excludes,
    interval_phrase,
    reference_row,
)
from fairstats.render.blocks import fixed, percent, to_show_gap

# An intersection gets a finding if its gap is this many times the widest of any attribute alone.
INTERSECTION_RATIO = 1.5


class _ShownGap(NamedTuple):
    """The figures of one finding, as they are printed."""

    mean: str
    reference_mean: str
    gap: str
    low: str
    high: str
    baseline_gap: str | None = None


def mean_gaps(setup: AuditSetup, tables: AuditTables, context: ModelContext | None) -> list[str]:
    """Each attribute's widest gap in the mean. Those that are beyond chance come first, and then the widest."""
    if setup.prediction.kind == "decisions":
        return []
    ranked = []
    for attribute in setup.singles:
        row = widest_gap(tables.groups_of(attribute))
        if row is None:
            continue
        within_chance = not interval_excludes(row, "mean_diff", 0)
        ranked.append((within_chance, -abs(row["smd"]), _sentence(setup, tables, context, attribute, row)))
    ranked.sort()
    if tables.decides:  # the rates matter more, so a further gap is told only if it is beyond chance
        ranked[1:] = [(within_chance, size, line) for within_chance, size, line in ranked[1:] if not within_chance]
    return [line for _, _, line in ranked[:MOST_FINDINGS]]


def intersection_apart(setup: AuditSetup, tables: AuditTables) -> tuple[str, Any] | None:
    """The intersection and its group with the widest gap in the mean, if no attribute alone shows the like.

    With a decision there is none, since the flags speak for intersections.
    """
    if tables.decides:
        return None
    groups = tables.groups
    is_compared = ~groups["reference"] & ~groups["small"] & groups["mean_diff_low"].notna()
    is_single = tables.of(setup.singles)
    widest_single = np.max(groups["smd"][is_compared & is_single].abs().to_numpy(), initial=0.0)
    cells = groups[is_compared & ~is_single]
    cells = cells[beyond_chance_among(setup, cells, "smd") & (cells["smd"].abs() > INTERSECTION_RATIO * widest_single)]
    return None if cells.empty else cells.index[cells["smd"].abs().argmax()]


def intersection_gap(setup: AuditSetup, tables: AuditTables, context: ModelContext | None) -> list[str]:
    """The finding on that group, if there is one."""
    key = intersection_apart(setup, tables)
    if key is None:
        return []
    attribute, group = key
    return [_sentence(setup, tables, context, attribute, tables.groups_of(attribute).loc[group])]


def widest_gap(groups: pd.DataFrame) -> pd.Series | None:
    """The row of one attribute's group with the widest gap, of those that are beyond chance if any are."""
    compared = groups[~groups["reference"] & ~groups["small"] & groups["mean_diff_low"].notna()]
    if compared.empty or not compared["smd"].any():
        return None
    beyond_chance = (compared["mean_diff_low"] > 0) | (compared["mean_diff_high"] < 0)
    order = np.lexsort((compared["smd"].abs(), beyond_chance))
    return compared.iloc[order[-1]]


def _sentence(
    setup: AuditSetup, tables: AuditTables, context: ModelContext | None, attribute: str, row: pd.Series
) -> str:
    reference = reference_row(tables.groups_of(attribute))
    means = [row["mean"], reference["mean"]]
    gaps = [row["mean_diff"], row["mean_diff_low"], row["mean_diff_high"]]
    baseline = None if context is None else context.first_baseline
    if context is not None and baseline is not None:
        baseline_means = context.baselines[baseline].groups_of(attribute)["mean"]
        gaps.append(baseline_means[row.name] - baseline_means[reference.name])

    if setup.logs:
        shown = _in_percent(means, gaps)
    elif context is not None and setup.prediction.kind == "probabilities":
        shown = _in_points(means, gaps)
    else:
        shown = _in_own_units(means, gaps, tables.sd)

    average = "typical" if setup.logs else "mean"
    chance = "" if interval_excludes(row, "mean_diff", 0) else WITHIN_CHANCE
    line = (
        f"By {attribute}, the {average} prediction is {shown.mean} for {row.name!r}, against {shown.reference_mean} "
        f"for {reference.name!r}: a gap of {shown.gap} ({interval_phrase(setup, shown.low, shown.high)}){chance}."
    )
    if baseline is not None:
        line += f" The gap is {shown.baseline_gap} for the {baseline}."
    return line


def _in_own_units(means: list[float], gaps: list[float], sd: float) -> _ShownGap:
    """`gaps` has the gap, the ends of its interval, and any baseline's gap. All get digits enough to show the first."""
    gap, low, high = gaps[:3]
    size = max(abs(gap), (high - low) / 20, 1e-6 * sd)
    return _ShownGap(*to_show_gap(size, *means, *gaps))


def _in_percent(means: list[float], gaps: list[float]) -> _ShownGap:
    """For logarithms: the geometric means, and by what percentage they differ."""
    amounts = np.exp(means)
    return _ShownGap(*to_show_gap(amounts[0], *amounts), *map(percent, np.expm1(gaps)))


def _in_points(means: list[float], gaps: list[float]) -> _ShownGap:
    """For probabilities: percentages, and the points between them."""
    mean, reference_mean = map(percent, means)
    gap, low, high, *baseline = (fixed(100 * figure, 1) for figure in gaps)
    baseline_gap = f"{baseline[0]} points" if baseline else None
    return _ShownGap(mean, reference_mean, f"{gap} points", low, high, baseline_gap)
