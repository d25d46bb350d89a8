"""The tables of a pay analysis, as they are displayed."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.labels import labelled_index
from fairstats.pay.analysis import INTERVAL_COLUMNS, PayAnalysis
from fairstats.pay.options import GapOptions
from fairstats.pay.reporting.extracts import quartile_shares
from fairstats.render.blocks import Block, Table, fixed, money, percent

MOST_CATEGORY_ROWS = 30


def gap_tables(analysis: PayAnalysis) -> list[Block]:
    """The raw gaps, and any adjusted gaps and gaps in variable pay. An intersection's small cells are not listed."""
    gaps = analysis.gaps
    typical_pay = gaps["mean"].max()
    gaps = gaps[gaps["mean_gap"].notna() | _is_of_attribute(gaps, analysis)]

    tables: list[Block] = [_raw_gap_table(gaps, typical_pay)]
    adjusted = gaps[gaps["se"].notna()]
    if len(adjusted):
        tables.append(_adjusted_gap_table(adjusted, typical_pay, analysis.options))
    if "variable_share" in gaps:
        tables.append(_variable_pay_table(gaps))
    return tables


def _raw_gap_table(gaps: pd.DataFrame, typical_pay: float) -> Table:
    columns = {
        "people": gaps["n"],
        "mean pay": _in_money(gaps["mean"], typical_pay),
        "median pay": _in_money(gaps["median"], typical_pay),
        "mean gap": _in_percent(gaps["mean_gap"]),
        "median gap": _in_percent(gaps["median_gap"]),
        "": _remarks(gaps),
    }
    return Table("Raw gaps: how much less each group is paid than its reference", pd.DataFrame(columns, gaps.index))


def _adjusted_gap_table(gaps: pd.DataFrame, typical_pay: float, options: GapOptions) -> Table:
    columns = {
        "adjusted gap": _with_intervals(gaps),
        "in money": _in_money(gaps["adjusted_amount"], typical_pay),
        f"against {100 * options.tolerance:g}%": gaps["verdict"],
    }
    caption = f"Adjusted gaps: the same among people with like controls, with {100 * options.level:g}% intervals"
    return Table(caption, pd.DataFrame(columns, gaps.index))


def _variable_pay_table(gaps: pd.DataFrame) -> Table:
    columns = {
        "get any": _in_percent(gaps["variable_share"]),
        "mean gap": _in_percent(gaps["variable_mean_gap"]),
        "median gap": _in_percent(gaps["variable_median_gap"]),
    }
    return Table("Variable pay: who gets any, and the gaps among those who do", pd.DataFrame(columns, gaps.index))


def quartile_table(analysis: PayAnalysis) -> Table:
    comparisons = analysis.attribute_comparisons
    shares = pd.concat([quartile_shares(analysis, comparison) for comparison in comparisons]).map(percent)
    index = labelled_index([key for comparison in comparisons for key in comparison.keys])
    caption = "Pay quartiles: each group's share of each quarter of the staff, ranked by pay"
    return Table(caption, shares.set_axis(index))


def category_tables(analysis: PayAnalysis) -> list[Block]:
    """One table, if any category of worker has a group to compare."""
    table = analysis.categories
    if table is None or table["reference"].all():
        return []
    # By category and attribute.
    reference_sizes = {key[:2]: n for key, n in table.loc[table["reference"], "n"].items()}
    groups = table[~table["reference"]]

    caption = "Categories of worker, marked where a gap in the mean reaches the limit"
    if len(groups) > MOST_CATEGORY_ROWS:
        caption += (
            f". These are {MOST_CATEGORY_ROWS} of {len(groups):,} rows, the largest marked groups first; "
            "the workbook has all"
        )
        groups = _most_notable(groups)

    columns = {
        "people": groups["n"],
        "in reference": [reference_sizes[key[:2]] for key in groups.index],
        "mean gap": _in_percent(groups["mean_gap"]),
        "median gap": _in_percent(groups["median_gap"]),
    }
    if "variable_mean_gap" in groups:
        columns["variable gap"] = _in_percent(groups["variable_mean_gap"])
    columns["adjusted gap"] = _with_intervals(groups)
    columns[""] = _remarks(groups, analysis.options.limit)

    frame = pd.DataFrame(columns, groups.index)
    if len(analysis.attribute_comparisons) == 1:
        frame = frame.droplevel("attribute")
    return [Table(caption, frame)]


def _most_notable(groups: pd.DataFrame) -> pd.DataFrame:
    """As many rows as are shown, in their own order. They are chosen by having figures, then a flag, then size."""
    ranking = np.lexsort((-groups["n"], ~groups["flag"], groups["mean_gap"].isna()))
    return groups.iloc[np.sort(ranking[:MOST_CATEGORY_ROWS])]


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


def _in_money(amounts: Iterable[float], typical_pay: float) -> list[str]:
    return [money(amount, typical_pay) for amount in amounts]


def _with_intervals(table: pd.DataFrame) -> list[str]:
    """The adjusted gaps in percent, each with its interval if it has one."""
    cells = []
    for gap, low, high in table[list(INTERVAL_COLUMNS)].to_numpy().tolist():
        interval = "" if np.isnan(low) else f" [{fixed(100 * low, 1)}, {fixed(100 * high, 1)}]"
        cells.append(percent(gap) + interval)
    return cells


def _remarks(table: pd.DataFrame, limit: float | None = None) -> list[str]:
    """The first that applies to each row: held back, the reference, or, given the `limit`, flagged."""
    conditions = [table["mean_gap"].isna(), table["reference"]]
    remarks = ["held back", "reference"]
    if limit is not None:
        conditions.append(table["flag"])
        remarks.append(f"{100 * limit:g}% or more")
    return list(np.select(conditions, remarks, ""))
