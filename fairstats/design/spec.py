"""The storable design: all that is needed to turn rows into the columns [S, X, y]."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from fairstats.core.arrays import Array, runs
from fairstats.core.kernels import Features
from fairstats.design.columns import Label, check_exact
from fairstats.design.expressions import Expression
from fairstats.design.sources import Chunk
from fairstats.design.variables import Variable
from fairstats.errors import InputError, listing

# A block should stay in the processor's cache between being filled and being multiplied.
BLOCK_CELLS = 200_000


@dataclass(frozen=True, eq=False)
class Factor:
    """A column or an expression. It is categorical if it has `levels`, else `width` columns of numbers."""

    name: str
    column: str | None
    expression: Expression | None
    levels: tuple[Label, ...] | None = None
    width: int = 1

    @property
    def variables(self) -> tuple[str, ...]:
        return self.expression.variables if self.expression else (str(self.column),)

    @cached_property
    def _positions(self) -> dict[Label, int]:
        return {level: position for position, level in enumerate(self.levels or ())}

    def evaluate(self, chunk: Chunk, strict: bool) -> Array:
        """Numbers, or positions among the levels. An unseen level is an error if `strict`, else -1."""
        column = self.expression.evaluate(chunk) if self.expression else chunk.columns[str(self.column)]
        if self.levels is None:
            if column.kind not in ("number", "flag"):
                raise InputError(f"The term {self.name} gave numbers in training, but gives {column.kind} here.")
            return column.values
        check_exact(self.name, column)
        codes, labels = column.coded()
        positions = np.array([self._positions.get(label, -1) for label in labels], dtype=np.intp).take(codes)
        if strict and positions.min(initial=0) < 0:
            unseen = [labels[code] for code in np.unique(codes[positions < 0])]
            raise InputError(
                f"{self.name!r} has levels that training did not see: {listing(unseen)}. It saw "
                f'{listing(self.levels, 8)}. Recode those rows, or pass unseen="nan" to get NaN for them.'
            )
        return positions


@dataclass(frozen=True, eq=False)
class Piece:
    """Adjacent columns: the products of some factors' columns, the first factor's varying fastest.

    `factors` are positions in the design. A categorical one has a (levels, columns) matrix in `contrasts`.
    """

    factors: tuple[int, ...]
    contrasts: tuple[Array | None, ...]
    names: tuple[str, ...]

    @property
    def plain(self) -> bool:
        """Whether the columns are one factor's own numbers."""
        return len(self.factors) == 1 and self.contrasts[0] is None

    def columns(self, values: Mapping[int, Array], rows: slice) -> Array:
        """(columns, rows)."""
        if self.plain:
            return np.atleast_2d(values[self.factors[0]][rows].T)
        product = None
        for factor, contrast in zip(self.factors, self.contrasts, strict=True):
            value = values[factor][rows]
            part = np.atleast_2d(value.T).astype(float) if contrast is None else contrast.T.take(value, axis=1)
            product = part if product is None else (part[:, None] * product).reshape(-1, len(value))
        assert product is not None
        return product


