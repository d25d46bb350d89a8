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

# Besides isin, the methods that match a column against the labels in their first argument.
_MATCHING = {"eq", "ne", "map", "replace"}


def respelt(expression: Expression, variables: Mapping[str, Variable]) -> Expression:
    """Only labels set against the column itself change: in g.str.lower() == "a" the text means what it says."""
    text_columns = {
        f"_v{position}": variables[name]
        for position, name in enumerate(expression.variables)
        if variables[name].spellings
    }
    if not text_columns:
        return expression

    tree = ast.parse(expression.code, mode="eval")
    names = dict(expression.names)
    for node in ast.walk(tree):
        operands = _matched_operands(node)
        columns = [operand.id for operand in operands if isinstance(operand, ast.Name) and operand.id in text_columns]
        if not columns:
            continue
        column = columns[0]
        for operand in operands:
            _respell(operand, text_columns[column], column, names)
    return replace(expression, code=ast.unparse(tree), names=names)


def respelt_contrast(contrast: Any, variable: Variable) -> Any:
    """With the level that Treatment or Sum singles out respelt."""
    for attribute in ("reference", "omit"):
        level = getattr(contrast, attribute, None)
        if isinstance(level, str):
            return type(contrast)(variable.spell(level))
    return contrast


def _matched_operands(node: ast.AST) -> list[ast.expr]:
    """What a node sets against each other, if it tests for equality or looks labels up."""
    match node:
        case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
            return [left, right]
        case ast.Call(ast.Attribute(owner, "isin"), arguments):
            return [owner, *arguments[:2]]  # np.isin takes the column as its first argument
        case ast.Call(ast.Attribute(owner, method), arguments) if method in _MATCHING:
            return [owner, *arguments[:1]]
    return []


def _respell(node: ast.expr | None, variable: Variable, column: str, names: dict[str, Any]) -> None:
    """Change the labels in a node, in place. A variable of the caller's gets a respelt copy among the `names`."""
    match node:
        case ast.Constant(str() as label):
            node.value = variable.spell(label)
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.Dict(keys=items):
            for item in items:
                _respell(item, variable, column, names)
        case ast.Name(name) if isinstance(names.get(name), str | list | tuple | dict | np.ndarray):
            node.id = f"{name}{column}"  # the caller's variable may also serve for another column
            names[node.id] = _respelt_labels(names[name], variable)


def _respelt_labels(labels: Any, variable: Variable) -> Any:
    """One label, a sequence of them, or a dict that has them as its keys."""
    if isinstance(labels, str):
        return variable.spell(labels)
    spelt = [variable.spell(label) if isinstance(label, str) else label for label in labels]
    if isinstance(labels, dict):
        return dict(zip(spelt, labels.values(), strict=True))
    return spelt
