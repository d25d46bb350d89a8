"""The bootstrap of least squares on many rows, which resamples batches of them.

Units that are dealt at random into batches make batches that are independent and alike, as the units were. A resample
of the batches is a weighted sum of their moments, whatever the number of rows.
"""

from collections.abc import Iterator

import numpy as np

from fairstats.core.arrays import Array, invert_triangle
from fairstats.core.threads import in_threads
from fairstats.formula.model_data import Block
from fairstats.regression.confidence.bootstrap import Resampling, resampled_root, values_of, whitening_axes
from fairstats.regression.coordinates import LinearEstimator
from fairstats.solvers.quadratic import Problem

# So many batches give a standard deviation to within about 2%, which is less than the error of 200 resamples.
BATCHES = 1000
LEAST_ROWS, MOST_COLUMNS = 100_000, 200


def worth_batching(estimator: LinearEstimator) -> bool:
    """Collinear columns need whitening row by row, and a row with a count stands for units in several batches."""
    moments, options = estimator.moments, estimator.options
    plain = options.family.least_squares and not moments.factored and estimator.data.roles.counts is None
    return plain and moments.count >= LEAST_ROWS and len(moments.mean) <= MOST_COLUMNS


def batched_values(estimator: LinearEstimator, resampling: Resampling, many: int, limits: list[float]) -> Array:
    """As `resampled_values` gives them."""
    generator, units = np.random.default_rng(estimator.options.seed), resampling.units
    count, constraint = min(len(resampling.copies), BATCHES), estimator.options.constraint
    batch = units if count < BATCHES else generator.integers(count, size=len(resampling.copies))[units]
    uncovered = ~constraint.covers(resampling.block.values[:, 0]) if constraint.covers else False
    sums = _second_moments(estimator, 2 * batch + uncovered, 2 * count).reshape(count, 2, -1)
    draws, axes = generator.multinomial(count, np.full(count, 1 / count), many) * 1.0, whitening_axes(estimator)
    side, white = len(axes) + 1, np.eye(len(axes) + 1)
    white[1:, 1:] = invert_triangle(axes)

    def root_of(products: Array) -> Array:
        second = white.T @ products.reshape(side, side) @ white / products[0]
        return resampled_root(second[0, 1:], second[1:, 1:], axes)

    def refit(covered: Array, others: Array) -> tuple[Problem, Array]:
        canonical = estimator.canonical_from(root_of(covered + others))
        root = root_of(covered) if constraint.covers else canonical.root
        return canonical.problem(constraint.decompose(root, estimator.basis.n_sensitive), root), canonical.to_params

    totals = (each for some in np.array_split(draws, many // 100) for each in np.tensordot(some, sums, 1))
    return values_of(estimator, (refit(*each) for each in totals), limits)


def _second_moments(estimator: LinearEstimator, cells: Array, count: int) -> Array:
    """(count, columns, columns): the weighted sums of products of a one and the centred columns, in each cell."""
    data, basis = estimator.data, estimator.basis
    order = np.argsort(cells.astype(np.int16), kind="stable")
    places, rows = np.empty_like(order), np.empty((len(cells), len(basis.root) + 1))
    places[order] = np.arange(len(order))

    def deal(blocks: Iterator[Block]) -> None:
        for block in blocks:
            values = np.ones((len(block.values), rows.shape[1]))
            values[:, 1:] = basis.reduce(block.values)
            rows[places[block.rows]] = values if block.weights is None else values * np.sqrt(block.weights)[:, None]

    data.read(data.source.whole("confidence=")).shared_out(deal, data.design.terms, estimator.moments.mean)
    parts = np.split(rows, np.cumsum(np.bincount(cells, minlength=count))[:-1])
    shares = [parts[start : start + 100] for start in range(0, count, 100)]
    return np.concatenate(in_threads(lambda share: np.array([part.T @ part for part in share]), shares))
