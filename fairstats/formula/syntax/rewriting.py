"""From a factor's Python to an `Expression`: each name becomes a column, a transform or a value of the caller's."""

from __future__ import annotations

import ast
import builtins
import contextlib
import copy
import numbers
import types
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fairstats.data.frames import is_vector
from fairstats.errors import InputError
from fairstats.formula.expressions import transforms
from fairstats.formula.expressions.expression import CallersObject, Expression, Imported

if TYPE_CHECKING:
    from fairstats.formula.syntax.specification import Scope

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
    "mean", "median", "std", "var", "quantile", "percentile", "rank", "shift", "diff", "cumsum", "cumprod", "cummax",
    "cummin", "rolling", "groupby", "qcut", "nunique", "mode", "nanmean", "nanmedian", "nanstd", "duplicated",
}  # fmt: skip
# On True and False these would be logical, or be computed in half precision.
_ARITHMETIC = {
    "add", "subtract", "negative", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "sin",
    "cos", "tan", "tanh", "arctan", "arcsinh", "arctanh", "hypot", "reciprocal",
}  # fmt: skip
_WHERE = {"offset": " of a term by itself", "cbind": " on the left side"}
_ON_MISSING = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"}


def dotted(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute):
        base = dotted(node.value)
        return base and f"{base}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def callers_own(namespace: Mapping[str, Any], name: str) -> bool:
    """Whether the caller has a function of this name. Other libraries' scale() is the one that formulas mean."""
    module = str(getattr(found := namespace.get(name), "__module__", "")).partition(".")[0]
    return callable(found) and module not in ("patsy", "formulaic", "sklearn")


def _on_rows(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Name) and part.id.startswith("_v") for part in ast.walk(node))


def _counted(node: ast.expr) -> ast.expr:
    """An operand of arithmetic, in which True counts as 1."""
    arithmetic = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)
    return ast.Call(ast.Name("_number", ast.Load()), [node], []) if not arithmetic and _on_rows(node) else node


def _is_plain(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biufU"
    if isinstance(value, dict):
        return all(map(_is_plain, value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | float | numbers.Integral | np.floating | np.bool_)


def _keep(value: Any) -> Any:
    """A value of the caller's, in the form in which a design holds it."""
    if isinstance(value, types.ModuleType):
        return Imported(value.__name__)
    if _is_plain(value):
        return copy.deepcopy(value)
    name = getattr(value, "__name__", "")
    for module, library in (("numpy", np), ("builtins", builtins)):
        if isinstance(name, str) and vars(library).get(name) is value:
            return Imported(module, name)
    with contextlib.suppress(TypeError, NotImplementedError, copy.Error):  # open files and patsy's objects refuse
        value = copy.deepcopy(value)
    return CallersObject(value)


class Rewriter(ast.NodeTransformer):
    def __init__(self, scope: Scope, text: str, constant: bool = False) -> None:
        self.scope, self.text, self.constant = scope, text, constant
        self.variables: list[str] = []
        self.names: dict[str, Any] = {}
        self.calls: list[tuple[str, str]] = []
        self.bound = {"_learn"}

    def expression(self, tree: ast.expr) -> Expression:
        for node in ast.walk(tree):  # names that a lambda or comprehension brings with it
            if isinstance(node, ast.arg) or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)):
                self.bound.add(node.arg if isinstance(node, ast.arg) else node.id)
        return Expression(self.text, ast.unparse(self.visit(tree)), tuple(self.variables), self.names)

    def _variable(self, column: str) -> ast.Name:
        if column not in self.variables:
            self.variables.append(column)
        return ast.Name(f"_v{self.variables.index(column)}", ast.Load())

    def _column(self, node: ast.expr) -> str | None:
        return None if self.constant else self.scope.column(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        # A product of two flags is 0 or 1 either way, and stays a flag.
        if not isinstance(node.op, ast.Mult | ast.BitAnd | ast.BitOr):
            node.left, node.right = _counted(node.left), _counted(node.right)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.USub):
            node.operand = _counted(node.operand)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        column = self._column(node)
        return self.generic_visit(node) if column is None else self._variable(column)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self.bound:
            return node
        column = self._column(node)
        if column is not None:
            return self._variable(column)
        value = self.scope.namespace.get(node.id)
        if not self.constant and is_vector(value) and len(value) == self.scope.rows:  # type: ignore[arg-type]
            self.scope.extras[node.id] = value
            return self._variable(node.id)
        if hasattr(value, "columns"):
            raise InputError(
                f"The term {self.text} reads the frame {node.id!r}. Pass it as data= and name its columns."
            )
        return self._outside(node, called=False)

    def _outside(self, node: ast.Name, called: bool) -> ast.Name:
        name, namespace = node.id, self.scope.namespace
        if name in ("TRUE", "FALSE") and name not in namespace:
            self.names[name] = name == "TRUE"
        elif name in namespace and (not called or callable(namespace[name])):
            self.names[name] = _keep(namespace[name])
        elif name in _DEFAULTS:
            self.names[name] = _DEFAULTS[name]
        elif hasattr(builtins, name) and (called or name in ("int", "float", "bool", "str")):
            self.names[name] = Imported("builtins", name)
        elif called:
            raise InputError(f"The term {self.text} calls {name}(), which is not defined.")
        else:
            raise self.scope.unknown(name)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        column = self._column(node)
        if column is not None:
            return self._variable(column)
        name = node.func.id if isinstance(node.func, ast.Name) else None
        own = name is not None and callers_own(self.scope.namespace, name)
        if name == "C" or (name in ("factor", "relevel", "offset", "cbind") and not own):
            raise InputError(f"In {self.text}, {name}() must be the outermost call{_WHERE.get(name, '')}.")
        node.args = [self.visit(argument) for argument in node.args]
        if (name or getattr(node.func, "attr", None)) in _ARITHMETIC:
            node.args = list(map(_counted, node.args))
        for keyword in node.keywords:
            keyword.value = self.visit(keyword.value)
        if name == "I" and len(node.args) == 1 and not node.keywords:
            return node.args[0]
        if name == "c" and not own and not node.keywords:
            return ast.List(node.args, ast.Load())
        if name == "Surv" and not own:
            node.func = ast.Name("_survival", ast.Load())
        elif name in transforms.NAMES and not (own and name in transforms.FROM_R):
            learning = ast.Call(ast.Name("_learn", ast.Load()), node.args, node.keywords)
            node.func = ast.Name(f"_t{len(self.calls)}", ast.Load())
            self.calls.append((name, ast.unparse(learning)))
        elif isinstance(node.func, ast.Name):
            if name not in self.bound:
                self._outside(node.func, called=True)
        elif isinstance(node.func, ast.Attribute):
            node.func.value = self.visit(node.func.value)
            node.func.value = _counted(node.func.value) if node.func.attr == "add" else node.func.value
            self._check_method(node, node.func.attr)
        else:
            node.func = self.visit(node.func)
        return node

    def _check_method(self, node: ast.Call, method: str) -> None:
        if not _on_rows(node):
            return
        if method in _ACROSS_ROWS and not any(keyword.arg == "axis" for keyword in node.keywords):
            raise Expression(self.text, "", (), {}).not_rowwise()
        if method in _ON_MISSING:
            raise InputError(
                f"The term {self.text} handles missing values, but rows with any are dropped before terms are "
                "computed. Fill or flag them in the data instead."
            )
