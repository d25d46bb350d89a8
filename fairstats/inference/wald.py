"""Wald's test of several linear hypotheses together."""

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
    def of(cls, matrix: Array, constants: Array, params: Array, covariance: Array, df: Array) -> "Wald":
        """For matrix @ params = constants. The coefficients' `df` are pooled by their harmonic mean."""
        used = matrix.any(axis=0)
        matrix, sizes = matrix[:, used], np.abs(matrix).max(axis=1, initial=1e-300)
        triangle, order = scipy.linalg.qr(matrix.T / sizes, mode="r", pivoting=True)
        kept = order[: np.sum(np.abs(np.diag(triangle)) > 1e-12)]
        implied = matrix @ np.linalg.lstsq(matrix[kept], constants[kept], rcond=None)[0] if len(kept) else np.nan
        if not np.allclose(implied, constants, 1e-9, 1e-9 * np.abs(constants).max()):
            raise InputError("The hypotheses contradict each other, or involve no coefficient.")
        matrix, covariance = matrix[kept], covariance[np.ix_(used, used)]
        effect, variance = matrix @ params[used] - constants[kept], matrix @ covariance @ matrix.T
        pooled = np.inf if np.isinf(df[used]).all() else float(1 / np.mean(1 / df[used]))
        if not (np.diag(variance) > 0).all():
            return cls(np.nan, len(kept), pooled)
        sd = np.sqrt(np.diag(variance))
        values, axes = np.linalg.eigh(variance / np.outer(sd, sd))
        return cls(
            float(np.sum((effect / sd @ axes) ** 2 / values)) if values[0] > 1e-12 else np.nan, len(kept), pooled
        )

    def as_f(self, classical: bool, most: float) -> tuple[float, float]:
        """The denominator's degrees of freedom, at the `most`, and the p-value.

        A robust covariance with few degrees of freedom errs in every direction, so it gives Hotelling's T², and not F.
        """
        count, df = self.constraints, min(self.df, most)
        below = df if classical or np.isinf(self.df) else df - count + 1
        return below, float(
            scipy.special.fdtrc(count, below, self.statistic / count * below / df)
        ) if below > 0 else np.nan
