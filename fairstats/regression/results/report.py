"""A regression's report: its findings, and its trade-off between fairness and error."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairstats.audit.results import Audit, more_findings, opening, report_blocks
from fairstats.audit.text import wording
from fairstats.bounds.base import BoundStatus
from fairstats.bounds.cod import Criterion
from fairstats.files import PathLike
from fairstats.formula.design import Design
from fairstats.model import bounds_text
from fairstats.model.auditing.rows import response_label
from fairstats.model.disclosure import not_absorbed
from fairstats.model.pickling import ROWS_GONE
from fairstats.model.text import auc_finding, fit_facts, prediction_finding, reads_finding
from fairstats.regression.details import AnyRegressionDetails
from fairstats.regression.fit import RegressionFit
from fairstats.regression.results import text
from fairstats.regression.results.goodness_of_fit import GoodnessOfFit
from fairstats.render import html, plots
from fairstats.render.blocks import Block, Facts, Notes, Table, denoised

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NOT_NEEDED = "No bound was needed: this is the plain fit, of the formula as it was typed."
LIMITS_OF_A_COD = (
    "The bound is on one linear statistic of all rows together. It does not limit any one group's gap, differences "
    "in spread, or how an individual is treated."
)
NOT_CAUSAL = "Coefficients describe this model's predictions. They are not causal effects."


def write_report(
    path: PathLike,
    title: str | None,
    fit: RegressionFit,
    details: AnyRegressionDetails,
    goodness: GoodnessOfFit,
    tables: Sequence[Block],
    audit: Audit,
    draw_residuals: Callable[[Axes], object] | None,
) -> Path:
    model: list[Block] = [Facts(text.model_facts(fit, details, goodness)), *tables]
    if draw_residuals is not None:
        model.append(plots.picture("Residuals against predictions, on the audited rows.", draw_residuals))
    sections: html.Sections = {
        "Findings": _findings_section(fit, goodness, audit),
        "Data and formula": [Facts(fit_facts(fit))],
        "The model": model,
        "The trade-off": _trade_off_section(fit, details),
        "The audit": report_blocks(audit),
        "Limits of the claim": [Notes(_limits(fit, details, audit))],
    }
    return html.write_report(path, title or f"Fair {fit.family.title} of {fit.predictor.design.outcome.name}", sections)


def _findings_section(fit: RegressionFit, goodness: GoodnessOfFit, audit: Audit) -> list[Block]:
    """The short answer with its picture, and then the other findings."""
    verdict, picture = opening(audit, fit.decision is not None or fit.binary)
    answer = [f"The model predicts {response_label(fit.predictor.design)}."]
    if fit.is_plain:
        answer.append(NOT_NEEDED)
    answer += [*verdict, goodness.price(), reads_finding(fit)]
    findings = [*_findings(fit, goodness), *audit.findings]
    return [Notes(answer), picture, *more_findings(findings, answer)]


def _findings(fit: RegressionFit, goodness: GoodnessOfFit) -> list[str]:
    prediction = prediction_finding(fit, "The model predicts")
    criterion = fit.bounds[0].measure
    if bounds_text.is_single(fit) and isinstance(criterion, Criterion) and criterion.form is None:
        findings = [f"{prediction} {_cod_finding(fit, criterion, goodness.scores)}"]
    else:
        findings = [prediction, *bounds_text.findings(fit)]
    if fit.is_plain:
        findings.append(NOT_NEEDED)
    if fit.cod_with_offset is not None and bounds_text.is_single(fit):
        findings.append(f"With the offset, which the limit leaves out, they explain {fit.cod_with_offset:.1%}.")
    return [*findings, goodness.finding(), *auc_finding(goodness.details.auc, goodness.plain), reads_finding(fit)]


def _cod_finding(fit: RegressionFit, criterion: Criterion, scores: str) -> str:
    """A single `eps`, as a share of variance."""
    bound = fit.bounds[0]
    subject = f"Among {criterion.among}, the sensitive attributes" if criterion.among else "The sensitive attributes"
    beyond = ", beyond what the legitimate factors do" if fit.predictor.design.legitimate.names else ""
    return (
        f"{subject} explain {bound.value:.1%} of the variance of its {scores} on the training rows{beyond}; "
        f"the limit set was {100 * bound.limit:g}%."
    )


def _limits(fit: RegressionFit, details: AnyRegressionDetails, audit: Audit) -> list[str]:
    unsaid = [note for note in text.notes(fit, details) if note not in audit.findings]
    only_cods = all(isinstance(status.measure, Criterion) for status in fit.bounds)
    return [*unsaid, LIMITS_OF_A_COD if only_cods else bounds_text.LIMITS, NOT_CAUSAL, *wording.LIMITS]


def _trade_off_section(fit: RegressionFit, details: AnyRegressionDetails) -> list[Block]:
    comparison = _comparison(fit, details)
    caption = "The least error that each bound allows, on the training rows."
    return [
        plots.picture(caption, partial(plot_frontier, fit, details)),
        Table("On the training rows", comparison, {comparison.columns[0]: 4, "R-squared": 4}),
    ]


def plot_frontier(fit: RegressionFit, details: AnyRegressionDetails, ax: Axes | None) -> Axes:
    """The error against the leading bound's value, with this model and the plain ones marked."""
    points = _comparison(fit, details).iloc[:, :2]
    values, deviances = details.frontier.T
    curve = pd.DataFrame(np.c_[values, fit.family.error(deviances)], columns=points.columns)
    marks = {name: tuple(point) for name, point in points.iterrows()}
    return plots.frontier(curve, marks, "best fit at each bound", ax)


def _comparison(fit: RegressionFit, details: AnyRegressionDetails) -> pd.DataFrame:
    """This model and the plain ones, on the training rows: the leading bound's value, the error and the R²."""
    family = fit.family
    baselines = details.baselines[1:] if fit.is_plain else details.baselines  # a plain fit is its own first baseline
    models = {"this model": (fit.leading.value, fit.deviance)}
    models |= {baseline.name: (baseline.value, baseline.deviance) for baseline in baselines}
    rows = [
        (value, family.error(deviance), 1 - deviance / details.null_deviance) for value, deviance in models.values()
    ]
    scales = np.array([1.0, family.error(details.null_deviance), 1.0])
    columns = [_axis_label(fit.leading), family.error_label, "R-squared"]
    return pd.DataFrame(denoised(np.array(rows), scales), list(models), columns)


def _axis_label(leading: BoundStatus) -> str:
    title = leading.measure.title
    if leading.group is not None:
        return f"Worst {title.lower()}"
    return title if leading.attribute is None else f"{title} on {leading.attribute}"


def why_no_coefficients(disclosures: tuple[str, ...] | None, design: Design) -> str | None:
    """The note that takes their place, or None if they are known to give nobody away."""
    if disclosures is None:
        return (
            f"The coefficients are left out. {ROWS_GONE} So it is not known whether they give away anyone's outcome. "
            "The model's summary has them."
        )
    if not_absorbed(disclosures, design):
        return (
            "The coefficients are left out. A level or a column has only one person, whose outcome they would give "
            "away. The model's summary has them. To show them here, merge that level with another, or absorb it "
            "after a bar."
        )
    return None
