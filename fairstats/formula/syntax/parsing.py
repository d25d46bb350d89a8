"""From formula text to lists of terms. patsy parses each term; sums are split here, as its parser recurses."""

import keyword
import re
import tokenize
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import patsy

from fairstats.core.arrays import MAX_SIDE, Array
from fairstats.errors import InputError, listing
from fairstats.formula.syntax import operators

Term = tuple[str, ...]

_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_TOKEN = re.compile(rf"{_STRING}|[-+*/:|~()\[\]{{}}]")
_DOT = re.compile(rf"""{_STRING}|(?<![\w.)\]'"])(\.)(?![\w.])""")
_BACKTICKED = re.compile(rf"{_STRING}|`([^`]*)`")
_OPERATOR = re.compile(r"[-+*/:^~|&<>=%,() ]")
_QUOTED = re.compile(rf"Q\((?:{_STRING})\)")


def quote(column: str) -> str:
    """A column's name as a formula spells it."""
    plain = all(part.isidentifier() and not keyword.iskeyword(part) for part in column.split("."))
    return column if plain and column.isascii() and column != "Intercept" else f"Q({column!r})"


def requote(text: str) -> str:
    """With R's `my column` spelt as patsy spells it."""
    text = _BACKTICKED.sub(lambda match: match.group() if match.group(1) is None else quote(match.group(1)), text)
    if "`" in re.sub(_STRING, "", text):
        raise InputError(f"A backtick in {text[:80]!r} is not closed.")
    return text


def check_unambiguous(text: str, columns: Iterable[str]) -> None:
    """Refuse text that spells out a column's whole name, such as Race/Ethnicity, but would be read in parts."""
    bare = re.sub(_STRING, "''", text)
    for name in columns:
        spelt = name in bare and _OPERATOR.search(name.strip()) and any(map(str.isalpha, name))
        if spelt and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", bare):
            raise InputError(
                f"{name!r} is ambiguous: it is the name of a column, but a formula would read it in parts. For the "
                f"column write `{name}` or Q({name!r}). For the formula's meaning, put a space inside it."
            )


def has_dot(text: str) -> bool:
    return any(match.group(1) for match in _DOT.finditer(text))


def response_code(text: str) -> str:
    """The left side is one Python expression, so its operators are arithmetic, as in R."""
    try:
        return text if _QUOTED.fullmatch(text) else str(patsy.EvalFactor(" ".join(text.splitlines())).code)
    except (patsy.PatsyError, AssertionError, SyntaxError, tokenize.TokenError):
        raise InputError(f"Cannot read the response {text[:80]!r}.") from None


def split(text: str, separators: str) -> Iterator[tuple[str, str]]:
    """The parts between separators that are outside brackets and quotes, each with the separator before it."""
    depth, start, before = 0, 0, ""
    for match in _TOKEN.finditer(text):
        token = match.group()
        depth += (token in "([{") - (token in ")]}")
        if not depth and token in separators:
            yield before, text[start : match.start()].strip()
            before, start = token, match.end()
    yield before, text[start:].strip()


def sides(formula: object) -> tuple[str, str]:
    """What stands left and right of the tilde. Without one, all of it is the right side."""
    if not isinstance(formula, str):
        raise InputError(f'The formula must be text such as "y ~ x1 + x2", not {type(formula).__name__}.')
    parts = [part for _, part in split(requote(formula), "~")]
    if len(parts) > 2:
        raise InputError(f"The formula {formula!r} has more than one ~.")
    return ("", parts[0]) if len(parts) == 1 else (parts[0], parts[1])


@dataclass
class RightSide:
    """Each term with whether it is added or removed, each a/b, and whether there is an intercept and a dot."""

    terms: list[tuple[bool, Term]] = field(default_factory=list)
    quotients: list[Term] = field(default_factory=list)
    intercept: bool = True
    dotted: bool = False


