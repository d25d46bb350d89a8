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
from fairstats.core.effects import Effects, indicators
from fairstats.core.moments import rough_mean
from fairstats.data.clusters import Nesting
from fairstats.data.sources import Chunk
from fairstats.formula.design import Subterm, Terms
from fairstats.formula.model_data import TrainingData


@dataclass(frozen=True, eq=False)
class LevelSums:
    """D'WD, and D'W times the columns less their `origin`."""

    products: Any
    sums: Array
    origin: Array
    nesting: Nesting

    def __add__(self, other: LevelSums) -> LevelSums:
        moved = other.sums + np.outer(other.products.diagonal(), other.origin - self.origin)
        return LevelSums(self.products + other.products, self.sums + moved, self.origin, self.nesting + other.nesting)


def with_effects(data: TrainingData) -> TrainingData:
    """The data, with columns for the absorbed factors. That takes a pass."""
    design, read, roles = data.design, data.read, data.roles
    sizes = [len(design.factors[at].levels or ()) for at in design.absorbed]

    def summarise(chunk: Chunk) -> LevelSums | None:
        if not len(frame := read(chunk)):
            return None
        codes, sums, origin = [frame.values[at] for at in design.absorbed], 0.0, None
        weighted = indicators(codes, sizes, roles.weights_of(frame.chunk))
        for block in frame.blocks([design.legitimate, *design.terms]):
            origin = rough_mean(block.values, block.weights) if origin is None else origin
            sums += weighted[block.rows].T @ (block.values - origin)
        nesting = Nesting.of(codes, sizes, [frame.chunk.columns[key] for key in roles.clusters])
        return LevelSums(weighted.T @ indicators(codes, sizes), np.asarray(sums), np.asarray(origin), nesting)

    found = data.source.reduce(summarise)
    assert found is not None
    effects, totals = Effects(found.products, sizes), found.products.diagonal()
    first = effects.levels[0]
    tables = effects.solve(found.sums - np.outer(totals, found.sums[first].sum(axis=0) / totals[first].sum()))
    tables = ratio(tables, np.sqrt(totals @ tables**2 / totals[first].sum()), 0.0)
    subterms = []
    for at, levels in zip(design.absorbed, effects.levels, strict=True):
        contrast = _orthonormal(tables[levels], totals[levels] / totals[levels].sum())
        names = tuple(f"({design.factors[at].name} {number})" for number in range(1, contrast.shape[1] + 1))
        subterms.append(Subterm((at,), (contrast,), names))
    design = replace(design, predictors=Terms((*subterms, *design.predictors.subterms[len(subterms) :])))
    return replace(
        data, design=design, whole_design=design, unseen_rank=effects.rank - 1 - int(design.stand_ins.sum()),
        nested_rank=found.nesting.effects_within(effects.levels, effects.rank),
    )  # fmt: skip


def _orthonormal(table: Array, shares: Array) -> Array:
    """Centred, uncorrelated columns of variance 1 that span the table's."""
    centred = table - shares @ table
    _, sizes, axes = np.linalg.svd(np.sqrt(shares)[:, None] * centred, full_matrices=False)
    kept = sizes > 1e-12
    return np.asarray(centred @ (axes[kept].T / sizes[kept]))
