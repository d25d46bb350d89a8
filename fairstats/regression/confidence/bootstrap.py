"""The bootstrap under a lone `eps`: fits to resamples at many limits, each judged on the sample itself.

A resample's problem follows from its moments, so that every limit is solved exactly. Least squares on many rows goes
further. Units that are dealt at random into batches make batches that are independent and alike, as the units were, and
a resample of the batches is a weighted sum of their moments, whatever the number of rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from fairstats.core.arrays import Array, invert_triangle
from fairstats.core.threads import in_threads
from fairstats.formula.model_data import Block
from fairstats.regression.confidence.resampling import Resampling
from fairstats.regression.coordinates import Basis, Coordinates
from fairstats.regression.likelihoods.base import Reweighting
from fairstats.regression.likelihoods.least_squares import refit_least_squares
from fairstats.regression.model import BoundedRegression
from fairstats.solvers.quadratic import Problem, solve_each
from fairstats.solvers.restrictions import Quadratic, VarianceRatio

# It stands in for a level that a resample lacks.
JITTER = 1e-10
# So many batches give a standard deviation to within about 2%, which is less than the error of 200 resamples.
BATCHES = 1000
LEAST_ROWS = 100_000
MOST_COLUMNS = 200


class Resample(NamedTuple):
    """Roots of its covariance in the basis: of all its rows, and of those that the criterion covers."""

    weights: Array
    root: Array
    covered_root: Array


def resampled_cods(regression: BoundedRegression, resampling: Resampling, many: int, limits: Sequence[float]) -> Array:
    """(resamples, limits): the criterion's value on the sample, for a fit to each resample at each limit."""
    coordinates = regression.coordinates
    criterion = regression.options.criterion
    n_sensitive = coordinates.basis.n_sensitive
    if _worth_batching(regression):
        resamples = _resamples_of_batches(regression, resampling, many)
        refit: Reweighting = refit_least_squares
    else:
        block = regression.data.gather("confidence=")
        resamples = _resamples_of_rows(regression, block, resampling.draws(many, regression.options.seed))
        (loosest,) = regression.estimates(limits[-1:])
        refit = regression.likelihood.reweighting(loosest.optimum, block)

    sample_root = coordinates.basis.reduce(coordinates.subset(criterion.covers)[1])
    on_sample = criterion.decompose(sample_root, n_sensitive)
    at_once = max(1, 2_000_000 // (len(limits) * len(coordinates.basis.root) ** 2))
    values = []
    while some := list(islice(resamples, at_once)):
        problems = []
        to_params = []
        for weights, root, covered_root in some:
            canonical = coordinates.canonical_from(root)
            decomposition = criterion.decompose(covered_root, n_sensitive)
            is_whole = covered_root is root
            z = canonical.fitted if is_whole else covered_root[:, :-1] @ canonical.to_params
            commutes = is_whole and not decomposition.given.size and not (coordinates.blind and coordinates.ridge)
            problem, cod, back = refit(weights, canonical, VarianceRatio(*decomposition.split(z), commutes))
            problems += [Problem(problem.q, [Quadratic(cod, limit)], problem.scale) for limit in limits]
            to_params += [back] * len(limits)
        params = [back @ optimum.w for back, optimum in zip(to_params, solve_each(problems, "exact"), strict=True)]
        values.append(on_sample.cod(sample_root[:, :-1] @ np.transpose(params)))
    return np.concatenate(values).reshape(-1, len(limits))


def _whitening_axes(basis: Basis) -> Array:
    """Rows are whitened so that the jitter is small in every direction.

    The response is only scaled, as the columns may fit it perfectly.
    """
    axes = np.diag(np.linalg.norm(basis.root, axis=0))
    if basis.regular:
        axes[:-1, :-1] = basis.root[:-1, :-1]
    return axes


def _root(mean: Array, second: Array, axes: Array) -> Array:
    """From the first and second moments of whitened rows."""
    return np.linalg.cholesky(second - np.outer(mean, mean) + JITTER * np.eye(len(axes))).T @ axes


def _resamples_of_rows(regression: BoundedRegression, block: Block, draws: Iterator[Array]) -> Iterator[Resample]:
    coordinates = regression.coordinates
    covers = regression.options.criterion.covers
    axes = _whitening_axes(coordinates.basis)
    rows = coordinates.basis.reduce(block.values - coordinates.moments.mean) @ invert_triangle(axes)

    def root_of(weights: Array) -> Array:
        drawn = np.flatnonzero(weights > 0)
        roots = np.sqrt(weights[drawn] / weights.sum())
        scaled = rows.take(drawn, axis=0)
        scaled *= roots[:, None]
        return _root(roots @ scaled, scaled.T @ scaled, axes)

    for weights in draws:
        root = root_of(weights)
        yield Resample(weights, root, root_of(weights * covers(block.values[:, -1])) if covers else root)


def _worth_batching(regression: BoundedRegression) -> bool:
    """Collinear columns need whitening row by row, and a row with a count stands for units in several batches."""
    moments = regression.coordinates.moments
    can_batch = regression.options.family.least_squares and not moments.factored and not regression.data.roles.counts
    return can_batch and moments.count >= LEAST_ROWS and len(moments.mean) <= MOST_COLUMNS


def _resamples_of_batches(regression: BoundedRegression, resampling: Resampling, many: int) -> Iterator[Resample]:
    """Their `weights` are those of the batches."""
    generator = np.random.default_rng(regression.options.seed)
    covers = regression.options.criterion.covers
    n_units = len(resampling.copies)
    count = min(n_units, BATCHES)
    batch = resampling.units if count < BATCHES else generator.integers(count, size=n_units)[resampling.units]
    # Each batch has two cells: its rows that the criterion covers, and the others.
    is_uncovered = ~covers(resampling.block.values[:, 0]) if covers else False
    sums = _second_moments(regression.coordinates, 2 * batch + is_uncovered, 2 * count).reshape(count, 2, -1)
    draws = generator.multinomial(count, np.full(count, 1 / count), many).astype(float)

    axes = _whitening_axes(regression.coordinates.basis)
    whitener = np.eye(1 + len(axes))
    whitener[1:, 1:] = invert_triangle(axes)

    def root_of(products: Array) -> Array:
        second = whitener.T @ products.reshape(whitener.shape) @ whitener / products[0]
        return _root(second[0, 1:], second[1:, 1:], axes)

    for some in np.array_split(draws, many // 100):
        for weights, (covered, others) in zip(some, np.tensordot(some, sums, 1), strict=True):
            root = root_of(covered + others)
            yield Resample(weights, root, root_of(covered) if covers else root)


def _second_moments(coordinates: Coordinates, cells: Array, count: int) -> Array:
    """(count, columns, columns): the weighted sums of products of a one and the centred columns, in each cell."""
    data = coordinates.data
    order = np.argsort(cells.astype(np.int16), kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    by_cell = np.empty((len(cells), 1 + len(coordinates.basis.root)))

    def deal(blocks: Iterator[Block]) -> None:
        for block in blocks:
            values = np.ones((len(block.values), by_cell.shape[1]))
            values[:, 1:] = coordinates.basis.reduce(block.values)
            by_cell[places[block.rows]] = values if block.weights is None else values * np.sqrt(block.weights)[:, None]

    data.read(data.source.whole("confidence=")).map_blocks(deal, data.design.terms, coordinates.moments.mean)
    parts = np.split(by_cell, np.cumsum(np.bincount(cells, minlength=count))[:-1])
    shares = [parts[start : start + 100] for start in range(0, count, 100)]
    return np.concatenate(in_threads(lambda share: np.array([part.T @ part for part in share]), shares))
