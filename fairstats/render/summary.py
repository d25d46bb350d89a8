"""The object that every `summary()` returns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from fairstats.render import html, latex, text
from fairstats.render.blocks import Block, Table


@dataclass(frozen=True, repr=False)
class Summary:
    """A result's summary. It prints as text, and shows as HTML in a notebook."""

    title: str
    blocks: Sequence[Block]

    @property
    def tables(self) -> list[pd.DataFrame]:
        """The tables in it, in order."""
        return [block.frame.copy() for block in self.blocks if isinstance(block, Table)]

    def as_text(self) -> str:
        """Plain text for a terminal.

        Examples
        --------
        >>> import fairstats as fs
        >>> summary = fs.fair_ols("wage ~ education", fs.datasets.load("wages"), sensitive="gender").summary()
        >>> summary.as_text().splitlines()[0].strip()
        'Fair least squares'
        """
        return text.as_text(self.title, self.blocks)

    def as_html(self) -> str:
        """An HTML fragment.

        Examples
        --------
        >>> import fairstats as fs
        >>> summary = fs.fair_ols("wage ~ education", fs.datasets.load("wages"), sensitive="gender").summary()
        >>> "<table" in summary.as_html()
        True
        """
        return html.as_html(self.title, self.blocks)

    def as_latex(self) -> str:
        """A LaTeX fragment. The document must load the booktabs package.

        Examples
        --------
        >>> import fairstats as fs
        >>> summary = fs.fair_ols("wage ~ education", fs.datasets.load("wages"), sensitive="gender").summary()
        >>> "toprule" in summary.as_latex()
        True
        """
        return latex.as_latex(self.title, self.blocks)

    __repr__, _repr_html_ = as_text, as_html


class Printable(ABC):
    """Shows its summary in a terminal and in a notebook."""

    @abstractmethod
    def summary(self) -> Summary: ...

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
