"""Least squares in canonical form: in coordinates w where the penalised squared error is |w - q|² plus a constant."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array, invert_triangle
from fairstats.core.determination import Decomposition
from fairstats.solvers.quadratic import Problem


@dataclass(frozen=True, eq=False, kw_only=True)
class CanonicalForm:
    """Column j of `root` is a vector that stands for column j of [S, X, y].

    Inner products of the vectors are covariances of the columns, and only orthogonal operations are applied
    to them, so ill-conditioned designs lose no more digits than they do under QR.

    Attributes
    ----------
    fitted : (m, k) a prediction, as such a vector, is `fitted @ w`
    penalty : (k, k) the ridge term is |penalty w|²
    to_params : (columns, k) w as coefficients on S and X
    to_decorrelated : (columns, k) w as coefficients on S and U
    first_stage : (S columns, X columns) B, so that U = X - SB
    strength : (columns,) ridge / n where the penalty is on a standardised column, else 0
    """

    root: Array
    blind: bool
    fitted: Array
    penalty: Array
    to_params: Array
    to_decorrelated: Array
    first_stage: Array
    strength: Array

    @classmethod
    def of(cls, root: Array, n_sensitive: int, blind: bool, ridge: float, standardised: Array) -> CanonicalForm:
        """From a triangular root of the covariance of [S, X, y]. `ridge` is already divided by n."""
        s, side = n_sensitive, len(root) - 1
        first_stage = invert_triangle(root[:s, :s]) @ root[:s, s:-1]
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
        return cls(
            root=root, blind=blind, fitted=fitted, penalty=shrink[:, None] * inverse, to_params=to_params,
            to_decorrelated=to_decorrelated, first_stage=first_stage, strength=ridge * standardised,
        )  # fmt: skip

    def vectors(self, root: Array) -> Array:
        """Like `fitted`, but for a root of the same columns on other rows."""
        return self.fitted if root is self.root else root[:, :-1] @ self.to_params

    def problem(self, decomposition: Decomposition, root: Array) -> Problem:
        """Under a bound on the CoD that `decomposition` gives. `root` is of the rows that the bound covers."""
        response = self.root[:, -1]
        commutes = root is self.root and not decomposition.given.size and not (self.blind and self.penalty.any())
        explained, total = decomposition.split(self.vectors(root))
        return Problem(response @ self.fitted, explained, total, float(response @ response), commutes)
