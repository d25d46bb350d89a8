"""What a table of several regressions needs of each, ours or statsmodels'."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairstats.bounds.base import BoundStatus
from fairstats.bounds.cod import Criterion
from fairstats.core.arrays import Array
from fairstats.errors import InputError
from fairstats.formula.design import Design
from fairstats.inference.sandwich import Inference
from fairstats.model.bounds_text import worst_status
from fairstats.regression.fit import RegressionFit
from fairstats.regression.results.regression import RegressionResults
from fairstats.render.blocks import fixed


@dataclass(frozen=True)
class ModelColumn:
    """One model, as a table of several shows it.

    `coefficients` has the columns estimate, std_error, p_value, conf_low and conf_high, and `terms` has the term
    that each belongs to. `bounds` has a limit and a value for each.
    `weighted` says that its rows have weights, other than counts, and `rescaled` that its likelihood is therefore not
    the one that its own results give.
    """

    coefficients: pd.DataFrame
    terms: dict[str, str]
    facts: dict[str, Any]
    bounds: dict[str, tuple[str, str]]
    weighted: bool = False
    rescaled: bool = False


def column_of(name: str, model: Any) -> ModelColumn:
    if isinstance(model, RegressionResults):
        return _fairstats_column(model)
    if type(model).__module__.startswith("statsmodels.") and _figure(model, "pvalues", None) is not None:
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
    terms = {
        name: owner for part in fit.predictor.terms for name, owner in zip(part.names, design.owners(part), strict=True)
    }
    return ModelColumn(results.tidy().set_index("term"), terms, facts, _bounds(fit), fit.roles.weights is not None)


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


def _figure(results: Any, name: str, default: Any = np.nan) -> Any:
    """statsmodels' classes of results differ in which figures they have, and in how they decline the others."""
    try:
        return getattr(results, name)
    except (AttributeError, NotImplementedError, ValueError):
        return default


def _statsmodels_column(results: Any) -> ModelColumn:
    model = results.model
    family = getattr(model, "family", None)
    if family is None:
        kind = type(model).__name__
        pseudo_r_squared = _figure(results, "prsquared")
        bic = _figure(results, "bic")
    else:
        kind = type(family).__name__
        pseudo_r_squared = 1 - _figure(results, "deviance") / _figure(results, "null_deviance")
        bic = _figure(results, "bic_llf")  # a GLM's `bic` may be from the deviance
    facts = {
        "Response": _statsmodels_response(model),
        "Model": kind,
        "Rows": int(_figure(results, "nobs", len(model.endog))),
        "R-squared": _figure(results, "rsquared"),
        "Pseudo R-squared": pseudo_r_squared,
        "Log-likelihood": _figure(results, "llf"),
        "AIC": _figure(results, "aic"),
        "BIC": bic,
        "Std. errors": str(_figure(results, "cov_type", "")).replace("nonrobust", "classical"),
    }
    counts, weights = _counts_and_weights(model)
    weighted = bool((weights != 1).any())
    if weighted or (counts != 1).any():
        facts["Rows"] = int(counts @ (weights > 0))
    if weighted:
        facts |= _rescaled_likelihood(results, counts, weights)
    coefficients = _statsmodels_coefficients(results)
    terms = {str(name): re.sub(r"\[[^]]*\](?=:|$)", "", str(name)) for name in coefficients.index}
    return ModelColumn(coefficients, terms, facts, {}, weighted, rescaled=weighted)


def _statsmodels_response(model: Any) -> str:
    """Successes and failures are named as our formulas name them."""
    names = model.endog_names
    if not isinstance(names, list):
        return str(names)
    listed = ", ".join(map(str, names))
    return f"cbind({listed})" if hasattr(model, "family") and len(names) == 2 else listed


def _counts_and_weights(model: Any) -> tuple[Array, Array]:
    """Of least squares or a GLM, in the sense of our `counts` and `weights`. Frequencies with fractions are weights."""
    from statsmodels.genmod.generalized_linear_model import GLM
    from statsmodels.regression.linear_model import WLS

    ones = np.ones(len(model.endog))
    if isinstance(model, WLS):
        return ones, ones * model.weights
    if type(model) is not GLM:
        return ones, ones
    if (model.freq_weights % 1).any():
        return ones, model.freq_weights * model.var_weights
    return model.freq_weights, model.var_weights


def _rescaled_likelihood(results: Any, counts: Array, weights: Array) -> dict[str, float]:
    """The log-likelihood, AIC and BIC as ours are defined: each row's share counts by its weight, at a mean of 1.

    statsmodels takes a weight for a precision, or leaves it unscaled, and so has other figures for the same fit.
    """
    from statsmodels.genmod import families

    model = results.model
    family = getattr(model, "family", families.Gaussian())
    rows = counts @ (weights > 0)
    shares = counts * weights * rows / (counts @ weights)
    means = np.asarray(results.fittedvalues)
    n_parameters = np.linalg.matrix_rank(model.exog)
    pearson = shares @ ((model.endog - means) ** 2 / family.variance(means))
    if isinstance(family, families.Binomial | families.Poisson | families.NegativeBinomial):
        scale = 1.0
    else:
        scale = pearson / (rows if isinstance(family, families.Gaussian) else rows - n_parameters)
    llf = float(shares @ family.loglike_obs(model.endog, means, scale=scale))
    return {"Log-likelihood": llf, "AIC": 2 * n_parameters - 2 * llf, "BIC": np.log(rows) * n_parameters - 2 * llf}


def _statsmodels_coefficients(results: Any) -> pd.DataFrame:
    """Under our names. A multinomial model has a column of them for each class, and those follow one another."""
    if np.ndim(results.params) == 2:
        names = [f"{label}:{term}" for label, term in results.model.data.cov_names]
    else:
        names = list(getattr(results.params, "index", results.model.exog_names))
    columns = {"estimate": results.params, "std_error": results.bse, "p_value": results.pvalues}
    table = pd.DataFrame({name: np.asarray(values).T.ravel() for name, values in columns.items()}, names)
    table[["conf_low", "conf_high"]] = np.asarray(results.conf_int()).reshape(-1, 2)
    return table.rename({"const": "Intercept"})
