"""Resamples of the rows, or of their clusters, as weights."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array
from fairstats.errors import TooFewRows, advice
from fairstats.formula.model_data import Block, ModelData

# Resampling fewer units than this says little about a tail.
MIN_UNITS = 20
# Up to so many, units are drawn one by one, so that a table of counts gets the resamples of its repeated rows.
MOST_LISTED = 1_000_000


@dataclass(frozen=True, eq=False)
class Resampling:
    """A unit is a row, or a cluster if there are any.

    Attributes
    ----------
    block : all rows. Only their weights, counts and clusters are read
    units : the unit that each row is drawn with
    copies : how many each unit has
    """

    block: Block
    units: Array
    copies: Array

    @classmethod
    def of(cls, data: ModelData) -> Resampling:
        return cls.of_block(data.gather("confidence=", [data.design.response]))

    @classmethod
    def of_block(cls, block: Block) -> Resampling:
        if block.clusters is not None:
            units = block.clusters.clusters()[0]
            return cls(block, units, np.ones(units.max() + 1, dtype=int))
        copies = np.ones(len(block.values)) if block.counts is None else block.counts
        return cls(block, np.arange(len(copies)), copies.astype(int))

    @property
    def clusters(self) -> Array | None:
        """Each row's, if there are any."""
        return None if self.block.clusters is None else self.units

    @property
    def noun(self) -> str:
        return "rows" if self.clusters is None else "clusters"

    @property
    def count(self) -> int:
        return int(self.copies.sum())

    def weights(self, times: Array) -> Array:
        """The rows', when each unit is taken so many times."""
        return self.block.weights_or_ones / self.copies[self.units] * times[self.units]

    def draws(self, many: int, seed: int) -> Iterator[Array]:
        """The rows' weights in each resample. They add up to 1."""
        generator = np.random.default_rng(seed)
        count = self.count
        size = len(self.copies)
        listed = np.repeat(np.arange(size), self.copies) if count <= max(size, MOST_LISTED) else None
        weight_of_copy = self.weights(np.ones(size))
        for _ in range(many):
            if listed is None:
                times = generator.multinomial(count, self.copies / count)
            else:
                times = np.bincount(listed[generator.integers(count, size=count)], minlength=size)
            weights = times[self.units] * weight_of_copy
            yield weights / weights.sum()

    def enough(self, confidence: float) -> int:
        """How many resamples: enough for ten to fall beyond that quantile."""
        if self.count < MIN_UNITS:
            needs = f"it has {self.count:,} {self.noun}, and resampling needs {MIN_UNITS}."
            raise TooFewRows(advice("The sample is too small for {}: ", confidence=""), needs)
        return max(200, round(10 / (1 - confidence)))
