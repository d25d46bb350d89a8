"""The sandwich covariance, from one pass over the rows."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.clusters import crossed
from fairstats.data.roles import Roles
from fairstats.data.sources import merge_all
from fairstats.formula.model_data import Block, ModelData

COV_TYPES = ("HC0", "HC1", "HC2", "HC3", "classical")
# Each row's squared residual is divided by this power of one less its leverage.
LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}
# A row with more leverage than this is fitted exactly, but for rounding.
FULL_LEVERAGE = 1 - 1e-8
# By default, a residual that shows less than a tenth of its row's error is no guide to it.
MOST_LEVERAGE = 0.9
NOT_SMOOTH = "There are no standard errors, as this optimum does not change smoothly with the data."
NOT_POSITIVE = (
    "Clustering in two ways gave a negative variance, as it can with few clusters. The two ways' variances are added "
    "instead, which errs on the large side."
)


@dataclass(frozen=True, eq=False)
class Inference:
    """The covariance of a fit's intercept and coefficients, and the `reason` why all or some of it is missing.

    `df` holds each one's degrees of freedom, unless the normal distribution serves for them all.
    """

    covariance: Array | None
    clusters: int | None = None
    reason: str | None = None
    cov_type: str | None = None
    df: Array | None = None


def inflation(leverage: Array, cov_type: str) -> Array:
    """What a row's squared residual is multiplied by. One that is fitted exactly has none to correct."""
    return np.where(leverage < FULL_LEVERAGE, 1 - leverage, 1.0) ** -LEVERAGE_POWERS.get(cov_type, 0)


def hc1_factor(count: int, rank: int, clusters: int | None, nested: int = 0) -> float:
    """statsmodels' small-sample factor, which for clusters is Stata's. As in fixest, `nested` effects do not count."""
    if clusters is None:
        return count / (count - rank)
    return clusters / (clusters - 1) * (count - 1) / (count - rank + nested)


@dataclass(frozen=True, eq=False)
class ClusterSums:
    """A row of `sums` for each of the clusters in `keys`."""

    keys: pd.Index
    sums: Array

    @classmethod
    def of(cls, codes: Array, keys: pd.Index, values: Array) -> ClusterSums:
        from scipy import sparse

        members = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))), (len(keys), len(codes)))
        return cls(keys, members @ values)

    @classmethod
    def merge(cls, *parts: ClusterSums) -> ClusterSums:
        keys = parts[0].keys.append([part.keys for part in parts[1:]])
        codes, distinct = pd.factorize(keys)
        return cls.of(codes, pd.Index(distinct, dtype=keys.dtype), np.vstack([part.sums for part in parts]))


def sum_by_cluster(data: ModelData, compute: Callable[[Block], Array], centre: Array) -> list[ClusterSums]:
    """Of some values for each row, from blocks less `centre`. With two ways: by each, and then by both at once."""
    second = data.roles.second_cluster

    def one(block: Block) -> list[ClusterSums]:
        assert block.clusters is not None
        ways, values = [block.clusters], np.ascontiguousarray(compute(block))
        if second is not None:
            ways += [other := block.chunk.columns[second][block.rows], crossed(block.clusters, other)]
        return [ClusterSums.of(*way.clusters(), values) for way in ways]

    def merge(*parts: list[ClusterSums]) -> list[ClusterSums]:
        return list(map(ClusterSums.merge, *parts))

    return data.reduce(lambda blocks: merge(*parts) if (parts := list(map(one, blocks))) else None, merge, centre)


def clustered_by(roles: Roles, count: int) -> str:
    if roles.second_cluster is None:
        return f"clustered by {roles.cluster} ({count:,} clusters)"
    return f"clustered by {roles.cluster} and by {roles.second_cluster} (the fewer has {count:,} clusters)"


@dataclass(frozen=True, eq=False)
class Meat:
    """The sum of the scores' outer products over `count` rows, and the largest leverage of any row or cluster.

    With clusters in two ways, `clusters` counts the fewer, and `twice` is what adding both ways' products counts twice.
    """

    count: int
    products: Array
    leverage: float
    clusters: int | None = None
    twice: Array | None = None

    def covariance(self, bread: Array, factor: float, shown: Array | slice = slice(None)) -> tuple[Array, str | None]:
        """With a note, if two-way clusters would make one of the variances that are `shown` negative."""
        with np.errstate(over="ignore", invalid="ignore"):
            added = bread @ (self.products * factor) @ bread.T
            both = added if self.twice is None else added - bread @ (self.twice * factor) @ bread.T
        return (added, NOT_POSITIVE) if self.twice is not None and (both.diagonal() < 0)[shown].any() else (both, None)

    def __add__(self, other: Meat) -> Meat:
        return Meat(self.count + other.count, self.products + other.products, max(self.leverage, other.leverage))


def meat(data: ModelData, scores_of: Callable[[Block], tuple[Array, Array]], centre: Array) -> Meat:
    """`scores_of` gives each row's weighted term in the estimating equations, and at least its leverage."""

    def of_rows(block: Block) -> Meat:
        scores, leverage = scores_of(block)
        if block.counts is None:
            return Meat(len(scores), scores.T @ scores, leverage.max())
        return Meat(int(block.counts.sum()), (scores.T * block.counts) @ scores, leverage.max())

    def to_sum(block: Block) -> Array:
        values = np.column_stack([np.ones(len(block.values)), *scores_of(block)])
        return values if block.counts is None else values * block.counts[:, None]

    if data.roles.cluster is None:
        return data.reduce(lambda blocks: merge_all(operator.add, map(of_rows, blocks)), centre=centre)
    ways = [each.sums for each in sum_by_cluster(data, to_sum, centre)]
    products = [sums[:, 1:-1].T @ sums[:, 1:-1] for sums in ways]
    leverage, fewest = max(sums[:, -1].max() for sums in ways), min(map(len, ways))
    return Meat(round(ways[0][:, 0].sum()), np.sum(products[:2], axis=0), leverage, fewest, *products[2:])
