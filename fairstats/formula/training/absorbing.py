"""Absorbed factors, as in y ~ x | firm + year: a few columns stand for all of their indicators.

Let P project on the indicators. Under any bound on a CoD, the factors' part of the best prediction is a combination of
the columns P[L, S, X, y], since the first-order conditions for their effects involve nothing else. Each such column is
a number for each level. As the factor's contrast, they give the fit and the sandwich that the indicators would.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairstats.core.arrays import Array, ratio
from fairstats.core.effects import Effects, LevelRows, indicators
from fairstats.core.moments import rough_mean
from fairstats.data.clusters import Nesting
from fairstats.data.sources import Chunk
from fairstats.formula.design import Subterm, Terms
from fairstats.formula.model_data import AbsorbedLevels, TrainingData


@dataclass(frozen=True, eq=False)
class LevelSums:
    """With D the indicators of the levels: the `products` D'WD, and D'W times the columns less their `origin`."""

    products: Any
    sums: Array
    origin: Array
    nesting: Nesting
    rows: LevelRows

    def __add__(self, other: LevelSums) -> LevelSums:
        moved = other.sums + np.outer(other.products.diagonal(), other.origin - self.origin)
        products = self.products + other.products
        return LevelSums(products, self.sums + moved, self.origin, self.nesting + other.nesting, self.rows + other.rows)


def with_effects(data: TrainingData) -> TrainingData:
    """The data, with columns for the absorbed factors. That takes a pass."""
    design = data.design
    sizes = [design.factors[position].n_levels for position in design.absorbed]
    level_sums = _sum_by_level(data, sizes)
    effects = Effects(level_sums.products, sizes)
    level_weights = level_sums.products.diagonal()
    projections = _projections(level_sums, effects)

    stand_ins = []
    for position, levels in zip(design.absorbed, effects.levels, strict=True):
        contrast = _orthonormal(projections[levels], level_weights[levels] / level_weights[levels].sum())
        names = tuple(f"({design.factors[position].name} {number})" for number in range(1, contrast.shape[1] + 1))
        stand_ins.append(Subterm((position,), (contrast,), names))
    design = replace(design, predictors=Terms((*stand_ins, *design.predictors.subterms[len(stand_ins) :])))
    singletons, spent = level_sums.rows.singletons()
    undetermined = effects.undetermined(level_sums.products)
    absorbed = AbsorbedLevels(
        design=design, effects=effects, singletons=singletons, spent=spent, undetermined=undetermined
    )
    return replace(
        data,
        design=design,
        whole_design=design,
        unseen_rank=effects.rank - 1 - int(design.stand_ins.sum()),
        nested_rank=level_sums.nesting.effects_within(effects.levels, effects.rank - singletons, spent),
        absorbed=absorbed,
    )


def _sum_by_level(data: TrainingData, sizes: list[int]) -> LevelSums:
    # The task must not carry the source with it.
    design = data.design
    read = data.read
    roles = data.roles

    def summarise(chunk: Chunk) -> LevelSums | None:
        frame = read(chunk)
        if not len(frame):
            return None
        codes = [frame.values[position] for position in design.absorbed]
        weighted = indicators(codes, sizes, roles.weights_of(frame.chunk))
        sums = 0.0
        origin = None
        for block in frame.blocks([design.legitimate, *design.terms]):
            if origin is None:
                origin = rough_mean(block.values, block.weights)
            sums += weighted[block.rows].T @ (block.values - origin)
        nesting = Nesting.of(codes, sizes, [frame.chunk.columns[key] for key in roles.clusters])
        rows = LevelRows.of(codes, sizes, roles.counts_of(frame.chunk))
        return LevelSums(weighted.T @ indicators(codes, sizes), np.asarray(sums), np.asarray(origin), nesting, rows)

    level_sums = data.source.reduce(summarise)
    assert level_sums is not None
    return level_sums


def _projections(level_sums: LevelSums, effects: Effects) -> Array:
    """(levels, columns): each level's effect in the regression of a centred column on D, scaled to a common size."""
    level_weights = level_sums.products.diagonal()
    # Any one factor's levels cover every row once.
    one_factor = effects.levels[0]
    total_weight = level_weights[one_factor].sum()
    means = level_sums.sums[one_factor].sum(axis=0) / total_weight
    coefficients = effects.solve(level_sums.sums - np.outer(level_weights, means))
    return ratio(coefficients, np.sqrt(level_weights @ coefficients**2 / total_weight), 0.0)


def _orthonormal(table: Array, shares: Array) -> Array:
    """Centred, uncorrelated columns of variance 1 that span the table's, when its rows have these `shares`."""
    centred = table - shares @ table
    _, singular_values, axes = np.linalg.svd(np.sqrt(shares)[:, None] * centred, full_matrices=False)
    kept = singular_values > 1e-12
    return np.asarray(centred @ (axes[kept].T / singular_values[kept]))
