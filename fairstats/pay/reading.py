"""From a formula and rows to a payroll."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairstats.audit import running
from fairstats.audit.options import AuditOptions
from fairstats.audit.reading.grouping import Attribute, Grouping, labelled
from fairstats.audit.reading.sums import AuditColumns
from fairstats.core.arrays import Array, ratio
from fairstats.data.columns import Column, Key, Label, check_finite, number_column
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Memory
from fairstats.data.variables import CODED, ColumnSummary, check_not_numbers
from fairstats.errors import InputError, advice, listing, warn
from fairstats.formula.design import Design, Subterm, Terms
from fairstats.formula.model_data import ModelFrame
from fairstats.formula.rounding import rounding_errors_in
from fairstats.formula.syntax.parsing import ParsedFactor, Specification, variables_of
from fairstats.formula.training.learning import learn
from fairstats.groups.refusals import refusals_note
from fairstats.pay.payroll import (
    MISSING_CONTROL,
    MISSING_PAY,
    NEGATIVE_PAY,
    NO_WEIGHT,
    UNKNOWN,
    USED,
    ZERO_PAY,
    Controls,
    Payroll,
)
from fairstats.pay.totals import check_no_totals

# A control with more levels than this is absorbed, which changes no figure.
MOST_INDICATORS = 30
# Pay looks like a logarithm if its name says so and it is always below this.
LARGEST_LOG_PAY = 25


@dataclass(frozen=True, eq=False, kw_only=True)
class PayColumns:
    """What a pay analysis reads beside its formula. `money` is what is paid, if the formula's pay is a rate."""

    by: Sequence[Key]
    entity: Key | None
    variable: Sequence[Key]
    hours: Key | None
    money: ParsedFactor | None

    @property
    def names(self) -> list[Key]:
        return [name for name in (*self.by, self.entity, *self.variable, self.hours) if name is not None]


def read_payroll(
    spec: Specification, chunk: Chunk, columns: PayColumns, *, in_logs: bool, bins: Mapping[str, Any] | None
) -> Payroll:
    """The response of `spec` is pay itself, even if the regression is `in_logs`."""
    if not len(chunk):
        raise InputError("The data has no rows.")
    (response,) = spec.response[0]
    chunk = _with_pay_as_numbers(spec, chunk)
    pay = _read_pay(response, chunk)
    for name, amounts in _summable(response, pay, chunk).items():
        check_no_totals(name, amounts, chunk, variables_of(spec.sensitive))
    pay, hours = _pay_and_hours(pay, columns, chunk)
    weights = _read_weights(spec.roles, chunk)

    # Everyone who is paid counts as missing a control until the regression has taken them.
    left_out = np.select(
        [np.isnan(pay), pay == 0, pay < 0, weights == 0],
        [MISSING_PAY, ZERO_PAY, NEGATIVE_PAY, NO_WEIGHT],
        MISSING_CONTROL,
    )
    paid = np.flatnonzero(left_out == MISSING_CONTROL)
    if not len(paid):
        and_weight = " and a weight" if spec.roles.weights else ""
        raise InputError(f"No row has {response.name} above zero{and_weight}.")

    notes = []
    if not in_logs and _looks_like_logarithm(response.name, pay[paid]):
        notes.append(f"{response.name} looks like a logarithm, but is taken as money. Give the pay, inside np.log().")
    attributes = _read_attributes(spec, chunk, bins)
    notes += [refusals_note(attribute.name, attribute.refusals) for attribute in attributes if attribute.refusals]

    training = learn(replace(spec, sensitive=[], absorbs=False), Memory(chunk.take(paid)))
    frame = training.read(training.source.whole("fair_gap"))
    left_out[paid[frame.kept]] = USED

    components = []
    for key in columns.variable:
        component, about_blanks = _read_variable_pay(key, chunk)
        components.append(component)
        notes += about_blanks
    of_entity = [] if columns.entity is None else [columns.entity]
    entity, entities = _read_categories(of_entity, chunk)
    # Each employer has its own categories of worker.
    category, categories = _read_categories(list(dict.fromkeys([*of_entity, *columns.by])) if columns.by else [], chunk)
    for note in notes:
        warn(note)

    controls = _read_controls(training.design, frame, spec.roles)
    return Payroll(
        index=chunk.index,
        pay=pay,
        hours=hours,
        in_logs=in_logs,
        left_out=left_out,
        weights=weights / weights.max(),
        attributes=attributes,
        codes={attribute.name: attribute.codes(chunk) for attribute in attributes},
        variable_pay=np.sum(components, axis=0) if components else None,
        category=category,
        categories=categories,
        entity=entity,
        entities=entities,
        plain_names=_plain_names(training.design),
        controls=controls,
        terms=_terms_as_written(controls, spec),
        facts=_facts(spec, training.design, columns),
        notes=(*training.notes, *notes),
    )


def _amounts(name: Key, column: Column) -> Array:
    """Money, with NaN where it is missing."""
    if column.kind == "category":
        column = _category_as_numbers(name, column)
    if column.kind == "text":
        check_not_numbers(name, column.counts())
    if column.kind != "number":
        raise InputError(f"{name!r} must hold amounts of money, but has values such as {listing(column.counts(), 3)}.")
    check_finite(name, column)
    return column.values.astype(float)


