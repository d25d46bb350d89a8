"""What all figures share. Series differ by marker or line as well as by Okabe and Ito's colour-blind-safe colours."""

from __future__ import annotations

import itertools
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec

import numpy as np
import pandas as pd

from fairstats.errors import InputError, require
from fairstats.render.fonts import set_fonts
from fairstats.render.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

P = ParamSpec("P")
BLUE = "#0072B2"
VERMILION = "#D55E00"
GREEN = "#009E73"
PURPLE = "#CC79A7"
ORANGE = "#E69F00"
SKY_BLUE = "#56B4E9"
BLACK = "#000000"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY_BLUE, BLACK)
MARKERS = "os^Dv<>PX"
GREY = "#666666"
SIZE = (7.0, 4.2)
# The id of axes that were made for a report, and so may be resized.
REPORT_AXES = "report"
# A line that marks a limit or a reference, and a ring around a chosen point.
DASHED: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}
RING: dict[str, Any] = {"markerfacecolor": "none", "markeredgecolor": "black"}


def label_text(label: object, most: int = 48) -> str:
    """A user's label, safe to draw. One of over `most` characters loses its middle."""
    text = printable(str(label))
    if len(text) > most:
        half = most // 2
        text = f"{text[: half - 2]}...{text[1 - half :]}"
    return _without_mathematics(text)


def _without_mathematics(text: str) -> str:
    """matplotlib takes what is between dollar signs for mathematics."""
    return text.replace("$", r"\$")


@contextmanager
def default_style() -> Iterator[None]:
    """Draw with matplotlib's default settings.

    A report must look the same whoever makes it, and settings such as text.usetex would misread labels.
    """
    style = require("matplotlib.style", "plot", "Plotting")
    matplotlib = require("matplotlib", "plot", "Plotting")
    with ExitStack() as afterwards, style.context(["default", {"svg.hashsalt": "fairstats"}]):
        try:
            yield
        finally:  # a notebook turns this on at its first figure, and shows no later one if it is put back
            afterwards.callback(matplotlib.interactive, matplotlib.is_interactive())


def drawing(draw: Callable[P, Axes]) -> Callable[P, Axes]:
    """Give the default style, and fonts for its labels, to a function that draws on some axes and returns them."""

    @wraps(draw)
    def styled(*arguments: P.args, **options: P.kwargs) -> Axes:
        with default_style():
            ax = draw(*arguments, **options)
            set_fonts(ax.figure)
        return ax

    return styled


def series_styles() -> Iterator[dict[str, Any]]:
    """A colour and a marker for each series, without end."""
    for colour, marker in zip(itertools.cycle(COLOURS), itertools.cycle(MARKERS)):
        yield {"color": colour, "marker": marker}


def new_axes(ax: Axes | None, x_label: str, y_label: str, rows: int | None = None, row_inches: float = 0.27) -> Axes:
    """The caller's axes or new ones, labelled. New ones and a report's are made tall enough for `rows` labels."""
    if ax is not None and not hasattr(ax, "spines"):
        raise InputError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    may_resize = ax is None or ax.get_gid() == REPORT_AXES
    if ax is None:
        pyplot = require("matplotlib.pyplot", "plot", "Plotting")
        ax = pyplot.subplots(figsize=SIZE, layout="constrained")[1]
    if may_resize and rows is not None:
        ax.figure.set_size_inches(8.5, 1.3 + row_inches * rows)  # type: ignore[union-attr]
    ax.set(xlabel=label_text(x_label, 90), ylabel=label_text(y_label, 60), axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_major_ticks()  # ticks are made when first wanted, from the settings of that moment
    ax.grid(axis="x" if rows else "both", color="#e4e4e4")
    return ax


def legend(ax: Axes, handles: Mapping[Any, Any], outside: bool = False) -> None:
    """`handles` has what was drawn for each label. `outside` puts the legend to the right of the axes."""
    labels = distinct_labels(handles, 36)
    # A leading underscore would hide an entry; a zero-width joiner before it does not show.
    labels = ["\u200d" + label if label.startswith("_") else label for label in labels]
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False} if outside else {}
    ax.legend(list(handles.values()), labels, fontsize="small", **place)


def distinct_labels(labels: Iterable[object], most: int) -> list[str]:
    """Shortened, unless that would make two alike. Then they are wrapped instead."""
    whole = [printable(str(label)) for label in labels]
    shortened = {label: label_text(label, most) for label in whole}
    counts = Counter(shortened.values())
    return [shortened[label] if counts[shortened[label]] == 1 else _wrapped(label, most) for label in whole]


def _wrapped(label: str, least_width: int) -> str:
    """On about three lines at most."""
    width = max(least_width, len(label) // 3 + 10)
    return _without_mathematics(textwrap.fill(label, width))


def label_rows(ax: Axes, labels: Sequence[object]) -> None:
    """From the top down."""
    ax.set_yticks(range(len(labels)), distinct_labels(labels, 48))
    ax.set_ylim(len(labels) - 0.4, -0.6)


def label_groups(ax: Axes, index: pd.MultiIndex) -> None:
    """One row for each (attribute, group), with a rule between attributes."""
    label_rows(ax, [f"{name}: {group}" for name, group in index])
    for position in np.flatnonzero(np.diff(index.codes[0])):
        ax.axhline(position + 0.5, color="#bbbbbb", linewidth=0.7)
