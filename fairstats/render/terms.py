"""The terms that a report defines, each where it first appears."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Sequence
from importlib.resources import files

from fairstats.render.blocks import Block, Definitions, Facts, Notes, Picture, Table


def _words(block: Block) -> str:
    """The text in which to look for terms. Of a table's cells, that is the labels in its first rows."""
    match block:
        case Facts():
            return " ".join(f"{label} {value}" for label, value in block.pairs)
        case Notes():
            return " ".join(block.lines)
        case Table():
            labels = block.frame.select_dtypes(exclude="number").head(50).to_numpy().ravel().astype(str)
            return " ".join([block.caption, *block.header, *labels])
        case Picture():
            return block.caption
    return ""


def with_definitions(sections: dict[str, Sequence[Block]]) -> dict[str, Sequence[Block]]:
    """After each block, the definitions of the terms that it is the first to use."""
    glossary = files("fairstats.render").joinpath("templates", "terms.toml")
    undefined = tomllib.loads(glossary.read_text("utf-8"))
    annotated: dict[str, Sequence[Block]] = {}
    for heading, blocks in sections.items():
        section: list[Block] = []
        for block in blocks:
            section.append(block)
            words = _words(block)
            new_terms = [term for term, entry in undefined.items() if re.search(entry["pattern"], words)]
            if new_terms:
                section.append(Definitions([(term, undefined[term]["meaning"]) for term in new_terms]))
            for term in new_terms:
                del undefined[term]
        annotated[heading] = section
    return annotated
