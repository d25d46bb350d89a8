"""A decision's cutoff and its groups' rates, from one pass over rows that cannot be sorted.

A sample says roughly where the cutoff lies. The pass adds up each group's weight between many candidates near there,
and the candidate that comes nearest to the share is then chosen. So the rates at that cutoff are exact.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from fairstats.bounds.base import Inequalities
from fairstats.bounds.contrasts.smoothing import RowSmoothing, Smoothing
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rates import RateContrasts
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array, ratio, split

# The candidates select, in the sample, up to this much more or less than the share. That is many standard errors.
WINDOW = 0.01
CANDIDATES = 401


@dataclass(frozen=True, eq=False)
class DecisionCounter:
    """A task for a worker. The `cutoffs` run from the one that favours most rows to the one that favours fewest."""

    parts: Sequence[RateContrasts]
    decision: Decision
    point: Array
    cutoffs: Array

    @classmethod
    def of(cls, parts: Sequence[Inequalities], decision: Decision, point: Array, sample: Rows) -> DecisionCounter:
        """For those of the `parts` that are on the decision."""
        if decision.cutoff is not None:
            cutoffs = [decision.cutoff]
        else:
            assert decision.select is not None
            ranked = sample.ranked(point)
            shares = np.clip(decision.select + np.linspace(-WINDOW, WINDOW, CANDIDATES), 0, 1)
            cutoffs = sorted({ranked.keeping_ties(share, decision.high).value for share in shares})
        return cls(_on_decision(parts), decision, point, np.array(cutoffs if decision.high else cutoffs[::-1]))

    def tally(self, rows: Rows) -> Array:
        """(1 + groups, 1 + cutoffs): the weight of the rows that pass just so many cutoffs, in all and by group."""
        sign = self.decision.sign
        n_passed = np.searchsorted(sign * self.cutoffs, sign * rows.linear(self.point))
        shape = (len(rows), 1 + len(self.cutoffs))
        weights = scipy.sparse.csr_array((rows.mass, n_passed, np.arange(len(rows) + 1)), shape)
        by_group = [(part.groups.members(rows, whole=False) @ weights).toarray() for part in self.parts]
        return np.vstack([weights.sum(axis=0), *by_group])

    def result(self, tally: Array) -> tuple[Decision, dict[Inequalities, Array]]:
        """From the sum of all tallies, the decision with its cutoff, and each part's values."""
        totals = tally.sum(axis=1, keepdims=True)
        rates = ratio(np.cumsum(tally[:, :0:-1], axis=1)[:, ::-1], totals)
        select = self.decision.select
        nearest = 0 if select is None else np.abs(rates[0] - select).argmin()
        decision = replace(self.decision, cutoff=float(self.cutoffs[nearest]), selected=float(rates[0, nearest]))
        _, *by_part = split(rates[:, nearest], [1, *(len(part.groups.sizes) for part in self.parts)])
        return decision, {part: part.compare(own) for part, own in zip(self.parts, by_part, strict=True)}


@dataclass(frozen=True, eq=False)
class RateSlopes:
    """A task for a worker, which sums the gradients of the smoothed rates. Those of a sample are rough."""

    parts: Sequence[RateContrasts]
    smoothing: RowSmoothing
    keeps_share: bool

    @classmethod
    def of(cls, parts: Sequence[Inequalities], decision: Decision, point: Array, sample: Rows) -> RateSlopes:
        """For those of the `parts` that are on the decision."""
        smoothing = Smoothing.around(sample, point, decision)
        return cls(_on_decision(parts), smoothing.of_any_rows(smoothing.decisions(point)), decision.select is not None)

    def sums(self, rows: Rows) -> Array:
        """(1 + groups, 3 + k): for all rows and then for each group, the weight and the smoothing's sums."""
        everyone = scipy.sparse.csr_array(np.ones((1, len(rows))))
        by_group = [part.groups.members(rows, whole=False) for part in self.parts]
        members = scipy.sparse.vstack([everyone, *by_group], "csr")
        return np.c_[members @ rows.mass, self.smoothing.sums(rows, members)]

    def jacobians(self, sums: Array) -> dict[Inequalities, Array]:
        """(groups, 1 + k) for each part. Where a share is selected, the cutoff moves to keep it."""
        slopes, gradients = np.hsplit(ratio(sums[:, 1:], sums[:, :1], 0.0), [1])
        if self.keeps_share:
            gradients = gradients - slopes / slopes[0] * gradients[0]
        ends = np.cumsum([1, *(len(part.groups.sizes) for part in self.parts)])
        return dict(zip(self.parts, np.vsplit(gradients, ends)[1:-1], strict=True))


def _on_decision(parts: Sequence[Inequalities]) -> list[RateContrasts]:
    return [part for part in parts if isinstance(part, RateContrasts)]
