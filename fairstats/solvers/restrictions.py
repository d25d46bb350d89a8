"""Restrictions on coefficients w, in the two forms that the solver for several bounds takes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from fairstats.core.arrays import Array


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
class Quadratic:
    """|Nw|² <= eps (|Dw|² + constant), with N `explained` and D `total`. It is convex if D has no rows or eps is 0."""

    explained: Array
    total: Array
    eps: float
    constant: float = 0.0

    def __len__(self) -> int:
        return 1

    def of(self, to_w: Array) -> Quadratic:
        return replace(self, explained=self.explained @ to_w, total=self.total @ to_w)

    @cached_property
    def matrix(self) -> Array:
        """Q."""
        return self.explained.T @ self.explained - self.eps * self.total.T @ self.total

    def whole(self, w: Array) -> float:
        return float(np.sum((self.total @ w) ** 2)) + self.constant

    def excess(self, w: Array) -> float:
        return float(np.sum((self.explained @ w) ** 2)) - self.eps * self.whole(w)

    def tangent(self, w: Array) -> Linear:
        """The first-order approximation at w, of half the restriction."""
        normal = self.explained.T @ (self.explained @ w) - self.eps * self.total.T @ (self.total @ w)
        return Linear(-normal[None], np.array([self.excess(w) / 2 - normal @ w]))


Restriction = Linear | Quadratic


def stacked(parts: list[Linear], size: int) -> Linear:
    return Linear(
        np.vstack([np.empty((0, size)), *(part.matrix for part in parts)]),
        np.concatenate([np.empty(0), *(part.floor for part in parts)]),
    )


def nearest_point(q: Array, linear: Linear) -> tuple[Array, Array] | None:
    """The w nearest to q that meets `linear`, and multipliers λ with w = q + matrix'λ. None if no w does.

    This is Lawson and Hanson's reduction of the least-distance problem to non-negative least squares.
    """
    lengths = np.linalg.norm(linear.matrix, axis=1)
    lengths[lengths == 0] = 1.0
    rows, short = linear.matrix / lengths[:, None], (linear.floor - linear.matrix @ q) / lengths
    if (unit := short.max(initial=0.0)) <= 0:
        return q, np.zeros(len(short))
    # A row that is met by a million times the worst shortfall cannot come to bind, and would only cost digits.
    system = np.vstack([rows.T, np.maximum(short / unit, -1e6)])
    try:
        weights = scipy.optimize.nnls(system, np.r_[0 * q, 1.0], maxiter=20 * len(short) + 50)[0]
    except (RuntimeError, np.linalg.LinAlgError):
        return None
    if (left := 1 - system[-1] @ weights) < 1e-11:
        return None
    weights *= unit / left
    return q + weights @ rows, weights / lengths
