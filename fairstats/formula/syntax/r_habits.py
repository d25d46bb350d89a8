"""What R users write in formulas, in the terms that the rest of this package reads."""

import ast
import re
from collections.abc import Mapping
from typing import Any

from fairstats.errors import InputError
from fairstats.formula.syntax.rewriting import call_of, caller_defines, dotted

_R_NAMES = re.compile(r"""(?P<string>'[^']*'|"[^"]*")|\bas\.(?P<factor>factor)(?=\s*\()|\bBoundary\.knots(?=\s*=)""")


def as_python(code: str) -> str:
    """With as.factor and Boundary.knots, which Python cannot parse, renamed. Text in quotes stays."""
    return _R_NAMES.sub(lambda match: match["string"] or match["factor"] or "boundary_knots", code)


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
        return called(ast.parse(code.strip(), mode="eval").body, namespace, *names)
    except (SyntaxError, ValueError):
        return None


def arguments(call: ast.Call, *names: str, least: int = 1) -> dict[str, ast.expr]:
    """A call's arguments by name, as R would match them. The first `least` of the `names` are required."""
    matched = dict(zip(names, call.args, strict=False))
    matched |= {str(keyword.arg): keyword.value for keyword in call.keywords}
    all_matched = len(matched) == len(call.args) + len(call.keywords)
    if not all_matched or not set(names[:least]) <= set(matched) <= set(names):
        raise InputError(f"{ast.unparse(call)} is not offered. Write {function_name(call)}({', '.join(names)}).")
    return matched


def proportion_and_trials(cbind: ast.Call) -> tuple[str, str]:
    """The code for each, from cbind(successes, failures)."""
    successes, failures = map(ast.unparse, arguments(cbind, "successes", "failures", least=2).values())
    trials = f"({successes}) + ({failures})"
    return f"({successes}) / ({trials})", trials


def as_coded(node: ast.expr, namespace: Mapping[str, Any]) -> ast.expr:
    """factor() and relevel() as C(). Anything else as it is."""
    call = called(node, namespace, "factor", "relevel")
    if call is None:
        return node
    is_relevel = function_name(call) == "relevel"
    given = arguments(call, "x", "ref", least=2) if is_relevel else arguments(call, "x", "levels")
    inner = as_coded(given["x"], namespace)
    # relevel(factor(x), ...) makes one C(), not two.
    coded = call_of("C", [inner])
    if inner is not given["x"] and isinstance(inner, ast.Call):
        coded = inner
    if is_relevel:
        coded.args[1:] = [call_of("Treatment", [given["ref"]])]
    elif "levels" in given:
        coded.keywords = [ast.keyword("levels", given["levels"])]
    return coded
