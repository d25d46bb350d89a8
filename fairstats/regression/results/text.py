"""A regression in words: its summary and its report."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from fairstats.audit.results import Audit, more_findings, opening, report_blocks
from fairstats.audit.tables import PLAIN
from fairstats.audit.text import wording
from fairstats.bounds.base import BoundStatus
from fairstats.bounds.cod import Criterion
from fairstats.errors import listing
from fairstats.files import PathLike
from fairstats.inference.sandwich import clustered_by
from fairstats.model import bounds_text
from fairstats.model.auditing.rows import logged, response_label
from fairstats.model.fit import Baseline
from fairstats.model.text import auc_finding, fit_facts, reads_finding, reads_statement
from fairstats.predictors.linear import LinearPredictor
from fairstats.regression.details import AnyRegressionDetails as Details
from fairstats.regression.fit import RegressionFit
from fairstats.render import html, plots
from fairstats.render.blocks import Block, Facts, Notes, Table, denoised, fixed, number, percent, to_show_gap
from fairstats.render.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NOT_NEEDED = "No bound was needed: this is the plain fit, of the formula as it was typed."
FEW_UNITS = (
    "A coefficient with a finite df rests on few rows or clusters, so its standard error is unsteady and may be too "
    "small. Its p-value and interval allow for both, by the t distribution with those degrees of freedom."
)


def _peer(details: Details) -> Baseline | None:
    """The plain fit. Where the formula has none, it is the fit with the attributes added."""
    return next(iter(details.baselines), None)


def _small(share: float) -> str:
    """Below a billionth it is the arithmetic's own rounding."""
    return f"{share:.0e}" if abs(share) >= 1e-9 else "0"


def _solver(fit: RegressionFit) -> str:
    certificate = fit.certificate
    if np.isnan(certificate.gap):
        return f"sequential quadratic programming, {fit.steps} steps; local optimum"
    if certificate.case == "slack":
        proof = f"the {'plain' if fit.is_plain else 'unconstrained'} fit meets the bound" + (
            "" if bounds_text.is_single(fit) else "s"
        )
    elif certificate.case == "null space":
        proof = "closed form on the null space of the bound"
    else:
        proof = f"duality gap {_small(certificate.gap)}"
        proof += "" if certificate.rank_ratio is None else f", eigenvalue ratio {_small(certificate.rank_ratio)}"
    if fit.steps:
        optimum = "optimum" if certificate.is_global else "local optimum"
        return f"{certificate.method}, {fit.steps} reweighted steps; {optimum}: {proof}"
    return f"{certificate.method}; " + (
        f"certified global optimum: {proof}" if certificate.is_global else "local optimum"
    )


def _whether_needed(fit: RegressionFit, plain: Baseline | None) -> str:
    if fit.is_plain:
        return "the bound was not needed, so this is the plain fit"
    binds = "the bound does not bind" if fit.certificate.case == "slack" else "the bound binds"
    return f"{binds}; the {plain.name} has {fixed(plain.value)}" if plain else binds


def _bound_facts(fit: RegressionFit, plain: Baseline | None) -> list[tuple[str, str]]:
    design, bound = fit.predictor.design, fit.bounds[0]
    on = "sensitive columns" + (" and their kernel features" if design.sensitive.features else "")
    on += " beyond the legitimate ones" if design.legitimate.names else ""
    if not bounds_text.is_single(fit):
        needed = [("Bounds", "not needed, so this is the plain fit")] if fit.is_plain else []
        return [*bounds_text.facts(fit, on), *needed]
    assert isinstance(bound.measure, Criterion)
    limit, held = f"{bound.limit:g}", bound.training_limit
    if fit.confidence is not None:
        limit += f" with {100 * fit.confidence:g}% confidence, by holding the training rows to {held:.4g}"
    achieved = f"{fixed(bound.value)} ({_whether_needed(fit, plain)})"
    pairs = [("Bounded", bound.measure.describe(fit.family.score_name, on)), ("Bound (eps)", limit)]
    if bound.measure.among is None and bound.measure.form is None and not design.legitimate.names:
        return [*pairs, ("Achieved CoD", achieved)]
    return [*pairs, ("Achieved", achieved), ("Marginal CoD", fixed(fit.marginal_cod))]


