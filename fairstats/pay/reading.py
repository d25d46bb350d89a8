"""From a formula and rows to a payroll."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairstats.audit import running
from fairstats.audit.options import AuditOptions
from fairstats.audit.reading.grouping import Attribute, Grouping, labelled
from fairstats.audit.reading.sums import AuditColumns
from fairstats.core.arrays import Array
from fairstats.data.columns import Column, Key, Label, check_finite
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Memory
from fairstats.data.variables import CODED, ColumnSummary, check_not_numbers
from fairstats.errors import InputError, advice, listing, warn
from fairstats.formula.design import Design, Terms
from fairstats.formula.model_data import ModelFrame
from fairstats.formula.syntax.parsing import ParsedFactor, Specification, variables_of
from fairstats.formula.training.learning import learn
from fairstats.groups.refusals import refusals_note
from fairstats.pay.payroll import MISSING_CONTROL, USED, Controls, Payroll

# A control with more levels than this is absorbed, which changes no figure.
MOST_INDICATORS = 30
UNKNOWN = "(unknown)"


def read_payroll(
    spec: Specification, chunk: Chunk, *, logs: bool, by: Sequence[Key], variable: Key | None, bins: Any
) -> Payroll:
    """The response of `spec` is pay itself."""
    if not len(chunk):
        raise InputError("The data has no rows.")
    (response,), roles, notes = spec.response[0], spec.roles, list[str]()
    pay, weights = _pay(response, chunk), np.zeros(len(chunk))
    weighed = roles.weighing.usable_rows(chunk, ())
    weights[weighed] = 1.0 if roles.weights is None else roles.weights_of(chunk, weighed)
    left_out = np.select([np.isnan(pay), pay == 0, pay < 0, weights == 0], [0, 1, 2, 3], MISSING_CONTROL)
    if not len(paid := np.flatnonzero(left_out == MISSING_CONTROL)):
        raise InputError(f"No row has {response.name} above zero{' and a weight' * bool(roles.weights)}.")
    if not logs and re.search(r"(?i)(^|[^a-z])(log|ln)", response.name) and pay[paid].max() < 25:
        notes.append(f"{response.name} looks like a logarithm, but is taken as money. Give the pay, inside np.log().")
    attributes = _attributes(spec, chunk, bins)
    notes += [refusals_note(each.name, each.refusals) for each in attributes if each.refusals]
    data = learn(replace(spec, sensitive=[], absorbs=False), Memory(chunk.take(paid)))
    frame = data.read(data.source.whole("fair_gap"))
    left_out[paid[frame.kept]] = USED
    bonus = None if variable is None else _variable_pay(variable, chunk, notes)
    category, categories = _categories(by, chunk) if by else (None, [])
    for note in notes:
        warn(note)
    design, facts = data.design, {"Formula": spec.formula, "Pay": response.name}
    facts |= {"Absorbed": design.describe_absorbed(), "Categories": ", ".join(map(str, by))}
    facts |= {"Variable pay": str(variable or ""), "Weights": str(roles.weights or "")}
    facts["Clusters"] = " and ".join(map(str, roles.clusters))
    terms = [":".join(factor.name for factor in term) for term in spec.predictors]
    controls = _controls(design, frame, roles)
    return Payroll(
        index=chunk.index, pay=pay, logs=logs, left_out=left_out, weights=weights / weights.max(),
        attributes=attributes, codes={each.name: each.codes(chunk) for each in attributes}, variable=bonus,
        category=category, categories=categories, controls=controls, notes=(*data.notes, *notes),
        terms=_in_order([*controls.owners, *controls.absorbed], terms, len(spec.absorbed)),
        facts={label: text for label, text in facts.items() if text},
    )  # fmt: skip


def _in_order(names: list[str], terms: list[str], absorbed: int) -> list[str]:
    """As they were written. patsy may turn an interaction's factors round."""
    written = [sorted(term.split(":")) for term in (*terms[absorbed:], *terms[:absorbed])]
    places = {name: written.index(key) if (key := sorted(name.split(":"))) in written else len(terms) for name in names}
    return sorted(places, key=places.__getitem__)


def amounts(name: Key, column: Column) -> Array:
    """Money, with NaN where it is missing."""
    if column.kind != "number":
        if column.kind == "text":
            check_not_numbers(name, column.counts())
        raise InputError(f"{name!r} must hold amounts of money, but has values such as {listing(column.counts(), 3)}.")
    check_finite(name, column)
    return column.values.astype(float)


