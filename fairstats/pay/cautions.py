"""What a pay analysis warns of: people who are left out, gaps that cannot be adjusted, and groups that barely meet."""

from __future__ import annotations

from collections.abc import Iterator

from fairstats.errors import listing
from fairstats.pay.analysis import PayAnalysis
from fairstats.pay.gaps.comparisons import GroupComparison
from fairstats.pay.gaps.overlap import Overlap
from fairstats.pay.payroll import MISSING_CONTROL, REASONS

MOST_GROUP_CAUTIONS = 6
MOST_GROUPS_LISTED = 20


def gap_cautions(analysis: PayAnalysis) -> list[str]:
    """All of an analysis's warnings."""
    about_groups = [caution for comparison in analysis.comparisons for caution in _about_groups(comparison)]
    cautions = [*_people_left_out(analysis), *about_groups[:MOST_GROUP_CAUTIONS]]
    if len(about_groups) > MOST_GROUP_CAUTIONS:
        cautions.append(f"The like holds for {len(about_groups) - MOST_GROUP_CAUTIONS} more groups.")
    return [*cautions, *_collinear_controls(analysis)]


def _people_left_out(analysis: PayAnalysis) -> Iterator[str]:
    for code, reason in enumerate(REASONS):
        count = int((analysis.payroll.left_out == code).sum())
        if not count:
            continue
        by_group = analysis.excluded.drop(columns="n").iloc[:, code]
        listed = by_group[by_group > 0][:MOST_GROUPS_LISTED]
        groups = ", ".join(f"{n:,} with {attribute} {group}" for (attribute, group), n in listed.items())
        people = f"{count:,} people" if count > 1 else "1 person"
        if groups:
            people += f" ({groups})"
        if code == MISSING_CONTROL:
            yield f"Left out of the adjusted gaps only, for a missing control or cluster: {people}."
        else:
            yield f"Left out for {reason}: {people}."


def _about_groups(comparison: GroupComparison) -> Iterator[str]:
    """An intersection has many cells, so it is spoken of only where a large enough one has no adjusted gap."""
    counts = comparison.modelled_pay.counts
    min_size = comparison.options.min_size
    if counts[comparison.reference_position] < min_size:
        if not comparison.is_intersection:
            yield (
                f"By {comparison.name}, the reference {comparison.reference_label} has under {min_size} usable rows, "
                "so gaps are held back."
            )
        return

    for position, count in enumerate(counts):
        if position == comparison.reference_position or count < min_size:
            continue
        if comparison.groups[position] not in comparison.shown.apart and not comparison.has_adjusted_gap(position):
            continue  # it is held back
        if comparison.is_intersection and comparison.has_adjusted_gap(position):
            continue
        caution = _about_group(comparison, position)
        if caution is not None:
            yield caution


def _about_group(comparison: GroupComparison, position: int) -> str | None:
    """Why a group that is large enough has no adjusted gap, or why the one that it has is fragile."""
    name, group = comparison.keys[position]
    reference = comparison.reference_label
    in_group = comparison.in_group(position)
    in_reference = comparison.in_group(comparison.reference_position)
    overlaps = {
        control: Overlap.of(values, in_group, in_reference)
        for control, values in comparison.payroll.controls.variables.items()
    }

    if comparison.column(position) is None:
        culprits = listing(control for control, overlap in overlaps.items() if overlap.unmatched == 1)
        return (
            f"By {name}, {group} has no adjusted gap: who is {group} and who is {reference} is determined by "
            f"{culprits or 'the other columns together'}, so there are no like people to compare."
        )
    if not comparison.has_adjusted_gap(position):
        return f"By {name}, {group} has no adjusted gap: it rests on too few people or clusters to judge it."
    separating = [control for control, overlap in overlaps.items() if overlap.is_slight]
    if separating:
        return (
            f"By {name}, {group} and {reference} barely overlap in {listing(separating)}. Their adjusted gap rests on "
            "the few who do, or on the shape of the model."
        )
    return None


def _collinear_controls(analysis: PayAnalysis) -> Iterator[str]:
    assert analysis.model is not None
    column_terms = analysis.payroll.controls.column_terms
    aliased = analysis.model.regression.aliased
    terms = analysis.payroll.plain(column_terms[column] for column in aliased if column < len(column_terms))
    if terms:
        yield (
            f"Other controls determine some or all of {listing(terms)}. That does not change the adjusted gap, but "
            "what they explain together is credited to those others."
        )