def criteria(fit: RegressionFit, details: Details) -> tuple[float, float]:
    """AIC and BIC. A ridge leaves the number of parameters no meaning."""
    loss = np.nan if fit.ridge else -2 * details.llf
    return loss + 2 * fit.rank, loss + float(np.log(getattr(fit.family, "events", fit.counts.used))) * fit.rank


def _model_facts(fit: RegressionFit, details: Details) -> list[tuple[str, str]]:
    plain, squares = _peer(details), fit.family.least_squares
    pairs = _bound_facts(fit, plain)
    plain = None if fit.is_plain else plain
    if rule := bounds_text.decision(fit):
        pairs.append(("Decision", rule))
    if not fit.is_plain:
        pairs += bounds_text.kept_signs(fit.signs)
    if fit.cod_with_offset is not None and isinstance(fit.bounds[0].measure, Criterion):
        pairs.append(("With the offset", f"{fixed(fit.cod_with_offset)}, which is not bounded"))
    share = fixed(1 - fit.deviance / details.null_deviance)
    if plain is not None:
        share += f" ({fixed(1 - plain.deviance / details.null_deviance)} for the {plain.name})"
    if squares:
        pairs += [
            ("R-squared", share),
            ("RMSE", number(denoised(fit.family.error(fit.deviance), np.sqrt(details.null_deviance)))),
        ]
    else:
        llf = "" if np.isnan(details.llf) else f" (log-likelihood {details.llf:.2f})"
        pairs += [("Deviance", f"{fit.deviance * fit.counts.used * fit.extent:.2f}{llf}"), ("Deviance R2", share)]
        pairs += fit.family.facts() + [("Dispersion", f"{details.dispersion:.4g}")] * fit.family.dispersed
    if np.isfinite((found := criteria(fit, details))[0]):
        pairs.append(("AIC, BIC", f"{found[0]:.1f}, {found[1]:.1f}, counting {fit.rank:,} parameters"))
    if details.auc is not None:
        pairs.append(
            ("AUC", fixed(details.auc) + (f" ({fixed(plain.auc)} for the {plain.name})" if plain and plain.auc else ""))
        )
    if fit.ridge:
        pairs.append(("Ridge", f"{fit.ridge:g}"))
    pairs += [("Prediction", reads_statement(fit.predictor)), ("Solver", _solver(fit))]
    if details.inference.covariance is not None:
        kind = details.inference.cov_type
        kind = kind if kind in ("classical", "bootstrap") else f"robust ({kind})"
        if details.inference.clusters is not None:
            kind = "bootstrap, " * (kind == "bootstrap") + clustered_by(fit.roles, details.inference.clusters)
        pairs.append(("Std. errors", kind if fit.certificate.case == "slack" else f"{kind}, allowing for the bound"))
    return pairs


def thresholds(fit: RegressionFit) -> pd.Series:
    """An ordinal model's, for the score without its intercept."""
    linear, levels = cast(LinearPredictor, fit.predictor), fit.predictor.design.outcome.levels or ()
    values = np.r_[0.0, fit.family.shape] - (linear.intercept - linear.centre @ linear.coefficients)
    return pd.Series(values, [f"{low}|{high}" for low, high in pairwise(levels)], name="threshold")


def _correlations(fit: RegressionFit, details: Details) -> pd.DataFrame:
    table = pd.DataFrame({"correlation": fit.correlations}, fit.predictor.design.sensitive.names)
    plain = _peer(details)
    if plain and plain.predictor.blind and plain.correlations is not None and not fit.is_plain:
        table[PLAIN] = plain.correlations
    return table


def _wider(fit: RegressionFit, details: Details) -> str | None:
    """The sensitive columns that go with this model's scores more closely than with the plain fit's."""
    if any(record.group is not None for record in fit.bounds):
        return bounds_text.worse_off(fit)
    table = _correlations(fit, details).abs()
    if PLAIN not in table or not (wider := table["correlation"] > table[PLAIN] + 0.001).any():
        return None
    names = listing(table.index[wider], 12)
    return f"The gap by {names} is wider than in the plain fit, as its correlation shows. The audit gives each group's."


