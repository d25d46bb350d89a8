"""What a pay analysis warns of: people who are left out, gaps that cannot be adjusted, and groups that barely meet."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fairstats.errors import listing
from fairstats.pay.analysis import Analysis
from fairstats.pay.gaps import overlap
from fairstats.pay.gaps.comparisons import GapAnalysis
from fairstats.pay.payroll import MISSING_CONTROL, REASONS

MOST_NOTES = 6


def cautions(analysis: Analysis) -> list[str]:
    about_groups = [note for each in analysis.comparisons for note in _groups(each)]
    more = [f"The like holds for {len(about_groups) - MOST_NOTES} more groups."] * (len(about_groups) > MOST_NOTES)
    return [*_left_out(analysis), *about_groups[:MOST_NOTES], *more, *_coinciding(analysis)]


def _left_out(analysis: Analysis) -> Iterator[str]:
    for at, reason in enumerate(REASONS):
        if count := int((analysis.payroll.left_out == at).sum()):
            by_group = analysis.excluded.iloc[:, at + 1]
            groups = ", ".join(f"{n:,} with {name} {group}" for (name, group), n in by_group[by_group > 0][:20].items())
            people = f"{count:,} people" if count > 1 else "1 person"
            if at == MISSING_CONTROL:
                yield f"Left out of the adjusted gaps only, for a missing control or cluster: {people} ({groups})."
            else:
                yield f"Left out for {reason}: {people} ({groups})."


def _groups(comparison: GapAnalysis) -> Iterator[str]:
    counts, least, keys = comparison.in_model[0], comparison.options.min_size, comparison.keys
    (name, reference), single = keys[comparison.position], len(comparison.grouping.parts) == 1
    if counts[comparison.position] < least:
        if single:
            yield f"By {name}, the reference {reference} has under {least} usable rows, so gaps are held back."
        return
    for at, (_, group) in enumerate(keys):
        estimated = not np.isnan(comparison.estimates[0, at])
        if at == comparison.position or counts[at] < least or (estimated and not single):
            continue
        pair, variables = (
            (comparison.modelled(at), comparison.modelled(comparison.position)),
            comparison.payroll.controls.variables,
        )
        found = {control: overlap.separation(values, *pair) for control, values in variables.items()}
        apart = [
            c
            for c, (told, unmatched) in found.items()
            if told > overlap.MOST_SEPARATION or unmatched > overlap.MOST_UNMATCHED
        ]
        if comparison.column(at) is None:
            culprits = listing(control for control, (_, unmatched) in found.items() if unmatched == 1)
            yield (
                f"By {name}, {group} has no adjusted gap: who is {group} and who is {reference} is determined by "
                f"{culprits or 'the other columns together'}, so there are no like people to compare."
            )
        elif not estimated:
            yield f"By {name}, {group} has no adjusted gap: it rests on too few people or clusters to judge it."
        elif apart:
            yield (
                f"By {name}, {group} and {reference} barely overlap in {listing(apart)}. Their adjusted gap rests on "
                "the few who do, or on the shape of the model."
            )


def _coinciding(analysis: Analysis) -> Iterator[str]:
    assert analysis.model is not None
    regression, owners = analysis.model.regression, analysis.payroll.controls.owners
    if terms := dict.fromkeys(owners[at] for at in regression.aliased if at < len(owners)):
        yield (
            f"Other controls determine some or all of {listing(terms)}. That does not change the adjusted gap, but "
            f"what "
            "they explain together is credited to those others."
        )
