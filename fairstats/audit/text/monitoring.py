"""Findings for those who watch a model in use: its bounds on new rows, and its ratios over time."""

import numpy as np
import pandas as pd

from fairstats.audit.periods import ratios_over_time
from fairstats.audit.tables import AuditSetup, AuditTables, ModelContext
from fairstats.audit.text.phrases import MOST_FINDINGS, WITHIN_CHANCE
from fairstats.groups.flags import below
from fairstats.render.blocks import to_show_gap


def over_time(setup: AuditSetup, tables: AuditTables) -> list[str]:
    """A sentence for each of the groups whose ratio is lowest."""
    limit = setup.options.ratio_limit
    lines = []
    for name, table in list(ratios_over_time(setup, tables).items())[:MOST_FINDINGS]:
        ratios = table["impact_ratio"].dropna()
        n_below = int(below(ratios, limit).sum())
        n_flagged = int(table["flag"].eq(True).sum())
        line = (
            f"Over time, the impact ratio of {name!r} goes from {ratios.iloc[0]:.2f} in {ratios.index[0]} to "
            f"{ratios.iloc[-1]:.2f} in {ratios.index[-1]}. Its lowest is {ratios.min():.2f}, in {ratios.idxmin()}."
        )
        if n_below:
            line += f" It is below {limit:g} in {n_below} of {len(ratios)} periods, and is flagged in {n_flagged}."
        lines.append(line)
    return lines


def bounds_on_new_rows(context: ModelContext | None) -> list[str]:
    """A sentence for each of the fit's bounds."""
    if context is None or context.bounds is None:
        return []
    return [_bound(str(name), row) for name, row in context.bounds.iterrows()]


def _bound(name: str, row: pd.Series) -> str:
    subject = f"The fit's limit of {row['limit']:g} on the {name if name.startswith('CoD') else name.lower()}"
    if pd.isna(row["met"]):
        return f"{subject} cannot be checked on these rows."
    margin = abs(row["achieved"] - row["limit"]) or row["limit"] or 1.0
    (achieved,) = to_show_gap(min(margin, abs(row["achieved"]) or margin), row["achieved"])
    whose = f" (by {row['attribute']}, {row['group']!r} against {row['reference']!r})" if row["group"] != "" else ""
    if row["met"]:
        return f"{subject} is met on these rows, at {achieved}{whose}."
    could_be_chance = np.isfinite(row["low"]) and row["low"] <= row["limit"] <= row["high"]
    return f"{subject} is not met on these rows: it is {achieved}{whose}{WITHIN_CHANCE if could_be_chance else ''}."
