"""The tables of a pay analysis, as they are displayed."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.labels import labelled_index
from fairstats.pay.analysis import INTERVAL_COLUMNS, PayAnalysis
from fairstats.pay.filing import can_file, filing
from fairstats.pay.options import GapOptions
from fairstats.pay.reporting.extracts import quartile_shares
from fairstats.pay.reporting.units import PayUnits
from fairstats.render.blocks import Block, Notes, Table, fixed, percent

MOST_CATEGORY_ROWS = 30
FILINGS = {
    "uk": "United Kingdom: the six figures of the gender pay gap regulations",
    "eu": "European Union: Article 9(1) of Directive 2023/970, in which pay includes variable pay",
}


def gap_tables(analysis: PayAnalysis, units: PayUnits) -> list[Block]:
    """The raw gaps, and any adjusted gaps and gaps in variable pay. An intersection's small cells are not listed."""
    gaps = analysis.gaps
    in_money = partial(units.amount, beside=gaps["mean"].max())
    gaps = gaps[gaps["mean_gap"].notna() | _is_of_attribute(gaps, analysis)]

    tables: list[Block] = [_raw_gap_table(gaps, in_money)]
    adjusted = gaps[gaps["se"].notna()]
    if len(adjusted):
        tables.append(_adjusted_gap_table(adjusted, in_money, analysis.options))
    if "variable_share" in gaps:
        tables.append(_variable_pay_table(gaps))
    return tables


def _raw_gap_table(gaps: pd.DataFrame, in_money: Callable[[float], str]) -> Table:
    columns = {
        "people": _counts(gaps["n"]),
        "mean pay": list(map(in_money, gaps["mean"])),
        "median pay": list(map(in_money, gaps["median"])),
        "mean gap": _in_percent(gaps["mean_gap"]),
        "median gap": _in_percent(gaps["median_gap"]),
        "": _remarks(gaps),
    }
    return Table("Raw gaps: how much less each group is paid than its reference", pd.DataFrame(columns, gaps.index))


def _adjusted_gap_table(gaps: pd.DataFrame, in_money: Callable[[float], str], options: GapOptions) -> Table:
    columns = {
        "adjusted gap": _with_intervals(gaps),
        "in money": list(map(in_money, gaps["adjusted_amount"])),
        f"against {100 * options.tolerance:g}%": gaps["verdict"],
    }
    caption = f"Adjusted gaps: the same among people with like controls, with {100 * options.level:g}% intervals"
    return Table(caption, pd.DataFrame(columns, gaps.index))


def _variable_pay_table(gaps: pd.DataFrame) -> Table:
    columns = {
        "get any": _in_percent(gaps["variable_share"]),
        "mean gap": _in_percent(gaps["variable_mean_gap"]),
        "median gap": _in_percent(gaps["variable_median_gap"]),
        "gap in total pay": _in_percent(gaps["total_gap"]),
    }
    return Table("Variable pay: who gets any, and the gaps among those who do", pd.DataFrame(columns, gaps.index))


def quartile_table(analysis: PayAnalysis) -> Table:
    comparisons = analysis.attribute_comparisons
    shares = pd.concat([quartile_shares(analysis, comparison) for comparison in comparisons]).map(percent)
    index = labelled_index([key for comparison in comparisons for key in comparison.keys])
    caption = "Pay quartiles: each group's share of each quarter of the staff, ranked by pay"
    return Table(caption, shares.set_axis(index))


def entity_tables(analysis: PayAnalysis) -> list[Block]:
    """Each legal entity's gaps and quartiles, if there are any."""
    if analysis.entities is None or analysis.entities["reference"].all():
        return []
    quartiles = [
        replace(quartile_table(own), caption=f"Pay quartiles of {label}")
        for label, own in analysis.entity_analyses.items()
    ]
    return [Table("Each entity", _parts_frame(analysis, analysis.entities)), *quartiles]


def category_tables(analysis: PayAnalysis) -> list[Block]:
    """One table, if any category of worker has a group to compare. A long one keeps every flagged row."""
    table = analysis.categories
    if table is None or table["reference"].all():
        return []
    frame = _parts_frame(analysis, table)
    groups = table[~table["reference"]]
    caption = "Categories of worker, marked where the gap in mean total pay reaches the limit"
    if len(groups) > MOST_CATEGORY_ROWS:
        ranking = np.lexsort((-groups["n"].fillna(0), groups["mean_gap"].isna(), ~groups["flag"]))
        frame = frame.iloc[np.sort(ranking[: max(MOST_CATEGORY_ROWS, groups["flag"].sum())])]
        if len(frame) < len(groups):
            caption += (
                f". These are {len(frame):,} of {len(groups):,} rows, with all that are marked. The workbook has all"
            )
    return [Table(caption, frame)]


