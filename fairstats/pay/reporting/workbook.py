"""A pay analysis as a workbook."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairstats.data.columns import Column
from fairstats.files import PathLike
from fairstats.pay.analysis import Analysis
from fairstats.pay.raises.planning import Plan
from fairstats.pay.reporting.text import LIMITS, facts, findings, notes, plan_findings
from fairstats.render import spreadsheet

MONEY = ("mean", "median", "pay", "raise", "new_pay", "shortfall", "expected", "expected_low", "expected_high")


def _number_format(column: str) -> str:
    if "_gap" in column or column.endswith("share"):
        return "0.0%"
    if column in MONEY or column.startswith("adjusted_amount"):
        return "#,##0.00"
    return "0.0000" if column.startswith(("coef", "raw_coef", "contribution", "p_")) or column == "se" else "General"


def _people(analysis: Analysis, names: Column | None) -> pd.DataFrame:
    """By row number, since an index may hold names."""
    payroll = analysis.payroll
    columns = [pd.Series(np.arange(len(payroll.pay)) + 1, name="row")]
    labelled = [(each.name, payroll.codes[each.name], each.labels) for each in payroll.attributes]
    labelled += [] if payroll.category is None else [("category", payroll.category, tuple(payroll.categories))]
    if names is not None:
        codes, labels = names.coded()
        labelled.insert(0, ("person", codes, tuple(labels)))
    columns += [
        pd.Series(np.array([*labels, None], dtype=object)[codes], name=name) for name, codes, labels in labelled
    ]
    return pd.concat(columns, axis=1)


def write(path: PathLike, analysis: Analysis, cautions: Sequence[str], plan: Plan | None, names: Column | None) -> Path:
    said = [*findings(analysis), *(plan_findings(plan) if plan else [])]
    about = [*(("Finding", line) for line in said), *facts(analysis).pairs]
    about += [("Note", line) for line in (*notes(analysis, cautions), *LIMITS)]
    tables = {
        "Gaps": analysis.gaps, "Quartiles": analysis.quartiles, "Categories": analysis.categories,
        "Decomposition": analysis.pooled, "Left out": analysis.excluded, "Gaps after raises": plan and plan.after.gaps,
    }  # fmt: skip
    sheets = {"About": pd.DataFrame(about, columns=["item", "text"])}
    sheets |= {title: table.reset_index() for title, table in tables.items() if table is not None}
    people, employees = _people(analysis, names), analysis.employees.reset_index(drop=True)
    if plan is not None:
        raises = employees[["pay", "expected"]].assign(**{"raise": plan.raises})
        raises = raises.assign(raise_share=raises["raise"] / raises["pay"], new_pay=raises["pay"] + plan.raises)
        sheets["Raises"] = pd.concat([people, raises], axis=1)[plan.raises > 0]
    if names is not None:
        listed = pd.concat([people, employees.drop(columns="flag")], axis=1)
        sheets["Far below expected"] = listed[employees["flag"]].iloc[:, :-1]
        sheets["People left out"] = listed[employees["excluded"].notna()].iloc[:, [*range(people.shape[1] + 1), -1]]
    return spreadsheet.write_workbook(path, sheets, _number_format)
