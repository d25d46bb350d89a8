"""The pass over the rows that gives a fit's standard errors."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.core.influence import Influence
from fairstats.core.irls import Estimate, mean_of
from fairstats.design.columns import Column, fold
from fairstats.design.rows import Block
from fairstats.design.sources import merge_all
from fairstats.errors import InputError
from fairstats.models.study import Study
from fairstats.results.records import Inference


def cluster_keys(column: Column) -> tuple[Array, pd.Index]:
    """Each row's position among the clusters that occur, and labels that are the same in every chunk."""
    codes, present = pd.factorize(column.values)
    if column.kind == "number":
        return codes, pd.Index(present)
    labels = [column.labels[code] for code in present]
    merged, keys = pd.factorize(pd.Index(list(map(fold, labels)) if column.kind == "text" else labels, dtype=object))
    return merged[codes], keys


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


def inference(study: Study, estimate: Estimate) -> Inference:
    geometry, basis, moments, family = study.geometry, study.basis, study.moments, study.settings.family
    w, count = estimate.solution.w, moments.count
    if study.settings.kernel is not None:
        return Inference(None, reason="A kernel fit has no meaningful coefficients.")
    if count <= len(w) + 1:
        return Inference(None, reason="There are no standard errors, as there are no more rows than coefficients.")
    objective = estimate.objective
    slopes = (
        (objective.curvature, objective.descent)
        if objective
        else (np.eye(len(w) + 1), np.r_[0.0, geometry.problem.q - w])
    )
    influence = Influence.at(geometry, estimate.solution, *slopes)
    if influence is None:
        return Inference(
            None, reason="There are no standard errors, as this optimum does not change smoothly with the data."
        )
    centre, params, level, mean_weight = moments.mean, geometry.to_params @ w, estimate.level, moments.weight / count

    def one(block: Block) -> _Scores:
        rows = basis.reduce(block.values)
        if family is None:
            residuals = rows[:, -1] - rows[:, :-1] @ params
        else:
            residuals = (
                rows[:, -1]
                + centre[-1]
                - mean_of(family, rows[:, :-1] @ params + level + (0 if block.offset is None else block.offset))
            )
        scores = influence.scores(rows, residuals)
        if block.weights is not None:
            scores *= (block.weights / mean_weight)[:, None]
        if block.clusters is None:
            return _Scores(len(rows), scores.T @ scores)
        codes, keys = cluster_keys(block.clusters)
        return _Scores(len(rows), _by_group(codes, len(keys), scores), keys)

    clustered = study.rows.reader.roles.cluster is not None

    def summarise(blocks: Iterator[Block]) -> _Scores | None:
        if not clustered:
            return merge_all(operator.add, map(one, blocks))
        parts = [one(block) for block in blocks]
        return _Scores.merge(parts) if parts else None

    study.rows.source.verify()
    scores = study.rows.reduce(summarise, centre=centre)
    if scores.count != count:
        raise InputError(f"The data had {count:,} usable rows at the fit, but has {scores.count:,} now. Fit again.")
    # The small-sample factors are statsmodels': HC1 for least squares, HC0 for a GLM, and Stata's for clusters.
    freedom, clusters = count - len(w) - 1, len(scores.sums) if clustered else None
    if clusters is None:
        meat = scores.sums * (1.0 if family else count / freedom)
    elif clusters < 2:
        return Inference(None, clusters, "There are no standard errors, as all rows are in one cluster.")
    else:
        meat = scores.sums.T @ scores.sums * (clusters / (clusters - 1) * (count - 1) / freedom)
    read = slice(study.rows.design.sensitive.width * study.settings.blind, None)
    to_slopes = study.to_coefficients[read]
    to_params = np.block(
        [[np.ones((1, 1)), -centre[None, :-1][:, read] @ to_slopes], [np.zeros((len(to_slopes), 1)), to_slopes]]
    )
    bread = to_params @ influence.bread / count
    return Inference(bread @ meat @ bread.T, clusters)
