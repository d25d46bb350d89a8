"""What R users write in formulas, in the terms that the rest of this package reads.

Each argument of one of R's functions means what it does in R, or is refused by name. A saved model holds the code
that comes of this, and not the text, so it is never read again.
"""

import ast
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from fairstats.errors import InputError
from fairstats.formula.syntax import precedence
from fairstats.formula.syntax.rewriting import ExpressionScope, call_of, caller_defines, dotted

_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_R_NAMES = re.compile(rf"{_STRING}|\bas\.(?P<factor>factor)(?=\s*\()|(?P<argument>\b\w+\.\w+)(?=\s*=(?!=))")
# What R has and Python cannot parse, with what to write for it.
_R_SYNTAX = {
    r"%\s*in\s*%": "Write x.isin([1, 2]).",
    r"%\s*/\s*%": "Write //.",
    r"%\s*%": "Write %.",
    r"&\s*&": "Write &.",
    r"\|\s*\|": "Write |.",
    r"!(?!=)": "Write ~ inside I(), as in I(~member) or I(~(x > 1)).",
    r"\b\d+\s*:\s*\d+\b": "Write the numbers out, as in c(1, 2, 3).",
    r"\b\d+\s*L\b": "Leave out the L.",
    r"\b\w+\s*::": "Leave out the package's name.",
    r"\b(as|is)\.\w+(?=\s*\()": "Work it out as a column of the data.",
}

# Each function's arguments in R's order. Those in _NOT_OFFERED only hold their places.
_ARGUMENTS = {
    "I": ("x",),
    "Surv": ("time", "time2", "event", "type", "origin"),
    "bs": ("x", "df", "knots", "degree", "intercept", "boundary_knots", "warn_outside"),
    "factor": ("x", "levels", "labels", "exclude", "ordered", "nmax"),
    "log": ("x", "base"),
    "ns": ("x", "df", "knots", "intercept", "boundary_knots"),
    "offset": ("object",),
    "poly": ("x", "degree", "coefs", "raw", "simple"),
    "relevel": ("x", "ref"),
    "scale": ("x", "center", "scale"),
    **dict.fromkeys(("exp", "log10", "log1p", "log2", "sqrt"), ("x",)),
}
_NOT_OFFERED = {
    "labels": "Rename the labels in the data.",
    "exclude": "Drop those rows from the data.",
    "ordered": "State the order with levels=. For R's contrasts of an ordered predictor, write C(x, Poly).",
    "nmax": "Leave it out.",
    "coefs": "Leave it out: the polynomials of the training rows are remembered.",
}
# patsy has functions of these names too. A call that uses one of its own arguments is patsy's.
_PATSY_ARGUMENTS = {"scale": {"rescale", "ddof"}, "bs": {"include_intercept", "lower_bound", "upper_bound"}}
_R_CONTRASTS = ("treatment", "sum", "helmert", "poly", "SAS")
_R_CONSTANTS = {"T": True, "F": False, "NULL": None}


def parse(code: str) -> ast.expr:
    """With R's precedence. Names that Python cannot parse are respelt: as.factor, and those like Boundary.knots."""
    return precedence.parse(_R_NAMES.sub(_as_python, code))


def _as_python(match: re.Match[str]) -> str:
    if match["argument"]:
        return match["argument"].lower().replace(".", "_")
    return match["factor"] or match.group()


def check_syntax(code: str) -> None:
    """Of code that cannot be read: refuse any of R's own syntax in it, by name."""
    unquoted = re.sub(_STRING, "''", code).replace("as.factor", "factor")
    for pattern, instead in _R_SYNTAX.items():
        if syntax := re.search(pattern, unquoted):
            raise InputError(f"In {code[:80]}, R's {''.join(syntax.group().split())} is not offered. {instead}")


def function_name(call: ast.Call) -> str:
    return str(dotted(call.func))


def called(node: ast.expr, namespace: Mapping[str, Any], *names: str) -> ast.Call | None:
    """The node, if it calls one of these and the caller has no function of that name."""
    if not isinstance(node, ast.Call):
        return None
    name = function_name(node)
    return node if name in names and not caller_defines(namespace, name) else None


def parsed_call(code: str, namespace: Mapping[str, Any], *names: str) -> ast.Call | None:
    """As `called`, from text."""
    if not code.lstrip().startswith(names):
        return None
    try:
        tree = parse(code)
    except InputError:
        raise
    except (SyntaxError, ValueError):
        check_syntax(code)
        return None
    return called(tree, namespace, *names)


def arguments(call: ast.Call, least: int = 1) -> dict[str, ast.expr]:
    """A call's arguments as R matches them: by name, and then in order. The first `least` are required."""
    function = function_name(call)
    names = _ARGUMENTS[function]
    offered = ", ".join(name for name in names if name not in _NOT_OFFERED).replace("boundary_knots", "Boundary.knots")
    usage = f"Write {function}({offered})."

    matched = {str(keyword.arg): keyword.value for keyword in call.keywords}
    if unknown := [name for name in matched if name not in names]:
        raise _refusal(call, f"there is no argument {unknown[0]}=", usage)
    unmatched = [name for name in names if name not in matched]
    if len(call.args) > len(unmatched):
        raise _refusal(call, f"the argument {ast.unparse(call.args[len(unmatched)])} is one too many", usage)
    matched |= zip(unmatched, call.args, strict=False)

    if missing := [name for name in names[:least] if name not in matched]:
        raise _refusal(call, f"the argument {missing[0]}= is missing", usage)
    if refused := [name for name in matched if name in _NOT_OFFERED]:
        raise _refusal(call, f"{refused[0]}= is not offered", _NOT_OFFERED[refused[0]])
    return matched


