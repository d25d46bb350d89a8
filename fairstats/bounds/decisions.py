"""The rule that turns a model's scores into favourable and unfavourable decisions."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array
from fairstats.families.base import Family
from fairstats.groups.cutoffs import Cutoff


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
        """Times this, a higher linear predictor is the more favourable."""
        return 1.0 if self.high else -1.0

    def on_mean(self, family: Family, cutoff: float | None = None) -> float:
        """Its cutoff, or another model's under the same rule, on the scale of the predicted mean."""
        if self.threshold is not None:
            return self.threshold
        linear = self.cutoff if cutoff is None else cutoff
        return float(family.mean(np.array(linear)))

    def favours(self, linear: Array) -> Array:
        """Which rows get the favourable decision."""
        assert self.cutoff is not None
        return Cutoff(self.cutoff, self.high).passes(linear)

    def fixed(self, rows: Rows, point: Array) -> Decision:
        """With the cutoff that comes nearest to the share, if it has none yet, and the share that it selects."""
        rule = self
        if self.cutoff is None:
            assert self.select is not None
            cutoff = rows.ranked(point).keeping_ties(self.select, self.high)
            rule = replace(self, cutoff=cutoff.value)
        favoured = rule.favours(rows.linear(point))
        return replace(rule, selected=rows.average(favoured))
