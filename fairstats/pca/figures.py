"""The pictures of a reduction."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairstats.audit import running
from fairstats.audit.options import AuditOptions
from fairstats.audit.reading.grouping import Attribute
from fairstats.audit.reading.sums import AuditColumns
from fairstats.core.arrays import Array
from fairstats.data.sources import Chunk, Source, thin_rows
from fairstats.errors import InputError
from fairstats.model.auditing.rows import AuditData
from fairstats.pca.auditing.recovery import attributes_of
from fairstats.pca.details import AnyPCADetails
from fairstats.pca.fit import PCAFit, Projection
from fairstats.render import plots
from fairstats.render.axes import DASHED

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLOTTED_ROWS = 3_000
MOST_COLOURS = 20
MOST_ARROWS = 12


def plot_scree(fit: PCAFit, details: AnyPCADetails, ax: Axes | None) -> Axes:
    """Each component's share of the variance, beside plain PCA's."""
    shares = pd.DataFrame(details.scree, np.arange(len(details.scree)) + 1, ["this reduction", "plain PCA"])
    return plots.scree(shares, len(fit.projection.variance), ax)


def plot_loadings(fit: PCAFit, ax: Axes | None) -> Axes:
    """A heat map of the largest loadings."""
    if fit.kernel is not None:
        raise InputError("A kernel reduction's loadings are on random features, so a picture of them says nothing.")
    return plots.heat(fit.projection.largest_loadings(n_columns=40, n_components=25), "Loading", ax)


def plot_frontier(fit: PCAFit, details: AnyPCADetails, ax: Axes | None) -> Axes:
    """The variance kept against the CoD, with this reduction and plain PCA marked. Or else against the AUC."""
    if (record := fit.recovery) is not None:
        marked = {
            "this reduction": (record.table["achieved"].max(), fit.share_kept(fit.projection)),
            "plain PCA": tuple(record.plain),
            "Kose and Shen's": tuple(record.paper),
        }
        tried = pd.DataFrame(record.tried, columns=["AUC of the best probe", "Share of variance kept"])
        ax = plots.frontier(tried, marked, "the scores that were tried", ax)
        ax.axvline(record.table["limit"].max(), **DASHED)
        return ax
    projections = {"this reduction": fit.projection, "plain PCA": details.plain}
    marks = {name: (projection.cod, fit.share_kept(projection)) for name, projection in projections.items()}
    curve = pd.DataFrame(details.frontier, columns=["CoD of the scores", "Share of variance kept"])
    return plots.frontier(curve, marks, "blind projections" if fit.blind else "decorrelation, by beta", ax)


def checked_pair(components: Any, count: int) -> tuple[int, ...]:
    """The positions of the components to draw. The caller counts them from 1."""
    if components is None:
        return tuple(range(min(count, 2)))
    is_pair = isinstance(components, list | tuple) and len(components) == 2 and components[0] != components[1]
    if not is_pair or any(number not in range(1, count + 1) for number in components):
        raise InputError(f"components must be two different numbers from 1 to {count}, not {components!r}.")
    return tuple(int(number) - 1 for number in components)


def most_different_pair(plain: Projection) -> tuple[int, ...]:
    """The two components of plain PCA that go most with the attributes."""
    dependence = (plain.correlations**2).sum(axis=0)
    return tuple(sorted(np.argsort(-dependence, kind="stable")[:2].tolist()))


def _colouring(audited: AuditData, by: str | None) -> tuple[Source, Attribute]:
    """An attribute, or any other column, as an audit would group it."""
    source, attributes = attributes_of(audited, AuditOptions())
    by_name = {attribute.name: attribute for attribute in attributes}
    if by is None or by in by_name:
        return source, by_name[by or attributes[0].name]
    if by not in audited.source.names:
        raise InputError(f"A reduction keeps only the columns that it used. To colour by {by!r}, pass the data too.")
    _, (colouring,) = running.scan(source, AuditColumns([], [by], roles=audited.roles, of_model=True), AuditOptions())
    if len(colouring.labels) > MOST_COLOURS:
        raise InputError(f"{by!r} has {len(colouring.labels):,} labels, and a plot can tell {MOST_COLOURS} apart.")
    return source, colouring


def plot_scores(
    projection: Projection, name: str, audited: AuditData, by: str | None, pair: tuple[int, ...], ax: Axes | None
) -> Axes:
    """Two scores of the rows, thinned and coloured by a column. A lone one is drawn by group."""
    source, colouring = _colouring(audited, by)
    predictor = projection.predictor
    pair = tuple(position for position in pair if position < len(projection.variance))

    def group_and_scores(chunk: Chunk) -> Array:
        rows = np.c_[colouring.codes(chunk), predictor.predict(chunk, strict=False)[:, pair]]
        return rows[(rows[:, 0] >= 0) & ~np.isnan(rows[:, 1])]

    thinned = thin_rows(source, group_and_scores, PLOTTED_ROWS)
    codes = thinned.rows[:, 0]
    points = pd.DataFrame(thinned.rows[:, 1:], columns=[projection.component_names[position] for position in pair])
    if len(pair) == 1:
        points["Group"] = codes
    groups = pd.Series(pd.Categorical.from_codes(codes.astype(int), list(colouring.labels)))
    return plots.scatter(points, thinned.weights, groups, ax, f"{name}, by {colouring.name}")


def plot_biplot(fit: PCAFit, audited: AuditData, by: str | None, pair: tuple[int, ...], ax: Axes | None) -> Axes:
    """The scores, with an arrow for each of the columns that weigh most in them."""
    if fit.kernel is not None or len(pair) < 2:
        raise InputError("A biplot needs two components, and loadings on the data's own columns, which a kernel lacks.")
    loadings = pd.DataFrame(fit.projection.loadings[:, pair], fit.predictor.design.predictors.names)
    heaviest = np.argsort(-(loadings**2).sum(axis=1).to_numpy(), kind="stable")[:MOST_ARROWS]
    return plots.arrows(loadings.iloc[heaviest], plot_scores(fit.projection, "Fair reduction", audited, by, pair, ax))
