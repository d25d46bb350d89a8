"""Weighted means and covariances that merge across blocks of rows, and the regressions that follow from them.

The coefficient of determination (CoD) is the share of a score's variance that some columns explain, and every CoD in
the package is computed here. Columns are given by a root of their covariance: a matrix whose own columns have those
covariances as inner products. A regression is then a projection, and a variance a squared length.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpocon

from fairstats.core.arrays import RESIDUAL_SHARE, Array, independent, invert_triangle, ratio, triangle
from fairstats.errors import InputError

# Cross-products lose about this factor of the 16 digits. Past it the rows are read again by QR.
MAX_INFLATION = 3e4
# A rough mean is that of so many rows.
ROUGH_ROWS = 128


def rough_mean(values: Array, weights: Array | None) -> Array:
    """A point among the first rows to measure from. It is exact for a column that is constant."""
    first = values[:ROUGH_ROWS]
    mean = np.average(first, axis=0, weights=None if weights is None else weights[:ROUGH_ROWS])
    is_constant = (first == first[0]).all(axis=0)
    return np.where(is_constant, first[0], mean)


@dataclass(frozen=True, eq=False)
class Moments:
    """The first two moments of k columns.

    The mean is kept in two parts, `origin + offset`, so that a mean of 1e9 costs no digits in a merge.
    `products` (k, k) is the centred sum of squares and products, or its triangular root when `factored`.
    """

    count: int
    weight: float
    origin: Array
    offset: Array
    products: Array
    factored: bool = False

    @classmethod
    def of(
        cls, blocks: Iterable[tuple[Array, Array | None]], factored: bool = False, shift: Array | None = None
    ) -> Moments | None:
        """Reduce (values, weights) blocks, overwriting the values. None if there are no rows.

        `shift` is a `rough_mean` that has been taken off the values already. If `factored`, the root comes from a QR
        decomposition of [1, values], whose first row has the means and whose other rows are centred by them.
        """
        count = 0
        weight = 0.0
        origin = sums = products = np.empty(0)
        for values, weights in blocks:
            if not len(values):
                continue
            if not count:
                origin = rough_mean(values, weights) if shift is None else shift
                width = len(origin)
                sums = np.zeros(width)
                products = np.zeros((0, 1 + width) if factored else (width, width))
            if shift is None:
                values -= origin
            if weights is None:
                root_weights = np.ones(len(values))
            else:
                root_weights = np.sqrt(weights)
                values *= root_weights[:, None]
            count += len(values)
            weight += float(root_weights @ root_weights)
            if factored:
                products = triangle(np.block([[products], [root_weights[:, None], values]]))
            else:
                with np.errstate(over="ignore", invalid="ignore"):  # an overflow is refused below
                    sums += root_weights @ values
                    products += values.T @ values
        if not count:
            return None
        if not np.isfinite(products).all():
            raise InputError("Some values are so large that their squares overflow. Express them in larger units.")
        if factored:
            offset = products[0, 1:] / products[0, 0]
            return cls(count, weight, origin, offset, products[1:, 1:], factored=True)
        offset = sums / weight
        return cls(count, weight, origin, offset, products - np.outer(sums, offset))

    def __add__(self, other: Moments) -> Moments:
        """The moments of both sets of rows: the sums of squares within each, plus that between their means."""
        weight = self.weight + other.weight
        gap = (other.origin - self.origin) + (other.offset - self.offset)
        between = gap * np.sqrt(self.weight * (other.weight / weight))
        if self.factored:
            products = triangle(np.vstack([self.products, other.products, between]))
        else:
            products = self.products + other.products + np.outer(between, between)
        offset = self.offset + gap * (other.weight / weight)
        return Moments(self.count + other.count, weight, self.origin, offset, products, self.factored)

    @property
    def mean(self) -> Array:
        return self.origin + self.offset

    @property
    def rounding(self) -> Array:
        """`mean` less the true mean."""
        return (self.mean - self.origin) - self.offset

    @cached_property
    def covariance(self) -> Array:
        """With the total weight as divisor."""
        return (self.products.T @ self.products if self.factored else self.products) / self.weight

    @property
    def sd(self) -> Array:
        """Standard deviations; 0 for a column that varies only by rounding."""
        squares = (self.products**2).sum(axis=0) if self.factored else np.diag(self.products)
        sd = np.sqrt(np.maximum(squares / self.weight, 0))
        return np.where(sd > 1e-14 * np.abs(self.mean), sd, 0.0)

    def root(self) -> Array | None:
        """Upper-triangular R with R'R the covariance, or None if cross-products cannot give it accurately."""
        if self.factored:
            return self.products / np.sqrt(self.weight)
        sd = self.sd
        if not (sd > 1e-140).all():
            return None
        try:
            upper = np.linalg.cholesky(self.covariance / np.outer(sd, sd)).T
        except np.linalg.LinAlgError:
            return None
        reciprocal_condition, _ = dpocon(upper, 1.0)
        return upper * sd if reciprocal_condition * MAX_INFLATION > 1 else None

    def rough_root(self) -> Array:
        """Some R with R'R the covariance, whatever its rank. Directions that vary only by rounding are left out."""
        scale = ratio(1.0, self.sd, 0.0)
        values, vectors = np.linalg.eigh(self.covariance * np.outer(scale, scale))
        beyond_rounding = values > 1e-13 * values.max(initial=1.0)
        variances = np.where(beyond_rounding, values, 0.0)
        return (vectors * np.sqrt(variances)).T * self.sd

    def correlation(self, first: Array, second: Array) -> Array:
        """Correlations (first, second); 0 where either column is constant."""
        return ratio(self.covariance[np.ix_(first, second)], np.outer(self.sd[first], self.sd[second]), 0.0)


