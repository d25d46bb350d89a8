"""Which expressions a saved model may run without the caller vouching for the file."""

import ast
import re

from fairstats.formula.expressions import CallersObject, Expression, Imported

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


def is_safe(expression: Expression) -> bool:
    """True for arithmetic, comparisons and a short list of row-wise functions, on columns and constants."""
    paths = {}
    for name, value in expression.names.items():
        if isinstance(value, CallersObject) or name.startswith("_"):
            return False
        if isinstance(value, Imported):
            paths[name] = f"{value.module}.{value.attribute}".rstrip(".")
            if paths[name] not in _MODULES | _VALUES | set(_FUNCTIONS):
                return False

    def path(node: ast.expr) -> str | None:
        if isinstance(node, ast.Attribute):
            base = path(node.value)
            return base and f"{base}.{node.attr}"
        return paths.get(node.id) if isinstance(node, ast.Name) else None

    def on_rows(node: ast.expr) -> bool:
        return any(isinstance(part, ast.Name) and part.id.startswith("_v") for part in ast.walk(node))

    def arithmetic(node: ast.BinOp) -> bool:
        """Python's own 9**9**9 and "a" * 10**10 would exhaust the machine."""
        if isinstance(node.op, ast.Pow) and not on_rows(node):
            literals = [getattr(side, "value", None) for side in (node.left, node.right)]
            return all(isinstance(value, int | float) and abs(value) <= 100 for value in literals)
        values = [
            expression.names.get(side.id) if isinstance(side, ast.Name) else getattr(side, "value", None)
            for side in (node.left, node.right)
        ]
        sequences = any(isinstance(side, ast.List | ast.Tuple) for side in (node.left, node.right))
        return not sequences and not any(isinstance(value, str | list | tuple) for value in values)

    def safe(node: ast.expr) -> bool:
        match node:
            case _ if path(node):
                return path(node) in _VALUES
            case ast.Constant(value):
                return not isinstance(value, bytes)
            case ast.Name(name):
                return name in expression.names or bool(re.fullmatch(r"_v\d+", name))
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return all(map(safe, items))
            case ast.Dict(keys, items):
                return all(part is not None and safe(part) for part in (*keys, *items))
            case ast.UnaryOp(_, operand):
                return safe(operand)
            case ast.BinOp(left, operator, right):
                return isinstance(operator, _OPERATORS) and arithmetic(node) and safe(left) and safe(right)
            case ast.Compare(left, _, others):
                return all(map(safe, [left, *others]))
            case ast.Attribute(owner, attribute):
                return attribute in _ATTRIBUTES and safe(owner)
            case ast.Call(function, arguments, keywords):
                if path(function):
                    allowed = len(arguments) <= _FUNCTIONS.get(str(path(function)), -1)
                elif isinstance(function, ast.Attribute):
                    allowed = function.attr in _METHODS and safe(function.value)
                else:
                    allowed = isinstance(function, ast.Name) and bool(re.fullmatch(r"_t\d+|_number", function.id))
                named = all(keyword.arg not in (None, "out") and safe(keyword.value) for keyword in keywords)
                return allowed and named and all(map(safe, arguments))
        return False

    return safe(ast.parse(expression.code, mode="eval").body)
