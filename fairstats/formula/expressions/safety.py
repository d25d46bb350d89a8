"""Which expressions a saved model may run without the caller vouching for the file."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairstats.data.variables import Variable
from fairstats.formula.expressions.expression import HELPERS, CallersObject, Expression, Imported

_NUMPY_UNARY = (
    "log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "cbrt", "square", "abs", "absolute", "floor",
    "ceil", "sin", "cos", "tan", "tanh", "arctan", "arcsinh", "arctanh", "reciprocal", "logical_not", "sign",
)  # fmt: skip
_NUMPY_BINARY = (
    "minimum",
    "maximum",
    "power",
    "round",
    "isin",
    "digitize",
    "logical_and",
    "logical_or",
    "hypot",
    "mod",
)
# Each function, with the number of positional arguments that it may take: numpy's next one is often `out`.
_FUNCTIONS = {
    **{f"numpy.{name}": 1 for name in _NUMPY_UNARY},
    **{f"numpy.{name}": 2 for name in _NUMPY_BINARY},
    "numpy.clip": 3,
    "numpy.where": 3,
    "pandas.cut": 2,
    "pandas.Timestamp": 1,
    "builtins.abs": 1,
    "builtins.round": 2,
}
_VALUES = {"numpy.pi", "numpy.e", "numpy.inf", "builtins.int", "builtins.float", "builtins.bool", "builtins.str"}
_MODULES = {"numpy", "pandas"}
_IMPORTS = _MODULES | _VALUES | set(_FUNCTIONS)
_METHODS = {
    "isin", "between", "clip", "abs", "round", "astype", "map", "lower", "upper", "strip", "startswith", "endswith",
}  # fmt: skip
_ATTRIBUTES = {"dt", "str", "year", "quarter", "month", "day", "dayofweek", "dayofyear", "hour", "days"}
# None stands for **options, which could hold any of the others.
_REFUSED_KEYWORDS = {None, "out", "dtype", "signature"}
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr)
_NUMERIC_TYPE = re.compile(r"builtins\.(int|float|bool)|(?i:u?int|float)\d{0,2}|bool(ean)?")
_OTHER_TYPES = {"builtins.str", "str", "string", "object", "category"}
# The calls that give numbers or dates, whatever their arguments are.
_ALWAYS_NUMERIC = {"isin", "between", "startswith", "endswith", "digitize", "Timestamp"}
_COLUMN_NAME = re.compile(r"_v\d+")
_TRANSFORM_NAME = re.compile(r"_t\d+")
LONGEST_TEXT = 1000
# Of each side of a power that has no column in it, and of the digits to round to.
LARGEST_LITERAL = 100


def is_safe(expression: Expression, variables: Mapping[str, Variable]) -> bool:
    """True for arithmetic, comparisons and a short list of row-wise functions, on columns and constants."""
    text_columns = {
        f"_v{position}"
        for position, name in enumerate(expression.variables)
        if variables[name].kind in ("text", "category")
    }
    checker = _SyntaxChecker(expression.names, text_columns)
    for name, value in expression.names.items():
        if isinstance(value, CallersObject) or name.startswith("_") or not _is_small(value):
            return False
        if isinstance(value, Imported) and _full_name(value) not in _IMPORTS:
            return False
    return checker.is_safe(ast.parse(expression.code, mode="eval").body)


def _full_name(imported: Imported) -> str:
    return f"{imported.module}.{imported.attribute}".rstrip(".")


def _is_machine_number(value: Any) -> bool:
    """One number of fixed size, or a vector of them."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biuf" and value.ndim <= 1
    if isinstance(value, int):
        return abs(value) < 2**63
    return isinstance(value, float | np.number | np.bool_)


def _is_small(value: Any, depth: int = 0) -> bool:
    """No long text, which every row would copy, and nothing with two dimensions, which would be broadcast."""
    if isinstance(value, list | tuple | set | dict):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return depth == 0 and all(_is_small(item, depth=1) for item in items)
    if isinstance(value, np.ndarray):
        return value.ndim + depth <= 1 and value.itemsize <= 4 * LONGEST_TEXT  # four bytes to a character
    if isinstance(value, str):
        return len(value) <= LONGEST_TEXT
    return not isinstance(value, bytes)


def _arguments(call: ast.Call) -> list[ast.expr]:
    """The positional ones, and then those given by keyword."""
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _keyword_values(call: ast.Call, name: str) -> list[ast.expr]:
    return [keyword.value for keyword in call.keywords if keyword.arg == name]


def _reads_a_column(node: ast.expr) -> bool:
    return any(isinstance(part, ast.Name) and part.id.startswith("_v") for part in ast.walk(node))


def _is_small_literal(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float) and abs(node.value) <= LARGEST_LITERAL


