"""Several regressions in one table, ours and statsmodels'."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairstats.bounds.cod import Criterion
from fairstats.errors import InputError
from fairstats.regression.results.regression import RegressionResults
from fairstats.render.blocks import Notes, Table, decimals_for, fixed, number
from fairstats.render.summary import Summary

MOST_DECIMALS = 8
STARS = {0.001: "***", 0.01: "**", 0.05: "*"}
ORDER = (
    "Response",
    "Model",
    "Absorbed",
    "Rows",
    "R-squared",
    "Pseudo R-squared",
    "Log-likelihood",
    "AIC",
    "BIC",
    "Std. errors",
)


@dataclass(frozen=True)
class ModelColumn:
    """`coefficients` has the columns estimate, std_error and p_value. `bounds` has a limit and a value for each."""

    coefficients: pd.DataFrame
    facts: dict[str, Any]
    bounds: dict[str, tuple[str, str]]


def _ours(model: RegressionResults) -> ModelColumn:
    fit, design, bounds = model._fit, model._fit.predictor.design, {}
    for position in dict.fromkeys((each.position, each.attribute) for each in fit.bounds):
        records = [each for each in fit.bounds if (each.position, each.attribute) == position]
        worst = (min if records[0].measure.lower else max)(records, key=lambda each: each.value)
        on = worst.attribute or (design.sensitive_formula if isinstance(worst.measure, Criterion) else None)
        beyond = ", beyond legitimate factors" * (
            isinstance(worst.measure, Criterion) and bool(design.legitimate.names)
        )
        name = worst.measure.title + (f" on {on}" if on else "") + beyond
        while name in bounds:
            name += "'"
        bounds[name] = (f"{'>=' if worst.measure.lower else '<='} {worst.limit:g}", fixed(worst.value))
    inference = model._details.inference
    facts = {
        "Response": design.outcome.name,
        "Model": fit.family.title.removesuffix(" regression") + ", blind" * fit.predictor.blind,
        "Absorbed": " + ".join(design.factors[at].name for at in design.absorbed), "Rows": model.nobs,
        "R-squared" if fit.family.least_squares else "Pseudo R-squared": model.rsquared, "Log-likelihood": model.llf,
        "AIC": model.aic, "BIC": model.bic,
        "Std. errors": "" if inference.covariance is None else "cluster" if inference.clusters else inference.cov_type,
    }  # fmt: skip
    return ModelColumn(model.tidy().set_index("term"), facts, bounds)


def _theirs(model: Any) -> ModelColumn:
    own, params = model.model, np.asarray(model.params)
    names = list(getattr(model.params, "index", own.exog_names))
    if params.ndim == 2:
        names = [f"{label}:{name}" for label in list(own._ynames_map.values())[1:] for name in names]
    columns = {"estimate": params, "std_error": model.bse, "p_value": model.pvalues}
    table = pd.DataFrame({name: np.asarray(values).T.ravel() for name, values in columns.items()}, names)
    family = getattr(own, "family", None)
    pseudo = getattr(model, "prsquared", np.nan) if family is None else 1 - model.deviance / model.null_deviance
    facts = {
        "Response": own.endog_names, "Model": type(own if family is None else family).__name__,
        "Rows": int(getattr(model, "nobs", len(own.endog))), "R-squared": getattr(model, "rsquared", np.nan),
        "Pseudo R-squared": pseudo,
        "Log-likelihood": getattr(model, "llf", np.nan), "AIC": getattr(model, "aic", np.nan),
        "BIC": getattr(model, "bic" if family is None else "bic_llf", np.nan),
        "Std. errors": str(getattr(model, "cov_type", "")).replace("nonrobust", "classical"),
    }  # fmt: skip
    return ModelColumn(table.rename({"const": "Intercept"}), facts, {})


def column_of(name: str, model: Any) -> ModelColumn:
    if isinstance(model, RegressionResults):
        return _ours(model)
    if type(model).__module__.startswith("statsmodels.") and hasattr(model, "pvalues"):
        return _theirs(model)
    raise InputError(
        f"A table of models takes fitted regressions, ours or statsmodels', but {name} is a {type(model).__name__}."
    )


def _cells(column: ModelColumn, term: str, digits: int, stars: bool) -> tuple[str, str]:
    if term not in column.coefficients.index:
        return "", ""
    estimate, error, p = column.coefficients.loc[term, ["estimate", "std_error", "p_value"]].tolist()
    scale = error if error > 0 else abs(estimate)
    digits = min(max(digits, decimals_for(scale) - 1), max(digits, MOST_DECIMALS)) if scale > 0 else digits
    shown = partial(number if 0 < scale < 10.0**-MOST_DECIMALS else fixed, decimals=digits)
    marks = next((mark for level, mark in STARS.items() if stars and p < level), "")
    return "aliased" if np.isnan(estimate) else shown(estimate) + marks, "" if np.isnan(error) else f"({shown(error)})"


def side_by_side(columns: Mapping[str, ModelColumn], digits: int, stars: bool) -> Summary:
    every, rows = list(columns.values()), list[tuple[str, ...]]()
    for term in dict.fromkeys(term for each in every for term in each.coefficients.index):
        estimates, errors = zip(*(_cells(each, term, digits, stars) for each in every), strict=True)
        rows += [(str(term), *estimates), ("", *errors)]
    for name in dict.fromkeys(name for each in every for name in each.bounds):
        limits, values = zip(*(each.bounds.get(name, ("", "")) for each in every), strict=True)
        rows += [(f"Bound: {name}", *limits), (f"Achieved: {name}", *values)]
    for name in ORDER:
        figures, decimals = [each.facts.get(name, "") for each in every], digits if "R-squared" in name else 1
        cells = [
            "" if pd.isna(value) else fixed(value, decimals) if isinstance(value, float) else number(value)
            for value in figures
        ]
        rows += [(name, *cells)] * any(cells)
    frame = pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], list(columns))
    notes = ["Standard errors are in parentheses." + " * p < 0.05, ** p < 0.01, *** p < 0.001." * stars]
    notes += ["A bound's achieved value is on the training rows, for the worst group if it has groups."] * any(
        each.bounds for each in every
    )
    if len({(each.facts["Response"], each.facts["Rows"]) for each in every}) > 1:
        notes.append("The models differ in their response or their rows, so their likelihoods do not compare.")
    return Summary("Models", [Table("", frame), Notes(notes)])
