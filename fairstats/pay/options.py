"""The settings of a pay analysis."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class GapOptions:
    """The arguments of `fair_gap` that have these names, once they have been checked."""

    min_size: int
    limit: float
    tolerance: float
    level: float
    cov_type: str
