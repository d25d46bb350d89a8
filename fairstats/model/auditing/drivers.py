"""Which terms of a model make its gaps between groups, and which could stand in for a group."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairstats.audit.reading.grouping import Grouping
from fairstats.audit.statistics.ranking import Ranking
from fairstats.core.arrays import Array, ratio
from fairstats.data.labels import labelled_index
from fairstats.errors import InputError
from fairstats.groups.reference import default_reference
from fairstats.groups.sizes import GroupSizes

MOST_BINS, ROWS_PER_BIN = 32, 100
# A bin's share of the group is shrunk towards the overall share, as if by so many more rows.
PRIOR_ROWS = 10


def binned(values: Array, is_category: bool) -> Array:
    """Codes from 1, and 0 for a missing value. A number with many values is cut at its quantiles."""
    known = ~np.isnan(values)
    edges, most = np.unique(values[known]), int(np.clip(len(values) // ROWS_PER_BIN, 4, MOST_BINS))
    if len(edges) > most and not is_category:
        edges = np.unique(np.quantile(values[known], np.arange(most) / most))
    return np.where(known, np.searchsorted(edges, values, side="right"), 0)


def proxy_auc(bins: Array, member: Array, weights: Array) -> float:
    """How well the bins alone tell members from the rest. Each half of the rows is ranked by the other's shares."""
    # Halves of equal make-up, as any difference would be turned against the half that is ranked.
    half = np.zeros(len(bins), dtype=bool)
    half[np.lexsort((np.random.default_rng(0).random(len(bins)), member))[::2]] = True
    found, mass = [], weights / weights.mean()
    for learn in (half, ~half):
        members, everyone = (np.bincount(bins, mass * learn * each) for each in (member, True))
        shares = (members + PRIOR_ROWS * members.sum() / everyone.sum()) / (everyone + PRIOR_ROWS)
        found.append(Ranking.of(shares[bins[~learn]], member[~learn], mass[~learn]).auc)
    return float(np.mean(found))


def pairs(
    grouping: Grouping,
    codes: Array,
    weights: Array,
    counts: Array | None,
    goodness: Array | None,
    named: Any,
    min_share: float,
) -> list[tuple[int, int]]:
    """Each group that is large enough to test, with its reference."""

    def total(values: Array | None) -> Array:
        return np.bincount(codes, values, grouping.size + 1)[:-1]

    sizes = GroupSizes(total(counts), total(weights), min_share)
    merit = None if goodness is None else ratio(total(weights * goodness), sizes.weights)
    reference = default_reference(sizes, merit) if named is None else grouping.find(named)
    if reference is None:
        return []
    if not sizes.weights[reference]:
        raise InputError(f"The reference {named!r} of {grouping.name!r} has no rows.")
    return [(group, reference) for group in np.flatnonzero(sizes.tested).tolist() if group != reference]


def table(
    compared: list[tuple[Grouping, Array, int, int]], parts: pd.DataFrame, bins: Mapping[str, Array], weights: Array
) -> pd.DataFrame:
    """`compared` has each grouping with the rows' codes, a group and its reference. `parts` has a column a term."""
    keys, rows = [], []
    for grouping, codes, group, reference in compared:
        member, other = codes == group, codes == reference
        gaps = (weights * member / (weights @ member) - weights * other / (weights @ other)) @ parts.to_numpy()
        both, total = member | other, gaps.sum()
        for at in np.argsort(-gaps * (np.sign(total) or 1), kind="stable"):
            term = parts.columns[at]
            keys.append((grouping.name, grouping.labels[group], term))
            alone = proxy_auc(bins[term][both], member[both], weights[both])
            rows.append((grouping.labels[reference], gaps[at], gaps[at] / total if total else np.nan, alone))
    if not rows:
        raise InputError("No two groups are large enough to be compared. Lower min_share.")
    return pd.DataFrame(rows, labelled_index(keys, "term"), ["reference", "contribution", "share", "proxy_auc"])
