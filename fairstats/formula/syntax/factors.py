"""A factor that is more than a column's bare name: a quoted column, C() around something, or an expression."""

import ast
from dataclasses import replace
from typing import NamedTuple

from fairstats.errors import InputError
from fairstats.formula.expressions.expression import Calculation, Expression
from fairstats.formula.syntax import r_habits
from fairstats.formula.syntax.rewriting import ExpressionScope, Rewriter, call_of, dotted


class FactorParts(NamedTuple):
    """What a factor's code turns out to be. These are the fields of a `ParsedFactor` that follow its name."""

    column: str | None
    expression: Expression | None
    calls: tuple[tuple[str, str], ...]
    coding: Expression | None


def read_factor(code: str, scope: ExpressionScope, typed: str | None = None) -> FactorParts:
    """`typed` is the text that the code was made from, if it is not the code itself."""
    text = typed or code
    tree = _syntax_tree(code, scope)
    coding = None
    if isinstance(tree, ast.Call) and dotted(tree.func) == "C":
        if not tree.args:
            raise InputError(f"{code} needs a column, as in C(region).")
        options = call_of("_learn", tree.args[1:], tree.keywords)
        coding = Rewriter(scope, code, constant=True).expression(options)
        tree = tree.args[0]

    column = scope.column(tree)
    if column is not None:
        return FactorParts(column, None, (), coding)
    name = dotted(tree)
    # A dotted name that starts with a column, such as day.dt.year, is an expression.
    if name is not None and (isinstance(tree, ast.Name) or name.partition(".")[0] not in scope.columns):
        raise scope.unknown(name)

    rewriter = Rewriter(scope, text)
    expression = rewriter.expression(tree)
    if not expression.variables:
        raise InputError(f"The term {text} uses no column of the data.")
    return FactorParts(None, expression, tuple(rewriter.calls), coding)


def read_calculation(code: str, scope: ExpressionScope) -> Calculation:
    """An offset or a number of trials. It is needed before any transform is learned, so it may have none."""
    factor = read_factor(f"I({code})", scope)
    if factor.calls or factor.expression is None:
        raise InputError(f"{code} must be arithmetic on columns. Work it out as a column of the data.")
    return Calculation(replace(factor.expression, text=code))


def _syntax_tree(code: str, scope: ExpressionScope) -> ast.expr:
    try:
        tree = r_habits.parse(code)
    except InputError:
        raise
    except (SyntaxError, ValueError):
        r_habits.check_syntax(code)
        raise InputError(
            f'Cannot read {code!r} in the formula. Quote a name with spaces as `my column` or Q("my column").'
        ) from None
    if any(isinstance(node, ast.BitXor) for node in ast.walk(tree)):
        raise InputError(f"In {code}, ^ would be Python's XOR. Write powers with **, as in I(x**2).")
    read: ast.expr = r_habits.CallReader(scope).visit(r_habits.as_coded(tree, scope.namespace))
    return read
