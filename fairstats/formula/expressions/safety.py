"""Which expressions a saved model may run without the caller vouching for the file."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairstats.data.variables import Variable
from fairstats.formula.expressions.expression import CallersObject, Expression, Imported

_UNARY = (
    "log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "cbrt", "square", "abs", "absolute", "floor",
    "ceil", "sin", "cos", "tan", "tanh", "arctan", "arcsinh", "arctanh", "reciprocal", "logical_not", "sign",
)  # fmt: skip
_BINARY = ("minimum", "maximum", "power", "round", "isin", "digitize", "logical_and", "logical_or", "hypot", "mod")
# Each function, with the number of positional arguments that it may take: numpy's next one is often `out`.
_FUNCTIONS = {f"numpy.{name}": 1 for name in _UNARY} | {f"numpy.{name}": 2 for name in _BINARY}
_FUNCTIONS |= {"numpy.clip": 3, "numpy.where": 3}
_FUNCTIONS |= {"pandas.cut": 2, "pandas.Timestamp": 1, "builtins.abs": 1, "builtins.round": 2}
_VALUES = {"numpy.pi", "numpy.e", "numpy.inf", "builtins.int", "builtins.float", "builtins.bool", "builtins.str"}
_MODULES = {"numpy", "pandas"}
_METHODS = {
    "isin", "between", "clip", "abs", "round", "astype", "map", "lower", "upper", "strip", "startswith", "endswith",
}  # fmt: skip
_ATTRIBUTES = {"dt", "str", "year", "quarter", "month", "day", "dayofweek", "dayofyear", "hour", "days"}
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr)
_NUMERIC_TYPE = re.compile(r"builtins\.(int|float|bool)|(?i:u?int|float)\d{0,2}|bool(ean)?")
_OTHER_TYPES = {"builtins.str", "str", "string", "object", "category"}
_GIVE_NUMBERS = {"isin", "between", "startswith", "endswith", "digitize", "Timestamp"}
LONGEST_TEXT = 1000


def _is_number(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biuf" and value.ndim <= 1
    return isinstance(value, float | np.number | np.bool_) or (isinstance(value, int) and abs(value) < 2**63)


def _is_small(value: Any, depth: int = 0) -> bool:
    """No long text, which every row would copy, and nothing with two dimensions, which would be broadcast."""
    if isinstance(value, list | tuple | set | dict):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return depth == 0 and all(_is_small(item, 1) for item in items)
    if isinstance(value, np.ndarray):
        return value.ndim + depth <= 1 and value.itemsize <= 4 * LONGEST_TEXT
    return len(value) <= LONGEST_TEXT if isinstance(value, str) else not isinstance(value, bytes)


@dataclass(frozen=True)
class _Reader:
    """Reads an expression's syntax, and runs none of it. `texts` are the names in it of columns of labels."""

    names: Mapping[str, Any]
    texts: set[str]

    def path(self, node: ast.expr) -> str | None:
        """The full name of what was imported."""
        if isinstance(node, ast.Attribute):
            base = self.path(node.value)
            return base and f"{base}.{node.attr}"
        value = self.names.get(node.id) if isinstance(node, ast.Name) else None
        return f"{value.module}.{value.attribute}".rstrip(".") if isinstance(value, Imported) else None

    def constant(self, node: ast.expr) -> Any:
        """Its value, if it is a literal or a name, and else None."""
        if path := self.path(node):
            return path
        try:
            return self.names.get(node.id) if isinstance(node, ast.Name) else ast.literal_eval(node)
        except (ValueError, TypeError):
            return None

    def numeric(self, node: ast.expr) -> bool:
        """Whether it surely gives machine numbers or dates. Text, lists and Python's integers grow without limit."""
        match node:
            case _ if self.path(node):
                return True
            case ast.Name(name) if name not in self.names:
                return name not in self.texts
            case ast.Name() | ast.Constant():
                return _is_number(self.constant(node))
            case ast.UnaryOp(_, operand):
                return self.numeric(operand)
            case ast.BinOp(left, _, right):
                return self.numeric(left) and self.numeric(right)
            case ast.Attribute(_, attribute):
                return attribute != "str"
            case ast.Call():
                return self._numeric_call(node)
        return isinstance(node, ast.Compare)

    def _numeric_call(self, call: ast.Call) -> bool:
        name, arguments = self._name(call), [*call.args, *(keyword.value for keyword in call.keywords)]
        first = self.constant(arguments[0]) if arguments else None
        if name in _GIVE_NUMBERS or re.fullmatch(r"_t\d+", name):
            return True
        if name == "astype":
            return bool(_NUMERIC_TYPE.fullmatch(str(first)))
        if name == "map":
            return isinstance(first, dict) and all(map(_is_number, first.values()))
        if name == "cut":
            return any(each.arg == "labels" and self.constant(each.value) is False for each in call.keywords)
        owner = [call.func.value] if isinstance(call.func, ast.Attribute) else []
        return all(map(self.numeric, [*owner, *arguments[name == "where" :]]))

    def _name(self, call: ast.Call) -> str:
        return (self.path(call.func) or ast.unparse(call.func)).rpartition(".")[2]

    def _safe_arithmetic(self, node: ast.BinOp) -> bool:
        """Python's own 9**9**9, "a" * 10**10 and "%999999999d" % 1 would exhaust the machine."""
        if isinstance(node.op, ast.Pow) and not any(re.match(r"_v", getattr(at, "id", "")) for at in ast.walk(node)):
            literals = [getattr(side, "value", None) for side in (node.left, node.right)]
            return all(isinstance(value, int | float) and abs(value) <= 100 for value in literals)
        if isinstance(node.op, ast.Mult | ast.Mod | ast.Pow):
            return self.numeric(node.left) and self.numeric(node.right)
        return isinstance(node.op, _OPERATORS)

    def _safe_call(self, call: ast.Call) -> bool:
        name, arguments = self._name(call), [*call.args, *(keyword.value for keyword in call.keywords)]
        if path := self.path(call.func):
            allowed = len(call.args) <= _FUNCTIONS.get(path, -1)
        elif isinstance(call.func, ast.Attribute):
            allowed = name in _METHODS and self.safe(call.func.value)
        else:
            allowed = isinstance(call.func, ast.Name) and bool(re.fullmatch(r"_t\d+|_number|_survival", name))
        if not allowed or {keyword.arg for keyword in call.keywords} & {None, "out", "dtype", "signature"}:
            return False
        if name == "astype":
            kinds = [str(self.constant(each)) for each in arguments[:1]]
            allowed = all(_NUMERIC_TYPE.fullmatch(kind) or kind in _OTHER_TYPES for kind in kinds)
        elif name == "cut":  # a number of bins would be allocated
            bins = [*call.args[1:], *(keyword.value for keyword in call.keywords if keyword.arg == "bins")]
            allowed = all(isinstance(at, ast.List | ast.Tuple) or np.ndim(self.constant(at)) == 1 for at in bins)
        elif name == "round":
            digits = [self.constant(each) for each in arguments[1 if path else 0 :]]
            allowed = all(isinstance(each, int) and abs(each) <= 100 for each in digits)
        elif name == "power":
            allowed = all(map(self.numeric, arguments))
        return allowed and all(map(self.safe, arguments))

    def safe(self, node: ast.expr) -> bool:
        match node:
            case _ if self.path(node):
                return self.path(node) in _VALUES
            case ast.Constant(value):
                return _is_small(value)
            case ast.Name(name):
                return name in self.names or bool(re.fullmatch(r"_v\d+", name))
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return all(self.safe(item) and not isinstance(item, ast.List | ast.Tuple) for item in items)
            case ast.Dict(keys, items):
                return all(part is not None and self.safe(part) for part in (*keys, *items))
            case ast.UnaryOp(_, operand):
                return self.safe(operand)
            case ast.BinOp(left, _, right):
                return self.safe(left) and self.safe(right) and self._safe_arithmetic(node)
            case ast.Compare(left, _, others):
                return all(map(self.safe, [left, *others]))
            case ast.Attribute(owner, attribute):
                return attribute in _ATTRIBUTES and self.safe(owner)
        return isinstance(node, ast.Call) and self._safe_call(node)


def is_safe(expression: Expression, variables: Mapping[str, Variable]) -> bool:
    """True for arithmetic, comparisons and a short list of row-wise functions, on columns and constants."""
    texts = {f"_v{at}" for at, name in enumerate(expression.variables) if variables[name].kind in ("text", "category")}
    reader = _Reader(expression.names, texts)
    for name, value in expression.names.items():
        if isinstance(value, CallersObject) or name.startswith("_") or not _is_small(value):
            return False
        if isinstance(value, Imported) and reader.path(ast.Name(name)) not in _MODULES | _VALUES | set(_FUNCTIONS):
            return False
    return reader.safe(ast.parse(expression.code, mode="eval").body)
