"""Which bar in a formula starts its absorbed factors. One between two columns of True and False means "or"."""

import ast
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from fairstats.data.sources import Chunk, Source
from fairstats.errors import InputError, advice
from fairstats.formula.expressions.expression import Expression
from fairstats.formula.syntax import r_habits


@dataclass(frozen=True)
class BarReader:
    """Reads the bars of a right side with two of the parser's own steps.

    `split` cuts text at the separators outside brackets. `is_logical` says whether a factor gives True or False.
    """

    split: Callable[[str, str], Iterable[tuple[str, str]]]
    is_logical: Callable[[str], bool]

    def separate(self, right: str, absorbs: bool) -> tuple[str, str | None]:
        """The predictors, and any absorbed factors. Those are refused unless the model `absorbs`."""
        self._check_no_random_effects(right)
        predictors, absorbed = self._cut_at_bar(right)
        if absorbed is None:
            return predictors, None
        if not absorbs:
            raise InputError(
                f"Only least squares and fair_gap absorb factors after a bar, as in | {absorbed[:60]}. Here, add each "
                'as a term with C(). For "or", both sides of the bar must be True or False.'
            )
        if len(self._parts(absorbed, "|")) > 1 or not absorbed:
            raise InputError('A formula takes one bar, with factors after it, as in "y ~ x | firm + year".')
        for part in self._parts(absorbed, "+"):
            _check_not_from_fixest(part)
        return predictors, absorbed

    def _parts(self, text: str, separators: str) -> list[str]:
        return [part for _, part in self.split(text, separators)]

    def _cut_at_bar(self, text: str) -> tuple[str, str | None]:
        """At the first bar that does not mean "or"."""
        parts = self._parts(text, "|")
        for bar in range(1, len(parts)):
            factor_before = self._parts(parts[bar - 1], "+-*/:")[-1]
            factor_after = self._parts(parts[bar], "+-*/:")[0]
            if not (self.is_logical(factor_after) and self.is_logical(factor_before)):
                return " | ".join(parts[:bar]), " | ".join(parts[bar:])
        return text, None

    def _check_no_random_effects(self, right: str) -> None:
        """Refuse lme4's (1 | group) and (x || group)."""
        for part in self._parts(right, "+|"):
            if not (part.startswith("(") and part.endswith(")")):
                continue
            _, group = self._cut_at_bar(part[1:-1].replace("||", "|"))
            if group:
                raise InputError(
                    f"Random effects such as {part} are not offered. "
                    f'For an effect of each level write "y ~ x | {group}". ',
                    advice("For errors that allow for the groups, pass {}.", cluster=group),
                )


def _check_not_from_fixest(part: str) -> None:
    """Refuse a^b and firm[z] after the bar."""
    try:
        tree = r_habits.parse(part)
    except (SyntaxError, ValueError):
        return  # reading it as a term says what is wrong
    match tree:
        case ast.BinOp(op=ast.BitXor()):
            raise InputError(
                f"{part} cannot be absorbed: fixest's ^ for the cells of several factors is not offered. "
                "Make a column that joins their labels, and absorb that."
            )
        case ast.Subscript(factor):
            name = ast.unparse(factor)
            raise InputError(
                f"{part} cannot be absorbed: fixest's varying slopes are not offered. For a slope of z in each level, "
                f'write "y ~ x + C({name}):z | {name}".'
            )


def looks_logical(code: str) -> bool:
    """A guess from its form, for an expression that cannot be evaluated yet."""
    return isinstance(r_habits.parse(code), ast.Compare | ast.BinOp)


def gives_flags(source: Source, column: str | None, expression: Expression | None) -> bool:
    """Whether a column holds True and False, or else an expression gives them on the first rows."""

    def summarise(chunk: Chunk) -> bool | None:
        first_rows = chunk.take(chunk.complete(chunk.columns)).take(slice(100))
        if not len(first_rows):
            return None
        values = expression.evaluate(first_rows) if expression else first_rows.columns[str(column)]
        return values.kind != "number" and all(isinstance(label, bool) for label in values.labels)

    return bool(source.reduce(summarise, operator.and_))
