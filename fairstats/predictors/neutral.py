"""Neutral prediction: each row's prediction, averaged over the attributes that people had in training.

This is the discrimination-free price of Lindholm et al. (2022), after Pope and Sydnor (2011).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.core.moments import Moments
from fairstats.data.columns import Column, Key, Label, constant_column
from fairstats.data.sources import Chunk
from fairstats.data.variables import conform
from fairstats.formula.model_data import TrainingData, factor_values
from fairstats.predictors.base import Predictor

# A number is kept in bins of this share of its standard deviation, each at its mean. Bins widen to keep the cells few.
FINEST_BIN, MOST_CELLS = 0.02, 2_000
# Enough for the mean of a smooth inverse link, and too few to show any one person's attributes.
NODES = 24


@dataclass(frozen=True, eq=False)
class AttributeMix:
    """The joint distribution of the sensitive columns: each one's value in each cell, and the cells' `shares`."""

    values: dict[str, tuple[Label, ...]]
    shares: Array

    @classmethod
    def of(cls, data: TrainingData) -> AttributeMix | None:
        design, roles, source = data.design, data.roles, data.usable
        names = design.reads(design.sensitive.factors)
        if any(design.variables[name].kind == "date" for name in names):
            return None
        numbers = [name for name in names if design.variables[name].kind == "number"]
        # No bin may straddle a band, such as I(age >= 62).
        banded = [at for at in design.sensitive.factors if design.factors[at].levels is not None]

        def moments(chunk: Chunk) -> Moments | None:
            values = np.column_stack([np.zeros(len(chunk)), *(chunk.columns[name].values for name in numbers)])
            return Moments.of([(values.astype(float), roles.weights_of(chunk))])

        spread = source.reduce(moments)
        assert spread is not None
        widths = dict(zip(numbers, FINEST_BIN * np.where(spread.sd[1:] > 0, spread.sd[1:], 1.0), strict=True))

        def tally(chunk: Chunk) -> _Cells:
            chunk, weights = conform(chunk, design.variables, names), roles.weights_of(chunk)
            table = {("weight", ""): np.ones(len(chunk)) if weights is None else weights}
            table |= {("band", str(at)): factor_values(chunk, design, at, False) for at in banded}
            for name in names:
                column = chunk.columns[name]
                if name in widths:
                    values = column.values.astype(float)
                    table |= {
                        ("bin", name): np.floor(values / widths[name] + 0.3),
                        ("min", name): values,
                        ("max", name): values,
                    }
                    table["sum", name] = values * table["weight", ""]
                else:
                    table["label", name] = np.array(column.labels, dtype=object)[column.values]
            return _Cells.of(pd.DataFrame(table), 0)

        cells = source.reduce(tally)
        assert cells is not None
        table, weights = cells.table, cells.table["weight"].to_numpy()
        found = {
            name: (table["sum", name] / weights).clip(table["min", name], table["max", name])
            if name in widths
            else table["label", name]
            for name in names
        }
        return cls({name: tuple(values.tolist()) for name, values in found.items()}, weights / weights.sum())

    def _rows(self, predictor: Predictor) -> Chunk:
        """A row for each cell."""
        cells, columns = len(self.shares), dict[Key, Column]()
        for name, values in self.values.items():
            kind, (codes, labels) = predictor.design.variables[name].kind, pd.factorize(np.array(values, dtype=object))
            plain = kind in ("number", "flag")
            columns[name] = (
                constant_column(kind, np.array(values), cells) if plain else Column(kind, codes, True, list(labels))
            )
        return Chunk(pd.RangeIndex(cells), columns)

    def reduced(self, predictor: Predictor) -> Mix:
        """The least that this predictor needs of it."""
        if (split := predictor.split_attributes()) is None:
            return self
        return Shifts(*gauss_rule(split[1](self._rows(predictor))[:, 0], self.shares, NODES))

    def average(self, predictor: Predictor, mean: Callable[[Array], Array], strict: bool, chunk: Chunk) -> Array:
        """(rows, outputs), on the response's scale. It reads no attribute of these rows."""
        total, kinds = np.zeros(1), predictor.design.variables
        for cell, share in enumerate(self.shares):
            given: dict[Key, Column] = {
                name: constant_column(kinds[name].kind, its[cell], len(chunk)) for name, its in self.values.items()
            }
            total = total + share * mean(predictor.predict(chunk.replacing(given), strict, quiet=True))
        return total


@dataclass(frozen=True, eq=False)
class Shifts:
    """For a model in which the attributes only add to the score: the distribution of what they add."""

    values: Array
    shares: Array

    def average(self, predictor: Predictor, mean: Callable[[Array], Array], strict: bool, chunk: Chunk) -> Array:
        split = predictor.split_attributes()
        assert split is not None
        linear = split[0].predict(chunk, strict)
        return np.asarray(sum(share * mean(linear + at) for at, share in zip(self.values, self.shares, strict=True)))


Mix = AttributeMix | Shifts


def gauss_rule(values: Array, shares: Array, most: int) -> tuple[Array, Array]:
    """At most `most` values and shares, whose first 2 most - 1 moments are these ones' (Golub and Welsch, 1969)."""
    basis, small = np.sqrt(shares)[:, None], 1e-10 * np.abs(values).max()
    while basis.shape[1] < most:  # Lanczos's steps
        new = values * basis[:, -1]
        for _ in range(2):
            new -= basis @ (new @ basis)
        if (length := np.linalg.norm(new)) <= small:
            break
        basis = np.c_[basis, new / length]
    nodes, axes = np.linalg.eigh(basis.T * values @ basis)
    return nodes, axes[0] ** 2


@dataclass(frozen=True, eq=False)
class _Cells:
    """A row for each cell, whose bins have been doubled this many times."""

    table: pd.DataFrame
    doublings: int

    @classmethod
    def of(cls, table: pd.DataFrame, doublings: int) -> _Cells:
        keys = [column for column in table if column[0] in ("band", "bin", "label")]
        how = {column: {"min": "min", "max": "max"}.get(column[0], "sum") for column in table if column not in keys}
        table = table.groupby(keys, sort=False).agg(how).reset_index()
        if len(table) > MOST_CELLS and "bin" in table and (table["bin"].max() - table["bin"].min()).max() > 1:
            return cls.of(cls(table, doublings).widened(doublings + 1), doublings + 1)
        return cls(table, doublings)

    def widened(self, doublings: int) -> pd.DataFrame:
        table, bins = self.table.copy(), [column for column in self.table if column[0] == "bin"]
        table[bins] = table[bins] // 2 ** (doublings - self.doublings)
        return table

    def __add__(self, other: _Cells) -> _Cells:
        doublings = max(self.doublings, other.doublings)
        return _Cells.of(pd.concat([self.widened(doublings), other.widened(doublings)], ignore_index=True), doublings)
