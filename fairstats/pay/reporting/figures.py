"""The pictures of a pay analysis."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairstats.data.labels import position_of
from fairstats.errors import InputError, unknown_name
from fairstats.pay.analysis import Analysis
from fairstats.pay.gaps.comparisons import GapAnalysis
from fairstats.pay.gaps.raw import QUARTILES
from fairstats.pay.raises.planner import Group, Planner
from fairstats.pay.raises.planning import Plan
from fairstats.pay.raises.rules import RULES
from fairstats.render import bars

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_STEPS = 10
AVERAGING = "(spread of pay within groups)"


def widest(analysis: Analysis, attribute: str | None = None) -> Group | None:
    """An attribute's group whose adjusted gap is surely widest. The default is the first attribute that has one."""
    found = list(analysis.estimated())
    attribute = attribute or next((key[0] for key, *_ in found), None)

    def surely(group: Group) -> float:
        low, high = (group[1].adjusted[f"adjusted_gap_{end}"][group[2]] for end in ("low", "high"))
        return float(max(low, -high))

    return max((each for each in found if each[0][0] == attribute), key=surely, default=None)


def explained(analysis: Analysis, group: Group) -> pd.Series:
    """Each term's part of a group's gap, as a share of the reference's pay."""
    table = analysis.pooled
    own = [key[:2] == group[0] for key in table.index]
    return table["explained_gap"][own].droplevel([0, 1]).iloc[:-1]


def _comparison(found: list[GapAnalysis], attribute: str | None) -> GapAnalysis:
    by_name = {each.grouping.name: each for each in found}
    if attribute is not None and attribute not in by_name:
        raise unknown_name("an attribute", attribute, by_name)
    return found[0] if attribute is None else by_name[attribute]


def waterfall(analysis: Analysis, attribute: str | None, label: Any, ax: Axes | None) -> Axes:
    name, chosen = _comparison(analysis.comparisons, attribute).grouping.name, widest(analysis, attribute)
    if label is not None:
        own = [each for each in analysis.estimated() if attribute is None or each[0][0] == name]
        if (at := position_of(label, labels := [key[1] for key, *_ in own])) is None:
            raise unknown_name("a group with an adjusted gap", label, labels)
        chosen = own[at]
    if chosen is None:
        raise InputError("There is no adjusted gap to explain. The summary says why.")
    (_, group), each, at = chosen
    parts, start = explained(analysis, chosen), float(each.raw["mean_gap"][at])
    steps = -parts.iloc[np.argsort(-parts.abs().to_numpy(), kind="stable")]
    if len(steps) > MOST_STEPS:
        steps = pd.concat([steps[: MOST_STEPS - 1], pd.Series({"(other controls)": steps[MOST_STEPS - 1 :].sum()})])
    if abs(rest := each.adjusted["adjusted_gap"][at] - start - steps.sum()) > 1e-9:
        steps[
            AVERAGING
            if each.payroll.logs and each.payroll.modelled.sum() == each.payroll.paid.sum()
            else "(spread of pay, and missing controls)"
        ] = rest
    axis = f"How much less {group} is paid than {each.keys[each.position][1]}, in percent"
    return bars.waterfall(("Gap in mean pay", start), steps, "Adjusted gap", axis, ax)


def gaps(analysis: Analysis, ax: Axes | None) -> Axes:
    table = analysis.gaps[analysis.gaps["mean_gap"].notna() & ~analysis.gaps["reference"]]
    if table.empty:
        raise InputError("No two groups are large enough to be compared.")
    names = {
        "mean_gap": "gap in mean pay",
        "adjusted_gap": f"adjusted gap, with {100 * analysis.options.level:g}% interval",
    }
    table = table[[*names, "adjusted_gap_low", "adjusted_gap_high"]].rename(columns=names)
    return bars.before_and_after(table, "How much less the group is paid than its reference, in percent", ax)


def quartile_shares(analysis: Analysis, each: GapAnalysis) -> pd.DataFrame:
    """(groups, quartiles)."""
    own = analysis.quartiles.index.get_level_values(0) == each.grouping.name
    labels = pd.Index([label for _, label in each.keys], dtype=object)
    return pd.DataFrame(analysis.quartiles["share"][own].to_numpy().reshape(-1, 4), labels, list(QUARTILES))


def quartiles(analysis: Analysis, attribute: str | None, ax: Axes | None) -> Axes:
    shares = quartile_shares(analysis, _comparison(analysis.singles, attribute)).dropna(how="all").T[::-1]
    return bars.stacked(shares.rename(index="{} quarter".format), "Share of the people in that quarter, in percent", ax)


def costs(planner: Planner, plan: Plan | None, ax: Axes | None) -> Axes:
    if not planner.possible:
        raise InputError("Nobody who may get a raise is in a group that is paid less, so there are no costs to draw.")
    left = "Adjusted gap" if len(planner.groups) == 1 else "Widest adjusted gap"
    names = [f"{left} that is left, in {'percent' if planner.kennedy else 'log points'}", "Cost of the raises"]
    by_rule = planner.curves.groupby("rule", sort=False)[["gap", "cost"]]
    curves = {RULES[rule].title: curve.set_axis(names, axis=1) for rule, curve in by_rule}
    return bars.costs(curves, None if plan is None else (plan.widest, plan.cost), ax)
