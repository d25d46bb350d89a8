"""A plan of raises in words and display tables."""

from __future__ import annotations

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.labels import labelled_index
from fairstats.errors import listing
from fairstats.pay.raises.allocation import ROUNDING, Allocation
from fairstats.pay.raises.arguments import NO_CAP
from fairstats.pay.raises.goals import AdjustedGoal, CategoryGoal
from fairstats.pay.raises.rules import RULES, UnderpaidFirst
from fairstats.pay.reporting.units import PLAIN_UNITS, PayUnits
from fairstats.render.blocks import Block, Facts, Notes, Table, fixed, in_words, percent
from fairstats.render.summary import Summary


def plan_summary(allocation: Allocation) -> Summary:
    findings = Notes(plan_findings(allocation, PLAIN_UNITS))
    return Summary("Raises", [plan_facts(allocation, PLAIN_UNITS), findings, *plan_tables(allocation, PLAIN_UNITS)])


def plan_findings(allocation: Allocation, units: PayUnits) -> list[str]:
    """What the raises cost and do, and what they leave."""
    planner = allocation.planner
    findings = []
    if (allocation.raises > 0).any():
        findings.append(_cost_and_effect(allocation, units))
        findings += _about_expected_pay(allocation)
        findings += [] if planner.within else _intersections_left(allocation)
    elif allocation.widest_gap <= allocation.target + ROUNDING:
        findings.append(_why_no_raises(allocation))
    return [*findings, *_left_to_chance(allocation), *_about_review(allocation), *allocation.cautions]


def _why_no_raises(allocation: Allocation) -> str:
    target = f"{100 * allocation.target:g}%"
    if allocation.planner.within:
        return f"No flagged category has a gap past {target}, so no raises are planned."
    if _left_to_chance(allocation):
        return f"No adjusted gap is both past {target} and clearly more than chance, so no raises are planned."
    return f"No adjusted gap that the plan aims at is past {target}, so no raises are needed."


def _left_to_chance(allocation: Allocation) -> list[str]:
    behind = {goal.name: goal.sign * goal.gap.adjusted("adjusted_gap") for goal in allocation.planner.by_chance}
    names = [f"{name} ({percent(gap)})" for name, gap in behind.items() if gap > allocation.target]
    if not names:
        return []
    return [
        f"The plan passes over {in_words(names)}, as that could be chance among so many people and groups. To close "
        "such a gap all the same, name the group."
    ]


def _about_review(allocation: Allocation) -> list[str]:
    planner = allocation.planner
    count = int((planner.in_review & planner.served).sum())
    if not count:
        return []
    return [
        f"The plan leaves out {_people(count)} whose pay is so far below the expected that the data may be wrong, as "
        "when part-time hours are not recorded. Review them first, since they may account for some of the gap."
    ]


def _people(count: int) -> str:
    return "1 person" if count == 1 else f"{count:,} people"


def _cost_and_effect(allocation: Allocation, units: PayUnits) -> str:
    planner = allocation.planner
    analysis = planner.analysis
    is_raised = allocation.raises > 0
    if planner.within:
        which_gap = (
            f"the widest of {len(planner.goals):,} flagged gaps" if len(planner.goals) > 1 else "the flagged gap"
        )
        which_gap += " in total pay"
    else:
        which_gap = "the widest adjusted gap" if len(planner.goals) > 1 else "the adjusted gap"
    gap_left = percent(allocation.widest_gap) if planner.in_percent else f"{fixed(allocation.widest_gap)} in logs"
    if not allocation.shows_cost:
        few = f"fewer than {analysis.options.min_size} people"
        return f"Raises for {few} would bring {which_gap} to {gap_left}. Their cost is held back."

    money_paid = analysis.payroll.money
    shares_of_pay = allocation.raises[is_raised] / money_paid[is_raised]
    cost = units.amount(allocation.cost) + units.per_period
    if analysis.publication.shows_total:
        cost += f" or {percent(allocation.cost / money_paid[analysis.payroll.paid].sum(), 2)} of all pay"
    return (
        f"Raises for {_people(is_raised.sum())}, costing {cost}, would bring {which_gap} to {gap_left}. "
        f"The median raise is {percent(float(np.median(shares_of_pay)))}, "
        f"and the largest {percent(shares_of_pay.max())}."
    )


