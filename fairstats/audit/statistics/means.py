"""Weighted means by group, with their sampling variances, as sums that merge across chunks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from fairstats.core.arrays import Array, ratio
from fairstats.inference.sandwich import small_sample_factor, variances


def squared(weights: Array, counts: Array | None) -> Array:
    """The sum of the squared weights of each row's copies, from the sum of their weights."""
    return weights**2 if counts is None else weights**2 / counts


@dataclass(frozen=True, eq=False)
class ClusterCells:
    """The sums of w and wx (2, cells), for each pair of a group and a cluster's hash that occurs."""

    groups: Array
    clusters: Array
    sums: Array

    @classmethod
    def of(cls, groups: Array, clusters: Array, sums: Array) -> ClusterCells:
        """Add up the columns of `sums` that have the same group and cluster."""
        cluster_codes, hashes = pd.factorize(clusters)
        cell_codes, cells = pd.factorize(groups.astype(np.int64) * len(hashes) + cluster_codes)
        cell_sums = np.array([np.bincount(cell_codes, terms, len(cells)) for terms in sums])
        cell_groups, cell_clusters = np.divmod(cells, max(len(hashes), 1))
        return cls(cell_groups, hashes[cell_clusters], cell_sums)

    def __add__(self, other: ClusterCells) -> ClusterCells:
        return ClusterCells.of(
            np.hstack([self.groups, other.groups]),
            np.hstack([self.clusters, other.clusters]),
            np.hstack([self.sums, other.sums]),
        )


@dataclass(frozen=True, eq=False)
class Clustering:
    """What clusters do to some groups' means.

    Attributes
    ----------
    weights, totals : sparse (groups, clusters), the sums of w and of wx
    directions : sparse (groups, clusters), each cluster's part in a mean's error, scaled to length 1
    effect : by how much the clusters multiply a mean's variance
    count : the number of equal clusters that a group's are worth
    """

    weights: Any
    totals: Any
    directions: Any
    effect: Array
    count: Array

    def __getitem__(self, groups: Array) -> Clustering:
        return Clustering(
            self.weights[groups], self.totals[groups], self.directions[groups], self.effect[groups], self.count[groups]
        )


