"""What the names in a factor mean: columns, the caller's variables, or the formula's own functions."""

from __future__ import annotations

import ast
import builtins
import contextlib
import copy
import numbers
import types
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairstats.design import transforms
from fairstats.design.expressions import Borrowed, Expression, Imported
from fairstats.design.opening import is_vector
from fairstats.errors import InputError, unknown_column

_DEFAULTS = {
    "np": Imported("numpy"),
    "pd": Imported("pandas"),
    **{name: Imported("numpy", name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt")},
    **{
        name: Imported("patsy.builtins", name)
        for name in ("Treatment", "Sum", "Helmert", "Diff", "Poly", "ContrastMatrix")
    },
}
# These look at other rows even when a test on single rows happens not to show it.
_ACROSS_ROWS = {
    "mean", "median", "std", "var", "quantile", "percentile", "rank", "shift", "diff", "cumsum", "cumprod", "cummax",
    "cummin", "rolling", "groupby", "qcut", "nunique", "mode", "nanmean", "nanmedian", "nanstd", "duplicated",
}  # fmt: skip
_ON_MISSING = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"}


@dataclass(frozen=True, eq=False)
class Parsed:
    """A factor as written.

    Attributes
    ----------
    column : its column, when it is just that, perhaps inside C()
    expression : its value otherwise
    calls : (name, code) of each transform still to be learned, inner ones first
    coding : for C(), an expression that gives (contrast, levels)
    """

    name: str
    column: str | None
    expression: Expression | None = None
    calls: tuple[tuple[str, str], ...] = ()
    coding: Expression | None = None

    @property
    def variables(self) -> tuple[str, ...]:
        return self.expression.variables if self.expression else (str(self.column),)

    @property
    def identity(self) -> str:
        """Equal for x and Q("x")."""
        return f"column {self.column}" if self.column is not None and self.coding is None else self.name


class Scope:
    """Resolves factors. Vectors of the caller's that have a value for each row collect in `extras`."""

    def __init__(
        self, columns: Mapping[str, None], namespace: Mapping[str, Any], rows: int | None, loose: bool
    ) -> None:
        self.columns, self.namespace, self.rows, self.loose = columns, namespace, rows, loose
        self.extras: dict[str, Any] = {}
        self._parsed: dict[str, Parsed] = {}

    def parse(self, code: str) -> Parsed:
        if code not in self._parsed:
            self._parsed[code] = self._parse(code)
        return self._parsed[code]

    def _parse(self, code: str) -> Parsed:
        if code in self.columns and all(part.isidentifier() for part in code.split(".")):
            return Parsed("Q('Intercept')" if code == "Intercept" else code, code)
        try:
            tree = ast.parse(code, mode="eval").body
        except (SyntaxError, ValueError):
            raise InputError(
                f'Cannot read {code!r} in the formula. Quote a name with spaces as Q("my column").'
            ) from None
        if any(isinstance(node, ast.BitXor) for node in ast.walk(tree)):
            raise InputError(f"In {code}, ^ would be Python's XOR. Write powers with **, as in I(x**2).")
        coding = None
        if isinstance(tree, ast.Call) and _dotted(tree.func) == "C":
            if not tree.args:
                raise InputError(f"{code} needs a column, as in C(region).")
            options = ast.Call(ast.Name("_learn", ast.Load()), tree.args[1:], tree.keywords)
            tree, coding = tree.args[0], _Rewriter(self, code, constant=True).expression(options)
        column = self.column(tree)
        if column is not None:
            return Parsed(code, column, coding=coding)
        name = _dotted(tree)
        if name is not None and (isinstance(tree, ast.Name) or name.partition(".")[0] not in self.columns):
            raise self.unknown(name)
        rewriter = _Rewriter(self, code)
        expression = rewriter.expression(tree)
        if not expression.variables:
            raise InputError(f"The term {code} uses no column of the data.")
        return Parsed(code, None, expression, tuple(rewriter.calls), coding)

    def column(self, node: ast.expr) -> str | None:
        """The column that a node names: bare, dotted, or quoted with Q()."""
        if isinstance(node, ast.Call) and _dotted(node.func) == "Q":
            name = getattr(node.args[0], "value", None) if len(node.args) == 1 else None
            if not isinstance(name, str):
                raise InputError('Q() takes one column name in quotes, as in Q("my column").')
            if name not in self.columns:
                raise self.unknown(name)
            return name
        name = _dotted(node)
        if name is None or name in self.columns:
            return name
        # Python's parser normalises identifiers, so that a micro sign arrives as a mu.
        odd = (column for column in self.columns if not column.isascii())
        return next((column for column in odd if unicodedata.normalize("NFKC", column) == name), None)

    def unknown(self, name: str) -> InputError:
        if not self.loose:
            return unknown_column(name, self.columns)
        if name.partition(".")[0] not in self.namespace:
            return InputError(f"There is no variable {name!r}, and no data was given.")
        return InputError(
            f"{name!r} must be a vector of {self.rows:,} values, like the formula's longest variable. "
            "For a frame's columns, pass data=."
        )


def _dotted(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute):
        base = _dotted(node.value)
        return base and f"{base}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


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
    return Borrowed(value)


class _Rewriter(ast.NodeTransformer):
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
        if name in namespace and (not called or callable(namespace[name])):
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
        if name == "C":
            raise InputError(f"In {self.text}, C() must be the outermost call.")
        node.args = [self.visit(argument) for argument in node.args]
        for keyword in node.keywords:
            keyword.value = self.visit(keyword.value)
        if name == "I" and len(node.args) == 1 and not node.keywords:
            return node.args[0]
        if name in transforms.NAMES:
            learning = ast.Call(ast.Name("_learn", ast.Load()), node.args, node.keywords)
            node.func = ast.Name(f"_t{len(self.calls)}", ast.Load())
            self.calls.append((name, ast.unparse(learning)))
        elif isinstance(node.func, ast.Name):
            if name not in self.bound:
                self._outside(node.func, called=True)
        elif isinstance(node.func, ast.Attribute):
            node.func.value = self.visit(node.func.value)
            self._check_method(node, node.func.attr)
        else:
            node.func = self.visit(node.func)
        return node

    def _check_method(self, node: ast.Call, method: str) -> None:
        if not any(isinstance(part, ast.Name) and part.id.startswith("_v") for part in ast.walk(node)):
            return
        if method in _ACROSS_ROWS and not any(keyword.arg == "axis" for keyword in node.keywords):
            raise Expression(self.text, "", (), {}).not_rowwise()
        if method in _ON_MISSING:
            raise InputError(
                f"The term {self.text} handles missing values, but rows with any are dropped before terms are "
                "computed. Fill or flag them in the data instead."
            )
