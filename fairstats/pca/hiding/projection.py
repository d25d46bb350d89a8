"""The penalised projection: orthonormal loadings V that keep variance, and whose scores XV look alike in all groups.

It maximises tr(V'CV) / (its plain maximum) - weight * MMD². The maximum mean discrepancy is the distance between a
group's mean random Fourier features of the scores and the others', and is 0 only if their distributions agree. With
V = A(A'A)^(-1/2), any matrix A will do, so L-BFGS needs no constraint.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from fairstats.core.arrays import Array

FREQUENCIES = 200  # each gives a cosine and a sine
# The bandwidths run from the first to the second of these multiples of the scores' typical length.
BANDWIDTHS = (0.125, 1.0)
STEPS = 50
# A group of this many rows counts for half as much as a large one, since its mean is partly noise.
HALF_WEIGHT_ROWS = 200


def group_contrasts(codes: Sequence[Array], weights: Array) -> Array:
    """(contrasts, rows): each takes a group's mean less that of the attribute's other groups. NaN is no group."""
    contrasts = []
    for column in codes:
        known = ~np.isnan(column)
        groups = np.unique(column[known])
        for group in groups[1:] if len(groups) == 2 else groups:
            members = weights * (column == group)
            others = weights * (known & (column != group))
            size = min(np.count_nonzero(members), np.count_nonzero(others))
            reliability = size / (size + HALF_WEIGHT_ROWS)
            contrasts.append(np.sqrt(reliability) * (members / members.sum() - others / others.sum()))
    return np.array(contrasts)


@dataclass(frozen=True, eq=False)
class PenalisedProjection:
    """`columns` are some centred rows of X, and `covariance` is that of all rows. Its `plain_variance` is the most."""

    columns: Array
    contrasts: Array
    covariance: Array
    plain_variance: float
    frequencies: Array

    @classmethod
    def of(cls, columns: Array, contrasts: Array, covariance: Array, d: int, seed: int) -> PenalisedProjection:
        plain_variance = float(np.linalg.eigvalsh(covariance)[-d:].sum())
        bandwidths = np.sqrt(plain_variance) * np.geomspace(*BANDWIDTHS, FREQUENCIES)
        frequencies = np.random.default_rng(seed).normal(size=(d, FREQUENCIES)) / bandwidths
        # Single precision is ample for a penalty, and its sines are many times quicker.
        return cls(columns.astype(np.float32), contrasts.astype(np.float32), covariance, plain_variance, frequencies)

    def uncorrelated_start(self) -> Array:
        """PCA in the directions along which the groups' means agree on these rows, as far as there are enough."""
        gaps = (self.contrasts @ self.columns).astype(float)
        _, vectors = np.linalg.eigh(self.covariance - 1e4 * gaps.T @ gaps)
        return vectors[:, -len(self.frequencies) :]

    def solve(self, weight: float, start: Array) -> Array:
        """Loadings whose scores are uncorrelated with each other, the largest first."""

        def objective(flat: Array) -> tuple[float, Array]:
            value, gradient = self._loss(flat.reshape(start.shape), weight)
            return value, gradient.ravel()

        result = scipy.optimize.minimize(
            objective, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": STEPS}
        )
        basis, _ = np.linalg.qr(result.x.reshape(start.shape))
        _, axes = np.linalg.eigh(basis.T @ self.covariance @ basis)
        rotated = basis @ axes[:, ::-1]
        return np.asarray(rotated)

    def _loss(self, matrix: Array, weight: float) -> tuple[float, Array]:
        """With its gradient in A."""
        left, singular, right = np.linalg.svd(matrix, full_matrices=False)
        loadings = left @ right
        spread = self.covariance @ loadings / self.plain_variance
        discrepancy, slope = self._discrepancy(loadings)
        value = weight * discrepancy - np.sum(loadings * spread)
        in_loadings = weight * slope - 2 * spread

        # The derivative of the polar factor: a turn within its span, and a tilt out of it.
        within = left.T @ in_loadings @ right.T
        turn = (within - within.T) / np.add.outer(singular, singular)
        tilt = (in_loadings @ right.T - left @ within) / singular
        return float(value), (left @ turn + tilt) @ right

    def _discrepancy(self, loadings: Array) -> tuple[float, Array]:
        """The sum of the contrasts' squared MMDs, and its gradient in V."""
        frequencies = self.frequencies.astype(np.float32)
        phases = self.columns @ loadings.astype(np.float32) @ frequencies
        cosines = np.cos(phases)
        sines = np.sin(phases)
        cosine_gaps = self.contrasts @ cosines
        sine_gaps = self.contrasts @ sines
        value = np.sum(cosine_gaps**2 + sine_gaps**2, dtype=float) / FREQUENCIES

        in_phases = cosines * (self.contrasts.T @ sine_gaps) - sines * (self.contrasts.T @ cosine_gaps)
        gradient = self.columns.T @ (in_phases @ frequencies.T)
        return float(value), gradient.astype(float) * (2 / FREQUENCIES)
