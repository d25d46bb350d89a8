"""Learning a design from all of the training rows: their kinds and levels, and each transform's state."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fairstats.data.columns import Key, fold, in_order, label_of
from fairstats.data.labels import (
    check_level_count,
    check_not_numbers,
    date_error,
    merge_spellings,
    near_spellings,
)
from fairstats.data.probabilities import ProbableGroups
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source, merge_dicts
from fairstats.data.summaries import ABSORBED, BARE, CLUSTER, CODED, INSIDE, ColumnSummary, DataSummary
from fairstats.data.variables import Variable, conform
from fairstats.errors import InputError, advice, check_choice, listing, warn
from fairstats.formula.design import Design, Factor, Subterm, Terms
from fairstats.formula.expressions.expression import Expression
from fairstats.formula.expressions.respelling import respelt, respelt_contrast
from fairstats.formula.expressions.transforms import ArgumentSummary, learn_spline
from fairstats.formula.model_data import TrainingData
from fairstats.formula.syntax.specification import ParsedFactor, Specification, TermList, variables_of
from fairstats.formula.training import coding, responses
from fairstats.formula.training.responses import LABELLED
from fairstats.formula.training.review import review


def learn(
    spec: Specification,
    source: Source,
    missing: str = "drop",
    *,
    fold_of: Design | None = None,
    gaps: bool = False,
    quiet: bool = False,
) -> TrainingData:
    """Read the rows as often as the formula needs: once, unless it has expressions.

    For a cross-validation fold, `fold_of` is the design on all rows, which has passed the checks already. A model that
    can do with `gaps` in its predictors keeps those rows too, if it keeps any.
    """
    check_choice("missing", missing, ("drop", "raise", "keep") if spec.response else ("drop", "raise"))
    if missing == "keep" and not spec.blind and not gaps:
        raise InputError(advice("{} needs {}: any other model reads the attributes.", missing="keep", blind=True))
    if missing == "keep" and spec.absorbed:
        raise InputError(
            advice("With {} the bound covers only some rows, so no factor can be absorbed. Use C().", missing="keep")
        )
    parsed, (roles, about_weights) = spec.factors, spec.roles.measured(source, quiet)
    wanted: dict[str, set[str]] = {}
    for factor in parsed:
        for name in factor.variables:
            wanted.setdefault(name, set()).add(INSIDE if factor.expression else _use(factor))
    required = [*([] if gaps else spec.predictors), *spec.response, *spec.legitimate]
    needed = variables_of(required) if missing == "keep" else wanted
    names, optional = list(dict.fromkeys([*needed, *roles.names])), set(wanted).difference(needed)
    uses: dict[Key, str] = dict.fromkeys(roles.clusters, CLUSTER)
    # A column under C() needs its labels counted even if it is a number.
    uses |= {
        name: next(use for use in (CODED, ABSORBED, BARE, INSIDE) if use in found) for name, found in wanted.items()
    }
    few = set(variables_of([*spec.sensitive, *(spec.response if spec.response_kind == "event" else [])]))
    first = source.reduce(partial(DataSummary.of, names=names, uses=uses, roles=roles, few=few))
    if first is None or not first.counts.total:
        raise InputError("The data has no rows.")
    counts = first.counts
    if missing == "raise" and counts.missing:
        raise InputError(f'Values are missing in {listing(counts.missing)}. Fill them, or pass missing="drop".')
    if not counts.used:
        raise InputError(f"No rows are left to fit. {counts.describe()}")
    for name in optional.difference(first.columns):
        raise InputError(f"The column {name!r} is missing in every row that can be used.")

    variables, notes = {}, []
    for key, summary in first.columns.items():
        spellings, note = None, None
        if summary.kind == "text" and summary.counts is not None:
            spellings, note = merge_spellings(key, summary.counts)
        notes += [note] if note else []
        notes += near_spellings(key, spellings.values() if spellings else summary.counts or ())
        if isinstance(key, str) and key in wanted:
            categories = None
            if summary.kind == "category" and INSIDE in wanted[key]:
                categories = tuple(in_order((label for order in summary.orders for label in order), summary.orders))
                if summary.ordered and categories not in summary.orders:
                    raise InputError(f"The ordered categories of {key!r} differ between partitions. Give it one list.")
            variables[key] = Variable(summary.kind, spellings, categories, summary.ordered)
    if fold_of is not None:
        variables = dict(fold_of.variables)

    prepare = _Preparation(roles, names, variables, optional)

    parsed = [_respelt(factor, factor.expression, variables) if factor.expression else factor for factor in parsed]
    expressions = _learn_transforms([factor for factor in parsed if factor.expression], source, prepare, roles)
    binary = {term[0].identity for term in spec.response if spec.response_kind == "event"}
    computed = _summarise_expressions(parsed, expressions, source, prepare, binary)
    summaries = {at.identity: computed[at.name] if at.expression else first.columns[str(at.column)] for at in parsed}
    factors, contrasts = [], {}
    for position, factor in enumerate(parsed):
        summary = summaries[factor.identity]
        spelt = Variable(summary.kind) if factor.expression else variables[str(factor.column)]
        learned, contrasts[position] = _factor(factor, expressions.get(factor.name), summary, spelt, fold_of is None)
        if factor.identity in binary and len(values := summary.values or ()) == 2 and values != {0, 1}:
            learned = replace(learned, levels=tuple(sorted(map(label_of, values))))
        factors.append(learned)
    if spec.response_kind in LABELLED:
        outcome = spec.response[0][0]
        responses.check_labels(
            spec, outcome, factors[list(summaries).index(outcome.identity)], summaries[outcome.identity], fold_of
        )
    design = _assemble(spec, factors, contrasts, variables, counts.used)
    if fold_of is None:
        design = replace(design, probabilities=tuple(ProbableGroups.of(each, source) for each in spec.probabilities))
        notes += [
            *source.notes(),
            *spec.notes,
            *review(spec, dict(zip(summaries, factors, strict=True)), summaries, first.columns, counts.used),
        ]
        for note in () if quiet else notes:
            warn(note)
    else:
        design = replace(design, probabilities=fold_of.probabilities)
    lone = tuple(
        f"{factor.name} = {level!r}"
        for at, (factor, summary) in enumerate(zip(factors, summaries.values(), strict=True))
        for level in (() if at in design.absorbed else factor.levels or ())
        if summary.counts and summary.counts.get(level) == 1
    )
    fitted = design if missing != "keep" else design.response_only if gaps else design.without_attributes
    return TrainingData(
        source, fitted, roles, whole_design=design, counts=counts,
        notes=(*notes, *about_weights), lone_levels=lone,
    )  # fmt: skip


def _use(factor: ParsedFactor) -> str:
    return ABSORBED if factor.absorbed else CODED if factor.coding or factor.labelled else BARE


@dataclass(frozen=True, eq=False)
class _Preparation:
    """Picks the rows that an expression is learned from. Only the `optional` columns may be missing in a usable row."""

    roles: Roles
    names: list[Key]
    variables: Mapping[str, Variable]
    optional: set[str]

    def usable(self, chunk: Chunk) -> Chunk:
        return conform(self.roles.usable(chunk, self.names), self.variables, self.variables.keys() - self.optional)

    def known(self, usable: Chunk, expression: Expression) -> Chunk:
        names = self.optional.intersection(expression.variables)
        return conform(usable.take(usable.complete(names)), self.variables, names) if names else usable


def _respelt(factor: ParsedFactor, expression: Expression, variables: Mapping[str, Variable]) -> ParsedFactor:
    calls = tuple((name, respelt(replace(expression, code=code), variables).code) for name, code in factor.calls)
    return replace(factor, expression=respelt(expression, variables), calls=calls)


def _learn_transforms(
    factors: list[ParsedFactor], source: Source, prepare: _Preparation, roles: Roles
) -> dict[str, Expression]:
    """One pass learns the next transform of every factor."""
    known = {factor.name: factor.expression for factor in factors if factor.expression}
    for depth in range(max((len(factor.calls) for factor in factors), default=0)):
        calls = {factor.name: factor.calls[depth] for factor in factors if depth < len(factor.calls)}
        summarise = partial(_summarise_arguments, prepare=prepare, roles=roles, expressions=dict(known), calls=calls)
        found = source.reduce(summarise, merge_dicts) or {}
        for key, (name, code) in calls.items():
            expression = known[key]
            if found[key].suffices(name):
                transform = expression.run(None, "_learn()", partial(found[key].learn, name))
            else:
                whole = source.whole(
                    f"{key}, unless it has raw=True,"
                    if name == "poly"
                    else f"Placing the knots of {key} (which knots=[...] would fix)"
                )
                whole = prepare.known(prepare.usable(whole), expression)
                whole = whole.take(roles.repeated(whole, f"Placing the knots of {key}"))
                transform = expression.run(whole, code, partial(learn_spline, name))
            known[key] = replace(expression, transforms=(*expression.transforms, transform))
    return known


def _summarise_arguments(
    chunk: Chunk,
    prepare: _Preparation,
    roles: Roles,
    expressions: Mapping[str, Expression],
    calls: Mapping[str, tuple[str, str]],
) -> dict[str, ArgumentSummary]:
    usable, found = prepare.usable(chunk), {}
    for key, (name, code) in calls.items():
        if len(rows := prepare.known(usable, expressions[key])):
            found[key] = expressions[key].run(rows, code, partial(ArgumentSummary.of, name, roles.counts_of(rows)))
    return found


def _summarise_expressions(
    parsed: list[ParsedFactor],
    expressions: Mapping[str, Expression],
    source: Source,
    prepare: _Preparation,
    few: Collection[str],
) -> Mapping[str, ColumnSummary]:
    uses = {factor.name: _use(factor) for factor in parsed if factor.expression}

    def summarise(chunk: Chunk) -> dict[str, ColumnSummary]:
        usable, found = prepare.usable(chunk), {}
        for name, use in uses.items():
            if len(rows := prepare.known(usable, expressions[name])):
                column = expressions[name].evaluate(rows)
                expressions[name].check_rowwise(rows, column)
                found[name] = ColumnSummary.of(name, use, column, few=name in few)
        return found

    return (source.reduce(summarise, merge_dicts) or {}) if uses else {}


def _factor(
    parsed: ParsedFactor, expression: Expression | None, summary: ColumnSummary, variable: Variable, checked: bool
) -> tuple[Factor, Any]:
    """A learned factor, and the contrast asked for it."""
    if _use(parsed) == BARE and summary.kind == "number":
        return Factor(parsed.name, parsed.column, expression, None, summary.width), None
    counts = dict(summary.counts or ())
    if _use(parsed) == BARE and checked:
        if summary.kind == "date":
            raise date_error(summary.name)
        if summary.kind == "text":
            check_not_numbers(summary.name, counts)
            check_level_count(summary.name, len(set(map(fold, counts))))

    present, contrast, orders = set(map(variable.spell, counts)), None, list(summary.orders)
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
    spec: Specification,
    factors: list[Factor],
    contrasts: Mapping[int, Any],
    variables: Mapping[str, Variable],
    rows: int,
) -> Design:
    positions = {factor.identity: position for position, factor in enumerate(spec.factors)}

    def numbered(terms: TermList) -> list[coding.Term]:
        return [tuple(positions[factor.identity] for factor in term) for term in terms]

    sensitive, predictors, response = numbered(spec.sensitive), numbered(spec.predictors), numbered(spec.response)
    absorbed = tuple(term[0] for term in predictors[: len(spec.absorbed)])
    predictors = predictors[len(absorbed) :]
    coding.check_width(sensitive + predictors, factors, None if response else rows)
    coding.check_width(sensitive + (legitimate := numbered(spec.legitimate)), factors)
    if response:
        subterms = coding.code_terms(predictors, factors, contrasts, beside=sensitive)
    else:
        subterms = coding.code_indicators(predictors, factors, contrasts)
    # An absorbed factor has no columns until a fit gives it some.
    subterms = (*(Subterm((at,), (np.empty((len(factors[at].levels or ()), 0)),), ()) for at in absorbed), *subterms)
    outcome = Terms(tuple(responses.subterm(term[0], factors[term[0]], spec.response_kind) for term in response))
    return Design(
        formula=spec.formula, sensitive_formula=spec.sensitive_formula, variables=variables, factors=tuple(factors),
        sensitive=Terms(coding.code_terms(sensitive, factors, contrasts)), predictors=Terms(subterms), response=outcome,
        legitimate=Terms(coding.code_terms(legitimate, factors, contrasts)), absorbed=absorbed,
        has_intercept=spec.has_intercept,
    )  # fmt: skip
