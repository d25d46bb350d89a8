"""Several regressions in one table."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairstats.errors import unknown_name
from fairstats.regression.results.tables.columns import ModelColumn
from fairstats.render.blocks import Notes, Table, decimals_for, number
from fairstats.render.summary import Summary

LEAST_DECIMALS = 3
MOST_DECIMALS = 8
STARS = {0.001: "***", 0.01: "**", 0.05: "*"}
SHARES = ("R-squared", "Pseudo R-squared")
# The rows below the coefficients and the bounds, in order.
FACTS = ("Response", "Model", "Absorbed", "Rows", *SHARES, "Log-likelihood", "AIC", "BIC", "Std. errors")

# A heading, and then a cell for each model.
Row = tuple[str, ...]


@dataclass(frozen=True)
class TableLayout:
    """As `model_table` takes them. `rename` and `omit` name coefficients, or whole terms."""

    digits: int | None
    stars: bool
    intervals: bool
    rename: Mapping[str, str]
    omit: Collection[str]


def side_by_side(columns: Mapping[str, ModelColumn], layout: TableLayout) -> Summary:
    models = list(columns.values())
    term_of = {str(name): model.terms.get(name, str(name)) for model in models for name in model.coefficients.index}
    known = dict.fromkeys([*term_of, *term_of.values()])
    for name in (*layout.rename, *layout.omit):
        if name not in known:
            raise unknown_name("a term or a coefficient of these models", name, known)
    shown = [name for name, term in term_of.items() if name not in layout.omit and term not in layout.omit]
    digits = _decimals(models, shown) if layout.digits is None else layout.digits

    rows: list[Row] = []
    for name in shown:
        estimates, errors = zip(*(_cells(model, name, digits, layout) for model in models), strict=True)
        rows += [(_label(name, term_of[name], layout.rename), *estimates), ("", *errors)]
    rows += [*_bound_rows(models), *_fact_rows(models)]
    frame = pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], list(columns))
    return Summary("Models", [Table("", frame), Notes(_notes(models, layout))])


def _label(name: str, term: str, rename: Mapping[str, str]) -> str:
    """Under a term's new name, union[T.yes] is "Union: yes"."""
    if name in rename or term not in rename:
        return rename.get(name, name)
    levels = [part.partition("]")[0].removeprefix("T.") for part in name.split("[")[1:]]
    return f"{rename[term]}: {', '.join(levels)}" if levels else rename[term]


def _decimals(models: Sequence[ModelColumn], shown: Sequence[str]) -> int:
    """Enough for the least standard error to show two digits."""
    tables = [model.coefficients[model.coefficients.index.isin(shown)] for model in models]
    scales = np.concatenate([table["std_error"].fillna(table["estimate"].abs()) for table in tables])
    least = np.min(scales[scales > 10.0**-MOST_DECIMALS], initial=1.0)
    return int(np.clip(decimals_for(least) - 1, LEAST_DECIMALS, MOST_DECIMALS))


def _figure(value: float, decimals: int) -> str:
    """The one form of every number in the table. Adding zero takes the sign from -0.0."""
    return f"{round(value, decimals) + 0.0:,.{decimals}f}"


def _cells(model: ModelColumn, name: str, digits: int, layout: TableLayout) -> tuple[str, str]:
    """A coefficient, and its standard error or its interval."""
    if name not in model.coefficients.index:
        return "", ""
    row = model.coefficients.loc[name]
    if np.isnan(row["estimate"]):
        return "aliased", ""
    estimate = _figure(row["estimate"], digits) + (_stars(row["p_value"]) if layout.stars else "")
    if np.isnan(row["std_error"]):
        return estimate, ""
    if layout.intervals:
        return estimate, f"[{_figure(row['conf_low'], digits)}, {_figure(row['conf_high'], digits)}]"
    return estimate, f"({_figure(row['std_error'], digits)})"


def _stars(p_value: float) -> str:
    return next((marks for level, marks in STARS.items() if p_value < level), "")


def _bound_rows(models: Sequence[ModelColumn]) -> list[Row]:
    rows: list[Row] = []
    for name in dict.fromkeys(name for model in models for name in model.bounds):
        limits, values = zip(*(model.bounds.get(name, ("", "")) for model in models), strict=True)
        rows += [(f"Bound: {name}", *limits), (f"Achieved: {name}", *values)]
    return rows


def _fact_rows(models: Sequence[ModelColumn]) -> list[Row]:
    rows: list[Row] = []
    for name in FACTS:
        decimals = LEAST_DECIMALS if name in SHARES else 1
        cells = [_fact_cell(model.facts.get(name, ""), decimals) for model in models]
        if any(cells):
            rows.append((name, *cells))
    return rows


def _fact_cell(value: Any, decimals: int) -> str:
    if pd.isna(value):
        return ""
    return _figure(value, decimals) if isinstance(value, float) else number(value)


def _notes(models: Sequence[ModelColumn], layout: TableLayout) -> list[str]:
    legend = "95% intervals are in brackets." if layout.intervals else "Standard errors are in parentheses."
    if layout.stars:
        legend += " * p < 0.05, ** p < 0.01, *** p < 0.001."
    notes = [legend]
    if layout.omit:
        notes.append(f"Not shown: {', '.join(layout.rename.get(name, name) for name in layout.omit)}.")
    if any(model.bounds for model in models):
        notes.append("A bound's achieved value is on the training rows, for the worst group if it has groups.")
    if len({(model.facts["Response"], model.facts["Rows"]) for model in models}) > 1:
        notes.append("The models differ in their response or their rows, so their likelihoods do not compare.")
    elif len({model.weighted for model in models}) > 1:
        notes.append("Only some of the models have weights, so their likelihoods do not compare.")
    if any(model.rescaled for model in models):
        notes.append(
            "Likelihoods, AIC and BIC take weights as sampling weights with a mean of 1, so they differ from those "
            "that statsmodels prints."
        )
    return notes
