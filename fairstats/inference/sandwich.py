"""The sandwich covariance. Every robust or clustered variance in the package is made here.

An estimate's error is, to first order, its bread times the sum of the rows' scores. The meat is the sum of the outer
products of those scores, once they have been added up within each cluster. A row with a count has the score of all its
copies together.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from fairstats.core.arrays import Array, ratio
from fairstats.data.clusters import crossed
from fairstats.data.columns import Column
from fairstats.data.roles import Roles
from fairstats.inference.combinations import Relevelled

COV_TYPES = ("HC0", "HC1", "HC2", "HC3", "classical")
# Each row's squared residual is divided by this power of one less its leverage.
LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}
# A row with more leverage than this is fitted exactly, but for rounding.
FULL_LEVERAGE = 1 - 1e-8
NOT_POSITIVE = (
    "Clustering in two ways gave a negative variance, as it can with few clusters. The two ways' variances are added "
    "instead, which errs on the large side."
)


@dataclass(frozen=True, eq=False)
class Inference:
    """The covariance of a fit's intercept and coefficients, and the `reason` why all or some of it is missing.

    `df` holds each one's degrees of freedom, unless the normal distribution serves for them all. Where some rest
    on few rows or clusters, `relevelled` serves for their combinations.
    """

    covariance: Array | None
    clusters: int | None = None
    reason: str | None = None
    cov_type: str | None = None
    df: Array | None = None
    relevelled: Relevelled | None = None


def inflation(leverage: Array, cov_type: str) -> Array:
    """What a row's squared residual is multiplied by. One that is fitted exactly has none to correct."""
    return np.where(leverage < FULL_LEVERAGE, 1 - leverage, 1.0) ** -LEVERAGE_POWERS.get(cov_type, 0)


def small_sample_factor(count: Any, rank: int, clusters: int | None = None, nested: int = 0, exact: int = 0) -> Any:
    """HC1's, which for clusters is Stata's. NaN if no degree of freedom is left.

    As in fixest, effects that are `nested` within clusters do not count towards the rank. Each of the `exact`
    rows, such as one that is alone in its level, uses up a parameter and shrinks no other residual. So neither counts.
    """
    count = count - exact
    rank = rank - exact
    if clusters is None:
        return ratio(count, count - rank)[()]
    return (ratio(clusters, clusters - 1) * ratio(count - 1, count - rank + nested))[()]


def sum_by_unit(scores: Any, codes: Array, units: int | None = None) -> Any:
    """Scores (rows, k), dense or sparse, added up within each of the units that `codes` numbers from 0."""
    shape = (int(codes.max()) + 1 if units is None else units, len(codes))
    membership = scipy.sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), shape)
    return membership @ scores


def variances(unit_sums: Any) -> Array:
    """The meat's diagonal alone, from sums by unit (units, k). They may be sparse, and k large."""
    return np.asarray((unit_sums * unit_sums).sum(axis=0))


def _products(left: Any, right: Any) -> Array:
    products = left.T @ right
    return np.asarray(products.toarray() if scipy.sparse.issparse(products) else products)


@dataclass(frozen=True, eq=False)
class Meat:
    """The sum of the outer products of the scores of `count` rows.

    Attributes
    ----------
    clusters : their number. With two ways of clustering, it is that of the way that has fewer
    overlap : with two ways, what adding both ways' products counts twice
    """

    count: int
    products: Array
    clusters: int | None = None
    overlap: Array | None = None

    @classmethod
    def of(cls, scores: Any, counts: Array | None = None, ways: Sequence[Array] = ()) -> Meat:
        """From all rows' scores (rows, k). Each of the `ways` numbers the rows' clusters, as `with_crossing` gives."""
        count = scores.shape[0] if counts is None else round(counts.sum())
        if len(ways):
            return cls.of_clusters([sum_by_unit(scores, codes) for codes in ways], count)
        of_one_copy = scores if counts is None else scores / counts[:, None]
        return cls(count, _products(of_one_copy, scores))

    @classmethod
    def of_clusters(cls, ways: Sequence[Any], count: int) -> Meat:
        """From sums by cluster (clusters, k): for one way, or for two and then for both at once."""
        products = [_products(sums, sums) for sums in ways]
        fewest = min(sums.shape[0] for sums in ways)
        if len(ways) == 1:
            return cls(count, products[0], fewest)
        return cls(count, products[0] + products[1], fewest, overlap=products[2])

    def factor(self, rank: int, nested: int = 0, exact: int = 0) -> float:
        """HC1's, for an estimate of so many parameters."""
        return float(small_sample_factor(self.count, rank, self.clusters, nested, exact))

    def df(self, rank: int) -> int:
        """The most degrees of freedom that its variances can have."""
        return most_df(self.count, rank, self.clusters)

    def covariance(self, bread: Array, factor: float, shown: Array | slice = slice(None)) -> tuple[Array, str | None]:
        """With a note, if two-way clusters would make one of the variances that are `shown` negative."""
        with np.errstate(over="ignore", invalid="ignore"):
            added = bread @ (self.products * factor) @ bread.T
            if self.overlap is None:
                return added, None
            covariance = added - bread @ (self.overlap * factor) @ bread.T
        return (added, NOT_POSITIVE) if (covariance.diagonal() < 0)[shown].any() else (covariance, None)

    def standard_errors(self, factor: float) -> Array:
        """Of estimates whose errors are the scores' sums themselves."""
        return np.sqrt(self.covariance(np.eye(len(self.products)), factor)[0].diagonal())


