"""Figures of curves with shaded intervals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from fairstats.render.axes import COLOURS, drawing, label_text, new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
