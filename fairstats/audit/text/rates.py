"""Findings on the rates of favourable decisions: the flags, and the gaps in error rates."""

import numpy as np
import pandas as pd

from fairstats.audit.statistics.intervals import column_names
from fairstats.audit.tables import AuditSetup, AuditTables
from fairstats.audit.text.phrases import MOST_FINDINGS, group_names, interval_excludes, interval_phrase, reference_row
from fairstats.errors import listing
from fairstats.groups.favourable import direction_needed
from fairstats.groups.flags import below
from fairstats.render.blocks import fixed, p_value, to_show_gap

# The exponential of a larger number overflows.
LARGEST_LOGARITHM = 700
OPENING_LINES = 2


def decision_rule(setup: AuditSetup) -> str:
    """Which predictions count as favourable."""
    if setup.threshold is None:
        needed = direction_needed("To give rates, impact ratios and flags, an audit", setup.labels)
        return f"Nobody is counted as favoured or flagged. {needed}"
    line = f"A prediction counts as favourable when it {setup.prediction.rule}"
    unfavourable = setup.prediction.unfavourable_labels
    if unfavourable:
        any_of = "any of " if len(unfavourable) > 1 else ""
        line += f", and as unfavourable when it is {any_of}{listing(unfavourable, 20)}"
    if setup.logs and abs(setup.threshold) < LARGEST_LOGARITHM:
        amount = np.exp(setup.threshold)
        (shown,) = to_show_gap(amount, amount)
        line += f", which is {shown} without the logarithm"
    return line + "."


def verdict(setup: AuditSetup, tables: AuditTables) -> list[str]:
    """On all rows together."""
    if not tables.decides:
        return []
    rates = tables.groups["rate"]
    if rates.max() == 0 or rates.min() == 1:
        who = "Nobody" if rates.max() == 0 else "Everybody"
        return [f"{who} is on the favourable side of this threshold, so rates say nothing. Choose another."]
    if tables.groups["flag"].any():
        return _worst_flags(setup, tables)
    return _no_flags(setup, tables)


def opening(setup: AuditSetup, tables: AuditTables) -> list[str]:
    """The start of the `verdict`, with the name of every flagged group if it has no room for them all."""
    lines = verdict(setup, tables)[:OPENING_LINES]
    if tables.decides and tables.groups["flag"].sum() > OPENING_LINES:
        lines += every_flag(tables)
    return lines


def every_flag(tables: AuditTables) -> list[str]:
    """A sentence that counts the flagged groups, and names them if they are not too many."""
    if not tables.decides or not tables.groups["flag"].any():
        return []
    flagged = tables.groups[tables.groups["flag"]].sort_values("impact_ratio")
    names = listing((f"{attribute}: {group}" for attribute, group in flagged.index), 12)
    return [
        f"One group is flagged: {names}." if len(flagged) == 1 else f"{len(flagged):,} groups are flagged: {names}."
    ]


def _against_reference(tables: AuditTables, row: pd.Series) -> str:
    """The rate in a row of the table of groups, beside its reference's."""
    attribute, group = row.name
    references = tables.groups.loc[tables.groups["reference"], "rate"]
    by_attribute = {name: (label, rate) for (name, label), rate in references.items()}
    reference, reference_rate = by_attribute[attribute]
    return f"{row['rate']:.0%} of {group!r} get a favourable prediction, against {reference_rate:.0%} of {reference!r}"


def _worst_flags(setup: AuditSetup, tables: AuditTables) -> list[str]:
    """The lowest impact ratios first, but single attributes before intersections."""
    is_flagged = tables.groups["flag"]
    flagged = tables.groups[is_flagged]
    is_intersection = ~tables.of(setup.singles)[is_flagged]
    worst = flagged.iloc[np.lexsort((flagged["impact_ratio"], is_intersection))].head(MOST_FINDINGS)
    lines = [_flag(setup, tables, row) for _, row in worst.iterrows()]
    if len(flagged) > MOST_FINDINGS:
        lines += every_flag(tables)
    return lines


