"""A fitted linear map from rows to predictions or scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairstats.core.arrays import Array
from fairstats.design.rows import Roles
from fairstats.design.sources import Chunk
from fairstats.design.spec import Design, Side, blocks, complete_rows
from fairstats.design.variables import conform
from fairstats.errors import listing, warn


@dataclass(frozen=True, eq=False)
class LinearMap:
    """(columns - centre) @ coefficients + level + offset, where the columns are [S, X], or X alone if `blind`.

    Centring first keeps the digits of columns with large means. `relations` (columns, aliased) are the
    dependencies that held among the training rows, one for each name in `aliased`.
    """

    design: Design
    blind: bool
    centre: Array
    coefficients: Array
    level: Array
    roles: Roles = Roles()  # noqa: RUF009
    relations: Array | None = None
    aliased: tuple[str, ...] = ()

    @property
    def sides(self) -> tuple[Side, ...]:
        return (self.design.predictors,) if self.blind else (self.design.sensitive, self.design.predictors)

    @cached_property
    def variables(self) -> list[str]:
        return self.design.reads(*self.sides)

    @property
    def names(self) -> list[str]:
        """The data's columns that the map reads."""
        return list(dict.fromkeys([*self.variables, *self.roles.offsets]))

    def apply(self, chunk: Chunk, strict: bool = True, then: Callable[[Array, Array], Array] | None = None) -> Array:
        """(rows, outputs), with NaN for a row that has a missing value or, unless `strict`, an unseen level.

        `then` turns a block's centred columns and outputs into one number a row, which is returned in their place.
        """
        count, keep = len(chunk), complete_rows(chunk, self.names)
        chunk = conform(chunk if keep is None else chunk.take(keep), self.design.variables, self.variables)
        out = np.empty((len(chunk), 1 if then else len(self.level)))
        if len(chunk):
            values = self.design.evaluate(chunk, self.sides, strict)
            seen = None if strict else self.design.seen(values)
            breaks = []
            for rows, matrix in blocks(values, len(chunk), self.sides, self.centre):
                outputs = (self.coefficients.T @ matrix.T).T + self.level
                out[rows] = then(matrix, outputs)[:, None] if then else outputs
                if self.relations is not None:
                    breaks.append(np.abs(matrix @ self.relations) > 1)
            if (offset := self.roles.offset_of(chunk)) is not None:
                out += offset[:, None]
            if seen is not None:
                out[~seen] = np.nan
            if breaks:
                self._warn_unidentified(np.vstack(breaks)[slice(None) if seen is None else seen])
        if keep is None:
            return out
        padded = np.full((count, out.shape[1]), np.nan)
        padded[keep] = out
        return padded

    def _warn_unidentified(self, breaks: Array) -> None:
        if breaks.any():
            names = [self.aliased[position] for position in np.flatnonzero(breaks.any(axis=0))]
            warn(
                f"In training, other columns determined {listing(names)}; in {breaks.any(axis=1).sum():,} of these "
                "rows they do not. The data cannot tell what to predict there, and the aliased columns count as 0."
            )
