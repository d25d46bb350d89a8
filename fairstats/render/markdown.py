"""Blocks as Markdown, with pipe tables."""

import re
from collections.abc import Sequence

from fairstats.render.blocks import Block, Facts, Notes, Table
from fairstats.render.text import printable

# What could start markup, mathematics, a citation, a link or raw HTML. Hyphens in a row would become a dash.
_SPECIAL = re.compile(r"[\\`*_{}\[\]<>|$@~^&#!]|-(?=-)|:(?=//)")
# What would start a list at the head of a line.
_LIST_MARK = re.compile(r"^(\s*\w*)([-+.):])(?=\s)")


def escape(text: str) -> str:
    """Text that Markdown shows as it stands."""
    return _SPECIAL.sub(r"\\\g<0>", printable(text))


def _item(text: str) -> str:
    return "- " + _LIST_MARK.sub(r"\1\\\2", escape(text).strip())


def _table(table: Table) -> str:
    """Pandoc sizes the columns of a wide table by the rules under its header, so those are as long as the cells."""
    rows = [list(map(escape, row)) for row in (table.header, *table.rows)]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    is_stub = [position < table.stubs for position in range(len(widths))]
    rules = [
        ":".ljust(width, "-") if stub else ":".rjust(width, "-") for width, stub in zip(widths, is_stub, strict=True)
    ]

    def line(cells: Sequence[str]) -> str:
        aligned = [
            cell.ljust(width) if stub else cell.rjust(width)
            for cell, width, stub in zip(cells, widths, is_stub, strict=True)
        ]
        return f"| {' | '.join(aligned)} |"

    return "\n".join(map(line, [rows[0], rules, *rows[1:]]))


def as_markdown(title: str, blocks: Sequence[Block]) -> str:
    paragraphs = [f"**{escape(title)}**"]
    for block in blocks:
        if isinstance(block, Facts):
            paragraphs.append("\n".join(f"- **{escape(label)}:** {escape(value)}" for label, value in block.pairs))
        elif isinstance(block, Table):
            paragraphs += [block.caption and f"*{escape(block.caption)}*", _table(block)]
        elif isinstance(block, Notes):
            paragraphs.append("\n".join(map(_item, block.lines)))
    return "\n\n".join(filter(None, paragraphs)) + "\n"
