"""The left side of a pay formula: the pay, whether it is in logs, and the money behind a rate."""

from __future__ import annotations

import ast
from collections.abc import Collection
from dataclasses import dataclass

from fairstats.errors import InputError
from fairstats.formula.syntax import parsing, r_habits
from fairstats.formula.syntax.rewriting import LOGARITHMS, dotted


@dataclass(frozen=True)
class LeftSide:
    """The code for the `pay`. If that divides by a column, as in salary / hours, `money` is that for the salary."""

    pay: str
    in_logs: bool
    money: str | None = None

    @classmethod
    def of(cls, left: str) -> LeftSide:
        try:
            tree = r_habits.parse(parsing.response_code(left))
        except SyntaxError:
            return cls(left, False)  # reading the formula says what is wrong

        in_logs = _is_call(tree, LOGARITHMS)
        pay = tree.args[0] if isinstance(tree, ast.Call) and in_logs else tree
        _check_not_transformed(pay, left)
        multiplied, divisors = _factors(pay)
        money = None
        if divisors and multiplied:
            money = "I(" + " * ".join(f"({ast.unparse(factor)})" for factor in multiplied) + ")"
        return cls(ast.unparse(pay) if in_logs else left, in_logs, money)


def _is_call(tree: ast.expr, functions: Collection[str]) -> bool:
    """Of one of these functions, with one argument."""
    return isinstance(tree, ast.Call) and dotted(tree.func) in functions and len(tree.args) == 1 and not tree.keywords


def _factors(tree: ast.expr) -> tuple[list[ast.expr], list[ast.expr]]:
    """Those that a product is multiplied by and divided by, without any constants."""
    if isinstance(tree, ast.Call) and _is_call(tree, ["I"]):
        return _factors(tree.args[0])
    if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Mult | ast.Div):
        left_above, left_below = _factors(tree.left)
        right_above, right_below = _factors(tree.right)
        if isinstance(tree.op, ast.Mult):
            return left_above + right_above, left_below + right_below
        # In salary / (hours / contract), all that is in the brackets is the time worked.
        return left_above, left_below + right_above + right_below
    reads_a_column = any(isinstance(node, ast.Name) for node in ast.walk(tree))
    return ([tree] if reads_a_column else []), []


def _check_not_transformed(pay: ast.expr, left: str) -> None:
    """Pay may be arithmetic on columns, but no function of them, as it must be money."""
    functions = [dotted(node.func) for node in ast.walk(pay) if isinstance(node, ast.Call)]
    if any(function not in ("I", "Q") for function in functions):
        raise InputError(
            f"The left side must be pay or its logarithm, as in np.log(pay) or np.log(salary / hours), not {left}. "
            "Make any other measure of pay a column first."
        )
