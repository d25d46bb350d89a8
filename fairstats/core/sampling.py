"""A random sample of rows that merges across blocks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array


def row_hashes(rows: Array, start: int = 0) -> Array:
    """A 64-bit hash of each row of numbers. Saved files hold sums of these, so the formula is fixed."""
    # Single precision, so that a last-digit difference in a learned mean does not change the hash.
    with np.errstate(over="ignore"):
        rounded = rows.astype(np.float32) + np.float32(0)  # adding 0 turns -0 into 0
    bits = rounded.view(np.uint32)
    keys = np.full(len(rows), start, dtype=np.uint64)
    for column in bits.T:
        keys = (keys ^ column) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return keys * np.uint64(0xBF58476D1CE4E5B9)


@dataclass(frozen=True, eq=False)
class Sample:
    """The `size` rows with the smallest hashes, so the same whatever the rows' order or partitioning."""

    keys: Array
    rows: Array
    size: int

    @classmethod
    def of(cls, rows: Array, size: int, seed: int) -> Sample:
        """Equal rows have equal hashes and count once."""
        start = int(np.random.default_rng(seed).integers(2**63))
        return cls.smallest(row_hashes(rows, start), rows, size)

    @classmethod
    def smallest(cls, keys: Array, rows: Array, size: int) -> Sample:
        """The rows with the smallest of these keys, one for each distinct key."""
        keys, first = np.unique(keys, return_index=True)
        return cls(keys[:size], rows[first[:size]], size)

    def __add__(self, other: Sample) -> Sample:
        return Sample.smallest(np.r_[self.keys, other.keys], np.vstack([self.rows, other.rows]), self.size)


@dataclass(frozen=True, eq=False)
class Thinned:
    """At most `size` of some `count` rows, for a plot: those at the ends of each axis, and a random sample of the rest.

    The axes are the last two columns. Each row has one of the random `keys`.
    """

    keys: Array
    rows: Array
    count: int
    size: int

    @classmethod
    def of(cls, keys: Array, rows: Array, count: int, size: int) -> Thinned:
        given = cls(keys, rows, count, size)
        if count <= size:
            return given
        is_kept = given.is_extreme
        others = np.flatnonzero(~is_kept)
        n_sampled = size - 4 * given._at_each_end
        is_kept[others[np.argsort(keys[others])[:n_sampled]]] = True
        return cls(keys[is_kept], rows[is_kept], count, size)

    def __add__(self, other: Thinned) -> Thinned:
        rows = np.vstack([self.rows, other.rows])
        return Thinned.of(np.r_[self.keys, other.keys], rows, self.count + other.count, self.size)

    @property
    def _at_each_end(self) -> int:
        return self.size // 100

    @property
    def is_extreme(self) -> Array:
        """Which rows are among the lowest or the highest on an axis. The keys settle ties."""
        is_extreme = np.zeros(len(self.rows), dtype=bool)
        n_kept = self._at_each_end
        for values in (*self.rows.T[-2:], *-self.rows.T[-2:]):
            candidates = np.flatnonzero(values <= np.partition(values, n_kept)[n_kept])
            order = np.lexsort((self.keys[candidates], values[candidates]))
            is_extreme[candidates[order[:n_kept]]] = True
        return is_extreme

    @property
    def weights(self) -> Array:
        """How many rows each one stands for."""
        if self.count == len(self.rows):
            return np.ones(self.count)
        is_extreme = self.is_extreme
        return np.where(is_extreme, 1.0, (self.count - is_extreme.sum()) / (~is_extreme).sum())


def deal(units: Array, parts: int, seed: int) -> Array:
    """Each row's part, when its unit's rows stay together and the units are shared out evenly at random."""
    part_of_unit = np.random.default_rng(seed).permutation(units.max() + 1) % parts
    return part_of_unit[units]


def leverage_chances(z: Array, rate: float) -> Array:
    """A chance of `rate` for each row, and a higher one for a row of above average leverage. It may be over 1.

    The columns of `z` are uncorrelated, and have mean squares of 1.
    """
    relative_leverage = np.einsum("ij,ij->i", z, z) / z.shape[1]
    return rate * np.maximum(relative_leverage, 1)
