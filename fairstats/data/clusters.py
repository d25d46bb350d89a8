"""Clusters in one way or two, and which factors lie within them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.columns import Column
from fairstats.errors import InputError

# 2**64 over the golden ratio. Multiplying by it keeps the pair of hashes (a, b) apart from (b, a).
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def cluster_roles(cluster: Any, columns: Collection[str]) -> dict[str, Any]:
    """The roles that `cluster` stands for: values, a column, or two columns as in "a + b" or ["a", "b"]."""
    names: Sequence[Any]
    if isinstance(cluster, str) and cluster not in columns:
        names = [name.strip().strip("`") for name in cluster.split("+")]
    elif isinstance(cluster, list | tuple) and 0 < len(cluster) <= 3 and set(map(str, cluster)) <= set(columns):
        names = cluster
    else:
        return {"cluster": cluster}
    if len(names) > 2 or len(set(names)) < len(names):
        raise InputError(f'cluster takes one column or two different ones, as in "firm + year", not {cluster!r}.')
    return dict(zip(("cluster", "second_cluster"), map(str, names), strict=False))


def cluster_hashes(column: Column) -> Array:
    """A number for each row's cluster, which is the same in every chunk."""
    codes, keys = column.clusters()
    if keys.dtype.kind not in "iuf":
        return np.asarray(pd.util.hash_array(keys.astype(str).to_numpy(dtype=object)))[codes]
    values = keys.to_numpy()
    if values.dtype.kind == "f":  # a chunk with a missing value holds whole numbers as floats
        values = np.where(values == values.round(), values.astype(np.int64), values.astype(float).view(np.int64))
    return np.asarray(pd.util.hash_array(values.astype(np.int64)))[codes]


def crossed(first: Column, second: Column) -> Column:
    """The clusters of rows that share both."""
    return Column("number", cluster_hashes(first) * _MIXER + cluster_hashes(second), True)


@dataclass(frozen=True, eq=False)
class Nesting:
    """The least and the greatest hash (ways, levels) of the clusters that each level of some factors occurs in."""

    least: Array
    greatest: Array

    @classmethod
    def of(cls, codes: Sequence[Array], sizes: Sequence[int], clusters: Sequence[Column]) -> Nesting:
        greatest = np.zeros((len(clusters), sum(sizes)), dtype=np.uint64)
        least = ~greatest
        for way, hashes in enumerate(map(cluster_hashes, clusters)):
            for start, positions in zip(np.cumsum([0, *sizes]), codes, strict=False):
                np.minimum.at(least[way], start + positions, hashes)
                np.maximum.at(greatest[way], start + positions, hashes)
        return cls(least, greatest)

    def __add__(self, other: Nesting) -> Nesting:
        return Nesting(np.minimum(self.least, other.least), np.maximum(self.greatest, other.greatest))

    def effects_within(self, factors: Sequence[slice], rank: int, spent: Array) -> int:
        """How many of the `rank` effects belong to a factor whose every level is inside one cluster.

        Those cost clustered errors no degree of freedom. The levels that are `spent` on rows that are fitted exactly
        are left out, as they are of the `rank`.
        """
        in_one_cluster = (self.least >= self.greatest) | spent
        nested = [levels for levels in factors if in_one_cluster[:, levels].all(axis=1).any()]
        return max(min(sum(int((~spent[levels]).sum()) - 1 for levels in nested), rank - 1), 0)
