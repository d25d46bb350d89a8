"""The gaps between groups in a cross-validation's held-out predictions, and the fit to all rows that they lead to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairstats.audit.text import wording
from fairstats.core.arrays import Array
from fairstats.data.sources import Memory
from fairstats.errors import warn
from fairstats.formula.model_data import TrainingData
from fairstats.model.auditing.rows import AuditData
from fairstats.regression.fitting import fit_within, regression_for
from fairstats.regression.model import BoundedRegression
from fairstats.regression.results.regression import RegressionResults
from fairstats.regression.tuning.fold import CrossValidation, FoldFits
from fairstats.regression.tuning.path_audit import GapAuditor, require_direction, worst_gaps


@dataclass(frozen=True, eq=False)
class HeldOutFits:
    """`rows` are all that could be fitted, and `fits` are those of the first repeat."""

    task: CrossValidation
    rows: TrainingData
    fits: Sequence[FoldFits]

    @cached_property
    def _regression(self) -> BoundedRegression:
        return regression_for(self.rows, self.task.options)

    def refit(self, limit: float, ridge: float, gamma: float | None) -> RegressionResults:
        """On all of the rows. `gamma` says which kernel, if there were several."""
        kernels = self.task.kernels
        kernel = kernels[0] if len(kernels) == 1 else next(one for one in kernels if one and one.gamma == gamma)
        options = replace(self.task.options, ridge=ridge, kernel=kernel)
        return fit_within(regression_for(self.rows, options), limit)

    def gaps(self, limits: Sequence[float], given: dict[str, Any], needs_ratio: bool) -> pd.DataFrame:
        """A row for each limit, as in a path's audit. `given` has the caller's options for the audit.

        The folds' rows are judged together, since the worst gap of a small fold is mostly chance.
        """
        if needs_ratio:
            require_direction(self._regression, given)
        rows = AuditData(
            design=self.rows.whole_design,
            source=Memory(self.task.chunk),
            roles=replace(self.rows.roles.weighing, counts=None),  # the chunk repeats its rows
            observed=True,
            training=False,
        )
        auditor = GapAuditor.of(self._regression, self.fits[0].predictor, rows, given)
        has_own_cutoffs = self._regression.decision is not None and not auditor.has_common_cutoff
        predictions, cutoffs = self._predictions(auditor, limits)

        audits = self._audit(auditor, predictions, [])
        if small := wording.untested(*audits[0]):
            warn(f"{small} Pass min_share=0 to count them among the worst gaps.")
        table = pd.DataFrame([worst_gaps(tables) for _, tables in audits])
        if has_own_cutoffs:  # each fold has its own, so a row is judged by the side of it that it falls on
            audits = self._audit(auditor, np.sign(predictions - cutoffs), [0.0] * len(limits))
            decided = pd.DataFrame([worst_gaps(tables) for _, tables in audits])
            table = decided.assign(smd=table["smd"], smd_group=table["smd_group"])
        return table

    def _predictions(self, auditor: GapAuditor, limits: Sequence[float]) -> tuple[Array, Array]:
        """(rows, limits) of what is audited, and of the cutoff that each row's training fold set for it."""
        chunk = self.task.chunk
        predictions = np.full((len(chunk), len(limits)), np.nan)
        cutoffs = np.full_like(predictions, np.nan)
        for fits in self.fits:
            of_fold = auditor.predict(fits.predictor, chunk.take(fits.test))
            for limit, values, decision in zip(fits.limits, of_fold.T, fits.decisions, strict=True):
                if limit not in limits:
                    continue
                predictions[fits.test, limits.index(limit)] = values
                if decision is not None:
                    cutoffs[fits.test, limits.index(limit)] = decision.on_mean(auditor.family)
        return predictions, cutoffs

    @staticmethod
    def _audit(auditor: GapAuditor, predictions: Array, thresholds: list[float]) -> list[Any]:
        """Rows in memory are given their predictions all at once, so those need no looking up."""
        return auditor.audit(lambda _: predictions, predictions.shape[1], thresholds)