def _tables(fit: RegressionFit, details: Details, coefficients: pd.DataFrame | None) -> list[Block]:
    correlations = _correlations(fit, details)
    caption = f"Correlation of each sensitive column with the {fit.family.score_name}"
    levels, title = fit.predictor.design.outcome.levels or (), "Coefficients"
    if fit.family.outputs > 1:
        caption, title = (
            f"{caption} (the strongest among the classes)",
            f"{title}, on each class's log odds against {levels[0]!r}",
        )
    tables: list[Block] = [] if coefficients is None else [Table(title, coefficients, {"z": 2, "P>|z|": 3, "df": 1})]
    if coefficients is not None and fit.family.response == "ordered":
        tables.append(Table("Thresholds", thresholds(fit).to_frame()))
    return [
        *([] if bounds_text.is_single(fit) else [bounds_text.block(fit)]),
        *tables,
        Table(caption, correlations, dict.fromkeys(correlations, 4)),
    ]


def _notes(fit: RegressionFit, details: Details) -> list[str]:
    inference = details.inference
    tightened = fit.confidence is not None or any(bound.training_limit != bound.limit for bound in fit.bounds)
    errors = inference.covariance is not None
    cautions = {
        "Standard errors describe the penalised estimate, and do not allow for its bias.": errors and fit.ridge,
        "Standard errors take the tighter bound as fixed.": errors and tightened,
        "With under 30 clusters, standard errors tend to be too small.": errors and (inference.clusters or 30) < 30,
        FEW_UNITS: inference.df is not None and inference.cov_type != "classical" and np.isfinite(inference.df).any(),
        "Classical errors take the weights for precisions.": inference.cov_type == "classical" and fit.roles.weights,
        "The bound leaves out the offset and exposure.": fit.roles.offsets.names and bounds_text.is_single(fit),
        "A bound on a CoD leaves out the offset. Any other includes it, and is for one unit of any exposure.": (
            fit.roles.offsets.names and not bounds_text.is_single(fit)
        ),
        "The signs that the score rises or falls with were clear in the plain fit, and were kept. To let them change, "
        'pass signs="free".': fit.signs and not fit.is_plain,
    }
    lines = (
        _wider(fit, details),
        fit.counts.describe(),
        bounds_text.unknown(fit),
        *fit.notes,
        inference.reason if fit.predictor.has_params else None,
    )
    applying = [line for line, applies in cautions.items() if applies]
    return list(filter(None, [*lines, *applying, bounds_text.on_new_rows(fit)]))


def summary(fit: RegressionFit, details: Details, coefficients: pd.DataFrame | None) -> Summary:
    notes = _notes(fit, details)
    blocks = [Facts(fit_facts(fit) + _model_facts(fit, details)), *_tables(fit, details, coefficients)]
    return Summary(f"Fair {fit.family.title}", [*blocks, *([Notes(notes)] if notes else [])])


def _axis(leading: BoundStatus) -> str:
    title = leading.measure.title
    if leading.group is not None:
        return f"Worst {title.lower()}"
    return title if leading.attribute is None else f"{title} on {leading.attribute}"


def _compared(fit: RegressionFit, details: Details) -> pd.DataFrame:
    """This model and the plain ones, on the training rows."""
    fits = {"this model": (fit.leading.value, fit.deviance)}
    fits |= {each.name: (each.value, each.deviance) for each in details.baselines[fit.is_plain :]}
    rows = [(cod, fit.family.error(deviance), 1 - deviance / details.null_deviance) for cod, deviance in fits.values()]
    return pd.DataFrame(
        denoised(np.array(rows), np.array([1.0, fit.family.error(details.null_deviance), 1.0])),
        list(fits),
        [_axis(fit.leading), fit.family.error_label, "R-squared"],
    )


def plot_frontier(fit: RegressionFit, details: Details, ax: Axes | None) -> Axes:
    compared, (cods, deviances) = _compared(fit, details).iloc[:, :2], details.frontier.T
    curve = pd.DataFrame(np.c_[cods, fit.family.error(deviances)], columns=compared.columns)
    return plots.frontier(curve, {name: tuple(row) for name, row in compared.iterrows()}, "best fit at each bound", ax)


