"""What an adjustment warns of: people whom it could not adjust by their own group, and gaps that ties leave."""

from collections.abc import Iterator

import numpy as np

from fairstats.adjust.attributes import GroupColumn
from fairstats.adjust.measures import AdjustedRows
from fairstats.adjust.rows import rows_by_cell
from fairstats.data.columns import Label
from fairstats.errors import listing
from fairstats.groups.barycentre import FEWEST_PEOPLE, PEOPLE_IN_A_SLICE
from fairstats.render.blocks import fixed, percent, to_show_gap

# Ties are looked into if this share of some evenly spaced rows have one score,
HEAVY_TIE = 0.02
TIE_PROBES = 5000
# and are warned of if they leave a larger KS distance than this.
NEGLIGIBLE_KS = 0.02


def cautions(adjusted: AdjustedRows) -> list[str]:
    return [*_small_groups(adjusted), *_small_levels(adjusted), *_ties(adjusted)]


def _small_groups(adjusted: AdjustedRows) -> Iterator[str]:
    score_map = adjusted.score_map
    legitimate = score_map.legitimate
    members = rows_by_cell(adjusted.levels, legitimate.size)
    for attribute in score_map.attributes:
        if not isinstance(attribute, GroupColumn):
            continue
        names: list[Label] = []
        for level in sorted(set(members) - set(score_map.unadjusted_levels(attribute))):
            small = score_map.small_groups(level, attribute)
            if not small.any():
                continue
            present = np.unique(adjusted.rows.attributes[attribute.name][members[level]])
            labels = [attribute.labels[code] for code in np.intersect1d(present, np.flatnonzero(small))]
            names += [f"{label} in {legitimate.label(level)}" for label in labels] if legitimate.parts else labels
        if names:
            yield (
                f"Some groups of {attribute.name!r} have under {FEWEST_PEOPLE} people, too few for quantiles of their "
                f"own: {listing(names, 12)}. They are pooled, so their gaps may remain, and are not in the figures."
            )


def _small_levels(adjusted: AdjustedRows) -> Iterator[str]:
    score_map = adjusted.score_map
    for attribute in score_map.attributes:
        levels = score_map.unadjusted_levels(attribute)
        if levels:
            share = np.average(np.isin(adjusted.levels, levels), weights=adjusted.rows.mass)
            labels = listing(map(score_map.legitimate.label, levels), 12)
            yield (
                f"{percent(share)} of people are not adjusted by {attribute.name!r}, and are not in its figures. Their "
                f"levels of {score_map.legitimate.name!r} lack two groups of {FEWEST_PEOPLE} to compare: {labels}."
            )


def _ties(adjusted: AdjustedRows) -> Iterator[str]:
    """People who tie cannot be told apart, so they move together, and a group keeps its lumps."""
    if _largest_tie(adjusted) < HEAVY_TIE:
        return
    measures = adjusted.measures
    for position, attribute in enumerate(adjusted.score_map.attributes):
        ks_before, *_, ks_after = measures.ks[:, position]
        gap_before, *_, gap_after = measures.mean_gaps[:, position]
        if ks_after > NEGLIGIBLE_KS:
            shown_before, shown_after = to_show_gap(max(gap_before, gap_after), gap_before, gap_after)
            yield (
                f"Many people share a score, and ties stay tied. So at full strength a KS distance of "
                f"{fixed(ks_after, 3)} by {attribute.name} remains, where it was {fixed(ks_before, 3)}, and a gap in "
                f"means of {shown_after}, where it was {shown_before}. Adjust a finer score if you have one."
            )


def _largest_tie(adjusted: AdjustedRows) -> float:
    """The share of the people who have the commonest score, or 0 if hardly any do."""
    probes = adjusted.rows.take(slice(None, None, len(adjusted.levels) // TIE_PROBES + 1))
    _, tie = np.unique(probes.scores, return_inverse=True)
    largest = np.bincount(tie, probes.counts).max()
    return float(largest / probes.people) if largest >= PEOPLE_IN_A_SLICE else 0.0
