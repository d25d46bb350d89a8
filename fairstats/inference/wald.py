"""Wald's test of several linear hypotheses together."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.errors import InputError


@dataclass(frozen=True)
class Wald:
    """The `statistic` is NaN if there is no test. `df` are those of the covariance, and may be infinite."""

    statistic: float
    constraints: int
    df: float

    @classmethod
    def of(cls, matrix: Array, constants: Array, params: Array, covariance: Array, df: Array) -> Wald:
        """For matrix @ params = constants. The coefficients' `df` are pooled by their harmonic mean."""
        involved = matrix.any(axis=0)
        matrix, constants = _independent(matrix[:, involved], constants)
        effect = matrix @ params[involved] - constants
        variance = matrix @ covariance[np.ix_(involved, involved)] @ matrix.T
        pooled_df = np.inf if np.isinf(df[involved]).all() else float(1 / np.mean(1 / df[involved]))
        return cls(_mahalanobis(effect, variance), len(matrix), pooled_df)

    def as_f(self, classical: bool, most: float) -> tuple[float, float]:
        """The denominator's degrees of freedom, at the `most`, and the p-value.

        A robust covariance with few degrees of freedom errs in every direction, so it gives Hotelling's T², and not F.
        """
        df = min(self.df, most)
        denominator = df if classical or np.isinf(self.df) else df - self.constraints + 1
        if not denominator > 0:
            return denominator, np.nan
        f = self.statistic / self.constraints * denominator / df
        return denominator, float(scipy.special.fdtrc(self.constraints, denominator, f))


def _independent(matrix: Array, constants: Array) -> tuple[Array, Array]:
    """The hypotheses, without those that follow from the others."""
    sizes = np.abs(matrix).max(axis=1, initial=1e-300)
    triangle, order = scipy.linalg.qr(matrix.T / sizes, mode="r", pivoting=True)
    kept = order[: np.sum(np.abs(np.diag(triangle)) > 1e-12)]
    implied = matrix @ np.linalg.lstsq(matrix[kept], constants[kept], rcond=None)[0] if len(kept) else np.nan
    if not np.allclose(implied, constants, 1e-9, 1e-9 * np.abs(constants).max()):
        raise InputError("The hypotheses contradict each other, or involve no coefficient.")
    return matrix[kept], constants[kept]


def _mahalanobis(effect: Array, variance: Array) -> float:
    """The squared distance of the effect from 0. NaN unless the variance is positive definite."""
    if not (np.diag(variance) > 0).all():
        return np.nan
    sd = np.sqrt(np.diag(variance))
    values, axes = np.linalg.eigh(variance / np.outer(sd, sd))
    return float(np.sum((effect / sd @ axes) ** 2 / values)) if values[0] > 1e-12 else np.nan
