"""The terms that a report defines, each where it first appears."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator, Sequence
from importlib.resources import files

from fairstats.render.blocks import Block, Definitions, Facts, Notes, Picture, Table


def _words(block: Block) -> str:
    match block:
        case Facts():
            return " ".join(f"{label} {value}" for label, value in block.pairs)
        case Notes():
            return " ".join(block.lines)
        case Table():
            return " ".join(
                [
                    block.caption,
                    *block.header,
                    *block.frame.select_dtypes(exclude="number").head(50).to_numpy().ravel().astype(str),
                ]
            )
    return block.caption if isinstance(block, Picture) else ""


def with_definitions(sections: dict[str, Sequence[Block]]) -> dict[str, Sequence[Block]]:
    """After each block, the terms that no earlier one has."""
    left = tomllib.loads(files("fairstats.render").joinpath("templates", "terms.toml").read_text("utf-8"))

    def defined(blocks: Sequence[Block]) -> Iterator[Block]:
        for block in blocks:
            yield block
            words = _words(block)
            if new := [
                (term, left.pop(term)["meaning"]) for term in list(left) if re.search(left[term]["pattern"], words)
            ]:
                yield Definitions(new)

    return {heading: list(defined(blocks)) for heading, blocks in sections.items()}
