"""Whether a GLM's rows are separated, decided by a linear program.

They are if some direction of the coefficients raises the likelihood of one row and lowers that of none. The program
has a constraint for each row, so it is solved on a few rows, and those that its answer offends are added in turn.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.families.base import Family
from fairstats.formula.model_data import Block, ModelData

MOST_PASSES = 100
# Rows have length 1, and no part of a direction is above 1. A margin within this of zero is rounding.
TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Cone:
    """Makes the constraints. The `centre` and `scale` of the `columns` are ones that a wild value does not move."""

    family: Family
    columns: Array
    centre: Array
    scale: Array

    @classmethod
    def of(cls, data: ModelData, family: Family, columns: Array, sd: Array) -> Cone:
        sample = data.reduce(lambda blocks: _first(blocks, columns), lambda first, _: first)
        centre = np.quantile(sample, 0.5, axis=0, method="lower")
        distances = [each[each > 0] for each in np.abs(sample - centre).T]
        scale = [np.median(each) if len(each) else other for each, other in zip(distances, sd[columns], strict=True)]
        return cls(family, columns, centre, np.where(np.array(scale) > 0, scale, 1.0))

    def rows(self, block: Block) -> Array:
        """A direction must have a margin of zero or more on each. A row that may not move appears with both signs."""
        rows = np.c_[np.ones(len(block.values)), (block.values[:, self.columns] - self.centre) / self.scale]
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        rising = self.family.rising(block.values[:, -1])
        return np.vstack([rows[rising >= 0], -rows[rising <= 0]])

    def extremes(self, direction: Array, blocks: Iterator[Block]) -> Array | None:
        found = [_extremes(direction, self.rows(block)) for block in blocks]
        return _extremes(direction, *found) if found else None


def _first(blocks: Iterator[Block], columns: Array) -> Array | None:
    return next((block.values[:2000, columns] for block in blocks), None)


def _extremes(direction: Array, *parts: Array) -> Array:
    """The distinct rows with the least margins, then the one with the greatest."""
    rows = np.vstack(parts)
    order = np.unique(rows @ direction, return_index=True)[1]
    return rows[np.r_[order[: 50 + 3 * len(direction)], order[-1]]]


def separating_effects(data: ModelData, family: Family, columns: Array, sd: Array) -> Array | None:
    """How much each of the design's `columns` takes part in a separation, or None if there is none."""
    cone = Cone.of(data, family, columns, sd)
    gain = data.reduce(lambda blocks: sum((cone.rows(block).sum(axis=0) for block in blocks), np.zeros(1)))
    rows, options = np.zeros((1, len(gain))), {"primal_feasibility_tolerance": TOLERANCE / 10}
    for _ in range(MOST_PASSES):
        answer = scipy.optimize.linprog(-gain, -rows, np.zeros(len(rows)), bounds=(-1, 1), options=options)
        if not answer.success or -answer.fun <= 100 * TOLERANCE:
            return None
        found = data.reduce(partial(cone.extremes, answer.x), partial(_extremes, answer.x))
        margins = found @ answer.x
        if margins[0] >= -TOLERANCE:
            return np.abs(answer.x[1:]) if margins[-1] > 100 * TOLERANCE else None
        rows = np.vstack([rows, found[margins < -TOLERANCE]])
    return None
