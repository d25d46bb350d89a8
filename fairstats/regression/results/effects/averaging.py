"""Weighted sums over rows, with their columns and linear predictors at hand."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source, T
from fairstats.errors import InputError
from fairstats.formula.model_data import ModelFrame
from fairstats.predictors.linear import LinearPredictor
from fairstats.regression.results.effects.variations import Values

# A source, with the roles that weigh its rows.
WeighedRows = tuple[Source, Roles]


@dataclass(frozen=True, eq=False)
class WeightedSums:
    """Some weighted sums, with the total weight."""

    weight: float
    parts: list[Array]

    def __add__(self, other: WeightedSums) -> WeightedSums:
        parts = [first + second for first, second in zip(self.parts, other.parts, strict=True)]
        return WeightedSums(self.weight + other.weight, parts)

    def means(self) -> list[Array]:
        return [part / self.weight for part in self.parts]


@dataclass(frozen=True, eq=False)
class RowBlock:
    """A block of rows, with their factors' `values`."""

    chunk: Chunk
    values: Values
    x: Array
    linear: Array
    weights: Array


def over_frames(predictor: LinearPredictor, rows: WeighedRows, summarise: Callable[[ModelFrame, Array], T]) -> T:
    """The sum of a summary of each chunk's usable rows and their weights."""
    source, roles = rows

    def summarise_chunk(chunk: Chunk) -> T | None:
        frame = predictor.per_unit.frame(roles.usable(chunk, []), True)
        if not len(frame):
            return None
        weights = roles.weights_of(frame.chunk)
        return summarise(frame, np.ones(len(frame)) if weights is None else weights)

    total = source.reduce(summarise_chunk)
    if total is None:
        raise InputError("No row has all that a prediction needs.")
    return total


def over_blocks(
    predictor: LinearPredictor, frame: ModelFrame, weights: Array, summarise: Callable[[RowBlock], list[Array]]
) -> WeightedSums:
    total = None
    for block in frame.blocks(predictor.terms):
        offset = np.broadcast_to(block.offset, len(block.values))
        rows = RowBlock(
            chunk=frame.chunk.take(block.rows),
            values={position: value[block.rows] for position, value in frame.values.items()},
            x=np.c_[np.ones(len(offset)), block.values, offset],
            linear=predictor.of_centred(block.values - predictor.centre) + offset[:, None],
            weights=weights[block.rows],
        )
        sums = WeightedSums(float(rows.weights.sum()), summarise(rows))
        total = sums if total is None else total + sums
    assert total is not None
    return total
