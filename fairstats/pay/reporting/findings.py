"""The main results of a pay analysis, in plain words."""

from __future__ import annotations

import numpy as np
import pandas as pd

from fairstats.pay.analysis import PayAnalysis
from fairstats.pay.gaps.comparisons import GroupComparison, GroupGap
from fairstats.pay.reporting.extracts import explained_by_term, widest_clear_gap
from fairstats.render.blocks import in_words, money, percent

MOST_CONTROLS_NAMED = 8
MOST_CATEGORIES_NAMED = 5
# The control that explains most is named if it explains at least this share of the reference's pay.
LEAST_EXPLAINED = 0.005
VERDICT_PHRASES = {
    "exceeds": "That is clearly past",
    "within": "That is clearly within",
    "unclear": "It cannot be told whether that is past",
}


def gap_findings(analysis: PayAnalysis) -> list[str]:
    """Each attribute's widest gap, and then the categories of worker that are flagged."""
    findings = []
    for comparison in analysis.attribute_comparisons:
        findings += _about_attribute(analysis, comparison)
    if analysis.categories is not None:
        findings.append(_about_categories(analysis.categories, analysis.options.limit))
    return findings


def _about_attribute(analysis: PayAnalysis, comparison: GroupComparison) -> list[str]:
    """Of the group with the widest clear adjusted gap, or failing that, the widest gap in mean pay."""
    mean_gaps = comparison.raw["mean_gap"].copy()
    mean_gaps[comparison.reference_position] = np.nan
    if np.isnan(mean_gaps).all():
        min_size = analysis.options.min_size
        return [f"By {comparison.name}, no two groups have {min_size} people each, so no gap is shown."]

    gap = widest_clear_gap(analysis, comparison.name)
    if gap is None:
        position = int(np.nanargmax(np.abs(mean_gaps)))
        return [
            _about_raw_gap(comparison, position),
            f"By {comparison.name}, there is no adjusted gap. The notes say why.",
        ]
    return [_about_raw_gap(comparison, gap.position), _about_adjusted_gap(analysis, gap)]


def _less_or_more(gap: float) -> str:
    direction = "more" if gap < 0 else "less"
    return f"{percent(abs(gap))} {direction}"


def _about_raw_gap(comparison: GroupComparison, position: int) -> str:
    attribute, group = comparison.keys[position]
    reference = comparison.reference_position
    raw = comparison.raw
    text = (
        f"By {attribute}, the {group} group is paid {_less_or_more(raw['mean_gap'][position])} than the "
        f"{comparison.reference_label} group on average "
        f"({money(raw['mean'][position])} against {money(raw['mean'][reference])}), and "
        f"{_less_or_more(raw['median_gap'][position])} at the median."
    )

    variable_pay = comparison.variable_pay
    if not variable_pay or np.isnan(variable_pay["variable_share"][position]):
        return text
    shares = variable_pay["variable_share"]
    text += f" {shares[position]:.0%} of them get variable pay, against {shares[reference]:.0%}"
    variable_gap = variable_pay["variable_mean_gap"][position]
    if np.isnan(variable_gap):
        return f"{text}."
    return f"{text}, and those get {_less_or_more(variable_gap)} of it on average."


def _about_adjusted_gap(analysis: PayAnalysis, gap: GroupGap) -> str:
    tolerance = analysis.options.tolerance
    amount = money(abs(gap.adjusted("adjusted_amount")), gap.raw("mean"))
    low = percent(gap.adjusted("adjusted_gap_low"))
    high = percent(gap.adjusted("adjusted_gap_high"))
    sentences = [
        f"{_among_whom(analysis, gap)}, they are paid {_less_or_more(gap.adjusted('adjusted_gap'))}, "
        f"or about {amount} each.",
        "This is the adjusted gap.",
        f"Allowing for chance, it lies between {low} and {high}.",
        f"{VERDICT_PHRASES[gap.verdict(tolerance)]} the tolerance of {100 * tolerance:g}%.",
    ]

    # A control explains the gap in mean pay if its part has the same sign.
    explained = explained_by_term(analysis, gap) * np.sign(gap.raw("mean_gap"))
    if len(explained) and explained.max() >= LEAST_EXPLAINED:
        sentences.append(
            f"Of the controls, {explained.idxmax()} explains most: {100 * explained.max():.1f} percentage points."
        )

    also_past = [
        other.label
        for other in gap.comparison.adjusted_gaps()
        if other.position != gap.position and other.verdict(tolerance) == "exceeds"
    ]
    if also_past:
        sentences.append(f"The gap is also clearly past the tolerance for {in_words(also_past)}.")
    return " ".join(sentences)


def _among_whom(analysis: PayAnalysis, gap: GroupGap) -> str:
    """What an adjusted gap holds equal: the controls, and the other attributes."""
    controls = analysis.payroll.terms
    if len(controls) > MOST_CONTROLS_NAMED:
        controls = [f"the {len(controls)} controls"]
    other_attributes = [name for name in analysis.payroll.codes if name != gap.attribute]
    held_equal = [*controls, *other_attributes]
    return f"Among people alike in {in_words(held_equal)}" if held_equal else "With no controls"


def _about_categories(table: pd.DataFrame, limit: float) -> str:
    groups = table[~table["reference"]]
    flagged = groups[groups["flag"]].index.unique("category")
    compared = groups[groups["mean_gap"].notna()].index.unique("category")
    verb = "has" if len(flagged) == 1 else "have"
    text = (
        f"{len(flagged):,} of the {len(compared):,} categories of worker that are large enough to compare "
        f"{verb} a gap of {100 * limit:g}% or more"
    )
    if 0 < len(flagged) <= MOST_CATEGORIES_NAMED:
        return f"{text}: {in_words(flagged)}."
    return f"{text}."
