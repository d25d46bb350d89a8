"""The object that every `summary()` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from fairstats.render import html, latex, text
from fairstats.render.blocks import Block, Table


@dataclass(frozen=True, repr=False)
class Summary:
    """A result's summary. It prints as text, and shows as HTML in a notebook.

    Examples
    --------
    >>> import fairstats as fs
    >>> summary = fs.fair_ols("wage ~ education", fs.datasets.load("wages"), sensitive="gender").summary()
    >>> summary.as_latex().splitlines()[0]
    '\\\\begin{center}'
    """

    title: str
    blocks: Sequence[Block]

    @property
    def tables(self) -> list[pd.DataFrame]:
        """The tables in it, in order."""
        return [block.frame.copy() for block in self.blocks if isinstance(block, Table)]

    def as_text(self) -> str:
        """Plain text for a terminal."""
        return text.as_text(self.title, self.blocks)

    def as_html(self) -> str:
        """An HTML fragment."""
        return html.as_html(self.title, self.blocks)

    def as_latex(self) -> str:
        """A LaTeX fragment. The document must load the booktabs package."""
        return latex.as_latex(self.title, self.blocks)

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()
