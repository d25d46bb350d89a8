"""The passes over the rows that give each coefficient its degrees of freedom, where few rows or clusters bear on it.

A coefficient is the weighted response's projection on its column of `directions`, in an orthonormal basis of the
design.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.sources import merge_all, merge_dicts
from fairstats.formula.model_data import Block, ModelData
from fairstats.inference.degrees_of_freedom import ENOUGH, HeavyClusters, VarianceSums
from fairstats.inference.sandwich import ClusterSums
from fairstats.regression.coordinates import Coordinates
from fairstats.regression.covariance.scores import RowScores

# Gives a block's rows of that basis, and their sampling weights.
Orthonormal = Callable[[Block], tuple[Array, Array]]


def degrees_of_freedom(coordinates: Coordinates, scores: RowScores, factor: float) -> Array:
    """Of the intercept and each coefficient. With clusters in two ways, the way that leaves fewer decides."""
    data = coordinates.data
    directions = (coordinates.to_params @ scores.whitener).T
    sizes = np.abs(directions).max(axis=0)
    directions /= np.where(sizes > 0, sizes, 1.0)
    arguments = (scores.orthonormal, coordinates.centre, directions, scores.cov_type)
    if not data.roles.clusters:
        return _by_row(data, *arguments).df(factor, ENOUGH["row"])
    ways = [replace(data, roles=replace(data.roles, cluster=key, second_cluster=None)) for key in data.roles.clusters]
    return np.min([_by_cluster(way, *arguments).df(factor, ENOUGH["cluster"]) for way in ways], axis=0)


def _by_row(data: ModelData, basis: Orthonormal, centre: Array, directions: Array, cov_type: str) -> VarianceSums:
    def of_block(block: Block) -> VarianceSums:
        q, weights = basis(block)
        leverage = (q**2).sum(axis=1)
        return VarianceSums.of(weights[:, None] * (q @ directions) ** 2, leverage[:, None], cov_type, block.counts)

    return data.reduce(lambda blocks: merge_all(VarianceSums.__add__, map(of_block, blocks)), centre=centre)


def _by_cluster(data: ModelData, basis: Orthonormal, centre: Array, directions: Array, cov_type: str) -> VarianceSums:
    """In two passes: one for each cluster's parts of the variances, and one for the leverages of those that matter."""

    def with_counts(block: Block) -> tuple[Array, Array]:
        q, weights = basis(block)
        return q if block.counts is None else q * np.sqrt(block.counts)[:, None], weights

    def parts_of(block: Block) -> ClusterSums:
        assert block.clusters is not None
        q, weights = with_counts(block)
        return ClusterSums.of(block.clusters, weights[:, None] * (q @ directions) ** 2)

    def summed(blocks: Iterator[Block]) -> ClusterSums | None:
        by_block = list(map(parts_of, blocks))
        return ClusterSums.merge(*by_block) if by_block else None

    parts = data.reduce(summed, ClusterSums.merge, centre)

    def leverages_of(heavy: HeavyClusters) -> dict[int, Array]:
        task = partial(_projections, with_counts, directions, heavy, parts.keys[list(heavy)])
        projections = data.reduce(task, merge_dicts, centre)
        return {cluster: (sums[:-1] ** 2).sum(axis=0) / sums[-1] for cluster, sums in projections.items()}

    return VarianceSums.of_clusters(parts.sums, leverages_of, cov_type)


def _projections(
    basis: Orthonormal, directions: Array, heavy: HeavyClusters, keys: pd.Index, blocks: Iterator[Block]
) -> dict[int, Array]:
    """For each heavy cluster, Q'c over its rows, where c is a coefficient's weight on each; and below that, c'c."""
    clusters = list(heavy)
    sums: dict[int, Array] = {}
    for block in blocks:
        assert block.clusters is not None
        q, _ = basis(block)
        codes, present = block.clusters.clusters()
        places = keys.get_indexer(present)[codes]
        for place in np.unique(places[places >= 0]).tolist():
            rows = q[places == place]
            c = rows @ directions[:, heavy[clusters[place]]]
            sums = merge_dicts(sums, {clusters[place]: np.vstack([rows.T @ c, (c**2).sum(axis=0)])})
    return sums
