"""The pictures of a pay analysis."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairstats.data.labels import position_of
from fairstats.errors import InputError, unknown_name
from fairstats.pay.analysis import PayAnalysis
from fairstats.pay.gaps.comparisons import GroupComparison, GroupGap
from fairstats.pay.raises.allocation import Allocation
from fairstats.pay.raises.planner import RaisePlanner
from fairstats.pay.raises.rules import RULES
from fairstats.pay.reporting.extracts import explained_by_term, quartile_shares, widest_clear_gap
from fairstats.render import bars

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_STEPS = 10


def plot_waterfall(analysis: PayAnalysis, attribute: str | None, label: Any, ax: Axes | None) -> Axes:
    """From a group's gap in mean pay to its adjusted gap, a control at a time."""
    gap = _gap_to_explain(analysis, attribute, label)
    start = ("Gap in mean pay", gap.raw("mean_gap"))
    axis_label = f"How much less {gap.label} is paid than {gap.comparison.reference_label}, in percent"
    return bars.waterfall(start, _waterfall_steps(analysis, gap), "Adjusted gap", axis_label, ax)


def _gap_to_explain(analysis: PayAnalysis, attribute: str | None, label: Any) -> GroupGap:
    """That of the group which is named, or else the widest that is clear."""
    gaps = analysis.explained_gaps
    if attribute is not None:
        comparison = _named_comparison(analysis.comparisons, attribute)
        gaps = [gap for gap in gaps if gap.comparison is comparison]

    if label is None:
        widest = widest_clear_gap(gaps, attribute)
        if widest is None:
            raise InputError("There is no adjusted gap to explain. The summary says why.")
        return widest

    labels = [gap.label for gap in gaps]
    position = position_of(label, labels)
    if position is None:
        raise unknown_name("a group with an adjusted gap", label, labels)
    return gaps[position]


def _waterfall_steps(analysis: PayAnalysis, gap: GroupGap) -> pd.Series:
    """What allowing for each term does to the gap, the largest first, and then whatever they leave over."""
    explained = explained_by_term(analysis, gap)
    largest_first = np.argsort(-explained.abs().to_numpy(), kind="stable")
    steps = -explained.iloc[largest_first]
    if len(steps) > MOST_STEPS:
        others = pd.Series({"(other controls)": steps[MOST_STEPS - 1 :].sum()})
        steps = pd.concat([steps[: MOST_STEPS - 1], others])

    remainder = gap.adjusted("adjusted_gap") - gap.raw("mean_gap") - steps.sum()
    if abs(remainder) > 1e-9:
        payroll = analysis.payroll
        if payroll.in_logs and payroll.modelled.sum() == payroll.paid.sum():
            steps["(spread of pay within groups)"] = remainder
        else:
            steps["(spread of pay, and missing controls)"] = remainder
    return steps


def _named_comparison(comparisons: list[GroupComparison], attribute: str) -> GroupComparison:
    by_name = {comparison.name: comparison for comparison in comparisons}
    if attribute not in by_name:
        raise unknown_name("an attribute", attribute, by_name)
    return by_name[attribute]


def plot_gaps(analysis: PayAnalysis, ax: Axes | None) -> Axes:
    """Each group's gap in mean pay beside its adjusted gap."""
    table = analysis.gaps[analysis.gaps["mean_gap"].notna() & ~analysis.gaps["reference"]]
    if table.empty:
        raise InputError("No two groups are large enough to be compared.")
    legend = {
        "mean_gap": "gap in mean pay",
        "adjusted_gap": f"adjusted gap, with {100 * analysis.options.level:g}% interval",
    }
    table = table[[*legend, "adjusted_gap_low", "adjusted_gap_high"]].rename(columns=legend)
    return bars.before_and_after(table, "How much less the group is paid than its reference, in percent", ax)


def plot_quartiles(analysis: PayAnalysis, attribute: str | None, ax: Axes | None) -> Axes:
    """The make-up of each quarter of the staff, by one attribute. The default is the first."""
    comparisons = analysis.attribute_comparisons
    comparison = comparisons[0] if attribute is None else _named_comparison(comparisons, attribute)
    shares = quartile_shares(analysis, comparison).dropna(how="all")
    best_paid_first = shares.T[::-1].rename(index="{} quarter".format)
    return bars.stacked(best_paid_first, "Share of the people in that quarter, in percent", ax)


def plot_costs(planner: RaisePlanner, allocation: Allocation | None, ax: Axes | None) -> Axes:
    """Each rule's cost against the gap that it leaves, with a mark for a plan if there is one."""
    if not planner.can_raise:
        raise InputError(
            "Nobody who may get a raise is in a group that is clearly paid less, so there is nothing to draw."
        )
    gap_name = "gap in total pay" if planner.within else "adjusted gap"
    gap_name = gap_name.capitalize() if len(planner.goals) == 1 else f"Widest {gap_name}"
    unit = "percent" if planner.in_percent else "log points"
    axis_labels = [f"{gap_name} that is left, in {unit}", "Cost of the raises"]
    by_rule = planner.cost_curves.groupby("rule", sort=False)[["gap", "cost"]]
    curves = {RULES[rule].title: curve.set_axis(axis_labels, axis=1) for rule, curve in by_rule}
    mark = None if allocation is None else (allocation.widest_gap, allocation.cost)
    return bars.costs(curves, mark, ax)
