"""The parts that summaries and reports are made of. All text in them is plain; each format escapes it."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd


def number(value: Any, decimals: int = 4) -> str:
    """Fixed-point, but in exponent form where that would show fewer than two digits, or very many."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, numbers.Integral):
        return f"{value:,}"
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return "-"
    if value and math.isfinite(value) and not 10.0 ** (1 - decimals) <= abs(value) < 1e9:
        return f"{value:.2e}"
    return f"{value + 0.0:.{decimals}f}"


def fixed(value: float, decimals: int = 4) -> str:
    """For shares and correlations, where 1e-17 is simply 0."""
    return (
        "-" if math.isnan(value) else f"{round(value, decimals) + 0.0:{',' if abs(value) >= 1e4 else ''}.{decimals}f}"
    )


def denoised(values: Any, scale: Any) -> Any:
    """With 0 for what is only rounding, beside values of this size."""
    return np.where(np.abs(values) < 1e-9 * scale, 0.0, values)[()]


def decimals_for(spread: float) -> int:
    """Enough for three digits of a spread, such as a standard deviation."""
    return max(2 - math.floor(math.log10(spread)), 0) if 0 < spread < math.inf else 2


def percent(share: float, decimals: int = 1) -> str:
    return "-" if math.isnan(share) else f"{fixed(100 * share, decimals)}%"


def money(amount: float, beside: float = 0.0) -> str:
    """With cents, unless it or the amount that it stands `beside` is 1,000 or more."""
    return "-" if math.isnan(amount) else f"{round(amount, 2) + 0.0:,.{0 if max(abs(amount), beside) >= 1000 else 2}f}"


def in_words(items: Iterable[object]) -> str:
    """Such as "a, b and c"."""
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else fixed(p, 3)


def to_show_gap(gap: float, *values: float) -> list[str]:
    """Numbers for a sentence, with thousands marked and enough decimals for three digits of the gap."""
    decimals = 2 - math.floor(math.log10(abs(gap))) if gap else 2
    return [
        f"{round(value, max(decimals, 0)) + 0.0:,.{max(decimals, 0)}f}" if -12 < decimals < 8 else f"{value:.3g}"
        for value in values
    ]


def with_interval(table: pd.DataFrame, column: str, decimals: int = 2) -> list[str]:
    """Cells like "0.69 [0.55, 0.86]" from a column and its _low and _high."""
    return [
        fixed(value, decimals) + ("" if math.isnan(low) else f" [{fixed(low, decimals)}, {fixed(high, decimals)}]")
        for value, low, high in table[[column, f"{column}_low", f"{column}_high"]].to_numpy(dtype=float).tolist()
    ]


@dataclass(frozen=True)
class Facts:
    """Labelled values."""

    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Notes:
    """Only a page shows the `title`."""

    lines: Sequence[str]
    title: str = ""


@dataclass(frozen=True, eq=False)
class Table:
    """A frame with a caption. Columns in `decimals` are rounded to that many; others go through `number`."""

    caption: str
    frame: pd.DataFrame
    decimals: Mapping[str, int] = field(default_factory=dict)

    @property
    def stubs(self) -> int:
        return int(self.frame.index.nlevels)

    @property
    def header(self) -> list[str]:
        return [str(name or "") for name in self.frame.index.names] + [str(name) for name in self.frame.columns]

    @property
    def rows(self) -> list[list[str]]:
        """Cells as text. An outer label is shown once for its run of rows."""
        columns = [
            [fixed(value, self.decimals[name]) if name in self.decimals else number(value) for value in values.tolist()]
            for name, values in self.frame.items()
        ]
        rows, previous = [], None
        for key, *cells in zip(self.frame.index, *columns, strict=True):
            labels = [str(part) for part in (key if self.stubs > 1 else (key,))]
            outer = [""] * (self.stubs - 1) if labels[:-1] == previous else labels[:-1]
            rows.append([*outer, labels[-1], *cells])
            previous = labels[:-1]
        return rows


@dataclass(frozen=True)
class Picture:
    """`source` is a data URI."""

    caption: str
    source: str


@dataclass(frozen=True)
class Definitions:
    """Terms with their meanings. Only a report has them."""

    pairs: Sequence[tuple[str, str]]


Block = Facts | Notes | Table | Picture | Definitions
