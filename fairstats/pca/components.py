"""Kose and Shen's fair PCA from second moments, and its blind form."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy.linalg

from fairstats.core.arrays import Array, whitener
from fairstats.core.kernels import FEATURE_SHARE
from fairstats.core.moments import MAX_INFLATION, cod
from fairstats.errors import InputError, advice, just_above

# The search for a weight first tries e to these powers.
POWERS = (0.0, 3.0, 8.0, 16.0, 24.0)


def leading(matrix: Array, d: int) -> tuple[Array, Array]:
    """The d largest eigenvalues, falling, and their vectors."""
    side = len(matrix)
    if side < 1200 or 4 * d > side:  # below that, waking scipy's own BLAS threads costs more than its subset saves
        values, vectors = np.linalg.eigh(matrix)
    else:
        values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(side - d, side - 1), check_finite=False)
    return values[::-1][:d], vectors[:, ::-1][:, :d]


def row_space(centred: Array) -> tuple[Array, Array]:
    """An orthonormal basis (columns, r) that spans a few centred rows, and their coordinates (rows, r) on it."""
    with np.errstate(over="ignore", invalid="ignore"):
        products = centred @ centred.T
    if np.isfinite(products).all():
        values, vectors = np.linalg.eigh(products)  # centring makes the first one zero
        if values[1] * MAX_INFLATION > values[-1] > 1e-200:
            lengths = np.sqrt(values[1:])
            return centred.T @ (vectors[:, 1:] / lengths), vectors[:, 1:] * lengths
    basis, upper = np.linalg.qr(centred.T)
    return basis, upper.T


def signs(loadings: Array) -> Array:
    """The signs that make each component's largest loading positive; the first of them, if several tie."""
    sizes = np.abs(loadings)
    first = (sizes >= sizes.max(axis=0) * (1 - 1e-7)).argmax(axis=0)
    return np.sign(loadings[first, np.arange(loadings.shape[1])])


@dataclass(frozen=True, eq=False)
class Components:
    """scores = X loadings - S adjustment, and what the scores are like.

    Attributes
    ----------
    variance, explained : (d,) each score's variance, and the part of it that S explains
    covariance : (S columns, d) of S with the scores
    """

    loadings: Array
    adjustment: Array
    variance: Array
    explained: Array
    covariance: Array

    @property
    def cod(self) -> float:
        return cod(self.explained.sum(), self.variance.sum())


