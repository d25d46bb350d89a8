"""The tighter training bound under which the population's CoD stays within eps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from fairstats.core.arrays import Array, invert_triangle
from fairstats.core.problem import Geometry, Problem
from fairstats.core.solve import solve_many

GRID = 9

# Takes a resample's row weights and triangular root. Gives its problem, and the matrix from that problem's
# solutions to coefficients on [S, X].
Refit = Callable[[Array, Array], tuple[Problem, Array]]


def resamples_for(confidence: float) -> int:
    """Enough for ten to fall beyond the quantile."""
    return max(200, round(10 / (1 - confidence)))


def resample(
    rows: Array, weights: Array, units: Array, root: Array, regular: bool, count: int, seed: int
) -> Iterator[tuple[Array, Array]]:
    """Draw whole `units` (rows or clusters) with replacement; yield each resample's row weights and root."""
    # Rows are whitened first so that the jitter, which stands in for a level that a resample lacks,
    # is small in every direction. The response is only scaled, as the columns may fit it perfectly.
    frame = np.diag(np.linalg.norm(root, axis=0))
    if regular:
        frame[:-1, :-1] = root[:-1, :-1]
    rows = rows @ invert_triangle(frame)
    jitter = 1e-10 * np.eye(len(root))
    generator, n_units = np.random.default_rng(seed), int(units.max()) + 1
    for _ in range(count):
        drawn = np.bincount(generator.integers(n_units, size=n_units), minlength=n_units)[units] * weights
        drawn = drawn / drawn.sum()
        present = np.flatnonzero(drawn > 0)
        roots = np.sqrt(drawn[present])
        scaled = rows.take(present, axis=0)
        scaled *= roots[:, None]
        mean = roots @ scaled
        yield drawn, np.linalg.cholesky(scaled.T @ scaled - np.outer(mean, mean) + jitter).T @ frame


def calibrate(
    geometry: Geometry, resamples: Iterator[tuple[Array, Array]], refit: Refit, eps: float, confidence: float
) -> tuple[float | None, float]:
    """The loosest bound whose resampled fits, scored on the sample itself, stay within eps often enough.

    Returns that bound, or None if not even 0 will do, and the smallest eps that could be promised.
    """
    columns, response = geometry.root[:, :-1], geometry.root[:, -1]
    if geometry.odds:
        columns = columns - np.outer(response, response @ columns / (response @ response))
    unfair = (geometry.root @ geometry.to_unfair).T @ columns
    radii = np.linspace(0, np.sqrt(eps), GRID)  # the CoD's square root is nearly linear in the bound's
    scores = []
    batch_size = max(1, 2_000_000 // (GRID * len(columns) ** 2))
    while batch := [refit(*drawn) for drawn in islice(resamples, batch_size)]:
        solutions = iter(solve_many([(problem, radius**2) for problem, _ in batch for radius in radii.tolist()]))
        for _, to_params in batch:
            params = to_params @ np.array([solution.w for solution in islice(solutions, GRID)]).T
            total = ((columns @ params) ** 2).sum(axis=0)
            scores.append(((unfair @ params) ** 2).sum(axis=0) / np.where(total > 0, total, 1.0))
    reached = np.sqrt(np.quantile(scores, confidence, axis=0, method="weibull"))
    floor, over = float(reached[0] ** 2), reached > radii[-1]
    if not over.any():
        return eps, floor
    first = int(over.argmax())
    if first == 0:
        return None, floor
    return float(np.interp(radii[-1], reached[first - 1 : first + 1], radii[first - 1 : first + 1]) ** 2), floor
