"""From the arguments of `GapResults.raises` to a planner: whose gaps to close, who may be raised, and how far."""

from __future__ import annotations

from typing import Any

import numpy as np

from fairstats.core.arrays import Array
from fairstats.data.columns import Column, Key
from fairstats.data.frames import attach, column_or_extra, is_vector, open_source
from fairstats.data.labels import position_of
from fairstats.errors import InputError, check_choice, check_flag, check_number, listing, unknown_name
from fairstats.pay.analysis import PayAnalysis
from fairstats.pay.gaps.comparisons import GroupGap
from fairstats.pay.raises.planner import RaisePlanner, measured_gap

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
) -> RaisePlanner:
    """`data` is the frame that was analysed, in which `cap` and `eligible` may name columns."""
    check_choice("measure", measure, ("adjusted_gap", "coef"))
    if not analysis.payroll.in_logs:
        raise InputError(
            "Raises are planned in percent, so they need a model of log pay. Write np.log() around the pay."
        )
    if not analysis.adjusted_gaps:
        raise InputError("No group has an adjusted gap, so there is none to close. The summary says why.")

    caps = _read_caps(data, cap, analysis.payroll.modelled)
    if eligible is not None:
        caps = caps * _read_eligibility(data, eligible)
    in_percent = measure == "adjusted_gap"
    return RaisePlanner(
        analysis=analysis,
        gaps=_groups_paid_less(analysis, in_percent) if groups is None else _named_groups(analysis, groups),
        caps=caps,
        anyone=check_flag("anyone", anyone),
        in_percent=in_percent,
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


def _groups_paid_less(analysis: PayAnalysis, in_percent: bool) -> list[GroupGap]:
    """Of the attributes, and not of their intersections."""
    return [
        gap
        for gap in analysis.adjusted_gaps
        if not gap.comparison.is_intersection and measured_gap(gap, in_percent) > 0
    ]


def _named_groups(analysis: PayAnalysis, groups: Any) -> list[GroupGap]:
    """Each once, in the order in which they are named."""
    pairs = list(groups) if isinstance(groups, list | tuple) else []
    if not pairs or not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise InputError(f'groups must list (attribute, group) pairs, as in [("sex", "female")], not {groups!r}.')
    gaps = [_named_group(analysis, attribute, label) for attribute, label in pairs]
    return list(dict.fromkeys(gaps))


def _named_group(analysis: PayAnalysis, attribute: Any, label: Any) -> GroupGap:
    gaps = [gap for gap in analysis.adjusted_gaps if gap.attribute == attribute]
    if not gaps:
        attributes = dict.fromkeys(gap.attribute for gap in analysis.adjusted_gaps)
        raise unknown_name("an attribute with an adjusted gap", attribute, attributes)
    labels = [gap.label for gap in gaps]
    position = position_of(label, labels)
    if position is None:
        raise unknown_name(f"a group of {attribute} with an adjusted gap", label, labels)
    return gaps[position]
