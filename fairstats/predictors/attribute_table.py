"""The training rows' attributes, cross-tabulated for neutral prediction.

A table has a row for each cell, and its columns are named by pairs. These say which cell it is:

- ("label", name): the level of a category
- ("bin", name): the bin of a number
- ("band", position): the level of a factor, such as I(age >= 62), so that no bin straddles its edge

These say what is in it: `WEIGHT`, `PEOPLE`, and each number's ("min", name), ("max", name) and weighted ("sum", name).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.core.moments import Moments
from fairstats.data.sources import Chunk
from fairstats.data.variables import conform
from fairstats.formula.model_data import TrainingData, factor_values

# A number is kept in bins of this share of its standard deviation, each at its mean.
FINEST_BIN = 0.02
# Bins widen to keep the cells this few.
MOST_CELLS = 2_000
WEIGHT = ("weight", "")
PEOPLE = ("people", "")


def _columns(table: pd.DataFrame, *kinds: str) -> list[Any]:
    """The names of the table's columns of these kinds."""
    return [column for column in table if column[0] in kinds]


@dataclass(frozen=True, eq=False)
class _FrequencyTable:
    """A table of some of the rows, which can be added to another. Its bins have been doubled this many times."""

    table: pd.DataFrame
    doublings: int

    @classmethod
    def of(cls, table: pd.DataFrame, doublings: int) -> _FrequencyTable:
        """Merge the rows that are of one cell, and double the bins for as long as the cells are too many."""
        keys = _columns(table, "band", "bin", "label")
        aggregations = {
            column: column[0] if column[0] in ("min", "max") else "sum" for column in table if column not in keys
        }
        merged = cls(table.groupby(keys, sort=False).agg(aggregations).reset_index(), doublings)
        if len(merged.table) > MOST_CELLS and merged._can_widen():
            return cls.of(merged.widened(doublings + 1), doublings + 1)
        return merged

    def _can_widen(self) -> bool:
        if "bin" not in self.table:
            return False
        bins = self.table["bin"]
        return bool((bins.max() - bins.min()).max() > 1)

    def widened(self, doublings: int) -> pd.DataFrame:
        """The table with its bins doubled so many times in all. Rows that come to share a cell are not merged."""
        table = self.table.copy()
        bins = _columns(table, "bin")
        table[bins] = table[bins] // 2 ** (doublings - self.doublings)
        return table

    def __add__(self, other: _FrequencyTable) -> _FrequencyTable:
        doublings = max(self.doublings, other.doublings)
        both = pd.concat([self.widened(doublings), other.widened(doublings)], ignore_index=True)
        return _FrequencyTable.of(both, doublings)


def tabulate_attributes(data: TrainingData, names: list[str]) -> pd.DataFrame:
    """The table of the sensitive columns with these `names`."""
    design = data.design
    roles = data.roles
    bin_widths = _bin_widths(data, [name for name in names if design.variables[name].kind == "number"])
    banded = [position for position in design.sensitive.factors if design.factors[position].levels is not None]

    def tally(chunk: Chunk) -> _FrequencyTable:
        weights = roles.weights_of(chunk)
        counts = roles.counts_of(chunk)
        chunk = conform(chunk, design.variables, names)
        table = {
            WEIGHT: np.ones(len(chunk)) if weights is None else weights,
            PEOPLE: np.ones(len(chunk)) if counts is None else counts,
        }
        for position in banded:
            table["band", str(position)] = factor_values(chunk, design, position, False)
        for name in names:
            column = chunk.columns[name]
            if name in bin_widths:
                values = column.values.astype(float)
                table["bin", name] = np.floor(values / bin_widths[name] + 0.3)
                table["min", name] = values
                table["max", name] = values
                table["sum", name] = values * table[WEIGHT]
            else:
                table["label", name] = np.array(column.labels, dtype=object)[column.values]
        return _FrequencyTable.of(pd.DataFrame(table), 0)

    total = data.usable.reduce(tally)
    assert total is not None
    return total.table


def _bin_widths(data: TrainingData, numbers: list[str]) -> dict[str, float]:
    """The width of each number's finest bins."""
    roles = data.roles

    def summarise(chunk: Chunk) -> Moments | None:
        # The zeros give it a column even if there are no numbers.
        values = np.column_stack([np.zeros(len(chunk)), *(chunk.columns[name].values for name in numbers)])
        return Moments.of([(values.astype(float), roles.weights_of(chunk))])

    moments = data.usable.reduce(summarise)
    assert moments is not None
    sd = moments.sd[1:]
    return dict(zip(numbers, FINEST_BIN * np.where(sd > 0, sd, 1.0), strict=True))


def pool_lone_people(table: pd.DataFrame) -> pd.DataFrame:
    """The table with each cell of one person joined to the nearest other cell, its host, whose labels it takes."""
    label_columns = _columns(table, "band", "label")
    bin_columns = _columns(table, "bin")
    codes = np.column_stack([np.zeros(len(table)), *(pd.factorize(table[column])[0] for column in label_columns)])
    hosts = _hosts(codes, table[bin_columns].to_numpy(dtype=float), table[PEOPLE].to_numpy())

    pooled = table.copy()
    for column in (*label_columns, *bin_columns):
        pooled[column] = table[column].to_numpy()[hosts]

    # A person who crosses a band must not drag the cell's mean over it, and so takes that mean.
    is_relabelled = (codes != codes[hosts]).any(axis=1)
    for _, name in bin_columns:
        means = (table["sum", name] / table[WEIGHT]).to_numpy()
        host_means = means[hosts][is_relabelled]
        pooled.loc[is_relabelled, ("sum", name)] = host_means * table.loc[is_relabelled, WEIGHT]
        pooled.loc[is_relabelled, ("min", name)] = host_means
        pooled.loc[is_relabelled, ("max", name)] = host_means
    return _FrequencyTable.of(pooled, 0).table


def _hosts(codes: Array, bins: Array, people: Array) -> Array:
    """The cell that each one joins: the nearest other if it has one person, and else itself.

    Near means that few of the `codes` of labels and bands differ, and after that, that the `bins` are close.
    """
    bins = bins / (np.ptp(bins, axis=0).sum() + 1)  # so that no distance in the numbers outweighs a label
    people = people.copy()
    hosts = np.arange(len(people))
    for cell in np.flatnonzero(people == 1):
        if people[cell] != 1:  # another has joined it since
            continue
        distances = (codes != codes[cell]).sum(axis=1) + np.abs(bins - bins[cell]).sum(axis=1)
        distances[(people == 0) | (hosts == cell)] = np.inf
        hosts[cell] = distances.argmin()
        people[hosts[cell]] += 1
        people[cell] = 0
    return hosts