def _category_as_numbers(name: Key, column: Column) -> Column:
    """SPSS and Stata readers make a category of any number that has a label for one of its values."""
    words = [label for label in column.counts() if isinstance(label, str)]
    if words:
        raise InputError(
            f"{name!r} must hold amounts of money, but is a category with labels such as {listing(words, 3)}. SPSS and "
            "Stata readers put a value's label in its place. Make those missing or amounts, and use pd.to_numeric."
        )
    numbers = [np.nan if isinstance(label, str) else label for label in column.labels]
    # A missing value has the code -1, which takes the last entry.
    return number_column(np.array([*numbers, np.nan], dtype=float)[column.values])


def _with_pay_as_numbers(spec: Specification, chunk: Chunk) -> Chunk:
    """The categories that pay is made of as numbers, unless they are mostly words or are also controls."""
    controls = variables_of(spec.predictors)
    numbers: dict[Key, Column] = {}
    for name in variables_of(spec.response):
        column = chunk.columns[name]
        if column.kind == "category" and name not in controls:
            are_words = [isinstance(label, str) for label in column.counts()]
            if 2 * sum(are_words) <= len(are_words):
                numbers[name] = _category_as_numbers(name, column)
    return chunk.replacing(numbers)


def _read_pay(response: ParsedFactor, chunk: Chunk) -> Array:
    """With NaN where it is missing. A salary over no hours counts as missing."""
    if response.expression is None:
        name = str(response.column)
        return _amounts(name, chunk.columns[name])

    pay = np.full(len(chunk), np.nan)
    complete = chunk.complete(response.variables)
    values = np.asarray(response.expression.run(chunk.take(complete)))
    if values.dtype.kind not in "iuf" or values.shape != pay[complete].shape:
        raise InputError(f"The pay, {response.name}, must be one number for each row.")
    pay[complete] = values
    return np.where(np.isfinite(pay), pay, np.nan)


def _pay_and_hours(pay: Array, columns: PayColumns, chunk: Chunk) -> tuple[Array, Array]:
    """The pay for one unit of the hours, and the hours. Someone without hours has no such pay, and 1 in their place."""
    if columns.money is not None:
        hours = ratio(_read_pay(columns.money, chunk), pay)
    elif columns.hours is not None:
        column = chunk.columns[columns.hours]
        if column.kind != "number" or (column.values < 0).any():
            raise InputError(f"The hours ({columns.hours!r}) must be numbers, and must not be negative.")
        check_finite(columns.hours, column)
        hours = column.values.astype(float)
        pay = ratio(pay, hours)
    else:
        hours = np.ones(len(pay))
    return pay, np.where(hours > 0, hours, 1.0)


def _summable(response: ParsedFactor, pay: Array, chunk: Chunk) -> dict[str, Array]:
    """What a row of totals would add up: the pay, and any part of it that all have, as in salary / hours."""
    amounts = {response.name: pay}
    for name in response.variables:
        column = chunk.columns[name]
        if response.expression is not None and column.kind == "number" and (column.values[pay > 0] > 0).all():
            amounts[name] = np.where(np.isfinite(column.values), column.values, np.nan).astype(float)
    return amounts


def _looks_like_logarithm(name: str, pay: Array) -> bool:
    is_named_so = re.search(r"(?i)(^|[^a-z])(log|ln)", name) is not None
    return is_named_so and pay.max() < LARGEST_LOG_PAY


def _read_weights(roles: Roles, chunk: Chunk) -> Array:
    """With 0 where a weight is missing."""
    weights = np.zeros(len(chunk))
    usable = roles.weighing.usable_rows(chunk, ())
    weights[usable] = 1.0 if roles.weights is None else roles.weights_of(chunk, usable)
    return weights


def _read_variable_pay(name: Key, chunk: Chunk) -> tuple[Array, list[str]]:
    """With 0 where it is blank, and a note if it ever is."""
    values = _amounts(name, chunk.columns[name])
    if (values < 0).any():
        raise InputError(f"{name!r} is negative in the rows {listing(chunk.index[values < 0])}. Mend them, or put 0.")
    notes = []
    blanks = int(np.isnan(values).sum())
    if blanks:
        notes.append(f"{name!r} is blank for {blanks:,} people, who count as getting none. If that is so, put 0.")
    return np.nan_to_num(values), notes


def _read_attributes(spec: Specification, chunk: Chunk, bins: Mapping[str, Any] | None) -> list[Attribute]:
    """The sensitive attributes, grouped as an audit groups them."""
    factors = [factor for term in spec.sensitive for factor in term]
    names = variables_of(spec.sensitive)
    if spec.probabilities:
        raise InputError(
            "A pay analysis plans raises for people, so it needs their recorded groups, and takes no Probabilities."
        )
    if any(factor.column is None for factor in factors):
        raise InputError(
            advice("A gap's sensitive attributes must be columns. Group a number with {}.", bins={"age": [40]})
        )
    among_controls = sorted(set(names).intersection(variables_of(spec.predictors)))
    if among_controls:
        raise InputError(
            f"A control reads {listing(among_controls)}, so there would be no one gap to report. ",
            advice("For the gap in each job or site, use {}.", by=""),
        )

    columns = AuditColumns([], names, coded=[str(factor.column) for factor in factors if factor.coding])
    attributes = running.scan(Memory(chunk), columns, AuditOptions(bins=bins))[1]
    for attribute in attributes:
        if len(attribute.labels) < 2:
            raise InputError(f"The sensitive attribute {attribute.name!r} has only one value, {attribute.labels[0]!r}.")
    return attributes


