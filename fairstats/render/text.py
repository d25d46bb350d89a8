"""Blocks as plain text."""

import re
import textwrap
from collections.abc import Sequence

from fairstats.render.blocks import Block, Facts, Notes, Table

MIN_WIDTH = 78
_GUTTER = "  "
# A narrow table is spread out, by at most this many spaces for each column of figures.
_MOST_PADDING = 4


def printable(text: str) -> str:
    """Control characters in a label must not reach the terminal or break a table, and XML forbids the others here."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text)


def _table(table: Table) -> list[str]:
    """The lines of a table, with labels aligned to the left and figures to the right."""
    rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table_width = sum(widths) + len(_GUTTER) * (len(widths) - 1)
    spare = max(MIN_WIDTH - table_width, 0)
    figure_columns = max(len(widths) - table.stubs, 1)
    padding = min(spare // figure_columns, _MOST_PADDING)

    lines = []
    for row in rows:
        cells = [
            cell.ljust(width) if position < table.stubs else cell.rjust(width + padding)
            for position, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        lines.append(_GUTTER.join(cells).rstrip())
    return lines


def _wrap(text: str, width: int, prefix: str = "") -> list[str]:
    """The first line starts with `prefix`, and the others are indented as far."""
    indent = " " * len(prefix)
    return textwrap.wrap(
        printable(text), width, initial_indent=prefix, subsequent_indent=indent, break_on_hyphens=False
    )


def as_text(title: str, blocks: Sequence[Block]) -> str:
    # Tables cannot be wrapped, so they are laid out first, and the widest sets the width.
    tables = {position: _table(block) for position, block in enumerate(blocks) if isinstance(block, Table)}
    line_lengths = [len(line) for table in tables.values() for line in table]
    width = max([MIN_WIDTH, *line_lengths])

    lines = [printable(title).center(width).rstrip(), "=" * width]
    for position, block in enumerate(blocks):
        if position > 0:
            lines.append("-" * width)
        if isinstance(block, Facts):
            indent = max(len(label) for label, _ in block.pairs) + 3
            for label, value in block.pairs:
                lines += _wrap(value, width, f"{printable(label)}:".ljust(indent))
        elif isinstance(block, Table):
            lines += _wrap(block.caption, width)
            lines += tables[position]
        elif isinstance(block, Notes):
            for note in block.lines:
                lines += _wrap(note, width, "* ")
    return "\n".join([*lines, "=" * width])
