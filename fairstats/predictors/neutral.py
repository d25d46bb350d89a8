"""Neutral prediction: each row's prediction, averaged over the attributes that people had in training.

This is the discrimination-free price of Lindholm et al. (2022), after Pope and Sydnor (2011).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.columns import Column, Key, Label, constant_column
from fairstats.data.sources import Chunk
from fairstats.formula.model_data import TrainingData
from fairstats.predictors.attribute_table import PEOPLE, WEIGHT, pool_lone_people, tabulate_attributes
from fairstats.predictors.base import Predictor

# Enough for the mean of a smooth inverse link, and too few to show any one person's attributes.
NODES = 24


@dataclass(frozen=True, eq=False)
class AttributeMix:
    """The joint distribution of the sensitive columns: each one's value in each cell, and the cells' `shares`."""

    values: dict[str, tuple[Label, ...]]
    shares: Array

    @classmethod
    def of(cls, table: pd.DataFrame, names: list[str]) -> AttributeMix:
        """From a table that `tabulate_attributes` made. A number stands at its cell's mean."""
        weights = table[WEIGHT].to_numpy()
        values = {}
        for name in names:
            if ("sum", name) in table:
                column = (table["sum", name] / weights).clip(table["min", name], table["max", name])
            else:
                column = table["label", name]
            values[name] = tuple(column.tolist())
        return cls(values, weights / weights.sum())

    def _as_chunk(self, predictor: Predictor) -> Chunk:
        """A row for each cell."""
        n_cells = len(self.shares)
        columns: dict[Key, Column] = {}
        for name, values in self.values.items():
            kind = predictor.design.variables[name].kind
            if kind in ("number", "flag"):
                columns[name] = constant_column(kind, np.array(values), n_cells)
            else:
                codes, labels = pd.factorize(np.array(values, dtype=object))
                columns[name] = Column(kind, codes, True, list(labels))
        return Chunk(pd.RangeIndex(n_cells), columns)

    def shifts(self, predictor: Predictor, people: float) -> ShiftDistribution | None:
        """If the attributes only add to the predictor's score, the distribution of what they add.

        With enough nodes the rule would give each cell back. It has fewer if one would stand for a single person.
        """
        split = predictor.split_attributes()
        if split is None:
            return None
        _, added_by_attributes = split
        added = added_by_attributes(self._as_chunk(predictor))[:, 0]
        for most_nodes in range(NODES, 0, -1):
            nodes, shares = gauss_rule(added, self.shares, most_nodes)
            if shares.min() * people > 1.5:
                break
        return ShiftDistribution(nodes, shares)

    def average(self, predictor: Predictor, mean: Callable[[Array], Array], strict: bool, chunk: Chunk) -> Array:
        """(rows, outputs), on the response's scale. It reads no attribute of these rows."""
        return self.average_of(predictor, lambda scorer, rows: mean(scorer.predict(rows, strict, quiet=True)), chunk)

    def average_of(self, predictor: Predictor, compute: Callable[[Predictor, Chunk], Array], chunk: Chunk) -> Array:
        """Of any figures for these rows, when all are given each cell's attributes in turn."""
        variables = predictor.design.variables
        total = np.zeros(1)
        for cell, share in enumerate(self.shares):
            attributes: dict[Key, Column] = {
                name: constant_column(variables[name].kind, values[cell], len(chunk))
                for name, values in self.values.items()
            }
            total = total + share * compute(predictor, chunk.replacing(attributes))
        return total


@dataclass(frozen=True, eq=False)
class ShiftDistribution:
    """For a model in which the attributes only add to the score: the distribution of what they add."""

    values: Array
    shares: Array

    def average(self, predictor: Predictor, mean: Callable[[Array], Array], strict: bool, chunk: Chunk) -> Array:
        """As `AttributeMix.average`, but the rows are scored only once."""
        split = predictor.split_attributes()
        assert split is not None
        without_attributes, _ = split
        scores = without_attributes.predict(chunk, strict)
        weighted = (share * mean(scores + shift) for shift, share in zip(self.values, self.shares, strict=True))
        return np.asarray(sum(weighted))

    def average_of(self, predictor: Predictor, compute: Callable[[Predictor, Chunk], Array], chunk: Chunk) -> Array:
        """As `AttributeMix.average_of`, for figures of the other terms. The attributes have no say in those."""
        split = predictor.split_attributes()
        assert split is not None
        without_attributes, _ = split
        return compute(without_attributes, chunk)


Mix = AttributeMix | ShiftDistribution


def attribute_mix(data: TrainingData, predictor: Predictor | None) -> Mix | None:
    """The least that the `predictor` needs of the training rows' attributes. None if one of those is a date."""
    design = data.design
    names = design.reads(design.sensitive.factors)
    if any(design.variables[name].kind == "date" for name in names):
        return None
    table = tabulate_attributes(data, names)
    if predictor is not None:
        shifts = AttributeMix.of(table, names).shifts(predictor, table[PEOPLE].sum())
        if shifts is not None:
            return shifts
    return AttributeMix.of(pool_lone_people(table), names)


def gauss_rule(values: Array, shares: Array, most: int) -> tuple[Array, Array]:
    """At most `most` values and shares, whose first 2 most - 1 moments are these ones' (Golub and Welsch, 1969).

    Lanczos's steps give the distribution's orthonormal polynomials. The nodes are the eigenvalues of their Jacobi
    matrix, and the shares are the squares of its eigenvectors' first entries.
    """
    basis = np.sqrt(shares)[:, None]
    negligible = 1e-10 * np.abs(values).max()
    while basis.shape[1] < most:
        direction = values * basis[:, -1]
        for _ in range(2):  # the second pass removes what rounding left of the first
            direction -= basis @ (direction @ basis)
        length = np.linalg.norm(direction)
        if length <= negligible:
            break
        basis = np.c_[basis, direction / length]
    nodes, vectors = np.linalg.eigh(basis.T * values @ basis)
    return nodes, vectors[0] ** 2
