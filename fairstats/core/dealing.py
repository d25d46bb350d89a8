"""Dealing the people behind counted rows into parts, such as folds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array
from fairstats.core.sampling import deal

# Counted rows are repeated in full if they stand for no more people than this.
MOST_REPEATS = 200_000


@dataclass(frozen=True, eq=False)
class DealtPeople:
    """The people behind counted rows, each dealt to a part, in bundles that share a row and a part.

    To deal whole rows would put all of a cell's yeses in one part and its noes in another. Each part would then be
    the opposite of the rest.

    Attributes
    ----------
    rows, parts, sizes : for each bundle, its row's position, its part, and how many people it holds
    """

    rows: Array
    parts: Array
    sizes: Array

    @classmethod
    def of(cls, counts: Array, parts: int, seed: int, clusters: Array | None = None) -> DealtPeople:
        """A bundle is one person, unless there are too many. The people of a cluster stay together."""
        counts = counts.astype(np.int64)
        largest = -(-counts.sum() // max(MOST_REPEATS, parts * len(counts)))
        if largest == 1:
            rows = np.repeat(np.arange(len(counts)), counts)
            units = np.arange(len(rows)) if clusters is None else clusters[rows]
            return cls(rows, deal(units, parts, seed), np.ones(len(rows)))

        if clusters is None:
            shares = np.random.default_rng(seed).multinomial(counts, np.full(parts, 1 / parts)).ravel()
        else:
            shares = (counts[:, None] * (deal(clusters, parts, seed)[:, None] == np.arange(parts))).ravel()
        n_bundles = -(-shares // largest)
        share = np.repeat(np.arange(len(shares)), n_bundles)
        earlier = np.arange(len(share)) - (np.cumsum(n_bundles) - n_bundles)[share]
        sizes = np.minimum(shares[share] - earlier * largest, largest)
        return cls(share // parts, share % parts, sizes.astype(float))
