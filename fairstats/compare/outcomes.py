"""The outcome among those whom a model selects, and what can be said of it when some outcomes are not known.

If outcomes are known only for those who were approved before, a new model's known outcomes leave out the very people
whom it swaps in. Their mean would flatter it. So a rate is given only where the unknown outcomes could not matter.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairstats.audit.statistics.paired import LinearisedStatistic, Selection
from fairstats.compare.cases import Outcome
from fairstats.core.arrays import Array, ratio

RATE = "outcome_rate_selected"
# Unknown outcomes do not matter to a figure if they could move it by no more than this share of its standard error.
IMMATERIAL = 0.5


@dataclass(frozen=True, eq=False)
class OutcomeRates:
    """A rate is the outcome's mean, or with an exposure its total over the exposure's. The `weights` add up to 1."""

    outcome: Outcome
    weights: Array
    clusters: Array | None
    level: float

    @cached_property
    def unknown(self) -> Array:
        return np.isnan(self.outcome.values)

    @cached_property
    def exposure(self) -> Array:
        """A row with no outcome is taken to have the mean exposure of the others."""
        exposure = self.outcome.exposure
        if exposure is None:
            return np.ones(len(self.weights))
        mean = np.average(exposure[~self.unknown], weights=self.weights[~self.unknown])
        return np.where(self.unknown, mean, exposure)

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The lowest and the highest rate that any row is known to have."""
        rates = self.outcome.values / self.exposure
        return float(np.nanmin(rates)), float(np.nanmax(rates))

    def among_selected(self, selection: Selection, y: Array | None = None) -> LinearisedStatistic:
        """Where the outcome is known. `y` takes the place of the outcomes."""
        y = self.outcome.values if y is None else y
        if self.outcome.exposure is None:
            return selection.outcome(y)
        return selection.outcome(y) / selection.outcome(np.where(np.isnan(y), np.nan, self.exposure))

    def among(self, members: Array) -> float:
        """NaN if the unknown outcomes among these rows could matter."""
        known_rate = self._known_rate(members)
        return np.nan if self._could_matter(known_rate, self._unknown_share(members, members)) else known_rate.value

    def _known_rate(self, members: Array) -> LinearisedStatistic:
        weights = self.weights * members * ~self.unknown
        return LinearisedStatistic.mean(self.outcome.values / self.exposure, weights * self.exposure)

    def _unknown_share(self, rows: Array, among: Array) -> float:
        """The exposure of those of the `rows` that have no outcome, as a share of all that is `among` some others."""
        exposure = self.weights * self.exposure
        return float(ratio(exposure @ np.abs(rows * self.unknown), exposure @ among, 0.0))

    def _could_matter(self, statistic: LinearisedStatistic, unknown_share: float) -> bool:
        lowest, highest = self.extremes
        standard_error = np.linalg.norm(statistic.influence)
        return unknown_share > 0 and not unknown_share * (highest - lowest) <= IMMATERIAL * standard_error

    def with_unknown(self, new: Selection, old: Selection) -> dict[str, float]:
        """The cells of the table of performance that unknown outcomes change or add, for `new` against `old`."""
        cells = {RATE: self.among(new.chosen)}
        if new is old:
            return cells

        swapped = new.chosen - old.chosen
        usual = self._known_rate(old.chosen).value
        of_lost = np.nan_to_num(self._known_rate(np.maximum(-swapped, 0)).value, nan=usual)

        def change(of_gained: float, of_lost: float) -> LinearisedStatistic:
            """If the unknown outcomes among those who are swapped in, and out, have these rates."""
            rates = np.select([swapped > 0, swapped < 0], [of_gained, of_lost], usual)
            y = np.where(self.unknown, rates * self.exposure, self.outcome.values)
            return self.among_selected(new, y) - self.among_selected(old, y)

        # The change is a straight line in the rate among those who are swapped in.
        at_zero = change(0.0, of_lost).value
        slope = change(1.0, of_lost).value - at_zero
        some_gained = bool((self.unknown & (swapped > 0)).any())
        cells["outcome_break_even"] = -at_zero / slope if some_gained else np.nan

        assumed = self.outcome.assumed_rate
        estimate = change(of_lost if assumed is None else assumed, of_lost)
        difference = estimate.value
        low, high = least, most = estimate.interval(self.clusters, self.level)
        if assumed is not None:
            cells[RATE] = self.among(old.chosen) + difference
        elif self._could_matter(estimate, self._unknown_share(swapped, new.chosen)):
            lowest, highest = self.extremes
            difference = low = high = np.nan
            least, _ = change(lowest, highest).interval(self.clusters, self.level)
            _, most = change(highest, lowest).interval(self.clusters, self.level)
        return cells | {
            f"{RATE}_diff": difference,
            f"{RATE}_diff_low": low,
            f"{RATE}_diff_high": high,
            "outcome_diff_least": least,
            "outcome_diff_most": most,
        }
