"""How well scores put the rows where something happened above the others."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairstats.audit.statistics.distribution import Distribution
from fairstats.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Ranking:
    """The scores of the rows with the event, and of those without. It adds up over chunks."""

    events: Distribution
    others: Distribution

    @classmethod
    def of(cls, scores: Array, event: Array, weights: Array | None, limit: int | None = None) -> Ranking:
        def scores_among(rows: Array) -> Distribution:
            return Distribution.of(scores[rows], None if weights is None else weights[rows], limit)

        return cls(events=scores_among(event), others=scores_among(~event))

    def __add__(self, other: Ranking) -> Ranking:
        return Ranking(self.events + other.events, self.others + other.others)

    @property
    def auc(self) -> float:
        """The chance that a row with the event outscores one without, where a tie counts half."""
        if not self.events.total or not self.others.total:
            return np.nan
        return float(self.events.weights @ self.others.placement(self.events.values) / self.events.total)
