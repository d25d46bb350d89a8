"""Restrictions on coefficients w, in the two forms that the solvers take, and an optimum under them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.solvers.certificate import Certificate

# A certified optimum may pass its limit on a CoD by the first, and have a duality gap of the second.
COD_TOLERANCE = 1e-11
GAP_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Linear:
    """matrix @ w >= floor."""

    matrix: Array
    floor: Array

    def __len__(self) -> int:
        return len(self.floor)

    def of(self, to_w: Array) -> Linear:
        """In coordinates x, where w = to_w @ x."""
        return Linear(self.matrix @ to_w, self.floor)

    def tangent(self, w: Array) -> Linear:
        return self


@dataclass(frozen=True, eq=False)
class VarianceRatio:
    """|Nw|² / |Dw|², as a CoD is. It remembers the work that every limit on it shares.

    Attributes
    ----------
    explained : (r, k) N
    total : (m, k) D
    commutes : whether N'N and D'D share eigenvectors, so that one decomposition serves every limit
    """

    explained: Array
    total: Array
    commutes: bool = False

    def of(self, to_w: Array) -> VarianceRatio:
        """In coordinates x, where w = to_w @ x."""
        return VarianceRatio(self.explained @ to_w, self.total @ to_w)

    @cached_property
    def _squares(self) -> tuple[Array, Array]:
        return self.explained.T @ self.explained, self.total.T @ self.total

    def matrix(self, eps: float) -> Array:
        """Q = N'N - eps D'D. The ratio is within eps where w'Qw <= 0."""
        explained, total = self._squares
        return explained - eps * total

    @cached_property
    def _shared_axes(self) -> tuple[Array | None, Array, Array]:
        """The eigenvectors that the two squares share, or None if both are diagonal, and the eigenvalues of each."""
        middle = self.matrix(0.5)
        if np.count_nonzero(middle) == np.count_nonzero(np.diag(middle)):
            return None, np.diag(self._squares[0]), np.diag(self._squares[1])
        axes = np.linalg.eigh(middle)[1]
        return axes, ((self.explained @ axes) ** 2).sum(axis=0), ((self.total @ axes) ** 2).sum(axis=0)

    def eigen(self, eps: float) -> tuple[Array, Array | None]:
        """Q's eigenvalues and its eigenvectors, which are None if it is diagonal."""
        if not self.commutes:
            return np.linalg.eigh(self.matrix(eps))
        axes, explained, total = self._shared_axes
        return explained - eps * total, axes

    @cached_property
    def forbidden(self) -> Array:
        """Orthonormal rows that span the directions in which anything is explained."""
        _, singular, rows = np.linalg.svd(self.explained, full_matrices=False)
        return rows[singular > 1e-11 * np.linalg.norm(self.total, axis=0).max(initial=0.0)]

    def least(self) -> float:
        """Over every w for which the ratio is defined. It is the smallest eigenvalue of N'N against D'D."""
        _, lengths, axes = np.linalg.svd(self.total, full_matrices=False)
        varying = lengths > 1e-9 * lengths.max(initial=0.0)
        explained = self.explained @ (axes[varying].T / lengths[varying])
        return float(np.linalg.eigvalsh(explained.T @ explained).clip(0, 1).min(initial=1.0))


@dataclass(frozen=True, eq=False)
class Quadratic:
    """|Nw|² <= eps (|Dw|² + constant). It is convex if D has no rows or eps is 0."""

    ratio: VarianceRatio
    eps: float
    constant: float = 0.0

    def __len__(self) -> int:
        return 1

    def of(self, to_w: Array) -> Quadratic:
        """In coordinates x, where w = to_w @ x."""
        return replace(self, ratio=self.ratio.of(to_w))

    @property
    def is_convex(self) -> bool:
        return not self.eps or not len(self.ratio.total)

    @cached_property
    def matrix(self) -> Array:
        """Q."""
        return self.ratio.matrix(self.eps)

    def numerator(self, w: Array) -> float:
        explained = self.ratio.explained @ w
        return float(explained @ explained)

    def denominator(self, w: Array) -> float:
        total = self.ratio.total @ w
        return float(total @ total) + self.constant

    def excess(self, w: Array) -> float:
        """Positive where w breaks the restriction."""
        return self.numerator(w) - self.eps * self.denominator(w)

    def tangent(self, w: Array) -> Linear:
        """The first-order approximation at w, of half the restriction."""
        explained = self.ratio.explained
        total = self.ratio.total
        normal = explained.T @ (explained @ w) - self.eps * total.T @ (total @ w)
        return Linear(-normal[None], np.array([self.excess(w) / 2 - normal @ w]))


Restriction = Linear | Quadratic


@dataclass(frozen=True, eq=False)
class Optimum:
    """`multipliers` has one for each row of the restrictions, in half the loss's gradient. Infinite at an eps of 0."""

    w: Array
    multipliers: Array
    certificate: Certificate

    def prices(self, restrictions: Sequence[Restriction]) -> Array:
        """How fast the loss rises as each floor rises, or each eps falls."""
        rates: list[float] = []
        for restriction in restrictions:
            if isinstance(restriction, Linear):
                rates += [2.0] * len(restriction)
            else:
                rates.append(restriction.denominator(self.w))
        return self.multipliers * np.where(np.isinf(self.multipliers), 1.0, rates)


def for_each_row(values: Sequence[object], restrictions: Sequence[Restriction]) -> Array:
    """A value for each restriction, repeated for each of its rows."""
    return np.repeat(np.array(values), [len(restriction) for restriction in restrictions])


def stacked(restrictions: Sequence[Linear], size: int) -> Linear:
    """Several on a w of this size, as one."""
    matrix = np.vstack([np.empty((0, size)), *(restriction.matrix for restriction in restrictions)])
    floor = np.concatenate([np.empty(0), *(restriction.floor for restriction in restrictions)])
    return Linear(matrix, floor)


def nearest_point(q: Array, linear: Linear) -> tuple[Array, Array] | None:
    """The w nearest to q that meets `linear`, and multipliers λ with w = q + matrix'λ. None if no w does.

    This is Lawson and Hanson's reduction of the least-distance problem to non-negative least squares.
    """
    lengths = np.linalg.norm(linear.matrix, axis=1)
    lengths[lengths == 0] = 1.0
    normals = linear.matrix / lengths[:, None]
    shortfalls = (linear.floor - linear.matrix @ q) / lengths
    worst = shortfalls.max(initial=0.0)
    if worst <= 0:
        return q, np.zeros(len(shortfalls))

    # A row that is met by a million times the worst shortfall cannot come to bind, and would only cost digits.
    system = np.vstack([normals.T, np.maximum(shortfalls / worst, -1e6)])
    try:
        weights = scipy.optimize.nnls(system, np.r_[0 * q, 1.0], maxiter=20 * len(shortfalls) + 50)[0]
    except (RuntimeError, np.linalg.LinAlgError):
        return None
    residual = 1 - system[-1] @ weights
    if residual < 1e-11:
        return None
    weights *= worst / residual
    return q + weights @ normals, weights / lengths
