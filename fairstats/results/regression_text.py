"""A regression in words: its summary and its report."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairstats.audit import wording
from fairstats.audit.result import Audit, report_blocks
from fairstats.core.arrays import Array
from fairstats.files import PathLike
from fairstats.render import html, plots
from fairstats.render.blocks import Block, Facts, Notes, Table, fixed, number
from fairstats.render.summary import Summary
from fairstats.results import base
from fairstats.results.records import Baseline, Regression, RegressionDetails, Settings
from fairstats.results.subjects import response_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WITH, WITHOUT = "plain fit with the attributes", "plain fit without them"
_TITLES = {None: "Fair least squares", "binomial": "Fair logistic regression", "poisson": "Fair Poisson regression"}


def error_of(settings: Settings, deviance: Array | float) -> Array:
    """The RMSE, or a GLM's mean deviance."""
    return np.asarray(deviance) if settings.family else np.sqrt(deviance)


def error_label(settings: Settings) -> str:
    return "Mean deviance" if settings.family else "RMSE"


def cod_label(settings: Settings) -> str:
    return "Partial CoD given the response" if settings.odds else "CoD"


def _bounded(record: Regression) -> str:
    target = "linear predictor" if record.settings.family else "prediction"
    on = "sensitive columns" + " and their kernel features" * (record.map.design.sensitive.features is not None)
    if record.settings.odds:
        return f"partial R-squared of the {target} on the {on}, given the response (equalized odds)"
    return f"R-squared of the {target} on the {on} (CoD)"


def _plain(details: RegressionDetails) -> Baseline | None:
    return next((baseline for baseline in details.baselines if baseline.name == WITH), None)


def _solver(record: Regression) -> str:
    certificate, family = record.certificate, record.settings.family
    if certificate.case == "slack":
        proof = "the unconstrained fit meets the bound"
    elif certificate.case == "null space":
        proof = "closed form on the null space of the bound"
    else:
        proof = f"duality gap {certificate.gap:.0e}" if certificate.gap else "duality gap 0"
        proof += "" if certificate.rank_ratio is None else f", eigenvalue ratio {certificate.rank_ratio:.0e}"
    if family:
        return (
            f"{certificate.method}, {record.steps} reweighted steps; "
            f"{'' if certificate.case == 'slack' else 'local '}optimum: {proof}"
        )
    return f"{certificate.method}; certified global optimum: {proof}"


def _data_facts(record: Regression) -> list[tuple[str, str]]:
    design = record.map.design
    pairs = base.data_facts(design, record.census, record.roles, record.settings.kernel, "Formula")
    if design.outcome.levels is not None:
        pairs.insert(
            1, ("Response", "{} is 1 for {!r} and 0 for {!r}".format(design.outcome.name, *design.outcome.levels[::-1]))
        )
    return pairs


def _model_facts(record: Regression, details: RegressionDetails) -> list[tuple[str, str]]:
    settings, plain = record.settings, _plain(details)
    bound = f"{record.eps:g}"
    if settings.confidence is not None:
        bound += f" with {100 * settings.confidence:g}% confidence, by holding the training rows to {record.bound:.4g}"
    binds = "does not bind" if record.certificate.case == "slack" else "binds"
    unbounded = "a plain fit with the attributes has" if settings.blind else "unconstrained"
    achieved = f"{fixed(record.cod)} (the bound {binds}" + (f"; {unbounded} {fixed(plain.cod)})" if plain else ")")
    pairs = [
        ("Bounded", _bounded(record)),
        ("Bound (eps)", bound),
        ("Achieved" if settings.odds else "Achieved CoD", achieved),
    ]
    pairs += [("Marginal CoD", fixed(record.marginal_cod))] * settings.odds
    fit = fixed(1 - record.deviance / details.null_deviance)
    if plain is not None:
        peer = "the plain GLM" if settings.family else "OLS" if settings.kernel is None else "the unconstrained fit"
        fit += f" ({fixed((record.deviance - plain.deviance) / details.null_deviance)} given up against {peer})"
    if settings.family:
        pairs += [
            ("Deviance", f"{record.deviance * record.census.used:.2f} (log-likelihood {details.llf:.2f})"),
            ("Deviance R2", fit),
        ]
    else:
        pairs += [("R-squared", fit), ("RMSE", number(float(np.sqrt(record.deviance))))]
    pairs += [("Ridge", f"{settings.ridge:g}")] * bool(settings.ridge)
    pairs += [("Prediction", base.reads_statement(record.map)), ("Solver", _solver(record))]
    if settings.kernel is None and details.inference.covariance is not None:
        clusters = details.inference.clusters
        kind = (
            f"robust ({'HC0' if settings.family else 'HC1'})"
            if clusters is None
            else f"clustered by {str(record.roles.cluster).rstrip('=')} ({clusters:,} clusters)"
        )
        pairs.append(("Std. errors", kind + ", allowing for the bound" * (record.certificate.case != "slack")))
    return pairs