def cod(explained: float, total: float, negligible: float = 0.0) -> float:
    """Explained over total variance. A score whose variance is `negligible` is constant, and its CoD is 0."""
    return min(float(explained / total), 1.0) if total > negligible else 0.0


@dataclass(frozen=True, eq=False)
class Decomposition:
    """Splits a score's variance, after any `given` columns are partialled out, by its regression on others.

    Attributes
    ----------
    given, tested : (m, g) and (m, r) orthonormal bases of the given columns, and of what the others add to them
    columns, upper : the root's columns at these positions are [given, tested] @ upper
    """

    given: Array
    tested: Array
    columns: Array
    upper: Array

    @classmethod
    def of(cls, root: Array, on: int, given: Sequence[int] = ()) -> Decomposition:
        """For the R² on the first `on` columns of `root`; the partial R² if those at some positions are `given`."""
        columns = np.array([*given, *range(on)], dtype=int)
        if np.tril(root[:, columns], -1).any():
            bases, upper = np.linalg.qr(root[:, columns])
        else:  # a fit's own root is triangular already
            bases = np.eye(len(root), len(columns))
            upper = root[: len(columns), columns]
        if _is_singular(upper):
            varying = columns[upper.any(axis=0)]
            columns = varying[independent(triangle(root[:, varying]), np.zeros(len(varying)))]
            bases, upper = np.linalg.qr(root[:, columns])
        # A QR decomposition may turn any column round. With a positive diagonal, the bases depend on the data alone.
        signs = np.where(upper.diagonal() < 0, -1.0, 1.0)
        bases = bases * signs
        upper = upper * signs[:, None]
        n_given = sum(column in given for column in columns.tolist())
        return cls(bases[:, :n_given], bases[:, n_given:], columns, upper)

    def coordinates(self, rows: Array) -> Array:
        """(g + r, rows): centred rows of data on both bases."""
        return self.coordinates_of(rows.T[self.columns])

    def coordinates_of(self, picked: Array) -> Array:
        """The same, from just the `columns` (g + r, rows)."""
        return self._inverse @ picked

    @cached_property
    def _inverse(self) -> Array:
        return invert_triangle(self.upper).T

    def split(self, scores: Array) -> tuple[Array, Array]:
        """For scores (m, k) as vectors like the root's: the part that is explained (r, k), and the whole (m, k)."""
        total = scores - self.given @ (self.given.T @ scores) if self.given.size else scores
        return self.tested.T @ total, total

    def cod(self, scores: Array) -> Array:
        """The CoD of each of the scores (m, k)."""
        explained, total = self.split(scores)
        explained_variances = (explained**2).sum(axis=0)
        total_variances = (total**2).sum(axis=0)
        negligible = 1e-13 * (scores**2).sum(axis=0)
        return np.array(list(map(cod, explained_variances, total_variances, negligible)))


def _is_singular(upper: Array) -> bool:
    """Whether any column of a triangular root is all but determined by the earlier ones."""
    n_rows, n_columns = upper.shape
    if n_rows < n_columns:
        return True
    return bool((upper.diagonal() ** 2 <= RESIDUAL_SHARE**2 * (upper**2).sum(axis=0)).any())


def cod_on_first(root: Array, count: int) -> Array:
    """The CoD of each later column on the first `count`."""
    return Decomposition.of(root, count).cod(root[:, count:])
