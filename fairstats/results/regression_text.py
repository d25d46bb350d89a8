"""A regression in words: its summary and its report."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairstats.audit import wording
from fairstats.audit.model_data import response_label
from fairstats.audit.result import Audit, report_blocks
from fairstats.constraints.base import Bound
from fairstats.estimators.fits import Baseline, RegressionFit
from fairstats.files import PathLike
from fairstats.render import html, plots
from fairstats.render.blocks import Block, Facts, Notes, Table, fixed, number
from fairstats.render.summary import Summary
from fairstats.results import base
from fairstats.results.base import AnyRegressionDetails as Details

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FEW_UNITS = (
    "A coefficient with a finite df rests on few rows or clusters, so its standard error is unsteady and may be too "
    "small. Its p-value and interval allow for both, by the t distribution with those degrees of freedom."
)


def _plain(details: Details) -> Baseline | None:
    return next((baseline for baseline in details.baselines if not baseline.predictor.blind), None)


def _solver(fit: RegressionFit) -> str:
    certificate = fit.certificate
    if certificate.case == "slack":
        proof = "the unconstrained fit meets the bound"
    elif certificate.case == "null space":
        proof = "closed form on the null space of the bound"
    else:
        proof = f"duality gap {certificate.gap:.0e}" if certificate.gap else "duality gap 0"
        proof += "" if certificate.rank_ratio is None else f", eigenvalue ratio {certificate.rank_ratio:.0e}"
    if fit.steps:
        optimum = "optimum" if certificate.case == "slack" else "local optimum"
        return f"{certificate.method}, {fit.steps} reweighted steps; {optimum}: {proof}"
    return f"{certificate.method}; certified global optimum: {proof}"


def _data_facts(fit: RegressionFit) -> list[tuple[str, str]]:
    design = fit.predictor.design
    pairs = base.data_facts(design, fit.counts, fit.roles, fit.kernel)
    if design.outcome.levels is not None:
        zero, one = design.outcome.levels
        pairs.insert(1, ("Response", f"{design.outcome.name} is 1 for {one!r} and 0 for {zero!r}"))
    return pairs


def _bound_facts(fit: RegressionFit, bound: Bound, plain: Baseline | None) -> list[tuple[str, str]]:
    on = "sensitive columns" + (" and their kernel features" if fit.predictor.design.sensitive.features else "")
    limit, held = f"{bound.limit:g}", bound.training_limit
    if fit.confidence is not None:
        limit += f" with {100 * fit.confidence:g}% confidence, by holding the training rows to {held:.4g}"
    binds = "does not bind" if fit.certificate.case == "slack" else "binds"
    unbounded = "a plain fit with the attributes has" if fit.predictor.blind else "unconstrained"
    achieved = f"{fixed(bound.value)} (the bound {binds}" + (f"; {unbounded} {fixed(plain.cod)})" if plain else ")")
    pairs = [("Bounded", bound.constraint.describe(fit.family.score_name, on)), ("Bound (eps)", limit)]
    if bound.constraint.among is None:
        return [*pairs, ("Achieved CoD", achieved)]
    return [*pairs, ("Achieved", achieved), ("Marginal CoD", fixed(fit.marginal_cod))]


def _model_facts(fit: RegressionFit, details: Details) -> list[tuple[str, str]]:
    plain, squares = _plain(details), fit.family.least_squares
    pairs = [pair for bound in fit.bounds for pair in _bound_facts(fit, bound, plain)]
    if fit.cod_with_offset is not None:
        pairs.append(("With the offset", f"{fixed(fit.cod_with_offset)}, which is not bounded"))
    share = fixed(1 - fit.deviance / details.null_deviance)
    if plain is not None:
        peer = "the plain GLM" if not squares else "OLS" if fit.kernel is None else "the unconstrained fit"
        share += f" ({fixed((fit.deviance - plain.deviance) / details.null_deviance)} given up against {peer})"
    if squares:
        pairs += [("R-squared", share), ("RMSE", number(fit.family.error(fit.deviance)))]
    else:
        llf = "" if np.isnan(details.llf) else f" (log-likelihood {details.llf:.2f})"
        pairs += [("Deviance", f"{fit.deviance * fit.counts.used:.2f}{llf}"), ("Deviance R2", share)]
    if fit.ridge:
        pairs.append(("Ridge", f"{fit.ridge:g}"))
    pairs += [("Prediction", base.reads_statement(fit.predictor)), ("Solver", _solver(fit))]
    if details.inference.covariance is not None:
        kind = details.inference.cov_type
        kind = "classical" if kind == "classical" else f"robust ({kind})"
        if details.inference.clusters is not None:
            kind = f"clustered by {fit.roles.cluster} ({details.inference.clusters:,} clusters)"
        pairs.append(("Std. errors", kind if fit.certificate.case == "slack" else f"{kind}, allowing for the bound"))
    return pairs


def _tables(fit: RegressionFit, coefficients: pd.DataFrame | None) -> list[Block]:
    correlations = pd.DataFrame({"correlation": fit.correlations}, fit.predictor.design.sensitive.names)
    caption = f"Correlation of each sensitive column with the {fit.family.score_name}"
    tables: list[Block] = (
        [] if coefficients is None else [Table("Coefficients", coefficients, {"z": 2, "P>|z|": 3, "df": 1})]
    )
    return [*tables, Table(caption, correlations, {"correlation": 4})]


def _notes(fit: RegressionFit, details: Details) -> list[str]:
    inference, tightened = details.inference, fit.confidence is not None
    errors = inference.covariance is not None
    cautions = {
        "Standard errors describe the penalised estimate, and do not allow for its bias.": errors and fit.ridge,
        "Standard errors take the tighter bound as fixed.": errors and tightened,
        "With under 30 clusters, standard errors tend to be too small.": errors and (inference.clusters or 30) < 30,
        FEW_UNITS: inference.df is not None and inference.cov_type != "classical" and np.isfinite(inference.df).any(),
        "Classical errors take the weights for precisions.": inference.cov_type == "classical" and fit.roles.weights,
        "The bound leaves out the offset and exposure.": fit.roles.offsets.names,
        "The confidence is approximate, and holds only for the population that the training rows came from.": tightened,
        "The bound holds on the training rows. New rows may exceed it: see confidence=.": (
            not tightened and fit.bounds[0].limit < 1
        ),
    }
    lines = fit.counts.describe(), *fit.notes, inference.reason if fit.predictor.has_params else None
    return [*filter(None, lines), *(line for line, applies in cautions.items() if applies)]


def summary(fit: RegressionFit, details: Details, coefficients: pd.DataFrame | None) -> Summary:
    notes = _notes(fit, details)
    blocks = [Facts(_data_facts(fit) + _model_facts(fit, details)), *_tables(fit, coefficients)]
    return Summary(f"Fair {fit.family.title}", [*blocks, *([Notes(notes)] if notes else [])])


def _compared(fit: RegressionFit, details: Details) -> pd.DataFrame:
    """This model and the plain ones, on the training rows."""
    fits = {"this model": (fit.bounds[0].value, fit.deviance)}
    fits |= {each.name: (each.cod, each.deviance) for each in details.baselines}
    rows = [(cod, fit.family.error(deviance), 1 - deviance / details.null_deviance) for cod, deviance in fits.values()]
    return pd.DataFrame(rows, list(fits), [fit.bounds[0].constraint.label, fit.family.error_label, "R-squared"])


def plot_frontier(fit: RegressionFit, details: Details, ax: Axes | None) -> Axes:
    compared, (cods, deviances) = _compared(fit, details).iloc[:, :2], details.frontier.T
    curve = pd.DataFrame(np.c_[cods, fit.family.error(deviances)], columns=compared.columns)
    return plots.frontier(curve, {name: tuple(row) for name, row in compared.iterrows()}, "best fit at each bound", ax)


def _findings(fit: RegressionFit, details: Details) -> list[str]:
    plain, bound = _plain(details), fit.bounds[0]
    measure, scores = ("variance", "predictions") if fit.family.least_squares else ("deviance", "linear predictor")
    given = f"Among {bound.constraint.among}, the" if bound.constraint.among else "The"
    lines = [
        f"The model predicts {response_label(fit.predictor.design)}. {given} sensitive attributes explain "
        f"{bound.value:.1%} of the variance of its {scores} on the training rows; "
        f"the limit set was {100 * bound.limit:g}%."
    ]
    if fit.cod_with_offset is not None:
        lines.append(f"With the offset, which the limit leaves out, they explain {fit.cod_with_offset:.1%}.")
    accuracy = f"It accounts for {1 - fit.deviance / details.null_deviance:.1%} of the outcome's {measure}"
    if plain is not None:
        freely = 1 - plain.deviance / details.null_deviance
        accuracy += f", against {freely:.1%} for a plain fit that uses the attributes freely"
    reads = (
        "It does not read the sensitive attributes when it predicts."
        if fit.predictor.blind
        else "It reads the sensitive attributes when it predicts, so two people who differ only in them can get "
        "different predictions. Some laws on credit and hiring forbid that."
    )
    return [*lines, accuracy + ".", reads]


def report(
    path: PathLike,
    title: str | None,
    fit: RegressionFit,
    details: Details,
    coefficients: pd.DataFrame | None,
    audit: Audit,
    residuals: Callable[[Axes], object] | None,
) -> Path:
    model: list[Block] = [Facts(_model_facts(fit, details)), *_tables(fit, coefficients)]
    if residuals is not None:
        model.append(plots.picture("Residuals against predictions, on the audited rows.", residuals))
    compared = _compared(fit, details)
    caption = "The least error that each bound allows, on the training rows."
    frontier = plots.picture(caption, partial(plot_frontier, fit, details))
    limits = [
        "The bound is on one linear statistic of all rows together. It does not limit any one group's gap, differences "
        "in spread, or how an individual is treated.",
        "Coefficients describe this model's predictions. They are not causal effects.",
    ]
    unsaid = [note for note in _notes(fit, details) if note not in audit.findings]
    sections: html.Sections = {
        "Findings": [Notes([*_findings(fit, details), *audit.findings])],
        "Data and formula": [Facts(_data_facts(fit))],
        "The model": model,
        "The trade-off": [frontier, Table("On the training rows", compared, {compared.columns[0]: 4, "R-squared": 4})],
        "The audit": report_blocks(audit),
        "Limits of the claim": [Notes([*unsaid, *limits, *wording.LIMITS])],
    }
    return html.write_report(path, title or f"Fair {fit.family.title} of {fit.predictor.design.outcome.name}", sections)
