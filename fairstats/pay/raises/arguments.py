"""From the arguments of `GapResults.raises` to a planner: whose gaps to close, who may be raised, and how far."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairstats.audit.statistics.significance import holm
from fairstats.core.arrays import Array
from fairstats.data.columns import Column, Key
from fairstats.data.frames import attach, column_or_extra, is_vector, open_source
from fairstats.data.labels import position_of
from fairstats.errors import InputError, advice, check_choice, check_flag, check_number, listing, unknown_name
from fairstats.pay.analysis import PayAnalysis, category_signs
from fairstats.pay.gaps.comparisons import GroupKey
from fairstats.pay.raises.goals import AdjustedGoal, CategoryGoal, Goal
from fairstats.pay.raises.planner import RaisePlanner
from fairstats.pay.raises.steps import RaiseSteps

# Without a cap, nobody's pay is multiplied by more than this.
NO_CAP = 100.0


def planner_for(
    analysis: PayAnalysis,
    data: Any,
    *,
    cap: Any = 0.3,
    eligible: Any = None,
    groups: Any = None,
    anyone: Any = False,
    measure: str = "adjusted_gap",
    within: str | None = None,
    minimum: Any = None,
    round_to: Any = None,
    include_review: Any = False,
) -> RaisePlanner:
    """`data` is the frame that was analysed, in which `cap` and `eligible` may name columns."""
    check_choice("measure", measure, ("adjusted_gap", "coef"))
    if not analysis.payroll.in_logs:
        raise InputError(
            "Raises are planned in percent, so they need a model of log pay. Write np.log() around the pay."
        )
    anyone = check_flag("anyone", anyone)
    in_percent = measure == "adjusted_gap"
    goals: Sequence[Goal]
    by_chance: list[AdjustedGoal] = []
    if within is not None:
        check_choice("within", within, ["category"])
        _check_suits_categories(analysis, groups, anyone, in_percent)
        goals = _flagged_categories(analysis)
    elif not analysis.adjusted_gaps:
        raise InputError("No group has an adjusted gap, so there is none to close. The summary says why.")
    elif groups is None:
        goals, by_chance = _groups_behind(analysis, in_percent)
    else:
        goals = _named_groups(analysis, groups, in_percent)

    payroll = analysis.payroll
    caps = _read_caps(data, cap, payroll.modelled if within is None else payroll.paid)
    if eligible is not None:
        caps = caps * _read_eligibility(data, eligible)
    in_review = np.zeros(len(caps), dtype=bool)
    if not check_flag("include_review", include_review):
        expected = analysis.expected
        in_review[payroll.modelled] = expected.is_doubtful & (expected.fitted > payroll.response)
    steps = RaiseSteps(
        minimum=0.0 if minimum is None else check_number("minimum", minimum, 0),
        round_to=0.0 if round_to is None else check_number("round_to", round_to, 0, strict=True),
    )
    return RaisePlanner(
        analysis=analysis,
        goals=goals,
        caps=caps,
        in_review=in_review,
        anyone=anyone,
        in_percent=in_percent,
        within=within is not None,
        steps=steps,
        by_chance=by_chance,
    )


def column_of(data: Any, argument: str, value: Any) -> Column:
    """A column of the data by its name, or values for its rows."""
    source = open_source(data)
    extras: dict[Key, Any] = {}
    key = column_or_extra(argument, value, extras)
    assert key is not None
    return attach(source, [key], extras).whole(argument).columns[key]


def _read_caps(data: Any, cap: Any, modelled: Array) -> Array:
    """The largest raise of each row that was given, as a share of its pay."""
    if cap is None:
        return np.full(len(modelled), NO_CAP)

    if isinstance(cap, str) or is_vector(cap):
        column = column_of(data, "cap", cap)
        if column.kind != "number" or not (column.values[modelled] >= 0).all():
            raise InputError("cap must be a number of at least 0 in every row, such as 0.1 for a raise of 10% at most.")
        caps = np.where(modelled, column.values, 0.0)
    else:
        caps = np.full(len(modelled), check_number("cap", cap, 0))

    if caps.max() > 1:
        raise InputError(
            f"cap is a share of pay, such as 0.1 for 10%, and at most 1, not {caps.max():g}. For no cap, pass None."
        )
    return caps


def _read_eligibility(data: Any, eligible: Any) -> Array:
    column = column_of(data, "eligible", eligible)
    if column.missing().any() or not set(column.counts()) <= {0, 1}:
        blanks = "" if column.clean else " and blanks"
        raise InputError(f"eligible must be True or False in every row, but has {listing(column.counts())}{blanks}.")
    codes, labels = column.coded()
    is_true = np.array([label == 1 for label in labels])
    return np.asarray(is_true[codes])


def _groups_behind(analysis: PayAnalysis, in_percent: bool) -> tuple[list[AdjustedGoal], list[AdjustedGoal]]:
    """Those whose gap is significant, allowing for the number of groups, and then the others.

    They are of the attributes, and not of their intersections. A reference is behind the group that is furthest ahead.
    """
    gaps = [gap for gap in analysis.adjusted_gaps if not gap.comparison.is_intersection]
    p_values = holm(np.array([gap.adjusted("p_value") for gap in gaps]))
    is_significant = dict(zip(gaps, p_values < 1 - analysis.options.level, strict=True))
    significant: dict[GroupKey, AdjustedGoal] = {}
    others: dict[GroupKey, AdjustedGoal] = {}
    for gap in sorted(gaps, key=lambda gap: -max(gap.adjusted("coef"), 0)):
        goal = AdjustedGoal(gap=gap, sign=1.0 if gap.adjusted("coef") < 0 else -1.0, in_percent=in_percent)
        (significant if is_significant[gap] else others).setdefault(goal.key, goal)
    return list(significant.values()), [goal for key, goal in others.items() if key not in significant]


def _named_groups(analysis: PayAnalysis, groups: Any, in_percent: bool) -> list[AdjustedGoal]:
    """Each once, in the order in which they are named."""
    pairs = list(groups) if isinstance(groups, list | tuple) else []
    if not pairs or not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise InputError(f'groups must list (attribute, group) pairs, as in [("sex", "female")], not {groups!r}.')
    goals = [_named_group(analysis, attribute, label, in_percent) for attribute, label in pairs]
    return list({goal.key: goal for goal in goals}.values())


def _named_group(analysis: PayAnalysis, attribute: Any, label: Any, in_percent: bool) -> AdjustedGoal:
    gaps = [gap for gap in analysis.adjusted_gaps if gap.attribute == attribute]
    if not gaps:
        attributes = dict.fromkeys(gap.attribute for gap in analysis.adjusted_gaps)
        raise unknown_name("an attribute with an adjusted gap", attribute, attributes)
    goals = [AdjustedGoal(gap=gap, sign=1.0, in_percent=in_percent) for gap in gaps]
    furthest_ahead = max(gaps, key=lambda gap: gap.adjusted("coef"))
    goals.append(AdjustedGoal(gap=furthest_ahead, sign=-1.0, in_percent=in_percent))
    labels = [goal.key[1] for goal in goals]
    position = position_of(label, labels)
    if position is None:
        raise unknown_name(f"a group of {attribute} with an adjusted gap", label, labels)
    return goals[position]


def _check_suits_categories(analysis: PayAnalysis, groups: Any, anyone: bool, in_percent: bool) -> None:
    if analysis.payroll.category is None:
        raise InputError(advice("{} needs categories of worker. Name their column with {}.", within="category", by=""))
    if groups is not None or anyone or not in_percent:
        raise InputError(
            advice("{} raises whoever is behind in total pay in each flagged category, ", within="category"),
            advice("so it cannot go with {}, {} or {}.", groups="", anyone=True, measure="coef"),
        )


def _flagged_categories(analysis: PayAnalysis) -> list[CategoryGoal]:
    payroll = analysis.payroll
    goals = []
    for (category, own), part in zip(analysis.category_analyses.items(), analysis.publication.categories, strict=True):
        for comparison in own.comparisons:
            signs = category_signs(comparison)
            rows_by_group = comparison.rows_by_group(own.payroll.paid)
            for position in np.flatnonzero(signs):
                attribute, group = comparison.keys[position]
                goal = CategoryGoal(
                    sign=signs[position],
                    payroll=payroll,
                    key=(category, attribute, group),
                    behind_label=group if signs[position] > 0 else comparison.reference_label,
                    group_rows=part.rows[rows_by_group[position]],
                    reference_rows=part.rows[rows_by_group[comparison.reference_position]],
                )
                goals.append(goal)
    return goals