def _about_expected_pay(allocation: Allocation) -> list[str]:
    """Who ends above their expected pay, and who is as far below it as those who are raised, but gets nothing."""
    planner = allocation.planner
    modelled = planner.analysis.payroll.modelled
    findings = []
    if count := int(planner.above_expected(allocation.raises).sum()):
        why = "The target cannot be met otherwise, so the" if RULES[allocation.rule] is UnderpaidFirst else "The"
        findings.append(f"{why} plan leaves {_people(count)} of those who are raised above their expected pay.")

    raised_shortfalls = planner.shortfall[(allocation.raises > 0) & modelled]
    if len(raised_shortfalls):
        least = max(raised_shortfalls.min(), 0.0)
        is_outside = modelled & ~planner.served & ~planner.in_review & (allocation.raises == 0)
        count = int((is_outside & (planner.shortfall > least)).sum())
        how_far = f"at least {percent(-np.expm1(-least))} below" if least else "below"
        findings.append(
            f"Outside the groups that it serves, the plan gives nothing to {_people(count)} whose pay is {how_far} the "
            "expected too."
        )
    return findings


def _intersections_left(allocation: Allocation) -> list[str]:
    """Gaps in two attributes add up, so closing each to the target leaves their combination past it."""
    served = [goal.key for goal in allocation.planner.goals if isinstance(goal, AdjustedGoal)]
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


def plan_facts(allocation: Allocation, units: PayUnits) -> Facts:
    """What was asked of the plan."""
    pairs = [
        ("Rule", RULES[allocation.rule].title),
        ("Target", _describe_target(allocation)),
        ("Cap on a raise", _describe_caps(allocation.planner.caps)),
    ]
    steps = allocation.planner.steps
    amounts = {"Budget": allocation.budget, "Least raise": steps.minimum, "Rounded to": steps.round_to}
    pairs += [(label, units.amount(amount)) for label, amount in amounts.items() if amount]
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


def plan_tables(allocation: Allocation, units: PayUnits) -> list[Block]:
    """The adjusted gaps before and after, and the flagged categories if the plan is for those."""
    tables: list[Block] = []
    if allocation.planner.within and allocation.planner.goals:
        tables.append(_categories_table(allocation))
    if allocation.planner.analysis.adjusted_gaps:
        tables.append(_groups_table(allocation, units))
    return tables


def _categories_table(allocation: Allocation) -> Table:
    before = allocation.planner.analysis.categories
    assert before is not None
    gaps = dict(zip(before.index, before["total_gap"], strict=True))
    rows = {
        goal.key: {
            "raises go to": goal.behind_label,
            "total gap": percent(gaps[goal.key]),
            "meets the target": goal not in allocation.gaps_past_target,
        }
        for goal in allocation.planner.goals
        if isinstance(goal, CategoryGoal)
    }
    index = labelled_index(list(rows), "").rename(["category", "attribute", "group"])
    return Table("The flagged categories", pd.DataFrame(list(rows.values()), index))


def _groups_table(allocation: Allocation, units: PayUnits) -> Table:
    """A group's raises are held back where its pay after them is."""
    gaps_after = {gap.key: gap for gap in allocation.after.adjusted_gaps}
    rows = {}
    for before in allocation.planner.analysis.adjusted_gaps:
        after = gaps_after[before.key]
        comparison = after.comparison
        raises = allocation.raises[comparison.members(comparison.groups[after.position])]
        is_shown = comparison.is_shown[after.position]
        rows[before.key] = {
            "raises": f"{np.count_nonzero(raises):,}" if is_shown else "-",
            "cost": units.amount(raises.sum() if is_shown else np.nan, allocation.cost),
            "adjusted gap": percent(before.adjusted("adjusted_gap")),
            "after": percent(after.adjusted("adjusted_gap")),
            "mean gap": percent(before.raw("mean_gap")),
            "and after": percent(after.raw("mean_gap")),
        }
    caption = "Each gap now, and when the model is fitted again to the new pay. A person counts under each attribute"
    return Table(caption, pd.DataFrame(list(rows.values()), labelled_index(list(rows))))
