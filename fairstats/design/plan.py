"""A model as the caller wrote it, checked against the data's columns but not yet against its rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fairstats.design import formulas
from fairstats.design.opening import attach, column_or_extra, open_source, variables_frame
from fairstats.design.rows import Roles
from fairstats.design.scope import Parsed, Scope
from fairstats.design.sources import Memory, Source, Unread
from fairstats.errors import InputError, listing

Terms = list[tuple[Parsed, ...]]


@dataclass(frozen=True, eq=False)
class Plan:
    formula: str
    sensitive_formula: str
    response: Terms
    sensitive: Terms
    predictors: Terms
    roles: Roles

    @property
    def factors(self) -> list[Parsed]:
        terms = (*self.sensitive, *self.predictors, *self.response)
        return list({factor.identity: factor for term in reversed(terms) for factor in term}.values())


def variables_of(terms: Terms) -> list[str]:
    return list(dict.fromkeys(name for term in terms for factor in term for name in factor.variables))


def make_plan(
    formula: str | None,
    data: Any,
    sensitive: Any,
    namespace: Mapping[str, Any],
    *,
    response: bool,
    blind: bool,
    reserved: Sequence[str] = (),
    **roles: Any,
) -> tuple[Plan, Source]:
    """Parse and check a call. Returns the plan, and the source narrowed to the columns that it uses.

    With no formula, which only a reduction allows, the predictors are all other columns under their own names.
    A dot leaves out the columns that have a role or are `reserved`.
    """
    left, right = formulas.sides("." if formula is None and not response else formula)
    if response and not (left and right):
        raise InputError(f'The formula needs a response and predictors, as in "y ~ x1 + x2", not {formula!r}.')
    if left and not response:
        raise InputError(f'A reduction has no response. Write the formula as "x1 + x2", not {formula!r}.')
    loose = data is None
    if loose:
        named = [value for value in roles.values() if isinstance(value, str)]
        data = variables_frame([left, right, formulas.sensitive_text(sensitive, ()), *named], namespace)
    source = open_source(data)
    rows = (
        len(source.index) if isinstance(source, Unread) else len(source.chunk) if isinstance(source, Memory) else None
    )
    scope = Scope(dict.fromkeys(source.names), namespace, rows, loose)
    given = Roles(**{role: column_or_extra(role, value, scope.extras) for role, value in roles.items()})

    sensitive_formula = formulas.sensitive_text(sensitive, scope.columns)
    sensitive_terms = _terms(sensitive_formula, scope)
    if not sensitive_terms:
        raise InputError(f"sensitive={sensitive!r} names no column.")
    response_terms = _terms(left, scope) if response else []
    if response and [len(term) for term in response_terms] != [1]:
        raise InputError(f"The response must be one column, not {left!r}. For arithmetic write I({left}).")
    taken = {*variables_of(sensitive_terms), *variables_of(response_terms), *given.names, *reserved}
    others = [] if loose else [name for name in scope.columns if name not in taken]
    if formula is None:
        predictors: Terms = [(Parsed(name, name),) for name in others]
    else:
        predictors = _terms(right, scope, [formulas.quote(name) for name in others])
    if not predictors and not response:
        raise InputError("There is no column to reduce besides the sensitive ones.")
    plan = Plan(formula or ".", sensitive_formula, response_terms, sensitive_terms, predictors, given)
    _check_overlap(plan, blind)
    names = [*variables_of([*sensitive_terms, *predictors, *response_terms]), *given.names]
    return plan, attach(source, names, scope.extras)


def _terms(text: str, scope: Scope, dot: Sequence[str] | None = None) -> Terms:
    """Main effects first, then interactions by their order, as R lists them."""
    signed, intercept = formulas.signed_terms(text, dot)
    if not intercept:
        raise InputError(
            f"{text[:80]!r} removes the intercept, but the CoD is defined about the mean and needs one. "
            'Leave out the "- 1" or "0 +".'
        )
    terms: dict[frozenset[str], tuple[Parsed, ...]] = {}
    for adding, codes in signed:
        factors = {factor.identity: factor for factor in map(scope.parse, codes)}
        if adding:
            terms.setdefault(frozenset(factors), tuple(factors.values()))
        else:
            terms.pop(frozenset(factors), None)
    return sorted(terms.values(), key=len)


def _check_overlap(plan: Plan, blind: bool) -> None:
    sensitive, response = set(variables_of(plan.sensitive)), set(variables_of(plan.response))
    if response & sensitive:
        raise InputError(f"{listing(sorted(response & sensitive))} is both in the response and sensitive.")
    for term in plan.predictors:
        used, name = set(variables_of([term])), ":".join(factor.name for factor in term)
        if used & response:
            raise InputError(f"{listing(sorted(used & response))} is on both sides of the formula. Remove it from one.")
        if used <= sensitive:
            raise InputError(
                f"The predictor {name} uses only sensitive columns. Put it in sensitive= alone: the model includes "
                "those terms itself. For an interaction with a sensitive column write x:s, not x*s."
            )
        if blind and used & sensitive:
            raise InputError(
                f"With blind=True prediction must not read {listing(sorted(used & sensitive))}, "
                f"but the predictor {name} does."
            )
    if blind and sensitive.intersection(plan.roles.offsets):
        raise InputError(
            "With blind=True prediction must not read a sensitive column, but the offset or exposure is one."
        )
