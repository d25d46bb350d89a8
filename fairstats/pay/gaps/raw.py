"""The figures that need no model: gaps in means and medians, and the make-up of the pay quartiles."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairstats.audit.statistics.distribution import Distribution
from fairstats.core.arrays import Array, ratio

QUARTILES = ("lower", "lower middle", "upper middle", "upper")


@dataclass(frozen=True, eq=False)
class GroupAverages:
    """Each group's number of people, and its weighted mean and median of some amount."""

    counts: Array
    means: Array
    medians: Array

    @classmethod
    def of(cls, amounts: Array, weights: Array, rows_by_group: list[Array], min_size: int) -> GroupAverages:
        """The averages of fewer than `min_size` people are held back, as NaN."""
        counts = np.array([len(rows) for rows in rows_by_group])
        means = np.full(len(counts), np.nan)
        medians = np.full(len(counts), np.nan)
        for position, rows in enumerate(rows_by_group):
            if len(rows) >= min_size:
                means[position] = np.average(amounts[rows], weights=weights[rows])
                medians[position] = Distribution.of(amounts[rows], weights[rows]).quantile([0.5])[0]
        return cls(counts, means, medians)

    def only(self, is_shown: Array) -> GroupAverages:
        """With NaN for the other groups. Their counts are held back too."""
        counts, means, medians = np.where(is_shown, [self.counts, self.means, self.medians], np.nan)
        return GroupAverages(self.counts if is_shown.all() else counts, means, medians)


def relative_gap(averages: Array, reference: int) -> Array:
    """As a share of the reference's average, and positive when the group has less."""
    return ratio(averages[reference] - averages, averages[reference])


def quartile_membership(pay: Array, weights: Array) -> Array:
    """(rows, 4): how much of each person is in each quarter of the staff, ranked by pay.

    People on one pay are alike to the ranking. If a boundary falls among them, each is shared between the quarters in
    the same proportion, so that no group gains by the order of the rows.
    """
    ranks = np.unique(pay, return_inverse=True)[1]
    # Each distinct pay takes up a stretch of the cumulative weight, and so does each quarter.
    lengths = np.bincount(ranks, weights)[:, None]
    ends = np.cumsum(lengths, axis=0)
    starts = ends - lengths
    boundaries = np.linspace(0, ends[-1, 0], len(QUARTILES) + 1)
    overlap = np.minimum(ends, boundaries[1:]) - np.maximum(starts, boundaries[:-1])
    shares = np.maximum(overlap, 0) / lengths
    return np.asarray(shares[ranks])
