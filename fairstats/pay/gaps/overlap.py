"""Whether two groups have people who are alike in a control. Without any, a model has to guess."""

from __future__ import annotations

import numpy as np

from fairstats.core.arrays import Array, ratio

# They barely overlap if the control alone tells this much of who is in which, as jobs that are 90% of one sex do,
MOST_SEPARATION = 0.6
# or if this share of the group has no counterpart.
MOST_UNMATCHED = 0.5
BINS = 20


def separation(values: Array, group: Array, reference: Array) -> tuple[float, float]:
    """The R² of membership on the control's levels or bins, and the share of the group that has no counterpart.

    `values` are floats for a number, and else positions among levels. The other two are masks of rows.
    """
    mine, theirs = values[group], values[reference]
    if values.dtype.kind == "f":
        unmatched = (mine < theirs.min()) | (mine > theirs.max())
        both = np.r_[mine, theirs]
        edges = np.unique(np.quantile(both, np.linspace(0, 1, min(BINS, len(both) // 10 + 2) + 1), method="lower"))
        mine, theirs = np.searchsorted(edges, mine), np.searchsorted(edges, theirs)
    else:
        unmatched = ~np.isin(mine, theirs)
    size = max(mine.max(), theirs.max()) + 1
    ones, zeros = np.bincount(mine, minlength=size), np.bincount(theirs, minlength=size)
    left = ratio(ones * zeros, ones + zeros, 0.0).sum() / (len(mine) * len(theirs) / (len(mine) + len(theirs)))
    return float(1 - left), float(unmatched.mean())
