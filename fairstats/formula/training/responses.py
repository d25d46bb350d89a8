"""A response with labels: which is its baseline, and what the multinomial and ordinal families need of them."""

from dataclasses import replace
from typing import Any

import patsy

from fairstats.data.variables import ColumnSummary
from fairstats.errors import InputError, listing
from fairstats.formula.design import Design, Factor
from fairstats.formula.syntax.parsing import Specification
from fairstats.formula.training.contrasts import contrast_matrix, with_first

# The kinds of response that have several labels.
LABELLED = ("ordered", "classes")
MOST_LABELS = 100


def with_baseline(outcome: Factor, contrast: Any, kind: str) -> Factor:
    """The response with the reference of its contrast as its first label, from which the others are measured."""
    if kind == "ordered":
        raise InputError(
            f"An ordered response has no reference level or contrast, as {outcome.name} asks for. "
            "List its labels from lowest to highest, as in factor(y, levels=[...])."
        )
    if not (contrast is patsy.Treatment or isinstance(contrast, patsy.Treatment)):
        raise InputError(f"A response takes no contrast, as {outcome.name} asks for. For its baseline, use relevel().")
    levels = outcome.levels or ()
    has_no_column = ~contrast_matrix(outcome, contrast).matrix.any(axis=1)
    return replace(outcome, levels=tuple(with_first(levels, levels[has_no_column.argmax()])))


def check_response_labels(spec: Specification, outcome: Factor, summary: ColumnSummary, fold_of: Design | None) -> None:
    """For a fold, `fold_of` is the design on all rows, whose every label the fold must have."""
    labels = outcome.levels or ()
    if fold_of is not None and labels != fold_of.outcome.levels:
        lacking = set(fold_of.outcome.levels or ()) - set(labels)
        raise InputError(f"The training rows lack {listing(lacking)}. Merge it, or pass stratify=.")
    if len(labels) == 2:
        raise InputError(f"The response {outcome.name!r} has two labels, so its family is the binomial.")
    if len(labels) > MOST_LABELS:
        raise InputError(
            f"The response {outcome.name!r} has {len(labels):,} values, past the limit of {MOST_LABELS}. "
            "Merge some, or fit it as a number."
        )
    coding = spec.response[0][0].coding
    order_is_stated = coding is not None and "levels" in coding.code
    are_numbers = not any(isinstance(label, str) for label in labels)
    if spec.response_kind == "ordered" and not (summary.ordered or order_is_stated or are_numbers):
        raise InputError(
            f"The labels of {outcome.name!r} have no order. Make it an ordered category, or list them from lowest to "
            f"highest, as in C({outcome.name}, levels={list(labels[:12])})."
        )
