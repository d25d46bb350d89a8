"""Blocks as LaTeX, for a document that loads booktabs, and graphicx if wide tables are to shrink."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from fairstats.errors import InputError
from fairstats.render.blocks import Block, Facts, Notes, Table
from fairstats.render.text import printable

_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # A bracket or star at the start of a row would be read as an argument of the line break before it.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
    }
)

# A tabular cannot break across pages. This many rows fit on a page of a 12-point article.
MAX_ROWS = 35
# Show box 0, shrunk to the width of the line if it is wider and graphicx is loaded.
_SHOW_BOX = r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\usebox0"
# This lets \caption number a table outside a float, which could not run over pages.
_AS_IF_IN_A_FLOAT = r"\expandafter\def\csname @captype\endcsname{table}"


def escape(text: str) -> str:
    """Text that LaTeX sets as it stands. Hyphens in a row are kept apart, or they would become a dash."""
    return re.sub(r"-(?=-)", "-{}", printable(text).translate(_ESCAPES))


def _escape_figure(cell: str) -> str:
    """With a minus sign for the hyphen that starts a number."""
    return re.sub(r"(?<![\w}])-(?=\d)", "$-$", escape(cell))


def _tabular(columns: str, lines: Sequence[str]) -> list[str]:
    return [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", *lines, r"\bottomrule", r"\end{tabular}"]


def _split(table: Table) -> list[Table]:
    """A long table as several of about equal length."""
    length = len(table.frame)
    if length <= MAX_ROWS:
        return [table]
    pages = math.ceil(length / (MAX_ROWS - 1))
    rows_per_page = math.ceil(length / pages)
    # A row with no label, such as a standard error's, stays with the one above it.
    starts = [start - (table.frame.index[start] == "") for start in range(rows_per_page, length, rows_per_page)]
    parts = []
    for start, stop in pairwise([0, *starts, length]):
        caption = table.caption if start == 0 else f"{table.caption} (continued)".lstrip()
        parts.append(replace(table, caption=caption, frame=table.frame.iloc[start:stop]))
    return parts


def _row(cells: Sequence[str], stubs: int) -> str:
    labels = map(escape, cells[:stubs])
    figures = map(_escape_figure, cells[stubs:])
    return " & ".join([*labels, *figures]) + r" \\"


def _table(table: Table) -> list[str]:
    alignment = "l" * table.stubs + "r" * (len(table.header) - table.stubs)
    header = _row(table.header, table.stubs)
    rows = [_row(cells, table.stubs) for cells in table.rows]
    return [
        escape(table.caption) + r"\par\nopagebreak\smallskip",
        r"\leavevmode\sbox0{\ignorespaces",
        *_tabular(alignment, [header, r"\midrule", *rows]),
        r"\unskip}" + _SHOW_BOX + r"\par\medskip",
    ]


def _heading(title: str, caption: str | None, label: str | None) -> str:
    """The title in bold, or a numbered caption if there is a `caption` or a `label`."""
    are_text = isinstance(caption, str | None) and isinstance(label, str | None)
    if not are_text or re.search(r"[^\w:./+-]", label or "", re.ASCII):
        raise InputError('caption must be text, and label a name of letters, digits and ":._-", such as "tab:wages".')
    if caption is None and label is None:
        return rf"\textbf{{{escape(title)}}}"
    heading = _AS_IF_IN_A_FLOAT + rf"\caption{{{escape(title if caption is None else caption)}}}"
    if label:
        heading += rf"\label{{{label}}}"
    return heading + r"\nopagebreak"


def as_latex(title: str, blocks: Sequence[Block], caption: str | None = None, label: str | None = None) -> str:
    lines = [r"\begin{center}", _heading(title, caption, label), r"\par\small\setlength{\tabcolsep}{4pt}"]
    for block in blocks:
        lines.append(r"\par\medskip")
        if isinstance(block, Facts):
            rows = [rf"{escape(name)} & {escape(value)} \\" for name, value in block.pairs]
            lines += _tabular(r"lp{0.62\linewidth}", rows)
        elif isinstance(block, Table):
            for part in _split(block):
                lines += _table(part)
        elif isinstance(block, Notes):
            notes = [escape(note) + r"\par" for note in block.lines]
            lines += [r"{\footnotesize\raggedright", *notes, "}"]
    return "\n".join([*lines, r"\end{center}", ""])
