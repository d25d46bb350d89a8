"""The further passes that expressions need: one for each depth of transform, and one to summarise their values."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fairstats.data.columns import Key
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source, merge_dicts
from fairstats.data.variables import ColumnSummary, Variable, conform
from fairstats.formula.expressions.expression import Expression
from fairstats.formula.expressions.respelling import respelt
from fairstats.formula.expressions.transforms import ArgumentSummary, learn_basis
from fairstats.formula.syntax.parsing import ParsedFactor

# A transform's name, and the code that passes its arguments to the learner.
TransformCall = tuple[str, str]


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """Picks the rows that an expression is learned from. A usable row may lack only the `optional` columns."""

    roles: Roles
    required: list[Key]
    variables: Mapping[str, Variable]
    optional: set[str]

    def usable(self, chunk: Chunk) -> Chunk:
        usable = self.roles.usable(chunk, self.required)
        return conform(usable, self.variables, self.variables.keys() - self.optional)

    def complete_for(self, expression: Expression, usable: Chunk) -> Chunk:
        """The usable rows that also have the optional columns which this expression reads."""
        names = self.optional.intersection(expression.variables)
        if not names:
            return usable
        return conform(usable.take(usable.complete(names)), self.variables, names)


def learn_expressions(factors: Sequence[ParsedFactor], source: Source, rows: TrainingRows) -> dict[str, Expression]:
    """The factors' expressions by name, ready to evaluate. One pass learns the next transform of every factor."""
    expressions = {}
    calls = {}
    for factor in factors:
        if factor.expression:
            calls[factor.name] = [
                (transform, respelt(replace(factor.expression, code=code), rows.variables).code)
                for transform, code in factor.calls
            ]
            expressions[factor.name] = respelt(factor.expression, rows.variables)

    for depth in range(max(map(len, calls.values()), default=0)):
        next_calls = {name: nested[depth] for name, nested in calls.items() if depth < len(nested)}
        summarise = partial(_summarise_arguments, rows=rows, expressions=dict(expressions), calls=next_calls)
        arguments = source.reduce(summarise, merge_dicts) or {}
        for name, call in next_calls.items():
            expression = expressions[name]
            transform, _ = call
            if arguments[name].suffices(transform):
                learned = expression.run(None, "_learn()", partial(arguments[name].learn, transform))
            else:
                learned = _learn_from_all_rows(name, expression, call, source, rows)
            expressions[name] = replace(expression, transforms=(*expression.transforms, learned))
    return expressions


def _summarise_arguments(
    chunk: Chunk, rows: TrainingRows, expressions: Mapping[str, Expression], calls: Mapping[str, TransformCall]
) -> dict[str, ArgumentSummary]:
    usable = rows.usable(chunk)
    summaries = {}
    for name, (transform, code) in calls.items():
        complete = rows.complete_for(expressions[name], usable)
        if len(complete):
            summarise = partial(ArgumentSummary.of, transform, rows.roles.counts_of(complete))
            summaries[name] = expressions[name].run(complete, code, summarise)
    return summaries


def _learn_from_all_rows(
    name: str, expression: Expression, call: TransformCall, source: Source, rows: TrainingRows
) -> Any:
    """A transform that no summary of its arguments can give, such as a spline with knots at quantiles."""
    transform, code = call
    if transform == "poly":
        purpose = f"{name}, unless it has raw=True,"
    else:
        purpose = f"Placing the knots of {name} (which knots=[...] would fix)"
    complete = rows.complete_for(expression, rows.usable(source.whole(purpose)))
    repeated = complete.take(rows.roles.repeated(complete, f"Placing the knots of {name}"))
    return expression.run(repeated, code, partial(learn_basis, transform))


def summarise_expressions(
    expressions: Mapping[str, Expression],
    uses: Mapping[str, str],
    source: Source,
    rows: TrainingRows,
    few: Collection[str],
) -> Mapping[str, ColumnSummary]:
    """Of each expression's values, which must not depend on other rows. Those among `few` keep distinct values."""

    def summarise(chunk: Chunk) -> dict[str, ColumnSummary]:
        usable = rows.usable(chunk)
        summaries = {}
        for name, expression in expressions.items():
            complete = rows.complete_for(expression, usable)
            if len(complete):
                column = expression.evaluate(complete)
                expression.check_rowwise(complete, column)
                summaries[name] = ColumnSummary.of(name, uses[name], column, few=name in few)
        return summaries

    return source.reduce(summarise, merge_dicts) or {}
