"""The one problem that every regression here is: minimise w'Pw - 2q'w subject to w'Qw <= 0."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairstats.core.arrays import Array, invert_triangle

# A prediction with less than this share of the response's variance is constant but for rounding.
NEGLIGIBLE = 1e-24


@dataclass(frozen=True, eq=False)
class Diagonal:
    """Minimise z'z - 2g'z subject to sum(values z²) <= 0. Then w = axes z, or z itself without axes."""

    values: Array
    g: Array
    axes: Array | None


@dataclass(frozen=True, eq=False)
class Problem:
    """The problem in coordinates where P = I, with Q = N'N - eps D'D and CoD = |Nw|² / |Dw|².

    Attributes
    ----------
    q : (k,) the unconstrained optimum
    unfair : (r, k) N
    total : (m, k) D
    scale : the variance against which a prediction counts as constant
    commutes : whether N'N and D'D share eigenvectors, so that one decomposition serves every eps
    """

    q: Array
    unfair: Array
    total: Array
    scale: float
    commutes: bool

    def cod(self, w: Array) -> float:
        explained, whole = self.unfair @ w, self.total @ w
        variance = float(whole @ whole)
        return min(float(explained @ explained) / variance, 1.0) if variance > NEGLIGIBLE * self.scale else 0.0

    @cached_property
    def plain_cod(self) -> float:
        return self.cod(self.q)

    @cached_property
    def _squares(self) -> tuple[Array, Array]:
        return self.unfair.T @ self.unfair, self.total.T @ self.total

    def constraint(self, eps: float) -> Array:
        """Q."""
        return self._squares[0] - eps * self._squares[1]

    @cached_property
    def _shared(self) -> tuple[Array | None, Array, Array, Array]:
        middle = self.constraint(0.5)
        if np.count_nonzero(middle) == np.count_nonzero(np.diag(middle)):
            return None, np.diag(self._squares[0]), np.diag(self._squares[1]), self.q
        axes = np.linalg.eigh(middle)[1]
        return axes, ((self.unfair @ axes) ** 2).sum(axis=0), ((self.total @ axes) ** 2).sum(axis=0), self.q @ axes

    def diagonal(self, eps: float) -> Diagonal:
        if self.commutes:
            shared_axes, unfair, total, g = self._shared
            return Diagonal(unfair - eps * total, g, shared_axes)
        values, axes = np.linalg.eigh(self.constraint(eps))
        return Diagonal(values, self.q @ axes, axes)

    @cached_property
    def forbidden(self) -> Array:
        """Orthonormal rows that span the directions in which a prediction covaries with S."""
        _, singular, rows = np.linalg.svd(self.unfair, full_matrices=False)
        return rows[singular > 1e-11 * np.linalg.norm(self.total, axis=0).max(initial=0.0)]

    def with_objective(self, curvature: Array, linear: Array) -> tuple[Problem, Array]:
        """The same constraint under another P and q, and the matrix that takes its solutions back to w."""
        back = invert_triangle(np.linalg.cholesky(curvature).T)
        return Problem(linear @ back, self.unfair @ back, self.total @ back, 1.0, False), back


@dataclass(frozen=True, eq=False)
class Geometry:
    """A regression's columns as vectors: column j of `root` stands for column j of [S, X, y].

    Inner products of the vectors are covariances of the columns, and only orthogonal operations are applied
    to them, so ill-conditioned designs lose no more digits than they do under QR.

    Attributes
    ----------
    fitted : (m, k) a prediction, as such a vector, is `fitted @ w`
    penalty : (k, k) the ridge term is |penalty w|²
    to_params : (columns, k) w as coefficients on S and X
    to_decorrelated : (columns, k) w as coefficients on S and U
    first_stage : (S columns, X columns) B, so that U = X - SB
    to_unfair : (columns + 1, r) rows of [S, X, y] to an orthonormal basis of what the bound measures
    strength : (columns,) ridge / n where the penalty is on a standardised column, else 0
    """

    root: Array
    n_sensitive: int
    blind: bool
    odds: bool
    problem: Problem
    fitted: Array
    penalty: Array
    to_params: Array
    to_decorrelated: Array
    first_stage: Array
    to_unfair: Array
    strength: Array


def build(root: Array, n_sensitive: int, *, blind: bool, odds: bool, ridge: float, standardised: Array) -> Geometry:
    """Set up the problem from a triangular root of the covariance of [S, X, y]. `ridge` is already divided by n."""
    s, side = n_sensitive, len(root) - 1
    response = root[:, -1]
    sensitive_inverse = invert_triangle(root[:s, :s])
    first_stage = sensitive_inverse @ root[:s, s:-1]
    used = slice(s if blind else 0, side)
    columns = root[:, used].copy()
    if not blind:
        columns[:s, s:] = 0.0
    k = columns.shape[1]
    shrink = np.zeros(k)
    if ridge:
        shrink = np.sqrt(ridge) * np.where(standardised[used], np.linalg.norm(columns, axis=0), 1.0)
        orthonormal, upper = np.linalg.qr(np.vstack([columns, np.diag(shrink)]))
        fitted = orthonormal[: side + 1]
    elif blind:
        fitted, upper = np.linalg.qr(columns)
    else:
        fitted, upper = np.eye(side + 1, k), columns[:-1]
    inverse = invert_triangle(upper)
    to_params = np.zeros((side, k))
    to_params[used] = inverse
    to_decorrelated = to_params.copy()
    if blind:
        to_decorrelated[:s] = first_stage @ inverse
    else:
        to_params[:s] -= first_stage @ inverse[s:]

    variance = float(response @ response)
    to_unfair = np.vstack([sensitive_inverse, np.zeros((side + 1 - s, s))])
    total, unfair = fitted, fitted[:s]
    if odds:
        total = fitted - np.outer(response, response @ fitted / variance)
        to_unfair[-1] = -response[:s] / variance
        left, singular, right = np.linalg.svd(np.eye(side + 1, s) + np.outer(response, to_unfair[-1]), False)
        varies = singular > 1e-9  # not so when S determines y
        unfair, to_unfair = left[:, varies].T @ total, to_unfair @ right[varies].T / singular[varies]
    problem = Problem(response @ fitted, unfair, total, variance, commutes=not odds and not (blind and ridge))
    return Geometry(
        root, s, blind, odds, problem, fitted, shrink[:, None] * inverse,
        to_params, to_decorrelated, first_stage, to_unfair, ridge * standardised,
    )  # fmt: skip