@dataclass(frozen=True)
class _SyntaxChecker:
    """Reads an expression's syntax, and runs none of it. `text_columns` are its names for columns of labels."""

    names: Mapping[str, Any]
    text_columns: set[str]

    def is_safe(self, node: ast.expr) -> bool:
        """Whatever is not listed here is refused."""
        imported = self._imported_name(node)
        if imported:
            return imported in _VALUES
        match node:
            case ast.Constant(value):
                return _is_small(value)
            case ast.Name(name):
                return name in self.names or bool(_COLUMN_NAME.fullmatch(name))
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return all(self.is_safe(item) and not isinstance(item, ast.List | ast.Tuple) for item in items)
            case ast.Dict(keys, values):
                return all(part is not None and self.is_safe(part) for part in (*keys, *values))
            case ast.UnaryOp(_, operand):
                return self.is_safe(operand)
            case ast.BinOp(left, _, right):
                return self.is_safe(left) and self.is_safe(right) and self._is_safe_arithmetic(node)
            case ast.Compare(left, _, others):
                return all(map(self.is_safe, [left, *others]))
            case ast.Attribute(owner, attribute):
                return attribute in _ATTRIBUTES and self.is_safe(owner)
            case ast.Call():
                return self._is_safe_call(node)
        return False

    def _is_safe_arithmetic(self, node: ast.BinOp) -> bool:
        """Python's own 9**9**9, "a" * 10**10 and "%999999999d" % 1 would exhaust the machine."""
        if isinstance(node.op, ast.Pow) and not _reads_a_column(node):
            return _is_small_literal(node.left) and _is_small_literal(node.right)
        if isinstance(node.op, ast.Mult | ast.Mod | ast.Pow):
            return self._is_numeric(node.left) and self._is_numeric(node.right)
        return isinstance(node.op, _OPERATORS)

    def _is_safe_call(self, call: ast.Call) -> bool:
        if not self._is_listed_function(call):
            return False
        if any(keyword.arg in _REFUSED_KEYWORDS for keyword in call.keywords):
            return False
        return self._has_bounded_cost(call) and all(map(self.is_safe, _arguments(call)))

    def _is_listed_function(self, call: ast.Call) -> bool:
        """Whether it calls an allowed import, an allowed method of something safe, a transform or a helper."""
        imported = self._imported_name(call.func)
        if imported:
            return imported in _FUNCTIONS and len(call.args) <= _FUNCTIONS[imported]
        match call.func:
            case ast.Attribute(owner, method):
                return method in _METHODS and self.is_safe(owner)
            case ast.Name(name):
                return name in HELPERS or bool(_TRANSFORM_NAME.fullmatch(name))
        return False

    def _has_bounded_cost(self, call: ast.Call) -> bool:
        """A few of the listed functions take arguments that could ask for any amount of memory or time."""
        arguments = _arguments(call)
        match self._function_name(call):
            case "astype":
                return all(self._is_listed_type(argument) for argument in arguments[:1])
            case "cut":  # a number of bins would be allocated
                return all(map(self._is_vector, [*call.args[1:], *_keyword_values(call, "bins")]))
            case "round":
                is_method = not self._imported_name(call.func)
                digits = map(self._constant, arguments if is_method else arguments[1:])
                return all(isinstance(count, int) and abs(count) <= LARGEST_LITERAL for count in digits)
            case "power":
                return all(map(self._is_numeric, arguments))
        return True

    def _is_listed_type(self, node: ast.expr) -> bool:
        type_name = str(self._constant(node))
        return bool(_NUMERIC_TYPE.fullmatch(type_name)) or type_name in _OTHER_TYPES

    def _is_vector(self, node: ast.expr) -> bool:
        return isinstance(node, ast.List | ast.Tuple) or np.ndim(self._constant(node)) == 1

    def _is_numeric(self, node: ast.expr) -> bool:
        """Whether it surely gives machine numbers or dates. Text, lists and Python's integers grow without limit."""
        if self._imported_name(node):
            return True
        match node:
            case ast.Name(name) if name not in self.names:
                return name not in self.text_columns
            case ast.Name() | ast.Constant():
                return _is_machine_number(self._constant(node))
            case ast.UnaryOp(_, operand):
                return self._is_numeric(operand)
            case ast.BinOp(left, _, right):
                return self._is_numeric(left) and self._is_numeric(right)
            case ast.Attribute(_, attribute):
                return attribute != "str"
            case ast.Call():
                return self._is_numeric_call(node)
        return isinstance(node, ast.Compare)

    def _is_numeric_call(self, call: ast.Call) -> bool:
        name = self._function_name(call)
        arguments = _arguments(call)
        first_argument = self._constant(arguments[0]) if arguments else None
        if name in _ALWAYS_NUMERIC or _TRANSFORM_NAME.fullmatch(name):
            return True
        if name == "astype":
            return bool(_NUMERIC_TYPE.fullmatch(str(first_argument)))
        if name == "map":
            return isinstance(first_argument, dict) and all(map(_is_machine_number, first_argument.values()))
        if name == "cut":
            return any(self._constant(labels) is False for labels in _keyword_values(call, "labels"))

        # Any other call gives numbers if it is given numbers. The condition of where() is no part of its result.
        inputs = arguments[1:] if name == "where" else arguments
        if isinstance(call.func, ast.Attribute):
            inputs = [call.func.value, *inputs]
        return all(map(self._is_numeric, inputs))

    def _imported_name(self, node: ast.expr) -> str | None:
        """Such as "numpy.log", if the node is something that was imported, or an attribute of that."""
        if isinstance(node, ast.Attribute):
            owner = self._imported_name(node.value)
            return f"{owner}.{node.attr}" if owner else None
        value = self.names.get(node.id) if isinstance(node, ast.Name) else None
        return _full_name(value) if isinstance(value, Imported) else None

    def _function_name(self, call: ast.Call) -> str:
        """Without its module, or the object whose method it is."""
        full_name = self._imported_name(call.func) or ast.unparse(call.func)
        return full_name.rpartition(".")[2]

    def _constant(self, node: ast.expr) -> Any:
        """The value of a literal or a name, the full name of an import, and else None."""
        imported = self._imported_name(node)
        if imported:
            return imported
        if isinstance(node, ast.Name):
            return self.names.get(node.id)
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            return None