def _refusal(call: ast.Call, problem: str, instead: str) -> InputError:
    return InputError(f"In {ast.unparse(call)}, {problem}. {instead}")


def _keywords(values: Mapping[str, ast.expr]) -> list[ast.keyword]:
    return [ast.keyword(name, value) for name, value in values.items()]


# Responses


def proportion_and_trials(cbind: ast.Call) -> tuple[str, str]:
    """The code for each, from cbind(successes, failures). As in R, the order counts and any names do not."""
    columns = [*cbind.args, *(keyword.value for keyword in cbind.keywords)]
    names = [None] * len(cbind.args) + [keyword.arg for keyword in cbind.keywords]
    if len(columns) != 2 or names[0] == "failures" or names[1] in ("successes", "deparse_level"):
        raise InputError(f"{ast.unparse(cbind)} is not offered. Write cbind(successes, failures), in that order.")
    successes, failures = map(ast.unparse, columns)
    trials = f"({successes}) + ({failures})"
    return f"({successes}) / ({trials})", trials


def survival_code(surv: ast.Call) -> str:
    """From Surv(), whose second argument is the event unless there is a third."""
    given = arguments(surv)
    instead = "Write Surv(time, event), for times that are censored on the right."
    if "type" in given and getattr(given["type"], "value", None) != "right":
        raise _refusal(surv, f"type={ast.unparse(given['type'])} is not offered", instead)
    if "time2" in given and "event" in given:
        raise _refusal(surv, "a start and a stop (time2=) are not offered", instead)
    time = given["time"]
    if "origin" in given:
        time = ast.BinOp(time, ast.Sub(), given["origin"])
    events = [given[name] for name in ("time2", "event") if name in given]
    return ast.unparse(call_of("_survival", [time, *events]))


# Factors


def as_coded(node: ast.expr, namespace: Mapping[str, Any]) -> ast.expr:
    """factor() and relevel() as one C(), with any `levels`, and each ref in `_refs`. Anything else as it is."""
    options: dict[str, ast.expr] = {}
    refs: list[ast.expr] = []
    inner = node
    while call := called(inner, namespace, "factor", "relevel"):
        given = arguments(call, least=2 if function_name(call) == "relevel" else 1)
        inner = given["x"]
        if "levels" in options:  # they override whatever order is made inside them
            continue
        if "levels" in given:
            options["levels"] = given["levels"]
        if "ref" in given:
            refs.insert(0, given["ref"])
    if inner is node:
        return node
    if refs:
        options["_refs"] = ast.List(refs, ast.Load())
    return call_of("C", [inner], _keywords(options))


# Functions of numbers


class CallReader(ast.NodeTransformer):
    """Gives each call of R's functions of numbers its column first, and its other arguments by name."""

    def __init__(self, scope: ExpressionScope) -> None:
        self.scope = scope

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if any(called(operand, self.scope.namespace, "c") for operand in (node.left, node.right)):
            raise InputError(f"In {ast.unparse(node)}, arithmetic on c() is not offered. Write its numbers out.")
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = function_name(node)
        if name in ("np.log", "numpy.log") and len(node.args) > 1:
            raise _refusal(node, "NumPy's logarithm takes no base", "Write log(x, base).")
        if name == "C":
            self._check_contrast(node)
        if not self._is_from_r(node):
            return node
        if name == "poly":
            self._check_one_column(node)
        given = arguments(node)
        x = given.pop("x")
        settings = {argument: self._with_constant(value) for argument, value in given.items()}

        if "base" in settings:
            return ast.BinOp(call_of("log", [x]), ast.Div(), call_of("log", [given["base"]]))
        if name == "scale":
            settings.setdefault("scale", ast.Constant(True))  # by which the transform knows that it is R's
        for without_effect in ("simple", "warn_outside"):
            settings.pop(without_effect, None)
        return call_of(name, [x], _keywords(settings))

    def _is_from_r(self, call: ast.Call) -> bool:
        name = function_name(call)
        if name not in _ARGUMENTS or name in ("Surv", "factor", "offset", "relevel"):
            return False
        if any(keyword.arg in _PATSY_ARGUMENTS.get(name, ()) for keyword in call.keywords):
            return False
        is_numpys = self.scope.namespace.get(name) is vars(np).get(name)
        return is_numpys or not caller_defines(self.scope.namespace, name)

    def _check_contrast(self, call: ast.Call) -> None:
        """Refuse R's contrasts, such as contr.sum or just sum, which would be taken for unknown columns."""
        for argument in call.args[1:2]:
            name = dotted(argument.func if isinstance(argument, ast.Call) else argument) or ""
            if name.removeprefix("contr.") in _R_CONTRASTS and name.partition(".")[0] not in self.scope.namespace:
                raise _refusal(call, f"R's {name} is not offered", "Write Treatment, Sum, Helmert or Poly.")

    def _check_one_column(self, poly: ast.Call) -> None:
        """R takes the arguments that have no name for further columns, unless there is just one, and it is a number."""
        has_degree = any(keyword.arg == "degree" for keyword in poly.keywords)
        reads_more = any(self._is_column(part) for argument in poly.args[1:] for part in ast.walk(argument))
        if reads_more or len(poly.args) + has_degree > 2:
            raise _refusal(
                poly, "several columns are not offered", "Write poly(x, 2) or poly(x, 2, raw=TRUE) for each."
            )

    def _is_column(self, node: ast.AST) -> bool:
        return isinstance(node, ast.expr) and self.scope.column(node) is not None

    def _with_constant(self, node: ast.expr) -> ast.expr:
        """T, F and NULL have R's values as settings, unless the data or the caller has something of that name."""
        name = dotted(node)
        if name in _R_CONSTANTS and name not in self.scope.namespace and not self._is_column(node):
            return ast.Constant(_R_CONSTANTS[name])
        return node
