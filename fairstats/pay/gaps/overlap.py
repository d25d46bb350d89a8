"""Whether two groups have people who are alike in a control. Without any, a model has to guess."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array, ratio

# They barely overlap if the control alone tells this much of who is in which, as jobs that are 90% of one sex do,
MOST_SEPARATION = 0.6
# or if this share of the group has no counterpart.
MOST_UNMATCHED = 0.5
MOST_BINS = 20


@dataclass(frozen=True)
class Overlap:
    """The common support of a group and its reference in one control.

    Attributes
    ----------
    separation : the R² of membership on the control's levels, or on its bins if it is a number
    unmatched : the share of the group at a level that the reference lacks, or outside the reference's range
    """

    separation: float
    unmatched: float

    @classmethod
    def of(cls, values: Array, in_group: Array, in_reference: Array) -> Overlap:
        """`values` are floats for a number, and else positions among levels. The other two are masks of rows."""
        group = values[in_group]
        reference = values[in_reference]
        if values.dtype.kind == "f":
            is_unmatched = (group < reference.min()) | (group > reference.max())
            edges = _quantile_edges(np.r_[group, reference])
            group = np.searchsorted(edges, group)
            reference = np.searchsorted(edges, reference)
        else:
            is_unmatched = ~np.isin(group, reference)
        return cls(_membership_r_squared(group, reference), float(is_unmatched.mean()))

    @property
    def is_slight(self) -> bool:
        return self.separation > MOST_SEPARATION or self.unmatched > MOST_UNMATCHED


def _quantile_edges(values: Array) -> Array:
    """Of bins with equal numbers of people: about ten in each, until there would be too many bins."""
    bins = min(MOST_BINS, len(values) // 10 + 2)
    return np.unique(np.quantile(values, np.linspace(0, 1, bins + 1), method="lower"))


def _membership_r_squared(group: Array, reference: Array) -> float:
    """From each person's level. An indicator with a ones and b zeros has the sum of squares ab / (a + b)."""
    levels = max(group.max(), reference.max()) + 1
    ones = np.bincount(group, minlength=levels)
    zeros = np.bincount(reference, minlength=levels)
    within_levels = ratio(ones * zeros, ones + zeros, 0.0).sum()
    total = len(group) * len(reference) / (len(group) + len(reference))
    return float(1 - within_levels / total)
