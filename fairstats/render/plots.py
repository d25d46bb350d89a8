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

from fairstats.core.arrays import Array
from fairstats.errors import require
from fairstats.render.axes import (
    BLUE,
    DASHED,
    GREY,
    REPORT_AXES,
    RING,
    SIZE,
    SKY_BLUE,
    VERMILION,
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
    draw(figure.add_subplot(gid=REPORT_AXES))
    svg = io.BytesIO()
    with warnings.catch_warnings():
        # `set_fonts` has warned of these already.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return Picture(caption, "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode())


@drawing
def boxes(quantiles: pd.DataFrame, label: str, threshold: float | None, ax: Axes | None) -> Axes:
    """`quantiles` has a row for each (attribute, group): the 5th, 25th, 50th, 75th and 95th percentiles."""
    ax = new_axes(ax, f"{label} (median, quartiles, 5th to 95th percentile)", "", rows=len(quantiles))
    rows = np.arange(len(quantiles))
    low, lower_quartile, median, upper_quartile, high = quantiles.to_numpy().T
    ax.hlines(rows, low, high, color=BLUE, linewidth=1.2)
    ax.hlines(rows, lower_quartile, upper_quartile, color=SKY_BLUE, linewidth=9)
    ax.plot(median, rows, "|", color="black", markersize=11, markeredgewidth=2)
    if threshold is not None:
        legend(ax, {"threshold": ax.axvline(threshold, **DASHED)}, outside=True)
    label_groups(ax, quantiles.index)
    return ax


@drawing
def gaps(
    table: pd.DataFrame, column: str, label: str, even: float, limit: float | None, beside: str, ax: Axes | None
) -> Axes:
    """A column of an audit's groups with its interval. `even` is its value when there is no gap.

    If the table has the column `beside`, that is drawn too.
    """
    ax = new_axes(ax, label, "", rows=len(table))
    ax.axvline(even, color="black", linewidth=0.8)
    defined = table[column].notna()
    handles: dict[str, Any] = {}
    for name, members, colour, marker in _kinds_of_group(table):
        rows = np.flatnonzero(members & defined)
        if len(rows):
            groups = table.iloc[rows]
            ax.hlines(rows, groups[f"{column}_low"], groups[f"{column}_high"], color=colour, linewidth=1.6)
            handles[name] = ax.plot(groups[column], rows, marker, color=colour)[0]

    if beside in table:
        rows = np.flatnonzero(~table["reference"] & defined)
        handles[beside] = ax.plot(table[beside].iloc[rows], rows, "x", color="black")[0]
    for row in np.flatnonzero(~defined):
        reason = "too few to compare" if table["small"].iloc[row] else "not defined: see the table"
        ax.annotate(reason, (0.01, row), xycoords=ax.get_yaxis_transform(), va="center", color=GREY, fontsize="small")
    if limit is not None:
        handles[f"ratio of {limit:g}"] = ax.axvline(limit, **DASHED)
    legend(ax, handles, outside=True)
    label_groups(ax, table.index)
    return ax


def _kinds_of_group(table: pd.DataFrame) -> list[tuple[str, pd.Series, str, str]]:
    """For each kind of group that is drawn differently: its name in the legend, its rows, its colour and its marker."""
    is_reference = table["reference"]
    references = ("reference", is_reference, GREY, "s")
    if "flag" not in table:
        return [references, ("other groups", ~is_reference, BLUE, "o")]
    return [
        references,
        ("ratio not flagged", ~is_reference & ~table["flag"], BLUE, "o"),
        ("ratio flagged", table["flag"], VERMILION, "D"),
    ]


@drawing
def lines(table: pd.DataFrame, x: str, y: str, ax: Axes | None) -> Axes:
    """Each column against the index. `x` and `y` label the axes."""
    ax = new_axes(ax, x, y)
    handles = {}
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
    ax = new_axes(ax, "Time", "Chance of no event yet")
    handles = {}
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
        from_last_kept = shares.iloc[kept - 1 :]
        for (_, values), style in zip(from_last_kept.items(), series_styles(), strict=False):
            ax.plot(values.index, values, markersize=4, linewidth=0.7, fillstyle="none", **style)
        ax.axvline(kept + 0.5, **DASHED)
        ax.annotate(" not kept", (kept + 0.5, 0.6), xycoords=ax.get_xaxis_transform(), color=GREY, fontsize="small")
    return ax


@drawing
def frontier(curve: pd.DataFrame, marks: Mapping[str, tuple[float, float]], name: str, ax: Axes | None) -> Axes:
    """`curve` has the x and y columns, then optionally their standard errors. `marks` are other models."""
    ax = new_axes(ax, *curve.columns[:2])
    styles = series_styles()
    x, y, *errors = curve.to_numpy(dtype=float).T
    # errorbar takes the errors of y before those of x.
    drawn = ax.errorbar(x, y, *reversed(errors), markersize=3.5, linewidth=1.4, elinewidth=0.7, **next(styles))
    handles = {name: drawn[0]}
    for (label, point), style in zip(marks.items(), styles, strict=False):
        handles[label] = ax.plot(*point, linestyle="", markersize=9, markeredgecolor="black", zorder=3, **style)[0]
    legend(ax, handles)
    return ax


@drawing
def scatter(points: pd.DataFrame, weights: Array, groups: pd.Series | None, ax: Axes | None, title: str = "") -> Axes:
    """The first column against the second. A point stands for `weights` rows. Each group's mean is marked."""
    ax = new_axes(ax, *points.columns[:2])
    handles = {}
    coordinates = points.to_numpy(dtype=float)[:, :2]
    by_group = [("", points)] if groups is None else points.groupby(groups, observed=True)
    for (name, members), style in zip(by_group, series_styles(), strict=False):
        rows = points.index.get_indexer(members.index)
        ax.scatter(coordinates[rows, 0], coordinates[rows, 1], s=9, alpha=0.4, linewidths=0, rasterized=True, **style)
        if groups is not None:
            x, y = np.average(coordinates[rows], axis=0, weights=weights[rows])
            handles[name] = ax.scatter(x, y, s=110, edgecolors="black", linewidths=1.5, zorder=3, **style)
    if handles:
        legend(ax, handles)
    ax.set_title(label_text(title, 70))
    _note_thinning(ax, weights)
    return ax


@drawing
def arrows(vectors: pd.DataFrame, ax: Axes) -> Axes:
    """From the origin, each with its label. They are scaled alike, to fill most of what the axes show already."""
    reach = np.abs([ax.get_xlim(), ax.get_ylim()]).min(axis=1)
    tips = vectors.to_numpy()
    tips = tips * 0.8 / (np.abs(tips) / reach).max()
    backing = {"boxstyle": "square,pad=0.1", "facecolor": "white", "edgecolor": "none", "alpha": 0.7}
    for label, (x, y) in zip(vectors.index, tips, strict=True):
        ax.annotate("", (x, y), (0, 0), arrowprops={"arrowstyle": "->", "color": "black", "linewidth": 0.9})
        place: dict[str, Any] = {"ha": "left" if x > 0 else "right", "va": "bottom" if y > 0 else "top"}
        ax.text(x, y, label_text(label, 24), fontsize="small", bbox=backing, **place)
    return ax


def _note_thinning(ax: Axes, weights: Array) -> None:
    """Under the axes, if the points stand for more rows than are drawn."""
    n_rows = round(weights.sum())
    if n_rows == len(weights):
        return
    n_extreme = (weights == 1).sum()
    note = f"Thinned from {n_rows:,} rows: the {n_extreme:,} most extreme, and {len(weights) - n_extreme:,} at random"
    below_label = {"xy": (0.5, 0), "xycoords": ax.xaxis.label, "xytext": (0, -4), "textcoords": "offset points"}
    ax.annotate(note, ha="center", va="top", color=GREY, fontsize="small", **below_label)  # type: ignore[arg-type]


@drawing
def residuals(points: pd.DataFrame, weights: Array, ax: Axes | None) -> Axes:
    """Residuals (second column) against fitted values (first), with their means in up to twenty bins."""
    ax = scatter(points, weights, None, ax)
    ax.axhline(0, color="black", linewidth=0.8)
    coordinates = points.to_numpy()
    bins = np.array_split(np.argsort(coordinates[:, 0]), min(20, len(points) // 30 + 1))
    means = np.array([np.average(coordinates[rows], axis=0, weights=weights[rows]) for rows in bins])
    line = ax.plot(*means.T, color=VERMILION, marker="s", markersize=4)[0]
    legend(ax, {"mean residual": line})
    return ax


@drawing
def normal_quantiles(values: Array, weights: Array, ax: Axes | None) -> Axes:
    """A normal Q-Q plot: the i-th smallest of n standardised values against the normal quantile at (i - 1/2) / n.

    A value that stands for several rows, by its weight, is at the middle of their ranks.
    """
    order = np.argsort(values)
    weights = weights[order]
    n_rows = weights.sum()
    expected = scipy.special.ndtri((np.cumsum(weights) - weights / 2) / n_rows)
    centred = values[order] - np.average(values[order], weights=weights)
    sd = np.sqrt(weights @ centred**2 / max(n_rows - 1, 1))
    points = pd.DataFrame({"Normal quantile": expected, "Standardised residual": centred / (sd or 1.0)})
    ax = scatter(points, weights, None, ax)
    ax.axline((0, 0), slope=1, color="black", linewidth=0.8)
    return ax


@default_style()
def pair_of_axes() -> Any:
    """Side by side, on the same scales."""
    pyplot = require("matplotlib.pyplot", "plot", "Plotting")
    _, axes = pyplot.subplots(1, 2, figsize=(10, 4.4), layout="constrained", sharex=True, sharey=True)
    return axes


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
    ax = new_axes(ax, *points.columns[:2])
    baseline = points.to_numpy(dtype=float)[0]
    handles = {points.index[0]: ax.plot(*baseline, "*", color="black", markersize=15, zorder=4)[0]}
    ax.axhline(baseline[1], color=GREY, linewidth=0.7)
    others = points[1:].groupby(np.array(series[1:], dtype=object), sort=False)
    for (name, members), style in zip(others, series_styles(), strict=False):
        linestyle = "-" if name in joined else ""
        handles[name] = ax.plot(*members.to_numpy(dtype=float).T, linestyle=linestyle, **style)[0]
    if marked is not None:
        handles["recommended"] = ax.plot(*points.loc[marked], "o", markersize=16, **RING)[0]
    handles[f"ratio of {limit:g}"] = ax.axvline(limit, **DASHED)
    legend(ax, handles, outside=True)
    return ax


@drawing
def calibration(tables: Mapping[str, pd.DataFrame], label: str, ax: Axes | None, one_scale: bool = True) -> Axes:
    """Each table has the columns predicted and observed. Unless they are on `one_scale`, the first is any score."""
    ax = new_axes(ax, f"Predicted {label}" if one_scale else "Score", f"Observed {label}")
    handles = {}
    for (name, table), style in zip(tables.items(), series_styles(), strict=False):
        handles[name] = ax.plot(table["predicted"], table["observed"], markersize=4, linewidth=1.3, **style)[0]
    if one_scale:
        # The axes stretch to the point that the diagonal is drawn through, so it is one among the data.
        first_table = next(iter(tables.values()))
        middle = float(first_table["observed"].mean())
        handles["perfect"] = ax.axline((middle, middle), slope=1, **DASHED)
    legend(ax, handles, outside=len(handles) > 4)
    return ax


@drawing
def heat(table: pd.DataFrame, label: str, ax: Axes | None) -> Axes:
    """A coloured cell for each value, which is written in it if the table has few columns."""
    ax = new_axes(ax, "", "", rows=len(table), row_inches=0.22)
    ax.grid(False)
    values = table.to_numpy(dtype=float)
    largest = np.abs(values).max() or 1.0
    image = ax.imshow(values, cmap="RdBu", vmin=-largest, vmax=largest, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=label)
    few_columns = table.shape[1] <= 10
    if few_columns:
        for (row, column), value in np.ndenumerate(values):
            colour = "white" if abs(value) > 0.6 * largest else "black"
            ax.text(column, row, fixed(value, 2), ha="center", va="center", fontsize="x-small", color=colour)
    ax.set_xticks(range(table.shape[1]), list(table.columns), rotation=0 if few_columns else 90)
    label_rows(ax, list(table.index))
    return ax
