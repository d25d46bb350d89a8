"""Figures with a bar or an interval in each row."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairstats.render.axes import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    ORANGE,
    RING,
    SKY_BLUE,
    VERMILION,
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
    """From a `first` total, with its name, by `steps`, to the total that is named `last`. All are shares."""
    first_name, first_total = first
    ax = new_axes(ax, label, "", rows=len(steps) + 2, row_inches=0.34)
    totals = 100 * (first_total + np.r_[0.0, np.cumsum(steps)])
    lefts = np.r_[0.0, totals[:-1], 0.0]
    widths = np.r_[totals[0], 100 * steps, totals[-1]]
    colours = [BLUE, *np.where(steps < 0, SKY_BLUE, ORANGE), VERMILION]
    ax.barh(range(len(widths)), widths, height=0.62, left=lefts, color=colours)
    # A line joins each bar to the next.
    upper_rows = np.arange(len(totals))
    ax.vlines(totals, upper_rows + 0.31, upper_rows + 0.69, color=GREY, linewidth=0.8)

    for row, (left, width) in enumerate(zip(lefts, widths, strict=True)):
        rounded = round(width, 1) + 0.0  # adding zero turns -0.0 into 0.0
        is_total = row in (0, len(steps) + 1)
        text = f"{rounded:.1f}%" if is_total else f"{rounded:+.1f}"
        ax.annotate(text, (max(left, left + width), row), (4, 0), textcoords="offset points", va="center")

    ax.axvline(0, color="black", linewidth=0.8)
    low = min(totals.min(), 0.0)
    high = max(totals.max(), 0.0)
    span = (high - low) or 1.0
    ax.set_xlim(low - 0.02 * span, high + 0.14 * span)
    label_rows(ax, [first_name, *steps.index, last])
    return ax


@drawing
def stacked(shares: pd.DataFrame, label: str, ax: Axes | None) -> Axes:
    """A bar for each row, split by its columns' shares."""
    ax = new_axes(ax, label, "", rows=len(shares), row_inches=0.42)
    handles = {}
    left = np.zeros(len(shares))
    for position, (name, values) in enumerate(shares.fillna(0).items()):
        # Six colours, without black. Each time that they come round again, the hatching is denser.
        lap, shade = divmod(position, 6)
        colour = COLOURS[shade]
        handles[name] = ax.barh(
            range(len(shares)), 100 * values, height=0.7, left=left, color=colour, hatch="/" * lap, edgecolor="white"
        )
        texts = [f"{share:.0%}" if share >= 0.06 else "" for share in values]
        text_colour = "white" if colour in (BLUE, VERMILION, GREEN) else "black"
        ax.bar_label(handles[name], texts, label_type="center", color=text_colour)
        left = left + 100 * values.to_numpy()
    ax.set_xlim(0, 100)
    legend(ax, handles, outside=True)
    label_rows(ax, list(shares.index))
    return ax


@drawing
def before_and_after(table: pd.DataFrame, label: str, ax: Axes | None) -> Axes:
    """For each (attribute, group): a first share, then a second with the two ends of its interval."""
    ax = new_axes(ax, label, "", rows=len(table))
    rows = np.arange(len(table))
    before, after, low, high = 100 * table.to_numpy(dtype=float).T
    ax.axvline(0, color="black", linewidth=0.8)
    ax.hlines(rows, low, high, color=VERMILION, linewidth=1.6)
    handles = {
        table.columns[0]: ax.plot(before, rows, "s", color=BLUE, fillstyle="none")[0],
        table.columns[1]: ax.plot(after, rows, "o", color=VERMILION)[0],
    }
    legend(ax, handles, outside=True)
    label_groups(ax, table.index)
    return ax


@drawing
def costs(curves: dict[str, pd.DataFrame], chosen: tuple[float, float] | None, ax: Axes | None) -> Axes:
    """Each curve has a share and an amount of money as its columns, which name the axes. `chosen` gets a ring."""
    first_curve = next(iter(curves.values()))
    ax = new_axes(ax, *first_curve.columns)
    handles = {}
    for (name, curve), style in zip(curves.items(), series_styles(), strict=False):
        handles[name] = ax.plot(100 * curve.iloc[:, 0], curve.iloc[:, 1], markersize=4, linewidth=1.3, **style)[0]
    if chosen is not None:
        share, cost = chosen
        handles["this plan"] = ax.plot(100 * share, cost, "o", markersize=15, **RING)[0]
    ax.yaxis.set_major_formatter("{x:,.12g}")
    legend(ax, handles)
    return ax


@drawing
def ratios(values: pd.Series, label: str, ax: Axes | None) -> Axes:
    """A bar for each (attribute, group), with its ratio written beside it."""
    ax = new_axes(ax, label, "", rows=len(values))
    bars = ax.barh(range(len(values)), values, height=0.62, color=BLUE)
    ax.bar_label(bars, fmt="%.2f", padding=3)
    ax.set_xlim(0, 1.1)
    label_groups(ax, values.index)
    return ax


@drawing
def paired(table: pd.DataFrame, label: str, ax: Axes | None) -> Axes:
    """For each row, a bar for each of two columns."""
    ax = new_axes(ax, label, "", rows=len(table), row_inches=0.6)
    handles = {}
    for (name, values), shift, colour in zip(table.items(), (-0.18, 0.18), (BLUE, GREY), strict=True):
        handles[name] = ax.barh(np.arange(len(table)) + shift, values, height=0.34, color=colour)
        ax.bar_label(handles[name], fmt="%.2f", padding=3)
    ax.set_xlim(right=1.1)
    legend(ax, handles, outside=True)
    label_rows(ax, list(table.index))
    return ax
