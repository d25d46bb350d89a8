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
# A margin above this is a true rise in a row's likelihood.
LEAST_GAIN = 100 * TOLERANCE
# The columns' centres and scales are those of so many rows.
SAMPLE_ROWS = 2000


@dataclass(frozen=True, eq=False)
class RecessionCone:
    """The directions of the coefficients in which no row's likelihood falls. It makes the program's constraints.

    The `centre` and `scale` of the `columns` are ones that a wild value does not move.
    """

    family: Family
    columns: Array
    centre: Array
    scale: Array

    @classmethod
    def of(cls, data: ModelData, family: Family, columns: Array, sd: Array) -> RecessionCone:
        """Each column is centred at its median in the first rows, and scaled by a median distance from that."""
        sample = data.reduce(partial(_first_rows, columns), lambda first, _: first)
        centre = np.quantile(sample, 0.5, axis=0, method="lower")
        distances = np.abs(sample - centre)
        scale = [_scale(column, column_sd) for column, column_sd in zip(distances.T, sd[columns], strict=True)]
        return cls(family, columns, centre, np.array(scale))

    def constraints(self, block: Block) -> Array:
        """A direction must have a margin of zero or more on each. A row that may not move appears with both signs."""
        standardised = (block.values[:, self.columns] - self.centre) / self.scale
        rows = np.c_[np.ones(len(standardised)), standardised]
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        recession_signs = self.family.recession_signs(block.values[:, -1])
        return np.vstack([rows[recession_signs >= 0], -rows[recession_signs <= 0]])

    def constraint_sum(self, blocks: Iterator[Block]) -> Array:
        """Its product with a direction is the sum of all margins, which the program maximises."""
        return sum((self.constraints(block).sum(axis=0) for block in blocks), np.zeros(1))

    def extreme_constraints(self, direction: Array, blocks: Iterator[Block]) -> Array | None:
        """The `_extremes` of these blocks' constraints. None if there are no blocks."""
        by_block = [_extremes(direction, self.constraints(block)) for block in blocks]
        return _extremes(direction, *by_block) if by_block else None


def _first_rows(columns: Array, blocks: Iterator[Block]) -> Array | None:
    block = next(blocks, None)
    return None if block is None else block.values[:SAMPLE_ROWS, columns]


def _scale(distances: Array, sd: float) -> float:
    """The median of a column's distances that are not 0. Failing that it is its standard deviation, or else 1."""
    positive = distances[distances > 0]
    if len(positive):
        return float(np.median(positive))
    return sd if sd > 0 else 1.0


def _extremes(direction: Array, *parts: Array) -> Array:
    """The distinct constraints with the least margins, from the least up, and then the one with the greatest."""
    constraints = np.vstack(parts)
    _, by_margin = np.unique(constraints @ direction, return_index=True)
    least = by_margin[: 50 + 3 * len(direction)]
    return constraints[np.r_[least, by_margin[-1]]]


def _best_direction(objective: Array, constraints: Array) -> Array | None:
    """The direction with the greatest sum of margins under these constraints. None if that sum is all but 0."""
    solution = scipy.optimize.linprog(
        -objective,
        A_ub=-constraints,
        b_ub=np.zeros(len(constraints)),
        bounds=(-1, 1),
        options={"primal_feasibility_tolerance": TOLERANCE / 10},
    )
    if not solution.success or -solution.fun <= LEAST_GAIN:
        return None
    return np.asarray(solution.x)


def separating_effects(data: ModelData, family: Family, columns: Array, sd: Array) -> Array | None:
    """How much each of the design's `columns` takes part in a separation, or None if there is none."""
    cone = RecessionCone.of(data, family, columns, sd)
    objective = data.reduce(cone.constraint_sum)
    constraints = np.zeros((1, len(objective)))
    for _ in range(MOST_PASSES):
        direction = _best_direction(objective, constraints)
        if direction is None:
            return None
        extremes = data.reduce(partial(cone.extreme_constraints, direction), partial(_extremes, direction))
        margins = extremes @ direction
        if margins[0] >= -TOLERANCE:  # no row's likelihood falls
            return np.abs(direction[1:]) if margins[-1] > LEAST_GAIN else None
        constraints = np.vstack([constraints, extremes[margins < -TOLERANCE]])
    return None
