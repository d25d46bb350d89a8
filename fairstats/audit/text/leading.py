"""Which groups a short table or a report's first picture has room for."""

import numpy as np
import pandas as pd

from fairstats.audit.tables import AuditSetup, AuditTables, worse_over_better
from fairstats.audit.text.mean_gaps import intersection_apart, widest_gap
from fairstats.core.arrays import Array

PICTURE_ROWS = 12
SUMMARY_ROWS = 24


def pictured_groups(setup: AuditSetup, tables: AuditTables) -> Array:
    """For each row of `groups`, whether a report's first picture has it."""
    return _leading(setup, tables, PICTURE_ROWS)


def printed_groups(setup: AuditSetup, tables: AuditTables) -> Array:
    """The same for a short summary."""
    return _leading(setup, tables, SUMMARY_ROWS)


def _leading(setup: AuditSetup, tables: AuditTables, most: int) -> Array:
    """All of a few groups. Of more, those that matter most, each with its reference."""
    groups = tables.groups
    if len(groups) <= PICTURE_ROWS:
        return np.ones(len(groups), dtype=bool)
    attributes = groups.index.get_level_values(0)
    is_reference = groups["reference"].to_numpy()
    chosen = np.zeros(len(groups), dtype=bool)
    for row in _by_importance(setup, tables):
        with_row = chosen | (is_reference & (attributes == attributes[row]))
        with_row[row] = True
        if with_row.sum() <= most:
            chosen = with_row
        if chosen.sum() == most:
            break
    return chosen


def _by_importance(setup: AuditSetup, tables: AuditTables) -> Array:
    """Positions in `groups`: the worst flags, each attribute's widest gap, and then its other groups, small ones last.

    An intersection's group is there only if the findings single it out, or if the caller listed the intersection.
    """
    groups = tables.groups
    is_single = tables.of(setup.singles)
    is_flagged = np.zeros(len(groups), dtype=bool)
    size = groups["smd"].abs()
    if tables.decides:
        is_flagged = groups["flag"].to_numpy()
        size = 1 - worse_over_better(groups)
    size = size.fillna(0).to_numpy()

    flag_order = np.flatnonzero(is_flagged)[np.argsort(-size[is_flagged], kind="stable")]
    is_worst_flag = np.isin(np.arange(len(groups)), flag_order[:2])
    is_widest = _are_widest(setup, tables)
    tiers = [is_worst_flag, is_widest, is_single & is_flagged, is_single & ~groups["small"].to_numpy(), is_single]
    if isinstance(setup.options.intersections, list | tuple):
        tiers.append(~is_single)
    tier = np.select(tiers, range(len(tiers)), len(tiers))
    order = np.lexsort((-size, tier))
    return order[tier[order] < len(tiers)]


def _are_widest(setup: AuditSetup, tables: AuditTables) -> Array:
    """For each group, whether it is the one that a finding on the mean would name."""
    keys = []
    for attribute in setup.singles:
        row: pd.Series | None = widest_gap(tables.groups_of(attribute))
        if row is not None:
            keys.append((attribute, row.name))
    intersection = intersection_apart(setup, tables)
    if intersection is not None:
        keys.append(intersection)
    return np.array([key in keys for key in tables.groups.index])
