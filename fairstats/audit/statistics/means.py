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
        codes, hashes = pd.factorize(clusters)
        cells, keys = pd.factorize(groups.astype(np.int64) * len(hashes) + codes)
        merged = np.array([np.bincount(cells, each, len(keys)) for each in sums])
        return cls(keys // max(len(hashes), 1), hashes[keys % max(len(hashes), 1)], merged)

    def __add__(self, other: ClusterCells) -> ClusterCells:
        return ClusterCells.of(*map(np.hstack, zip(vars(self).values(), vars(other).values(), strict=True)))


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
        return Clustering(*(each[groups] for each in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Means:
    """`sums` (7, groups) holds the count and the sums of w, wx, wx², w², w²x and w²x². Add them before `clustered`."""

    sums: Array
    clustering: Clustering | None = None

    @classmethod
    def of(cls, groups: Array, size: int, x: Array, weights: Array | None, counts: Array | None = None) -> Means:
        """`weights` include any `counts`."""

        def total(terms: Array | None) -> Array:
            return np.bincount(groups, terms, minlength=size).astype(float)

        if weights is None and counts is None and x.dtype == bool:
            others, chosen = (
                np.bincount(np.multiply(groups, 2, dtype=np.intp) + x, minlength=2 * size)
                .reshape(size, 2)
                .T.astype(float)
            )
            return cls(np.array([count := others + chosen, *[count, chosen, chosen] * 2]))
        count = total(counts)
        if weights is None:
            first = total(x)
            plain = [count, first, first if x.dtype == bool else total(x * x)]
            return cls(np.array([count, *plain, *plain]))
        weighted, squares = weights * x, squared(weights, counts)
        terms = (weights, weighted, weighted * x, squares, squares * x, squares * x * x)
        return cls(np.array([count, *map(total, terms)]))

    def __add__(self, other: Means) -> Means:
        return Means(self.sums + other.sums)

    def __getitem__(self, groups: Array) -> Means:
        return Means(self.sums[:, groups], self.clustering and self.clustering[groups])

    def clustered(self, cells: ClusterCells) -> Means:
        codes, hashes = pd.factorize(cells.clusters)
        shape = (len(self.weight), len(hashes))

        def by_cluster(values: Array) -> Any:
            return scipy.sparse.csr_array((values, (cells.groups, codes)), shape)

        weights, totals = cells.sums
        errors = totals - weights * self.mean[cells.groups]
        meat = variances(by_cluster(errors).T)
        count = ratio(self.weight**2, np.bincount(cells.groups, weights**2, len(self.weight)))
        varies = self._sandwich > 1e-14 * self.mean_square
        # Where all values agree, the clusters are the only evidence that there is.
        effect = np.where(varies, ratio(meat, self._sandwich * self.weight**2), ratio(self.kish, count))
        directions = ratio(errors, np.sqrt(meat * varies)[cells.groups], 0.0)
        clustering = Clustering(by_cluster(weights), by_cluster(totals), by_cluster(directions), effect, count)
        return Means(self.sums, clustering)

    def correlation(self, other: Means) -> Array | float:
        """Of these means with the other's, which are as many or one. It comes from clusters that have rows of both."""
        if self.clustering is None or other.clustering is None:
            return 0.0
        mine, theirs = self.clustering.directions, other.clustering.directions
        found = (mine @ theirs.T).toarray() if theirs.shape[0] == 1 else mine.multiply(theirs).sum(axis=1)
        return np.clip(np.ravel(found), -1, 1)

    @property
    def units(self) -> Array:
        """How many independent rows or clusters of equal weight a mean rests on."""
        return self.kish if self.clustering is None else self.clustering.count

    @property
    def effect(self) -> Array | float:
        return 1.0 if self.clustering is None else self.clustering.effect

    def pooled(self) -> Means:
        return Means(self.sums.sum(axis=1, keepdims=True))

    @property
    def count(self) -> Array:
        return self.sums[0].astype(int)

    @property
    def weight(self) -> Array:
        return self.sums[1]

    @cached_property
    def mean(self) -> Array:
        return ratio(self.sums[2], self.weight)

    @property
    def mean_square(self) -> Array:
        return ratio(self.sums[3], self.weight)

    @property
    def within_variance(self) -> Array:
        """Of x in each group."""
        return np.maximum(self.mean_square - self.mean**2, 0)

    @cached_property
    def kish(self) -> Array:
        """The number of equally weighted rows that the weights are worth."""
        return ratio(self.weight**2, self.sums[4])

    @cached_property
    def _sandwich(self) -> Array:
        mean, (squares, first, second) = self.mean, self.sums[4:]
        return ratio(np.maximum(second - 2 * mean * first + mean**2 * squares, 0), self.weight**2)

    @cached_property
    def variance_of_mean(self) -> Array:
        """s² / n without weights."""
        has_spread = (self.count > 1) & (self.units > 1 + 1e-12)
        return np.where(has_spread, self._sandwich * self.effect * small_sample_factor(self.units, rank=1), np.nan)

    @cached_property
    def trials(self) -> Array:
        """For a rate, the binomial sample size that gives its variance (Korn and Graubard); n without weights."""
        binomial = self.mean * (1 - self.mean)
        if self.clustering is None:
            return np.where(binomial > 1e-12, np.minimum(ratio(binomial, self._sandwich), self.count), self.kish)
        # Their allowance for few clusters is the square of the normal quantile over Student's.
        few = (scipy.special.ndtri(0.975) / scipy.special.stdtrit(np.maximum(self.units - 1, 1), 0.975)) ** 2
        found = np.where(binomial > 1e-12, ratio(binomial, self.variance_of_mean, np.inf), self.units)
        return np.maximum(
            np.minimum(np.where(self.units > 1 + 1e-9, found, 1.0), self.count) * few, np.minimum(self.count, 1)
        )
