"""A pay analysis as a workbook."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fairstats.files import PathLike
from fairstats.pay.analysis import PayAnalysis
from fairstats.pay.filing import can_file, filing
from fairstats.pay.raises.allocation import Allocation
from fairstats.pay.reporting.findings import gap_findings
from fairstats.pay.reporting.method import ALL_LIMITS, method_facts, method_notes
from fairstats.pay.reporting.plans import plan_findings
from fairstats.pay.reporting.units import PayUnits
from fairstats.render import spreadsheet

FILING_SHEETS = {"uk": "UK figures", "eu": "EU Article 9"}
MONEY_COLUMNS = ("mean", "median", "pay", "raise", "new_pay", "shortfall", "expected", "expected_low", "expected_high")


def write_pay_workbook(
    path: PathLike, analysis: PayAnalysis, cautions: Sequence[str], allocation: Allocation | None, units: PayUnits
) -> Path:
    """A sheet for each table that may be published."""
    tables = {
        "Gaps": analysis.gaps,
        "Quartiles": analysis.quartiles,
        "Entities": analysis.entities,
        "Entity quartiles": analysis.entity_quartiles,
        "Categories": analysis.categories,
        "Decomposition": analysis.decomposition,
        "Left out": analysis.excluded,
        "Gaps after raises": None if allocation is None else allocation.after.gaps,
    }
    in_percent = set()
    if can_file(analysis):
        filings = {title: filing(analysis, rules).rename(columns=str) for rules, title in FILING_SHEETS.items()}
        in_percent = {name for table in filings.values() for name in table}
        tables |= filings
    sheets = {"About": _about_sheet(analysis, cautions, allocation, units)}
    sheets |= {title: table.reset_index() for title, table in tables.items() if table is not None}
    return spreadsheet.write_workbook(path, sheets, lambda name: "0.0%" if name in in_percent else number_format(name))


def _about_sheet(
    analysis: PayAnalysis, cautions: Sequence[str], allocation: Allocation | None, units: PayUnits
) -> pd.DataFrame:
    findings = gap_findings(analysis, units)
    if allocation is not None:
        findings += plan_findings(allocation, units)
    rows = [("Finding", finding) for finding in findings]
    rows += method_facts(analysis, units).pairs
    rows += [("Note", note) for note in (*cautions, *method_notes(analysis), *ALL_LIMITS)]
    return pd.DataFrame(rows, columns=["item", "text"])


def number_format(column: str) -> str:
    """Excel's."""
    if "_gap" in column or column.endswith("share"):
        return "0.0%"
    if column in MONEY_COLUMNS or column.startswith("adjusted_amount"):
        return "#,##0.00"
    if column == "se" or column.startswith(("coef", "raw_coef", "contribution", "p_")):
        return "0.0000"
    return "General"
