"""The workbook that lists people. It is kept apart from all that is published."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array, ratio
from fairstats.data.columns import Column, Label
from fairstats.files import PathLike
from fairstats.pay.analysis import PayAnalysis
from fairstats.pay.payroll import Payroll
from fairstats.pay.raises.allocation import Allocation
from fairstats.pay.reporting.workbook import number_format
from fairstats.render import spreadsheet

CONFIDENTIAL = "This file is confidential. It gives the pay of single people. Do not publish it or pass it on."
SHEETS = {
    "Raises": "Each raise, in the money that is paid. The column row is the place in the data, counted from 1.",
    "For review": "Pay so far from the expected that the data may be wrong, as when part-time hours are not recorded.",
    "Far below expected": "Pay below the range that is usual for like people in the reference group.",
    "People left out": "Those who are in none of the gaps, or only in the raw ones, and why.",
}


def write_people(path: PathLike, analysis: PayAnalysis, allocation: Allocation | None, names: Column | None) -> Path:
    people = _people(analysis.payroll, names)
    employees = analysis.employees.reset_index(drop=True)
    with_expected_pay = pd.concat([people, employees.drop(columns=["flag", "review", "excluded"])], axis=1)
    lists = {} if allocation is None else {"Raises": _raises_sheet(people, analysis, allocation.raises)}
    lists["For review"] = with_expected_pay[employees["review"]]
    lists["Far below expected"] = with_expected_pay[employees["flag"]]
    lists["People left out"] = pd.concat([people, employees[["pay", "excluded"]]], axis=1)[
        employees["excluded"].notna()
    ]

    about = [("Confidential", CONFIDENTIAL), *((title, SHEETS[title]) for title in lists)]
    sheets = {"Confidential": pd.DataFrame(about, columns=["item", "text"]), **lists}
    return spreadsheet.write_workbook(path, sheets, number_format)


def _raises_sheet(people: pd.DataFrame, analysis: PayAnalysis, raises: Array) -> pd.DataFrame:
    payroll = analysis.payroll
    columns = {
        "pay": payroll.money,
        "expected": analysis.employees["expected"].to_numpy() * payroll.hours,
        "raise": raises,
        "raise_share": ratio(raises, payroll.money),
        "new_pay": payroll.money + raises,
    }
    return pd.concat([people, pd.DataFrame(columns)], axis=1)[raises > 0]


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
