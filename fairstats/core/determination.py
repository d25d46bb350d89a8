"""The coefficient of determination (CoD): the share of a score's variance that some columns explain.

Every CoD in the package is computed here. Columns are given by a root of their covariance: a matrix whose own
columns have those covariances as inner products. A regression is then a projection, and a variance a squared length.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairstats.core.arrays import RESIDUAL_SHARE, Array, independent, invert_triangle, triangle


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
        bases, upper = np.eye(len(root), len(columns)), root[: len(columns), columns]
        if np.tril(root[:, columns], -1).any():  # a fit's own root is triangular already
            bases, upper = np.linalg.qr(root[:, columns])
        if len(upper) < len(columns) or (upper.diagonal() ** 2 <= RESIDUAL_SHARE**2 * (upper**2).sum(axis=0)).any():
            columns = columns[upper.any(axis=0)]
            columns = columns[independent(triangle(root[:, columns]), np.zeros(len(columns)))]
            bases, upper = np.linalg.qr(root[:, columns])
        # A QR decomposition may turn any column round. With a positive diagonal, the bases depend on the data alone.
        signs = np.where(upper.diagonal() < 0, -1.0, 1.0)
        bases, upper = bases * signs, upper * signs[:, None]
        count = sum(column in given for column in columns.tolist())
        return cls(bases[:, :count], bases[:, count:], columns, upper)

    def coordinates(self, rows: Array) -> Array:
        """(g + r, rows): centred rows of data on both bases."""
        return self._inverse @ rows.T[self.columns]

    @cached_property
    def _inverse(self) -> Array:
        return invert_triangle(self.upper).T

    def split(self, scores: Array) -> tuple[Array, Array]:
        """For scores (m, k) as vectors like the root's: the part that is explained (r, k), and the whole (m, k)."""
        total = scores - self.given @ (self.given.T @ scores) if self.given.size else scores
        return self.tested.T @ total, total

    def cod(self, scores: Array) -> Array:
        """The CoD of each of the scores (m, k)."""
        explained, total = ((part**2).sum(axis=0) for part in self.split(scores))
        return np.array(list(map(cod, explained, total, 1e-13 * (scores**2).sum(axis=0))))


def cod_on_first(root: Array, count: int) -> Array:
    """The CoD of each later column on the first `count`."""
    return Decomposition.of(root, count).cod(root[:, count:])
