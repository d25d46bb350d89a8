"""The object that every `summary()` returns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from fairstats.errors import InputError, check_integer
from fairstats.render import html, latex, markdown, text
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

    def as_markdown(self) -> str:
        """Markdown with pipe tables, as Quarto, Pandoc and GitHub read it.

        Examples
        --------
        >>> import fairstats as fs
        >>> summary = fs.fair_ols("wage ~ education", fs.datasets.load("wages"), sensitive="gender").summary()
        >>> summary.as_markdown().splitlines()[0]
        '**Fair least squares**'
        """
        return markdown.as_markdown(self.title, self.blocks)

    def as_latex(self, caption: str | None = None, label: str | None = None, *, table: int | None = None) -> str:
        """A LaTeX fragment. The document must load the booktabs package.

        Parameters
        ----------
        caption, label : str, optional
            With either, it is numbered as a table and can be referred to. The caption is plain text.
        table : int, optional
            Give only the table at this position in `tables`.

        Examples
        --------
        >>> import fairstats as fs
        >>> summary = fs.fair_ols("wage ~ education", fs.datasets.load("wages"), sensitive="gender").summary()
        >>> "toprule" in summary.as_latex()
        True
        """
        if table is None:
            return latex.as_latex(self.title, self.blocks, caption, label)
        tables = [block for block in self.blocks if isinstance(block, Table)]
        if check_integer("table", table, 0) >= len(tables):
            raise InputError(f"This summary has {len(tables)} tables, counted from 0, so there is no table {table}.")
        chosen = tables[table]
        return latex.as_latex(chosen.caption, [replace(chosen, caption="")], caption, label)

    __repr__ = as_text
    _repr_html_ = as_html


class Printable(ABC):
    """Shows its summary in a terminal and in a notebook."""

    @abstractmethod
    def summary(self) -> Summary: ...

    def __copy__(self) -> Self:
        """A result is immutable, so it is its own copy. Going through a pickle would lose its rows."""
        return self

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
