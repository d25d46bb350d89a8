"""The results of `fair_search`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairstats.compare.results import ComparisonResults
from fairstats.compare.text import Compared, findings
from fairstats.errors import listing
from fairstats.model.pickling import NoRows
from fairstats.render.blocks import Block, Facts, Notes, Table


def verdicts(found: Compared, tolerance: Mapping[str, float]) -> pd.DataFrame:
    """Whether each model is significantly `fairer`, and has `no_loss` that is significantly past a tolerance."""
    table, sign = found.performance[1:], {"auc": 1, "outcome_rate_selected": 1 if found.high else -1}
    kept = [
        np.maximum(sign[name] * table[f"{name}_diff_low"], sign[name] * table[f"{name}_diff_high"])
        >= -tolerance.get(name, 0.0)
        for name in sign
        if name in table
    ]
    return pd.DataFrame({"fairer": table["impact_ratio_diff_low"] > 0, "no_loss": np.all(kept, axis=0)})


def recommended(found: Compared, tolerance: Mapping[str, float]) -> str | None:
    """The fairest of the models that are fairer at no significant loss."""
    passed = found.performance[1:].loc[verdicts(found, tolerance).all(axis=1), "impact_ratio"]
    return str(passed.idxmax()) if len(passed) else None


@dataclass(frozen=True, eq=False, repr=False)
class SearchResults(ComparisonResults):
    """Every candidate against the incumbent, on rows that took no part in fitting them or in choosing among them."""

    _choice: Compared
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
        chosen, reported = (verdicts(each, self._tolerance) for each in (self._choice, self._found))
        return self._tried.join(
            chosen.add_suffix("_in_choice").join(reported).reindex(self._tried.index, fill_value=False)
        )

    @property
    def _detailed(self) -> list[str]:
        return [self._found.baseline, *filter(None, [self.best_name or self._nearest])]

    @property
    def _nearest(self) -> str | None:
        """The fairer candidate whose selection cost least on the choosing rows."""
        fairer = self._choice.performance[1:].loc[
            verdicts(self._choice, self._tolerance)["fairer"], "outcome_rate_selected"
        ]
        return str(fairer.idxmax() if self._choice.high else fairer.idxmin()) if len(fairer) else None

    @property
    def findings(self) -> list[str]:
        """The recommendation and its grounds, in plain words."""
        table, best, count = self.candidates, self.best_name, len(self._tried)
        passed = list(table.index[table["fairer"] & table["no_loss"]])
        loss = "no significant loss" + (" beyond the tolerance" if any(self._tolerance.values()) else "")
        if best is None:
            lines = [f"No alternative is recommended: on the choosing rows, none of {count} was fairer at {loss}."]
            lines += [f"Of those that were fairer, {self._nearest!r} cost least."] if self._nearest else []
        else:
            fault = "is not significantly fairer" if not table.loc[best, "fairer"] else "is significantly less accurate"
            chosen = f"Of {count} tried, it was the fairest at {loss} on the choosing rows."
            lines = [
                f"The recommended model is {best!r}. {chosen} The reporting rows bear that out."
                if best in passed
                else f"The search chose {best!r}, but could not confirm it. {chosen} The reporting rows do not bear "
                f"that out: there it {fault}. Test it on more rows before you adopt it."
            ]
        lines += [line for name in self._detailed[1:] for line in findings(self._found, name)]
        lines.append(
            f"On the reporting rows, these are fairer at {loss}: {listing(passed, 12)}."
            if passed
            else f"On the reporting rows, no candidate is fairer at {loss}."
        )
        if passed or best:
            lines.append(
                "A loss that is not significant may still be real. The far end of its interval says how large it could "
                "be."
            )
        return [*lines, *self._found.refusals, *self._found.cautions]

    def _record(self) -> list[Block]:
        table = self.candidates
        words = {
            (True, True): "fairer, no loss",
            (True, False): "fairer, at a loss",
            (False, True): "not fairer",
            (False, False): "not fairer, at a loss",
        }
        shown = {
            label: np.where(
                table["failure"].isna(),
                [words[pair] for pair in zip(table[f"fairer{end}"], table[f"no_loss{end}"], strict=True)],
                "no model",
            )
            for label, end in (("on the choosing rows", "_in_choice"), ("on the reporting rows", ""))
        }
        failures = [f"{name}: {why}" for name, why in table["failure"].dropna().items()]
        rule = (
            "A candidate is fairer if its lowest impact ratio is significantly above the incumbent's. It has a loss if "
            "its AUC, or its outcome among the selected, is significantly worse by more than any tolerance. Other "
            "models than these may do better."
        )
        return [
            Facts(self._facts),
            Table("Candidates", pd.DataFrame(shown, table.index)),
            Notes([rule, *failures, *self._notes]),
        ]

    def _series(self) -> tuple[list[str], list[str], str | None]:
        tried = self._tried.loc[self._found.performance.index[1:]]
        series = tried["kind"] + np.where(tried["dropped"].isna(), ", by limit", ", less a proxy")
        return ["", *series], list(series[tried["dropped"].isna()]), self.best_name
