"""A pay analysis in words and display tables: its summary and its report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from fairstats.data.labels import labelled_index
from fairstats.errors import listing
from fairstats.files import PathLike
from fairstats.pay.analysis import Analysis
from fairstats.pay.gaps.comparisons import GapAnalysis
from fairstats.pay.raises.planner import Group
from fairstats.pay.raises.planning import NO_CAP, Plan
from fairstats.pay.raises.rules import RULES
from fairstats.pay.reporting import figures
from fairstats.pay.reporting.figures import costs, explained, quartile_shares, waterfall, widest
from fairstats.render import html, plots
from fairstats.render.blocks import Block, Facts, Notes, Table, fixed, in_words, money, percent
from fairstats.render.summary import Summary

MOST_CATEGORIES = 30
HELD_BACK = "held back"
LIMITS = (
    "These are statistics, not legal findings. An adjusted gap may have a lawful cause that the data does not record, "
    "and the lack of one does not show that each person is paid fairly.",
    "A control may itself carry bias. If one group is passed over for promotion, allowing for grade or job hides that, "
    "and counts it as explained.",
    "Pay is taken as given. The EU and UK rules each say who counts and what goes into hourly and variable pay.",
)


def _less(gap: float) -> str:
    return f"{percent(abs(gap))} {'more' if gap < 0 else 'less'}"


def _interval(table: pd.DataFrame) -> list[str]:
    figures = table[["adjusted_gap", "adjusted_gap_low", "adjusted_gap_high"]].to_numpy().tolist()
    return [
        percent(gap) + ("" if np.isnan(low) else f" [{fixed(100 * low, 1)}, {fixed(100 * high, 1)}]")
        for gap, low, high in figures
    ]


def findings(analysis: Analysis) -> list[str]:
    lines = [line for each in analysis.singles for line in _about(analysis, each)]
    if (table := analysis.categories) is not None:
        others = table[~table["reference"]]
        flagged, compared = (others[rows].index.unique(0) for rows in (others["flag"], others["mean_gap"].notna()))
        lines.append(
            f"{len(flagged):,} of the {len(compared):,} categories of worker that are large enough to compare "
            f"{'has' if len(flagged) == 1 else 'have'} a gap of {100 * analysis.options.limit:g}% or more"
            + (f": {in_words(flagged)}." if 0 < len(flagged) <= 5 else ".")
        )
    return lines


def _about(analysis: Analysis, each: GapAnalysis) -> Iterator[str]:
    """An attribute's widest gap."""
    name, gaps, chosen = (
        each.grouping.name,
        each.raw["mean_gap"].copy(),
        widest(analysis, each.grouping.name),
    )
    gaps[each.position] = np.nan
    if np.isnan(gaps).all():
        yield f"By {name}, no two groups have {analysis.options.min_size} people each, so no gap is shown."
        return
    at = chosen[2] if chosen else int(np.nanargmax(np.abs(gaps)))
    (_, group), (_, reference) = each.keys[at], each.keys[each.position]
    line = (
        f"By {name}, the {group} group is paid {_less(gaps[at])} than the {reference} group on average "
        f"({money(each.raw['mean'][at])} against {money(each.raw['mean'][each.position])}), and "
        f"{_less(each.raw['median_gap'][at])} at the median."
    )
    if (variable := each.variable) and not np.isnan(variable["variable_share"][at]):
        shares, gap = variable["variable_share"], variable["variable_mean_gap"][at]
        line += f" {shares[at]:.0%} of them get variable pay, against {shares[each.position]:.0%}"
        line += "." if np.isnan(gap) else f", and those get {_less(gap)} of it on average."
    yield line
    if chosen is None:
        yield f"By {name}, there is no adjusted gap. The notes say why."
    else:
        yield _adjusted(analysis, chosen)


