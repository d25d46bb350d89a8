"""Individual fairness, after Berk et al. (2017), in the form that R's fairml gives it as "if-berk".

Let e be the part of a score that the attributes explain. The measure is the sum over all pairs of rows of
|y_i - y_j| (e_i - e_j)², as a share of that sum for the fit without a bound.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairstats.bounds.cod import CRITERIA, Criterion, OnAttributes
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array
from fairstats.core.moments import Decomposition, Moments
from fairstats.data.sources import Chunk
from fairstats.solvers.restrictions import Quadratic, Restriction, VarianceRatio


def pairwise_products(y: Array, columns: Array, weights: Array) -> Array:
    """The sum over pairs i < j of w_i w_j |y_i - y_j| (x_i - x_j)(x_i - x_j)', without visiting the pairs.

    With D the matrix of w_i w_j |y_i - y_j|, that is X'(diag(D1) - D)X. Once the rows are sorted by y, the sum over
    j of w_j |y_i - y_j| v_j is a difference of running sums, for any vector v.
    """
    order = np.argsort(y)
    y = (y[order] - np.median(y))[:, None]
    weights = weights[order, None]
    x = columns[order]

    weighted = weights * np.c_[np.ones(len(x)), x]
    running = np.cumsum(weighted, axis=0)
    running_times_y = np.cumsum(y * weighted, axis=0)
    # The sum up to a row, less the sum after it, is twice the first less the whole.
    signed = 2 * running - running[-1]
    signed_times_y = 2 * running_times_y - running_times_y[-1]
    products = weights * (y * signed - signed_times_y)
    d_times_ones = products[:, :1]
    d_times_x = products[:, 1:]
    return np.asarray(x.T @ (d_times_ones * x - d_times_x))


class PairwiseSum(NamedTuple):
    """The sum over pairs is |root @ w|². `unbounded` is that sum for the fit without a bound, or NaN if unknown."""

    root: Array
    unbounded: float


class Pairwise(OnAttributes):
    """The inequality for individual fairness, which is a convex quadratic in the coefficients."""

    def summarise(self, rows: Rows) -> PairwiseSum:
        """With s the attributes' orthonormal columns and B the slopes of z on them, e is sBw.

        So the sum over pairs is w'B'PBw, where P has the pairwise products of s, and its root is √P B.
        """
        covered, columns = self.columns(rows)
        n_coefficients = rows.z.shape[1] - 1
        scores, unbounded_w = self._scores(rows)
        weights = rows.mass[covered]
        values = np.c_[columns, scores[covered]]
        moments = Moments.of([(values.copy(), weights)])
        if moments is None:
            return PairwiseSum(np.zeros((1, n_coefficients)), np.nan)

        covariance_root = moments.rough_root()
        width = columns.shape[1]
        decomposition = Decomposition.of(covariance_root, width)
        n_legitimate = int((decomposition.columns < self.legitimate.width).sum())
        s = decomposition.coordinates(values - moments.mean)[n_legitimate:].T
        explained, _ = decomposition.split(covariance_root[:, width:])
        slopes = explained[n_legitimate:]

        eigenvalues, eigenvectors = np.linalg.eigh(pairwise_products(rows.y[covered], s, weights / weights.sum()))
        root = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))).T @ slopes
        unbounded = float(np.sum((root @ unbounded_w) ** 2)) if len(root) else np.nan
        return PairwiseSum(root[:, :n_coefficients], unbounded)

    def _scores(self, rows: Rows) -> tuple[Array, Array]:
        """The model's columns, and their coefficients without a bound. A yardstick's scores are one more column."""
        assert isinstance(self.criterion, Individual)
        if self.criterion.yardstick is None:
            return rows.z[:, 1:], rows.unbounded[1:]
        scores = np.c_[rows.z[:, 1:], self.criterion.yardstick(rows.chunk)]
        return scores, np.eye(scores.shape[1])[-1]

    def values(self, summary: PairwiseSum, point: Array, decision: Decision | None) -> Array:
        if not summary.unbounded:
            return np.zeros(1)
        return np.array([np.sum((summary.root @ point[1:]) ** 2) / summary.unbounded])

    def restrictions(self, summary: PairwiseSum, limits: Array) -> list[Restriction]:
        limit = float(limits[0])
        numerator = summary.root if limit < 1 else 0 * summary.root  # a limit of 1 is no bound
        # The denominator is a constant, so no part of it depends on w.
        variance_ratio = VarianceRatio(numerator, summary.root[:0])
        return [Quadratic(variance_ratio, limit, float(np.nan_to_num(summary.unbounded)))]


@CRITERIA.register
@dataclass(frozen=True)
class Individual(Criterion):
    """Individual fairness.

    A `yardstick` scores rows by another model, whose sum then takes the place of this one's without a bound.
    """

    yardstick: Callable[[Chunk], Array] | None = None

    kind = "individual"
    label = "Individual unfairness"
    form = Pairwise

    def describe(self, scores: str, attributes: str) -> str:
        return (
            f"pairwise differences in the part of the {scores} that the {attributes} explain, as a share of the "
            "unbounded fit's (individual fairness)"
        )
