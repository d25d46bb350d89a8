"""Whether a candidate may replace the incumbent.

It must be shown to be fairer, and shown to lose no more than a tolerance. The far end of each interval decides, so a
lack of evidence never counts for a candidate.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairstats.compare.cases import Outcome
from fairstats.compare.outcomes import RATE
from fairstats.compare.tables import ComparisonTables
from fairstats.core.arrays import Array

AUC_TOLERANCE = 0.01
# For a yes or no, as a share of the incumbent's rate of bad outcomes. For an amount, in its standard deviations.
RATE_TOLERANCE = 0.05
AMOUNT_TOLERANCE = 0.02
# A gain in fairness of less than this share of its interval's half-width is not worth more rows.
PROMISING = 1 / 3
# An interval must be narrower than the margin by about this factor, for it to clear the margin four times in five.
POWER = 1.3


def default_tolerance(outcome: Outcome, selected: Array) -> dict[str, float]:
    """`selected` has the weight of each row among those that the incumbent selects."""
    known = ~np.isnan(outcome.values) & (selected > 0)
    exposure = 1.0 if outcome.exposure is None else outcome.exposure[known]
    rates = outcome.values[known] / exposure
    weights = selected[known] * exposure
    mean = float(np.average(rates, weights=weights)) if known.any() else 0.0
    if outcome.labels is not None:
        return {"auc": AUC_TOLERANCE, RATE: RATE_TOLERANCE * (1 - mean if outcome.high else mean)}
    variance = np.average((rates - mean) ** 2, weights=weights) if known.any() else 0.0
    return {RATE: AMOUNT_TOLERANCE * float(np.sqrt(variance))}


@dataclass(frozen=True)
class Requirement:
    """A candidate's `gain` in one figure, with the `worst` and `best` ends of its interval, and the `least` allowed.

    The gain is NaN where unknown outcomes leave only those ends.
    """

    figure: str
    gain: float
    worst: float
    best: float
    least: float

    @property
    def is_met(self) -> bool:
        return self.worst > 0 if self.figure == "impact_ratio" else self.worst >= self.least

    @property
    def is_ruled_out(self) -> bool:
        if self.figure == "impact_ratio":
            return not self.gain > PROMISING * np.nan_to_num(self.gain - self.worst)
        return self.best < self.least

    @property
    def growth(self) -> float:
        """How many times as many rows would settle it, if the gain is what it seems."""
        margin = abs(self.gain - self.least)
        half_width = self.gain - self.worst
        return (POWER * half_width / margin) ** 2 if margin > 0 and half_width > 0 else np.inf


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """How one candidate stands.

    Attributes
    ----------
    ratio : its lowest impact ratio
    predicts : whether it ranks the outcomes significantly better than chance
    harmed : the groups that it leaves significantly worse off, and below the flag's limit
    rows : how many it was judged on
    """

    requirements: tuple[Requirement, ...]
    ratio: float
    predicts: bool
    harmed: tuple[str, ...]
    rows: int

    @property
    def unmet(self) -> list[Requirement]:
        return [requirement for requirement in self.requirements if not requirement.is_met]

    @property
    def is_fairer(self) -> bool:
        return all(requirement.figure != "impact_ratio" for requirement in self.unmet)

    @property
    def has_no_loss(self) -> bool:
        return all(requirement.figure == "impact_ratio" for requirement in self.unmet)

    @property
    def verdict(self) -> str:
        if self.harmed or not self.predicts or any(requirement.is_ruled_out for requirement in self.unmet):
            return "none"
        return "unclear" if self.unmet else "adopt"

    @property
    def failed(self) -> list[str]:
        """The names of the figures that fall short."""
        names = [requirement.figure for requirement in self.unmet]
        return names + ["predicts nothing"] * (not self.predicts) + [f"harms {group}" for group in self.harmed]

    @property
    def rows_needed(self) -> float:
        """To settle an unclear verdict. It is infinite if more rows of the same kind would not."""
        if self.verdict != "unclear":
            return np.nan
        needed = self.rows * max(requirement.growth for requirement in self.unmet)
        return float(f"{needed:.2g}")

    @property
    def priority(self) -> tuple[Any, ...]:
        """The least is the one that a search puts forward."""
        if self.verdict == "adopt":
            return 0, -self.ratio
        if self.verdict == "unclear":
            knowable = [requirement for requirement in self.unmet if not np.isnan(requirement.gain)]
            seems_to_fail = any(requirement.gain < requirement.least for requirement in knowable)
            growth = max((requirement.growth for requirement in knowable), default=0.0)
            return 1, seems_to_fail, growth, -self.ratio
        least_loss = -np.nan_to_num(self.requirements[-1].best, nan=-np.inf)
        return 2, not self.predicts, not self.is_fairer, least_loss


def judge(
    comparison: ComparisonTables, tolerance: Mapping[str, float], predicts: Mapping[str, bool]
) -> dict[str, Judgement]:
    """Each candidate against the baseline."""
    standings = comparison.standings
    harmed = standings.index[standings["worse_off"] & (standings["after"] < comparison.options.ratio_limit)]
    judgements = {}
    for name in comparison.performance.index[1:]:
        row = comparison.performance.loc[name]
        requirements = [_requirement(row, "impact_ratio", 1.0, 0.0)]
        if comparison.binary:
            requirements.append(_requirement(row, "auc", 1.0, tolerance["auc"]))
        requirements.append(_requirement(row, RATE, 1.0 if comparison.high else -1.0, tolerance[RATE]))
        judgements[name] = Judgement(
            requirements=tuple(requirements),
            ratio=row["impact_ratio"],
            predicts=predicts[name],
            harmed=tuple(f"{attribute}: {group}" for model, attribute, group in harmed if model == name),
            rows=comparison.rows,
        )
    return judgements


def _requirement(row: pd.Series, figure: str, sign: float, tolerance: float) -> Requirement:
    """From a row of the table of performance. Times the `sign`, more of the figure is better."""
    columns = [f"{figure}_diff_low", f"{figure}_diff_high"]
    if figure == RATE and "outcome_diff_least" in row:
        columns = ["outcome_diff_least", "outcome_diff_most"]
    worst, best = np.sort(sign * row[columns].to_numpy(dtype=float))
    return Requirement(figure, sign * row[f"{figure}_diff"], worst, best, -tolerance)