def _findings(fit: RegressionFit, details: Details) -> list[str]:
    plain, bound = None if fit.is_plain else _peer(details), fit.bounds[0]
    measure, scores = ("variance", "predictions") if fit.family.least_squares else ("deviance", "linear predictor")
    lines, criterion = [f"The model predicts {response_label(fit.predictor.design)}."], bound.measure
    if rule := bounds_text.decision(fit):
        lines[0] += f" The decision is {rule}."
    if bounds_text.is_single(fit) and isinstance(criterion, Criterion) and criterion.form is None:
        given = f"Among {criterion.among}, the" if criterion.among else "The"
        beyond = ", beyond what the legitimate factors do" if fit.predictor.design.legitimate.names else ""
        lines[0] += (
            f" {given} sensitive attributes explain {bound.value:.1%} of the variance of its {scores} on the training "
            f"rows{beyond}; the limit set was {100 * bound.limit:g}%."
        )
    else:
        lines += bounds_text.findings(fit)
    if fit.is_plain:
        lines.append(NOT_NEEDED)
    if fit.cod_with_offset is not None and bounds_text.is_single(fit):
        lines.append(f"With the offset, which the limit leaves out, they explain {fit.cod_with_offset:.1%}.")
    accuracy = f"It accounts for {1 - fit.deviance / details.null_deviance:.1%} of the outcome's {measure}"
    if plain is not None:
        freely = 1 - plain.deviance / details.null_deviance
        accuracy += f", against {freely:.1%} for the {plain.name}"
    return [*lines, accuracy + ".", *auc_finding(details.auc, plain), reads_finding(fit)]


def _price(fit: RegressionFit, details: Details) -> str:
    """What the bounds cost, in the response's own units where it has any."""
    plain, family = None if fit.is_plain else _peer(details), fit.family
    deviances = [fit.deviance, *([plain.deviance] if plain else [])]
    if details.auc is not None:
        text, shown = (
            "The model ranks a case with the outcome above one without {} of the time",
            [percent(each) for each in (details.auc, plain and plain.auc) if each],
        )
    elif not family.least_squares:
        text, shown = (
            "The model removes {} of the error that one figure for all would have",
            [percent(1 - each / details.null_deviance) for each in deviances],
        )
    else:
        errors = [float(family.error(each)) for each in deviances]
        size = max(errors[0], 1e-6 * np.sqrt(details.null_deviance))
        text, shown = (
            "The model's typical error is {}",
            [percent(np.expm1(each)) for each in errors]
            if logged(fit.predictor.design)
            else to_show_gap(size, *errors),
        )
    return text.format(shown[0]) + (f", against {shown[1]} for the {plain.name}." if plain and shown[1:] else ".")


def report(
    path: PathLike,
    title: str | None,
    fit: RegressionFit,
    details: Details,
    coefficients: pd.DataFrame | None,
    audit: Audit,
    residuals: Callable[[Axes], object] | None,
) -> Path:
    model: list[Block] = [Facts(_model_facts(fit, details)), *_tables(fit, details, coefficients)]
    if residuals is not None:
        model.append(plots.picture("Residuals against predictions, on the audited rows.", residuals))
    compared = _compared(fit, details)
    caption = "The least error that each bound allows, on the training rows."
    frontier = plots.picture(caption, partial(plot_frontier, fit, details))
    limits = [
        "The bound is on one linear statistic of all rows together. It does not limit any one group's gap, differences "
        "in spread, or how an individual is treated."
        if all(isinstance(each.measure, Criterion) for each in fit.bounds)
        else bounds_text.LIMITS,
        "Coefficients describe this model's predictions. They are not causal effects.",
    ]
    unsaid = [note for note in _notes(fit, details) if note not in audit.findings]
    rates, findings = fit.decision is not None or fit.binary, _findings(fit, details)
    answer, picture = opening(audit, rates)
    answer = [
        f"The model predicts {response_label(fit.predictor.design)}.",
        *[NOT_NEEDED] * fit.is_plain,
        *answer,
        _price(fit, details),
        reads_finding(fit),
    ]
    sections: html.Sections = {
        "Findings": [Notes(answer), picture, *more_findings([*findings, *audit.findings], answer)],
        "Data and formula": [Facts(fit_facts(fit))],
        "The model": model,
        "The trade-off": [frontier, Table("On the training rows", compared, {compared.columns[0]: 4, "R-squared": 4})],
        "The audit": report_blocks(audit),
        "Limits of the claim": [Notes([*unsaid, *limits, *wording.LIMITS])],
    }
    return html.write_report(path, title or f"Fair {fit.family.title} of {fit.predictor.design.outcome.name}", sections)
