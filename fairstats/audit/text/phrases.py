"""What an audit's sentences have in common."""

import pandas as pd
import scipy

from fairstats.audit.tables import AuditSetup
from fairstats.errors import listing
from fairstats.groups.sizes import TESTED_ROWS

# Of any one kind.
MOST_FINDINGS = 4
WITHIN_CHANCE = ", within what chance could give"


def interval_phrase(setup: AuditSetup, low: str, high: str) -> str:
    return f"{100 * setup.options.level:g}% interval {low} to {high}"


def interval_excludes(row: pd.Series, figure: str, no_gap: float) -> bool:
    """Whether a group's interval for this figure leaves out the value that it has when there is no gap."""
    return bool(row[f"{figure}_low"] > no_gap or row[f"{figure}_high"] < no_gap)


def beyond_chance_among(setup: AuditSetup, groups: pd.DataFrame, figure: str) -> pd.Series:
    """Whether each group's figure is clear of 0, once its interval is widened to allow for picking among them all."""
    alpha = 1 - setup.options.level
    allowance = scipy.special.ndtri(alpha / 2 / max(len(groups), 1)) / scipy.special.ndtri(alpha / 2)
    margin = (groups[f"{figure}_high"] - groups[f"{figure}_low"]) / 2
    return groups[figure].abs() > allowance * margin


def reference_row(groups: pd.DataFrame) -> pd.Series:
    """Among one attribute's groups. The row's `name` is the reference's label."""
    return groups[groups["reference"]].iloc[0]


def group_names(groups: pd.DataFrame) -> str:
    return listing(f"{attribute}: {group}" for attribute, group in groups.index)


def smallness(setup: AuditSetup) -> str:
    """What makes a group too small to compare."""
    whole = "the weight" if setup.columns.roles.weights else "all"
    return f"under {TESTED_ROWS} rows and under {100 * setup.options.min_share:g}% of {whole}"
