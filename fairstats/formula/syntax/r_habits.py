"""What R users write in formulas, in the terms that the rest of this package reads."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from typing import Any

from fairstats.errors import InputError
from fairstats.formula.syntax.rewriting import callers_own, dotted

_DOTTED = re.compile(r"""('[^']*'|"[^"]*")|\b(as)\.(factor)(?=\s*\()|\b(Boundary)\.(knots)(?=\s*=)""")


def as_python(code: str) -> str:
    """R's names that Python cannot parse."""
    return _DOTTED.sub(lambda found: found[1] or found[3] or "boundary_knots", code)


def called(node: ast.expr, namespace: Mapping[str, Any], *names: str) -> ast.Call | None:
    """The node, if it calls one of these and the caller has no function of that name."""
    if isinstance(node, ast.Call) and (name := dotted(node.func)) in names and not callers_own(namespace, str(name)):
        return node
    return None


def arguments(call: ast.Call, *names: str, least: int = 1) -> dict[str, ast.expr]:
    """By name, as R would match them."""
    found = dict(zip(names, call.args, strict=False)) | {str(each.arg): each.value for each in call.keywords}
    if len(found) != len(call.args) + len(call.keywords) or not set(names[:least]) <= set(found) <= set(names):
        raise InputError(f"{ast.unparse(call)} is not offered. Write {dotted(call.func)}({', '.join(names)}).")
    return found


def as_coded(node: ast.expr, namespace: Mapping[str, Any]) -> ast.expr:
    """factor() and relevel() as C(). Anything else as it is."""
    if not (call := called(node, namespace, "factor", "relevel")):
        return node
    relevel = dotted(call.func) == "relevel"
    given = arguments(call, "x", "ref", least=2) if relevel else arguments(call, "x", "levels")
    inner = as_coded(given["x"], namespace)
    coded = (
        inner
        if inner is not given["x"] and isinstance(inner, ast.Call)
        else ast.Call(ast.Name("C", ast.Load()), [inner], [])
    )
    if relevel:
        coded.args[1:] = [ast.Call(ast.Name("Treatment", ast.Load()), [given["ref"]], [])]
    elif "levels" in given:
        coded.keywords = [ast.keyword("levels", given["levels"])]
    return coded


def parsed_call(code: str, namespace: Mapping[str, Any], *names: str) -> ast.Call | None:
    if not code.lstrip().startswith(names):
        return None
    try:
        return called(ast.parse(code.strip(), mode="eval").body, namespace, *names)
    except (SyntaxError, ValueError):
        return None
