"""From what a user asks of a plan to the plan, checked on the new pay."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairstats.core.arrays import Array
from fairstats.data.columns import Column, Key
from fairstats.data.frames import attach, column_or_extra, is_vector, open_source
from fairstats.data.labels import position_of
from fairstats.errors import (
    InfeasibleError,
    InputError,
    advice,
    check_choice,
    check_flag,
    check_number,
    listing,
    unknown_name,
)
from fairstats.pay.analysis import Analysis
from fairstats.pay.raises.planner import Group, Planner
from fairstats.pay.raises.rules import RULES, LeastCost
from fairstats.render.blocks import money, percent

# Without a cap, nobody's pay is multiplied by more than this.
NO_CAP = 100.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan:
    """`raises` is money for each row. `widest` is the largest gap left among the planner's groups."""

    planner: Planner
    rule: str
    target: float
    budget: float | None
    raises: Array
    after: Analysis
    widest: float
    cautions: list[str]

    @property
    def cost(self) -> float:
        return float(self.raises.sum())


def column_of(data: Any, argument: str, value: Any) -> Column:
    """A column of the data by its name, or values for its rows."""
    source, extras = open_source(data), dict[Key, Any]()
    key = column_or_extra(argument, value, extras)
    assert key is not None
    return attach(source, [key], extras).whole(argument).columns[key]


def planner(
    analysis: Analysis,
    data: Any,
    cap: Any = 0.3,
    eligible: Any = None,
    groups: Any = None,
    anyone: Any = False,
    measure: str = "adjusted_gap",
) -> Planner:
    check_choice("measure", measure, ("adjusted_gap", "coef"))
    if not analysis.payroll.logs:
        raise InputError(
            "Raises are planned in percent, so they need a model of log pay. Write np.log() around the pay."
        )
    if not any(analysis.estimated()):
        raise InputError("No group has an adjusted gap, so there is none to close. The summary says why.")
    caps = _caps(data, cap, analysis.payroll.modelled)
    if eligible is not None:
        column = column_of(data, "eligible", eligible)
        if column.missing().any() or not set(column.counts()) <= {0, 1}:
            raise InputError(
                f"eligible must be True or False in every row, but has "
                f"{listing(column.counts())}{' and blanks' * (not column.clean)}."
            )
        codes, labels = column.coded()
        caps = caps * np.array([label == 1 for label in labels])[codes]
    kennedy = measure == "adjusted_gap"
    behind = [
        (key, each, at)
        for key, each, at in analysis.estimated()
        if len(each.grouping.parts) == 1
        and (each.adjusted["adjusted_gap"][at] if kennedy else -each.estimates[0, at]) > 0
    ]
    chosen = behind if groups is None else _named(analysis, groups)
    return Planner(analysis=analysis, groups=chosen, caps=caps, anyone=check_flag("anyone", anyone), kennedy=kennedy)


def _caps(data: Any, cap: Any, modelled: Array) -> Array:
    if not isinstance(cap, str) and not is_vector(cap):
        caps = np.full(len(modelled), NO_CAP if cap is None else check_number("cap", cap, 0))
    elif (column := column_of(data, "cap", cap)).kind != "number" or not (column.values[modelled] >= 0).all():
        raise InputError("cap must be a number of at least 0 in every row, such as 0.1 for a raise of 10% at most.")
    else:
        caps = np.where(modelled, column.values, 0.0)
    if cap is not None and caps.max() > 1:
        raise InputError(
            f"cap is a share of pay, such as 0.1 for 10%, and at most 1, not {caps.max():g}. For no cap, pass None."
        )
    return caps


def _named(analysis: Analysis, groups: Any) -> list[Group]:
    pairs = list(groups) if isinstance(groups, list | tuple) else []
    if not pairs or not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise InputError(f'groups must list (attribute, group) pairs, as in [("sex", "female")], not {groups!r}.')
    found = {}
    for name, label in pairs:
        if not (own := [each for each in analysis.estimated() if each[0][0] == name]):
            raise unknown_name(
                "an attribute with an adjusted gap", name, {key[0]: 0 for key, *_ in analysis.estimated()}
            )
        if (at := position_of(label, labels := [key[1] for key, *_ in own])) is None:
            raise unknown_name(f"a group of {name} with an adjusted gap", label, labels)
        found[own[at][0]] = own[at]
    return list(found.values())


def plan(planner: Planner, rule: str, target: Any, budget: Any) -> Plan:
    check_choice("rule", rule, RULES)
    if planner.anyone and RULES[rule] is not LeastCost:
        raise InputError(
            advice("Only {} can tell whom to raise outside the groups, so {} needs it.", rule="least_cost", anyone=True)
        )
    budget = None if budget is None else check_number("budget", budget, 0, strict=True)
    target = (0.01 if budget is None else 0.0) if target is None else check_number("target", target, 0, 0.9)
    raises = np.zeros(len(planner.caps))
    if planner.possible:
        raises = planner.in_money(planner.plan(planner.rule(rule), target, budget))
    after = planner.analysis.paying(raises)
    gaps = {
        key: float(each.adjusted["adjusted_gap"][at] if planner.kennedy else -each.estimates[0, at])
        for key, each, at in after.estimated()
    }
    short = {key: gaps[key] for key, *_ in planner.groups if gaps[key] > target + 1e-9}
    cautions, cost = [], float(raises.sum())
    if short and (budget is None or cost < budget * (1 - 1e-4)):
        # Rounded up, so that the figure can be passed as the target.
        left = ", ".join(f"{math.ceil(gap * 1e4) / 100:g}% for {name} {group}" for (name, group), gap in short.items())
        reach = (
            f"The caps and eligibility keep a gap of {100 * target:g}% out of reach under the rule {rule!r}. "
            f"The raises that they allow cost {money(cost)}, and leave {left}."
        )
        if budget is None:
            raise InfeasibleError(reach, advice(" Loosen {}, or aim for that.", cap=""))
        cautions.append(reach)
    elif short and target:
        cautions.append(
            f"The budget runs out before the target of {100 * target:g}%, at {percent(max(short.values()))}."
        )
    return Plan(
        planner=planner, rule=rule, target=target, budget=budget, raises=raises, after=after,
        widest=max((gaps[key] for key, *_ in planner.groups), default=0.0),
        cautions=[*cautions, *_others(planner, gaps, target)],
    )  # fmt: skip


def _others(planner: Planner, gaps: dict[Any, float], target: float) -> list[str]:
    """Of groups that the plan does not serve: any that it pushes past the target, or that their reference trails."""
    served, notes = [key for key, *_ in planner.groups], []
    for key, each, at in planner.analysis.estimated():
        if key in served or each.grouping.parts[1:]:
            continue
        (name, group), reference = key, each.keys[each.position][1]
        if each.adjusted["adjusted_gap"][at] <= target < gaps[key] - 1e-9:
            notes.append(f"The raises leave {name} {group} with a gap of {percent(gaps[key])}. Add it to groups=.")
        elif each.adjusted["adjusted_gap_high"][at] < 0 and gaps[key] < -target:
            notes.append(
                f"By {name}, {group} is paid {percent(-gaps[key])} more than {reference}, like for like, and the plan "
                f"leaves that. To close it, make {group} the reference."
            )
    return notes
