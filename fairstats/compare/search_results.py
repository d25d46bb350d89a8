"""The results of `fair_search`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairstats.compare import search_text, text
from fairstats.compare.results import ComparisonResults
from fairstats.compare.verdicts import Judgement
from fairstats.errors import listing
from fairstats.render.blocks import Block, Facts, Notes, Table

# The cells of a candidate that could not be fitted.
NO_MODEL = {"verdict": "none", "fairer": False, "no_loss": False, "failed": "no model", "rows_needed": np.nan}


@dataclass(frozen=True, eq=False, repr=False)
class SearchResults(ComparisonResults):
    """Every candidate against the incumbent. Each row is scored by a fit that did not see it."""

    _judgements: Mapping[str, Judgement]
    _models: Mapping[str, Any]
    _tried: pd.DataFrame
    _tolerance: Mapping[str, float]
    _facts: tuple[tuple[str, str], ...]
    _notes: tuple[str, ...]

    _title = "Search for a less discriminatory model"

    @property
    def models(self) -> dict[str, Any]:
        """The candidates by name, each fitted to all rows."""
        return dict(self._models)

    @property
    def nearest_name(self) -> str:
        """Of the candidate that the findings are about: the one to adopt, or else the nearest to that."""
        return min(self._judgements, key=lambda name: self._judgements[name].priority)

    @property
    def verdict(self) -> str:
        """It is "adopt" if a candidate is shown to be fairer within the tolerance, and "none" if all are ruled out.
        Otherwise it is "unclear"."""
        return self._judgements[self.nearest_name].verdict

    @property
    def best_name(self) -> str | None:
        """Of the fairest candidate that may be adopted. None unless the verdict is "adopt"."""
        return self.nearest_name if self.verdict == "adopt" else None

    @property
    def best(self) -> Any:
        """That candidate, fitted to all rows, or None."""
        return None if self.best_name is None else self._models[self.best_name]

    @property
    def tolerance(self) -> dict[str, float]:
        """The loss that was allowed in each figure."""
        return dict(self._tolerance)

    @property
    def candidates(self) -> pd.DataFrame:
        """A row for each model that was tried: its `kind`, its `limit`, the term `dropped`, and any `failure` to fit.

        It is `fairer` if its lowest impact ratio is significantly above the incumbent's. It has `no_loss` if the far
        ends of the intervals for its AUC and its outcome among the selected are within the tolerance. `failed` names
        what keeps its `verdict` from being "adopt", and `rows_needed` is about how many would settle an unclear one."""
        rows = [self._cells(name) for name in self._tried.index]
        return self._tried.join(pd.DataFrame(rows, self._tried.index))

    def _cells(self, name: str) -> dict[str, Any]:
        judgement = self._judgements.get(name)
        if judgement is None:
            return NO_MODEL
        return {
            "verdict": judgement.verdict,
            "fairer": judgement.is_fairer,
            "no_loss": judgement.has_no_loss,
            "failed": ", ".join(judgement.failed),
            "rows_needed": judgement.rows_needed,
        }

    @property
    def _detailed(self) -> list[str]:
        return [self._tables.baseline, self.nearest_name]

    @property
    def findings(self) -> list[str]:
        """The verdict and its grounds, in plain words."""
        name = self.nearest_name
        lines = search_text.verdict(self._tables, name, self._judgements[name], len(self._tried))
        lines += text.findings(self._tables, name)
        others = [other for other, judged in self._judgements.items() if judged.verdict == "adopt" and other != name]
        if others:
            lines.append(f"These could be adopted too: {listing(others, 12)}.")
        if failed := list(self._tried["failure"].dropna().index):
            lines.append(f"These could not be fitted: {listing(failed, 12)}. The notes say why.")
        return [*lines, *self._tables.refusals, *self._tables.cautions]

    def _record(self) -> list[Block]:
        candidates = self.candidates
        judgements = self._judgements
        shortcomings = [
            search_text.shortcomings(judgements[name]) if name in judgements else "no model"
            for name in candidates.index
        ]
        table = pd.DataFrame({"verdict": candidates["verdict"], "falls short in": shortcomings}, candidates.index)
        failures = [f"{name}: {reason}" for name, reason in candidates["failure"].dropna().items()]
        return [Facts(self._facts), Table("Candidates", table), Notes([search_text.RULE, *failures, *self._notes])]

    def _series(self) -> tuple[list[str], list[str], str | None]:
        fitted = self._tried.loc[self._tables.performance.index[1:]]
        has_every_term = fitted["dropped"].isna()
        series = fitted["kind"] + np.where(has_every_term, ", by limit", ", less a proxy")
        return ["", *series], list(series[has_every_term]), self.best_name
