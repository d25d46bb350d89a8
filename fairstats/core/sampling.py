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


def deal(units: Array, parts: int, seed: int) -> Array:
    """Each row's part, when its unit's rows stay together and the units are shared out evenly at random."""
    part_of_unit = np.random.default_rng(seed).permutation(units.max() + 1) % parts
    return part_of_unit[units]