def most_df(count: int, rank: int, clusters: int | None) -> int:
    """Rows less parameters, and at most one less than the clusters."""
    return count - rank if clusters is None else min(count - rank, clusters - 1)


def with_crossing(ways: Sequence[Array]) -> list[Array]:
    """Each row's cluster in each way, and with two ways, in both at once."""
    if len(ways) < 2:
        return list(ways)
    first, second = ways
    return [first, second, np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]]


@dataclass(frozen=True, eq=False)
class ClusterSums:
    """A row of `sums` for each of the clusters in `keys`."""

    keys: pd.Index
    sums: Array

    @classmethod
    def of(cls, clusters: Column, values: Array) -> ClusterSums:
        codes, keys = clusters.clusters()
        return cls(keys, sum_by_unit(values, codes, len(keys)))

    @classmethod
    def merge(cls, *parts: ClusterSums) -> ClusterSums:
        keys = parts[0].keys.append([part.keys for part in parts[1:]])
        codes, distinct = pd.factorize(keys)
        sums = sum_by_unit(np.vstack([part.sums for part in parts]), codes, len(distinct))
        return cls(pd.Index(distinct, dtype=keys.dtype), sums)


@dataclass(frozen=True, eq=False)
class ScoreSums:
    """What a meat needs of some of the rows, for rows that come a block at a time.

    Independent rows have their `products`. Clustered ones have sums for each of the `ways`, since a cluster may go on
    in another block. Their last column is the clusters' leverage, and `leverage` the largest of any row. The
    rows that are known to be fitted exactly number `exact`.
    """

    count: int
    products: Array
    ways: Sequence[ClusterSums]
    leverage: float
    exact: int = 0

    @classmethod
    def of(
        cls, scores: Array, counts: Array | None, clusters: Sequence[Column], leverage: Array | None = None
    ) -> ScoreSums:
        """`clusters` has a column for each way. `leverage` is that of one copy of each row."""
        count = len(scores) if counts is None else round(counts.sum())
        leverage = np.zeros(len(scores)) if leverage is None else leverage
        if not clusters:
            return cls(count, Meat.of(scores, counts).products, (), leverage.max())
        values = np.ascontiguousarray(np.c_[scores, leverage if counts is None else leverage * counts])
        ways = [*clusters, crossed(*clusters)] if len(clusters) > 1 else clusters
        return cls(count, np.empty(0), [ClusterSums.of(way, values) for way in ways], leverage.max())

    @classmethod
    def merge(cls, parts: Sequence[ScoreSums]) -> ScoreSums | None:
        """All at once, which with many clusters is far quicker than two at a time."""
        if not parts:
            return None
        return cls(
            count=sum(part.count for part in parts),
            products=sum((part.products for part in parts[1:]), parts[0].products),
            ways=[ClusterSums.merge(*way) for way in zip(*(part.ways for part in parts), strict=True)],
            leverage=max(part.leverage for part in parts),
            exact=sum(part.exact for part in parts),
        )

    def __add__(self, other: ScoreSums) -> ScoreSums:
        merged = ScoreSums.merge([self, other])
        assert merged is not None
        return merged

    @property
    def most_leverage(self) -> float:
        """Of any row or cluster."""
        return max((way.sums[:, -1].max() for way in self.ways), default=self.leverage)

    def meat(self) -> Meat:
        if not self.ways:
            return Meat(self.count, self.products)
        return Meat.of_clusters([way.sums[:, :-1] for way in self.ways], self.count)


def clustered_by(roles: Roles, count: int) -> str:
    if roles.second_cluster is None:
        return f"clustered by {roles.cluster} ({count:,} clusters)"
    return f"clustered by {roles.cluster} and by {roles.second_cluster} (the fewer has {count:,} clusters)"
