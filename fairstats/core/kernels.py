"""Finite features of the Gaussian kernel, for both the regression and the reduction."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array, ratio, triangle
from fairstats.errors import InputError, check_choice, check_integer, check_number, require

FEATURES_PER_COLUMN = 10
# Directions of the sensitive kernel features with less of their variance than this are left out:
# the first stage would fit them with huge coefficients, and new rows would get wild predictions.
FEATURE_SHARE = 1e-3


@dataclass(frozen=True)
class Kernel:
    """A Gaussian kernel, exp(-gamma |a - b|²) on standardised columns, and how to approximate it.

    Parameters
    ----------
    kind : {"rff", "nystroem"}
        Random Fourier features, or Nyström features, whose landmarks are training rows.
    on : {"both", "predictors"}
        ``"predictors"`` is Komiyama et al.'s half model. ``"both"``, their full model, also adds features of
        the sensitive columns, so that the bound covers non-linear dependence on them.
    gamma : float, optional
        For the predictors. The default is 1 over their number of columns.
    n_components : int, optional
        The number of predictor features. The default is ten for each column.
    seed : int
        Fixes the frequencies or the landmarks.

    Notes
    -----
    The sensitive columns always take the default `gamma` and `n_components`. They define what counts as unfair,
    so tuning them for accuracy would only weaken the bound.

    Examples
    --------
    >>> import fairstats as fs
    >>> kernel = fs.Kernel("nystroem", on="predictors", n_components=30)
    >>> fit = fs.fair_ols("wage ~ education + experience", fs.datasets.load("wages"), sensitive="gender",
    ...                   eps=0.0001, kernel=kernel)
    >>> round(fit.cod, 6)
    0.0001
    """

    kind: str = "rff"
    on: str = "both"
    gamma: float | None = None
    n_components: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("kernel", self.kind, ("rff", "nystroem"))
        check_choice("on", self.on, ("both", "predictors"))
        check_integer("seed", self.seed, 0)
        if self.gamma is not None:
            check_number("gamma", self.gamma, 0, strict=True)
        if self.n_components is not None:
            check_integer("n_components", self.n_components, 1)


def as_kernel(kernel: Kernel | str | None) -> Kernel | None:
    """Read `kernel=`, which may give just the kind."""
    if isinstance(kernel, str):
        return Kernel(kernel)
    if kernel is not None and not isinstance(kernel, Kernel):
        raise InputError(f'kernel must be "rff", "nystroem" or a Kernel, not {kernel!r}.')
    return kernel


@dataclass(frozen=True, eq=False)
class Features:
    """A fitted feature map on (columns - mean) * scale.

    Fourier features have frequencies in `anchors` (columns, features) and phases in `mixing` (features,).
    Nyström features have landmarks in `anchors` and the inverse root of their Gram matrix in `mixing`.
    """

    mean: Array
    scale: Array
    gamma: float
    anchors: Array
    mixing: Array

    @classmethod
    def draw(
        cls, mean: Array, sd: Array, gamma: float | None, count: int, seed: int, landmarks: Array | None
    ) -> Features:
        """Nyström features if there are `landmarks`, which are unstandardised rows; else Fourier features."""
        approximations = require("sklearn.kernel_approximation", "sklearn", "A kernel")
        n_varying = int(np.count_nonzero(sd))
        gamma = float(gamma or 1 / max(n_varying, 1))
        scale = ratio(1.0, sd, 0.0)
        if landmarks is None:
            sampler = approximations.RBFSampler(gamma=gamma, n_components=count, random_state=seed % 2**32)
            sampler.fit(np.zeros((1, len(mean))))
            return cls(mean, scale, gamma, sampler.random_weights_, sampler.random_offset_)
        from sklearn.metrics.pairwise import rbf_kernel

        # scikit-learn's Nystroem inverts eigenvalues that are mere rounding, so row order would show in predictions.
        landmarks = (landmarks - mean) * scale
        values, vectors = np.linalg.eigh(rbf_kernel(landmarks, gamma=gamma))
        kept = values > 1e-8 * values[-1]
        inverse_root = vectors[:, kept] / np.sqrt(values[kept]) @ vectors[:, kept].T
        return cls(mean, scale, gamma, landmarks.T, inverse_root)

    @property
    def width(self) -> int:
        """The number of features."""
        return int(self.anchors.shape[1])

    def __call__(self, columns: Array) -> Array:
        """(rows, features), whose inner products approximate the kernel."""
        standardised = (columns - self.mean) * self.scale
        products = standardised @ self.anchors
        is_fourier = self.mixing.ndim == 1
        if is_fourier:
            return np.sqrt(2 / self.width) * np.cos(products + self.mixing)
        squared_distances = (standardised**2).sum(axis=1)[:, None] - 2 * products + (self.anchors**2).sum(axis=0)
        return np.exp(-self.gamma * np.maximum(squared_distances, 0)) @ self.mixing


def feature_directions(root: Array, linear: Array, features: Array) -> Array:
    """(S columns, directions): the principal axes of what the kernel features of S add to its `linear` columns."""
    residual = triangle(root[:, np.r_[linear, features]])[len(linear) :, len(linear) :]
    _, singular, axes = np.linalg.svd(residual)
    axes = axes[singular**2 > FEATURE_SHARE * (root[:, features] ** 2).sum()].T
    return np.vstack([np.zeros((features[0], axes.shape[1])), axes])
