"""The estimates of a path, grouped by the regression that made them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from fairstats.errors import (
    InfeasibleError,
    TooFewRows,
    warn,
)
from fairstats.regression.fitting import Solver
from fairstats.regression.model import BoundedEstimate, BoundedRegression
from fairstats.regression.tuning.text import list_limits


@dataclass(frozen=True, eq=False)
class Stretch:
    """The part of a path that one regression fitted: its estimates, by their limits.

    A path has several if the plain fit meets its looser limits, or if only some limits bind on the probabilities.
    """

    regression: BoundedRegression
    by_limit: dict[float, BoundedEstimate]

    @property
    def limits(self) -> list[float]:
        return list(self.by_limit)

    @property
    def estimates(self) -> list[BoundedEstimate]:
        return list(self.by_limit.values())


def in_order_of_limits(stretches: Sequence[Stretch], tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One table for the path, from a table for each stretch."""
    indexed = [table.set_axis(stretch.limits) for stretch, table in zip(stretches, tables, strict=True)]
    return pd.concat(indexed).sort_index().reset_index(drop=True)


def fit_stretches(regression: BoundedRegression, grid: Sequence[float]) -> list[Stretch]:
    """Fit at every limit. Those that cannot be met are left out with a warning, unless that is all of them."""
    stretches: dict[BoundedRegression, Stretch] = {}
    failures: dict[float, Exception] = {}
    outcomes = Solver(regression, "exact").along(grid, tolerated=(TooFewRows, InfeasibleError))
    for limit, outcome in zip(grid, outcomes, strict=True):
        if isinstance(outcome, Exception):
            failures[limit] = outcome
        else:
            stretch = stretches.setdefault(outcome.regression, Stretch(outcome.regression, {}))
            stretch.by_limit[limit] = outcome.estimate
    if not stretches:
        loosest = grid[0] if regression.options.leading.lower else grid[-1]
        raise failures[loosest]
    _warn_of_omitted(failures, regression.options.limit_name)
    return list(stretches.values())


def _warn_of_omitted(failures: Mapping[float, Exception], limit_name: str) -> None:
    uncertain = [limit for limit, error in failures.items() if isinstance(error, TooFewRows)]
    if uncertain:
        warn(
            f"The sample is too small to promise {limit_name} of {list_limits(uncertain)} with that confidence, "
            "so the path leaves them out."
        )
    infeasible = [limit for limit, error in failures.items() if isinstance(error, InfeasibleError)]
    if infeasible:
        warn(f"No useful model was found at {limit_name} of {list_limits(infeasible)}, so the path leaves them out.")