def _parts_frame(analysis: PayAnalysis, table: pd.DataFrame) -> pd.DataFrame:
    """A row for each group but the references, in a table of categories or of entities."""
    reference_sizes = {key[:2]: n for key, n in table.loc[table["reference"], "n"].items()}
    groups = table[~table["reference"]]
    columns = {
        "people": _counts(groups["n"]),
        "in reference": _counts(reference_sizes[key[:2]] for key in groups.index),
        "mean gap": _in_percent(groups["mean_gap"]),
        "median gap": _in_percent(groups["median_gap"]),
    }
    if "variable_mean_gap" in groups:
        columns["variable gap"] = _in_percent(groups["variable_mean_gap"])
        columns["total gap"] = _in_percent(groups["total_gap"])
    columns["adjusted gap"] = _with_intervals(groups)
    columns[""] = _remarks(groups)
    frame = pd.DataFrame(columns, groups.index)
    return frame.droplevel("attribute") if len(analysis.attribute_comparisons) == 1 else frame


def filing_tables(analysis: PayAnalysis) -> list[Block]:
    """The UK's figures and Article 9's, if the labels say who the men and the women are."""
    if not can_file(analysis):
        return []
    blocks: list[Block] = [Table(caption, filing(analysis, rules).map(percent)) for rules, caption in FILINGS.items()]
    notes = [
        "A gap is a share of men's pay, and is positive when women are paid less. A dash is a figure that is held back."
    ]
    if analysis.payroll.variable_pay is None:
        notes.append("No variable pay was given, so its figures are blank, and total pay is ordinary pay.")
    if (analysis.payroll.hours == 1).all():
        notes.append("No hours were given, so the pay is taken to be hourly, or for the same hours for everyone.")
    if analysis.categories is None:
        notes.append("Article 9(1)(g) also asks for the gap in each category of worker, and none were given.")
    else:
        notes.append("The gaps that Article 9(1)(g) asks for are in the table of categories of worker.")
    return [*blocks, Notes(notes)]


def decomposition_tables(analysis: PayAnalysis) -> list[Block]:
    """One table, if any attribute has an adjusted gap."""
    table = analysis.decomposition
    table = table[_is_of_attribute(table, analysis)]
    if table.empty:
        return []
    scale = "log pay" if analysis.payroll.in_logs else "money"
    digits = 4 if analysis.payroll.in_logs else 2
    caption = f"What explains each gap: in {scale}, negative where it lowers the group's pay, and in points of the gap"
    frame = table[["contribution", "se"]].rename(columns={"se": "std err"})
    frame = frame.assign(points=100 * table["explained_gap"].to_numpy())
    return [Table(caption, frame, {"contribution": digits, "std err": digits, "points": 1})]


def _is_of_attribute(table: pd.DataFrame, analysis: PayAnalysis) -> Array:
    """Which rows are of an attribute, and not of an intersection."""
    return np.asarray(table.index.get_level_values("attribute").isin(analysis.payroll.codes))


def _in_percent(shares: Iterable[float]) -> list[str]:
    return [percent(share) for share in shares]


def _counts(counts: Iterable[float]) -> list[str]:
    return ["-" if np.isnan(count) else f"{count:,.0f}" for count in counts]


def _with_intervals(table: pd.DataFrame) -> list[str]:
    """The adjusted gaps in percent, each with its interval if it has one."""
    cells = []
    for gap, low, high in table[list(INTERVAL_COLUMNS)].to_numpy().tolist():
        interval = "" if np.isnan(low) else f" [{fixed(100 * low, 1)}, {fixed(100 * high, 1)}]"
        cells.append(percent(gap) + interval)
    return cells


def _remarks(table: pd.DataFrame) -> list[str]:
    """The first that applies to each row: flagged, held back, or the reference."""
    remarks = np.select([table["mean_gap"].isna(), table["reference"]], ["held back", "reference"], "")
    if "flag" in table:
        remarks = np.where(table["flag"], [f"FLAG: paid {side}" for side in table["direction"]], remarks)
    return list(remarks)