def _adjusted(analysis: Analysis, chosen: Group) -> str:
    (key, each, at), options, terms = chosen, analysis.options, analysis.payroll.terms
    row = {name: values[at] for name, values in (each.adjusted | each.test(options.tolerance)).items()}
    alike = [
        *(terms if len(terms) <= 8 else [f"the {len(terms)} controls"]),
        *(name for name in each.payroll.codes if name != key[0]),
    ]
    verdict = {
        "exceeds": "That is clearly past",
        "within": "That is clearly within",
        "unclear": "It cannot be told whether that is past",
    }
    line = (
        f"{f'Among people alike in {in_words(alike)}' if alike else 'With no controls'}, they are paid "
        f"{_less(row['adjusted_gap'])}, or about {money(abs(row['adjusted_amount']), each.raw['mean'][at])} each. This "
        f"is the adjusted gap. "
        f"Allowing for chance, it lies between {percent(row['adjusted_gap_low'])} and "
        f"{percent(row['adjusted_gap_high'])}. {verdict[row['verdict']]} the tolerance of {100 * options.tolerance:g}%."
    )
    parts = explained(analysis, chosen) * np.sign(each.raw["mean_gap"][at])
    if len(parts) and parts.max() >= 0.005:
        line += f" Of the controls, {parts.idxmax()} explains most: {100 * parts.max():.1f} percentage points."
    if others := [
        k[1]
        for k, _, i in analysis.estimated()
        if k[0] == key[0] and i != at and each.test(options.tolerance)["verdict"][i] == "exceeds"
    ]:
        line += f" The gap is also clearly past the tolerance for {in_words(others)}."
    return line


def facts(analysis: Analysis) -> Facts:
    payroll, options, model = analysis.payroll, analysis.options, analysis.model
    assert model is not None
    references = "; ".join("{}: {}".format(*each.keys[each.position]) for each in analysis.singles)
    people = f"{len(payroll.pay):,} given, {payroll.paid.sum():,} in the raw gaps, "
    people += f"{payroll.modelled.sum():,} in the adjusted ones"
    y, weights = payroll.response, model.regression.weights
    total = weights @ (y - np.average(y, weights=weights)) ** 2
    fit = percent(1 - weights @ model.solution.residuals**2 / total if total else np.nan, 0)
    pairs = [*payroll.facts.items(), ("Reference", references), ("People", people)]
    pairs.append(("Model", f"accounts for {fit} of the differences in {'log ' * payroll.logs}pay (R-squared)"))
    return Facts(
        [
            *pairs,
            ("Intervals", f"{100 * options.level:g}%, from robust ({options.cov_type}) errors and the t distribution"),
        ]
    )


def _remarks(table: pd.DataFrame, limit: float = 0.0) -> list[str]:
    flags = table["flag"] if "flag" in table else np.zeros(len(table), dtype=bool)
    return list(
        np.select(
            [table["mean_gap"].isna(), table["reference"], flags],
            [HELD_BACK, "reference", f"{100 * limit:g}% or more"],
            "",
        )
    )


def _in_percent(table: pd.DataFrame, **columns: str) -> dict[str, list[str]]:
    return {label: list(map(percent, table[name])) for name, label in columns.items() if name in table}


def _gap_tables(analysis: Analysis) -> list[Block]:
    gaps, options, typical = analysis.gaps, analysis.options, analysis.gaps["mean"].max()
    gaps = gaps[gaps["mean_gap"].notna() | gaps.index.get_level_values(0).isin(analysis.payroll.codes)]
    shown = {
        "people": gaps["n"],
        **{f"{name} pay": [money(each, typical) for each in gaps[name]] for name in ("mean", "median")},
    }
    shown |= _in_percent(gaps, mean_gap="mean gap", median_gap="median gap") | {"": _remarks(gaps)}
    blocks: list[Block] = [
        Table("Raw gaps: how much less each group is paid than its reference", pd.DataFrame(shown, gaps.index))
    ]
    if len(adjusted := gaps[gaps["se"].notna()]):
        shown = {
            "adjusted gap": _interval(adjusted),
            "in money": [money(each, typical) for each in adjusted["adjusted_amount"]],
        }
        shown[f"against {100 * options.tolerance:g}%"] = adjusted["verdict"]
        caption = f"Adjusted gaps: the same among people with like controls, with {100 * options.level:g}% intervals"
        blocks.append(Table(caption, pd.DataFrame(shown, adjusted.index)))
    if "variable_share" in gaps:
        shown = _in_percent(
            gaps, variable_share="get any", variable_mean_gap="mean gap", variable_median_gap="median gap"
        )
        blocks.append(
            Table("Variable pay: who gets any, and the gaps among those who do", pd.DataFrame(shown, gaps.index))
        )
    return blocks


