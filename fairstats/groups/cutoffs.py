"""Where the cutoff falls that favours a given share of people, and what becomes of those who tie there."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array

# Scores that differ by less than this share of their spread are tied.
TIED = 1e-9


@dataclass(frozen=True)
class Cutoff:
    """Favours the scores strictly past `value`: above it if `high`, and else below.

    If a tie is split, it holds the scores from `value` back to `tie_end`, and `tie_share` of each of them is favoured.
    """

    value: float
    high: bool
    tie_share: float = 0.0
    tie_end: float = np.nan

    def passes(self, scores: Array) -> Array:
        """Which scores are favoured outright."""
        return scores > self.value if self.high else scores < self.value

    def tied(self, scores: Array) -> Array:
        """Which scores are in a tie that is split."""
        if self.high:
            return (self.tie_end <= scores) & (scores <= self.value)
        return (self.value <= scores) & (scores <= self.tie_end)

    def favours(self, scores: Array) -> Array:
        """True or False for each score, or its share of a favourable decision if a tie is split."""
        if not self.tie_share:
            return self.passes(scores)
        return self.passes(scores) + self.tie_share * self.tied(scores)

    @property
    def edges(self) -> list[float]:
        """The scores at which `favours` changes."""
        if not self.tie_share:
            return [self.value]
        past_the_tie = np.nextafter(self.tie_end, -np.inf if self.high else np.inf)
        return [self.value, self.tie_end, float(past_the_tie)]


@dataclass(frozen=True, eq=False)
class RankedScores:
    """`scores` in rising order, and the running total of their weights, which is None if all weigh alike.

    `shared` marks the entries that stand for several people each. By default none does.
    """

    scores: Array
    cumulative: Array | None = None
    shared: Array | None = None

    @classmethod
    def of(cls, scores: Array, weights: Array | None) -> RankedScores:
        if weights is None:
            return cls(np.sort(scores))
        order = np.argsort(scores)
        return cls(scores[order], np.cumsum(weights[order]))

    def quantiles(self, shares: Array | list[float]) -> Array:
        """For each share, the least score that at least that share of the weight does not pass."""
        shares = np.asarray(shares) * (1 - 1e-12)  # so that rounding does not carry a share on to the next score
        if self.cumulative is None:
            ranks = np.ceil(shares * len(self.scores)).astype(int)
            return self.scores[np.maximum(ranks - 1, 0)]
        return self.scores[np.searchsorted(self.cumulative, shares * self.cumulative[-1])]

    def keeping_ties(self, share: float, high: bool) -> Cutoff:
        """The cutoff that comes nearest to favouring this share, with one decision for all who tie.

        It is midway between two scores, so that rounding in a later prediction changes nobody's decision.
        """
        share_below = 1 - share if high else share
        start, stop, margin = self._tie_at(share_below)
        places = [place for place in (stop, start) if 0 < place < len(self.scores)]
        if not places:  # everyone has one score, and nobody is past it
            clearance = max(margin, 1e-9)
            value = self.scores[0] + clearance if high else self.scores[0] - clearance
            return Cutoff(float(value), high)
        nearest = min(places, key=lambda place: abs(self._share_before(place) - share_below))
        return Cutoff(float(self.scores[nearest - 1] + self.scores[nearest]) / 2, high)

    def splitting_ties(self, share: float, high: bool) -> Cutoff:
        """The cutoff that favours this share. People who tie at it are all favoured in the same proportion.

        That is what drawing lots among them would give on average. One person is never split.
        """
        share_below = 1 - share if high else share
        start, stop, _ = self._tie_at(share_below)
        share_before_tie = self._share_before(start)
        share_through_tie = self._share_before(stop)
        part_below = (share_below - share_before_tie) / (share_through_tie - share_before_tie)
        several_people = stop - start > 1 or (self.shared is not None and self.shared[start])
        falls_inside = 1e-9 < part_below < 1 - 1e-9
        if not (several_people and falls_inside):
            return self.keeping_ties(share, high)
        lowest = float(self.scores[start])
        highest = float(self.scores[stop - 1])
        if high:
            return Cutoff(highest, high, tie_share=1 - part_below, tie_end=lowest)
        return Cutoff(lowest, high, tie_share=part_below, tie_end=highest)

    def _tie_at(self, share_below: float) -> tuple[int, int, float]:
        """Where the scores that tie with this quantile start and stop, and how far from it they may lie."""
        low, quantile, high = self.quantiles([0.05, share_below, 0.95])
        margin = TIED * (high - low) + 1e-13 * abs(quantile)
        start = np.searchsorted(self.scores, quantile - margin, side="left")
        stop = np.searchsorted(self.scores, quantile + margin, side="right")
        return int(start), int(stop), float(margin)

    def _share_before(self, place: int) -> float:
        """The share of the weight that the scores before this place have."""
        if self.cumulative is None:
            return place / len(self.scores)
        return float(self.cumulative[place - 1] / self.cumulative[-1]) if place else 0.0
