"""Weighted means by group, with their sampling variances, as sums that merge across chunks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array, ratio


def squared(weights: Array, counts: Array | None) -> Array:
    """The sum of the squared weights of each row's copies, from the sum of their weights."""
    return weights**2 if counts is None else weights**2 / counts


@dataclass(frozen=True, eq=False)
class Means:
    """`sums` (7, groups) holds the count and the sums of w, wx, wx², w², w²x and w²x²."""

    sums: Array

    @classmethod
    def of(cls, groups: Array, size: int, x: Array, weights: Array | None, counts: Array | None = None) -> Means:
        """`weights` include any `counts`."""

        def total(terms: Array | None) -> Array:
            return np.bincount(groups, terms, minlength=size).astype(float)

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
        return Means(self.sums[:, groups])

    def pooled(self) -> Means:
        return Means(self.sums.sum(axis=1, keepdims=True))

    @property
    def count(self) -> Array:
        return self.sums[0].astype(int)

    @property
    def weight(self) -> Array:
        return self.sums[1]

    @property
    def mean(self) -> Array:
        return ratio(self.sums[2], self.weight)

    @property
    def mean_square(self) -> Array:
        return ratio(self.sums[3], self.weight)

    @property
    def within_variance(self) -> Array:
        """Of x in each group."""
        return np.maximum(self.mean_square - self.mean**2, 0)

    @property
    def kish(self) -> Array:
        """The number of equally weighted rows that the weights are worth."""
        return ratio(self.weight**2, self.sums[4])

    @property
    def _sandwich(self) -> Array:
        mean, (squares, first, second) = self.mean, self.sums[4:]
        return ratio(np.maximum(second - 2 * mean * first + mean**2 * squares, 0), self.weight**2)

    @property
    def variance_of_mean(self) -> Array:
        """s² / n without weights."""
        return ratio(self._sandwich * self.kish, np.where(self.count > 1, self.kish - 1, 0))

    @property
    def trials(self) -> Array:
        """For a rate, the binomial sample size that gives its variance (Korn and Graubard); n without weights."""
        binomial = self.mean * (1 - self.mean)
        return np.where(binomial > 1e-12, np.minimum(ratio(binomial, self._sandwich), self.count), self.kish)
