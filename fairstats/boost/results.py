"""The results of `fair_boost`, with their summary and their report."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from fairstats.audit.results import Audit, more_findings, opening, report_blocks
from fairstats.audit.text import wording
from fairstats.boost.boosters import FOLDS
from fairstats.boost.fit import BoostedFit
from fairstats.boost.saving import boosted_to_data
from fairstats.core.parts import Data
from fairstats.errors import listing
from fairstats.files import PathLike
from fairstats.model import bounds_text
from fairstats.model.auditing.rows import response_label
from fairstats.model.fit import SavedDetails
from fairstats.model.predictions import LinkedResults
from fairstats.model.results import PredictionDetails
from fairstats.model.text import auc_finding, fit_facts, reads_finding, reads_statement
from fairstats.render import html, plots
from fairstats.render.blocks import Block, Facts, Notes, fixed, number
from fairstats.render.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

OUT_OF_FOLD = (
    "Out of fold means that each training row was scored by the quarter of the trees that had not seen it. All of them "
    "together are usually a little more accurate."
)


class BoostedResults(LinkedResults[BoostedFit, PredictionDetails]):
    """Fitted boosted trees. `bounds`, `auc` and `deviance` are out of fold: each row is scored by trees that never saw
    it. `fittedvalues` and an audit of the training rows are not, and flatter the model."""

    _own_plot = "rounds"
    _saved_details = SavedDetails

    def _to_data(self) -> Data:
        return boosted_to_data(self._fit, cast(SavedDetails, self._details))

    @property
    def rounds(self) -> int:
        """The number of rounds that the model keeps. Each added a tree for every fold."""
        return self._fit.rounds

    @property
    def binding(self) -> bool:
        """Whether the bounds changed the fit."""
        return bool(self._details.baselines)

    def _facts(self) -> list[tuple[str, str]]:
        fit, plain = self._fit, next(iter(self._details.baselines), None)

        def beside(own: str, theirs: str) -> str:
            return f"{own} out of fold" + (f" ({theirs} without the bounds)" if plain else "")

        pairs = bounds_text.facts(fit, "") + ([("Decision", rule)] if (rule := bounds_text.decision(fit)) else [])
        pairs += bounds_text.kept_signs(fit.signs)
        if self._details.auc is not None:
            pairs.append(("AUC", beside(fixed(self.auc), fixed(plain.auc) if plain and plain.auc else "")))
        errors = (number(float(fit.family.error((each or fit).deviance))) for each in (fit, plain))
        trees = f"{fit.rounds:,} rounds of {FOLDS}, with up to {fit.settings['num_leaves']} leaves each"
        return [
            *pairs, (fit.family.error_label, beside(*errors)), ("Family", fit.family.name), ("Trees", trees),
            ("Prediction", reads_statement(fit.predictor)),
        ]  # fmt: skip

    def _notes(self) -> list[str]:
        fit = self._fit
        cautions = {
            OUT_OF_FOLD: True,
            "The predictions are not recalibrated, except in total, as that would undo the bound on means.": any(
                not getattr(each.measure, "decides", True) for each in fit.bounds
            ),
            "The bounds include the offset, and are for one unit of any exposure.": fit.bounds
            and fit.roles.offsets.names,
        }
        lines = (
            fit.counts.describe(),
            bounds_text.unknown(fit),
            *fit.notes,
            bounds_text.worse_off(fit),
            bounds_text.on_new_rows(fit),
        )
        return [*filter(None, lines), *(line for line, applies in cautions.items() if applies)]

    def _tables(self) -> list[Block]:
        return [bounds_text.block(self._fit)] if self._fit.bounds else []

    def summary(self) -> Summary:
        """The bounds and what they cost, as text, HTML or LaTeX.

        Examples
        --------
        >>> import fairstats as fs
        >>> fs.fair_boost("deny ~ .", fs.datasets.load("mortgages"), sensitive="afam").summary().title
        'Fair boosted trees'
        """
        blocks = Facts(fit_facts(self._fit) + self._facts()), *self._tables(), Notes(self._notes())
        return Summary("Fair boosted trees", blocks)

    def _plot_own(self, ax: Axes | None) -> Axes:
        fit = self._fit
        errors = fit.family.error(fit.history)
        curve = pd.DataFrame(
            {"Round": np.arange(1, len(errors) + 1), f"{fit.family.error_label} (out of fold)": errors}
        )
        kept = {"this model": fit.rounds} | ({"without the bounds": fit.plain_rounds} if self.binding else {})
        marks = {name: (float(at), float(errors[at - 1])) for name, at in kept.items() if at}
        return plots.frontier(curve, marks, "before calibration", ax)

    def _report(
        self, path: PathLike, title: str | None, audit: Audit, residuals: Callable[[Axes], object] | None
    ) -> Path:
        fit, design, plain = self._fit, self._fit.predictor.design, next(iter(self._details.baselines), None)
        rule = bounds_text.decision(fit)
        findings = [f"Boosted trees predict {response_label(design)}." + (f" The decision is {rule}." if rule else "")]
        findings += bounds_text.findings(fit)
        if fit.signs:
            findings.append(f"The score can move only one way with each of {listing(fit.signs, 12)}.")
        whole = "the outcome's deviance" if fit.roles.offset is None else "the deviance that the offset leaves"
        shares = [f"{1 - each.deviance / self._details.null_deviance:.1%}" for each in (fit, plain) if each]
        beside = f", against {shares[1]} without the bounds" if plain else ""
        findings.append(accuracy := f"Out of fold it accounts for {shares[0]} of {whole}{beside}.")
        findings += [*auc_finding(self._details.auc, plain), reads_finding(fit), *audit.findings]
        settings = (
            "LightGBM",
            ", ".join(f"{name} {value}" for name, value in {**fit.settings, "seed": fit.seed}.items()),
        )
        model: list[Block] = [Facts([*self._facts(), settings]), *self._tables()]
        model.append(plots.picture("The error as trees were added. Meeting the bounds raises it.", self._plot_own))
        if residuals is not None and not fit.binary:
            model.append(plots.picture("Residuals against predictions, on the audited rows.", residuals))
        unsaid = [note for note in self._notes() if note not in findings]
        answer, picture = opening(audit, fit.decision is not None or fit.binary)
        answer += [*(auc_finding(self._details.auc, plain) or [accuracy]), reads_finding(fit)]
        sections: html.Sections = {
            "Findings": [Notes(answer), picture, *more_findings(findings, answer)],
            "Data and formula": [Facts(fit_facts(fit))],
            "The model": model,
            "The audit": report_blocks(audit),
            "Limits of the claim": [Notes([*unsaid, *[bounds_text.LIMITS] * bool(fit.bounds), *wording.LIMITS])],
        }
        return html.write_report(path, title or f"Fair boosted trees for {design.outcome.name}", sections)
