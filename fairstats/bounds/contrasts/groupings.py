"""Ways to divide the rows into groups: by recorded attributes, or by the probabilities of belonging to each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy

from fairstats.bounds.base import Context
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array
from fairstats.data.columns import Label, label_of
from fairstats.data.probabilities import ProbableGroups
from fairstats.errors import InputError, listing
from fairstats.formula.design import Design
from fairstats.formula.model_data import factor_values
from fairstats.groups.cells import Cells
from fairstats.groups.reference import named_reference
from fairstats.groups.refusals import split_refusals

# A number with no more values than this has a group for each, as in an audit.
FEW_VALUES = 5


@dataclass(frozen=True, eq=False)
class BoundedAttribute:
    """A sensitive factor, at some `position` among the design's.

    If it is a number, its `labels` are its values. Levels that are `refusals` are no groups.
    """

    design: Design
    name: str
    position: int
    labels: tuple[Label, ...]
    refusals: tuple[Label, ...] = ()

    @classmethod
    def of(cls, context: Context, name: str) -> BoundedAttribute:
        design = context.design
        position = design.attributes[name]
        levels = design.factors[position].levels
        if levels is None:
            return cls(design, name, position, _numeric_labels(context, name, position))
        labels, refusals = split_refusals(levels)
        if not labels:
            raise InputError(f"{name!r} has no groups, as {listing(refusals)} count as unknown.")
        return cls(design, name, position, labels, refusals)

    def codes(self, rows: Rows) -> Array:
        """Each row's position among the labels; -1 where the value is unknown, or new."""
        return rows.once(("codes", self.position), partial(self._read_codes, rows))

    def _read_codes(self, rows: Rows) -> Array:
        values = factor_values(rows.chunk, self.design, self.position, False)
        levels = self.design.factors[self.position].levels
        if levels is None:
            matches = values[:, None] == np.array(self.labels, dtype=float)
            return np.where(matches.any(axis=1), matches.argmax(axis=1), -1)
        positions = {label: position for position, label in enumerate(self.labels)}
        # The last entry is the one that an unknown value reads.
        code_of_level = np.array([*(positions.get(level, -1) for level in levels), -1])
        return code_of_level[np.nan_to_num(values, nan=-1).astype(int)]


def _numeric_labels(context: Context, name: str, position: int) -> tuple[Label, ...]:
    """The values of a numeric attribute, in order. It is refused if it has more than a few."""
    design = context.design
    factor = design.factors[position]

    def first_values(rows: Rows) -> list[float]:
        values = np.unique(factor_values(rows.chunk, design, position, False))
        return list(values[~np.isnan(values)][: FEW_VALUES + 1])

    if factor.width <= 1:
        values = set(context.over(first_values))
        if len(values) <= FEW_VALUES:
            return tuple(label_of(value) for value in sorted(values))
    column = factor.variables[0]
    raise InputError(
        f"{name!r} is a number with many values, so it has no groups to compare. Make a band of it sensitive, "
        f"as in I({column} >= 62), write C({column}) if it holds codes, or name the other attributes with on=. "
        f"For chances of being in a group, use fs.Probabilities."
    )


class RecordedGrouping(Cells[BoundedAttribute]):
    """The cells of one recorded attribute, or of the intersection of several."""

    def codes(self, rows: Rows) -> Array:
        """Each row's cell, or `size` where any of its attributes is unknown."""
        by_attribute = [attribute.codes(rows) for attribute in self.parts]
        cells = np.ravel_multi_index(tuple(by_attribute), self.label_counts, mode="clip")
        is_unknown = np.min(by_attribute, axis=0) < 0
        return np.where(is_unknown, self.size, cells)

    def tally(self, outcome: float | None, rows: Rows) -> Array:
        """(2, cells): each cell's weight, and its number of rows with the outcome."""
        codes = self.codes(rows)
        weights = np.bincount(codes, rows.mass, self.size + 1)
        counts = np.bincount(codes, _row_counts(rows, outcome), self.size + 1)
        return np.array([weights[:-1], counts[:-1]])

    def loadings(self, rows: Rows, whole: bool) -> Any:
        """A sparse matrix (cells, rows): each row's weight in each cell's sums."""
        codes = self.codes(rows)
        entries = (codes, np.arange(len(codes)))
        with_unknown = scipy.sparse.csr_array((np.ones(len(codes)), entries), (self.size + 1, len(codes)))
        return with_unknown[:-1]

    def reference(self, named: Mapping[str, Any]) -> int | None:
        """The cell that the caller named as the reference, if any."""
        return named_reference(self, named)


@dataclass(frozen=True, eq=False)
class ProbableGrouping:
    """As `RecordedGrouping`, for groups that are known by probabilities. Their means are the audit's slopes.

    `slopes` is the training rows' matrix for those, which serves for rows that come a block at a time.
    """

    groups: ProbableGroups
    slopes: Array

    @classmethod
    def of(cls, context: Context, groups: ProbableGroups) -> ProbableGrouping:
        products = context.over(partial(_chance_products, groups))
        return cls(groups, groups.slopes(products))

    @property
    def name(self) -> str:
        return self.groups.name

    @property
    def labels(self) -> list[Label]:
        return list(self.groups.labels)

    @property
    def size(self) -> int:
        return len(self.labels)

    def reference(self, named: Mapping[str, Any]) -> int | None:
        return self.groups.find(named[self.name]) if self.name in named else None

    def tally(self, outcome: float | None, rows: Rows) -> Array:
        """A group has as many rows as would tell as much if their groups were known."""
        chances = self.groups.chances(rows.chunk)
        weights = rows.mass @ chances
        effective_counts = _row_counts(rows, outcome) @ chances / np.maximum(self.slopes.diagonal(), 1)
        return np.array([weights, effective_counts])

    def loadings(self, rows: Rows, whole: bool) -> Any:
        slopes = self.groups.slopes(_chance_products(self.groups, rows)) if whole else self.slopes
        return scipy.sparse.csr_array((self.groups.chances(rows.chunk) @ slopes).T)


BoundedGrouping = RecordedGrouping | ProbableGrouping


def _chance_products(groups: ProbableGroups, rows: Rows) -> Array:
    """P'WP, where P (rows, groups) has the chances of belonging and W the weights."""
    chances = groups.chances(rows.chunk)
    return np.asarray((chances.T * rows.mass) @ chances)


def _row_counts(rows: Rows, outcome: float | None) -> Array:
    """How many rows each row stands for. With an `outcome`, a row that has another stands for none."""
    counts = np.ones(len(rows)) if rows.counts is None else rows.counts
    return counts if outcome is None else counts * (rows.y == outcome)
