"""A pay analysis as one HTML page, for a reader who is no statistician."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from fairstats.files import PathLike
from fairstats.pay.analysis import PayAnalysis
from fairstats.pay.raises.allocation import Allocation
from fairstats.pay.reporting import figures, tables
from fairstats.pay.reporting.findings import gap_findings
from fairstats.pay.reporting.method import ALL_LIMITS, method_facts, method_notes
from fairstats.pay.reporting.plans import plan_facts, plan_findings, plan_tables
from fairstats.pay.reporting.units import PayUnits
from fairstats.render import html, plots
from fairstats.render.blocks import Block, Notes


def write_pay_report(
    path: PathLike,
    title: str,
    analysis: PayAnalysis,
    cautions: Sequence[str],
    allocation: Allocation | None,
    units: PayUnits,
) -> Path:
    sections: html.Sections = {
        "Findings": _findings_section(analysis, cautions, allocation, units),
        "The gaps": _gaps_section(analysis, units),
        "The figures to file": tables.filing_tables(analysis),
        "Raises": [] if allocation is None else _raises_section(allocation, units),
        "Data and method": [method_facts(analysis, units, in_plain_words=True)],
        "Notes and limits": [Notes([*method_notes(analysis), *ALL_LIMITS])],
    }
    return html.write_report(path, title, sections)


def _findings_section(
    analysis: PayAnalysis, cautions: Sequence[str], allocation: Allocation | None, units: PayUnits
) -> list[Block]:
    findings = gap_findings(analysis, units)
    if allocation is not None:
        findings += plan_findings(allocation, units)
    blocks: list[Block] = [Notes([*findings, *cautions])]

    if analysis.explained_gaps:
        caption = (
            "From the gap in mean pay to the adjusted gap. Each step is what allowing for one control does to the gap, "
            "in percentage points."
        )
        if analysis.payroll.in_logs:
            caption += " The last step arises because a mean weighs high earners more than the model does."
        blocks.append(plots.picture(caption, partial(figures.plot_waterfall, analysis, None, None)))
    return blocks


def _gaps_section(analysis: PayAnalysis, units: PayUnits) -> list[Block]:
    blocks = tables.gap_tables(analysis, units)
    if len(analysis.explained_gaps) > 1:
        caption = "Each group's gap before and after allowing for the controls."
        blocks.append(plots.picture(caption, partial(figures.plot_gaps, analysis)))
    blocks.append(tables.quartile_table(analysis))
    return [*blocks, *tables.entity_tables(analysis), *tables.category_tables(analysis)]


def _raises_section(allocation: Allocation, units: PayUnits) -> list[Block]:
    blocks: list[Block] = [plan_facts(allocation, units), *plan_tables(allocation, units)]
    if allocation.planner.can_raise and allocation.shows_cost:
        caption = (
            "What it costs to narrow the gap. The underpaid are those furthest below the pay that the model expects of "
            "them. The least cost comes from raising the low-paid, whatever their merit."
        )
        blocks.append(plots.picture(caption, partial(figures.plot_costs, allocation.planner, allocation)))
    return blocks
