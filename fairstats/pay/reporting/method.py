"""What a reader is told of how a pay analysis was made: its data and model, its notes and its limits."""

from __future__ import annotations

import numpy as np

from fairstats.pay.analysis import PayAnalysis
from fairstats.pay.reporting.units import PayUnits
from fairstats.render.blocks import Facts, in_words, percent

LIMITS_OF_ADJUSTMENT = (
    "These are statistics, not legal findings. An adjusted gap may have a lawful cause that the data does not record, "
    "and the lack of one does not show that each person is paid fairly.",
    "A control may itself carry bias. If one group is passed over for promotion, allowing for grade or job hides that, "
    "and counts it as explained.",
)
ALL_LIMITS = (
    *LIMITS_OF_ADJUSTMENT,
    "Pay is taken as given. The EU and UK rules each say who counts and what goes into hourly and variable pay.",
)


def method_facts(analysis: PayAnalysis, units: PayUnits, in_plain_words: bool = False) -> Facts:
    """The call, the references, the numbers of people, the fit and the intervals, as labelled values."""
    payroll = analysis.payroll
    call = payroll.facts
    if in_plain_words:
        call = {label: text for label, text in call.items() if label not in ("Formula", "Absorbed")}
        call["Controls"] = ", ".join(payroll.plain(payroll.terms)) or "none"
    options = analysis.options
    references = "; ".join(
        f"{comparison.name}: {comparison.reference_label}" for comparison in analysis.attribute_comparisons
    )
    people = (
        f"{len(payroll.pay):,} given, {payroll.paid.sum():,} in the raw gaps, "
        f"{payroll.modelled.sum():,} in the adjusted ones"
    )
    response = "log pay" if payroll.in_logs else "pay"
    return Facts(
        [
            *call.items(),
            *units.facts,
            ("Reference", references),
            ("People", people),
            ("Model", f"accounts for {percent(_r_squared(analysis), 0)} of the differences in {response} (R-squared)"),
            ("Intervals", f"{100 * options.level:g}%, from robust ({options.cov_type}) errors and the t distribution"),
        ]
    )


def _r_squared(analysis: PayAnalysis) -> float:
    """NaN if everyone has the same pay."""
    assert analysis.model is not None
    y = analysis.payroll.response
    weights = analysis.model.regression.weights
    total = weights @ (y - np.average(y, weights=weights)) ** 2
    if not total:
        return np.nan
    return float(1 - weights @ analysis.model.fit.residuals**2 / total)


def method_notes(analysis: PayAnalysis) -> list[str]:
    """What was noticed in the data, and how to read the tables."""
    assert analysis.model is not None
    payroll = analysis.payroll
    min_size = analysis.options.min_size
    notes = list(payroll.notes)
    if not (payroll.hours == 1).all():
        notes.append(
            f"Ordinary and total pay are for one unit of the time worked, as {payroll.facts['Pay']}. Variable pay by "
            "itself, and any raises, are in the money that is paid."
        )
    for attribute, codes in payroll.codes.items():
        unknown = int((codes[payroll.paid] < 0).sum())
        if unknown:
            how_many = f"{unknown:,}" if unknown >= min_size else f"under {min_size}"
            notes.append(f"{attribute} is unknown for {how_many} of the people. They are in none of its groups.")

    if analysis.model.regression.has_confounded_levels:
        factors = in_words(payroll.plain(payroll.controls.absorbed))
        notes.append(
            f"Some levels of {factors} occur only together. What those explain is credited "
            "to the factor with more levels."
        )

    tables = [table for table in (analysis.gaps, analysis.categories, analysis.entities) if table is not None]
    if any(table["held_back"].any() for table in tables):
        notes.append(
            f"A figure is held back if it is of under {min_size} people, or if it would let a reader work out such a "
            "figure by subtraction. Where they can be, those people are pooled as others."
        )
    if any(table.filter(["variable_share"])[~table["held_back"]].isna().any(axis=None) for table in tables):
        notes.append(
            "Where only a few people get variable pay, its figures are held back, and the gap in total pay is cut to a "
            "whole percent."
        )

    notes.append(
        "A negative gap means that the group is paid more. People on one pay who straddle two quartiles are shared "
        "between them, each group in the same proportion."
    )
    return notes
