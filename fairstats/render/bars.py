"""Figures with a bar or an interval in each row."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairstats.render.axes import (
    COLOURS,
    GREY,
    drawing,
    label_groups,
    label_rows,
    legend,
    new_axes,
    series_styles,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@drawing
def waterfall(first: tuple[str, float], steps: pd.Series, last: str, label: str, ax: Axes | None) -> Axes:
    """From a first total, by `steps`, to the last. All are shares."""
    ax = new_axes(ax, label, "", len(steps) + 2, 0.34)
    ends = 100 * (first[1] + np.r_[0.0, np.cumsum(steps)])
    lefts, widths = np.r_[0.0, ends[:-1], 0.0], np.r_[ends[0], 100 * steps, ends[-1]]
    colours = [COLOURS[0], *np.where(steps < 0, COLOURS[5], COLOURS[4]), COLOURS[1]]
    ax.barh(range(len(widths)), widths, 0.62, lefts, color=colours)
    ax.vlines(ends, np.arange(len(ends)) + 0.31, np.arange(len(ends)) + 0.69, color=GREY, linewidth=0.8)
    for row, (left, width) in enumerate(zip(lefts, widths, strict=True)):
        text = f"{round(width, 1) + 0.0:.1f}%" if row in (0, len(steps) + 1) else f"{round(width, 1) + 0.0:+.1f}"
        ax.annotate(text, (max(left, left + width), row), (4, 0), textcoords="offset points", va="center")
    ax.axvline(0, color="black", linewidth=0.8)
    low, high = min(ends.min(), 0.0), max(ends.max(), 0.0)
    ax.set_xlim(low - 0.02 * (span := high - low or 1.0), high + 0.14 * span)
    label_rows(ax, [first[0], *steps.index, last])
    return ax


@drawing
def stacked(shares: pd.DataFrame, label: str, ax: Axes | None) -> Axes:
    """A bar for each row, split by its columns' shares."""
    ax, handles, left = new_axes(ax, label, "", len(shares), 0.42), {}, np.zeros(len(shares))
    for at, (name, values) in enumerate(shares.fillna(0).items()):
        style: dict[str, Any] = {"color": COLOURS[at % 6], "hatch": "/" * (at // 6), "edgecolor": "white"}
        handles[name] = ax.barh(range(len(shares)), 100 * values, 0.7, left, **style)
        texts = [f"{share:.0%}" if share >= 0.06 else "" for share in values]
        ax.bar_label(handles[name], texts, label_type="center", color="white" if at % 6 < 3 else "black")
        left = left + 100 * values.to_numpy()
    ax.set_xlim(0, 100)
    legend(ax, handles, outside=True)
    label_rows(ax, list(shares.index))
    return ax


@drawing
def before_and_after(table: pd.DataFrame, label: str, ax: Axes | None) -> Axes:
    """For each (attribute, group): a first share, then a second with the two ends of its interval."""
    ax, rows = new_axes(ax, label, "", len(table)), np.arange(len(table))
    first, second, low, high = 100 * table.to_numpy(dtype=float).T
    ax.axvline(0, color="black", linewidth=0.8)
    ax.hlines(rows, low, high, color=COLOURS[1], linewidth=1.6)
    marks = (
        ax.plot(first, rows, "s", color=COLOURS[0], fillstyle="none")[0],
        ax.plot(second, rows, "o", color=COLOURS[1])[0],
    )
    legend(ax, dict(zip(table.columns, marks, strict=False)), outside=True)
    label_groups(ax, table.index)
    return ax


@drawing
def costs(curves: dict[str, pd.DataFrame], chosen: tuple[float, float] | None, ax: Axes | None) -> Axes:
    """Each curve has a share and an amount of money as its columns, which name the axes."""
    ax, handles = new_axes(ax, *next(iter(curves.values())).columns), {}
    for (name, curve), style in zip(curves.items(), series_styles(), strict=False):
        handles[name] = ax.plot(100 * curve.iloc[:, 0], curve.iloc[:, 1], markersize=4, linewidth=1.3, **style)[0]
    if chosen is not None:
        ring: dict[str, Any] = {"markersize": 15, "markerfacecolor": "none", "markeredgecolor": "black"}
        handles["this plan"] = ax.plot(100 * chosen[0], chosen[1], "o", **ring)[0]
    ax.yaxis.set_major_formatter("{x:,.12g}")
    legend(ax, handles)
    return ax


@drawing
def ratios(values: pd.Series, label: str, ax: Axes | None) -> Axes:
    """A bar for each (attribute, group), with its ratio written beside it."""
    ax = new_axes(ax, label, "", len(values))
    ax.bar_label(ax.barh(range(len(values)), values, 0.62, color=COLOURS[0]), fmt="%.2f", padding=3)
    ax.set_xlim(0, 1.1)
    label_groups(ax, values.index)
    return ax


@drawing
def paired(table: pd.DataFrame, label: str, ax: Axes | None) -> Axes:
    """For each row, a bar for each of two columns."""
    ax, handles = new_axes(ax, label, "", len(table), 0.6), {}
    for (name, values), shift, colour in zip(table.items(), (-0.18, 0.18), (COLOURS[0], GREY), strict=True):
        handles[name] = ax.barh(np.arange(len(table)) + shift, values, 0.34, color=colour)
        ax.bar_label(handles[name], fmt="%.2f", padding=3)
    ax.set_xlim(right=1.1)
    legend(ax, handles, outside=True)
    label_rows(ax, list(table.index))
    return ax
