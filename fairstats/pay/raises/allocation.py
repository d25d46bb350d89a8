"""The raises that a rule gives, checked by analysing the new pay."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fairstats.core.arrays import Array
from fairstats.errors import InfeasibleError, InputError, advice, check_choice, check_number, listing
from fairstats.pay.analysis import PayAnalysis
from fairstats.pay.raises.goals import AdjustedGoal, Goal
from fairstats.pay.raises.planner import RaisePlanner
from fairstats.pay.raises.rules import RULES, LeastCost
from fairstats.render.blocks import money, percent

DEFAULT_TARGET = 0.01
# A gap that is past its target by no more than this has met it.
ROUNDING = 1e-9
# A budget is spent if less than this share of it is left.
UNSPENT = 1e-4
MOST_NAMED = 12


@dataclass(frozen=True, eq=False, kw_only=True)
class Allocation:
    """A plan's `raises`, in money for each row that was given, and what they do to the gaps."""

    planner: RaisePlanner
    rule: str
    target: float
    budget: float | None
    raises: Array

    @property
    def cost(self) -> float:
        return float(self.raises.sum())

    @cached_property
    def after(self) -> PayAnalysis:
        """The analysis of the new pay."""
        return self.planner.analysis.after_raises(self.raises)

    @cached_property
    def gaps_left(self) -> dict[Goal, float]:
        """Those that were to be closed, measured as the target is."""
        return dict(zip(self.planner.goals, self.planner.gaps_after(self.raises).tolist(), strict=True))

    @property
    def widest_gap(self) -> float:
        return max(self.gaps_left.values(), default=0.0)

    @property
    def gaps_past_target(self) -> dict[Goal, float]:
        return {goal: gap for goal, gap in self.gaps_left.items() if gap > self.target + ROUNDING}

    @property
    def shows_cost(self) -> bool:
        """Whether enough people get a raise for the sum to be published."""
        return not 0 < np.count_nonzero(self.raises) < self.planner.analysis.options.min_size

    @property
    def is_stopped_by_caps(self) -> bool:
        """Whether it misses the target for some other reason than that the money ran out."""
        steps = self.planner.steps
        least_step = max(steps.least, steps.round_to)
        has_money_left = self.budget is None or self.cost < self.budget * (1 - UNSPENT) - least_step
        return bool(self.gaps_past_target) and has_money_left

    @property
    def cautions(self) -> list[str]:
        cautions = []
        if self.is_stopped_by_caps:
            cautions.append(_out_of_reach(self))
        elif self.gaps_past_target and self.target > 0:
            cautions.append(
                f"The budget runs out before the target of {100 * self.target:g}%, at {percent(self.widest_gap)}."
            )
        about_others = _about_flags_left(self) if self.planner.within else _about_other_groups(self)
        return [*cautions, *about_others]


def allocate(planner: RaisePlanner, rule: str, target: Any, budget: Any) -> Allocation:
    """Raises under a rule. Without a budget, a target that is out of reach is refused."""
    check_choice("rule", rule, RULES)
    if planner.anyone and RULES[rule] is not LeastCost:
        raise InputError(
            advice("Only {} can tell whom to raise outside the groups, so {} needs it.", rule="least_cost", anyone=True)
        )
    if budget is not None:
        budget = check_number("budget", budget, 0, strict=True)
    default_target = DEFAULT_TARGET if budget is None else 0.0
    target = default_target if target is None else check_number("target", target, 0, 0.9)

    raises = planner.raises_in_money(rule, target, budget)
    allocation = Allocation(planner=planner, rule=rule, target=target, budget=budget, raises=raises)
    if budget is None and allocation.is_stopped_by_caps:
        raise InfeasibleError(_out_of_reach(allocation), advice(" Loosen {}, or aim for that.", cap=""))
    return allocation


def _out_of_reach(allocation: Allocation) -> str:
    # Rounded up, so that the figure can be passed as the target.
    gaps_left = [
        f"{math.ceil(gap * 1e4) / 100:g}% for {goal.name}" for goal, gap in allocation.gaps_past_target.items()
    ]
    if len(gaps_left) > MOST_NAMED:
        gaps_left[MOST_NAMED:] = [f"up to {math.ceil(allocation.widest_gap * 1e4) / 100:g}% for others"]
    planner = allocation.planner
    limits = "caps and eligibility" if planner.steps.are_free else "caps, eligibility and the minimum or rounding"
    cost = f" cost {money(allocation.cost)}, and" if allocation.shows_cost else ""
    message = (
        f"The {limits} keep a gap of {100 * allocation.target:g}% out of reach under the rule "
        f"{allocation.rule!r}. The raises that they allow{cost} leave {', '.join(gaps_left)}."
    )
    if (planner.in_review & planner.served).any():
        message += " People whose pay needs review get no raise."
    return message


def _about_other_groups(allocation: Allocation) -> Iterator[str]:
    """Of groups that the plan does not serve: any that it pushes past the target, or that their reference trails."""
    target = allocation.target
    served = [goal.gap.key for goal in allocation.planner.goals if isinstance(goal, AdjustedGoal)]
    by_chance = [goal.gap.key for goal in allocation.planner.by_chance]
    after = {gap.key: gap for gap in allocation.after.adjusted_gaps}
    for before in allocation.planner.analysis.adjusted_gaps:
        if before.key in served or before.comparison.is_intersection or before.key not in after:
            continue
        attribute, group = before.key
        left = after[before.key]
        gap_left = left.adjusted("adjusted_gap")
        was_no_concern = before.adjusted("adjusted_gap") <= target or before.adjusted("adjusted_gap_low") <= 0
        if was_no_concern and gap_left > target + ROUNDING and left.adjusted("adjusted_gap_low") > 0:
            yield f"The raises leave {attribute} {group} with a gap of {percent(gap_left)}. Add it to groups=."
        elif left.adjusted("adjusted_gap_high") < 0 and gap_left < -target - ROUNDING and before.key not in by_chance:
            reference = before.comparison.reference_label
            yield (
                f"By {attribute}, {group} is paid {percent(-gap_left)} more than {reference}, like for like, and the "
                f"plan leaves that. To close it, add {reference} to groups=."
            )


def _about_flags_left(allocation: Allocation) -> Iterator[str]:
    """Raises for one attribute can open a gap by another."""
    categories = allocation.after.categories
    assert categories is not None
    flagged = categories.index[categories["flag"]].unique("category")
    if len(flagged):
        yield f"After the raises, these categories are flagged: {listing(flagged, MOST_NAMED)}."
