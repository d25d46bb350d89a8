"""The pieces of a pay analysis that both its words and its pictures show."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from fairstats.pay.analysis import PayAnalysis
from fairstats.pay.gaps.comparisons import GroupComparison, GroupGap
from fairstats.pay.gaps.raw import QUARTILES


def widest_clear_gap(among: Sequence[GroupGap], attribute: str | None = None) -> GroupGap | None:
    """An attribute's adjusted gap whose interval is furthest from 0. The default is the first attribute with any."""
    if not among:
        return None
    attribute = attribute or among[0].attribute

    def distance_from_zero(gap: GroupGap) -> float:
        return max(gap.adjusted("adjusted_gap_low"), -gap.adjusted("adjusted_gap_high"))

    gaps = [gap for gap in among if gap.attribute == attribute]
    return max(gaps, key=distance_from_zero, default=None)


def explained_by_term(analysis: PayAnalysis, gap: GroupGap) -> pd.Series:
    """Each control's part of a group's gap, as a share of the reference's pay, under its plain name."""
    table = analysis.decomposition
    in_group = [key[:2] == gap.key for key in table.index]
    by_term = table["explained_gap"][in_group].droplevel(["attribute", "group"])
    by_term = by_term.iloc[:-1]  # the last is what is unexplained
    return by_term.groupby(lambda term: analysis.payroll.plain([term])[0], sort=False).sum()


def quartile_shares(analysis: PayAnalysis, comparison: GroupComparison) -> pd.DataFrame:
    """One attribute's, with a row for each group and a column for each quartile."""
    table = analysis.quartiles
    shares = table["share"][table.index.get_level_values("attribute") == comparison.name]
    labels = pd.Index([label for _, label in comparison.keys], dtype=object)
    return pd.DataFrame(shares.to_numpy().reshape(-1, len(QUARTILES)), labels, list(QUARTILES))
