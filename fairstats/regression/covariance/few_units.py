"""The passes over the rows that give each coefficient its degrees of freedom, where few rows or clusters bear on it.

A coefficient is the weighted response's projection on its column of `directions`, in an orthonormal basis of the
design.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy

from fairstats.core.arrays import Array
from fairstats.data.sources import merge_all, merge_dicts
from fairstats.formula.model_data import Block, ModelData
from fairstats.inference.degrees_of_freedom import ENOUGH, HeavyClusters, VarianceSums
from fairstats.inference.sandwich import ClusterSums
from fairstats.regression.coordinates import Coordinates
from fairstats.regression.covariance.scores import RowScores


@dataclass(frozen=True, eq=False)
class Hat:
    """The projection on the weighted design.

    With absorbed factors, it is the sum of that on all of their levels and that on what they leave of the columns.
    Those are the directions `within`, among the ones of the orthonormal basis.
    """

    scores: RowScores
    within: Array

    @classmethod
    def of(cls, coordinates: Coordinates, scores: RowScores) -> Hat:
        if not scores.absorbed:
            return cls(scores, np.empty(0))
        columns = coordinates.root[:, :-1]
        stand_ins = columns[:, coordinates.data.design.stand_ins].T @ columns @ coordinates.to_coefficients
        return cls(scores, scipy.linalg.null_space(scipy.linalg.block_diag(1.0, stand_ins), rcond=1e-7))

    def leverage(self, block: Block, q: Array) -> Array:
        """Of one copy of each row, from the block's rows `q` of the basis."""
        absorbed = self.scores.absorbed
        if not absorbed:
            return np.asarray((q**2).sum(axis=1))
        weights = block.weights_or_ones / (1 if block.counts is None else block.counts)
        from_levels = weights * absorbed.effects.leverage(absorbed.codes(block))
        return np.minimum(from_levels + ((q @ self.within) ** 2).sum(axis=1), 1.0)

    def counted(self, block: Block) -> tuple[Array, Array]:
        """The block's rows of the basis, each for all of its copies, and their sampling weights."""
        q, weights = self.scores.orthonormal(block)
        return q if block.counts is None else q * np.sqrt(block.counts)[:, None], weights

    def levels(self, block: Block) -> Any:
        """The absorbed factors' indicators, weighted as `counted` rows are. None without such factors."""
        absorbed = self.scores.absorbed
        return absorbed and absorbed.indicators(block).multiply(np.sqrt(block.weights_or_ones)[:, None]).tocsr()

    def squared_length(self, products: Array) -> Array:
        """c'Hc for each column c, from its products with the basis and then with any `levels`."""
        absorbed = self.scores.absorbed
        if not absorbed:
            return np.asarray((products**2).sum(axis=0))
        with_basis, with_levels = np.split(products, [len(self.within)])
        on_levels = (with_levels * absorbed.effects.solve(with_levels)).sum(axis=0)
        return np.asarray(on_levels + ((self.within.T @ with_basis) ** 2).sum(axis=0))


def degrees_of_freedom(
    coordinates: Coordinates, scores: RowScores, factor: float, to_params: Array
) -> tuple[Array, Array]:
    """Of the coefficients that `to_params` makes of a point; and their errors if all rows' were independent and alike.

    Those errors lack a common factor. With clusters in two ways, the way that leaves fewer decides.
    """
    data = coordinates.data
    directions = (to_params @ scores.whitener).T
    sizes = np.abs(directions).max(axis=0)
    directions /= np.where(sizes > 0, sizes, 1.0)
    arguments = (Hat.of(coordinates, scores), coordinates.centre, directions, scores.cov_type)
    ways = [replace(data, roles=replace(data.roles, cluster=key, second_cluster=None)) for key in data.roles.clusters]
    by_way = [_by_cluster(way, *arguments) for way in ways] or [_by_row(data, *arguments)]
    enough = ENOUGH["cluster" if ways else "row"]
    return np.min([sums.df(factor, enough) for sums in by_way], axis=0), np.sqrt(by_way[0].truth) * sizes


def _by_row(data: ModelData, hat: Hat, centre: Array, directions: Array, cov_type: str) -> VarianceSums:
    def of_block(block: Block) -> VarianceSums:
        q, weights = hat.scores.orthonormal(block)
        leverage = hat.leverage(block, q)
        return VarianceSums.of(weights[:, None] * (q @ directions) ** 2, leverage[:, None], cov_type, block.counts)

    return data.reduce(lambda blocks: merge_all(VarianceSums.__add__, map(of_block, blocks)), centre=centre)


def _by_cluster(data: ModelData, hat: Hat, centre: Array, directions: Array, cov_type: str) -> VarianceSums:
    """In two passes: one for each cluster's parts of the variances, and one for the leverages of those that matter."""

    def parts_of(block: Block) -> ClusterSums:
        assert block.clusters is not None
        q, weights = hat.counted(block)
        return ClusterSums.of(block.clusters, weights[:, None] * (q @ directions) ** 2)

    def summed(blocks: Iterator[Block]) -> ClusterSums | None:
        by_block = list(map(parts_of, blocks))
        return ClusterSums.merge(*by_block) if by_block else None

    parts = data.reduce(summed, ClusterSums.merge, centre)

    def leverages_of(heavy: HeavyClusters) -> dict[int, Array]:
        task = partial(_projections, hat, directions, heavy, parts.keys[list(heavy)])
        projections = data.reduce(task, merge_dicts, centre)
        return {cluster: hat.squared_length(sums[:-1]) / sums[-1] for cluster, sums in projections.items()}

    return VarianceSums.of_clusters(parts.sums, leverages_of, cov_type)


def _projections(
    hat: Hat, directions: Array, heavy: HeavyClusters, keys: pd.Index, blocks: Iterator[Block]
) -> dict[int, Array]:
    """For each heavy cluster, Q'c over its rows, where c is a coefficient's weight on each.

    Below that are the products of c with any absorbed levels, and last c'c.
    """
    clusters = list(heavy)
    sums: dict[int, Array] = {}
    for block in blocks:
        assert block.clusters is not None
        q, _ = hat.counted(block)
        levels = hat.levels(block)
        codes, present = block.clusters.clusters()
        places = keys.get_indexer(present)[codes]
        for place in np.unique(places[places >= 0]).tolist():
            rows = np.flatnonzero(places == place)
            c = q[rows] @ directions[:, heavy[clusters[place]]]
            with_levels = [] if levels is None else [levels[rows].T @ c]
            sums = merge_dicts(sums, {clusters[place]: np.vstack([q[rows].T @ c, *with_levels, (c**2).sum(axis=0)])})
    return sums
