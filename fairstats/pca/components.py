"""Kose and Shen's fair PCA from second moments, and its blind form."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import scipy.linalg

from fairstats.core.arrays import RESIDUAL_SHARE, ROUNDING_SHARE, SINGLE_EPS, Array, whitener
from fairstats.core.kernels import FEATURE_SHARE
from fairstats.core.moments import MAX_INFLATION, cod
from fairstats.core.threads import one_blas_thread
from fairstats.errors import InputError, advice, just_above

# The search for a weight first tries e to these powers.
POWERS = (0.0, 3.0, 8.0, 16.0, 24.0)
# It goes no lower than e to this one.
LEAST_POWER = -40.0


def leading(matrix: Array, d: int) -> tuple[Array, Array]:
    """The d largest eigenvalues, falling, and their vectors."""
    side = len(matrix)
    if side < 100 or 4 * d > side:
        values, vectors = np.linalg.eigh(matrix)
    else:
        # scipy has a BLAS of its own. For a small matrix, waking its threads beside numpy's costs more than they save.
        with one_blas_thread() if side < 1200 else nullcontext():
            values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(side - d, side - 1), check_finite=False)
    return values[::-1][:d], vectors[:, ::-1][:, :d]


def row_space(centred: Array) -> tuple[Array, Array]:
    """An orthonormal basis (columns, r) that spans a few centred rows, and their coordinates (rows, r) on it.

    The eigenvectors of the rows' inner products give it quickly. If those are ill-conditioned, QR keeps the digits.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        products = centred @ centred.T
    if np.isfinite(products).all():
        values, vectors = np.linalg.eigh(products)  # centring makes the first one zero
        if values[1] * MAX_INFLATION > values[-1] > 1e-200:
            lengths = np.sqrt(values[1:])
            return centred.T @ (vectors[:, 1:] / lengths), vectors[:, 1:] * lengths
    basis, upper = np.linalg.qr(centred.T)
    return basis, upper.T


def conventional_signs(loadings: Array) -> Array:
    """The signs that make each component's largest loading positive; the first of them, if several tie."""
    sizes = np.abs(loadings)
    is_largest = sizes >= sizes.max(axis=0) * (1 - 1e-7)
    first_largest = is_largest.argmax(axis=0)
    return np.sign(loadings[first_largest, np.arange(loadings.shape[1])])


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
class Rounding:
    """The errors that single precision left in [S, X], whose columns have these root mean squares, their `sizes`.

    `measure` gives a root of the errors' covariance. That takes a pass, so it waits until they could matter.
    """

    sizes: Array
    measure: Callable[[], Array]

    def accounts_for(self, directions: Array, variances: Array | float) -> Array:
        """Which combinations of the first columns, with these variances, are mostly rounding."""
        width = len(directions)
        allowed = ROUNDING_SHARE * np.sqrt(np.maximum(variances, 0))
        at_most = 1e3 * SINGLE_EPS * np.linalg.norm(self.sizes[:width, None] * directions, axis=0)
        if (at_most <= allowed).all():
            return np.zeros(directions.shape[1], dtype=bool)
        return np.asarray(np.linalg.norm(self.measure()[:, :width] @ directions, axis=0) > allowed)


