"""Learning a design from all of the training rows: their kinds and levels, and each transform's state."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairstats.design import coding, labels
from fairstats.design.columns import fold, in_order, label_of
from fairstats.design.expressions import Expression
from fairstats.design.plan import Plan, Terms
from fairstats.design.respelling import respelt, respelt_contrast
from fairstats.design.rows import Census, Reader, Rows
from fairstats.design.scope import Parsed
from fairstats.design.sources import Chunk, Source
from fairstats.design.spec import Design, Factor, Piece, Side
from fairstats.design.survey import BARE, CLUSTER, CODED, INSIDE, Profile, Survey, merge_profiles, strictest
from fairstats.design.transforms import Evidence, learn_spline
from fairstats.design.variables import Variable, conform
from fairstats.errors import InputError, check_choice, listing, warn


def learn(plan: Plan, source: Source, missing: str = "drop", *, fold_of: Design | None = None) -> Rows:
    """Read the rows as often as the formula needs: once, unless it has expressions.

    For a cross-validation fold, `fold_of` is the design on all rows, which has passed the checks already.
    """
    check_choice("missing", missing, ("drop", "raise"))
    parsed, roles = plan.factors, plan.roles
    wanted: dict[str, set[str]] = {}
    for factor in parsed:
        for name in factor.variables:
            wanted.setdefault(name, set()).add(INSIDE if factor.expression else CODED if factor.coding else BARE)
    names = list(dict.fromkeys([*wanted, *roles.names]))
    uses = ({} if roles.cluster is None else {roles.cluster: CLUSTER}) | {
        name: strictest(use) for name, use in wanted.items()
    }
    survey = source.reduce(partial(Survey.of, names=names, uses=uses, roles=roles))
    if survey is None or not survey.total:
        raise InputError("The data has no rows.")
    census = Census(survey.total, survey.used, dict(survey.missing), survey.zero_weight)
    if missing == "raise" and survey.missing:
        raise InputError(f'Values are missing in {listing(survey.missing)}. Fill them, or pass missing="drop".')
    if not census.used:
        raise InputError(f"No rows are left to fit. {census.describe()}")

    variables, notes = {}, []
    for name, profile in survey.profiles.items():
        spellings, note = None, None
        if profile.kind == "text" and profile.counts is not None:
            spellings, note = labels.merge_spellings(name, profile.counts)
        notes += [note] if note else []
        if name in wanted:
            categories = None
            if profile.kind == "category" and INSIDE in wanted[name]:
                categories = tuple(in_order((label for order in profile.orders for label in order), profile.orders))
                if profile.ordered and categories not in profile.orders:
                    raise InputError(f"The ordered categories of {name!r} differ between partitions. Give it one list.")
            variables[name] = Variable(profile.kind, spellings, categories, profile.ordered)
    if fold_of is not None:
        variables = dict(fold_of.variables)

    def prepare(chunk: Chunk) -> Chunk:
        return conform(roles.usable(chunk, names), variables, variables)

    parsed = [_respelt(factor, variables) for factor in parsed]
    expressions = _learn_transforms([factor for factor in parsed if factor.expression], source, prepare)
    profiles = _profile_expressions(parsed, expressions, source, prepare)
    factors, contrasts = [], {}
    for position, factor in enumerate(parsed):
        profile = profiles[factor.name] if factor.expression else survey.profiles[str(factor.column)]
        spelt = Variable(profile.kind) if factor.expression else variables[str(factor.column)]
        learned, contrasts[position] = _factor(factor, expressions.get(factor.name), profile, spelt, fold_of is None)
        factors.append(learned)
    design = _assemble(plan, factors, contrasts, variables, census.used)
    if fold_of is None:
        notes += _check_levels(plan, factors)
        for note in notes:
            warn(note)
    return Rows(source, Reader(design, roles), census, tuple(notes))


def _respelt(factor: Parsed, variables: Mapping[str, Variable]) -> Parsed:
    if factor.expression is None:
        return factor
    expression = respelt(factor.expression, variables)
    calls = tuple((name, respelt(replace(factor.expression, code=code), variables).code) for name, code in factor.calls)
    return replace(factor, expression=expression, calls=calls)


def _learn_transforms(
    factors: list[Parsed], source: Source, prepare: Callable[[Chunk], Chunk]
) -> dict[str, Expression]:
    """One pass learns the next transform of every factor."""
    known = {factor.name: factor.expression for factor in factors if factor.expression}
    for depth in range(max((len(factor.calls) for factor in factors), default=0)):
        calls = {factor.name: factor.calls[depth] for factor in factors if depth < len(factor.calls)}
        summarise = partial(_evidence, prepare=prepare, expressions=dict(known), calls=calls)
        found = source.reduce(summarise, lambda a, b: {key: a[key] + b[key] for key in a}) or {}
        for key, (name, code) in calls.items():
            expression = known[key]
            if found[key].suffices(name):
                transform = expression.run(None, "_learn()", partial(found[key].learn, name))
            else:
                whole = prepare(source.whole(f"Placing the knots of {key} (which knots=[...] would fix)"))
                transform = expression.run(whole, code, partial(learn_spline, name))
            known[key] = replace(expression, transforms=(*expression.transforms, transform))
    return known


def _evidence(
    chunk: Chunk,
    prepare: Callable[[Chunk], Chunk],
    expressions: Mapping[str, Expression],
    calls: Mapping[str, tuple[str, str]],
) -> dict[str, Evidence] | None:
    chunk = prepare(chunk)
    if not len(chunk):
        return None
    return {key: expressions[key].run(chunk, code, partial(Evidence.of, name)) for key, (name, code) in calls.items()}


def _profile_expressions(
    parsed: list[Parsed], expressions: Mapping[str, Expression], source: Source, prepare: Callable[[Chunk], Chunk]
) -> Mapping[str, Profile]:
    uses = {factor.name: CODED if factor.coding else BARE for factor in parsed if factor.expression}

    def summarise(chunk: Chunk) -> dict[str, Profile]:
        chunk, found = prepare(chunk), {}
        for name, use in uses.items() if len(chunk) else ():
            column = expressions[name].evaluate(chunk)
            expressions[name].check_rowwise(chunk, column)
            found[name] = Profile.of(name, use, column)
        return found

    return (source.reduce(summarise, merge_profiles) or {}) if uses else {}


def _factor(
    parsed: Parsed,
    expression: Expression | None,
    profile: Profile,
    variable: Variable,
    checked: bool,
) -> tuple[Factor, Any]:
    """A learned factor, and the contrast asked for it."""
    if parsed.coding is None and profile.kind == "number":
        return Factor(parsed.name, parsed.column, expression, None, profile.width), None
    counts = dict(profile.counts or ())
    if parsed.coding is None and checked:
        if profile.kind == "date":
            raise labels.date_error(profile.name)
        if profile.kind == "text":
            labels.check_not_numbers(profile.name, counts)
            labels.check_level_count(profile.name, len(set(map(fold, counts))))

    present, contrast, orders = set(map(variable.spell, counts)), None, list(profile.orders)
    if parsed.coding is not None:
        contrast, stated = parsed.coding.run(None, learn=lambda contrast=None, levels=None: (contrast, levels))
        contrast = respelt_contrast(contrast, variable)
        if stated is not None:
            orders = [tuple(variable.spell(label_of(level)) for level in stated)]
            if unlisted := in_order(present.difference(orders[0])):
                raise InputError(f"The levels in {parsed.name} leave out {listing(unlisted)}, which the data has.")
    factor = Factor(parsed.name, parsed.column, expression, tuple(in_order(present, orders)))
    if contrast is not None:
        try:
            coding.check_contrast(factor, contrast)
        except InputError:
            if checked:
                raise
            contrast = None  # the fold lacks a level that the contrast counts on; any other spans the same columns
    return factor, contrast


def _assemble(
    plan: Plan, factors: list[Factor], contrasts: Mapping[int, Any], variables: Mapping[str, Variable], rows: int
) -> Design:
    positions = {factor.identity: position for position, factor in enumerate(plan.factors)}

    def numbered(terms: Terms) -> list[coding.Term]:
        return [tuple(positions[factor.identity] for factor in term) for term in terms]

    sensitive, predictors, response = numbered(plan.sensitive), numbered(plan.predictors), numbered(plan.response)
    coding.check_width(sensitive + predictors, factors, None if response else rows)
    if response:
        pieces = coding.code_terms(predictors, factors, contrasts, beside=sensitive)
    else:
        pieces = coding.code_indicators(predictors, factors, contrasts)
    outcome = tuple(_response(term[0], factors[term[0]]) for term in response)
    sides = Side(coding.code_terms(sensitive, factors, contrasts)), Side(pieces), Side(outcome)
    return Design(plan.formula, plan.sensitive_formula, variables, tuple(factors), *sides)


def _response(position: int, factor: Factor) -> Piece:
    if factor.levels is None and factor.width == 1:
        return Piece((position,), (None,), (factor.name,))
    if factor.levels is None:
        raise InputError(f"The response must be one column, but {factor.name} gives {factor.width}.")
    if len(factor.levels) == 1:
        raise InputError(f"The response {factor.name!r} has only one value, {factor.levels[0]!r}.")
    if len(factor.levels) > 2:
        raise InputError(
            f"The response {factor.name!r} must be numbers or have two labels, but has {listing(factor.levels)}. "
            f"To model one of them write I({factor.name} == {factor.levels[-1]!r})."
        )
    return Piece((position,), (np.array([[0.0], [1.0]]),), (factor.name,))


def _check_levels(plan: Plan, factors: list[Factor]) -> list[str]:
    """Refuse a sensitive attribute with one level. Predictors with one have no column, and are named in a note."""
    single = {
        parsed.identity for parsed, factor in zip(plan.factors, factors, strict=True) if len(factor.levels or ()) == 1
    }
    for factor in (factor for term in plan.sensitive for factor in term if factor.identity in single):
        raise InputError(f"The sensitive attribute {factor.name!r} has only one value in the rows used.")
    idle = [term[0].name for term in plan.predictors if len(term) == 1 and term[0].identity in single]
    return [f"Only one level occurs in {listing(idle)}, so it adds nothing to the model."] if idle else []
