"""Figures of points and lines, from tables."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy

from fairstats.errors import require
from fairstats.render.axes import (
    COLOURS,
    GREY,
    SIZE,
    default_style,
    drawing,
    label_groups,
    label_rows,
    label_text,
    legend,
    new_axes,
    series_styles,
)
from fairstats.render.blocks import Picture, fixed

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@default_style()
def picture(caption: str, draw: Callable[[Axes], object]) -> Picture:
    """Draw for a report, without touching pyplot's state."""
    figure = require("matplotlib.figure", "plot", "A report").Figure(figsize=SIZE, layout="constrained")
    draw(figure.add_subplot(gid="report"))
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")  # said once already
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return Picture(caption, "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode())


@drawing
def boxes(quantiles: pd.DataFrame, label: str, threshold: float | None, ax: Axes | None) -> Axes:
    """`quantiles` has a row for each (attribute, group): the 5th, 25th, 50th, 75th and 95th percentiles."""
    ax = new_axes(ax, f"{label} (median, quartiles, 5th to 95th percentile)", "", len(quantiles))
    rows, (low, first, median, third, high) = np.arange(len(quantiles)), quantiles.to_numpy().T
    ax.hlines(rows, low, high, color=COLOURS[0], linewidth=1.2)
    ax.hlines(rows, first, third, color=COLOURS[5], linewidth=9)
    ax.plot(median, rows, "|", color="black", markersize=11, markeredgewidth=2)
    if threshold is not None:
        legend(ax, {"threshold": ax.axvline(threshold, color=GREY, linestyle="--", linewidth=1)}, outside=True)
    label_groups(ax, quantiles.index)
    return ax


@drawing
def gaps(table: pd.DataFrame, column: str, label: str, even: float, limit: float | None, ax: Axes | None) -> Axes:
    """A column of an audit's groups with its interval. `even` is its value when there is no gap.

    A last column of the table whose name starts with "plain" is drawn beside it.
    """
    ax = new_axes(ax, label, "", len(table))
    ax.axvline(even, color="black", linewidth=0.8)
    handles: dict[str, Any] = {}
    kinds = {"reference": (table["reference"], GREY, "s")}
    if "flag" in table:
        kinds["ratio not flagged"] = (~table["reference"] & ~table["flag"], COLOURS[0], "o")
        kinds["ratio flagged"] = (table["flag"], COLOURS[1], "D")
    else:
        kinds["other groups"] = (~table["reference"], COLOURS[0], "o")
    for name, (chosen, colour, marker) in kinds.items():
        rows = np.flatnonzero(chosen & table[column].notna())
        if len(rows):
            part = table.iloc[rows]
            ax.hlines(rows, part[f"{column}_low"], part[f"{column}_high"], color=colour, linewidth=1.6)
            handles[name] = ax.plot(part[column], rows, marker, color=colour)[0]
    if (last := table.columns[-1]).startswith("plain"):
        rows = np.flatnonzero(~table["reference"] & table[column].notna())
        handles[last] = ax.plot(table[last].iloc[rows], rows, "x", color="black")[0]
    for row in np.flatnonzero(table[column].isna()):
        why = "too few to compare" if table["small"].iloc[row] else "not defined: see the table"
        ax.annotate(why, (0.01, row), xycoords=ax.get_yaxis_transform(), va="center", color=GREY, fontsize="small")
    if limit is not None:
        handles[f"ratio of {limit:g}"] = ax.axvline(limit, color=GREY, linestyle="--", linewidth=1)
    legend(ax, handles, outside=True)
    label_groups(ax, table.index)
    return ax


@drawing
def lines(table: pd.DataFrame, x: str, y: str, ax: Axes | None) -> Axes:
    """Each column against the index."""
    ax, handles = new_axes(ax, x, y), {}
    for (name, values), style in zip(table.items(), series_styles(), strict=False):
        handles[name] = ax.errorbar(table.index, values, markersize=4, linewidth=1.3, **style)[0]
    if table.index.dtype.kind == "i":
        ax.locator_params(axis="x", integer=True)
    if len(handles) > 1:
        legend(ax, handles, outside=len(handles) > 3)
    return ax


@drawing
def steps(curves: pd.DataFrame, ax: Axes | None) -> Axes:
    """Survival curves, a column for each, against the times in the index."""
    ax, handles = new_axes(ax, "Time", "Chance of no event yet"), {}
    for (name, values), style in zip(curves.items(), series_styles(), strict=False):
        style["marker"] = ""
        handles[str(name)] = ax.step(curves.index, values, where="post", linewidth=1.3, **style)[0]
    ax.set_ylim(0, 1.02)
    legend(ax, handles, outside=len(handles) > 3)
    return ax


@drawing
def scree(shares: pd.DataFrame, kept: int, ax: Axes | None) -> Axes:
    """Each column's share of the variance by component. Those past the `kept` ones are hollow."""
    ax = lines(shares.iloc[:kept], "Component", "Share of variance", ax)
    if kept < len(shares):
        for (_, values), style in zip(shares.iloc[kept - 1 :].items(), series_styles(), strict=False):
            ax.plot(values.index, values, markersize=4, linewidth=0.7, fillstyle="none", **style)
        ax.axvline(kept + 0.5, color=GREY, linestyle="--", linewidth=1)
        ax.annotate(" not kept", (kept + 0.5, 0.6), xycoords=ax.get_xaxis_transform(), color=GREY, fontsize="small")
    return ax


@drawing
def frontier(curve: pd.DataFrame, marks: Mapping[str, tuple[float, float]], name: str, ax: Axes | None) -> Axes:
    """`curve` has the x and y columns, then optionally their standard errors. `marks` are other models."""
    ax, styles = new_axes(ax, *curve.columns[:2]), series_styles()
    x, y, *errors = curve.to_numpy(dtype=float).T
    drawn = ax.errorbar(x, y, *reversed(errors), markersize=3.5, linewidth=1.4, elinewidth=0.7, **next(styles))
    handles = {name: drawn[0]}
    for (label, point), style in zip(marks.items(), styles, strict=False):
        handles[label] = ax.plot(*point, linestyle="", markersize=9, markeredgecolor="black", zorder=3, **style)[0]
    legend(ax, handles)
    return ax


@drawing
def scatter(points: pd.DataFrame, groups: pd.Series | None, ax: Axes | None, title: str = "") -> Axes:
    """The first column against the second. Each group's mean is marked."""
    ax, handles = new_axes(ax, *points.columns[:2]), {}
    parts = [("", points)] if groups is None else points.groupby(groups, observed=True)
    for (name, part), style in zip(parts, series_styles(), strict=False):
        x, y = part.to_numpy(dtype=float).T[:2]
        ax.scatter(x, y, s=9, alpha=0.4, linewidths=0, rasterized=True, **style)
        if groups is not None:
            handles[name] = ax.scatter(x.mean(), y.mean(), s=110, edgecolors="black", linewidths=1.5, zorder=3, **style)
    if handles:
        legend(ax, handles)
    ax.set_title(label_text(title, 70))
    return ax


@drawing
def residuals(points: pd.DataFrame, ax: Axes | None) -> Axes:
    """Residuals (second column) against fitted values (first), with their means in up to twenty bins."""
    ax = scatter(points, None, ax)
    ax.axhline(0, color="black", linewidth=0.8)
    ordered = points.sort_values(points.columns[0]).to_numpy()
    means = np.array([part.mean(axis=0) for part in np.array_split(ordered, min(20, len(ordered) // 30 + 1))])
    legend(ax, {"mean residual": ax.plot(*means.T, color=COLOURS[1], marker="s", markersize=4)[0]})
    return ax


@drawing
def normal_quantiles(values: pd.Series, ax: Axes | None) -> Axes:
    expected = scipy.special.ndtri((np.arange(len(values)) + 0.5) / len(values))
    standard = np.sort((values - values.mean()) / (values.std() or 1.0))
    ax = scatter(pd.DataFrame({"Normal quantile": expected, "Standardised residual": standard}), None, ax)
    ax.axline((0, 0), slope=1, color="black", linewidth=0.8)
    return ax


@default_style()
def pair_of_axes() -> Any:
    pyplot = require("matplotlib.pyplot", "plot", "Plotting")
    return pyplot.subplots(1, 2, figsize=(10, 4.4), layout="constrained", sharex=True, sharey=True)[1]


@drawing
def models(
    points: pd.DataFrame,
    series: Sequence[str],
    joined: Collection[str],
    marked: str | None,
    limit: float,
    ax: Axes | None,
) -> Axes:
    """A point for each model, from the first two columns. The first is the baseline, and `marked` gets a ring.

    Models of one of the `series` share a style, and a line if it is among those `joined`.
    """
    ax, (baseline, *_) = new_axes(ax, *points.columns[:2]), points.to_numpy(dtype=float)
    handles = {points.index[0]: ax.plot(*baseline, "*", color="black", markersize=15, zorder=4)[0]}
    ax.axhline(baseline[1], color=GREY, linewidth=0.7)
    others = points[1:].groupby(np.array(series[1:], dtype=object), sort=False)
    for (name, part), style in zip(others, series_styles(), strict=False):
        handles[name] = ax.plot(*part.to_numpy(dtype=float).T, linestyle="-" if name in joined else "", **style)[0]
    if marked is not None:
        ring = {"markersize": 16, "markerfacecolor": "none", "markeredgecolor": "black"}
        handles["recommended"] = ax.plot(*points.loc[marked], "o", **ring)[0]  # type: ignore[arg-type]
    handles[f"ratio of {limit:g}"] = ax.axvline(limit, color=GREY, linestyle="--", linewidth=1)
    legend(ax, handles, outside=True)
    return ax


@drawing
def calibration(tables: Mapping[str, pd.DataFrame], label: str, ax: Axes | None, one_scale: bool = True) -> Axes:
    """Each has the columns predicted and observed. Unless they are on `one_scale`, the first is any score."""
    ax, handles = new_axes(ax, f"Predicted {label}" if one_scale else "Score", f"Observed {label}"), {}
    for (name, table), style in zip(tables.items(), series_styles(), strict=False):
        handles[name] = ax.plot(table["predicted"], table["observed"], markersize=4, linewidth=1.3, **style)[0]
    middle = float(next(iter(tables.values()))["observed"].mean())
    if one_scale:
        handles["perfect"] = ax.axline((middle, middle), slope=1, color=GREY, linestyle="--", linewidth=1)
    legend(ax, handles, outside=len(handles) > 4)
    return ax


@drawing
def heat(table: pd.DataFrame, label: str, ax: Axes | None) -> Axes:
    """A coloured cell for each value, which is written in it if the table is small."""
    ax, values = new_axes(ax, "", "", len(table), 0.22), table.to_numpy(dtype=float)
    ax.grid(False)
    most = np.abs(values).max() or 1.0
    ax.figure.colorbar(ax.imshow(values, cmap="RdBu", vmin=-most, vmax=most, aspect="auto"), ax=ax, label=label)
    for (row, column), value in np.ndenumerate(values) if values.shape[1] <= 10 else ():
        colour = "white" if abs(value) > 0.6 * most else "black"
        ax.text(column, row, fixed(value, 2), ha="center", va="center", fontsize="x-small", color=colour)
    ax.set_xticks(range(table.shape[1]), list(table.columns), rotation=90 * (table.shape[1] > 10))
    label_rows(ax, list(table.index))
    return ax
