"""The rows that an adjustment learns from, as arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array
from fairstats.groups.barycentre import rows_by_code

Rows = slice | Array


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """`attributes` has each one's codes or numbers, by name. The `weights` do not include the `counts`."""

    scores: Array
    attributes: Mapping[str, Array]
    weights: Array | None
    counts: Array | None

    def take(self, rows: Rows) -> ScoredRows:
        return ScoredRows(
            scores=self.scores[rows],
            attributes={name: values[rows] for name, values in self.attributes.items()},
            weights=None if self.weights is None else self.weights[rows],
            counts=None if self.counts is None else self.counts[rows],
        )

    @property
    def people(self) -> int:
        return len(self.scores) if self.counts is None else int(self.counts.sum())

    @property
    def mass(self) -> Array | None:
        """What each row weighs, with its repeats. None if all weigh alike."""
        if self.weights is None or self.counts is None:
            return self.counts if self.weights is None else self.weights
        return self.weights * self.counts

    def people_by_group(self, codes: Array, n_groups: int) -> Array:
        """For codes from -1, which is not counted."""
        return np.bincount(codes + 1, self.counts, n_groups + 1)[1:]


def rows_by_cell(cells: Array, n_cells: int) -> dict[int, Rows]:
    """The rows of each cell that has any."""
    if n_cells == 1:
        return {0: slice(None)} if len(cells) else {}
    return {cell: rows for cell, rows in enumerate(rows_by_code(cells, n_cells)) if len(rows)}