def _quartile_table(analysis: Analysis) -> Table:
    shares = pd.concat([quartile_shares(analysis, each) for each in analysis.singles]).map(percent)
    index = labelled_index([key for each in analysis.singles for key in each.keys])
    return Table(
        "Pay quartiles: each group's share of each quarter of the staff, ranked by pay", shares.set_axis(index)
    )


def _category_tables(analysis: Analysis) -> list[Block]:
    if (table := analysis.categories) is None or (others := table[~table["reference"]]).empty:
        return []
    peers = {key[:2]: n for key, n in table.loc[table["reference"], "n"].items()}
    caption = "Categories of worker, marked where a gap in the mean reaches the limit"
    if (count := len(others)) > MOST_CATEGORIES:
        others = others.iloc[
            np.sort(np.lexsort((-others["n"], ~others["flag"], others["mean_gap"].isna()))[:MOST_CATEGORIES])
        ]
        caption += (
            f". These are {MOST_CATEGORIES} of {count:,} rows, the largest marked groups first; the workbook has all"
        )
    shown = {"people": others["n"], "in reference": [peers[key[:2]] for key in others.index]}
    shown |= _in_percent(others, mean_gap="mean gap", median_gap="median gap", variable_mean_gap="variable gap")
    frame = pd.DataFrame(
        shown | {"adjusted gap": _interval(others), "": _remarks(others, analysis.options.limit)}, others.index
    )
    return [Table(caption, frame.droplevel("attribute") if len(analysis.singles) == 1 else frame)]


def _decomposition_tables(analysis: Analysis) -> list[Block]:
    table = analysis.pooled
    if (table := table[table.index.get_level_values(0).isin(analysis.payroll.codes)]).empty:
        return []
    scale, figures = "log pay" if analysis.payroll.logs else "money", table[["contribution", "se"]]
    caption = f"What explains each gap: in {scale}, negative where it lowers the group's pay, and in points of the gap"
    shown = figures.rename(columns={"se": "std err"}).assign(points=100 * table["explained_gap"].to_numpy())
    digits = 4 if analysis.payroll.logs else 2
    return [Table(caption, shown, {"contribution": digits, "std err": digits, "points": 1})]


def notes(analysis: Analysis, cautions: Sequence[str]) -> list[str]:
    payroll, options, model = analysis.payroll, analysis.options, analysis.model
    assert model is not None
    lines = [*cautions, *payroll.notes]
    for name, codes in payroll.codes.items():
        if unknown := int((codes[payroll.paid] < 0).sum()):
            lines.append(f"{name} is unknown for {unknown:,} of the people. They are in none of its groups.")
    if model.regression.effects.rank <= sum(model.regression.sizes) - len(model.regression.sizes):
        lines.append(
            f"Some levels of {in_words(payroll.controls.absorbed)} occur only together. What those explain is credited "
            "to the factor with more levels."
        )
    if any(table is not None and table["mean_gap"].isna().any() for table in (analysis.gaps, analysis.categories)):
        lines.append(f"A figure is held back if the group or its reference has under {options.min_size} people.")
    return [
        *lines,
        "A negative gap means that the group is paid more. People on one pay who straddle two quartiles are shared "
        "between them, each group in the same proportion.",
    ]


def summary(analysis: Analysis, cautions: Sequence[str]) -> Summary:
    tables = [
        *_gap_tables(analysis),
        *_decomposition_tables(analysis),
        _quartile_table(analysis),
        *_category_tables(analysis),
    ]
    closing = Notes([*notes(analysis, cautions), *LIMITS[:2]])
    return Summary("Pay gaps", [facts(analysis), Notes(findings(analysis)), *tables, closing])


def plan_findings(plan: Plan) -> list[str]:
    payroll, raised = plan.planner.analysis.payroll, plan.raises > 0
    if not raised.any():
        met = f"No group's adjusted gap is past {100 * plan.target:g}%, so no raises are needed."
        return [*([met] if plan.widest <= plan.target + 1e-9 else []), *plan.cautions]
    shares, which = plan.raises[raised] / payroll.pay[raised], "the widest" if plan.planner.groups[1:] else "the"
    gap = percent(plan.widest) if plan.planner.kennedy else f"{fixed(plan.widest)} in logs"
    line = (
        f"Raises for {raised.sum():,} people, costing {money(plan.cost)} or "
        f"{percent(plan.cost / payroll.pay[payroll.paid].sum(), 2)} of all pay, would bring {which} adjusted gap to "
        f"{gap}. "
        f"The median raise is {percent(float(np.median(shares)))}, and the largest {percent(shares.max())}."
    )
    return [line, *_combinations_left(plan), *plan.cautions]


