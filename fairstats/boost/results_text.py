"""Boosted trees in words: their summary and their report."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairstats.audit.results import Audit, more_findings, opening, report_blocks
from fairstats.audit.text import wording
from fairstats.boost.boosters import FOLDS
from fairstats.boost.fit import BoostedFit
from fairstats.bounds.base import Bound
from fairstats.errors import listing
from fairstats.files import PathLike
from fairstats.model import bounds_text
from fairstats.model.balance import balance_facts
from fairstats.model.results import PredictionDetails, first_baseline
from fairstats.model.text import auc_finding, fit_facts, prediction_finding, reads_finding, reads_statement
from fairstats.render import html, plots
from fairstats.render.blocks import Block, Facts, Notes, fixed, number
from fairstats.render.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

OUT_OF_FOLD = (
    "Out of fold means that each training row was scored by the quarter of the trees that had not seen it. All of them "
    "together are usually a little more accurate."
)


def boosted_summary(fit: BoostedFit, details: PredictionDetails) -> Summary:
    facts = Facts(fit_facts(fit) + _model_facts(fit, details))
    return Summary("Fair boosted trees", (facts, *_tables(fit), Notes(_notes(fit))))


def _model_facts(fit: BoostedFit, details: PredictionDetails) -> list[tuple[str, str]]:
    """The bounds, the decision, how well the trees fit, and their size."""
    plain = first_baseline(details)
    family = fit.family
    facts = bounds_text.facts(fit, "")
    if rule := bounds_text.decision(fit):
        facts.append(("Decision", rule))
    facts += bounds_text.kept_signs(fit.signs)

    if details.auc is not None:
        auc = f"{fixed(details.auc)} out of fold"
        if plain and plain.auc:
            auc += f" ({fixed(plain.auc)} without the bounds)"
        facts.append(("AUC", auc))
    error = f"{number(float(family.error(fit.deviance)))} out of fold"
    if plain:
        error += f" ({number(float(family.error(plain.deviance)))} without the bounds)"
    return [
        *facts,
        (family.error_label, error),
        *balance_facts(fit.balance),
        ("Family", family.name),
        ("Trees", f"{fit.rounds:,} rounds of {FOLDS}, with up to {fit.settings['num_leaves']} leaves each"),
        ("Prediction", reads_statement(fit.predictor)),
    ]


def _tables(fit: BoostedFit) -> list[Block]:
    return [bounds_text.block(fit)] if fit.bounds else []


def _notes(fit: BoostedFit) -> list[str]:
    notes = [
        fit.counts.describe(),
        bounds_text.unknown(fit),
        *fit.notes,
        bounds_text.worse_off(fit),
        bounds_text.on_new_rows(fit),
        OUT_OF_FOLD,
    ]
    if any(isinstance(status.measure, Bound) and not status.measure.decides for status in fit.bounds):
        notes.append("The predictions are not recalibrated, except in total, as that would undo the bound on means.")
    if fit.bounds and fit.roles.offsets.names:
        notes.append("The bounds include the offset, and are for one unit of any exposure.")
    return [note for note in notes if note]


def plot_rounds(fit: BoostedFit, details: PredictionDetails, ax: Axes | None) -> Axes:
    """The error out of fold after each round, with a mark where each model stopped."""
    errors = fit.family.error(fit.history)
    curve = pd.DataFrame({"Round": np.arange(1, len(errors) + 1), f"{fit.family.error_label} (out of fold)": errors})
    last_rounds = {"this model": fit.rounds}
    if details.baselines:
        last_rounds["without the bounds"] = fit.plain_rounds
    marks = {name: (float(last), float(errors[last - 1])) for name, last in last_rounds.items() if last}
    return plots.frontier(curve, marks, "before calibration", ax)


def write_report(
    path: PathLike,
    title: str | None,
    fit: BoostedFit,
    details: PredictionDetails,
    audit: Audit,
    draw_residuals: Callable[[Axes], object] | None,
) -> Path:
    accuracy = _accuracy_finding(fit, details)
    auc = auc_finding(details.auc, first_baseline(details))
    findings = [prediction_finding(fit, "Boosted trees predict"), *bounds_text.findings(fit)]
    if fit.signs:
        findings.append(f"The score can move only one way with each of {listing(fit.signs, 12)}.")
    findings += [accuracy, *auc, reads_finding(fit), *audit.findings]

    verdict, picture = opening(audit, fit.decision is not None or fit.binary)
    answer = [*verdict, *(auc or [accuracy]), reads_finding(fit)]

    limits = [note for note in _notes(fit) if note not in findings]
    if fit.bounds:
        limits.append(bounds_text.LIMITS)
    sections: html.Sections = {
        "Findings": [Notes(answer), picture, *more_findings(findings, answer)],
        "Data and formula": [Facts(fit_facts(fit))],
        "The model": _model_section(fit, details, draw_residuals),
        "The audit": report_blocks(audit),
        "Limits of the claim": [Notes([*limits, *wording.LIMITS])],
    }
    return html.write_report(path, title or f"Fair boosted trees for {fit.predictor.design.outcome.name}", sections)


def _accuracy_finding(fit: BoostedFit, details: PredictionDetails) -> str:
    plain = first_baseline(details)
    whole = "the outcome's deviance" if fit.roles.offset is None else "the deviance that the offset leaves"
    finding = f"Out of fold it accounts for {1 - fit.deviance / details.null_deviance:.1%} of {whole}"
    if plain:
        finding += f", against {1 - plain.deviance / details.null_deviance:.1%} without the bounds"
    return finding + "."


def _model_section(
    fit: BoostedFit, details: PredictionDetails, draw_residuals: Callable[[Axes], object] | None
) -> list[Block]:
    settings = ", ".join(f"{name} {value}" for name, value in {**fit.settings, "seed": fit.seed}.items())
    caption = "The error as trees were added. Meeting the bounds raises it."
    blocks: list[Block] = [
        Facts([*_model_facts(fit, details), ("LightGBM", settings)]),
        *_tables(fit),
        plots.picture(caption, partial(plot_rounds, fit, details)),
    ]
    if draw_residuals is not None and not fit.binary:
        blocks.append(plots.picture("Residuals against predictions, on the audited rows.", draw_residuals))
    return blocks
