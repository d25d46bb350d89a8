"""A sample of the applicants that has enough of each bounded group, and of the rows that any coefficient rests on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairstats.bounds.contrasts.groups import Groups
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array
from fairstats.core.sampling import leverage_chances
from fairstats.data.columns import AddedColumn, number_column
from fairstats.data.sources import Chunk, Memory, random_keys
from fairstats.formula.model_data import Block, ModelData, TrainingData
from fairstats.regression.coordinates import Coordinates
from fairstats.regression.reading import RowReader

# A sample aims at so many cells of the design, within these numbers of rows. Small groups can about double it.
SAMPLE_CELLS = 3_000_000
LEAST_ROWS = 50_000
MOST_ROWS = 200_000
CHANCE = AddedColumn("chance of being sampled")


def _people(data: TrainingData) -> int:
    return data.counts.used + data.counts.without_outcome


def _sample_size(data: TrainingData) -> int:
    return int(np.clip(SAMPLE_CELLS // max(len(data.design.names), 1), LEAST_ROWS, MOST_ROWS))


def can_be_held(data: TrainingData) -> bool:
    """Whether there are no more applicants than a sample would have."""
    return _people(data) <= _sample_size(data)


def held(applicants: ModelData) -> ModelData:
    """The same rows, in memory."""
    chunks = applicants.usable.reduce(lambda chunk: [chunk])
    return replace(applicants, source=Memory(Chunk.stacked(chunks or [])))


def sample_of(applicants: ModelData, coordinates: Coordinates, reader: RowReader, groups: Sequence[Groups]) -> Block:
    """One pass. Each row's weight and count are divided by its chance, so that the sample stands for all rows."""
    data = coordinates.data
    size = _sample_size(data)
    sampler = Sampler(
        rate=size / _people(data),
        groups=groups,
        group_rates=[size / (len(groups) * len(own.sizes) * own.sizes) for own in groups],
        mean_weight=coordinates.moments.weight / data.counts.used,
    )
    chunk = Chunk.stacked(reader.over(applicants, sampler.draw))
    block = replace(applicants, source=Memory(chunk)).gather("A sample")
    chances = chunk.columns[CHANCE].values
    counts = 1.0 if block.counts is None else block.counts
    return replace(block, weights=block.weights_or_ones / chances, counts=counts / chances)


@dataclass(frozen=True, eq=False, kw_only=True)
class Sampler:
    """A task for a worker. Each row is drawn by itself, so the order of the rows does not matter.

    Attributes
    ----------
    rate : the chance of an ordinary row
    group_rates : for each of the `groups`, the chances that would give them all equally many rows
    """

    rate: float
    groups: Sequence[Groups]
    group_rates: Sequence[Array]
    mean_weight: float

    def chances(self, rows: Rows) -> Array:
        chances = leverage_chances(rows.z, self.rate)
        for groups, rates in zip(self.groups, self.group_rates, strict=True):
            members = groups.members(rows, whole=False).tocoo()
            np.maximum.at(chances, members.col, rates[members.row] * np.clip(members.data, 0, 1))
        return np.minimum(chances * rows.mass / self.mean_weight, 1.0)

    def draw(self, rows: Rows) -> list[Chunk]:
        chances = self.chances(rows)
        is_drawn = random_keys(rows.z, 0) < chances * 2.0**63
        return [rows.chunk.take(is_drawn).replacing({CHANCE: number_column(chances[is_drawn])})]
