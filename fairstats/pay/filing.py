"""The figures that the UK's regulations and Article 9 of the EU's Directive 2023/970 ask for, in their order."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array, ratio
from fairstats.errors import InputError
from fairstats.pay.analysis import PayAnalysis
from fairstats.pay.gaps.comparisons import GroupComparison
from fairstats.pay.gaps.raw import QUARTILES
from fairstats.pay.sexes import Sexes, sexes_of

# For each of the rules: an item's number, its words, and the figure that it is. Article 9 is about total pay.
ITEMS = {
    "uk": (
        ("1", "Mean gap in hourly pay", "mean_gap"),
        ("2", "Median gap in hourly pay", "median_gap"),
        ("3", "Mean gap in bonus pay", "variable_mean_gap"),
        ("4", "Median gap in bonus pay", "variable_median_gap"),
        ("5", "who get a bonus", "variable_share"),
        ("6", "quarter", "quartiles"),
    ),
    "eu": (
        ("(a)", "Gender pay gap", "total_gap"),
        ("(b)", "Gap in complementary or variable components", "variable_mean_gap"),
        ("(c)", "Median gender pay gap", "total_median_gap"),
        ("(d)", "Median gap in complementary or variable components", "variable_median_gap"),
        ("(e)", "who get complementary or variable components", "variable_share"),
        ("(f)", "quartile pay band", "quartiles"),
    ),
}
EVERYONE = "All staff"


def can_file(analysis: PayAnalysis) -> bool:
    return any(sexes_of(attribute) for attribute in analysis.payroll.attributes)


def filing(analysis: PayAnalysis, rules: str) -> pd.DataFrame:
    """By (item, figure), with a column for each entity. A figure that is held back, or has no data, is NaN."""
    if not can_file(analysis):
        raise InputError(
            "These rules compare women with men, and no attribute's labels say who they are. Label them as in "
            '"female" and "male".'
        )
    employers = analysis.entity_analyses or {EVERYONE: analysis}
    table = pd.DataFrame({name: _figures(employer, rules) for name, employer in employers.items()})
    return table.rename_axis(["item", "figure"])


def _figures(analysis: PayAnalysis, rules: str) -> dict[tuple[str, str], float]:
    comparison, sexes = next(
        (comparison, sexes)
        for comparison in analysis.attribute_comparisons
        if (sexes := sexes_of(comparison.grouping.parts[0]))
    )
    columns = comparison.raw | comparison.total_pay | comparison.variable_pay
    figures: dict[tuple[str, str], float] = {}
    for item, words, name in ITEMS[rules]:
        if name == "quartiles":
            figures |= _quartiles(analysis, comparison, sexes, item, words, of_total=rules == "eu")
            continue
        men, women = _of_sexes(comparison, sexes, columns.get(name))
        if name == "variable_share":
            figures[item, f"Men {words}"] = men
            figures[item, f"Women {words}"] = women
        else:  # as a share of men's pay, whichever group is the reference
            figures[item, words] = float(ratio(women - men, 1 - men))
    return figures


def _quartiles(
    analysis: PayAnalysis, comparison: GroupComparison, sexes: Sexes, item: str, words: str, of_total: bool
) -> Mapping[tuple[str, str], float]:
    """Each sex's share of the men and women in each, from the top."""
    payroll = analysis.payroll
    _, shares = comparison.quartiles(payroll.total_pay if of_total else payroll.pay)
    figures = {}
    for quartile, column in reversed(list(zip(QUARTILES, shares.T, strict=True))):
        men, women = _of_sexes(comparison, sexes, column)
        figures[item, f"Men in the {quartile} {words}"] = float(ratio(men, men + women))
        figures[item, f"Women in the {quartile} {words}"] = float(ratio(women, men + women))
    return figures


def _of_sexes(comparison: GroupComparison, sexes: Sexes, values: Array | None) -> tuple[float, float]:
    """The men's value and the women's, which are NaN if there is none."""
    by_code = {} if values is None else dict(zip(comparison.groups, values.tolist(), strict=True))
    return by_code.get(sexes.men, np.nan), by_code.get(sexes.women, np.nan)
