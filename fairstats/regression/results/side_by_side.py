"""Several regressions in one table, ours and statsmodels'."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairstats.bounds.base import BoundStatus
from fairstats.bounds.cod import Criterion
from fairstats.errors import InputError
from fairstats.formula.design import Design
from fairstats.inference.sandwich import Inference
from fairstats.model.bounds_text import worst_status
from fairstats.regression.fit import RegressionFit
from fairstats.regression.results.regression import RegressionResults
from fairstats.render.blocks import Notes, Table, decimals_for, fixed, number
from fairstats.render.summary import Summary

MOST_DECIMALS = 8
STARS = {0.001: "***", 0.01: "**", 0.05: "*"}
SHARES = ("R-squared", "Pseudo R-squared")
# The rows below the coefficients and the bounds, in order.
FACTS = ("Response", "Model", "Absorbed", "Rows", *SHARES, "Log-likelihood", "AIC", "BIC", "Std. errors")

# A heading, and then a cell for each model.
Row = tuple[str, ...]


@dataclass(frozen=True)
class ModelColumn:
    """One model, as a table of several shows it.

    `coefficients` has the columns estimate, std_error and p_value. `bounds` has a limit and a value for each.
    """

    coefficients: pd.DataFrame
    facts: dict[str, Any]
    bounds: dict[str, tuple[str, str]]


def column_of(name: str, model: Any) -> ModelColumn:
    if isinstance(model, RegressionResults):
        return _fairstats_column(model)
    if type(model).__module__.startswith("statsmodels.") and hasattr(model, "pvalues"):
        return _statsmodels_column(model)
    raise InputError(
        f"A table of models takes fitted regressions, ours or statsmodels', but {name} is a {type(model).__name__}."
    )


def _fairstats_column(results: RegressionResults) -> ModelColumn:
    fit = results._fit
    design = fit.predictor.design
    kind = fit.family.title.removesuffix(" regression")
    facts = {
        "Response": design.outcome.name,
        "Model": f"{kind}, blind" if fit.predictor.blind else kind,
        "Absorbed": " + ".join(design.factors[position].name for position in design.absorbed),
        "Rows": results.nobs,
        results._goodness_of_fit.share_label: results.rsquared,
        "Log-likelihood": results.llf,
        "AIC": results.aic,
        "BIC": results.bic,
        "Std. errors": _kind_of_errors(results._details.inference),
    }
    return ModelColumn(results.tidy().set_index("term"), facts, _bounds(fit))


def _kind_of_errors(inference: Inference) -> str | None:
    if inference.covariance is None:
        return ""
    return "cluster" if inference.clusters else inference.cov_type


def _bounds(fit: RegressionFit) -> dict[str, tuple[str, str]]:
    """For each bound and attribute, the limit and the worst group's value."""
    by_bound: dict[tuple[int, str | None], list[BoundStatus]] = {}
    for status in fit.bounds:
        by_bound.setdefault((status.position, status.attribute), []).append(status)

    bounds = {}
    for statuses in by_bound.values():
        worst = worst_status(statuses)
        name = _bound_name(worst, fit.predictor.design)
        while name in bounds:
            name += "'"
        relation = ">=" if worst.measure.lower else "<="
        bounds[name] = (f"{relation} {worst.limit:g}", fixed(worst.value))
    return bounds


def _bound_name(status: BoundStatus, design: Design) -> str:
    title = status.measure.title
    if not isinstance(status.measure, Criterion):
        return f"{title} on {status.attribute}" if status.attribute else title
    name = f"{title} on {status.attribute or design.sensitive_formula}"
    return f"{name}, beyond legitimate factors" if design.legitimate.names else name


def _statsmodels_column(results: Any) -> ModelColumn:
    """Its classes of results differ in which figures they have."""
    model = results.model
    family = getattr(model, "family", None)
    if family is None:
        kind = type(model).__name__
        pseudo_r_squared = getattr(results, "prsquared", np.nan)
        bic = getattr(results, "bic", np.nan)
    else:
        kind = type(family).__name__
        pseudo_r_squared = 1 - results.deviance / results.null_deviance
        bic = getattr(results, "bic_llf", np.nan)  # a GLM's `bic` may be from the deviance
    facts = {
        "Response": model.endog_names,
        "Model": kind,
        "Rows": int(getattr(results, "nobs", len(model.endog))),
        "R-squared": getattr(results, "rsquared", np.nan),
        "Pseudo R-squared": pseudo_r_squared,
        "Log-likelihood": getattr(results, "llf", np.nan),
        "AIC": getattr(results, "aic", np.nan),
        "BIC": bic,
        "Std. errors": str(getattr(results, "cov_type", "")).replace("nonrobust", "classical"),
    }
    return ModelColumn(_statsmodels_coefficients(results), facts, {})