@dataclass(frozen=True, eq=False)
class Means:
    """The weighted mean of a variable x in each group.

    `sums` (7, groups) holds the count and the sums of w, wx, wx², w², w²x and w²x². Add them before `clustered`.
    """

    sums: Array
    clustering: Clustering | None = None

    @classmethod
    def of(cls, groups: Array, size: int, x: Array, weights: Array | None, counts: Array | None = None) -> Means:
        """`weights` include any `counts`."""

        def total(terms: Array | None) -> Array:
            return np.bincount(groups, terms, minlength=size).astype(float)

        def unweighted(count: Array, sum_x: Array, sum_x2: Array) -> Means:
            return cls(np.array([count, count, sum_x, sum_x2, count, sum_x, sum_x2]))

        if weights is None and counts is None and x.dtype == bool:
            # One count of the pairs (group, x) gives all seven sums.
            pairs = np.multiply(groups, 2, dtype=np.intp) + x
            failures, successes = np.bincount(pairs, minlength=2 * size).reshape(size, 2).T.astype(float)
            return unweighted(failures + successes, successes, successes)
        count = total(counts)
        if weights is None:
            sum_x = total(x)
            sum_x2 = sum_x if x.dtype == bool else total(x * x)
            return unweighted(count, sum_x, sum_x2)
        weighted = weights * x
        squares = squared(weights, counts)
        terms = (weights, weighted, weighted * x, squares, squares * x, squares * x * x)
        return cls(np.array([count, *map(total, terms)]))

    def __add__(self, other: Means) -> Means:
        return Means(self.sums + other.sums)

    def __getitem__(self, groups: Array) -> Means:
        clustering = None if self.clustering is None else self.clustering[groups]
        return Means(self.sums[:, groups], clustering)

    def scaled(self, factor: float) -> Means:
        """The means of x times the factor."""
        powers_of_x = np.array([0, 0, 1, 2, 0, 1, 2])
        return Means(self.sums * factor ** powers_of_x[:, None], self.clustering)

    def with_successes(self, weights: Array, squares: Array) -> Means:
        """The rates of another event in the same rows, from the sums of w and of w² where it happened."""
        sums = self.sums.copy()
        sums[2:4] = np.minimum(weights, self.weight)
        sums[5:] = squares
        return Means(sums, self.clustering)

    def clustered(self, cells: ClusterCells) -> Means:
        """The same means, with the cluster-robust variance in place of that of independent rows."""
        cluster_codes, hashes = pd.factorize(cells.clusters)
        shape = (len(self.weight), len(hashes))

        def by_cluster(values: Array) -> Any:
            return scipy.sparse.csr_array((values, (cells.groups, cluster_codes)), shape)

        weights, totals = cells.sums
        residuals = totals - weights * self.mean[cells.groups]
        meat = variances(by_cluster(residuals).T)
        effective_clusters = ratio(self.weight**2, np.bincount(cells.groups, weights**2, len(self.weight)))
        varies = self._sandwich > 1e-14 * self.mean_square
        # Where all values agree, the clusters are the only evidence that there is.
        effect = np.where(varies, ratio(meat, self._sandwich * self.weight**2), ratio(self.kish, effective_clusters))
        directions = ratio(residuals, np.sqrt(meat * varies)[cells.groups], 0.0)
        clustering = Clustering(
            by_cluster(weights), by_cluster(totals), by_cluster(directions), effect, effective_clusters
        )
        return Means(self.sums, clustering)

    def correlation(self, other: Means) -> Array | float:
        """Of these means with the other's, which are as many or one. It comes from clusters that have rows of both."""
        if self.clustering is None or other.clustering is None:
            return 0.0
        directions = self.clustering.directions
        other_directions = other.clustering.directions
        if other_directions.shape[0] == 1:
            cosines = (directions @ other_directions.T).toarray()
        else:
            cosines = directions.multiply(other_directions).sum(axis=1)
        return np.clip(np.ravel(cosines), -1, 1)

    @property
    def units(self) -> Array:
        """How many independent rows or clusters of equal weight a mean rests on."""
        return self.kish if self.clustering is None else self.clustering.count

    @property
    def effect(self) -> Array | float:
        """The design effect of any clusters."""
        return 1.0 if self.clustering is None else self.clustering.effect

    def pooled(self) -> Means:
        """All the groups as one, without clusters."""
        return Means(self.sums.sum(axis=1, keepdims=True))

    @property
    def count(self) -> Array:
        return self.sums[0].astype(int)

    @property
    def weight(self) -> Array:
        return self.sums[1]

    @property
    def total(self) -> Array:
        """The sum of wx."""
        return self.sums[2]

    @property
    def total_of_squares(self) -> Array:
        """The sum of wx²."""
        return self.sums[3]

    @cached_property
    def mean(self) -> Array:
        return ratio(self.total, self.weight)

    @property
    def mean_square(self) -> Array:
        return ratio(self.total_of_squares, self.weight)

    @property
    def within_variance(self) -> Array:
        """Of x in each group."""
        return np.maximum(self.mean_square - self.mean**2, 0)

    @cached_property
    def kish(self) -> Array:
        """The number of equally weighted rows that the weights are worth."""
        return ratio(self.weight**2, self.sums[4])

    def squared_residuals(self, fitted: Array) -> Array:
        """The sum of w²(x - fitted)² in each group, which is the meat of a sandwich."""
        sum_w2, sum_w2x, sum_w2x2 = self.sums[4:]
        return np.maximum(sum_w2x2 - 2 * fitted * sum_w2x + fitted**2 * sum_w2, 0)

    @cached_property
    def _sandwich(self) -> Array:
        """The variance of each mean if rows are independent, before any correction for small samples."""
        return ratio(self.squared_residuals(self.mean), self.weight**2)

    @cached_property
    def variance_of_mean(self) -> Array:
        """s² / n without weights."""
        has_spread = (self.count > 1) & (self.units > 1 + 1e-12)
        return np.where(has_spread, self._sandwich * self.effect * small_sample_factor(self.units, rank=1), np.nan)

    @cached_property
    def trials(self) -> Array:
        """For a rate, the binomial sample size that gives its variance (Korn and Graubard); n without weights."""
        bernoulli_variance = self.mean * (1 - self.mean)
        varies = bernoulli_variance > 1e-12
        if self.clustering is None:
            return np.where(varies, np.minimum(ratio(bernoulli_variance, self._sandwich), self.count), self.kish)
        trials = np.where(varies, ratio(bernoulli_variance, self.variance_of_mean, np.inf), self.units)
        trials = np.where(self.units > 1 + 1e-9, trials, 1.0)
        trials = np.minimum(trials, self.count)
        # Their allowance for few clusters is the square of the normal quantile over Student's.
        df = np.maximum(self.units - 1, 1)
        allowance = (scipy.special.ndtri(0.975) / scipy.special.stdtrit(df, 0.975)) ** 2
        return np.maximum(trials * allowance, np.minimum(self.count, 1))