def _pay(response: ParsedFactor, chunk: Chunk) -> Array:
    """A salary over no hours counts as missing."""
    if response.expression is None:
        return amounts(str(response.column), chunk.columns[str(response.column)])
    pay, rows = np.full(len(chunk), np.nan), chunk.complete(response.variables)
    values = np.asarray(response.expression.run(chunk.take(rows)))
    if values.dtype.kind not in "iuf" or values.shape != pay[rows].shape:
        raise InputError(f"The pay, {response.name}, must be one number for each row.")
    pay[rows] = values
    return np.where(np.isfinite(pay), pay, np.nan)


def _variable_pay(name: Key, chunk: Chunk, notes: list[str]) -> Array:
    values = amounts(name, chunk.columns[name])
    if (values < 0).any():
        raise InputError(f"{name!r} is negative in the rows {listing(chunk.index[values < 0])}. Mend them, or put 0.")
    if blank := int(np.isnan(values).sum()):
        notes.append(f"{name!r} is blank for {blank:,} people, who count as getting none. If that is so, put 0.")
    return np.nan_to_num(values)


def _attributes(spec: Specification, chunk: Chunk, bins: Mapping[str, Any] | None) -> list[Attribute]:
    factors, names = [factor for term in spec.sensitive for factor in term], variables_of(spec.sensitive)
    if spec.probabilities:
        raise InputError(
            "A pay analysis plans raises for people, so it needs their recorded groups, and takes no Probabilities."
        )
    if any(factor.column is None for factor in factors):
        raise InputError(
            advice("A gap's sensitive attributes must be columns. Group a number with {}.", bins={"age": [40]})
        )
    if read := sorted(set(names).intersection(variables_of(spec.predictors))):
        raise InputError(
            f"A control reads {listing(read)}, so there would be no one gap to report. ",
            advice("For the gap in each job or site, use {}.", by=""),
        )
    columns = AuditColumns([], names, coded=[str(factor.column) for factor in factors if factor.coding])
    attributes = running.scan(Memory(chunk), columns, AuditOptions(bins=bins))[1]
    for attribute in (each for each in attributes if len(each.labels) < 2):
        raise InputError(f"The sensitive attribute {attribute.name!r} has only one value, {attribute.labels[0]!r}.")
    return attributes


def _categories(by: Sequence[Key], chunk: Chunk) -> tuple[Array, list[Label]]:
    """Only those that occur. Rows that lack one make a last category of their own."""
    parts = []
    for name in by:
        if not len(known := chunk.columns[name][~chunk.columns[name].missing()]):
            raise InputError(f"{name!r} is missing in every row.")
        parts.append(labelled(ColumnSummary.of(name, CODED, known)))
    grouping = Grouping(tuple(parts))
    present, codes = np.unique(grouping.codes({each.name: each.codes(chunk) for each in parts}), return_inverse=True)
    return codes, [grouping.label(code) if code < grouping.size else UNKNOWN for code in present.tolist()]


def _controls(design: Design, frame: ModelFrame, roles: Roles) -> Controls:
    """In the order of their names, so that the formula's order decides nothing where controls coincide."""
    absorbed, others = {}, []
    for at, subterm in enumerate(design.predictors.subterms):
        factor = design.factors[subterm.factors[0]]
        many = len(subterm.factors) == 1 and MOST_INDICATORS < len(factor.levels or ()) == len(subterm.names) + 1
        if many or at < len(design.absorbed):
            absorbed[factor.name] = frame.values[subterm.factors[0]]
        else:
            others.append(subterm)
    terms = Terms(tuple(sorted(others, key=lambda subterm: subterm.names)))
    coded, variables = {each.column for each in design.factors if each.levels is not None}, {}
    for name in design.reads(design.predictors.factors):
        column = frame.chunk.columns[name]
        number = column.kind == "number" and name not in coded
        variables[name] = column.values.astype(float) if number else column.clusters()[0]
    return Controls(
        columns=next(frame.blocks([terms], whole=True)).values, owners=design.owners(terms),
        absorbed=dict(sorted(absorbed.items())), variables=variables,
        clusters=[frame.chunk.columns[key].clusters()[0] for key in roles.clusters],
    )  # fmt: skip
