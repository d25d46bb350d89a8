"""Labels that a formula names, spelt as the model spells them.

Text is trimmed and its spellings merged before any term sees it, so g == " a" would otherwise match no row.
"""

import ast
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fairstats.data.variables import Variable
from fairstats.formula.expressions.expression import Expression

_MATCHING = {"isin", "eq", "ne", "map", "replace"}


def respelt(expression: Expression, variables: Mapping[str, Variable]) -> Expression:
    """Only labels set against the column itself change: in g.str.lower() == "a" the text means what it says."""
    texts = {f"_v{at}": variables[name] for at, name in enumerate(expression.variables) if variables[name].spellings}
    if not texts:
        return expression
    tree, names = ast.parse(expression.code, mode="eval"), dict(expression.names)
    for node in ast.walk(tree):
        operands = _operands(node)
        column = next((part.id for part in operands if isinstance(part, ast.Name) and part.id in texts), None)
        for operand in operands if column else ():
            _respell(operand, texts[str(column)], str(column), names)
    return replace(expression, code=ast.unparse(tree), names=names)


def respelt_contrast(contrast: Any, variable: Variable) -> Any:
    """With the level that Treatment or Sum singles out respelt."""
    for attribute in ("reference", "omit"):
        if isinstance(level := getattr(contrast, attribute, None), str):
            return type(contrast)(variable.spell(level))
    return contrast


def _operands(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
            return [left, right]
        case ast.Call(ast.Attribute(owner, method), arguments) if method in _MATCHING:
            return [owner, *arguments[: 2 if method == "isin" else 1]]
    return []


def _respell(node: ast.expr | None, variable: Variable, column: str, names: dict[str, Any]) -> None:
    match node:
        case ast.Constant(str() as label):
            node.value = variable.spell(label)
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.Dict(items):
            for item in items:
                _respell(item, variable, column, names)
        case ast.Name(name) if isinstance(value := names.get(name), str | list | tuple | dict | np.ndarray):
            if isinstance(value, str):
                changed: Any = variable.spell(value)
            else:
                changed = [variable.spell(item) if isinstance(item, str) else item for item in value]
                changed = dict(zip(changed, value.values(), strict=True)) if isinstance(value, dict) else changed
            node.id = f"{name}{column}"  # the caller's variable may also serve for another column
            names[node.id] = changed
