"""The controls of an audit, as a specification with no response and no attributes."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairstats.data.roles import Roles
from fairstats.errors import InputError
from fairstats.formula.syntax.parsing import Scope, Specification, as_right_side, read_terms


def specify_controls(controls: Any, columns: Sequence[str], namespace: Mapping[str, Any]) -> Specification:
    """Predictors alone, for an audit to adjust for."""
    scope = Scope(dict.fromkeys(columns), namespace, rows=None, loose=False)
    formula = as_right_side(controls, scope.columns, "controls")
    terms = read_terms(formula, scope)
    if not terms:
        raise InputError(f"controls={controls!r} names no column.")
    return Specification(
        formula=formula,
        sensitive_formula="",
        response=[],
        sensitive=[],
        predictors=terms,
        legitimate=[],
        roles=Roles(),
        quotients=scope.quotients,
        notes=scope.notes,
        response_kind="number",
        blind=False,
        absorbs=False,
    )