def _statsmodels_coefficients(results: Any) -> pd.DataFrame:
    """Under our names. A multinomial model has a column of them for each class, and those follow one another."""
    if np.ndim(results.params) == 2:
        names = [f"{label}:{term}" for label, term in results.model.data.cov_names]
    else:
        names = list(getattr(results.params, "index", results.model.exog_names))
    columns = {"estimate": results.params, "std_error": results.bse, "p_value": results.pvalues}
    table = pd.DataFrame({name: np.asarray(values).T.ravel() for name, values in columns.items()}, names)
    return table.rename({"const": "Intercept"})


def side_by_side(columns: Mapping[str, ModelColumn], digits: int, stars: bool) -> Summary:
    models = list(columns.values())
    rows = [*_coefficient_rows(models, digits, stars), *_bound_rows(models), *_fact_rows(models, digits)]
    frame = pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], list(columns))
    return Summary("Models", [Table("", frame), Notes(_notes(models, stars))])


def _coefficient_rows(models: Sequence[ModelColumn], digits: int, stars: bool) -> list[Row]:
    rows: list[Row] = []
    for term in dict.fromkeys(term for model in models for term in model.coefficients.index):
        estimates, errors = zip(*(_cells(model, term, digits, stars) for model in models), strict=True)
        rows += [(str(term), *estimates), ("", *errors)]
    return rows


def _cells(model: ModelColumn, term: str, digits: int, stars: bool) -> tuple[str, str]:
    """A coefficient, and its standard error."""
    if term not in model.coefficients.index:
        return "", ""
    estimate, error, p_value = model.coefficients.loc[term, ["estimate", "std_error", "p_value"]].tolist()
    scale = error if error > 0 else abs(estimate)
    marks = _stars(p_value) if stars else ""
    estimate_cell = "aliased" if np.isnan(estimate) else _rounded(estimate, scale, digits) + marks
    error_cell = "" if np.isnan(error) else f"({_rounded(error, scale, digits)})"
    return estimate_cell, error_cell


def _rounded(value: float, scale: float, digits: int) -> str:
    """To `digits` decimals, or to more if `scale` would show under two digits."""
    if not scale > 0:
        return fixed(value, decimals=digits)
    decimals = max(digits, min(decimals_for(scale) - 1, MOST_DECIMALS))
    if scale < 10.0**-MOST_DECIMALS:
        return number(value, decimals=decimals)
    return fixed(value, decimals=decimals)


def _stars(p_value: float) -> str:
    return next((marks for level, marks in STARS.items() if p_value < level), "")


def _bound_rows(models: Sequence[ModelColumn]) -> list[Row]:
    rows: list[Row] = []
    for name in dict.fromkeys(name for model in models for name in model.bounds):
        limits, values = zip(*(model.bounds.get(name, ("", "")) for model in models), strict=True)
        rows += [(f"Bound: {name}", *limits), (f"Achieved: {name}", *values)]
    return rows


def _fact_rows(models: Sequence[ModelColumn], digits: int) -> list[Row]:
    rows: list[Row] = []
    for name in FACTS:
        decimals = digits if name in SHARES else 1
        cells = [_fact_cell(model.facts.get(name, ""), decimals) for model in models]
        if any(cells):
            rows.append((name, *cells))
    return rows


def _fact_cell(value: Any, decimals: int) -> str:
    if pd.isna(value):
        return ""
    return fixed(value, decimals) if isinstance(value, float) else number(value)


def _notes(models: Sequence[ModelColumn], stars: bool) -> list[str]:
    legend = "Standard errors are in parentheses."
    if stars:
        legend += " * p < 0.05, ** p < 0.01, *** p < 0.001."
    notes = [legend]
    if any(model.bounds for model in models):
        notes.append("A bound's achieved value is on the training rows, for the worst group if it has groups.")
    if len({(model.facts["Response"], model.facts["Rows"]) for model in models}) > 1:
        notes.append("The models differ in their response or their rows, so their likelihoods do not compare.")
    return notes
