"""Fits to resamples of the rows, judged on the rows themselves."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from fairstats.core.arrays import Array, invert_triangle
from fairstats.estimators.linear import LinearEstimator
from fairstats.formula.model_data import Block
from fairstats.solvers.quadratic import Problem, solve


def resampled_values(estimator: LinearEstimator, block: Block, draws: Iterator[Array], limits: list[float]) -> Array:
    """(draws, limits): the constraint's value on the rows in `block`, for a fit to each draw of their weights."""
    basis, constraint = estimator.basis, estimator.options.constraint
    # Rows are whitened first so that the jitter, which stands in for a level that a resample lacks,
    # is small in every direction. The response is only scaled, as the columns may fit it perfectly.
    axes = np.diag(np.linalg.norm(basis.root, axis=0))
    if basis.regular:
        axes[:-1, :-1] = basis.root[:-1, :-1]
    rows = basis.reduce(block.values - estimator.moments.mean) @ invert_triangle(axes)
    jitter, reweigh = 1e-10 * np.eye(len(axes)), estimator.reweighting(block, limits[-1])

    def root_of(weights: Array) -> Array:
        present = np.flatnonzero(weights > 0)
        roots = np.sqrt(weights[present] / weights.sum())
        scaled = rows.take(present, axis=0)
        scaled *= roots[:, None]
        mean = roots @ scaled
        return np.linalg.cholesky(scaled.T @ scaled - np.outer(mean, mean) + jitter).T @ axes

    def refit(weights: Array) -> tuple[Problem, Array]:
        canonical = estimator.canonical_from(root_of(weights))
        root = root_of(weights * constraint.covers(block.values[:, -1])) if constraint.covers else canonical.root
        return reweigh(weights, canonical, canonical.problem(constraint.decompose(root, basis.n_sensitive), root))

    values, batch_size = [], max(1, 2_000_000 // (len(limits) * len(axes) ** 2))
    while batch := [refit(weights) for weights in islice(draws, batch_size)]:
        solutions = iter(solve([(problem, limit) for problem, _ in batch for limit in limits]))
        params = [back @ np.array([each.w for each in islice(solutions, len(limits))]).T for _, back in batch]
        values.append(estimator.decomposition.cod(estimator.covered_root[:, :-1] @ np.hstack(params)))
    return np.concatenate(values).reshape(-1, len(limits))
