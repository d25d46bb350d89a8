"""Individual fairness, after Berk et al. (2017), in the form that R's fairml gives it as "if-berk".

Let e be the part of a score that the attributes explain. The measure is the sum over all pairs of rows of
|y_i - y_j| (e_i - e_j)², as a share of that sum for the fit without a bound.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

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
    y, weights, x = (y[order] - np.median(y))[:, None], weights[order, None], columns[order]
    v = weights * np.c_[np.ones(len(x)), x]
    plain, with_y = np.cumsum(v, axis=0), np.cumsum(y * v, axis=0)
    distances = weights * (y * (2 * plain - plain[-1]) - (2 * with_y - with_y[-1]))
    return np.asarray(x.T @ (distances[:, :1] * x - distances[:, 1:]))


class Pairwise(OnAttributes):
    def summarise(self, rows: Rows) -> tuple[Array, float]:
        """A matrix N for which the sum over pairs is |Nw|², and that sum for the fit without a bound."""
        covered, columns = self.columns(rows)
        scores, unbounded = rows.z[:, 1:], rows.unbounded[1:]
        assert isinstance(self.criterion, Individual)
        if self.criterion.yardstick is not None:  # its scores are one more column
            scores = np.c_[scores, self.criterion.yardstick(rows.chunk)]
            unbounded = np.eye(scores.shape[1])[-1]
        weights, values = rows.mass[covered], np.c_[columns, scores[covered]]
        if (moments := Moments.of([(values.copy(), weights)])) is None:
            return np.zeros((1, rows.z.shape[1] - 1)), np.nan
        root, width = moments.rough_root(), columns.shape[1]
        decomposition = Decomposition.of(root, width)
        allowed = int((decomposition.columns < self.legitimate.width).sum())
        s = decomposition.coordinates(values - moments.mean)[allowed:].T
        sizes, axes = np.linalg.eigh(pairwise_products(rows.y[covered], s, weights / weights.sum()))
        matrix = (axes * np.sqrt(np.maximum(sizes, 0))).T @ decomposition.split(root[:, width:])[0][allowed:]
        whole = float(np.sum((matrix @ unbounded) ** 2)) if len(matrix) else np.nan
        return matrix[:, : rows.z.shape[1] - 1], whole

    def values(self, summary: tuple[Array, float], point: Array, decision: Decision | None) -> Array:
        matrix, plain = summary
        return np.array([np.sum((matrix @ point[1:]) ** 2) / plain if plain else 0.0])

    def restrictions(self, summary: tuple[Array, float], limits: Array) -> list[Restriction]:
        matrix, plain = summary
        return [
            Quadratic(
                VarianceRatio(matrix * (limits[0] < 1), matrix[:0]), float(limits[0]), float(np.nan_to_num(plain))
            )
        ]


@CRITERIA.register
@dataclass(frozen=True)
class Individual(Criterion):
    """A `yardstick` scores rows by another model, whose sum then takes the place of this one's without a bound."""

    yardstick: Callable[[Chunk], Array] | None = None

    kind, label, form = "individual", "Individual unfairness", Pairwise

    def describe(self, scores: str, attributes: str) -> str:
        return (
            f"pairwise differences in the part of the {scores} that the {attributes} explain, as a share of the "
            "unbounded fit's (individual fairness)"
        )
