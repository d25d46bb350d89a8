"""Strata that are periods of time, such as months, and each group's impact ratio along them."""

import re

import pandas as pd

from fairstats.audit.tables import AuditSetup, AuditTables
from fairstats.data.columns import Label

# Numbers are taken for periods only if their column's name says so.
NAME_OF_A_PERIOD = re.compile(r"(?<![a-z])(day|week|month|quarter|year|period|date|vintage)(?![a-z])")
# The ways in which a month, a quarter or a day is commonly written.
DATE_FORMATS = ("ISO8601", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%y", "%b", "%B")
QUARTER = re.compile(r"(\d{4}[- ]?)?Q[1-4]")
MOST_LINES = 6


def periods_of(setup: AuditSetup) -> list[Label] | None:
    """The strata in the order of time. None unless they are periods."""
    if setup.strata is None or len(setup.strata.parts) != 1:
        return None
    labels = list(setup.strata.parts[0].labels)
    if all(isinstance(label, int | float) for label in labels):
        return labels if NAME_OF_A_PERIOD.search(setup.strata.name.lower()) else None

    texts = pd.Index([str(label) for label in labels])
    if all(QUARTER.fullmatch(text) for text in texts):
        return labels
    for date_format in DATE_FORMATS:
        dates = pd.to_datetime(texts, format=date_format, errors="coerce", utc=True)
        if dates.notna().all() and not texts.str.fullmatch(r"\d{1,4}").all():
            return [labels[position] for position in dates.argsort()]
    return None


def ratios_over_time(setup: AuditSetup, tables: AuditTables) -> dict[str, pd.DataFrame]:
    """For the groups with the lowest ratios, their rows of the table of strata by period. Empty without periods."""
    periods = periods_of(setup)
    if periods is None or setup.strata is None or tables.strata is None or not tables.decides:
        return {}
    groups = tables.groups
    compared = groups[tables.of(setup.singles) & ~groups["small"] & ~groups["reference"]]
    strata = tables.strata.table.dropna(subset="impact_ratio")
    by_group = {}
    for attribute, group in compared.sort_values("impact_ratio").index[:MOST_LINES]:
        is_own = [key[1:] == (attribute, group) for key in strata.index]
        own = strata[is_own].droplevel(["attribute", "group"])
        if len(own) > 1:
            by_group[f"{attribute}: {group}"] = own.reindex(pd.Index(periods, name=setup.strata.name, dtype=object))
    return by_group
