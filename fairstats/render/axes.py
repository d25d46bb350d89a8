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
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv<>PX"
GREY = "#666666"
SIZE = (7.0, 4.2)


def label_text(label: object, most: int = 48) -> str:
    """A user's label, shortened, and with its dollar signs kept out of matplotlib's mathematics."""
    plain = printable(str(label))
    return (plain if len(plain) <= most else f"{plain[: most // 2 - 2]}...{plain[1 - most // 2 :]}").replace("$", r"\$")


@contextmanager
def default_style() -> Iterator[None]:
    """A report must look the same whoever makes it, and settings such as text.usetex would misread labels."""
    style, matplotlib = require("matplotlib.style", "plot", "Plotting"), require("matplotlib", "plot", "Plotting")
    with ExitStack() as afterwards, style.context(["default", {"svg.hashsalt": "fairstats"}]):
        try:
            yield
        finally:  # a notebook turns this on at its first figure, and shows no later one if it is put back
            afterwards.callback(matplotlib.interactive, matplotlib.is_interactive())


def drawing(draw: Callable[P, Axes]) -> Callable[P, Axes]:
    """For a function that draws on some axes and returns them."""

    @wraps(draw)
    def styled(*arguments: P.args, **options: P.kwargs) -> Axes:
        with default_style():
            set_fonts((ax := draw(*arguments, **options)).figure)
        return ax

    return styled


def series_styles() -> Iterator[dict[str, Any]]:
    pairs = zip(itertools.cycle(COLOURS), itertools.cycle(MARKERS))
    return ({"color": colour, "marker": marker} for colour, marker in pairs)


def new_axes(ax: Axes | None, x: str, y: str, rows: int | None = None, inches: float = 0.27) -> Axes:
    """The caller's axes or new ones, tall enough for `rows` labels."""
    if ax is not None and not hasattr(ax, "spines"):
        raise InputError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    own = ax is None or ax.get_gid() == "report"
    if ax is None:
        ax = require("matplotlib.pyplot", "plot", "Plotting").subplots(figsize=SIZE, layout="constrained")[1]
    if own and rows is not None:
        ax.figure.set_size_inches(8.5, 1.3 + inches * rows)  # type: ignore[union-attr]
    ax.set(xlabel=label_text(x, 90), ylabel=label_text(y, 60), axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_major_ticks()  # ticks are made when first wanted, from the settings of that moment
    ax.grid(axis="x" if rows else "both", color="#e4e4e4")
    return ax


def legend(ax: Axes, handles: Mapping[Any, Any], outside: bool = False) -> None:
    # A leading underscore would hide an entry; a zero-width joiner before it does not show.
    labels = distinct_labels(handles, 36)
    labels = ["\u200d" + label if label.startswith("_") else label for label in labels]
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False} if outside else {}
    ax.legend(list(handles.values()), labels, fontsize="small", **place)


def distinct_labels(labels: Iterable[object], most: int) -> list[str]:
    """Shortened, unless that would make two alike. Then they are wrapped instead."""
    whole = [printable(str(label)) for label in labels]
    short = [label_text(label, most) for label in whole]
    alike = {text for text, count in Counter(dict(zip(whole, short, strict=True)).values()).items() if count > 1}
    wrapped = (textwrap.fill(label, max(most, len(label) // 3 + 10)).replace("$", r"\$") for label in whole)
    return [long if text in alike else text for text, long in zip(short, wrapped, strict=True)]


def label_rows(ax: Axes, labels: Sequence[object]) -> None:
    """From the top down."""
    ax.set_yticks(range(len(labels)), distinct_labels(labels, 48))
    ax.set_ylim(len(labels) - 0.4, -0.6)


def label_groups(ax: Axes, index: pd.MultiIndex) -> None:
    """One row for each (attribute, group), with a rule between attributes."""
    label_rows(ax, [f"{name}: {group}" for name, group in index])
    for position in np.flatnonzero(np.diff(index.codes[0])):
        ax.axhline(position + 0.5, color="#bbbbbb", linewidth=0.7)
