"""The parts that summaries and reports are made of. All text in them is plain; each format escapes it."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd


def _rounded(value: float, decimals: int) -> float:
    """Adding zero turns -0.0 into 0.0, which is shown without a sign."""
    return round(value, decimals) + 0.0


def number(value: Any, decimals: int = 4) -> str:
    """Any cell as text. A float is in exponent form where fixed point would show under two digits, or very many."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, numbers.Integral):
        return f"{value:,}"
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return "-"
    suits_fixed_point = 10.0 ** (1 - decimals) <= abs(value) < 1e9
    if suits_fixed_point or value == 0 or math.isinf(value):
        return f"{value + 0.0:.{decimals}f}"
    return f"{value:.2e}"


def fixed(value: float, decimals: int = 4) -> str:
    """Always in fixed point: for shares and correlations, where 1e-17 is simply 0."""
    if math.isnan(value):
        return "-"
    thousands = "," if abs(value) >= 1e4 else ""
    return f"{_rounded(value, decimals):{thousands}.{decimals}f}"


def denoised(values: Any, scale: Any) -> Any:
    """With 0 for what is only rounding error, beside values of this `scale`."""
    cleaned = np.where(np.abs(values) < 1e-9 * scale, 0.0, values)
    return cleaned[()]  # a scalar for a scalar


def decimals_for(spread: float) -> int:
    """Enough for three digits of a spread, such as a standard deviation."""
    if not 0 < spread < math.inf:
        return 2
    return max(2 - math.floor(math.log10(spread)), 0)


def percent(share: float, decimals: int = 1) -> str:
    return "-" if math.isnan(share) else f"{fixed(100 * share, decimals)}%"


def money(amount: float, beside: float = 0.0) -> str:
    """With cents, unless it or the amount that it stands `beside` is 1,000 or more."""
    if math.isnan(amount):
        return "-"
    decimals = 0 if max(abs(amount), beside) >= 1000 else 2
    return f"{_rounded(amount, 2):,.{decimals}f}"


def in_words(items: Iterable[object]) -> str:
    """Such as "a, b and c"."""
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else fixed(p, 3)


def to_show_gap(gap: float, *values: float) -> list[str]:
    """Numbers for a sentence, with thousands marked and enough decimals for three digits of the gap."""
    decimals = 2 - math.floor(math.log10(abs(gap))) if gap else 2
    if not -12 < decimals < 8:  # too large or too small for fixed point
        return [f"{value:.3g}" for value in values]
    decimals = max(decimals, 0)
    return [f"{_rounded(value, decimals):,.{decimals}f}" for value in values]


def with_interval(table: pd.DataFrame, column: str, decimals: int = 2) -> list[str]:
    """Cells like "0.69 [0.55, 0.86]" from a column and its _low and _high."""
    figures = table[[column, f"{column}_low", f"{column}_high"]].to_numpy(dtype=float)
    cells = []
    for estimate, low, high in figures.tolist():
        cell = fixed(estimate, decimals)
        if not math.isnan(low):
            cell += f" [{fixed(low, decimals)}, {fixed(high, decimals)}]"
        cells.append(cell)
    return cells


@dataclass(frozen=True)
class Facts:
    """Labelled values."""

    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Notes:
    """A list of remarks. Only a report's page shows the `title`."""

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
        """How many columns on the left label the rows."""
        return int(self.frame.index.nlevels)

    @property
    def header(self) -> list[str]:
        return [str(name or "") for name in self.frame.index.names] + [str(name) for name in self.frame.columns]

    @property
    def rows(self) -> list[list[str]]:
        """Cells as text. An outer label is shown once for its run of rows."""
        columns = [self._cells(name, values) for name, values in self.frame.items()]
        rows = []
        previous_outer = None
        for key, *cells in zip(self.frame.index, *columns, strict=True):
            labels = key if self.stubs > 1 else (key,)
            *outer, inner = map(str, labels)
            shown_outer = [""] * len(outer) if outer == previous_outer else outer
            rows.append([*shown_outer, inner, *cells])
            previous_outer = outer
        return rows

    def _cells(self, name: str, values: pd.Series) -> list[str]:
        if name in self.decimals:
            return [fixed(value, self.decimals[name]) for value in values.tolist()]
        return [number(value) for value in values.tolist()]


@dataclass(frozen=True)
class Picture:
    """A figure in a report. `source` is a data URI."""

    caption: str
    source: str


@dataclass(frozen=True)
class Definitions:
    """Terms with their meanings. Only a report has them."""

    pairs: Sequence[tuple[str, str]]


Block = Facts | Notes | Table | Picture | Definitions
