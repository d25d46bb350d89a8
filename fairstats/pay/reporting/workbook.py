"""A pay analysis as a workbook."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.columns import Column, Label
from fairstats.files import PathLike
from fairstats.pay.analysis import PayAnalysis
from fairstats.pay.payroll import Payroll
from fairstats.pay.raises.allocation import Allocation
from fairstats.pay.reporting.findings import gap_findings
from fairstats.pay.reporting.method import ALL_LIMITS, method_facts, method_notes
from fairstats.pay.reporting.plans import plan_findings
from fairstats.render import spreadsheet

MONEY_COLUMNS = ("mean", "median", "pay", "raise", "new_pay", "shortfall", "expected", "expected_low", "expected_high")


def write_pay_workbook(
    path: PathLike, analysis: PayAnalysis, cautions: Sequence[str], allocation: Allocation | None, names: Column | None
) -> Path:
    """A sheet for each table. People are listed if they get a raise, and otherwise only if `names` are given."""
    tables = {
        "Gaps": analysis.gaps,
        "Quartiles": analysis.quartiles,
        "Categories": analysis.categories,
        "Decomposition": analysis.decomposition,
        "Left out": analysis.excluded,
        "Gaps after raises": None if allocation is None else allocation.after.gaps,
    }
    sheets = {"About": _about_sheet(analysis, cautions, allocation)}
    sheets |= {title: table.reset_index() for title, table in tables.items() if table is not None}

    people = _people(analysis.payroll, names)
    employees = analysis.employees.reset_index(drop=True)
    if allocation is not None:
        sheets["Raises"] = _raises_sheet(people, employees, allocation.raises)
    if names is not None:
        with_expected_pay = pd.concat([people, employees.drop(columns=["flag", "excluded"])], axis=1)
        sheets["Far below expected"] = with_expected_pay[employees["flag"]]
        with_reasons = pd.concat([people, employees[["pay", "excluded"]]], axis=1)
        sheets["People left out"] = with_reasons[employees["excluded"].notna()]
    return spreadsheet.write_workbook(path, sheets, _number_format)


def _about_sheet(analysis: PayAnalysis, cautions: Sequence[str], allocation: Allocation | None) -> pd.DataFrame:
    findings = gap_findings(analysis)
    if allocation is not None:
        findings += plan_findings(allocation)
    rows = [("Finding", finding) for finding in findings]
    rows += method_facts(analysis).pairs
    rows += [("Note", note) for note in (*cautions, *method_notes(analysis), *ALL_LIMITS)]
    return pd.DataFrame(rows, columns=["item", "text"])


def _people(payroll: Payroll, names: Column | None) -> pd.DataFrame:
    """Who each row is, and their groups. They go by row number, since an index may hold names."""
    columns = [pd.Series(np.arange(len(payroll.pay)) + 1, name="row")]
    if names is not None:
        codes, labels = names.coded()
        columns.append(_decoded("person", codes, labels))
    for attribute in payroll.attributes:
        columns.append(_decoded(attribute.name, payroll.codes[attribute.name], attribute.labels))
    if payroll.category is not None:
        columns.append(_decoded("category", payroll.category, payroll.categories))
    return pd.concat(columns, axis=1)


def _decoded(name: str, codes: Array, labels: Sequence[Label]) -> pd.Series:
    """Each row's label, and a blank where its code is -1."""
    return pd.Series(np.array([*labels, None], dtype=object)[codes], name=name)


def _raises_sheet(people: pd.DataFrame, employees: pd.DataFrame, raises: Array) -> pd.DataFrame:
    pay = employees["pay"]
    columns = {
        "pay": pay,
        "expected": employees["expected"],
        "raise": raises,
        "raise_share": raises / pay,
        "new_pay": pay + raises,
    }
    return pd.concat([people, pd.DataFrame(columns)], axis=1)[raises > 0]


def _number_format(column: str) -> str:
    if "_gap" in column or column.endswith("share"):
        return "0.0%"
    if column in MONEY_COLUMNS or column.startswith("adjusted_amount"):
        return "#,##0.00"
    if column == "se" or column.startswith(("coef", "raw_coef", "contribution", "p_")):
        return "0.0000"
    return "General"
