"""Individual fairness, after Berk et al. (2017), in the form that R's fairml gives it as "if-berk".

Let e be the part of a score that the attributes explain. The measure is the sum over all pairs of rows of
|y_i - y_j| (e_i - e_j)², as a share of that sum for the fit without a bound.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairstats.bounds.base import Equations, Influence
from fairstats.bounds.cod import CRITERIA, ROUNDED_EPS, CoDBound, Criterion, Determination, OnAttributes
from fairstats.bounds.criteria.parity import Parity
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array
from fairstats.core.moments import Decomposition, Moments
from fairstats.data.sources import Chunk
from fairstats.solvers.restrictions import Quadratic, Restriction, VarianceRatio


class DistanceSums:
    """For any y, the sum over the rows j of w_j |y - y_j| v_j, where v_j is a row of `values`.

    Once the rows are sorted by y, that is a difference of running sums.
    """

    def __init__(self, y: Array, values: Array, weights: Array) -> None:
        order = np.argsort(y)
        self.median = np.median(y)
        self.y = y[order] - self.median
        weighted = np.pad(weights[order, None] * values[order], ((1, 0), (0, 0)))
        self.running = np.cumsum(weighted, axis=0)
        self.running_times_y = np.cumsum(np.r_[0.0, self.y][:, None] * weighted, axis=0)

    def at(self, y: Array) -> Array:
        y = y - self.median
        n_below = np.searchsorted(self.y, y)
        # The sum up to a row, less the sum after it, is twice the first less the whole.
        signed = 2 * self.running[n_below] - self.running[-1]
        signed_times_y = 2 * self.running_times_y[n_below] - self.running_times_y[-1]
        return np.asarray(y[:, None] * signed - signed_times_y)


def pairwise_products(y: Array, x: Array, weights: Array) -> Array:
    """The sum over pairs i < j of w_i w_j |y_i - y_j| (x_i - x_j)(x_i - x_j)', without visiting the pairs.

    With D the matrix of w_i w_j |y_i - y_j|, that is X'(diag(D1) - D)X.
    """
    products = weights[:, None] * DistanceSums(y, np.c_[np.ones(len(x)), x], weights).at(y)
    d_times_ones = products[:, :1]
    d_times_x = products[:, 1:]
    return np.asarray(x.T @ (d_times_ones * x - d_times_x))


@dataclass(frozen=True, eq=False, kw_only=True)
class PairwiseSum:
    """Let l and s be orthonormal columns for L and for what S adds to it, and B the slopes of z on s. Then e is sBw.

    So the sum over pairs is w'B'PBw, where P has the pairwise products of s.

    Attributes
    ----------
    rows : all of them. The other attributes are of those that are covered
    shares : their weights, which add up to 1
    mean, decomposition : of [L, S, z]
    coordinates, slopes : [l, s], and the slopes of z on those. Any yardstick's scores are one more column of z
    unbounded_w : the coefficients of the fit whose sum the limit is a share of
    """

    rows: Rows
    y: Array
    shares: Array
    mean: Array
    decomposition: Decomposition
    n_legitimate: int
    coordinates: Array
    slopes: Array
    unbounded_w: Array

    @cached_property
    def products(self) -> Array:
        """The pairwise products of [l, s]."""
        return pairwise_products(self.y, self.coordinates, self.shares)

    @cached_property
    def _whole_root(self) -> Array:
        of_s = slice(self.n_legitimate, None)
        eigenvalues, eigenvectors = np.linalg.eigh(self.products[of_s, of_s])
        return np.asarray((eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))).T @ self.slopes[of_s])

    @property
    def root(self) -> Array:
        """√P B, so that the sum is |root @ w|²."""
        return self._whole_root[:, : self.rows.z.shape[1] - 1]

    @property
    def unbounded(self) -> float:
        """The sum for the fit without a bound, or NaN if the attributes do not vary."""
        return float(np.sum((self._whole_root @ self.unbounded_w) ** 2)) if len(self.root) else np.nan


class PairwiseInfluence:
    """A row's influence on B'PBw, which is half the gradient of the sum over pairs.

    It has three sources: the pairs that the row is in, its pull on the regression of each score on s, and its pull on
    the regression of S on L, which defines s. "Standard errors and confidence" in the manual's methods page has more.
    """

    def __init__(self, summary: PairwiseSum, w: Array) -> None:
        self.summary = summary
        self.w = w
        s = summary.coordinates[:, summary.n_legitimate :]
        self.a = summary.slopes[summary.n_legitimate :] @ w
        e = (s @ self.a)[:, None]
        self.sums = DistanceSums(summary.y, np.hstack([np.ones_like(e), e, s, s * e]), summary.shares)

    def of(self, columns: Array, z: Array, y: Array) -> Array:
        """(rows, k), for covered rows with these [L, S], z without its ones, and y."""
        summary = self.summary
        n_legitimate = summary.n_legitimate
        width = columns.shape[1]
        coordinates = summary.decomposition.coordinates(columns - summary.mean[:width]).T
        legitimate, s = np.hsplit(coordinates, [n_legitimate])
        products_ls, products_ss = np.vsplit(summary.products[:, n_legitimate:], [n_legitimate])
        e = (s @ self.a)[:, None]
        residuals = z - summary.mean[width:] - coordinates @ summary.slopes

        of_one, of_e, of_s, of_se = np.hsplit(self.sums.at(y), [1, 2, 2 + len(self.a)])
        own_pairs = s * e * of_one - s * of_e - e * of_s + of_se - 2 * products_ss @ self.a
        through_score = (s @ products_ss) * (residuals @ self.w)[:, None]
        through_s = (legitimate @ products_ls) * e + s * (legitimate @ products_ls @ self.a)[:, None]
        through_slopes = residuals * (s @ products_ss @ self.a)[:, None]
        return np.asarray((own_pairs + through_score - through_s) @ summary.slopes[n_legitimate:] + through_slopes)


class Pairwise(OnAttributes):
    """The inequality for individual fairness, which is a convex quadratic in the coefficients."""

    bound: CoDBound

    def summarise(self, rows: Rows) -> PairwiseSum | None:
        """None if no row is covered."""
        covered, columns = self.columns(rows)
        scores, unbounded_w = self._scores(rows)
        weights = rows.mass[covered]
        values = np.c_[columns, scores[covered]]
        moments = Moments.of([(values.copy(), weights)])
        if moments is None:
            return None

        covariance_root = moments.rough_root()
        width = columns.shape[1]
        decomposition = Decomposition.of(covariance_root, width)
        slopes, _ = decomposition.split(covariance_root[:, width:])
        return PairwiseSum(
            rows=rows,
            y=rows.y[covered],
            shares=weights / weights.sum(),
            mean=moments.mean,
            decomposition=decomposition,
            n_legitimate=int((decomposition.columns < self.legitimate.width).sum()),
            coordinates=decomposition.coordinates(values - moments.mean).T,
            slopes=slopes,
            unbounded_w=unbounded_w,
        )

    def _scores(self, rows: Rows) -> tuple[Array, Array]:
        """The model's columns, and their coefficients without a bound. A yardstick's scores are one more column."""
        assert isinstance(self.criterion, Individual)
        if self.criterion.yardstick is None:
            return rows.z[:, 1:], rows.unbounded[1:]
        scores = np.c_[rows.z[:, 1:], self.criterion.yardstick(rows.chunk)]
        return scores, np.eye(scores.shape[1])[-1]

    def values(self, summary: PairwiseSum | None, point: Array, decision: Decision | None) -> Array:
        if summary is None:
            return np.array([np.nan])
        if not summary.unbounded:
            return np.zeros(1)
        return np.array([np.sum((summary.root @ point[1:]) ** 2) / summary.unbounded])

    def restrictions(self, summary: PairwiseSum | None, limits: Array) -> list[Restriction]:
        if summary is None:
            raise self.covers_no_row()
        limit = float(limits[0])
        numerator = summary.root if limit < 1 else 0 * summary.root  # a limit of 1 is no bound
        # The denominator is a constant, so no part of it depends on w.
        variance_ratio = VarianceRatio(numerator, summary.root[:0])
        return [Quadratic(variance_ratio, limit, float(np.nan_to_num(summary.unbounded)))]

    def equations(self, summary: PairwiseSum, point: Array, limits: Array, binding: Array) -> Equations:
        """Half the sum over pairs, less its limit, is 0. A fit with a yardstick is used only where that is slack."""
        eps = float(limits[0])
        if eps < ROUNDED_EPS:  # then e is 0, just as under a CoD of 0
            parity = CoDBound(0.0, Parity(), self.bound.attribute, self.bound.adjusted)
            zero_cod = Determination(parity, self.design, self.mixing)
            return zero_cod.equations(zero_cod.summarise(summary.rows), point, limits, binding)

        matrix = np.pad(summary.root.T @ summary.root, (1, 0))
        own = PairwiseInfluence(summary, point[1:])
        unbounded = PairwiseInfluence(summary, summary.unbounded_w)
        share_covered = summary.rows.average(self.columns(summary.rows)[0])

        def influence(rows: Rows, multipliers: Array) -> Influence:
            covered, columns = self.columns(rows)
            values = (columns, rows.z[covered, 1:], rows.y[covered])
            on_gradient = np.zeros(rows.z.shape)
            on_gradient[covered, 1:] = own.of(*values) / share_covered
            on_limit = np.zeros(len(rows))
            on_limit[covered] = eps * unbounded.of(*values) @ unbounded.w / share_covered
            on_equation = (on_gradient @ point - on_limit) / 2
            return Influence.dense(multipliers[0] * on_gradient, on_equation[:, None])

        return Equations(
            gradients=(matrix @ point)[None],
            hessian=lambda multipliers: multipliers[0] * matrix,
            influence=influence,
            by_unbounded=-eps * (matrix @ summary.rows.unbounded)[None],
        )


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
