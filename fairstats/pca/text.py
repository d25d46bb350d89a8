"""A reduction in words: its summary and its report."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import pandas as pd

from fairstats.core.arrays import Array
from fairstats.files import PathLike
from fairstats.model.text import data_facts, reads_statement
from fairstats.pca.audit import LIMITS, ReductionAudit, errors_table
from fairstats.pca.details import AnyPCADetails
from fairstats.pca.figures import plot_frontier, plot_scree
from fairstats.pca.fit import PCAFit, Projection
from fairstats.render import html, plots
from fairstats.render.blocks import Block, Facts, Notes, Table, denoised, fixed, to_show_gap, with_interval
from fairstats.render.summary import Summary


def summary(fit: PCAFit, details: AnyPCADetails) -> Summary:
    caution = "Zero correlation is not secrecy: audit() tries to recover each attribute from the scores."
    if fit.recovery is not None:
        caution = "The limit is for boosted trees and a logistic regression. A stronger model may recover more."
    blocks = [
        Facts(_data_facts(fit) + _model_facts(fit, details.plain)),
        *_recovery_table(fit),
        *_component_tables(fit, details.plain),
        errors_table(details.errors),
        *_loadings_table(fit),
        Notes([*_notes(fit), caution]),
    ]
    return Summary("Fair principal components", blocks)


def report(
    path: PathLike,
    title: str,
    fit: PCAFit,
    details: AnyPCADetails,
    audit: ReductionAudit,
    *,
    plain_scores: Block,
    fair_scores: Block,
) -> Path:
    """Write the HTML page. `plain_scores` and `fair_scores` are pictures of the audited rows."""
    fair = fit.projection
    plain = details.plain
    variance_finding = (
        f"On the training rows, {len(fair.variance)} components keep {fit.share_kept(fair):.1%} of the variance, "
        f"against {fit.share_kept(plain):.1%} for plain PCA."
    )
    beyond = " and beyond the legitimate factors" if fair.predictor.design.legitimate.width else ""
    cod_finding = (
        f"There, taken linearly{beyond}, the sensitive attributes explain {fair.cod:.2%} of the scores' variance, "
        f"against {plain.cod:.2%} for plain PCA."
    )
    reads_finding = f"Scoring a new row {reads_statement(fair.predictor)}."
    scree = plots.picture("Each component's share of the variance.", partial(plot_scree, fit, details))
    against = "CoD, on the training rows" if fit.recovery is None else "the best probe's AUC. The line is the limit"
    frontier = plots.picture(f"Variance kept against {against}.", partial(plot_frontier, fit, details))
    audit_without_findings = audit.summary().blocks[1:]
    sections: html.Sections = {
        "Findings": [
            Notes([variance_finding, *audit.findings[:3]]),
            fair_scores,
            Notes([cod_finding, reads_finding, *audit.findings[3:]], "In more detail"),
        ],
        "Data and formula": [Facts(_data_facts(fit))],
        "The model": [
            Facts(_model_facts(fit, plain)),
            *_component_tables(fit, plain),
            *_loadings_table(fit),
            scree,
            plain_scores,
        ],
        "The trade-off": [*_recovery_table(fit), frontier],
        "The audit": list(audit_without_findings),
        "Limits of the claim": [Notes([*_notes(fit), *LIMITS])],
    }
    return html.write_report(path, title, sections)


def _data_facts(fit: PCAFit) -> list[tuple[str, str]]:
    """Those of any fit, with the columns in place of the formula."""
    design = fit.predictor.design
    (_, formula), *other_facts = data_facts(design, fit.counts, fit.roles, fit.kernel)
    columns = "all but the sensitive ones" if design.formula == "." else formula
    scaling = ", standardised" if fit.scale else ""
    return [("Columns", f"{columns} ({len(design.predictors.names):,}{scaling})"), *other_facts]


def _method(fit: PCAFit) -> str:
    if fit.minimax is not None:
        loss, gap = (denoised(value, fit.total_variance) for value in fit.minimax)
        method = f"minimax reconstruction loss; the worst group's excess is {loss:.4g}, within {gap:.1g} of the optimum"
    elif fit.recovery is not None:
        method = fit.recovery.method
    elif fit.blind:
        method = "blind projection"
    else:
        method = f"decorrelation with {fit.coding} coding, beta = {fit.beta:.4g}"
    if fit.eps is not None:
        method += f", for eps = {fit.eps:g}"
    return method


def _model_facts(fit: PCAFit, plain: Projection) -> list[tuple[str, str]]:
    fair = fit.projection
    penalty = denoised(fair.penalty, plain.penalty)
    plain_penalty = to_show_gap(plain.penalty, plain.penalty)[0]
    return [
        ("Method", _method(fit)),
        ("Components", str(len(fair.variance))),
        ("Variance kept", f"{fixed(fit.share_kept(fair))} (plain PCA {fixed(fit.share_kept(plain))})"),
        ("CoD", f"{fixed(fair.cod)} (plain PCA {fixed(plain.cod)})"),
        ("||Ys||^2", f"{penalty:.4g} (plain PCA {plain_penalty})"),
        ("Transform", reads_statement(fair.predictor)),
    ]


def _recovery_table(fit: PCAFit) -> list[Block]:
    if fit.recovery is None:
        return []
    table = fit.recovery.table
    shown = {
        "easiest group": table["group"].astype(str),
        "limit": table["limit"],
        "achieved": with_interval(table, "achieved", 3),
        "plain PCA": table["unbounded"],
    }
    caption = "The AUC at which a probe recovers each attribute, on rows that it has not seen"
    return [Table(caption, pd.DataFrame(shown), {"limit": 3, "plain PCA": 3})]


def _component_tables(fit: PCAFit, plain: Projection) -> list[Block]:
    """Each component's share of the variance and its correlations, with two such figures to a table.

    More would be too wide to print.
    """
    fair = fit.projection

    def beside_plain(label: str, fair_values: Array, plain_values: Array) -> pd.DataFrame:
        columns = [pd.Series(fair_values, fair.component_names), pd.Series(plain_values, plain.component_names)]
        return pd.concat(columns, axis=1, keys=[label, "in PCA"])

    pairs = [beside_plain("variance share", fair.variance / fit.total_variance, plain.variance / fit.total_variance)]
    for position, name in enumerate(plain.predictor.design.sensitive.names):
        pairs.append(beside_plain(name, fair.correlations[position], plain.correlations[position]))

    tables: list[Block] = []
    for start in range(0, len(pairs), 2):
        table = pd.concat(pairs[start : start + 2], axis=1)
        caption = "More correlations" if start else "Share of variance and correlations, each beside plain PCA's"
        tables.append(Table(caption, table, dict.fromkeys(table.columns, 4)))
    return tables


def _loadings_table(fit: PCAFit) -> list[Block]:
    """The largest loadings. A kernel reduction has no such table, as its features have no names to read."""
    if fit.kernel is not None:
        return []
    table = fit.projection.largest_loadings(n_columns=30, n_components=6)
    n_columns, n_components = fit.projection.loadings.shape
    caption = "Loadings"
    if len(table) < n_columns:
        caption += f": the {len(table)} heaviest of {n_columns:,} columns"
    if table.shape[1] < n_components:
        caption += f", in the first {table.shape[1]} components"
    return [Table(caption, table, dict.fromkeys(table, 3))]


def _notes(fit: PCAFit) -> list[str]:
    return [line for line in (fit.counts.describe(), *fit.notes) if line]
