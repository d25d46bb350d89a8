"""A plan of raises in words and display tables."""

from __future__ import annotations

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.labels import labelled_index
from fairstats.errors import listing
from fairstats.pay.raises.allocation import ROUNDING, Allocation
from fairstats.pay.raises.arguments import NO_CAP
from fairstats.pay.raises.rules import RULES
from fairstats.render.blocks import Facts, Notes, Table, fixed, money, percent
from fairstats.render.summary import Summary


def plan_summary(allocation: Allocation) -> Summary:
    return Summary("Raises", [plan_facts(allocation), Notes(plan_findings(allocation)), plan_table(allocation)])


def plan_findings(allocation: Allocation) -> list[str]:
    """What the raises cost and do, and what they leave."""
    findings = []
    if (allocation.raises > 0).any():
        findings.append(_cost_and_effect(allocation))
        findings += _intersections_left(allocation)
    elif allocation.widest_gap <= allocation.target + ROUNDING:
        findings.append(f"No group's adjusted gap is past {100 * allocation.target:g}%, so no raises are needed.")
    return [*findings, *allocation.cautions]


def _cost_and_effect(allocation: Allocation) -> str:
    planner = allocation.planner
    payroll = planner.analysis.payroll
    is_raised = allocation.raises > 0
    shares_of_pay = allocation.raises[is_raised] / payroll.pay[is_raised]
    share_of_payroll = allocation.cost / payroll.pay[payroll.paid].sum()
    which_gap = "the widest adjusted gap" if len(planner.gaps) > 1 else "the adjusted gap"
    gap_left = percent(allocation.widest_gap) if planner.in_percent else f"{fixed(allocation.widest_gap)} in logs"
    return (
        f"Raises for {is_raised.sum():,} people, costing {money(allocation.cost)} or {percent(share_of_payroll, 2)} "
        f"of all pay, would bring {which_gap} to {gap_left}. "
        f"The median raise is {percent(float(np.median(shares_of_pay)))}, "
        f"and the largest {percent(shares_of_pay.max())}."
    )


def _intersections_left(allocation: Allocation) -> list[str]:
    """Gaps in two attributes add up, so closing each to the target leaves their combination past it."""
    served = allocation.planner.keys
    reached = max(allocation.widest_gap, allocation.target) + ROUNDING
    wider = [
        (gap.adjusted("adjusted_gap_low"), f"{gap.label} ({percent(gap.adjusted('adjusted_gap'))})")
        for gap in allocation.after.adjusted_gaps
        if gap.comparison.is_intersection and gap.key not in served and gap.adjusted("adjusted_gap") > reached
    ]
    if not wider:
        return []
    clearest_first = listing(description for _, description in sorted(wider, reverse=True))
    return [
        f"The plan does not aim at combinations of attributes, and leaves these with wider gaps: {clearest_first}. "
        "To close them too, list them among its groups."
    ]


def plan_facts(allocation: Allocation) -> Facts:
    """What was asked of the plan."""
    pairs = [
        ("Rule", RULES[allocation.rule].title),
        ("Target", _describe_target(allocation)),
        ("Cap on a raise", _describe_caps(allocation.planner.caps)),
    ]
    if allocation.budget is not None:
        pairs.append(("Budget", money(allocation.budget)))
    return Facts(pairs)


def _describe_target(allocation: Allocation) -> str:
    if allocation.budget is not None and allocation.target == 0:
        return "the smallest gap that the budget allows"
    if allocation.planner.in_percent:
        return f"{100 * allocation.target:g}%"
    return f"{allocation.target:g} in logs"


def _describe_caps(caps: Array) -> str:
    """Of the people who may get a raise."""
    caps = caps[caps > 0]
    if not len(caps) or caps.min() >= NO_CAP:
        return "none"
    if caps.min() == caps.max():
        return percent(caps[0])
    return "each person's own"


def plan_table(allocation: Allocation) -> Table:
    """Each group's raises, and its gaps before and after them."""
    gaps_before = allocation.planner.analysis.adjusted_gaps
    rows = {}
    for before, after in zip(gaps_before, allocation.after.adjusted_gaps, strict=True):
        comparison = before.comparison
        raises = allocation.raises[comparison.codes == comparison.groups[before.position]]
        rows[before.key] = {
            "raises": int((raises > 0).sum()),
            "cost": money(raises.sum(), allocation.cost),
            "adjusted gap": percent(before.adjusted("adjusted_gap")),
            "after": percent(after.adjusted("adjusted_gap")),
            "mean gap": percent(before.raw("mean_gap")),
            "and after": percent(after.raw("mean_gap")),
        }
    caption = "Each gap now, and when the model is fitted again to the new pay. A person counts under each attribute"
    return Table(caption, pd.DataFrame(list(rows.values()), labelled_index(list(rows))))