def _combinations_left(plan: Plan) -> list[str]:
    """Gaps in two attributes add up, so closing each to the target leaves their combination past it."""
    served, reached = [key for key, *_ in plan.planner.groups], max(plan.widest, plan.target) + 1e-9
    left = [
        (each.adjusted["adjusted_gap_low"][at], f"{key[1]} ({percent(each.adjusted['adjusted_gap'][at])})")
        for key, each, at in plan.after.estimated()
        if each.grouping.parts[1:] and key not in served and each.adjusted["adjusted_gap"][at] > reached
    ]
    if not left:
        return []
    names = listing(name for _, name in sorted(left, reverse=True))
    return [
        f"The plan does not aim at combinations of attributes, and leaves these with wider gaps: {names}. "
        "To close them too, list them among its groups."
    ]


def plan_blocks(plan: Plan) -> list[Block]:
    planner, caps = plan.planner, plan.planner.caps[plan.planner.caps > 0]
    cap = (
        "none"
        if not len(caps) or caps.min() >= NO_CAP
        else percent(caps[0])
        if not np.ptp(caps)
        else "each person's own"
    )
    target = f"{100 * plan.target:g}%" if planner.kennedy else f"{plan.target:g} in logs"
    pairs = [
        ("Rule", RULES[plan.rule].title),
        ("Target", "the smallest gap that the budget allows" if plan.budget and not plan.target else target),
    ]
    pairs += [("Cap on a raise", cap), *([] if plan.budget is None else [("Budget", money(plan.budget))])]
    rows = {}
    for (key, each, at), (_, after, _) in zip(planner.analysis.estimated(), plan.after.estimated(), strict=True):
        own = plan.raises[each.codes == each.groups[at]]
        gaps = [
            percent(its[at])
            for its in (
                each.adjusted["adjusted_gap"],
                after.adjusted["adjusted_gap"],
                each.raw["mean_gap"],
                after.raw["mean_gap"],
            )
        ]
        rows[key] = [int((own > 0).sum()), money(own.sum(), plan.cost), *gaps]
    names = ["raises", "cost", "adjusted gap", "after", "mean gap", "and after"]
    caption = "Each gap now, and when the model is fitted again to the new pay. A person counts under each attribute"
    return [Facts(pairs), Table(caption, pd.DataFrame(list(rows.values()), labelled_index(list(rows)), names))]


def plan_summary(plan: Plan) -> Summary:
    pairs, table = plan_blocks(plan)
    return Summary("Raises", [pairs, Notes(plan_findings(plan)), table])


def report(path: PathLike, title: str, analysis: Analysis, cautions: Sequence[str], plan: Plan | None) -> Path:
    opening: list[Block] = [Notes([*findings(analysis), *(plan_findings(plan) if plan else []), *cautions])]
    if widest(analysis) is not None:
        caption = (
            "From the gap in mean pay to the adjusted gap. Each step is what allowing for one control does to the gap, "
            "in percentage points."
        )
        spread = " The last step arises because a mean weighs high earners more than the model does."
        opening.append(
            plots.picture(caption + spread * analysis.payroll.logs, partial(waterfall, analysis, None, None))
        )
    gaps = _gap_tables(analysis)
    if len(list(analysis.estimated())) > 1:
        gaps.append(
            plots.picture(
                "Each group's gap before and after allowing for the controls.", partial(figures.gaps, analysis)
            )
        )
    raises = plan_blocks(plan) if plan else []
    if plan and plan.planner.possible:
        caption = (
            "What it costs to narrow the gap. The underpaid are those furthest below the pay that the model expects of "
            "them. The least cost comes from raising the low-paid, whatever their merit."
        )
        raises.append(plots.picture(caption, partial(costs, plan.planner, plan)))
    sections: html.Sections = {
        "Findings": opening,
        "The gaps": [*gaps, _quartile_table(analysis), *_category_tables(analysis)],
        "Raises": raises,
        "Data and method": [facts(analysis)],
        "Notes and limits": [Notes([*notes(analysis, ()), *LIMITS])],
    }
    return html.write_report(path, title, sections)