@dataclass(frozen=True, eq=False)
class Covariances:
    """The covariances of the sensitive columns S and the columns X, over `count` rows.

    Attributes
    ----------
    sensitive, cross, columns : of S with S, of S with X, and of X with X
    whitening : maps S to uncorrelated columns of unit variance
    legitimate : the covariances of any whitened legitimate factors with [S, X]. `sensitive` and `cross` are then
        those of what the factors leave of S
    rounding : None if X is kernel features, or coordinates on the span of a few rows
    """

    count: int
    sensitive_mean: Array
    sensitive: Array
    cross: Array
    columns: Array
    whitening: Array
    rounding: Rounding | None
    legitimate: Array | None = None

    @classmethod
    def of(
        cls, count: int, mean: Array, covariance: Array, n_linear: int, n_sensitive: int, rounding: Rounding | None
    ) -> Covariances:
        """From the mean and the covariance of [S, X]. S columns after the first `n_linear` are kernel features."""
        sensitive = covariance[:n_sensitive, :n_sensitive]
        whitening = _whitening(sensitive, n_linear)
        if rounding:
            whitening = whitening[:, ~rounding.accounts_for(whitening, 1.0)]
        return cls(
            count=count,
            sensitive_mean=mean[:n_sensitive],
            sensitive=sensitive,
            cross=covariance[:n_sensitive, n_sensitive:],
            columns=covariance[n_sensitive:, n_sensitive:],
            whitening=whitening,
            rounding=rounding,
        )

    def beyond(self, legitimate: Array) -> Covariances:
        """With S less what some legitimate factors explain of it. Directions that they determine are dropped."""
        on_sensitive, on_columns = np.hsplit(legitimate, [len(self.sensitive)])
        sensitive = self.sensitive - on_sensitive.T @ on_sensitive
        shares_left, directions = np.linalg.eigh(self.whitening.T @ sensitive @ self.whitening)
        is_left = shares_left > RESIDUAL_SHARE
        if not is_left.any():
            raise InputError(
                "The legitimate factors determine the sensitive attributes, so their effects cannot be told apart, and "
                "there is nothing to remove."
            )
        whitening = self.whitening @ directions[:, is_left] / np.sqrt(shares_left[is_left])
        cross = self.cross - on_sensitive.T @ on_columns
        return replace(self, sensitive=sensitive, cross=cross, whitening=whitening, legitimate=legitimate)

    def through_legitimate(self, loadings: Array, adjustment: Array) -> Array:
        """The covariances of the whitened legitimate factors with the scores X loadings - S adjustment."""
        if self.legitimate is None:
            return np.zeros((0, loadings.shape[1]))
        return np.asarray(self.legitimate @ np.vstack([-adjustment, loadings]))

    @property
    def leak(self) -> Array:
        """The covariance of the whitened S with X. So leak' leak is the part of X's covariance that S explains."""
        return self.whitening.T @ self.cross

    def leading_vectors(self, matrix: Array, d: int, subject: str = "The data", slopes: Array | None = None) -> Array:
        """Of the covariance of X, less S times any `slopes`. If its rank is under d, the error says so of `subject`."""
        values, vectors = leading(matrix, d)
        variances = np.diag(self.columns)
        largest = max(values.max(initial=0.0), variances.max(initial=0.0))
        rounding = max(len(matrix), 20) * np.finfo(float).eps * largest
        rank = int(((values > rounding) & ~self._is_rounding(vectors, values, slopes)).sum())
        if rank < d:
            is_uneven = ((variances > 0) & (variances < 1e4 * rounding)).any()
            hint = advice(" Its columns differ hugely in scale: try {}.", scale=True) if is_uneven else ""
            raise InputError(f"{subject} has rank {rank}, ", advice("so {} is too large.", d=d), hint)
        return vectors

    def _is_rounding(self, vectors: Array, variances: Array, slopes: Array | None) -> Array:
        if self.rounding is None:
            return np.zeros(len(variances), dtype=bool)
        on_sensitive = np.zeros((len(self.sensitive), len(variances))) if slopes is None else -slopes @ vectors
        return self.rounding.accounts_for(np.vstack([on_sensitive, vectors]), variances)

    def check_rank(self, d: int) -> None:
        """Raise unless X has rank d at least."""
        self.leading_vectors(self.columns, d)

    def describe(self, loadings: Array, adjustment: Array | None = None) -> Components:
        """The components X loadings - S adjustment.

        A score's variance is what S explains plus a residual, and the adjustment changes only the first.
        """
        if adjustment is None:
            adjustment = np.zeros((len(self.cross), loadings.shape[1]))
        unadjusted_covariance = self.cross @ loadings
        unadjusted_variance = (loadings * (self.columns @ loadings)).sum(axis=0)
        residual = unadjusted_variance - self._explained(unadjusted_covariance)
        if self.legitimate is not None:  # S goes with those factors, so the adjustment changes their part too
            before = self.through_legitimate(loadings, np.zeros_like(adjustment))
            residual += (self.through_legitimate(loadings, adjustment) ** 2 - before**2).sum(axis=0)

        covariance = unadjusted_covariance - self.sensitive @ adjustment
        explained = self._explained(covariance)
        return Components(loadings, adjustment, np.maximum(residual, 0) + explained, explained, covariance)

    def _explained(self, covariance: Array) -> Array:
        """The variance that S explains in each score, given their covariance with it."""
        return ((self.whitening.T @ covariance) ** 2).sum(axis=0)

    def decorrelated(self, d: int, beta: float, raw: bool) -> Components:
        """Algorithm 1, with B = (S'S + I / beta)⁻¹ S'X in place of the paper's n x n matrix C."""
        if beta == 0:
            return self.describe(self.leading_vectors(self.columns, d))
        slopes = self._ridge_slopes(beta, raw)
        subject = "With the sensitive attributes removed, the data" if np.isinf(beta) else "The data"
        adjusted = self.columns - self.cross.T @ slopes
        if self.legitimate is not None:
            identity = np.eye(len(adjusted))
            before = self.through_legitimate(identity, np.zeros_like(slopes))
            after = self.through_legitimate(identity, slopes)
            adjusted += after.T @ after - before.T @ before
        loadings = self.leading_vectors(adjusted, d, subject, slopes)
        return self.describe(loadings, slopes @ loadings)

    def _ridge_slopes(self, beta: float, raw: bool) -> Array:
        """B, the ridge regression of X on S. That is whitened, or if `raw`, is not even centred."""
        if raw:
            second_moments = self.sensitive + np.outer(self.sensitive_mean, self.sensitive_mean)
            eigenvalues, axes = np.linalg.eigh(second_moments)
            is_nonzero = eigenvalues > 1e-15 * eigenvalues[-1]
            eigenvalues = eigenvalues[is_nonzero]
            axes = axes[:, is_nonzero]
        else:
            axes = self.whitening
            eigenvalues = np.ones(axes.shape[1])
        return (axes / (eigenvalues + 1 / (beta * self.count))) @ (axes.T @ self.cross)

    def blind(self, d: int, weight: float) -> Components:
        """Project X itself, trading variance against `weight` times the variance that S explains."""
        if not np.isfinite(weight):
            return self._uncorrelated(d)
        self.check_rank(d)
        leak = self.leak
        _, loadings = leading(self.columns - weight * leak.T @ leak, d)
        return self.describe(loadings)

    def _uncorrelated(self, d: int) -> Components:
        """PCA in the null space of S'X (Kleindessner, Donini, Russell and Zafar, 2023)."""
        _, singular_values, directions = np.linalg.svd(self.leak, full_matrices=False)
        correlated = directions[singular_values > 1e-13 * np.sqrt(np.trace(self.columns))]
        # Those directions are projected out of the covariance on the right, and then on the left.
        projected = self.columns - (self.columns @ correlated.T) @ correlated
        projected = projected - correlated.T @ (correlated @ projected)
        subject = "The part of the data that is uncorrelated with the sensitive attributes"
        try:
            loadings = self.leading_vectors(projected, d, subject)
        except InputError as error:
            least_cod = self.blind(d, np.exp(POWERS[-1])).cod  # it raises if no eps would help
            remedy = advice(
                " Ask for fewer components, or allow some correlation with {} or more.", eps=just_above(least_cod)
            )
            raise InputError(*error.args, remedy) from None
        return self.describe(loadings - correlated.T @ (correlated @ loadings))


