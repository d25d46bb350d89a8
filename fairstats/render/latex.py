"""Blocks as LaTeX, for a document that loads booktabs, and graphicx if wide tables are to shrink."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from fairstats.errors import InputError
from fairstats.render.blocks import Block, Facts, Notes, Table
from fairstats.render.text import printable

_ESCAPES = str.maketrans({
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # A bracket or star at the start of a row would be read as an argument of the line break before it.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}",
})  # fmt: skip

# A tabular cannot break across pages. This many rows fit on a page of a 12-point article.
MAX_ROWS = 35
_SHOW_BOX = r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\usebox0"


def escape(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", printable(text).translate(_ESCAPES))


def _figure(cell: str) -> str:
    return re.sub(r"(?<![\w}])-(?=\d)", "$-$", escape(cell))


def _tabular(columns: str, lines: Sequence[str]) -> list[str]:
    return [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", *lines, r"\bottomrule", r"\end{tabular}"]


def _parts(table: Table) -> list[Table]:
    """A long table as several of about equal length."""
    length = len(table.frame)
    if length <= MAX_ROWS:
        return [table]
    step = math.ceil(length / math.ceil(length / MAX_ROWS))
    parts = [replace(table, frame=table.frame.iloc[start : start + step]) for start in range(0, length, step)]
    return [parts[0], *(replace(part, caption=f"{table.caption} (continued)") for part in parts[1:])]


def _table(table: Table) -> list[str]:
    stubs = table.stubs
    header, *rows = (
        " & ".join([*map(escape, row[:stubs]), *map(_figure, row[stubs:])]) + r" \\"
        for row in (table.header, *table.rows)
    )
    return [
        escape(table.caption) + r"\par\nopagebreak\smallskip",
        r"\leavevmode\sbox0{\ignorespaces",
        *_tabular("l" * stubs + "r" * (len(table.header) - stubs), [header, r"\midrule", *rows]),
        r"\unskip}" + _SHOW_BOX + r"\par\medskip",
    ]


def _heading(title: str, caption: str | None, label: str | None) -> str:
    """A numbered caption needs no float, which could not run over pages."""
    if (
        not isinstance(caption, str | None)
        or not isinstance(label, str | None)
        or re.search(r"[^\w:./+-]", label or "", re.ASCII)
    ):
        raise InputError('caption must be text, and label a name of letters, digits and ":._-", such as "tab:wages".')
    if caption is None and label is None:
        return rf"\textbf{{{escape(title)}}}"
    numbered = r"\expandafter\def\csname @captype\endcsname{table}"
    numbered += rf"\caption{{{escape(title if caption is None else caption)}}}"
    return numbered + (rf"\label{{{label}}}" if label else "") + r"\nopagebreak"


def as_latex(title: str, blocks: Sequence[Block], caption: str | None = None, label: str | None = None) -> str:
    lines = [r"\begin{center}", _heading(title, caption, label), r"\par\small\setlength{\tabcolsep}{4pt}"]
    for block in blocks:
        lines.append(r"\par\medskip")
        if isinstance(block, Facts):
            lines += _tabular(
                r"lp{0.62\linewidth}", [rf"{escape(label)} & {escape(value)} \\" for label, value in block.pairs]
            )
        elif isinstance(block, Table):
            lines += [line for part in _parts(block) for line in _table(part)]
        elif isinstance(block, Notes):
            lines += [r"{\footnotesize\raggedright", *(escape(note) + r"\par" for note in block.lines), "}"]
    return "\n".join([*lines, r"\end{center}", ""])
