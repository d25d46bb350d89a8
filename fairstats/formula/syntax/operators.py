"""A formula's operators, which combine terms and not numbers. patsy expands them, after checks for arithmetic.

The checks need the parse tree. patsy's `ModelDesc` does not keep it, so they use `parse_formula`, as `ModelDesc` does.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import patsy
from patsy.parse_formula import parse_formula

from fairstats.errors import InputError
from fairstats.formula.syntax import r_habits

# A term, as the code of each of its factors.
TermCodes = tuple[str, ...]


class Expansion(NamedTuple):
    """The terms that a part of a sum stands for, the factors of each a/b, and whether it leaves the intercept in."""

    terms: list[TermCodes]
    quotients: list[TermCodes]
    keeps_intercept: bool


def expand(part: str, most: int, from_dot: bool) -> Expansion:
    """Of a part such as a*b, which may have `most` terms. It is `from_dot` if a dot in it has been written out."""
    quotients = []
    try:
        _check_size(part, most)
        if not from_dot:  # what a dot stands for varies with the data
            _check_not_arithmetic(part)
            quotients = _quotients(part)
        terms = patsy.ModelDesc.from_formula(part).rhs_termlist
    except InputError:
        raise
    except RecursionError:
        raise InputError("A bracket in the formula holds too many terms. Write them without the bracket.") from None
    except (patsy.PatsyError, AssertionError, SyntaxError, ValueError) as error:
        r_habits.check_syntax(part)
        hint = " Write powers with **, not ^." if "^" in part else ""
        reason = getattr(error, "message", "it is malformed")
        raise InputError(f"Cannot read {part[:80]!r} in the formula: {reason}.{hint}") from None
    codes = [tuple(factor.code for factor in term.factors) for term in terms]
    intercept = ()
    return Expansion([term for term in codes if term != intercept], quotients, intercept in codes)


def balanced_sum(names: Sequence[str]) -> str:
    """Their sum, bracketed in halves so that patsy's recursion stays shallow."""
    if len(names) == 1:
        return names[0]
    half = len(names) // 2
    return f"({balanced_sum(names[:half])} + {balanced_sum(names[half:])})"


def _tree(text: str) -> Any:
    return parse_formula(text).args[-1]


def _nodes(node: Any) -> Iterator[Any]:
    """Inner ones first."""
    for argument in node.args:
        yield from _nodes(argument)
    yield node


def _text(node: Any) -> str:
    return str(node.origin.relevant_code())


def _terms(node: Any) -> set[Any]:
    return set(patsy.ModelDesc.from_formula(_text(node)).rhs_termlist)


def _binary_operations(text: str) -> list[Any]:
    return [node for node in _nodes(_tree(text)) if len(node.args) == 2]


def _most_terms(node: Any) -> int:
    """At least as many as the terms that a node expands to, found without expanding it."""
    if not node.args:
        return 1
    sizes = list(map(_most_terms, node.args))
    first = sizes[0]
    last = sizes[-1]
    match node.type:
        case "**":
            exponent = _text(node.args[1])
            power = int(exponent) if exponent.isdecimal() else 1
            size = sum(math.comb(first, order) for order in range(1, min(power, first, 64) + 1))
        case "-":
            size = first
        case ":":
            size = first * last
        case "*":
            size = first + last + first * last
        case _:
            size = sum(sizes)
    # Each term is a subset of the factors.
    factors = {_text(leaf) for leaf in _nodes(node) if not leaf.args}
    return min(size, 2 ** len(factors) - 1)


def _check_size(text: str, most: int) -> None:
    if _most_terms(_tree(text)) > most:
        raise InputError(f"{text[:80]!r} expands to too many terms, past the limit of {most:,}. Lower its order.")


def _check_not_arithmetic(text: str) -> None:
    """Refuse x**2, x*x and their like, which a formula takes for plain x."""
    for node in _binary_operations(text):
        typed = _text(node)
        if node.type in "+-" or (node.type == "**" and _text(node.args[1]) == "1"):
            continue
        operands = [operand for operand in node.args if operand.type != "NUMBER"]
        if len(operands) < 2 and node.type != "**":
            raise InputError(f"In a formula, {node.type} combines terms. For arithmetic write I({typed}).")
        combined = _terms(node)
        parts = list(map(_terms, operands))
        if combined in parts:
            is_square = len(parts) == 2 and parts[0] == parts[1]
            arithmetic = f"I({_text(node.args[0])}**2)" if is_square else f"I({typed})"
            raise InputError(
                f"In a formula, {node.type} combines terms, so {typed} adds nothing to "
                f"{_text(node.args[parts.index(combined)])}. For arithmetic write {arithmetic}."
            )


def _quotients(text: str) -> list[TermCodes]:
    """The two factors of each a/b, which nests b within a."""
    pairs = [node.args for node in _binary_operations(text) if node.type == "/"]
    return [tuple(map(_text, pair)) for pair in pairs if all(operand.type == "PYTHON_EXPR" for operand in pair)]
