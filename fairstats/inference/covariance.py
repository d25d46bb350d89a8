"""The sandwich covariance, from one pass over the rows."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.sources import merge_all
from fairstats.errors import InputError
from fairstats.formula.model_data import Block, TrainingData


@dataclass(frozen=True, eq=False)
class Inference:
    """The covariance of a fit's intercept and coefficients, or the reason that there is none."""

    covariance: Array | None
    clusters: int | None = None
    reason: str | None = None


def _by_group(codes: Array, size: int, values: Array) -> Array:
    from scipy import sparse

    return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))), shape=(size, len(codes))) @ values


@dataclass(frozen=True, eq=False)
class _Scores:
    """The sum of the scores' outer products; or, with `keys`, each cluster's sum of scores."""

    count: int
    sums: Array
    keys: pd.Index | None = None

    @classmethod
    def merge(cls, parts: list[_Scores]) -> _Scores:
        count, keys = sum(part.count for part in parts), [part.keys for part in parts if part.keys is not None]
        if not keys:
            return cls(count, np.sum([part.sums for part in parts], axis=0))
        codes, merged = pd.factorize(keys[0].append(keys[1:]))
        return cls(count, _by_group(codes, len(merged), np.vstack([part.sums for part in parts])), merged)

    def __add__(self, other: _Scores) -> _Scores:
        return _Scores.merge([self, other])


def sandwich(
    data: TrainingData, scores_of: Callable[[Block], Array], centre: Array, bread: Array, rank: int, cov_type: str
) -> Inference:
    """`scores_of` gives each row's weighted term in the estimating equations, from blocks less `centre`."""
    count, clustered = data.counts.used, data.roles.cluster is not None

    def one(block: Block) -> _Scores:
        scores = scores_of(block)
        if block.clusters is None:
            return _Scores(len(scores), scores.T @ scores)
        codes, keys = block.clusters.clusters()
        return _Scores(len(scores), _by_group(codes, len(keys), scores), keys)

    def summarise(blocks: Iterator[Block]) -> _Scores | None:
        if not clustered:
            return merge_all(operator.add, map(one, blocks))
        parts = [one(block) for block in blocks]
        return _Scores.merge(parts) if parts else None

    data.source.verify()
    scores = data.reduce(summarise, centre=centre)
    if scores.count != count:
        raise InputError(f"The data had {count:,} usable rows at the fit, but has {scores.count:,} now. Fit again.")
    # The small-sample factors are statsmodels', which for clusters are Stata's.
    freedom, clusters = count - rank, len(scores.sums) if clustered else None
    if clusters is None:
        meat = scores.sums * (count / freedom if cov_type == "HC1" else 1.0)
    elif clusters < 2:
        return Inference(None, clusters, "There are no standard errors, as all rows are in one cluster.")
    else:
        meat = scores.sums.T @ scores.sums * (clusters / (clusters - 1) * (count - 1) / freedom)
    return Inference(bread @ meat @ bread.T / count**2, clusters)
