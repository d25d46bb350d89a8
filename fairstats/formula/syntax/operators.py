"""A formula's operators combine terms, not numbers. These checks catch one that was meant as arithmetic."""

import math
from collections.abc import Iterator
from typing import Any

import patsy
from patsy.parse_formula import parse_formula

from fairstats.errors import InputError


def _nodes(node: Any) -> Iterator[Any]:
    """Inner ones first."""
    for argument in node.args:
        yield from _nodes(argument)
    yield node


def _text(node: Any) -> str:
    return str(node.origin.relevant_code())


def _operations(text: str) -> list[Any]:
    return [node for node in _nodes(parse_formula(text).args[-1]) if len(node.args) == 2]


def _count(node: Any) -> int:
    """At least as many as the terms that a node expands to, found without expanding it."""
    if not node.args:
        return 1
    sizes = list(map(_count, node.args))
    first, last = sizes[0], sizes[-1]
    if node.type == "**":
        power = int(text) if (text := _text(node.args[1])).isdecimal() else 1
        size = sum(math.comb(first, order) for order in range(1, min(power, first, 64) + 1))
    else:
        size = {"-": first, ":": first * last, "*": first + last + first * last}.get(node.type, sum(sizes))
    return min(size, 2 ** len({_text(leaf) for leaf in _nodes(node) if not leaf.args}) - 1)


def check_size(text: str, most: int) -> None:
    if _count(parse_formula(text).args[-1]) > most:
        raise InputError(f"{text[:80]!r} expands to too many terms, past the limit of {most:,}. Lower its order.")


def check_not_arithmetic(text: str) -> None:
    """Refuse x**2, x*x and their like, which a formula takes for plain x."""
    for node in _operations(text):
        typed, numbers = _text(node), [each for each in node.args if each.type == "NUMBER"]
        if node.type in "+-" or (node.type == "**" and _text(node.args[1]) == "1"):
            continue
        if numbers and node.type != "**":
            raise InputError(f"In a formula, {node.type} combines terms. For arithmetic write I({typed}).")
        whole, *parts = (_terms(each) for each in (node, *node.args) if each not in numbers)
        if whole in parts:
            square = f"I({_text(node.args[0])}**2)" if len(parts) == 2 and parts[0] == parts[1] else f"I({typed})"
            raise InputError(
                f"In a formula, {node.type} combines terms, so {typed} adds nothing to "
                f"{_text(node.args[parts.index(whole)])}. For arithmetic write {square}."
            )


def _terms(node: Any) -> set[Any]:
    return set(patsy.ModelDesc.from_formula(_text(node)).rhs_termlist)


def quotients(text: str) -> list[tuple[str, ...]]:
    """The two factors of each a/b, which nests b within a."""
    pairs = (node.args for node in _operations(text) if node.type == "/")
    return [tuple(map(_text, pair)) for pair in pairs if all(each.type == "PYTHON_EXPR" for each in pair)]
