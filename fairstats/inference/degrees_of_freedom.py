"""Degrees of freedom for robust standard errors that rest on few rows or few clusters.

"Few rows or clusters" in the manual's methods page derives them. A unit is a row, or a cluster if there are any.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from fairstats.core.arrays import Array, ratio
from fairstats.data.sources import merge_all, merge_dicts
from fairstats.formula.model_data import Block, ModelData
from fairstats.inference.sandwich import inflation, sum_by_cluster

# With more degrees of freedom than this the normal distribution is used. A 5% test then rejects at most 7% of the time.
ENOUGH = {"row": 15, "cluster": 30}
# A cluster with less than this share of a coefficient's variance is taken to have that share as its leverage.
HEAVY = 0.02

# Gives a block's rows of an orthonormal basis of the weighted design, and their sampling weights.
Basis = Callable[[Block], tuple[Array, Array]]


def may_have_few(leverage: float, unit: str) -> bool:
    """No unit has more than its leverage of any coefficient's variance, so a small one rules out few."""
    return leverage * (ENOUGH[unit] + 10) > 1


@dataclass(frozen=True, eq=False)
class VarianceSums:
    """Sums over the units, for each coefficient, if the errors are independent and alike.

    Attributes
    ----------
    truth : its variance
    mean, half_variance : of the estimate of that
    unseen : the part of the truth that comes from units which are fitted all but exactly
    """

    truth: Array
    mean: Array
    half_variance: Array
    unseen: Array

    @classmethod
    def of(cls, parts: Array, leverage: Array, copies: Array, cov_type: str, most: float) -> VarianceSums:
        """`parts` (units, coefficients) are each unit's part of each variance. Past `most`, a leverage hides it."""
        estimated, left = parts * inflation(leverage, cov_type), np.maximum(1 - leverage, 0)
        terms = parts, estimated * left, estimated**2 * left, parts * (leverage > most)
        return cls(*(copies @ term for term in terms))

    def __add__(self, other: VarianceSums) -> VarianceSums:
        return VarianceSums(*map(np.add, vars(self).values(), vars(other).values()))

    @property
    def undetermined(self) -> Array:
        return self.unseen > 0.1 * self.truth

    def df(self, factor: float, enough: float = np.inf) -> Array:
        """For estimates that are multiplied by `factor`. NaN if undetermined, and infinite where there are `enough`."""
        satterthwaite = np.maximum(ratio(self.mean**2, self.half_variance, np.inf), 1.0)
        bias = np.clip(factor * ratio(self.mean, self.truth, 1.0), 0.01, 1.0)
        df = scipy.special.stdtridf(0.975, scipy.special.stdtrit(np.minimum(satterthwaite, 1e4), 0.975) / np.sqrt(bias))
        return np.where(self.undetermined, np.nan, np.where(df < enough, df, np.inf))


def by_row(data: ModelData, basis: Basis, centre: Array, directions: Array, cov_type: str, most: float) -> VarianceSums:
    """A coefficient is the weighted response's projection on its column of `directions`, in the basis."""

    def one(block: Block) -> VarianceSums:
        q, weights = basis(block)
        copies = np.ones(len(q)) if block.counts is None else block.counts
        return VarianceSums.of(
            weights[:, None] * (q @ directions) ** 2, (q**2).sum(axis=1)[:, None], copies, cov_type, most
        )

    return data.reduce(lambda blocks: merge_all(VarianceSums.__add__, map(one, blocks)), centre=centre)


def by_cluster(
    data: ModelData, basis: Basis, centre: Array, directions: Array, cov_type: str, most: float
) -> VarianceSums:
    """The same in two passes: one for each cluster's parts, and one for the leverages of those that matter."""

    def counted(block: Block) -> tuple[Array, Array]:
        q, weights = basis(block)
        return q if block.counts is None else q * np.sqrt(block.counts)[:, None], weights

    def parts_of(block: Block) -> Array:
        q, weights = counted(block)
        return weights[:, None] * (q @ directions) ** 2

    (parts,) = sum_by_cluster(data, parts_of, centre)
    leverage = ratio(parts.sums, parts.sums.sum(axis=0), 0.0)
    heavy = {int(at): np.flatnonzero(leverage[at] > HEAVY) for at in np.flatnonzero((leverage > HEAVY).any(axis=1))}
    keys = parts.keys[list(heavy)]

    def projections(blocks: Iterator[Block]) -> dict[int, Array]:
        """For a heavy cluster, Q'c over its rows, where c is a coefficient's weight on each; and below that, c'c."""
        found: dict[int, Array] = {}
        for block in blocks:
            assert block.clusters is not None
            (codes, present), q, clusters = block.clusters.clusters(), counted(block)[0], list(heavy)
            places = keys.get_indexer(present)[codes]
            for place in np.unique(places[places >= 0]).tolist():
                rows = q[places == place]
                c = rows @ directions[:, heavy[clusters[place]]]
                found = merge_dicts(found, {clusters[place]: np.vstack([rows.T @ c, (c**2).sum(axis=0)])})
        return found

    for at, sums in data.reduce(projections, merge_dicts, centre).items() if heavy else ():
        leverage[at, heavy[at]] = (sums[:-1] ** 2).sum(axis=0) / sums[-1]
    return VarianceSums.of(parts.sums, leverage, np.ones(len(leverage)), cov_type, most)