def _tables(record: Regression, coefficients: pd.DataFrame | None) -> list[Block]:
    correlations = pd.DataFrame({"correlation": record.correlations}, record.map.design.sensitive.names)
    target = "linear predictor" if record.settings.family else "prediction"
    tables: list[Block] = [] if coefficients is None else [Table("Coefficients", coefficients, {"z": 2, "P>|z|": 3})]
    return [*tables, Table(f"Correlation of each sensitive column with the {target}", correlations, {"correlation": 4})]


def _notes(record: Regression, details: RegressionDetails) -> list[str]:
    settings = record.settings
    lines = [line for line in (record.census.describe(), *record.notes) if line]
    if settings.kernel is None:
        inference = details.inference
        lines += [inference.reason] if inference.reason else []
        if inference.covariance is not None:
            lines += ["Standard errors describe the penalised estimate, and do not allow for its bias."] * bool(
                settings.ridge
            )
            lines += ["Standard errors take the tighter bound as fixed."] * (settings.confidence is not None)
            lines += ["With under 30 clusters, standard errors tend to be too small."] * (
                (inference.clusters or 30) < 30
            )
    lines += ["The bound leaves out the offset and exposure."] * bool(record.roles.offsets)
    if settings.confidence is not None:
        lines.append(
            "The confidence is approximate, and holds only for the population that the training rows came from."
        )
    elif record.eps < 1:
        lines.append("The bound holds on the training rows. New rows may exceed it: see confidence=.")
    return lines


def summary(record: Regression, details: RegressionDetails, coefficients: pd.DataFrame | None) -> Summary:
    notes = _notes(record, details)
    blocks = [Facts(_data_facts(record) + _model_facts(record, details)), *_tables(record, coefficients)]
    return Summary(_TITLES[record.settings.family], [*blocks, *([Notes(notes)] if notes else [])])


def plot_frontier(record: Regression, details: RegressionDetails, ax: Axes | None) -> Axes:
    settings, (cods, deviances) = record.settings, details.frontier.T
    curve = pd.DataFrame({cod_label(settings): cods, error_label(settings): error_of(settings, deviances)})
    marks = {each.name: (each.cod, float(error_of(settings, each.deviance))) for each in details.baselines}
    return plots.frontier(
        curve,
        {"this model": (record.cod, float(error_of(settings, record.deviance))), **marks},
        "best fit at each bound",
        ax,
    )


def _findings(record: Regression, details: RegressionDetails) -> list[str]:
    plain, measure = _plain(details), "deviance" if record.settings.family else "variance"
    given = "Among people with the same outcome, the" if record.settings.odds else "The"
    scores = "linear predictor" if record.settings.family else "predictions"
    lines = [
        f"The model predicts {response_label(record.map.design)}. {given} sensitive attributes explain "
        f"{record.cod:.1%} of the variance of its {scores} on the training rows; "
        f"the limit set was {100 * record.eps:g}%."
    ]
    accuracy = f"It accounts for {1 - record.deviance / details.null_deviance:.1%} of the outcome's {measure}"
    if plain is not None:
        accuracy += (
            f", against {1 - plain.deviance / details.null_deviance:.1%} for a plain fit that "
            "uses the attributes freely"
        )
    reads = (
        "It does not read the sensitive attributes when it predicts."
        if record.map.blind
        else "It reads the sensitive attributes when it predicts, so two people who differ only in them can get "
        "different predictions. Some laws on credit and hiring forbid that."
    )
    return [*lines, accuracy + ".", reads]


def report(
    path: PathLike,
    title: str | None,
    record: Regression,
    details: RegressionDetails,
    coefficients: pd.DataFrame | None,
    audit: Audit,
    residuals: Callable[[Axes], object] | None,
) -> Path:
    settings = record.settings
    model: list[Block] = [Facts(_model_facts(record, details)), *_tables(record, coefficients)]
    if residuals is not None:
        model.append(plots.picture("Residuals against predictions, on the audited rows.", residuals))
    fits = {
        "this model": (record.cod, record.deviance),
        **{each.name: (each.cod, each.deviance) for each in details.baselines},
    }
    compared = pd.DataFrame(
        [
            (cod, float(error_of(settings, deviance)), 1 - deviance / details.null_deviance)
            for cod, deviance in fits.values()
        ],
        list(fits),
        [cod_label(settings), error_label(settings), "R-squared"],
    )
    trade_off: list[Block] = [
        plots.picture(
            "The least error that each bound allows, on the training rows.",
            lambda ax: plot_frontier(record, details, ax),
        ),
        Table("On the training rows", compared, {cod_label(settings): 4, "R-squared": 4}),
    ]
    limits = [
        "The bound is on one linear statistic of all rows together. It does not limit any one group's gap, differences "
        "in spread, or how an individual is treated.",
        "Coefficients describe this model's predictions. They are not causal effects.",
    ]
    sections: html.Sections = {
        "Findings": [Notes([*_findings(record, details), *audit.findings])],
        "Data and formula": [Facts(_data_facts(record))],
        "The model": model,
        "The trade-off": trade_off,
        "The audit": report_blocks(audit),
        "Limits of the claim": [Notes([*_notes(record, details), *limits, *wording.LIMITS])],
    }
    return html.write_report(path, title or f"{_TITLES[settings.family]} of {record.map.design.outcome.name}", sections)
