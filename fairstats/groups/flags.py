"""The verdict on a group: whether its impact ratio is past the limit, and by more than chance."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fairstats.core.arrays import Array


def below(ratio: Any, limit: Any) -> Any:
    """Whether a ratio is under a limit, and not by rounding alone: 600 in 1,000 against 750 is four fifths."""
    return ratio < limit * (1 - 1e-12)


def flags(table: Mapping[str, Array], ratio_limit: float, level: float) -> Array:
    """Which groups are flagged, from an audit's columns. The test allows for how many groups were compared."""
    ratio = table["impact_ratio"]
    too_low = below(ratio, ratio_limit)
    # Above the limit's inverse, it is the reference that is at a disadvantage.
    too_high = below(1 / ratio_limit, ratio)
    # Where the reference's rate is 0 there is no ratio.
    unmatched = ~table["small"] & np.isnan(ratio) & (table["rate_diff"] > 0)
    significant = table["p_adjusted"] < 1 - level
    return np.asarray((too_low | too_high | unmatched) & significant)
