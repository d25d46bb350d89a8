"""Fits to resamples of the rows, judged on the rows themselves."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from fairstats.core.arrays import Array, invert_triangle
from fairstats.errors import TooFewRows, advice
from fairstats.formula.model_data import Block, ModelData
from fairstats.regression.coordinates import LinearEstimator
from fairstats.solvers.quadratic import Problem, solve

# Resampling fewer units than this says little about a tail.
MIN_UNITS = 20
JITTER = 1e-10


@dataclass(frozen=True, eq=False)
class Resampling:
    """All rows, the unit that each is drawn with, how many `copies` each unit has, and what the units are.

    The `block` has the response alone. `whole` has every column.
    """

    data: ModelData
    block: Block
    units: Array
    copies: Array
    noun: str

    @classmethod
    def of(cls, estimator: LinearEstimator) -> Resampling:
        data = estimator.data
        block = data.gather("confidence=", [data.design.response])
        if block.clusters is not None:
            units = block.clusters.clusters()[0]
            return cls(data, block, units, np.ones(units.max() + 1, dtype=int), "clusters")
        copies = np.ones(len(block.values)) if block.counts is None else block.counts
        return cls(data, block, np.arange(len(copies)), copies.astype(int), "rows")

    @property
    def whole(self) -> Block:
        return self.data.gather("confidence=")

    @property
    def count(self) -> int:
        return int(self.copies.sum())

    def draws(self, many: int, seed: int) -> Iterator[Array]:
        """The rows' weights in each resample. They add up to 1."""
        generator, copies, units, count = np.random.default_rng(seed), self.copies, self.units, self.count
        each = self.block.weights_or_ones / copies[units]
        # Drawn one by one while that is quick, so that a table of counts gets the resamples of its repeated rows.
        listed = np.repeat(np.arange(len(copies)), copies) if count <= max(len(copies), 1_000_000) else None
        for _ in range(many):
            if listed is None:
                weights = generator.multinomial(count, copies / count)[units] * each
            else:
                weights = (
                    np.bincount(listed[generator.integers(count, size=count)], minlength=len(copies))[units] * each
                )
            yield weights / weights.sum()

    def enough(self, confidence: float) -> int:
        """How many resamples: enough for ten to fall beyond that quantile."""
        if self.count < MIN_UNITS:
            needs = f"it has {self.count:,} {self.noun}, and resampling needs {MIN_UNITS}."
            raise TooFewRows(advice("The sample is too small for {}: ", confidence=""), needs)
        return max(200, round(10 / (1 - confidence)))


def resampled_values(estimator: LinearEstimator, block: Block, draws: Iterator[Array], limits: list[float]) -> Array:
    """(draws, limits): the constraint's value on the rows in `block`, for a fit to each draw of their weights."""
    basis, constraint, axes = estimator.basis, estimator.options.constraint, whitening_axes(estimator)
    rows = basis.reduce(block.values - estimator.moments.mean) @ invert_triangle(axes)
    reweigh = estimator.reweighting(block, limits[-1])

    def root_of(weights: Array) -> Array:
        present = np.flatnonzero(weights > 0)
        roots = np.sqrt(weights[present] / weights.sum())
        scaled = rows.take(present, axis=0)
        scaled *= roots[:, None]
        return resampled_root(roots @ scaled, scaled.T @ scaled, axes)

    def refit(weights: Array) -> tuple[Problem, Array]:
        canonical = estimator.canonical_from(root_of(weights))
        root = root_of(weights * constraint.covers(block.values[:, -1])) if constraint.covers else canonical.root
        return reweigh(weights, canonical, canonical.problem(constraint.decompose(root, basis.n_sensitive), root))

    return values_of(estimator, map(refit, draws), limits)


def whitening_axes(estimator: LinearEstimator) -> Array:
    """Rows are whitened so that the jitter, which stands in for a level that a resample lacks, is small in every
    direction. The response is only scaled, as the columns may fit it perfectly."""
    basis = estimator.basis
    axes = np.diag(np.linalg.norm(basis.root, axis=0))
    if basis.regular:
        axes[:-1, :-1] = basis.root[:-1, :-1]
    return axes


def resampled_root(mean: Array, second: Array, axes: Array) -> Array:
    """From the first and second moments of whitened rows."""
    return np.linalg.cholesky(second - np.outer(mean, mean) + JITTER * np.eye(len(axes))).T @ axes


def values_of(estimator: LinearEstimator, refits: Iterator[tuple[Problem, Array]], limits: list[float]) -> Array:
    """Each of the `refits` is a problem, and the matrix from its solutions to coefficients."""
    values, batch_size = [], max(1, 2_000_000 // (len(limits) * len(estimator.basis.root) ** 2))
    while batch := list(islice(refits, batch_size)):
        solutions = iter(solve([(problem, limit) for problem, _ in batch for limit in limits]))
        params = [back @ np.array([each.w for each in islice(solutions, len(limits))]).T for _, back in batch]
        values.append(estimator.decomposition.cod(estimator.covered_root[:, :-1] @ np.hstack(params)))
    return np.concatenate(values).reshape(-1, len(limits))
