"""Which bar in a formula starts its absorbed factors. One between two columns of True and False means "or"."""

from __future__ import annotations

import operator
from collections.abc import Callable

from fairstats.data.sources import Chunk, Source
from fairstats.errors import InputError, advice
from fairstats.formula.expressions.expression import Expression
from fairstats.formula.syntax import parsing


def split(right: str, is_logical: Callable[[str], bool]) -> tuple[str, str | None]:
    """The predictors, and any absorbed factors."""
    parts = [part for _, part in parsing.split(right, "|")]
    for at in range(1, len(parts)):
        before, after = (list(parsing.split(part, "+-*/:")) for part in parts[at - 1 : at + 1])
        if not (is_logical(after[0][1]) and is_logical(before[-1][1])):
            return " | ".join(parts[:at]), " | ".join(parts[at:])
    return right, None


def check_no_random_effects(right: str, is_logical: Callable[[str], bool]) -> None:
    for _, part in parsing.split(right, "+|"):
        if (
            part.startswith("(")
            and part.endswith(")")
            and (group := split(part[1:-1].replace("||", "|"), is_logical)[1])
        ):
            raise InputError(
                f'Random effects such as {part} are not offered. For an effect of each level write "y ~ x | {group}". ',
                advice("For errors that allow for the groups, pass {}.", cluster=group),
            )


def gives_flags(source: Source, column: str | None, expression: Expression | None) -> bool:
    """Whether a column holds True and False, or else an expression gives them on the first rows."""

    def summarise(chunk: Chunk) -> bool | None:
        if not len(chunk := chunk.take(chunk.complete(chunk.columns)).take(slice(100))):
            return None
        found = expression.evaluate(chunk) if expression else chunk.columns[str(column)]
        return found.kind != "number" and all(isinstance(label, bool) for label in found.labels)

    return bool(source.reduce(summarise, operator.and_))
