"""Blocks as plain text."""

import re
import textwrap
from collections.abc import Sequence

from fairstats.render.blocks import Block, Facts, Notes, Table

MIN_WIDTH = 78


def printable(text: str) -> str:
    """Control characters in a label must not reach the terminal or break a table."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def _table(table: Table) -> list[str]:
    rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    spare = max(MIN_WIDTH - sum(widths) - 2 * (len(widths) - 1), 0) // max(len(widths) - table.stubs, 1)
    return [
        "  ".join(
            cell.ljust(width) if position < table.stubs else cell.rjust(width + min(spare, 4))
            for position, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def _wrap(text: str, width: int, first: str, rest: str) -> list[str]:
    return textwrap.wrap(printable(text), width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)


def as_text(title: str, blocks: Sequence[Block]) -> str:
    tables = {position: _table(block) for position, block in enumerate(blocks) if isinstance(block, Table)}
    width = max([MIN_WIDTH, *(len(line) for lines in tables.values() for line in lines)])
    lines = [printable(title).center(width).rstrip(), "=" * width]
    for position, block in enumerate(blocks):
        if position:
            lines.append("-" * width)
        if isinstance(block, Facts):
            indent = max(len(label) for label, _ in block.pairs) + 3
            for label, value in block.pairs:
                lines += _wrap(value, width, f"{printable(label)}:".ljust(indent), " " * indent)
        elif isinstance(block, Table):
            lines += [*_wrap(block.caption, width, "", ""), *tables[position]]
        elif isinstance(block, Notes):
            lines += [line for note in block.lines for line in _wrap(note, width, "* ", "  ")]
    return "\n".join([*lines, "=" * width])
