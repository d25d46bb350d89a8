"""The rule that turns a model's scores into favourable and unfavourable decisions."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fairstats.constraints.rows import Rows
from fairstats.core.arrays import Array
from fairstats.families.base import Family

# Scores that differ by less than this share of their size are tied, and get the same decision.
TIED = 1e-9


@dataclass(frozen=True)
class Decision:
    """Favours the rows past a `cutoff` on the linear predictor: above it if `high`, and else below.

    The caller set either the share to `select`, or a `threshold` on the predicted mean. With `select`, the cutoff is
    None until a model's scores have fixed it. `selected` is the share of the training rows that it then favours.
    """

    high: bool
    select: float | None
    threshold: float | None
    cutoff: float | None = None
    selected: float | None = None

    @property
    def sign(self) -> float:
        return 1.0 if self.high else -1.0

    def on_mean(self, family: Family, cutoff: float | None = None) -> float:
        """Its cutoff, or another model's under the same rule, on the scale of the predicted mean."""
        return (
            self.threshold
            if self.threshold is not None
            else float(family.mean(np.array(self.cutoff if cutoff is None else cutoff)))
        )

    def favours(self, linear: Array) -> Array:
        assert self.cutoff is not None
        return linear > self.cutoff if self.high else linear < self.cutoff

    def fixed(self, rows: Rows, point: Array) -> Decision:
        """With the cutoff that comes nearest to the share, if it has none yet, and the share that it selects."""
        rule = self if self.cutoff is not None else replace(self, cutoff=self._cutoff(rows, point))
        return replace(rule, selected=rows.average(rule.favours(rows.linear(point))))

    def _cutoff(self, rows: Rows, point: Array) -> float:
        """Midway between two scores, so that rounding in a later prediction changes no training row's decision."""
        assert self.select is not None
        linear, share = rows.linear(point), 1 - self.select if self.high else self.select
        low, last, high = rows.quantiles(point, [0.05, share, 0.95])
        margin = TIED * (high - low) + 1e-13 * abs(last)
        with_ties, without = linear <= last + margin, linear < last - margin
        below = min((with_ties, without), key=lambda rows_below: abs(rows.average(rows_below) - share))
        if below.all() or not below.any():
            below = without if below.all() else with_ties
        if below.all() or not below.any():  # all rows have one score
            return float(last + self.sign * max(margin, 1e-9))
        return float(np.where(below, linear, -np.inf).max() + np.where(below, np.inf, linear).min()) / 2
