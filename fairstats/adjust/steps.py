"""From maps for one attribute to an adjustment for several.

A step equalises one attribute within the cells of those that come after it. A barycentre of barycentres is the
barycentre of all their groups, so where the cells are large one sweep of steps gives every intersection one
distribution. Elsewhere a step ignores the other attributes, and may undo some of an earlier one, so the sweep repeats.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairstats.adjust.attributes import GroupColumn, NumberColumn, SensitiveColumn, joint_cells, n_joint_cells
from fairstats.adjust.rows import ScoredRows, rows_by_cell
from fairstats.core.arrays import Array
from fairstats.groups.barycentre import FEWEST_PEOPLE, Barycentre, GroupBarycentre, Limits, NumericBarycentre
from fairstats.groups.cells import MAX_CELLS
from fairstats.groups.sizes import BOUNDED_ROWS

# A cell gets its own maps for a numeric attribute if it has this many people.
PEOPLE_FOR_A_CURVE = 500
MOST_SWEEPS = 5
# Sweeps stop once one moves the scores by less than this share of what the first did.
SETTLED = 0.05


@dataclass(frozen=True, eq=False)
class AdjustmentStep:
    """Equalises one `attribute`. A cell of the attributes `within` follows its own maps, or else the `overall` ones."""

    attribute: SensitiveColumn
    overall: Barycentre
    within: tuple[GroupColumn, ...]
    by_cell: Mapping[int, Barycentre]

    @classmethod
    def fit(
        cls, attribute: SensitiveColumn, within: tuple[GroupColumn, ...], rows: ScoredRows, limits: Limits
    ) -> AdjustmentStep:
        overall = _barycentre(attribute, rows, limits)
        if not within or n_joint_cells(within) > MAX_CELLS:
            return cls(attribute, overall, (), {})
        by_cell = {}
        for cell, members in rows_by_cell(_cells(within, rows.attributes), n_joint_cells(within)).items():
            own = rows.take(members)
            if _is_large(attribute, overall, own):
                by_cell[cell] = _barycentre(attribute, own, limits)
        return cls(attribute, overall, within, by_cell)

    def apply(self, scores: Array, attributes: Mapping[str, Array]) -> Array:
        values = attributes[self.attribute.name]
        if not self.by_cell:
            return self.overall.apply(scores, values)
        moved = np.empty(len(scores))
        for cell, rows in rows_by_cell(_cells(self.within, attributes), n_joint_cells(self.within)).items():
            moved[rows] = self.by_cell.get(cell, self.overall).apply(scores[rows], values[rows])
        return moved

    def is_joint(self, attributes: Mapping[str, Array]) -> bool:
        """Whether every one of these rows is in a cell with its own maps."""
        return bool(self.within) and bool(np.isin(_cells(self.within, attributes), list(self.by_cell)).all())


def _cells(within: Sequence[GroupColumn], attributes: Mapping[str, Array]) -> Array:
    return joint_cells(within, [attributes[column.name] for column in within])


def _barycentre(attribute: SensitiveColumn, rows: ScoredRows, limits: Limits) -> Barycentre:
    values = rows.attributes[attribute.name]
    if isinstance(attribute, NumberColumn):
        return NumericBarycentre.fit(rows.scores, values, rows.weights, rows.counts, limits)
    return GroupBarycentre.fit(rows.scores, values, len(attribute.labels), rows.weights, rows.counts, limits)


def _is_large(attribute: SensitiveColumn, overall: Barycentre, cell: ScoredRows) -> bool:
    """Whether a cell has plenty of people for each map that all the cells together have."""
    if isinstance(overall, NumericBarycentre):
        return cell.people >= PEOPLE_FOR_A_CURVE
    people = cell.people_by_group(cell.attributes[attribute.name], len(overall.map_of))
    n_maps = len(overall.maps) - 1
    people_by_map = np.bincount(overall.map_of, people, n_maps)[:n_maps]
    return bool((people_by_map >= BOUNDED_ROWS).all()) and cell.people >= FEWEST_PEOPLE


def moves_scores(barycentre: Barycentre) -> bool:
    """Whether it had two groups or knots to compare, besides its pooled map."""
    return len(barycentre.maps) > 2


def fit_steps(attributes: Sequence[SensitiveColumn], rows: ScoredRows, limits: Limits) -> tuple[AdjustmentStep, ...]:
    """Numbers come first, since only groups can make cells. Those with the most groups come next."""
    if len(attributes) == 1:
        return (AdjustmentStep.fit(attributes[0], (), rows, limits),)
    numbers = [column for column in attributes if isinstance(column, NumberColumn)]
    groups = [column for column in attributes if isinstance(column, GroupColumn)]
    groups.sort(key=lambda column: (-len(column.labels), column.name))
    plan: list[tuple[SensitiveColumn, tuple[GroupColumn, ...]]] = []
    plan += [(column, tuple(groups)) for column in sorted(numbers, key=lambda column: column.name)]
    plan += [(column, tuple(groups[position + 1 :])) for position, column in enumerate(groups)]

    steps = []
    distances = []
    for _ in range(MOST_SWEEPS):
        before = rows.scores
        for attribute, within in plan:
            steps.append(AdjustmentStep.fit(attribute, within, rows, limits))
            rows = replace(rows, scores=steps[-1].apply(rows.scores, rows.attributes))
        distances.append(np.average(np.abs(rows.scores - before), weights=rows.mass))
        is_joint = len(numbers) <= 1 and all(step.is_joint(rows.attributes) for step in steps[: len(plan) - 1])
        if is_joint or distances[-1] <= SETTLED * distances[0]:
            break
    return tuple(steps)
