"""Blocks of the design, as the rows that bounds read."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array
from fairstats.data.columns import Key
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, merge_all
from fairstats.formula.model_data import Block, ModelData
from fairstats.regression.coordinates import Coordinates
from fairstats.regression.likelihoods.glm import CanonicalRows


@dataclass(frozen=True, eq=False)
class RowReader:
    """A task for a worker. The rows' z is their columns less `means`, times `to_z`.

    `offset` has that role alone, and `unbounded` is the point of the fit without bounds. The design starts with
    `n_sensitive` columns for the attributes, and `bounds_read` names the data's columns that bounds' equations read.
    """

    means: Array
    to_z: Array
    offset: Roles
    unbounded: Array
    n_sensitive: int = 0
    bounds_read: tuple[Key, ...] = ()

    @classmethod
    def of(cls, coordinates: Coordinates, unbounded: Array) -> RowReader:
        data = coordinates.data
        design = data.whole_design
        offset = Roles(offset=data.roles.offset)
        bounded_on = design.reads([*design.sensitive.factors, *design.legitimate.factors])
        bounds_read = (*bounded_on, *offset.names)
        means = coordinates.moments.mean[:-1]
        return cls(means, coordinates.to_coefficients, offset, unbounded, data.design.sensitive.width, bounds_read)

    def __call__(self, block: Block) -> Rows:
        """Rows that outlive their block."""
        canonical = CanonicalRows.of(block, self.means, self.to_z)
        return self._rows(block, block.chunk, canonical.z, canonical.y)

    def of_centred(self, block: Block) -> Rows:
        """From a block that has had the means taken off. They last as long as it does, and z waits until needed."""
        chunk = Chunk(block.chunk.index, {name: block.chunk.columns[name] for name in self.bounds_read})
        rows = self._rows(block, chunk, block.values[:, :-1], block.values[:, -1])
        sensitive = slice(self.n_sensitive)
        attributes = block.values[:, sensitive] + self.means[sensitive] if self.n_sensitive else None
        return replace(rows, to_z=self.to_z, attributes=attributes)

    def _rows(self, block: Block, chunk: Chunk, columns: Array, y: Array) -> Rows:
        chunk = chunk.take(block.rows)
        offset = self.offset.offset_of(chunk)
        return Rows(
            chunk=chunk,
            columns=columns,
            y=y,
            offset=0.0 if offset is None else offset,
            weights=block.weights,
            counts=block.counts,
            unbounded=self.unbounded,
        )

    def over(self, data: ModelData, summarise: Callable[[Rows], Any]) -> Any:
        """One pass over the rows, which adds up a summary of each block."""
        return data.reduce(lambda blocks: merge_all(operator.add, (summarise(self(block)) for block in blocks)))
