"""A reduction in words and pictures: its summary and its report."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairstats.audit.reduction import LIMITS, ReductionAudit, errors_table
from fairstats.files import PathLike
from fairstats.render import html, plots
from fairstats.render.blocks import Block, Facts, Notes, Table, fixed
from fairstats.render.summary import Summary
from fairstats.results import base
from fairstats.results.records import Projection, Reduction, ReductionDetails

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def component_names(projection: Projection) -> list[str]:
    return [f"PC{position + 1}" for position in range(len(projection.variance))]


def _kept(record: Reduction, projection: Projection) -> float:
    return float(projection.variance.sum() / record.total_variance)


def _data_facts(record: Reduction) -> list[tuple[str, str]]:
    design = record.projection.map.design
    pairs = base.data_facts(design, record.census, record.roles, record.kernel, "Columns")
    listed = "all but the sensitive ones" if design.formula == "." else pairs[0][1]
    return [("Columns", f"{listed} ({len(design.predictors.names):,}{', standardised' * record.scale})"), *pairs[1:]]


def _model_facts(record: Reduction, plain: Projection) -> list[tuple[str, str]]:
    mine = record.projection
    if record.minimax is not None:
        method = "minimax reconstruction loss; the worst group's excess is {:.4g}, within {:.0e} of the optimum".format(
            *record.minimax
        )
    elif record.blind:
        method = "blind projection"
    else:
        method = f"decorrelation with {record.coding} coding, beta = {record.beta:.4g}"
    return [
        ("Method", method + ("" if record.eps is None else f", for eps = {record.eps:g}")),
        ("Components", str(len(mine.variance))),
        ("Variance kept", f"{fixed(_kept(record, mine))} (plain PCA {fixed(_kept(record, plain))})"),
        ("CoD", f"{fixed(mine.cod)} (plain PCA {fixed(plain.cod)})"),
        ("||Ys||^2", f"{mine.penalty:.4g} (plain PCA {plain.penalty:.4g})"),
        ("Transform", base.reads_statement(mine.map)),
    ]


def _components(record: Reduction, plain: Projection) -> list[Block]:
    """Two sensitive columns to a table, so that it stays narrow enough to print."""
    mine, names = record.projection, plain.map.design.sensitive.names

    def beside(label: str, values: Sequence[np.ndarray]) -> pd.DataFrame:
        pair = [
            pd.Series(each, component_names(projection)) for each, projection in zip(values, (mine, plain), strict=True)
        ]
        return pd.concat(pair, axis=1, keys=[label, "in PCA"])

    parts = [beside("variance share", [each.variance / record.total_variance for each in (mine, plain)])]
    parts += [beside(name, [each.correlations[at] for each in (mine, plain)]) for at, name in enumerate(names)]
    tables: list[Block] = []
    for start in range(0, len(parts), 2):
        table = pd.concat(parts[start : start + 2], axis=1)
        caption = "More correlations" if start else "Share of variance and correlations, each beside plain PCA's"
        tables.append(Table(caption, table, dict.fromkeys(table.columns, 4)))
    return tables


def _notes(record: Reduction) -> list[str]:
    return [line for line in (record.census.describe(), *record.notes) if line]


def summary(record: Reduction, details: ReductionDetails) -> Summary:
    notes = Notes(
        [*_notes(record), "Zero correlation is not secrecy: audit() tries to recover each attribute from the scores."]
    )
    facts = Facts(_data_facts(record) + _model_facts(record, details.plain))
    return Summary(
        "Fair principal components",
        [facts, *_components(record, details.plain), errors_table(details.errors.frame()), notes],
    )


def plot_scree(record: Reduction, details: ReductionDetails, ax: Axes | None) -> Axes:
    shares = pd.DataFrame(
        {"this reduction": pd.Series(record.projection.variance), "plain PCA": pd.Series(details.plain.variance)}
    )
    return plots.lines(shares.set_axis(shares.index + 1) / record.total_variance, "Component", "Share of variance", ax)


def plot_frontier(record: Reduction, details: ReductionDetails, ax: Axes | None) -> Axes:
    marks = {
        name: (each.cod, _kept(record, each))
        for name, each in (("this reduction", record.projection), ("plain PCA", details.plain))
    }
    curve = pd.DataFrame(details.frontier, columns=["CoD of the scores", "Share of variance kept"])
    return plots.frontier(curve, marks, "blind projections" if record.blind else "decorrelation, by beta", ax)


def report(
    path: PathLike,
    title: str,
    record: Reduction,
    details: ReductionDetails,
    audit: ReductionAudit,
    pictures: Sequence[Block],
) -> Path:
    mine, plain = record.projection, details.plain
    findings = [
        f"On the training rows, {len(mine.variance)} components keep {_kept(record, mine):.1%} of the variance, "
        f"against {_kept(record, plain):.1%} for plain PCA.",
        f"There, taken linearly, the sensitive attributes explain {mine.cod:.2%} of the scores' variance, "
        f"against {plain.cod:.2%} for plain PCA.",
        f"Scoring a new row {base.reads_statement(mine.map)}.",
    ]
    scree = plots.picture("Each component's share of the variance.", lambda ax: plot_scree(record, details, ax))
    sections: html.Sections = {
        "Findings": [Notes([*findings, *audit.findings])],
        "Data and formula": [Facts(_data_facts(record))],
        "The model": [Facts(_model_facts(record, plain)), *_components(record, plain), scree],
        "The trade-off": [
            plots.picture(
                "Variance kept against CoD, on the training rows.", lambda ax: plot_frontier(record, details, ax)
            )
        ],
        "The audit": [*audit.summary().blocks[1:], *pictures],
        "Limits of the claim": [Notes([*_notes(record), *LIMITS])],
    }
    return html.write_report(path, title, sections)
