"""The raises that a rule gives, checked by analysing the new pay."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairstats.core.arrays import Array
from fairstats.errors import InfeasibleError, InputError, advice, check_choice, check_number
from fairstats.pay.analysis import PayAnalysis
from fairstats.pay.gaps.comparisons import GroupKey
from fairstats.pay.raises.planner import RaisePlanner, measured_gap
from fairstats.pay.raises.rules import RULES, LeastCost
from fairstats.render.blocks import money, percent

DEFAULT_TARGET = 0.01
# A gap that is past its target by no more than this has met it.
ROUNDING = 1e-9
# A budget is spent if less than this share of it is left.
UNSPENT = 1e-4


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
    def gaps_left(self) -> dict[GroupKey, float]:
        """Every group's, measured as the target is."""
        return {gap.key: measured_gap(gap, self.planner.in_percent) for gap in self.after.adjusted_gaps}

    @property
    def widest_gap(self) -> float:
        """The largest that is left, of those that were to be closed."""
        return max((self.gaps_left[key] for key in self.planner.keys), default=0.0)

    @property
    def gaps_past_target(self) -> dict[GroupKey, float]:
        """Of those that were to be closed."""
        return {key: self.gaps_left[key] for key in self.planner.keys if self.gaps_left[key] > self.target + ROUNDING}

    @property
    def is_stopped_by_caps(self) -> bool:
        """Whether it misses the target for some other reason than that the money ran out."""
        has_money_left = self.budget is None or self.cost < self.budget * (1 - UNSPENT)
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
        return [*cautions, *_about_other_groups(self)]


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
    gaps_left = ", ".join(
        f"{math.ceil(gap * 1e4) / 100:g}% for {attribute} {group}"
        for (attribute, group), gap in allocation.gaps_past_target.items()
    )
    return (
        f"The caps and eligibility keep a gap of {100 * allocation.target:g}% out of reach under the rule "
        f"{allocation.rule!r}. The raises that they allow cost {money(allocation.cost)}, and leave {gaps_left}."
    )


def _about_other_groups(allocation: Allocation) -> Iterator[str]:
    """Of groups that the plan does not serve: any that it pushes past the target, or that their reference trails."""
    target = allocation.target
    served = allocation.planner.keys
    for before in allocation.planner.analysis.adjusted_gaps:
        if before.key in served or before.comparison.is_intersection:
            continue
        attribute, group = before.key
        gap_left = allocation.gaps_left[before.key]
        if before.adjusted("adjusted_gap") <= target < gap_left - ROUNDING:
            yield f"The raises leave {attribute} {group} with a gap of {percent(gap_left)}. Add it to groups=."
        elif before.adjusted("adjusted_gap_high") < 0 and gap_left < -target:
            yield (
                f"By {attribute}, {group} is paid {percent(-gap_left)} more than {before.comparison.reference_label}, "
                f"like for like, and the plan leaves that. To close it, make {group} the reference."
            )
