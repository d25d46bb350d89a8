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
WEIGHT, PEOPLE = ("weight", ""), ("people", "")


@dataclass(frozen=True, eq=False)
class AttributeMix:
    """The joint distribution of the sensitive columns: each one's value in each cell, and the cells' `shares`."""

    values: dict[str, tuple[Label, ...]]
    shares: Array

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

    def shifts(self, predictor: Predictor, people: float) -> Shifts | None:
        """If the attributes only add to the predictor's score, the distribution of what they add.

        With enough nodes the rule would give each cell back. It has fewer if one would stand for a single person.
        """
        if (split := predictor.split_attributes()) is None:
            return None
        added = split[1](self._rows(predictor))[:, 0]
        for most in range(NODES, 0, -1):
            nodes, shares = gauss_rule(added, self.shares, most)
            if shares.min() * people > 1.5:
                break
        return Shifts(nodes, shares)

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


def attribute_mix(data: TrainingData, predictor: Predictor | None) -> Mix | None:
    """The least that the `predictor` needs of the training rows' attributes. None if one of those is a date."""
    design = data.design
    names = design.reads(design.sensitive.factors)
    if any(design.variables[name].kind == "date" for name in names):
        return None
    table = _cell_table(data, names)
    if predictor is not None and (shifts := _mix_of(table, names).shifts(predictor, table[PEOPLE].sum())):
        return shifts
    return _mix_of(_pooled(table), names)


def _cell_table(data: TrainingData, names: list[str]) -> pd.DataFrame:
    """A row for each cell. Its columns are pairs, such as ("label", "sex") or ("sum", "age")."""
    design, roles, source = data.design, data.roles, data.usable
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
        weights, counts = roles.weights_of(chunk), roles.counts_of(chunk)
        chunk = conform(chunk, design.variables, names)
        table = {
            WEIGHT: np.ones(len(chunk)) if weights is None else weights,
            PEOPLE: np.ones(len(chunk)) if counts is None else counts,
        }
        table |= {("band", str(at)): factor_values(chunk, design, at, False) for at in banded}
        for name in names:
            column = chunk.columns[name]
            if name in widths:
                values = column.values.astype(float)
                table["bin", name] = np.floor(values / widths[name] + 0.3)
                table["min", name] = table["max", name] = values
                table["sum", name] = values * table[WEIGHT]
            else:
                table["label", name] = np.array(column.labels, dtype=object)[column.values]
        return _Cells.of(pd.DataFrame(table), 0)

    cells = source.reduce(tally)
    assert cells is not None
    return cells.table


def _mix_of(table: pd.DataFrame, names: list[str]) -> AttributeMix:
    """A number stands at its cell's mean."""
    weights, values = table[WEIGHT].to_numpy(), {}
    for name in names:
        if ("sum", name) in table:
            column = (table["sum", name] / weights).clip(table["min", name], table["max", name])
        else:
            column = table["label", name]
        values[name] = tuple(column.tolist())
    return AttributeMix(values, weights / weights.sum())


def _pooled(table: pd.DataFrame) -> pd.DataFrame:
    """With each cell of one person joined to the nearest other cell, whose labels it takes.

    Near means that few of the labels and bands differ, and after that, that the numbers are close.
    """
    keys = [column for column in table if column[0] in ("band", "label")]
    numbers = [column for column in table if column[0] == "bin"]
    codes = np.column_stack([np.zeros(len(table)), *(pd.factorize(table[key])[0] for key in keys)])
    bins = table[numbers].to_numpy(dtype=float)
    bins = bins / (np.ptp(bins, axis=0).sum() + 1)  # so that no distance in the numbers outweighs a label
    people, host = table[PEOPLE].to_numpy(copy=True), np.arange(len(table))
    for cell in np.flatnonzero(people == 1):
        if people[cell] != 1:  # another has joined it since
            continue
        distances = (codes != codes[cell]).sum(axis=1) + np.abs(bins - bins[cell]).sum(axis=1)
        distances[(people == 0) | (host == cell)] = np.inf
        host[cell] = distances.argmin()
        people[host[cell]] += 1
        people[cell] = 0
    joined, moved = table.copy(), (codes != codes[host]).any(axis=1)
    for key in (*keys, *numbers):
        joined[key] = table[key].to_numpy()[host]
    for _, name in numbers:  # a person who crosses a band must not drag the cell's mean over it
        mean = (table["sum", name] / table[WEIGHT]).to_numpy()[host][moved]
        joined.loc[moved, ("sum", name)] = mean * table.loc[moved, WEIGHT]
        joined.loc[moved, ("min", name)] = joined.loc[moved, ("max", name)] = mean
    return _Cells.of(joined, 0).table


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