def _flag(setup: AuditSetup, tables: AuditTables, row: pd.Series) -> str:
    attribute, _ = row.name
    from_probabilities = not np.isnan(row.get("rate_weighted", np.nan))
    estimated = "an estimated " if from_probabilities else ""
    line = f"By {attribute}, {estimated}{_against_reference(tables, row)}"
    evidence = f"adjusted p-value {p_value(row['p_adjusted'])}"
    if np.isfinite(row["impact_ratio"]):
        # The interval is an approximation, and more cautious than the test, so it can reach 1 where the test does not.
        if interval_excludes(row, "impact_ratio", 1):
            evidence = interval_phrase(setup, f"{row['impact_ratio_low']:.2f}", f"{row['impact_ratio_high']:.2f}")
        line += f": an impact ratio of {_distinct_from_limit(row['impact_ratio'], setup.options.ratio_limit)}"
    line += f" ({evidence})."
    if row["shortfall"] >= 0.5:
        line += f" At the same rate, {row['shortfall']:,.0f} more of those {row['n']:,} would get one."
    if from_probabilities:
        line += f" By weighting, the ratio is {row['impact_ratio_weighted']:.2f}."
    return line


def _distinct_from_limit(ratio: float, limit: float) -> str:
    """With enough digits to show that a flagged ratio is not the limit itself."""
    for digits in range(2, 6):
        if round(ratio, digits) not in (limit, round(1 / limit, digits)):
            return f"{ratio:.{digits}f}"
    return f"{ratio:.6f}"


def _no_flags(setup: AuditSetup, tables: AuditTables) -> list[str]:
    groups = tables.groups
    compared = groups[~groups["reference"] & groups["impact_ratio"].notna()]
    if compared.empty:
        return ["No two groups are large enough to be compared."]
    if tables.flagged():
        conclusion = "Some strata are flagged, although over all rows together no group is."
    else:
        conclusion = (
            f"No group is flagged: none has an impact ratio that is both below {setup.options.ratio_limit:g} and "
            "significantly below 1."
        )
    lowest = compared.iloc[compared["impact_ratio"].argmin()]
    attribute, _ = lowest.name
    return [conclusion, f"The lowest impact ratio is by {attribute}, where {_against_reference(tables, lowest)}."]


def stratum_flags(setup: AuditSetup, tables: AuditTables) -> list[str]:
    """The flags within strata, the most significant first."""
    if tables.strata is None or setup.strata is None or not tables.decides:
        return []
    flagged = tables.strata.table.query("flag").sort_values("p_adjusted")
    lines = []
    for (stratum, attribute, group), row in flagged.head(MOST_FINDINGS).iterrows():
        lines.append(
            f"Where {setup.strata.name} is {stratum!r}, {group!r} is flagged by {attribute}: {row['rate']:.0%} get a "
            f"favourable prediction, an impact ratio of {fixed(row['impact_ratio'], 2)} "
            f"(p-value {p_value(row['p_adjusted'])}, adjusted for the number of strata)."
        )
    if len(flagged) > MOST_FINDINGS:
        lines.append(f"There are {len(flagged):,} flags within strata in all; the table of strata has the rest.")
    return lines


def insignificant_ratios(setup: AuditSetup, tables: AuditTables) -> list[str]:
    """The ratios that are past the limit, but whose test does not rule out chance."""
    if not tables.decides:
        return []
    limit = setup.options.ratio_limit
    unflagged = tables.groups[~tables.groups["flag"]]
    too_low = unflagged[below(unflagged["impact_ratio"], limit)]
    too_high = unflagged[below(1 / limit, unflagged["impact_ratio"])]
    lines = []
    if len(too_low):
        lines.append(f"The ratio is below {limit:g}, but within what chance could give, for {group_names(too_low)}.")
    if len(too_high):
        lines.append(
            f"The ratio is above {1 / limit:.3g}, but within what chance could give, for {group_names(too_high)}."
        )
    return lines


def error_rate_gaps(setup: AuditSetup, tables: AuditTables) -> list[str]:
    """For the true and for the false positive rate, the gap that is furthest beyond chance, if any is."""
    if "tpr_diff" not in tables.groups:
        return []
    groups = tables.groups[tables.of(setup.singles)]
    lines = []
    for rate, outcome in (("tpr", "favourable"), ("fpr", "unfavourable")):
        gap_column, low_column, high_column = column_names(f"{rate}_diff")
        distance_from_zero = np.fmax(groups[low_column], -groups[high_column]).mask(groups["small"])
        if not distance_from_zero.max() > 0:
            continue
        row = groups.iloc[distance_from_zero.argmax()]
        attribute, group = row.name
        reference = reference_row(groups.loc[attribute])
        gap, low, high = (f"{100 * row[column]:+.1f}" for column in (gap_column, low_column, high_column))
        lines.append(
            f"Among people whose outcome was {outcome}, by {attribute}, {row[rate]:.0%} of {group!r} get a favourable "
            f"prediction, against {reference[rate]:.0%} of {reference.name!r}: "
            f"a gap of {gap} points ({interval_phrase(setup, low, high)})."
        )
    return lines
