"""A reduction in words and pictures: its summary and its report."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairstats.errors import InputError
from fairstats.files import PathLike
from fairstats.model.text import data_facts, reads_statement
from fairstats.pca.audit import LIMITS, ReductionAudit, errors_table
from fairstats.pca.fit import PCAFit, Projection
from fairstats.pca.model import AnyPCADetails
from fairstats.render import html, plots
from fairstats.render.blocks import Block, Facts, Notes, Table, denoised, fixed, to_show_gap
from fairstats.render.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def component_names(projection: Projection) -> list[str]:
    return [f"PC{position + 1}" for position in range(len(projection.variance))]


def _kept(fit: PCAFit, projection: Projection) -> float:
    return float(projection.variance.sum() / fit.total_variance)


def _data_facts(fit: PCAFit) -> list[tuple[str, str]]:
    design = fit.predictor.design
    pairs = data_facts(design, fit.counts, fit.roles, fit.kernel)
    listed = "all but the sensitive ones" if design.formula == "." else pairs[0][1]
    return [
        ("Columns", f"{listed} ({len(design.predictors.names):,}{', standardised' if fit.scale else ''})"),
        *pairs[1:],
    ]


def _model_facts(fit: PCAFit, plain: Projection) -> list[tuple[str, str]]:
    mine = fit.projection
    if fit.minimax is not None:
        loss, gap = (denoised(each, fit.total_variance) for each in fit.minimax)
        method = f"minimax reconstruction loss; the worst group's excess is {loss:.4g}, within {gap:.1g} of the optimum"
    elif fit.blind:
        method = "blind projection"
    else:
        method = f"decorrelation with {fit.coding} coding, beta = {fit.beta:.4g}"
    return [
        ("Method", method + ("" if fit.eps is None else f", for eps = {fit.eps:g}")),
        ("Components", str(len(mine.variance))),
        ("Variance kept", f"{fixed(_kept(fit, mine))} (plain PCA {fixed(_kept(fit, plain))})"),
        ("CoD", f"{fixed(mine.cod)} (plain PCA {fixed(plain.cod)})"),
        (
            "||Ys||^2",
            f"{denoised(mine.penalty, plain.penalty):.4g} (plain PCA {to_show_gap(plain.penalty, plain.penalty)[0]})",
        ),
        ("Transform", reads_statement(mine.predictor)),
    ]


def _components(fit: PCAFit, plain: Projection) -> list[Block]:
    """Two sensitive columns to a table, so that it stays narrow enough to print."""
    mine, names = fit.projection, plain.predictor.design.sensitive.names

    def beside(label: str, values: Sequence[np.ndarray]) -> pd.DataFrame:
        pair = map(pd.Series, values, map(component_names, (mine, plain)))
        return pd.concat(pair, axis=1, keys=[label, "in PCA"])

    parts = [beside("variance share", [each.variance / fit.total_variance for each in (mine, plain)])]
    parts += [beside(name, [each.correlations[at] for each in (mine, plain)]) for at, name in enumerate(names)]
    tables: list[Block] = []
    for start in range(0, len(parts), 2):
        table = pd.concat(parts[start : start + 2], axis=1)
        caption = "More correlations" if start else "Share of variance and correlations, each beside plain PCA's"
        tables.append(Table(caption, table, dict.fromkeys(table.columns, 4)))
    return tables


def _notes(fit: PCAFit) -> list[str]:
    return [line for line in (fit.counts.describe(), *fit.notes) if line]


def summary(fit: PCAFit, details: AnyPCADetails) -> Summary:
    caution = "Zero correlation is not secrecy: audit() tries to recover each attribute from the scores."
    facts = Facts(_data_facts(fit) + _model_facts(fit, details.plain))
    tables = *_components(fit, details.plain), errors_table(details.errors), *_loadings_table(fit)
    return Summary("Fair principal components", [facts, *tables, Notes([*_notes(fit), caution])])


def plot_scree(fit: PCAFit, details: AnyPCADetails, ax: Axes | None) -> Axes:
    shares = pd.DataFrame(details.scree, np.arange(len(details.scree)) + 1, ["this reduction", "plain PCA"])
    return plots.scree(shares, len(fit.projection.variance), ax)


def _largest_loadings(fit: PCAFit, columns: int, components: int) -> pd.DataFrame:
    """The columns that weigh most in the first components, in the data's order."""
    loadings, names = fit.projection.loadings[:, :components], fit.predictor.design.predictors.names
    rows = np.sort(np.argsort(-np.abs(loadings).max(axis=1), kind="stable")[:columns])
    return pd.DataFrame(loadings[rows], [names[at] for at in rows], component_names(fit.projection)[:components])


def _loadings_table(fit: PCAFit) -> list[Block]:
    """Kernel features have no names to read."""
    if fit.kernel is not None:
        return []
    table, shape = _largest_loadings(fit, 30, 6), fit.projection.loadings.shape
    part = f": the {len(table)} heaviest of {shape[0]:,} columns" if len(table) < shape[0] else ""
    first = f", in the first {table.shape[1]} components" if table.shape[1] < shape[1] else ""
    return [Table(f"Loadings{part}{first}", table, dict.fromkeys(table, 3))]


def plot_loadings(fit: PCAFit, details: AnyPCADetails, ax: Axes | None) -> Axes:
    if fit.kernel is not None:
        raise InputError("A kernel reduction's loadings are on random features, so a picture of them says nothing.")
    return plots.heat(_largest_loadings(fit, 40, 25), "Loading", ax)


def plot_frontier(fit: PCAFit, details: AnyPCADetails, ax: Axes | None) -> Axes:
    projections = {"this reduction": fit.projection, "plain PCA": details.plain}
    marks = {name: (each.cod, _kept(fit, each)) for name, each in projections.items()}
    curve = pd.DataFrame(details.frontier, columns=["CoD of the scores", "Share of variance kept"])
    return plots.frontier(curve, marks, "blind projections" if fit.blind else "decorrelation, by beta", ax)


def report(
    path: PathLike,
    title: str,
    fit: PCAFit,
    details: AnyPCADetails,
    audit: ReductionAudit,
    pictures: Sequence[Block],
) -> Path:
    mine, plain = fit.projection, details.plain
    findings = [
        f"On the training rows, {len(mine.variance)} components keep {_kept(fit, mine):.1%} of the variance, "
        f"against {_kept(fit, plain):.1%} for plain PCA.",
        f"There, taken linearly, the sensitive attributes explain {mine.cod:.2%} of the scores' variance, "
        f"against {plain.cod:.2%} for plain PCA.",
        f"Scoring a new row {reads_statement(mine.predictor)}.",
    ]
    scree = plots.picture("Each component's share of the variance.", partial(plot_scree, fit, details))
    frontier = plots.picture("Variance kept against CoD, on the training rows.", partial(plot_frontier, fit, details))
    sections: html.Sections = {
        "Findings": [
            Notes([findings[0], *audit.findings[:3]]),
            pictures[1],
            Notes([*findings[1:], *audit.findings[3:]], "In more detail"),
        ],
        "Data and formula": [Facts(_data_facts(fit))],
        "The model": [Facts(_model_facts(fit, plain)), *_components(fit, plain), *_loadings_table(fit), scree],
        "The trade-off": [frontier],
        "The audit": [*audit.summary().blocks[1:], pictures[0]],
        "Limits of the claim": [Notes([*_notes(fit), *LIMITS])],
    }
    return html.write_report(path, title, sections)
