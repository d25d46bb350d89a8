"""Findings on the gaps that remain when like is compared with like."""

import pandas as pd

from fairstats.audit.statistics.intervals import column_names
from fairstats.audit.tables import AuditSetup, AuditTables
from fairstats.audit.text.phrases import MOST_FINDINGS, WITHIN_CHANCE, interval_excludes, interval_phrase, reference_row
from fairstats.render.blocks import to_show_gap


def adjusted_gaps(setup: AuditSetup, tables: AuditTables) -> list[str]:
    """In the rates, or without a decision in the means. There are none without strata or controls."""
    if tables.decides and "adjusted_odds_ratio" in tables.groups:
        return _rate_gaps(setup, tables)
    if not tables.decides and "adjusted_mean_diff" in tables.groups:
        return _mean_gaps(setup, tables)
    return []


def _rate_gaps(setup: AuditSetup, tables: AuditTables) -> list[str]:
    """The flagged groups first, then any whose gap is reversed, then each attribute's clearest adjusted gap."""
    ranked = []
    for attribute in setup.singles:
        groups = tables.groups_of(attribute)
        compared = groups[~groups["small"] & groups["adjusted_odds_ratio_low"].notna()].sort_values("pooled_p_value")
        for place, (_, row) in enumerate(compared.iterrows()):
            reverses = _reverses(row)
            if row["flag"] or reverses or place == 0:
                priority = (not row["flag"], not reverses, place)
                ranked.append((priority, _rate_gap(setup, row, reference_row(groups).name, reverses)))
    ranked.sort(key=lambda finding: finding[0])
    return [line for _, line in ranked[: MOST_FINDINGS + len(setup.singles)]]


def _reverses(row: pd.Series) -> bool:
    """Simpson's paradox. Two gaps that may both be chance often differ in sign, so one must be beyond chance."""
    opposed = (row["odds_ratio"] - 1) * (row["adjusted_odds_ratio"] - 1) < -1e-12
    beyond_chance = interval_excludes(row, "odds_ratio", 1) or interval_excludes(row, "adjusted_odds_ratio", 1)
    return bool(opposed and beyond_chance)


def _rate_gap(setup: AuditSetup, row: pd.Series, reference: object, reverses: bool) -> str:
    points, low, high = (100 * row[column] for column in column_names("marginal_effect"))
    side = "above" if points > 0 else "below"
    interval = interval_phrase(setup, f"{low:+.1f}", f"{high:+.1f}")
    chance = "" if interval_excludes(row, "adjusted_odds_ratio", 1) else WITHIN_CHANCE
    line = (
        f"Allowing for {setup.allowed_for}, the rate for {row.name!r} is {abs(points):.1f} points {side} that for "
        f"{reference!r} ({interval}){chance}. The odds ratio is {row['adjusted_odds_ratio']:.2f}, against "
        f"{row['odds_ratio']:.2f} without allowing for that."
    )
    if reverses:
        line += " So the gap reverses when like is compared with like: it comes from how the groups are spread."
    if row.get("homogeneity_p_value", 1) < 1 - setup.options.level:
        line += " The gap differs between the strata by more than chance, so read each one's own figures."
    return line


def _mean_gaps(setup: AuditSetup, tables: AuditTables) -> list[str]:
    """Each attribute's widest gap in the mean, among like people."""
    lines = []
    for attribute in setup.singles:
        groups = tables.groups_of(attribute)
        compared = groups[~groups["small"] & groups["adjusted_mean_diff_low"].notna()]
        if compared.empty:
            continue
        row = compared.iloc[compared["adjusted_mean_diff"].abs().argmax()]
        width = row["adjusted_mean_diff_high"] - row["adjusted_mean_diff_low"]
        gap, low, high, unadjusted = to_show_gap(width, *row[[*column_names("adjusted_mean_diff"), "mean_diff"]])
        chance = "" if interval_excludes(row, "adjusted_mean_diff", 0) else WITHIN_CHANCE
        lines.append(
            f"Allowing for {setup.allowed_for}, the gap in the mean prediction between {row.name!r} and "
            f"{reference_row(groups).name!r} is {gap} ({interval_phrase(setup, low, high)}){chance}. "
            f"It is {unadjusted} without allowing for that."
        )
    return lines
