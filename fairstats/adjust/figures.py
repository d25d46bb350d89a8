"""The plots of an adjustment."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from fairstats.adjust.fit import AdjustmentFit
from fairstats.adjust.measures import PERCENTILES, AdjustmentMeasures
from fairstats.render import plots
from fairstats.render.axes import GREY, RING, drawing, legend, new_axes, series_styles

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@drawing
def tradeoff(fit: AdjustmentFit, measures: AdjustmentMeasures, ax: Axes | None) -> Axes:
    """The cost of each strength against the distance that it leaves, with a line for each attribute."""
    change, _, r_squared = measures.errors.T
    cost, label = (change, "Typical change in a score") if fit.outcome is None else (r_squared, "R-squared")
    ax = new_axes(ax, "KS distance between groups (labels give the strength)", label)
    chosen = measures.position(fit.strength)
    handles = {}
    for attribute, ks, style in zip(fit.score_map.attributes, measures.ks.T, series_styles(), strict=False):
        handles[f"by {attribute.name}"] = ax.plot(ks, cost, markersize=4, linewidth=1.3, **style)[0]
    handles["chosen"] = ax.plot(measures.ks[chosen], [cost[chosen]] * measures.ks.shape[1], "o", ms=12, **RING)[0]
    widest = pd.DataFrame(measures.ks).max(axis=1)
    for strength, point in zip(measures.strengths, zip(widest, cost, strict=True), strict=True):
        ax.annotate(f"{strength:g}", point, xytext=(9, -3), textcoords="offset points", color=GREY, fontsize="small")
    ax.margins(0.08)
    ax.set_xlim(left=0)
    legend(ax, handles)
    return ax


@drawing
def shifts(measures: AdjustmentMeasures, attribute: str, ax: Axes | None) -> Axes:
    """How far each percentile of each group moves. Small groups have none."""
    changes = {
        str(label): after - before
        for (name, label), (before, after) in zip(measures.groups, measures.percentiles, strict=True)
        if name == attribute
    }
    table = pd.DataFrame(changes, list(PERCENTILES)).dropna(axis=1, how="all")
    ax = plots.lines(table, f"Percentile within the group of {attribute}", "Change in the score", ax)
    ax.axhline(0, color="black", linewidth=0.8)
    return ax
