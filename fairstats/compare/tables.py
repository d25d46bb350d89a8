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
    event, binary, high : what the outcome's mean is of, whether that is a rate, and whether more is better
    cautions, notes : what was warned of, and what else a reader should know
    refusals : what to say of labels that counted as unknown
    named : the attributes whose reference the caller chose
    """

    performance: pd.DataFrame
    groups: pd.DataFrame
    swaps: pd.DataFrame
    calibration: pd.DataFrame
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
        return f"{'Share with' if self.binary else 'Mean'} {self.event} among the selected"
