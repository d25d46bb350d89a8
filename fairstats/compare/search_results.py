"""The results of `fair_search`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairstats.compare import text
from fairstats.compare.results import ComparisonResults
from fairstats.compare.tables import ComparisonTables
from fairstats.core.arrays import Array
from fairstats.errors import listing
from fairstats.model.pickling import NoRows
from fairstats.render.blocks import Block, Facts, Notes, Table

# By whether a candidate is fairer, and whether it has no loss.
VERDICT_WORDS = {
    (True, True): "fairer, no loss",
    (True, False): "fairer, at a loss",
    (False, True): "not fairer",
    (False, False): "not fairer, at a loss",
}


def verdicts(comparison: ComparisonTables, tolerance: Mapping[str, float]) -> pd.DataFrame:
    """Whether each model is significantly `fairer`, and has `no_loss` that is significantly past a tolerance."""
    candidates = comparison.performance[1:]
    signs_of_gain = {"auc": 1, "outcome_rate_selected": 1 if comparison.high else -1}
    within_tolerance = []
    for name, sign in signs_of_gain.items():
        if name in candidates:
            best_case = np.maximum(sign * candidates[f"{name}_diff_low"], sign * candidates[f"{name}_diff_high"])
            within_tolerance.append(best_case >= -tolerance.get(name, 0.0))
    is_fairer = candidates["impact_ratio_diff_low"] > 0
    return pd.DataFrame({"fairer": is_fairer, "no_loss": np.all(within_tolerance, axis=0)})


def recommended(comparison: ComparisonTables, tolerance: Mapping[str, float]) -> str | None:
    """The fairest of the models that are fairer at no significant loss."""
    passes = verdicts(comparison, tolerance).all(axis=1)
    ratios = comparison.performance[1:].loc[passes, "impact_ratio"]
    return str(ratios.idxmax()) if len(ratios) else None


@dataclass(frozen=True, eq=False, repr=False)
class SearchResults(ComparisonResults):
    """Every candidate against the incumbent, on rows that took no part in fitting them or in choosing among them."""

    _choice: ComparisonTables
    _models: Mapping[str, Any]
    _tried: pd.DataFrame
    _rows: pd.Series
    _tolerance: Mapping[str, float]
    _facts: tuple[tuple[str, str], ...]
    _notes: tuple[str, ...]

    _title = "Search for a less discriminatory model"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_rows": NoRows()}

    @property
    def models(self) -> dict[str, Any]:
        """The fitted candidates, by name."""
        return dict(self._models)

    @property
    def best_name(self) -> str | None:
        """Of the fairest candidate that was fairer at no significant loss, on the choosing rows. None if none was."""
        return recommended(self._choice, self._tolerance)

    @property
    def best(self) -> Any:
        """That candidate, or None. `candidates` says whether the reporting rows bore it out."""
        return None if self.best_name is None else self._models[self.best_name]

    @property
    def choice(self) -> ComparisonResults:
        """The comparison on the choosing rows."""
        return ComparisonResults(self._choice)

    @property
    def rows(self) -> pd.Series:
        """For each row of the data, whether it served to "fit", to "choose" or to "report"."""
        return self._rows.copy()

    @property
    def candidates(self) -> pd.DataFrame:
        """A row for each model that was tried: its `kind`, its `limit`, the term `dropped`, and any `failure`.

        On the reporting rows it is `fairer` if its lowest impact ratio is significantly above the incumbent's. It has
        `no_loss` unless its AUC, or its outcome among the selected, is significantly worse by more than the tolerance.
        `fairer_in_choice` and `no_loss_in_choice` are the same on the choosing rows."""
        in_choice = verdicts(self._choice, self._tolerance).add_suffix("_in_choice")
        in_report = verdicts(self._tables, self._tolerance)
        return self._tried.join(in_choice.join(in_report).reindex(self._tried.index, fill_value=False))

    @property
    def _detailed(self) -> list[str]:
        featured = self.best_name or self._least_costly
        return [self._tables.baseline, featured] if featured else [self._tables.baseline]

    @property
    def _least_costly(self) -> str | None:
        """The fairer candidate whose selection cost least on the choosing rows."""
        is_fairer = verdicts(self._choice, self._tolerance)["fairer"]
        outcomes = self._choice.performance[1:].loc[is_fairer, "outcome_rate_selected"]
        if not len(outcomes):
            return None
        return str(outcomes.idxmax() if self._choice.high else outcomes.idxmin())

    @property
    def findings(self) -> list[str]:
        """The recommendation and its grounds, in plain words."""
        candidates = self.candidates
        no_loss = "no significant loss"
        if any(self._tolerance.values()):
            no_loss += " beyond the tolerance"

        lines = self._recommendation(candidates, no_loss)
        for name in self._detailed[1:]:
            lines += text.findings(self._tables, name)
        confirmed = list(candidates.index[candidates["fairer"] & candidates["no_loss"]])
        if confirmed:
            lines.append(f"On the reporting rows, these are fairer at {no_loss}: {listing(confirmed, 12)}.")
        else:
            lines.append(f"On the reporting rows, no candidate is fairer at {no_loss}.")
        if confirmed or self.best_name:
            lines.append(
                "A loss that is not significant may still be real. The far end of its interval says how large it could "
                "be."
            )
        return [*lines, *self._tables.refusals, *self._tables.cautions]

    def _recommendation(self, candidates: pd.DataFrame, no_loss: str) -> list[str]:
        """`no_loss` is the phrase for a cost that is acceptable."""
        best = self.best_name
        count = len(candidates)
        if best is None:
            lines = [f"No alternative is recommended: on the choosing rows, none of {count} was fairer at {no_loss}."]
            if self._least_costly:
                lines.append(f"Of those that were fairer, {self._least_costly!r} cost least.")
            return lines

        grounds = f"Of {count} tried, it was the fairest at {no_loss} on the choosing rows."
        is_fairer = candidates.loc[best, "fairer"]
        if is_fairer and candidates.loc[best, "no_loss"]:
            return [f"The recommended model is {best!r}. {grounds} The reporting rows bear that out."]
        fault = "is significantly less accurate" if is_fairer else "is not significantly fairer"
        return [
            f"The search chose {best!r}, but could not confirm it. {grounds} The reporting rows do not bear "
            f"that out: there it {fault}. Test it on more rows before you adopt it."
        ]

    def _record(self) -> list[Block]:
        candidates = self.candidates
        in_words = {
            "on the choosing rows": _verdicts_in_words(candidates, "_in_choice"),
            "on the reporting rows": _verdicts_in_words(candidates, ""),
        }
        failures = [f"{name}: {reason}" for name, reason in candidates["failure"].dropna().items()]
        rule = (
            "A candidate is fairer if its lowest impact ratio is significantly above the incumbent's. It has a loss if "
            "its AUC, or its outcome among the selected, is significantly worse by more than any tolerance. Other "
            "models than these may do better."
        )
        return [
            Facts(self._facts),
            Table("Candidates", pd.DataFrame(in_words, candidates.index)),
            Notes([rule, *failures, *self._notes]),
        ]

    def _series(self) -> tuple[list[str], list[str], str | None]:
        fitted = self._tried.loc[self._tables.performance.index[1:]]
        has_every_term = fitted["dropped"].isna()
        series = fitted["kind"] + np.where(has_every_term, ", by limit", ", less a proxy")
        return ["", *series], list(series[has_every_term]), self.best_name


def _verdicts_in_words(candidates: pd.DataFrame, suffix: str) -> Array:
    """`suffix` ends the names of the verdicts' columns."""
    pairs = zip(candidates[f"fairer{suffix}"], candidates[f"no_loss{suffix}"], strict=True)
    return np.where(candidates["failure"].isna(), [VERDICT_WORDS[pair] for pair in pairs], "no model")
