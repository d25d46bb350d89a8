"""The coordinates in which a regression is solved.

The design's columns are the sensitive ones S, the predictors X and the response y. They are known by a root of their
covariance, whose column j is a vector that stands for column j of [S, X, y]: inner products of the vectors are
covariances of the columns. Only orthogonal operations are applied to those, so an ill-conditioned design loses no more
digits than it does under QR.

Two changes of coordinates follow. The `Basis` sets aside the columns that are aliased. The `CanonicalForm` makes the
rest orthonormal, as columns z with coefficients w, so that the penalised squared error is |w - q|² plus a constant.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fairstats.bounds.cod import Covers, Determination, SubsetMoments, correlations_with
from fairstats.core.arrays import (
    RESIDUAL_SHARE,
    ROUNDING_SHARE,
    Array,
    independent,
    invert_triangle,
    is_nearly_singular,
    triangle,
)
from fairstats.core.kernels import feature_directions
from fairstats.core.moments import Moments
from fairstats.errors import InputError
from fairstats.families.base import Family
from fairstats.formula.model_data import Block, TrainingData
from fairstats.formula.rounding import rounding_errors
from fairstats.formula.training.absorbing import with_effects
from fairstats.formula.training.kernel_features import with_kernel
from fairstats.model.options import ModelOptions
from fairstats.predictors.linear import LinearPredictor
from fairstats.solvers import programs


@dataclass(frozen=True, eq=False, kw_only=True)
class Coordinates:
    """A design reduced to its moments, and the maps between its coefficients and w.

    Attributes
    ----------
    root : a triangular root of the covariance of [S, X, y]
    blind : whether S is left out of the model
    only : for a plain fit that knows nothing of S, the positions of the predictors that it may use
    rounding : a root of the covariance of the columns' errors from single precision. None if they cannot matter
    """

    data: TrainingData
    moments: Moments
    root: Array
    ridge: float
    blind: bool
    has_kernel: bool
    only: Array | None = None
    rounding: Array | None = None
    _subsets: dict[Covers, Moments] = field(default_factory=dict)

    @classmethod
    def of(cls, data: TrainingData, options: ModelOptions) -> Coordinates:
        """This is the one pass over the rows that least squares needs."""
        if options.kernel is not None:
            data = with_kernel(data, options.kernel)
        if data.design.absorbed:
            data = with_effects(data)
        design = data.design
        width = design.sensitive.width + design.predictors.width
        programs.check_size(options.method, width)
        if width + 1 > data.counts.used and not options.ridge and not design.absorbed:
            raise InputError(
                f"The model has more columns ({width + 1:,}) than rows ({data.counts.used:,}). Use fewer terms, or a "
                "ridge."
            )

        # Kernel features are always too collinear for cross-products.
        has_kernel = options.kernel is not None
        moments = data.moments(factored=has_kernel)
        root = moments.root()
        if root is None:
            moments = data.moments(factored=True)
            root = np.asarray(moments.root())
        sizes = np.abs(root).max(axis=0)
        if ((sizes > 0) & (sizes < 1e-140)).any():
            raise InputError("Some values are so small that their squares vanish. Express them in smaller units.")
        if not moments.sd[-1]:
            raise InputError(f"The response {design.outcome.name!r} has only one value in the rows used.")
        is_close = not has_kernel and is_nearly_singular(root[:-1, :-1], _sizes(root, moments)[:-1])
        return cls(
            data=data,
            moments=moments,
            root=root,
            ridge=options.ridge,
            blind=options.blind,
            has_kernel=has_kernel,
            rounding=rounding_errors(data) if is_close else None,
        )

    @property
    def errors(self) -> Array:
        """`rounding`, with no rows if there is none."""
        return np.empty((0, self.root.shape[1])) if self.rounding is None else self.rounding

    @property
    def centre(self) -> Array:
        """What to take off blocks of rows: the means of S and X, and nothing from the response."""
        return np.r_[self.moments.mean[:-1], 0.0]

    @property
    def read(self) -> slice:
        """The columns of [S, X] that a prediction reads."""
        return slice(self.data.design.sensitive.width if self.blind else 0, None)

    @cached_property
    def extent(self) -> float:
        """The rows' mean number of trials, or mean exposure if rates are fitted."""
        roles = self.data.roles
        if roles.extent is None:
            return 1.0
        return 1 / self.data.average(lambda block: 1 / np.asarray(roles.extent_of(block.chunk, block.rows)))

    @cached_property
    def basis(self) -> Basis:
        return Basis.of(self)

    @cached_property
    def canonical(self) -> CanonicalForm:
        return self.canonical_from(self.basis.root)

    def canonical_from(self, root: Array) -> CanonicalForm:
        """From another root of the basis's columns, such as a resample's."""
        ridge = self.ridge / (self.data.counts.used * self.extent)
        return CanonicalForm.of(root, self.basis.n_sensitive, self.blind, ridge, self.basis.standardised)

    @cached_property
    def to_coefficients(self) -> Array:
        """(S and X columns, k): w as coefficients on the design."""
        return self.basis.expand(self.canonical.to_params)

    @property
    def to_params(self) -> Array:
        """The intercept and the coefficients that a prediction reads, as linear functions of one score's point."""
        slopes = self.to_coefficients[self.read]
        intercept = -self.moments.mean[:-1][self.read] @ slopes
        return np.block([[1.0, intercept], [np.zeros((len(slopes), 1)), slopes]])

    @property
    def mixing(self) -> Array | None:
        """If S has kernel features, the matrix from it to its linear columns and the directions that are bounded."""
        sensitive = self.data.design.sensitive
        if sensitive.features is None:
            return None
        is_direction = ~self.basis.standardised[: self.basis.n_sensitive]
        return np.c_[np.eye(sensitive.width, len(sensitive.names)), self.basis.sensitive[:, is_direction]]

    def subset(self, covers: Covers) -> tuple[Moments, Array]:
        """The moments of the rows that a criterion covers, and their root."""
        if covers is None:
            return self.moments, self.root

        def covered(block: Block) -> tuple[Array, Array]:
            rows = covers(block.values[:, -1])
            return block.values[rows], block.weights_or_ones[rows]

        if covers not in self._subsets:
            self._subsets[covers] = self.data.reduce(lambda blocks: Moments.of(map(covered, blocks), factored=True))
        return self._subsets[covers], np.asarray(self._subsets[covers].root())

    def for_cod(self, part: Determination) -> SubsetMoments | None:
        """What a bound on a CoD needs, with no pass over the rows. None unless the design has all of its columns."""
        positions = self._positions(part)
        if positions is None:
            return None
        moments, root = self.subset(part.criterion.covers)
        columns = part.mixed(root[:, positions])
        if len(self.errors):
            columns = _with_exact_dependencies(columns, part.mixed(self.errors[:, positions]))
        is_canonical = root is self.root and not part.legitimate.width and columns.shape[1] == self.basis.n_sensitive
        is_canonical = is_canonical and len(positions) == self.data.design.sensitive.width
        if is_canonical:  # its columns are the basis's own, where z is orthonormal to the last digit
            vectors = [self.basis.root[:, : columns.shape[1]], self.canonical.fitted, self.basis.root[:, -1:]]
        else:
            vectors = [columns, root[:, :-1] @ self.to_coefficients, root[:, -1:]]

        z_mean = (moments.mean - self.moments.mean)[:-1] @ self.to_coefficients
        mean = np.concatenate([part.mixed(moments.mean[None, positions])[0], z_mean, moments.mean[-1:]])
        return SubsetMoments(
            criterion=part.criterion,
            moments=Moments(moments.count, 1.0, mean, 0 * mean, np.hstack(vectors), factored=True),
            weight=self.moments.weight / moments.weight,
            n_legitimate=part.legitimate.width,
            width=columns.shape[1],
            commutes=is_canonical and not (self.blind and self.ridge),
        )

    def _positions(self, part: Determination) -> list[int] | None:
        """Those of its columns [L, S] among the design's."""
        design = self.data.design
        if self.data.keeps_unknown:
            return None
        sensitive = [design.sensitive.names.index(name) for name in part.sensitive.names]
        sensitive += range(len(design.sensitive.names), part.sensitive.width)  # any kernel features
        if not part.legitimate.names:
            return sensitive
        # Columns of one name are the same, unless features or stand-ins for absorbed factors have taken their place.
        if self.has_kernel or design.absorbed or not set(part.legitimate.names) <= set(design.predictors.names):
            return None
        return [
            design.sensitive.width + design.predictors.names.index(name) for name in part.legitimate.names
        ] + sensitive

    def correlations(self, coefficients: Array) -> Array:
        """(linear S columns, outputs): with the scores that these coefficients on [S, X] give."""
        linear = slice(len(self.data.design.sensitive.names))
        return correlations_with(self.root[:, linear], self.moments.sd[linear], self.root[:, :-1] @ coefficients)

    def predictor(self, intercepts: Array, coefficients: Array, families: tuple[Family, ...]) -> LinearPredictor:
        """With an output for each column of the coefficients on [S, X]."""
        return LinearPredictor(
            design=self.data.whole_design,
            blind=self.blind,
            offsets=self.data.roles.offsets,
            centre=self.moments.mean[:-1][self.read],
            intercept=intercepts,
            coefficients=coefficients[self.read],
            aliased=self.aliased,
            dependencies=self._dependencies,
            undetermined=self.data.absorbed.undetermined if self.data.absorbed else None,
            families=families,
        )

    @cached_property
    def aliased(self) -> tuple[str, ...]:
        """By name, leaving out any that stand in for absorbed factors."""
        names = self.data.design.names
        stand_ins = self.data.design.stand_ins
        return tuple(names[position] for position in self.basis.aliased if not stand_ins[position])

    @cached_property
    def _dependencies(self) -> dict[str, Array]:
        """For each aliased column that a prediction reads, the combination of centred columns that is zero in training.

        Each is scaled so that a new row breaks the dependency when its product exceeds 1.
        """
        aliased = self.basis.aliased[self.basis.aliased >= self.read.start]
        if self.has_kernel or not len(aliased):
            return {}
        kept = np.setdiff1d(np.r_[np.arange(self.data.design.sensitive.width), self.basis.predictors], aliased)
        kept = kept[kept >= self.read.start]
        sizes = np.linalg.norm(self.root, axis=0)

        combinations = np.zeros((self.basis.width, len(aliased)))
        combinations[aliased, np.arange(len(aliased))] = 1.0
        if len(kept):
            slopes = np.linalg.lstsq(self.root[:, kept] / sizes[kept], self.root[:, aliased], rcond=None)[0]
            combinations[kept] = -slopes / sizes[kept, None]
        leeway = (1e-5 * sizes[:-1] + 1e-11 * np.abs(self.moments.mean[:-1])) @ np.abs(combinations)
        leeway += 100 / ROUNDING_SHARE * np.linalg.norm(self.errors[:, :-1] @ combinations, axis=0)
        combinations /= np.where(leeway > 0, leeway, 1e-12)

        holds = np.linalg.norm(self.root[:, :-1] @ combinations, axis=0) < 0.01
        names = [self.data.design.names[position] for position in aliased[holds]]
        return dict(zip(names, combinations[self.read, holds].T, strict=True))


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

    @classmethod
    def of(cls, coordinates: Coordinates) -> Basis:
        """Columns are kept in order unless earlier ones determine them, as in R's lm."""
        design = coordinates.data.design
        root = coordinates.root
        width = len(root) - 1
        sizes = _sizes(root, coordinates.moments)
        errors = coordinates.errors
        if coordinates.only is None:
            n_linear = len(design.sensitive.names)
            n_sensitive = design.sensitive.width
            candidates = np.arange(n_sensitive, width)
        else:
            n_linear = n_sensitive = 0
            candidates = coordinates.only

        linear = independent(root[:n_linear, :n_linear], sizes[:n_linear], errors[:, :n_linear])
        mixing = np.eye(n_sensitive)[:, linear]
        if n_sensitive > n_linear:
            mixing = np.hstack([mixing, feature_directions(root, linear, np.arange(n_linear, n_sensitive))])
        s = mixing.shape[1]
        upper = root
        if s + len(candidates) < width or n_sensitive > n_linear:
            upper = triangle(np.hstack([root[:, :n_sensitive] @ mixing, root[:, candidates], root[:, -1:]]))
        errors = np.hstack([errors[:, :n_sensitive] @ mixing, errors[:, candidates]])

        # A predictor that S determines is always left out.
        floor = np.maximum(RESIDUAL_SHARE * np.linalg.norm(root[:, candidates], axis=0), 1e-13 * sizes[candidates])
        if len(errors):
            beyond_s = errors[:, s:] - errors[:, :s] @ invert_triangle(upper[:s, :s]) @ upper[:s, s:-1]
            floor = np.maximum(floor, np.linalg.norm(beyond_s, axis=0) / ROUNDING_SHARE)
        chosen = np.flatnonzero(np.linalg.norm(upper[s:, s:-1], axis=0) > floor)
        # Kernel features, and more columns than rows, stay collinear for a ridge to share out.
        is_wide = width + 1 > coordinates.data.counts.used and not design.absorbed
        regular = False
        if not coordinates.has_kernel and not is_wide:
            kept = independent(upper[:-1, :-1], np.r_[sizes[:n_sensitive] @ np.abs(mixing), sizes[candidates]], errors)
            beside_s = kept[kept >= s] - s
            if coordinates.blind and coordinates.only is None and len(beside_s) < len(chosen):
                # S is not in the model, so a combination of predictors that equals it is no aliasing.
                without_s = triangle(upper[:, s + chosen])
                chosen = chosen[independent(without_s, sizes[candidates[chosen]], errors[:, s + chosen])]
            else:
                chosen = beside_s
            regular = len(chosen) == len(beside_s)
        if len(chosen) < len(candidates):
            upper = triangle(upper[:, np.r_[np.arange(s), s + chosen, -1]])

        aliased = np.setdiff1d(np.arange(n_linear), linear)
        if not coordinates.has_kernel:
            aliased = np.r_[aliased, np.delete(candidates, chosen)]
        return cls(
            sensitive=mixing,
            predictors=candidates[chosen],
            aliased=aliased,
            root=upper,
            standardised=np.r_[np.arange(s) < len(linear), np.full(len(chosen), not coordinates.has_kernel)],
            regular=regular,
            width=width,
        )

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


