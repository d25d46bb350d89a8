"""The main results of a pay analysis, in plain words."""

from __future__ import annotations

import numpy as np

from fairstats.pay.analysis import INTERVAL_COLUMNS, PayAnalysis, category_signs
from fairstats.pay.gaps.comparisons import GroupComparison, GroupGap
from fairstats.pay.reporting.extracts import explained_by_term, widest_clear_gap
from fairstats.pay.reporting.units import PayUnits
from fairstats.render.blocks import in_words, percent

MOST_CONTROLS_NAMED = 8
MOST_CATEGORIES_NAMED = 5
# The control that explains most is named if it explains at least this share of the reference's pay.
LEAST_EXPLAINED = 0.005
VERDICT_PHRASES = {
    "exceeds": "That is clearly past",
    "within": "That is clearly within",
    "unclear": "It cannot be told whether that is past",
}


def gap_findings(analysis: PayAnalysis, units: PayUnits) -> list[str]:
    """Each attribute's widest gap, and then the categories of worker that are flagged."""
    findings = []
    for comparison in analysis.attribute_comparisons:
        findings += _about_attribute(analysis, comparison, units)
    if analysis.categories is not None:
        findings += [_about_categories(analysis, comparison) for comparison in analysis.attribute_comparisons]
    return findings


def _about_attribute(analysis: PayAnalysis, comparison: GroupComparison, units: PayUnits) -> list[str]:
    """Of the group with the widest clear adjusted gap, or failing that, the widest gap in mean pay."""
    gap = widest_clear_gap(analysis.adjusted_gaps, comparison.name)
    if gap is not None:
        return [_about_raw_gap(comparison, gap.position, units), _about_adjusted_gap(analysis, gap, units)]

    mean_gaps = comparison.raw["mean_gap"].copy()
    mean_gaps[comparison.reference_position] = np.nan
    if np.isnan(mean_gaps).all():
        min_size = analysis.options.min_size
        return [f"By {comparison.name}, no gap can be shown without giving away the pay of under {min_size} people."]
    return [
        _about_raw_gap(comparison, int(np.nanargmax(np.abs(mean_gaps))), units),
        f"By {comparison.name}, there is no adjusted gap. The notes say why.",
    ]


def _less_or_more(gap: float) -> str:
    direction = "more" if gap < 0 else "less"
    return f"{percent(abs(gap))} {direction}"


def _between(low: float, high: float, estimate: float) -> str:
    """An interval of gaps, in the same sense as the estimate."""
    first, second = (high, low) if estimate < 0 else (low, high)
    if (low < 0) == (high < 0):
        return f"between {percent(abs(first))} and {_less_or_more(second)}"
    return f"between {_less_or_more(first)} and {_less_or_more(second)}"


def _per_period(comparison: GroupComparison, units: PayUnits) -> str:
    """Pay for one unit of the hours is not for the period."""
    return units.per_period if (comparison.payroll.hours == 1).all() else ""


def _about_raw_gap(comparison: GroupComparison, position: int, units: PayUnits) -> str:
    attribute, group = comparison.keys[position]
    reference = comparison.reference_position
    raw = comparison.raw
    if np.isnan(raw["mean_gap"][position]):
        return (
            f"By {attribute}, the raw gap between the {group} group and the {comparison.reference_label} group is held "
            "back, since the pay of a smaller group could be worked out from it."
        )
    means = f"{units.amount(raw['mean'][position])} against {units.amount(raw['mean'][reference])}"
    text = (
        f"By {attribute}, the {group} group is paid {_less_or_more(raw['mean_gap'][position])} than the "
        f"{comparison.reference_label} group on average "
        f"({means}{_per_period(comparison, units)}), and "
        f"{_less_or_more(raw['median_gap'][position])} at the median."
    )

    variable_pay = comparison.variable_pay
    if not variable_pay or np.isnan(variable_pay["variable_share"][[position, reference]]).any():
        return text
    shares = variable_pay["variable_share"]
    text += f" {shares[position]:.0%} of them get variable pay, against {shares[reference]:.0%}"
    variable_gap = variable_pay["variable_mean_gap"][position]
    if np.isnan(variable_gap):
        return f"{text}."
    return f"{text}, and those get {_less_or_more(variable_gap)} of it on average."


def _about_adjusted_gap(analysis: PayAnalysis, gap: GroupGap, units: PayUnits) -> str:
    tolerance = analysis.options.tolerance
    estimate, low, high = map(gap.adjusted, INTERVAL_COLUMNS)
    opening = f"{_among_whom(analysis, gap)}, they are paid {_less_or_more(estimate)}"
    if gap.is_shown:
        amount = units.amount(abs(gap.adjusted("adjusted_amount")), gap.raw("mean"))
        opening += f", or about {amount}{_per_period(gap.comparison, units)} each"
    sentences = [
        f"{opening}.",
        "This is the adjusted gap.",
        f"Allowing for chance, they are paid {_between(low, high, estimate)}.",
        f"{VERDICT_PHRASES[gap.verdict(tolerance)]} the tolerance of {100 * tolerance:g}%.",
    ]

    if gap.is_shown:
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
    controls = analysis.payroll.plain(analysis.payroll.terms)
    if len(controls) > MOST_CONTROLS_NAMED:
        controls = [f"the {len(controls)} controls"]
    other_attributes = [name for name in analysis.payroll.codes if name != gap.attribute]
    held_equal = [*controls, *other_attributes]
    return f"Among people alike in {in_words(held_equal)}" if held_equal else "With no controls"


def _about_categories(analysis: PayAnalysis, comparison: GroupComparison) -> str:
    """The flags by one attribute, with each direction counted apart."""
    reference = comparison.reference_label
    signs = {
        label: category_signs(own)
        for label, within in analysis.category_analyses.items()
        for own in within.comparisons
        if own.name == comparison.name and np.count_nonzero(~np.isnan(own.exact_total_gaps)) > 1
    }
    n_flagged = sum(own.any() for own in signs.values())
    verb = "has" if n_flagged == 1 else "have"
    text = (
        f"By {comparison.name}, {n_flagged:,} of the {len(signs):,} categories of worker that are large enough to "
        f"compare {verb} a gap of {100 * analysis.options.limit:g}% or more in total pay."
    )
    others = [
        label
        for code, (_, label) in zip(comparison.groups, comparison.keys, strict=True)
        if code != comparison.reference
    ]
    subject = f"the {others[0]} group" if len(others) == 1 else "a group"
    for sign, side in ((1, "less"), (-1, "more")):
        labels = [label for label, own in signs.items() if (own == sign).any()]
        if labels:
            names = f": {in_words(labels)}" if len(labels) <= MOST_CATEGORIES_NAMED else ""
            text += f" In {len(labels):,}, {subject} is paid {side} than the {reference} group{names}."
    return text