@dataclass(frozen=True, eq=False)
class Side:
    """The sensitive columns or the predictors, with kernel features in place of them or, if `keep`, after them."""

    pieces: tuple[Piece, ...]
    features: Features | None = None
    keep: bool = True

    @cached_property
    def names(self) -> list[str]:
        """Of the columns before any kernel."""
        return [name for piece in self.pieces for name in piece.names]

    @cached_property
    def factors(self) -> list[int]:
        return list(dict.fromkeys(factor for piece in self.pieces for factor in piece.factors))

    @property
    def width(self) -> int:
        return len(self.names) * self.keep + (self.features.width if self.features else 0)

    def parts(self, values: Mapping[int, Array]) -> list[Array | Piece]:
        """The pieces, with those that are a vector of numbers joined into (columns, rows) views."""
        parts: list[Array | Piece] = []
        for ready, group in groupby(self.pieces, lambda piece: piece.plain and values[piece.factors[0]].ndim == 1):
            pieces = list(group)
            parts += runs([values[piece.factors[0]] for piece in pieces]) if ready else pieces
        return parts

    def fill(
        self, values: Mapping[int, Array], parts: Sequence[Array | Piece], rows: slice, centre: Array, out: Array
    ) -> None:
        """Write the columns less `centre` (columns, 1) into `out` (columns, rows), in one trip through memory."""
        linear = out if self.features is None else np.empty((len(self.names), out.shape[1]))
        shift = centre if self.features is None else np.zeros((len(self.names), 1))
        start = 0
        for part in parts:
            columns = part.columns(values, rows) if isinstance(part, Piece) else part[:, rows]
            stop = start + len(columns)
            np.subtract(columns, shift[start:stop], out=linear[start:stop])
            start = stop
        if self.features:
            np.subtract(np.vstack([linear[: start * self.keep], self.features(linear.T).T]), centre, out=out)


@dataclass(frozen=True, eq=False)
class Design:
    """`response` has one piece of one column, or none for a reduction."""

    formula: str
    sensitive_formula: str
    variables: Mapping[str, Variable]
    factors: tuple[Factor, ...]
    sensitive: Side
    predictors: Side
    response: Side

    @property
    def outcome(self) -> Factor:
        return self.factors[self.response.factors[0]]

    def reads(self, *sides: Side) -> list[str]:
        """The data's columns behind these sides."""
        return list(dict.fromkeys(name for side in sides for i in side.factors for name in self.factors[i].variables))

    def evaluate(self, chunk: Chunk, sides: Sequence[Side], strict: bool = True) -> dict[int, Array]:
        """Each factor's values on complete rows."""
        wanted = dict.fromkeys(position for side in sides for position in side.factors)
        return {position: self.factors[position].evaluate(chunk, strict) for position in wanted}

    def seen(self, values: Mapping[int, Array]) -> Array | None:
        """A mask of the rows without an unseen level; None if that is all of them."""
        masks = [value >= 0 for position, value in values.items() if self.factors[position].levels is not None]
        return np.logical_and.reduce(masks) if not all(mask.all() for mask in masks) else None


def blocks(
    values: Mapping[int, Array], count: int, sides: Sequence[Side], centre: Array | None
) -> Iterable[tuple[slice, Array]]:
    """The sides' columns, less any `centre`, a block of rows at a time. Each block overwrites the one before."""
    width = sum(side.width for side in sides)
    size = min(max(BLOCK_CELLS // max(width, 1), 4096), count)
    buffer, shift = np.empty(width * size), np.zeros((width, 1)) if centre is None else centre[:, None]
    parts = [side.parts(values) for side in sides]
    # The buffer follows a frame that was laid out a row at a time, since transposing costs more than copying.
    views = [part for each in parts for part in each if not isinstance(part, Piece)]
    by_row = 2 * sum(len(view) for view in views if 0 < view.strides[0] < view.strides[1]) > max(width, 16)
    for start in range(0, count, max(size, 1)):
        rows = slice(start, min(start + size, count))
        shape, first = (width, rows.stop - start), 0
        out = buffer[: width * shape[1]].reshape(shape, order="F" if by_row else "C")
        for side, its in zip(sides, parts, strict=True):
            side.fill(values, its, rows, shift[first : first + side.width], out[first : first + side.width])
            first += side.width
        yield rows, out.T


def complete_rows(chunk: Chunk, names: Iterable[str]) -> Array | None:
    """A mask of the rows with none of these columns missing; None if that is all of them."""
    masks = [chunk.columns[name].missing() for name in names if not chunk.columns[name].clean]
    missing = np.logical_or.reduce(masks) if masks else np.zeros(0, dtype=bool)
    return ~missing if missing.any() else None