@dataclass(frozen=True, eq=False)
class Covariances:
    """The covariances of [S, X] over `count` rows. `white` maps S to uncorrelated columns of unit variance."""

    count: int
    sensitive_mean: Array
    sensitive: Array
    cross: Array
    columns: Array
    white: Array

    @classmethod
    def of(cls, count: int, mean: Array, covariance: Array, n_linear: int, n_sensitive: int) -> Covariances:
        """S columns after the first `n_linear` are kernel features, whose faintest directions are left out."""
        s = n_sensitive
        sensitive, white = covariance[:s, :s], whitener(covariance[:n_linear, :n_linear])
        white = np.vstack([white, np.zeros((s - n_linear, white.shape[1]))])
        if s > n_linear:
            residual = (np.eye(s) - white @ white.T @ sensitive)[:, n_linear:]
            values, vectors = np.linalg.eigh(residual.T @ sensitive @ residual)
            kept = values > FEATURE_SHARE * np.trace(sensitive[n_linear:, n_linear:])
            white = np.hstack([white, residual @ vectors[:, kept] / np.sqrt(values[kept])])
        return cls(count, mean[:s], sensitive, covariance[:s, s:], covariance[s:, s:], white)

    def top(self, matrix: Array, d: int, what: str = "The data") -> Array:
        """The leading vectors of a matrix on the scale of `columns`, which must have rank d at least."""
        values, vectors = leading(matrix, d)
        largest = max(values.max(initial=0.0), np.diag(self.columns).max(initial=0.0))
        floor = max(len(matrix), 20) * np.finfo(float).eps * largest
        if len(values) < d or values[-1] <= floor:
            rank = int((np.linalg.eigvalsh(matrix) > floor).sum())
            variances = np.diag(self.columns)
            uneven = ((variances > 0) & (variances < 1e4 * floor)).any()
            hint = advice(" Its columns differ hugely in scale: try {}.", scale=True) if uneven else ""
            raise InputError(f"{what} has rank {rank}, ", advice("so {} is too large.", d=d), hint)
        return vectors

    def describe(self, loadings: Array, adjustment: Array | None = None) -> Components:
        adjustment = np.zeros((len(self.cross), loadings.shape[1])) if adjustment is None else adjustment
        before = self.cross @ loadings
        after = before - self.sensitive @ adjustment
        residual = (loadings * (self.columns @ loadings)).sum(axis=0) - ((self.white.T @ before) ** 2).sum(axis=0)
        explained = ((self.white.T @ after) ** 2).sum(axis=0)
        return Components(loadings, adjustment, np.maximum(residual, 0) + explained, explained, after)

    def decorrelated(self, d: int, beta: float, raw: bool) -> Components:
        """Algorithm 1, with B = (S'S + I / beta)⁻¹ S'X in place of the paper's n x n matrix C."""
        if beta == 0:
            return self.describe(self.top(self.columns, d))
        axes, sizes = self.white, np.ones(self.white.shape[1])
        if raw:
            sizes, axes = np.linalg.eigh(self.sensitive + np.outer(self.sensitive_mean, self.sensitive_mean))
            axes, sizes = axes[:, sizes > 1e-15 * sizes[-1]], sizes[sizes > 1e-15 * sizes[-1]]
        slopes = (axes / (sizes + 1 / (beta * self.count))) @ (axes.T @ self.cross)
        what = "With the sensitive attributes removed, the data" if np.isinf(beta) else "The data"
        loadings = self.top(self.columns - self.cross.T @ slopes, d, what)
        return self.describe(loadings, slopes @ loadings)

    def blind(self, d: int, weight: float) -> Components:
        """Project X itself, trading variance against `weight` times the variance that S explains.

        At infinity the loadings lie in the null space of S'X (Kleindessner, Donini, Russell and Zafar, 2023).
        """
        leak = self.white.T @ self.cross
        if np.isfinite(weight):
            self.top(self.columns, d)
            return self.describe(leading(self.columns - weight * leak.T @ leak, d)[1])
        _, singular, rows = np.linalg.svd(leak, full_matrices=False)
        rows = rows[singular > 1e-13 * np.sqrt(np.trace(self.columns))]
        half = self.columns - (self.columns @ rows.T) @ rows
        what = "The part of the data that is uncorrelated with the sensitive attributes"
        try:
            loadings = self.top(half - rows.T @ (rows @ half), d, what)
        except InputError as error:
            least = self.blind(d, np.exp(POWERS[-1])).cod  # it raises if no eps would help
            remedy = advice(
                " Ask for fewer components, or allow some correlation with {} or more.", eps=just_above(least)
            )
            raise InputError(*error.args, remedy) from None
        return self.describe(loadings - rows.T @ (rows @ loadings))


def smallest_weight(fit: Callable[[float], Components], eps: float, unit: float) -> tuple[float, Components]:
    """The smallest weight, from 0 to infinity, at which the CoD is within eps. `unit` is where it starts to bite."""
    from scipy.optimize import brentq

    fit = cache(fit)
    if fit(0.0).cod <= eps:
        return 0.0, fit(0.0)

    def excess(power: float) -> float:
        return float(np.sqrt(fit(unit * np.exp(power)).cod) - np.sqrt(eps))

    upper = next((power for power in POWERS if eps and excess(power) <= 0), None)
    if upper is None:
        if fit(np.inf).cod > eps + 1e-14:
            raise InputError(
                advice("No beta reaches {}: with {} ", eps=eps, coding="raw"),
                f"the CoD stays at {fit(np.inf).cod:.4g} even at infinity. Use the default coding.",
            )
        return np.inf, fit(np.inf)
    power, step = (brentq(excess, -40.0, upper, xtol=1e-11) if excess(-40.0) > 0 else -40.0), 1e-11
    while excess(power) > 0:  # the root finder may stop on either side
        power, step = min(power + step, upper), step * 4
    return float(unit * np.exp(power)), fit(unit * np.exp(power))
