"""The response as one column of numbers: an amount, 0 or 1, or a position among labels."""

from __future__ import annotations

import numpy as np

from fairstats.data.labels import measurements_note
from fairstats.data.summaries import ColumnSummary
from fairstats.errors import InputError, listing
from fairstats.formula.design import Design, Factor, Subterm
from fairstats.formula.syntax.specification import ParsedFactor, Specification

LABELLED = ("ordered", "classes")
MOST_LABELS = 100


def check_labels(
    spec: Specification, parsed: ParsedFactor, factor: Factor, summary: ColumnSummary, whole: Design | None
) -> None:
    """Of a response that must have several. For a fold, `whole` is the design on all rows."""
    labels = factor.levels or ()
    if whole is not None and labels != whole.outcome.levels:
        raise InputError(
            f"The training rows lack {listing(set(whole.outcome.levels or ()) - set(labels))}. Merge it, or pass "
            f"stratify=."
        )
    if len(labels) == 2:
        raise InputError(f"The response {factor.name!r} has two labels, so its family is the binomial.")
    if len(labels) > MOST_LABELS:
        raise InputError(
            f"The response {factor.name!r} has {len(labels):,} values, past the limit of {MOST_LABELS}. Merge some, or "
            f"fit it as a number."
        )
    stated = parsed.coding is not None and "levels" in parsed.coding.code
    if (
        spec.response_kind == "ordered"
        and not (summary.ordered or stated)
        and any(isinstance(each, str) for each in labels)
    ):
        raise InputError(
            f"The labels of {factor.name!r} have no order. Make it an ordered category, or list them from lowest to "
            f"highest, as in C({factor.name}, levels={list(labels[:12])})."
        )


def subterm(position: int, factor: Factor, kind: str) -> Subterm:
    if factor.levels is None and factor.width == 1:
        return Subterm((position,), (None,), (factor.name,))
    if factor.levels is None:
        raise InputError(f"The response must be one column, but {factor.name} gives {factor.width}.")
    if len(factor.levels) == 1:
        raise InputError(f"The response {factor.name!r} has only one value, {factor.levels[0]!r}.")
    if len(factor.levels) > 2 and kind not in LABELLED:
        if note := measurements_note(factor.name, factor.levels, 2):
            raise InputError(f"The response {note}.")
        raise InputError(
            f"The response {factor.name!r} must be numbers or have two labels, but has {listing(factor.levels)}. "
            f"To model one of them write I({factor.name} == {factor.levels[-1]!r}). For all, fair_glm has multinomial "
            f"and ordinal families."
        )
    return Subterm((position,), (np.arange(len(factor.levels), dtype=float)[:, None],), (factor.name,))