def _whitening(sensitive: Array, n_linear: int) -> Array:
    """Whitens the first `n_linear` columns of S, and then what those leave of its kernel features.

    The features' faintest directions are left out.
    """
    n_features = len(sensitive) - n_linear
    linear = whitener(sensitive[:n_linear, :n_linear])
    linear = np.vstack([linear, np.zeros((n_features, linear.shape[1]))])
    if not n_features:
        return linear
    to_residuals = (np.eye(len(sensitive)) - linear @ linear.T @ sensitive)[:, n_linear:]
    values, vectors = np.linalg.eigh(to_residuals.T @ sensitive @ to_residuals)
    kept = values > FEATURE_SHARE * np.trace(sensitive[n_linear:, n_linear:])
    return np.hstack([linear, to_residuals @ vectors[:, kept] / np.sqrt(values[kept])])


def smallest_weight(fit: Callable[[float], Components], eps: float, unit: float) -> tuple[float, Components]:
    """The smallest weight, from 0 to infinity, at which the CoD is within eps. `unit` is where it starts to bite."""
    fit = cache(fit)
    if fit(0.0).cod <= eps:
        return 0.0, fit(0.0)

    def excess(power: float) -> float:
        return float(np.sqrt(fit(unit * np.exp(power)).cod) - np.sqrt(eps))

    if eps > 0:
        for upper in POWERS:
            if excess(upper) <= 0:
                weight = unit * np.exp(_least_power(excess, upper))
                return float(weight), fit(weight)

    at_infinity = fit(np.inf)
    if at_infinity.cod > eps + 1e-14:
        raise InputError(
            advice("No beta reaches {}: with {} ", eps=eps, coding="raw"),
            f"the CoD stays at {at_infinity.cod:.4g} even at infinity. Use the default coding.",
        )
    return np.inf, at_infinity


def _least_power(excess: Callable[[float], float], upper: float) -> float:
    """The least power at which a falling `excess` is not positive, given that it is not at `upper`."""
    from scipy.optimize import brentq

    if excess(LEAST_POWER) <= 0:
        return LEAST_POWER
    step = 1e-11
    power: float = brentq(excess, LEAST_POWER, upper, xtol=step)
    while excess(power) > 0:  # the root finder may stop on either side
        power = min(power + step, upper)
        step *= 4
    return power