def _balanced(names: Sequence[str]) -> str:
    half = len(names) // 2
    return names[0] if len(names) == 1 else f"({_balanced(names[:half])} + {_balanced(names[half:])})"


def _parse(part: str, dot: Sequence[str] | None, most: int, found: RightSide) -> tuple[list[Term], bool]:
    """One part's terms, and whether it leaves the intercept in."""
    if part.isidentifier() or _QUOTED.fullmatch(part):
        return [(part,)], True
    part = " ".join(part.splitlines())
    if dotted := has_dot(part):
        found.dotted = True
        if not dot:
            raise InputError('"." stands for the data\'s other columns, and here there are none. Name the columns.')
        if part == ".":
            return [(name,) for name in dot], True
        everything = _balanced(dot)
        part = _DOT.sub(lambda match: everything if match.group(1) else match.group(), part)
    try:
        operators.check_size(part, most)
        if not dotted:  # what a dot stands for varies with the data
            operators.check_not_arithmetic(part)
            found.quotients += operators.quotients(part)
        terms = patsy.ModelDesc.from_formula(part).rhs_termlist
    except InputError:
        raise
    except RecursionError:
        raise InputError("A bracket in the formula holds too many terms. Write them without the bracket.") from None
    except (patsy.PatsyError, AssertionError, SyntaxError, ValueError) as error:
        hint = " Write powers with **, not ^." if "^" in part else ""
        reason = getattr(error, "message", "it is malformed")
        raise InputError(f"Cannot read {part[:80]!r} in the formula: {reason}.{hint}") from None
    codes = [tuple(factor.code for factor in term.factors) for term in terms]
    return [term for term in codes if term], () in codes


def right_side(text: str, dot: Sequence[str] | None = None, most: int = MAX_SIDE) -> RightSide:
    """`dot` holds the quoted names that "." stands for. No part of the sum may expand to over `most` terms."""
    found, adding = RightSide(), True
    parts = list(split(text, "+-"))
    if not parts[-1][1]:
        raise InputError(f"A term is missing at the end of {text!r}.")
    for sign, part in parts:
        adding = adding != (sign == "-")
        if not part:
            continue
        if part in ("0", "1"):
            found.intercept = adding == (part == "1")
        else:
            terms, keeps_intercept = _parse(part, dot, most, found)
            found.terms += [(adding, term) for term in terms]
            found.intercept &= keeps_intercept and (adding or bool(terms))
        adding = True
    return found


def sensitive_text(sensitive: object, columns: Collection[str], argument: str = "sensitive") -> str:
    """`sensitive`, or an `argument` like it, as a formula's right side."""
    if isinstance(sensitive, str):
        if sensitive in columns:
            return quote(sensitive)
        left, right = sides(sensitive)
        if left:
            raise InputError(f'{argument} takes only a formula\'s right side, such as "race + age", not {sensitive!r}.')
        if right:
            check_unambiguous(right, columns)
            return right
    elif isinstance(sensitive, Collection) and not hasattr(sensitive, "iloc"):
        names = [quote(str(name)) for name in sensitive if isinstance(name, str | int)]
        if 0 < len(names) == len(sensitive):
            return " + ".join(names)
    raise InputError(f'{argument} must name at least one column, as in "race + age" or ["race", "age"].')


def linear_constraints(hypotheses: Any, names: Sequence[str]) -> tuple[Array, Array]:
    """R and r of Rb = r, from text such as "x1 = x2", a matrix, or a (matrix, values) pair."""
    try:
        constraint = patsy.DesignInfo(list(names)).linear_constraint(hypotheses)
    except (patsy.PatsyError, ValueError, TypeError) as error:
        reason = getattr(error, "message", error)
        raise InputError(
            f"Cannot read the hypothesis {hypotheses!r}: {reason}. The coefficients are {listing(names, 12)}."
        ) from None
    return constraint.coefs, constraint.constants.ravel()
