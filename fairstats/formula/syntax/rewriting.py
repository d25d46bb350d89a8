"""From a factor's Python to an `Expression`: each name becomes a column, a transform or a value of the caller's."""

import ast
import builtins
import contextlib
import copy
import numbers
import types
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairstats.data.columns import Key
from fairstats.data.frames import is_vector
from fairstats.errors import InputError, unknown_column
from fairstats.formula.expressions import transforms
from fairstats.formula.expressions.expression import CallersObject, Expression, Imported

LOGARITHMS = ("log", "np.log", "numpy.log")
_CONTRASTS = ("Treatment", "Sum", "Helmert", "Diff", "Poly", "ContrastMatrix")
_DEFAULTS = {
    "np": Imported("numpy"),
    "pd": Imported("pandas"),
    **{name: Imported("numpy", name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt")},
    **{name: Imported("patsy.builtins", name) for name in _CONTRASTS},
}
# These look at other rows even when a test on single rows happens not to show it.
_ACROSS_ROWS = {
    "mean",
    "median",
    "std",
    "var",
    "quantile",
    "percentile",
    "rank",
    "shift",
    "diff",
    "cumsum",
    "cumprod",
    "cummax",
    "cummin",
    "rolling",
    "groupby",
    "qcut",
    "nunique",
    "mode",
    "nanmean",
    "nanmedian",
    "nanstd",
    "duplicated",
}
# On True and False these would be logical, or be computed in half precision.
_ARITHMETIC = {
    "add",
    "subtract",
    "negative",
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "sqrt",
    "cbrt",
    "sin",
    "cos",
    "tan",
    "tanh",
    "arctan",
    "arcsinh",
    "arctanh",
    "hypot",
    "reciprocal",
}
# Calls that cannot be nested, and what more there is to say of where each belongs.
_OUTERMOST = {
    "C": "",
    "factor": "",
    "relevel": "",
    "offset": " of a term by itself",
    "cbind": " on the left side",
    "Surv": " on the left side",
}
_ON_MISSING = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"}


@dataclass(frozen=True, eq=False)
class ExpressionScope:
    """What the names in an expression can refer to: the data's `columns`, and the caller's `namespace`.

    It is `loose` if no data was given. The caller's vectors with a value for each of the `rows` collect in `extras`.
    """

    columns: Mapping[str, None]
    namespace: Mapping[str, Any]
    rows: int | None
    loose: bool
    extras: dict[Key, Any]

    def column(self, node: ast.expr) -> str | None:
        """The column that a node names: bare, dotted, or quoted with Q()."""
        if isinstance(node, ast.Call) and dotted(node.func) == "Q":
            name = getattr(node.args[0], "value", None) if len(node.args) == 1 else None
            if not isinstance(name, str):
                raise InputError('Q() takes one column name in quotes, as in Q("my column").')
            if name not in self.columns:
                raise self.unknown(name)
            return name
        name = dotted(node)
        if name is None or name in self.columns:
            return name
        # Python's parser normalises identifiers, so that a micro sign arrives as a mu.
        for column in self.columns:
            if not column.isascii() and unicodedata.normalize("NFKC", column) == name:
                return column
        return None

    def unknown(self, name: str) -> InputError:
        """The error for a name that refers to nothing usable."""
        if not self.loose:
            return unknown_column(name, self.columns)
        if name.partition(".")[0] not in self.namespace:
            return InputError(f"There is no variable {name!r}, and no data was given.")
        return InputError(
            f"{name!r} must be a vector of {self.rows:,} values, like the formula's longest variable. "
            "For a frame's columns, pass data=."
        )


def dotted(node: ast.expr) -> str | None:
    """The text of a name such as np.log, or None if the node is anything more."""
    if isinstance(node, ast.Name):
        return node.id
    if not isinstance(node, ast.Attribute):
        return None
    base = dotted(node.value)
    return None if base is None else f"{base}.{node.attr}"


def call_of(function: str, arguments: list[ast.expr], keywords: Sequence[ast.keyword] = ()) -> ast.Call:
    return ast.Call(ast.Name(function, ast.Load()), arguments, list(keywords))


def caller_defines(namespace: Mapping[str, Any], name: str) -> bool:
    """Whether the caller has a function of this name. Other libraries' scale() is the one that formulas mean."""
    function = namespace.get(name)
    library = str(getattr(function, "__module__", "")).partition(".")[0]
    return callable(function) and library not in ("patsy", "formulaic", "sklearn")


def _reads_columns(node: ast.AST) -> bool:
    """Of a node that has been rewritten."""
    return any(isinstance(part, ast.Name) and part.id.startswith("_v") for part in ast.walk(node))


def _as_number(node: ast.expr) -> ast.expr:
    """An operand of arithmetic, in which True counts as 1."""
    is_number_already = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)
    if is_number_already or not _reads_columns(node):
        return node
    return call_of("_number", [node])


def _as_flag(node: ast.expr) -> ast.expr:
    """An operand of & or |, in which any number but 0 counts as True."""
    return node if isinstance(node, ast.Compare) else call_of("_flag", [node])


def _is_plain_data(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biufU"
    if isinstance(value, dict):
        return all(map(_is_plain_data, value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain_data, value))
    return value is None or isinstance(value, str | float | numbers.Integral | np.floating | np.bool_)


def _stored_form(value: Any) -> Any:
    """A value of the caller's, in the form in which a design holds it."""
    if isinstance(value, types.ModuleType):
        return Imported(value.__name__)
    if _is_plain_data(value):
        return copy.deepcopy(value)
    name = getattr(value, "__name__", "")
    for library in (np, builtins):
        if isinstance(name, str) and vars(library).get(name) is value:
            return Imported(library.__name__, name)
    with contextlib.suppress(TypeError, NotImplementedError, copy.Error):  # open files and patsy's objects refuse
        value = copy.deepcopy(value)
    return CallersObject(value)


class Rewriter(ast.NodeTransformer):
    """Renames one factor's columns _v0, _v1, ... and its transforms _t0, _t1, ..., and looks up its other names.

    `text` is the factor as typed. A `constant` expression, such as the options of C(), reads no column.
    """

    def __init__(self, scope: ExpressionScope, text: str, constant: bool = False) -> None:
        self.scope = scope
        self.text = text
        self.constant = constant
        self.variables: list[str] = []
        self.names: dict[str, Any] = {}
        self.calls: list[tuple[str, str]] = []
        self.local_names = {"_learn", "_survival"}

    def expression(self, tree: ast.expr) -> Expression:
        for node in ast.walk(tree):  # names that a lambda or comprehension brings with it
            if isinstance(node, ast.arg):
                self.local_names.add(node.arg)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self.local_names.add(node.id)
        code = ast.unparse(self.visit(tree))
        return Expression(self.text, code, tuple(self.variables), self.names)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.BitAnd | ast.BitOr):
            if _reads_columns(node.left) and _reads_columns(node.right):  # a constant may be a mask of bits
                node.left = _as_flag(node.left)
                node.right = _as_flag(node.right)
        elif not isinstance(node.op, ast.Mult):  # a product of two flags is 0 or 1 either way, and stays a flag
            node.left = _as_number(node.left)
            node.right = _as_number(node.right)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.USub):
            node.operand = _as_number(node.operand)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        is_column = self._column(node.value) is not None
        self.generic_visit(node)
        if is_column and _reads_columns(node.slice):
            raise InputError(
                f"In {self.text}, one column cannot index another. For a slope in each level write C(firm):z. "
                "For some of the rows, filter the data."
            )
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        column = self._column(node)
        return self.generic_visit(node) if column is None else self._variable(column)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self.local_names:
            return node
        column = self._column(node)
        if column is not None:
            return self._variable(column)
        value: Any = self.scope.namespace.get(node.id)
        if not self.constant and is_vector(value) and len(value) == self.scope.rows:
            self.scope.extras[node.id] = value
            return self._variable(node.id)
        if hasattr(value, "columns"):
            raise InputError(
                f"The term {self.text} reads the frame {node.id!r}. Pass it as data= and name its columns."
            )
        self.names[node.id] = self._look_up(node.id, called=False)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        column = self._column(node)
        if column is not None:
            return self._variable(column)
        name = node.func.id if isinstance(node.func, ast.Name) else None
        redefined = name is not None and caller_defines(self.scope.namespace, name)
        if name == "C" or (name in _OUTERMOST and not redefined):
            raise InputError(f"In {self.text}, {name}() must be the outermost call{_OUTERMOST[name]}.")
        self._rewrite_arguments(node, name or getattr(node.func, "attr", None))

        if name == "I" and len(node.args) == 1 and not node.keywords:
            return node.args[0]
        if name == "c" and not redefined and not node.keywords:
            return ast.List(node.args, ast.Load())
        if name in transforms.NAMES and not (redefined and name in transforms.FROM_R):
            node.func = ast.Name(f"_t{len(self.calls)}", ast.Load())
            self.calls.append((name, ast.unparse(call_of("_learn", node.args, node.keywords))))
        elif name is not None:
            if name not in self.local_names:
                self.names[name] = self._look_up(name, called=True)
        elif isinstance(node.func, ast.Attribute):
            node.func.value = self.visit(node.func.value)
            if node.func.attr == "add":
                node.func.value = _as_number(node.func.value)
            self._check_method(node, node.func.attr)
        else:
            node.func = self.visit(node.func)
        return node

    def _rewrite_arguments(self, node: ast.Call, function: str | None) -> None:
        node.args = [self.visit(argument) for argument in node.args]
        if function in _ARITHMETIC:
            node.args = list(map(_as_number, node.args))
        for keyword in node.keywords:
            keyword.value = self.visit(keyword.value)

    def _column(self, node: ast.expr) -> str | None:
        return None if self.constant else self.scope.column(node)

    def _variable(self, column: str) -> ast.Name:
        if column not in self.variables:
            self.variables.append(column)
        return ast.Name(f"_v{self.variables.index(column)}", ast.Load())

    def _look_up(self, name: str, called: bool) -> Any:
        """What a name that is no column stands for. The caller's own meaning comes first."""
        namespace = self.scope.namespace
        if name in ("TRUE", "FALSE") and name not in namespace:
            return name == "TRUE"
        if name in namespace and (not called or callable(namespace[name])):
            return _stored_form(namespace[name])
        if name in _DEFAULTS:
            return _DEFAULTS[name]
        if hasattr(builtins, name) and (called or name in ("int", "float", "bool", "str")):
            return Imported("builtins", name)
        if called:
            raise InputError(f"The term {self.text} calls {name}(), which is not defined.")
        raise self.scope.unknown(name)

    def _check_method(self, node: ast.Call, method: str) -> None:
        if not _reads_columns(node):
            return
        if method in _ACROSS_ROWS and not any(keyword.arg == "axis" for keyword in node.keywords):
            raise Expression(self.text, "", (), {}).not_rowwise()
        if method in _ON_MISSING:
            raise InputError(
                f"The term {self.text} handles missing values, but rows with any are dropped before terms are "
                "computed. Fill or flag them in the data instead."
            )
