"""What one pass learns of a GLM's rows before any fit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array
from fairstats.errors import InputError, advice
from fairstats.families.base import Family
from fairstats.formula.model_data import Block


@dataclass(frozen=True, eq=False)
class RowSurvey:
    """It adds up over blocks.

    Attributes
    ----------
    pooled_offsets : the weighted sum of the offsets, on the scale on which the link pools them
    constant_deviance : the weighted sum of the deviances of a constant linear predictor, if one was given
    largest_squares : for each centred column, the most that one row adds to its sum of squares
    """

    pooled_offsets: float
    constant_deviance: float
    largest_squares: Array

    @classmethod
    def of(cls, family: Family, outcome: str, constant: float | None, block: Block) -> RowSurvey:
        """From a block less the coordinates' `centre`, which is overwritten. This also checks the response."""
        y = block.values[:, -1]
        family.check(outcome, y, block.chunk.index[block.rows])
        if np.abs(block.offset).max() > 500:
            raise InputError(
                "The offset is added on the link scale, where values past 500 overflow. ",
                advice("Did you mean {}?", exposure=""),
            )
        weights = block.weights_or_ones
        pooled_offsets = weights @ family.link.pooled(np.zeros(len(y)) + block.offset)
        deviance = 0.0 if constant is None else weights @ family.deviance(y, np.full(len(y), constant))

        squares = np.square(block.values[:, :-1], out=block.values[:, :-1])
        if block.weights is not None:
            squares *= (block.weights / (1 if block.counts is None else block.counts))[:, None]
        return cls(float(pooled_offsets), float(deviance), squares.max(axis=0))

    def __add__(self, other: RowSurvey) -> RowSurvey:
        return RowSurvey(
            pooled_offsets=self.pooled_offsets + other.pooled_offsets,
            constant_deviance=self.constant_deviance + other.constant_deviance,
            largest_squares=np.fmax(self.largest_squares, other.largest_squares),
        )
