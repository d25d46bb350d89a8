"""The pictures of a reduction."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairstats.audit.options import AuditOptions
from fairstats.core.arrays import Array
from fairstats.data.sources import Chunk, thin_rows
from fairstats.errors import InputError, check_choice
from fairstats.model.auditing.rows import AuditData
from fairstats.pca.auditing.recovery import attributes_of
from fairstats.pca.details import AnyPCADetails
from fairstats.pca.fit import PCAFit, Projection
from fairstats.render import plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLOTTED_ROWS = 3_000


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
    """The variance kept against the CoD, with this reduction and plain PCA marked."""
    projections = {"this reduction": fit.projection, "plain PCA": details.plain}
    marks = {name: (projection.cod, fit.share_kept(projection)) for name, projection in projections.items()}
    curve = pd.DataFrame(details.frontier, columns=["CoD of the scores", "Share of variance kept"])
    return plots.frontier(curve, marks, "blind projections" if fit.blind else "decorrelation, by beta", ax)


def plot_scores(projection: Projection, name: str, audited: AuditData, by: str | None, ax: Axes) -> Axes:
    """The first two scores of the rows, thinned and coloured by an attribute. A lone one is drawn by group."""
    source, attributes = attributes_of(audited, AuditOptions())
    by_name = {attribute.name: attribute for attribute in attributes}
    by = by or attributes[0].name
    check_choice("by", by, by_name)
    attribute = by_name[by]
    predictor = projection.predictor

    def group_and_scores(chunk: Chunk) -> Array:
        rows = np.c_[attribute.codes(chunk), predictor.predict(chunk, strict=False)[:, :2]]
        return rows[(rows[:, 0] >= 0) & ~np.isnan(rows[:, 1])]

    thinned = thin_rows(source, group_and_scores, PLOTTED_ROWS)
    sample = thinned.rows
    codes = sample[:, 0]
    points = pd.DataFrame({"PC1": sample[:, 1]})
    if sample.shape[1] > 2:
        points["PC2"] = sample[:, 2]
    else:
        points["Group"] = codes
    groups = pd.Series(pd.Categorical.from_codes(codes.astype(int), list(attribute.labels)))
    return plots.scatter(points, thinned.weights, groups, ax, f"{name}, by {attribute.name}")