def _read_categories(by: Sequence[Key], chunk: Chunk) -> tuple[Array | None, list[Label]]:
    """Each row's position among the categories that occur, and their labels. Rows that lack one make a last one."""
    if not by:
        return None, []
    parts = []
    for name in by:
        column = chunk.columns[name]
        known = column[~column.missing()]
        if not len(known):
            raise InputError(f"{name!r} is missing in every row.")
        parts.append(labelled(ColumnSummary.of(name, CODED, known)))

    grouping = Grouping(tuple(parts))
    cells = grouping.codes({part.name: part.codes(chunk) for part in parts})
    occurring, positions = np.unique(cells, return_inverse=True)
    labels = [grouping.label(code) if code < grouping.size else UNKNOWN for code in occurring.tolist()]
    return positions, labels


def _read_controls(design: Design, frame: ModelFrame, roles: Roles) -> Controls:
    """In the order of their names, so that the formula's order decides nothing where controls coincide."""
    absorbed = {}
    with_columns = []
    for position, subterm in enumerate(design.predictors.subterms):
        is_after_bar = position < len(design.absorbed)
        if is_after_bar or _has_many_indicators(design, subterm):
            factor = subterm.factors[0]
            absorbed[design.factors[factor].name] = frame.values[factor]
        else:
            with_columns.append(subterm)

    terms = Terms(tuple(sorted(with_columns, key=lambda subterm: subterm.names)))
    return Controls(
        columns=next(frame.blocks([terms], whole=True)).values,
        column_terms=design.owners(terms),
        absorbed=dict(sorted(absorbed.items())),
        variables=_control_variables(design, frame.chunk),
        clusters=[frame.chunk.columns[key].clusters()[0] for key in roles.clusters],
        rounding=rounding_errors_in(frame, design, [terms]),
    )


def _has_many_indicators(design: Design, subterm: Subterm) -> bool:
    """Whether it is one factor of many levels, with a column for every level but one."""
    if len(subterm.factors) != 1:
        return False
    levels = len(design.factors[subterm.factors[0]].levels or ())
    return levels > MOST_INDICATORS and len(subterm.names) == levels - 1


def _control_variables(design: Design, chunk: Chunk) -> dict[str, Array]:
    """Each column of the data that a control reads: as floats if it is a number, and else as positions among levels."""
    categorical = {factor.column for factor in design.factors if factor.levels is not None}
    variables = {}
    for name in design.reads(design.predictors.factors):
        column = chunk.columns[name]
        if column.kind == "number" and name not in categorical:
            variables[name] = column.values.astype(float)
        else:
            variables[name] = column.clusters()[0]
    return variables


def _terms_as_written(controls: Controls, spec: Specification) -> list[str]:
    """The controls' names in the formula's order. patsy may turn an interaction's factors round."""

    def sorted_factors(term: str) -> list[str]:
        return sorted(term.split(":"))

    # The specification has the factors after the bar first.
    terms = [":".join(factor.name for factor in term) for term in spec.predictors]
    after_bar = terms[: len(spec.absorbed)]
    before_bar = terms[len(spec.absorbed) :]
    written = [sorted_factors(term) for term in (*before_bar, *after_bar)]

    def place(term: str) -> int:
        factors = sorted_factors(term)
        return written.index(factors) if factors in written else len(written)

    return sorted(dict.fromkeys([*controls.column_terms, *controls.absorbed]), key=place)


def _plain_names(design: Design) -> dict[str, str]:
    """Such as "grade" for C(grade), and "age by site" for an interaction."""
    names = {}
    for subterm in design.predictors.subterms:
        term = ":".join(design.factors[position].name for position in subterm.factors)
        for name in (term, *design.owners(Terms((subterm,)))):
            names[name] = " by ".join(design.reads(subterm.factors))
    return names


def _facts(spec: Specification, design: Design, columns: PayColumns) -> dict[str, str]:
    """What a summary says of the call. What was not given is left out."""
    facts = {
        "Formula": spec.formula,
        "Pay": spec.response[0][0].name + ("" if columns.hours is None else f" / {columns.hours}"),
        "Absorbed": design.describe_absorbed(),
        "Categories": ", ".join(map(str, columns.by)),
        "Entities": str(columns.entity or ""),
        "Variable pay": " + ".join(map(str, columns.variable)),
        "Weights": str(spec.roles.weights or ""),
        "Clusters": " and ".join(map(str, spec.roles.clusters)),
    }
    return {label: text for label, text in facts.items() if text}
