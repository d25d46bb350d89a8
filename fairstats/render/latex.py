"""Blocks as LaTeX, for a document that loads booktabs."""

from __future__ import annotations

import re
from collections.abc import Sequence

from fairstats.render.blocks import Block, Facts, Notes, Table
from fairstats.render.text import printable

_ESCAPES = str.maketrans({
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # A bracket or star at the start of a row would be read as an argument of the line break before it.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}",
})  # fmt: skip


def escape(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", printable(text).translate(_ESCAPES))


def _figure(cell: str) -> str:
    return re.sub(r"(?<![\w}])-(?=\d)", "$-$", escape(cell))


def _tabular(columns: str, lines: Sequence[str]) -> list[str]:
    return [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", *lines, r"\bottomrule", r"\end{tabular}"]


def as_latex(title: str, blocks: Sequence[Block]) -> str:
    lines = [r"\begin{center}", rf"\textbf{{{escape(title)}}}", r"\par\small"]
    for block in blocks:
        lines.append(r"\par\medskip")
        if isinstance(block, Facts):
            lines += _tabular(
                r"lp{0.62\linewidth}", [rf"{escape(label)} & {escape(value)} \\" for label, value in block.pairs]
            )
        elif isinstance(block, Table):
            stubs = block.stubs
            rows = [
                " & ".join([*map(escape, row[:stubs]), *map(_figure, row[stubs:])]) + r" \\"
                for row in (block.header, *block.rows)
            ]
            lines.append(escape(block.caption) + r"\par\nopagebreak\smallskip")
            lines += _tabular("l" * stubs + "r" * (len(block.header) - stubs), [rows[0], r"\midrule", *rows[1:]])
        elif isinstance(block, Notes):
            lines += [r"{\footnotesize\raggedright", *(escape(note) + r"\par" for note in block.lines), "}"]
    return "\n".join([*lines, r"\end{center}", ""])
