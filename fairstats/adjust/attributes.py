"""The columns that say who each row is: the sensitive attributes, and the legitimate factors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairstats.audit.reading.grouping import FEW_VALUES, labelled, labelled_groups
from fairstats.core.arrays import Array
from fairstats.data.columns import Column, Label
from fairstats.data.labels import position_of
from fairstats.data.sources import Chunk
from fairstats.data.variables import CODED, ColumnSummary, Variable, could_be_codes, measurements_note
from fairstats.errors import InputError, advice, listing
from fairstats.groups.cells import Cells
from fairstats.groups.refusals import is_refusal

# The codes of rows that are in no group. A refusal to answer is still adjusted, by the pooled map.
UNKNOWN = -1
MISSING = -2
UNSEEN = -3


@dataclass(frozen=True)
class GroupColumn:
    """A column of labels. If it is `sensitive`, a refusal to answer is not one of them."""

    name: str
    labels: tuple[Label, ...]
    sensitive: bool

    def read(self, chunk: Chunk, strict: bool) -> Array:
        """Positions among the labels, or one of the negative codes. If `strict`, an unseen label is an error."""
        codes, labels = chunk.columns[self.name].coded()
        positions = [self.position(label) for label in labels]
        recoded = np.array([*positions, MISSING], dtype=np.int32)[codes]
        if strict and UNSEEN in positions and (recoded == UNSEEN).any():
            unseen = [labels[code] for code in np.unique(codes[recoded == UNSEEN])]
            raise unseen_error(self.name, unseen)
        return recoded

    def position(self, label: Label) -> int:
        position = position_of(label, self.labels)
        if position is not None:
            return position
        return UNKNOWN if self.sensitive and is_refusal(label) else UNSEEN

    def lacks(self, codes: Array) -> Array:
        return codes < UNKNOWN


@dataclass(frozen=True)
class NumberColumn:
    """A sensitive attribute that measures something, such as age."""

    name: str

    def read(self, chunk: Chunk, strict: bool) -> Array:
        """With NaN for missing."""
        column = chunk.columns[self.name]
        numbers = Variable("number").conform(self.name, column) if not column.missing().all() else column
        return np.where(column.missing(), np.nan, numbers.values.astype(float, copy=False))

    def lacks(self, values: Array) -> Array:
        return np.isnan(values)


SensitiveColumn = GroupColumn | NumberColumn


def unseen_error(name: str, labels: Sequence[Label]) -> InputError:
    return InputError(
        f"{name!r} has values that the adjustment never saw: {listing(labels)}. ",
        advice("Recode them, or pass {} to get NaN for those rows.", unseen="nan"),
    )


def as_labels_if_few(summary: ColumnSummary, column: Column, counts: Array | None, rows: int) -> ColumnSummary:
    """A number with few values has a group for each, as in an audit. That is right for codes and for measurements."""
    values = summary.values
    if values is not None and (len(values) <= FEW_VALUES or could_be_codes(values, rows)):
        return ColumnSummary.of(summary.name, CODED, column, counts)
    return summary


def sensitive_column(summary: ColumnSummary) -> SensitiveColumn:
    name = str(summary.name)
    if summary.counts is None:
        return NumberColumn(name)
    note = measurements_note(name, summary.counts) if summary.use != CODED and summary.kind == "category" else None
    if note:
        raise InputError(f"{note}; for groups, wrap it in C().")
    return GroupColumn(name, labelled_groups(summary).labels, sensitive=True)


def legitimate_column(summary: ColumnSummary) -> GroupColumn:
    if summary.counts is None:
        raise InputError(
            f"Scores are adjusted within the levels of a legitimate factor, but {summary.name!r} is a number with many "
            "values. Cut it into bands, as with pd.qcut, or wrap it in C() for a level for each value."
        )
    return GroupColumn(str(summary.name), labelled(summary).labels, sensitive=False)


def level_codes(legitimate: Cells[GroupColumn], chunk: Chunk, strict: bool) -> Array:
    """Each row's cell of the legitimate factors, or a negative code. With no factors, all are in cell 0."""
    cells = np.zeros(len(chunk), dtype=np.int32)
    for factor in legitimate.parts:
        codes = factor.read(chunk, strict)
        cells = np.where((cells < 0) | (codes < 0), MISSING, cells * len(factor.labels) + codes)
    return cells


def n_joint_cells(columns: Sequence[GroupColumn]) -> int:
    """How many cells sensitive attributes make together, if being unknown is one more group of each."""
    return math.prod(len(column.labels) + 1 for column in columns)


def joint_cells(columns: Sequence[GroupColumn], codes: Sequence[Array]) -> Array:
    """Each row's cell among those."""
    shape = [len(column.labels) + 1 for column in columns]
    return np.asarray(np.ravel_multi_index([values - UNKNOWN for values in codes], shape))