def _sizes(root: Array, moments: Moments) -> Array:
    """The columns' root mean squares."""
    return np.hypot(np.linalg.norm(root, axis=0), moments.mean)


def _with_exact_dependencies(columns: Array, errors: Array) -> Array:
    """Columns of a root, less the rounding that sets any apart from earlier ones. A CoD would count it too."""
    kept = independent(triangle(columns), np.zeros(columns.shape[1]), errors)
    exact = columns.copy()
    for position in np.setdiff1d(np.arange(columns.shape[1]), kept):
        earlier, _ = np.linalg.qr(columns[:, kept[kept < position]])
        exact[:, position] = earlier @ (columns[:, position] @ earlier)
    return exact


@dataclass(frozen=True, eq=False, kw_only=True)
class CanonicalForm:
    """Komiyama et al.'s first stage takes out of X its fit to S, which leaves U = X - SB. The ridge is on [S, U].

    A blind model has no S, and its ridge is on X itself.

    Attributes
    ----------
    root : of the basis's columns
    fitted : (m, k) a prediction, as a vector of that root, is `fitted @ w`
    penalty : (k, k) the ridge term is |penalty w|²
    to_params : (columns, k) w as coefficients on S and X
    to_decorrelated : (columns, k) w as coefficients on S and U
    first_stage : (S columns, X columns) B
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
    def of(cls, root: Array, s: int, blind: bool, ridge: float, standardised: Array) -> CanonicalForm:
        """From a triangular root of the covariance of [S, X, y], where S has `s` columns. `ridge` is divided by n."""
        width = len(root) - 1
        first_stage = invert_triangle(root[:s, :s]) @ root[:s, s:-1]
        used = slice(s if blind else 0, width)
        columns = root[:, used].copy()
        if not blind:
            columns[:s, s:] = 0.0  # X becomes U
        k = columns.shape[1]

        shrinkage = np.zeros(k)
        if ridge:
            shrinkage = np.sqrt(ridge) * np.where(standardised[used], np.linalg.norm(columns, axis=0), 1.0)
            orthonormal, upper = np.linalg.qr(np.vstack([columns, np.diag(shrinkage)]))
            fitted = orthonormal[: width + 1]
        elif blind:
            fitted, upper = np.linalg.qr(columns)
        else:
            fitted = np.eye(width + 1, k)
            upper = columns[:-1]
        inverse = invert_triangle(upper)

        to_params = np.zeros((width, k))
        to_params[used] = inverse
        to_decorrelated = to_params.copy()
        if blind:
            to_decorrelated[:s] = first_stage @ inverse
        else:
            to_params[:s] -= first_stage @ inverse[s:]
        return cls(
            root=root,
            blind=blind,
            fitted=fitted,
            penalty=shrinkage[:, None] * inverse,
            to_params=to_params,
            to_decorrelated=to_decorrelated,
            first_stage=first_stage,
            strength=ridge * standardised,
        )

    @cached_property
    def q(self) -> Array:
        """The least-squares fit."""
        return self.root[:, -1] @ self.fitted

    @property
    def response_variance(self) -> float:
        return float(self.root[:, -1] @ self.root[:, -1])
