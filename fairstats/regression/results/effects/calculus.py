"""From a move of some factors to a move of the design's columns, and on to the means and their derivatives.

Here `x` (rows, 1 + p + 1) has ones, the design's columns and the offset, and `linear` is (rows, outputs).
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array
from fairstats.data.sources import EVERY_ROW, Chunk
from fairstats.errors import InputError
from fairstats.families.base import Family
from fairstats.formula.design import Subterm
from fairstats.predictors.linear import LinearPredictor
from fairstats.regression.results.effects.variations import OFFSET, STEP, Change, Slope, Values, Variation


@dataclass(frozen=True, eq=False)
class Mover:
    """A variation, with the subterms that it moves and their `places` in x."""

    variation: Variation
    subterms: list[Subterm]
    places: Array

    @classmethod
    def of(cls, predictor: LinearPredictor, variation: Variation) -> Mover:
        offset = Subterm((OFFSET,), (None,), ("offset",))
        subterms = []
        places: list[int] = []
        start = 1
        for subterm in (*(subterm for terms in predictor.terms for subterm in terms.subterms), offset):
            stop = start + len(subterm.names)
            if stop > start and not variation.factors.keys().isdisjoint(subterm.factors):
                subterms.append(subterm)
                places += range(start, stop)
            start = stop
        return cls(variation, subterms, np.array(places, dtype=int))

    def columns(self, chunk: Chunk, values: Values) -> Iterator[Array]:
        """For each move, (rows, places): the columns' values or derivatives. From an undefined move on they are NaN."""
        n_moves = len(self.variation.names) + isinstance(self.variation, Change)
        moves = self.variation.moves(chunk)
        for _ in range(n_moves):
            try:
                move = next(moves, None)
            except InputError:
                move = None
            if move is None or not self.subterms:
                yield np.full((len(chunk), len(self.places)), np.nan)
            else:
                yield np.vstack([self._moved(subterm, values, move) for subterm in self.subterms]).T

    def _moved(self, subterm: Subterm, values: Values, move: Values) -> Array:
        if isinstance(self.variation, Change):
            return subterm.columns(values | move, EVERY_ROW)
        # The product rule, since a subterm is linear in each of its factors.
        parts = [subterm.columns(values | {one: move[one]}, EVERY_ROW) for one in subterm.factors if one in move]
        return np.asarray(sum(parts))


@dataclass(frozen=True, eq=False)
class Calculus:
    """The effects of moves on a model's means.

    Attributes
    ----------
    coefficients : (1 + p + 1, outputs), with 1 for the offset
    dependencies : (1 + p + 1, any), the predictor's. The data cannot tell the effect of a move that breaks one
    is_estimated : for each column of x, that it is not aliased
    dummy : whether a level's effect is a change. If not, it is the slope in the direction of that change
    """

    family: Family
    coefficients: Array
    dependencies: Array
    is_estimated: Array
    dummy: bool

    @classmethod
    def of(cls, predictor: LinearPredictor, family: Family, dummy: bool) -> Calculus:
        intercept = predictor.intercept - predictor.centre @ predictor.coefficients
        coefficients = np.vstack([intercept, predictor.coefficients, np.ones_like(intercept)])
        dependencies = np.reshape(list(predictor.dependencies.values()), (-1, len(predictor.centre))).T
        is_estimated = [name not in predictor.aliased for terms in predictor.terms for name in terms.names]
        padded = np.pad(dependencies, ((1, 1), (0, 0)))
        return cls(family, coefficients, padded, np.array([True, *is_estimated, True]), dummy)

    def sums(self, mover: Mover, x: Array, linear: Array, weights: Array, moves: Iterable[Array]) -> Array:
        """(effects, outputs, 2 + outputs (1 + p + 1)): weighted sums over the rows.

        They are of whether the data cannot tell the effect, of the effect, and of its derivatives in the coefficients.
        """
        variation = mover.variation
        places = mover.places
        moves = iter(moves)
        reference = next(moves) if isinstance(variation, Change) else np.zeros((len(x), len(places)))
        is_change = self.dummy and isinstance(variation, Change)
        span = variation.span if isinstance(variation, Slope) else 1.0
        origin = self._level_sums(places, x, linear, weights, reference) if is_change else None
        sums = []
        for moved in moves:
            shift = moved - reference
            if origin is None:
                effect = self._slope_sums(places, x, linear, weights, shift)
            else:
                effect = self._level_sums(places, x, linear, weights, moved) - origin
            sums.append(np.c_[np.full(len(effect), weights @ self._is_untold(places, span * shift)), effect])
        return np.array(sums)

    def _is_untold(self, places: Array, shift: Array) -> Array:
        """For each row, whether the shift parts columns that went together in training, or moves only aliased ones."""
        if not self.is_estimated[places].any():
            return np.ones(len(shift), dtype=bool)
        return np.asarray((np.abs(shift @ self.dependencies[places]) > 1).any(axis=1))

    def _level_sums(self, places: Array, x: Array, linear: Array, weights: Array, columns: Array) -> Array:
        """Of the means and their derivatives, if the rows had these `columns`."""
        moved = linear + (columns - x[:, places]) @ self.coefficients[places]
        slopes = self.family.slopes(moved) * weights[:, None, None]
        derivatives = np.tensordot(slopes, x, (0, 0))
        derivatives[..., places] = np.tensordot(slopes, columns, (0, 0))
        return np.asarray(np.c_[weights @ self.family.mean(moved), derivatives.reshape(len(derivatives), -1)])

    def _slope_sums(self, places: Array, x: Array, linear: Array, weights: Array, direction: Array) -> Array:
        """With one output, the slope in a direction d is m'(η) d·b, whose gradient is m'(η) d + m''(η) (d·b) x."""
        rates = direction @ self.coefficients[places]
        slopes = self.family.slopes(linear) * weights[:, None, None]
        size = np.abs(rates).max(axis=1)
        step = STEP * rates / np.where(size > 0, size, 1.0)[:, None]
        curvatures = (self.family.slopes(linear + step) - self.family.slopes(linear - step)) / (2 * STEP)
        derivatives = np.tensordot(curvatures * (size * weights)[:, None, None], x, (0, 0))
        derivatives[..., places] += np.tensordot(slopes, direction, (0, 0))
        return np.asarray(np.c_[np.einsum("ick,ik->c", slopes, rates), derivatives.reshape(len(derivatives), -1)])
