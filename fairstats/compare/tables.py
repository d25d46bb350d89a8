"""What a comparison found, as plain tables."""

from dataclasses import dataclass

import pandas as pd

from fairstats.audit.options import AuditOptions
from fairstats.data.roles import Roles


@dataclass(frozen=True, eq=False, kw_only=True)
class ComparisonTables:
    """The figures of a comparison. The first model is the baseline.

    Attributes
    ----------
    standings : by (model, attribute, group): its ratio to the best-off `before` and `after`, and `worse_off`
    tries : how many models the intervals of differences allow for
    per_unit : whether outcomes are rates, for one unit of an exposure
    event, binary, high : what the outcome's mean is of, whether that is a rate, and whether more is better
    cautions, notes : what was warned of, and what else a reader should know
    refusals : what to say of labels that counted as unknown
    named : the attributes whose reference the caller chose
    """

    performance: pd.DataFrame
    groups: pd.DataFrame
    swaps: pd.DataFrame
    standings: pd.DataFrame
    calibration: pd.DataFrame
    tries: int
    per_unit: bool
    assumed_rate: float | None
    options: AuditOptions
    roles: Roles
    rows: int
    event: str
    binary: bool
    high: bool
    cautions: tuple[str, ...]
    notes: tuple[str, ...]
    refusals: tuple[str, ...]
    named: frozenset[str]

    @property
    def baseline(self) -> str:
        return str(self.performance.index[0])

    @property
    def outcome_label(self) -> str:
        if self.per_unit:
            return f"Rate of {self.event} for one unit of exposure among the selected"
        return f"{'Share with' if self.binary else 'Mean'} {self.event} among the selected"
