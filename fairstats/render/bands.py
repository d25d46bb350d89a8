"""Figures of curves with shaded intervals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from fairstats.render.axes import (
    BLUE,
    COLOURS,
    DASHED,
    VERMILION,
    distinct_labels,
    drawing,
    label_text,
    legend,
    new_axes,
    series_styles,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_TICKS = 12


class Band(NamedTuple):
    """A `table` of a curve and the two ends of its interval, against the index. A rule is drawn at any `even` value."""

    label: str
    table: pd.DataFrame
    even: float | None = None


@drawing
def stacked_bands(bands: Sequence[Band], x_label: str, ax: Axes | None) -> Axes:
    """One panel for each band, in the space of one. The top panel is returned."""
    panels = _split(new_axes(ax, "", ""), len(bands))
    for panel, band, colour in zip(panels, bands, COLOURS, strict=False):
        new_axes(panel, "", band.label)
        curve, low, high = band.table.to_numpy().T
        panel.fill_between(band.table.index, low, high, color=colour, alpha=0.25, linewidth=0)
        panel.plot(band.table.index, curve, color=colour, linewidth=1.6)
        if band.even is not None:
            panel.axhline(band.even, color="black", linewidth=0.8)
        panel.tick_params(labelbottom=panel is panels[-1])
    panels[-1].set_xlabel(label_text(x_label, 90))
    return panels[0]


@drawing
def compared_band(band: Band, name: str, other: pd.Series | None, is_smooth: bool, ax: Axes | None) -> Axes:
    """A curve called `name` with its band, beside any `other`. Unless it `is_smooth`, it is points with bars."""
    table = band.table
    ax = new_axes(ax, str(table.index.name), band.label)
    curve, low, high = table.to_numpy().T
    x = table.index.to_numpy() if is_smooth else np.arange(len(table))
    if is_smooth:
        ax.fill_between(x, low, high, color=BLUE, alpha=0.25, linewidth=0)
    else:
        ax.vlines(x, low, high, color=BLUE)
        slanted: dict[str, Any] = {"rotation": 30, "ha": "right"} if len(x) > 4 else {}
        ax.set_xticks(x, distinct_labels(table.index, 24), **slanted)
        ax.set_xlim(-0.5, len(x) - 0.5)
    handles = {name: ax.plot(x, curve, "-" if is_smooth else "o", color=BLUE)[0]}
    if other is not None:
        beside = x if is_smooth else x + 0.12
        handles[str(other.name)] = ax.plot(beside, other.to_numpy(), "--" if is_smooth else "s", color=VERMILION)[0]
    legend(ax, handles)
    return ax


@drawing
def over_periods(tables: Mapping[str, pd.DataFrame], label: str, limit: float, ax: Axes | None) -> Axes:
    """A line with its band for each table, of a figure and the ends of its interval. All have the same periods."""
    periods = next(iter(tables.values())).index
    ax = new_axes(ax, str(periods.name), label)
    x = np.arange(len(periods))
    handles = {}
    for (name, table), style in zip(tables.items(), series_styles(), strict=False):
        curve, low, high = table.to_numpy(dtype=float).T
        ax.fill_between(x, low, high, color=style["color"], alpha=0.15, linewidth=0)
        handles[name] = ax.plot(x, curve, markersize=4, linewidth=1.4, **style)[0]
    handles[f"ratio of {limit:g}"] = ax.axhline(limit, **DASHED)
    ticks = x[:: -(-len(x) // MOST_TICKS)]
    ax.set_xticks(ticks, distinct_labels(periods[ticks], 12), rotation=30, ha="right")
    legend(ax, handles, outside=True)
    return ax


def _split(ax: Axes, count: int) -> list[Axes]:
    """The axes, shrunk to the top of their space, and new ones below them with the same x."""
    if count == 1:
        return [ax]
    cell = ax.get_subplotspec()
    if cell is not None:
        rows = cell.subgridspec(count, 1)
        ax.set_subplotspec(rows[0])
        return [ax, *(ax.figure.add_subplot(rows[row], sharex=ax) for row in range(1, count))]
    left, bottom, width, height = ax.get_position().bounds
    boxes = [(left, bottom + height * row / count, width, 0.9 * height / count) for row in reversed(range(count))]
    ax.set_position(boxes[0])
    return [ax, *(ax.figure.add_axes(box, sharex=ax) for box in boxes[1:])]
