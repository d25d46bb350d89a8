"""Which columns a regression can use: aliased ones are found and set aside."""

from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import RESIDUAL_SHARE, Array, independent, triangle
from fairstats.core.kernels import FEATURE_SHARE


@dataclass(frozen=True, eq=False, kw_only=True)
class Basis:
    """The map from the design's columns [S, X, y] to the columns that are fitted.

    Attributes
    ----------
    sensitive : (design's S columns, fitted S columns) mixing matrix
    predictors : positions in the design of the predictors that are kept
    aliased : positions in the design of the named columns that are not
    root : square triangular root of the fitted columns' covariance, the response last
    standardised : for each fitted column, whether ridge penalises its standardised coefficient
    regular : whether the fitted columns have full rank
    width : the number of S and X columns in the design
    """

    sensitive: Array
    predictors: Array
    aliased: Array
    root: Array
    standardised: Array
    regular: bool
    width: int

    @property
    def n_sensitive(self) -> int:
        return int(self.sensitive.shape[1])

    def reduce(self, values: Array) -> Array:
        """Centred design rows [S, X, y] as fitted columns."""
        if len(self.root) == values.shape[1] and np.array_equal(self.sensitive, np.eye(self.n_sensitive)):
            return values
        mixed = values[:, : len(self.sensitive)] @ self.sensitive
        return np.hstack([mixed, values[:, self.predictors], values[:, -1:]])

    def expand(self, coefficients: Array) -> Array:
        """Coefficients on the fitted columns (first axis) as coefficients on the design's; 0 where aliased."""
        full = np.zeros((self.width, *coefficients.shape[1:]))
        full[: len(self.sensitive)] = self.sensitive @ coefficients[: self.n_sensitive]
        full[self.predictors] = coefficients[self.n_sensitive :]
        return full


def choose_basis(
    root: Array, mean: Array, s: tuple[int, int], predictors: Array, *, kernel: bool, keep_all: bool, blind: bool
) -> Basis:
    """Choose the columns to fit.

    Parameters
    ----------
    root, mean : of the design's columns [S, X, y]
    s : the number of linear S columns, and the number with their kernel features, which follow them
    predictors : positions of the candidate predictors
    kernel : whether the predictors are kernel features
    keep_all : keep collinear predictors, for a ridge to share out, and drop only those that S determines
    blind : S is not in the model, so a combination of predictors that equals it is no aliasing
    """
    (n_linear, n_sensitive), width = s, len(mean) - 1
    sizes = np.hypot(np.linalg.norm(root, axis=0), mean)
    linear = independent(root[:n_linear, :n_linear], sizes[:n_linear])
    mixing = np.eye(n_sensitive)[:, linear]
    if n_sensitive > n_linear:
        features = np.arange(n_linear, n_sensitive)
        residual = triangle(root[:, np.r_[linear, features]])[len(linear) :, len(linear) :]
        _, singular, axes = np.linalg.svd(residual)
        axes = axes[singular**2 > FEATURE_SHARE * (root[:, features] ** 2).sum()].T
        mixing = np.hstack([mixing, np.vstack([np.zeros((n_linear, axes.shape[1])), axes])])
    count = mixing.shape[1]
    upper = root
    if count + len(predictors) < width or n_sensitive > n_linear:
        upper = triangle(np.hstack([root[:, :n_sensitive] @ mixing, root[:, predictors], root[:, -1:]]))
    floor = np.maximum(RESIDUAL_SHARE * np.linalg.norm(root[:, predictors], axis=0), 1e-13 * sizes[predictors])
    chosen = np.flatnonzero(np.linalg.norm(upper[count:, count:-1], axis=0) > floor)
    regular = False
    if not keep_all:
        kept = independent(upper[:-1, :-1], np.r_[sizes[:n_sensitive] @ np.abs(mixing), sizes[predictors]])
        jointly = kept[kept >= count] - count
        if blind and len(jointly) < len(chosen):
            chosen = chosen[independent(triangle(upper[:, count + chosen]), sizes[predictors[chosen]])]
        else:
            chosen = jointly
        regular = len(chosen) == len(jointly)
    if len(chosen) < len(predictors):
        upper = triangle(upper[:, np.r_[np.arange(count), count + chosen, -1]])
    aliased = np.setdiff1d(np.arange(n_linear), linear)
    if not kernel:
        aliased = np.r_[aliased, np.delete(predictors, chosen)]
    standardised = np.r_[np.arange(count) < len(linear), np.full(len(chosen), not kernel)]
    return Basis(
        sensitive=mixing, predictors=predictors[chosen], aliased=aliased, root=upper, standardised=standardised,
        regular=regular, width=width,
    )  # fmt: skip


def dependencies(root: Array, mean: Array, kept: Array, aliased: Array) -> Array:
    """For each aliased column, the combination of centred columns that is zero on the training rows.

    The result (columns, aliased) is scaled so that a new row breaks a dependency when its product exceeds 1.
    """
    sizes = np.linalg.norm(root, axis=0)
    combination = np.zeros((len(mean) - 1, len(aliased)))
    combination[aliased, np.arange(len(aliased))] = 1.0
    if len(aliased) and len(kept):
        fitted = np.linalg.lstsq(root[:, kept] / sizes[kept], root[:, aliased], rcond=None)[0]
        combination[kept] = -fitted / sizes[kept, None]
    slack = (1e-5 * sizes[:-1] + 1e-11 * np.abs(mean[:-1])) @ np.abs(combination)
    return combination / np.where(slack > 0, slack, 1e-12)
