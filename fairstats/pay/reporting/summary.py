"""The summary of a pay analysis."""

from __future__ import annotations

from collections.abc import Sequence

from fairstats.pay.analysis import PayAnalysis
from fairstats.pay.reporting import tables
from fairstats.pay.reporting.findings import gap_findings
from fairstats.pay.reporting.method import LIMITS_OF_ADJUSTMENT, method_facts, method_notes
from fairstats.pay.reporting.units import PLAIN_UNITS
from fairstats.render.blocks import Block, Notes
from fairstats.render.summary import Summary


def gap_summary(analysis: PayAnalysis, cautions: Sequence[str]) -> Summary:
    blocks: list[Block] = [
        method_facts(analysis, PLAIN_UNITS),
        Notes(gap_findings(analysis, PLAIN_UNITS)),
        *tables.gap_tables(analysis, PLAIN_UNITS),
        *tables.decomposition_tables(analysis),
        tables.quartile_table(analysis),
        *tables.entity_tables(analysis),
        *tables.category_tables(analysis),
        Notes([*cautions, *method_notes(analysis), *LIMITS_OF_ADJUSTMENT]),
    ]
    return Summary("Pay gaps", blocks)
