"""Blocks of the design, as the rows that bounds read."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array
from fairstats.data.roles import Roles
from fairstats.data.sources import merge_all
from fairstats.formula.model_data import Block, ModelData
from fairstats.regression.coordinates import Coordinates
from fairstats.regression.likelihoods.glm import CanonicalRows


@dataclass(frozen=True, eq=False)
class RowReader:
    """A task for a worker. The rows' z is their columns less `means`, times `to_z`.

    `offset` has that role alone, and `unbounded` is the point of the fit without bounds.
    """

    means: Array
    to_z: Array
    offset: Roles
    unbounded: Array

    @classmethod
    def of(cls, coordinates: Coordinates, unbounded: Array) -> RowReader:
        offset = Roles(offset=coordinates.data.roles.offset)
        return cls(coordinates.moments.mean[:-1], coordinates.to_coefficients, offset, unbounded)

    def __call__(self, block: Block) -> Rows:
        """Rows that outlive their block."""
        canonical = CanonicalRows.of(block, self.means, self.to_z)
        return self._rows(block, canonical.z, None, canonical.y)

    def of_centred(self, block: Block) -> Rows:
        """From a block that has had the means taken off. They last as long as it does, and z waits until needed."""
        return self._rows(block, block.values[:, :-1], self.to_z, block.values[:, -1])

    def _rows(self, block: Block, columns: Array, to_z: Array | None, y: Array) -> Rows:
        chunk = block.chunk.take(block.rows)
        offset = self.offset.offset_of(chunk)
        return Rows(
            chunk=chunk,
            columns=columns,
            to_z=to_z,
            y=y,
            offset=0.0 if offset is None else offset,
            weights=block.weights,
            counts=block.counts,
            unbounded=self.unbounded,
        )

    def over(self, data: ModelData, summarise: Callable[[Rows], Any]) -> Any:
        """One pass over the rows, which adds up a summary of each block."""
        return data.reduce(lambda blocks: merge_all(operator.add, (summarise(self(block)) for block in blocks)))
