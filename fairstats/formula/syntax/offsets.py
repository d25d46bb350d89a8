"""R's offset() terms, which are roles and not predictors."""

import ast
from collections.abc import Iterable
from dataclasses import replace

from fairstats.data.roles import Computed, Roles
from fairstats.errors import InputError
from fairstats.formula.syntax import r_habits
from fairstats.formula.syntax.factors import read_calculation
from fairstats.formula.syntax.rewriting import LOGARITHMS, ExpressionScope


def take_offsets(
    parts: Iterable[tuple[str, str]], scope: ExpressionScope, roles: Roles, exposes: bool
) -> tuple[str, Roles]:
    """A right side without its offsets, and the roles with them. `parts` are its terms, each after its sign or bar.

    offset(log(t)) is the exposure t, if the model `exposes`.
    """
    kept = []
    seen = set()
    offsets = []
    for sign, part in parts:
        call = None if sign == "-" else r_habits.parsed_call(part, scope.namespace, "offset")
        if call is None:
            kept.append(f"{sign} {part}")
            continue
        offset = r_habits.arguments(call)["object"]
        if ast.dump(offset) in seen:  # like any term, it counts once
            continue
        seen.add(ast.dump(offset))
        exposure = _logged_column(offset, scope)
        if exposure and exposes and roles.exposure is None:
            roles = replace(roles, exposure=exposure)
        else:
            offsets.append(offset)

    if offsets:
        if roles.offset is not None:
            raise InputError("There is an offset in the formula and another in offset=. Add them up in one place.")
        roles = replace(roles, offset=_total(offsets, scope))
    right = " ".join(kept).strip().removeprefix("+").strip()
    if not right or right.startswith("|"):
        right = f"1 {right}"
    return right, roles


def _logged_column(node: ast.expr, scope: ExpressionScope) -> str | None:
    """The t of log(t)."""
    logarithm = r_habits.called(node, scope.namespace, *LOGARITHMS)
    if logarithm is None or len(logarithm.args) != 1 or logarithm.keywords:
        return None
    return scope.column(logarithm.args[0])


def _total(offsets: list[ast.expr], scope: ExpressionScope) -> str | Computed:
    if len(offsets) == 1 and (column := scope.column(offsets[0])):
        return column
    return read_calculation(" + ".join(f"({ast.unparse(offset)})" for offset in offsets), scope)
