"""Fair PCA: the rows reduced to covariances, from which every beta is solved."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from fairstats.core.arrays import Array, check_side, ratio
from fairstats.core.kernels import Kernel
from fairstats.core.moments import Moments
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, merge_dicts, sample_rows
from fairstats.errors import InputError, Message, advice, listing, warn
from fairstats.formula.model_data import Block, TrainingData
from fairstats.formula.rounding import rounding_errors
from fairstats.formula.training.kernel_features import with_kernel
from fairstats.pca.components import Components, Covariances, Rounding, conventional_signs, row_space, smallest_weight
from fairstats.pca.fit import PCAFit, Projection
from fairstats.pca.hiding.bound import RecoveryRecord
from fairstats.pca.legitimate import explained_by_legitimate
from fairstats.pca.minimax import MAX_GROUPS, solve_minimax
from fairstats.predictors.linear import LinearPredictor

# The second moments of (1, columns) in each group, by its row of S.
GroupMoments = dict[tuple[float, ...], Array]
# All the groups' second moments together may have this many entries.
MOST_MOMENTS = 400_000_000
# Whether a column is discrete is judged on so many rows.
SAMPLED_ROWS = 500


@dataclass(frozen=True, kw_only=True)
class PCAOptions:
    """The arguments of `fair_pca` that say how the components are chosen, once they have been checked."""

    method: str
    beta: float
    eps: float | None
    coding: str
    blind: bool

    @property
    def raw(self) -> bool:
        return self.coding == "raw"


@dataclass(frozen=True, eq=False)
class PCAEstimator:
    """All that a reduction needs of the rows. S stands for the sensitive columns, and X for those to reduce.

    Attributes
    ----------
    mean : of [S, X]
    scales : what X is multiplied by after centring
    covariances : of S and the scaled X. For wide data, X's place is taken by its coordinates on `span`
    span : for wide data, an orthonormal basis of the rows
    scale : whether the caller asked for standardised columns
    """

    data: TrainingData
    mean: Array
    scales: Array
    covariances: Covariances
    span: Array | None
    scale: bool
    kernel: Kernel | None

    @classmethod
    def of(cls, data: TrainingData, scale: bool, kernel: Kernel | None) -> PCAEstimator:
        if kernel is not None:
            data = with_kernel(data, kernel)
        n_columns = data.design.predictors.width
        n_rows = data.counts.used
        if not n_columns:
            raise InputError("There is no column to reduce.")
        if n_rows < 2:
            raise InputError("A reduction needs at least two rows.")

        standardise = scale and kernel is None  # a kernel standardises its inputs, and never its features
        if n_columns > n_rows and data.source.in_memory:
            scaled = _moments_in_row_space(data, standardise)
        else:
            scaled = _streamed_moments(data, standardise)
        sensitive = data.design.sensitive
        rounding = _rounding(data, scaled) if kernel is None and scaled.span is None else None
        covariances = Covariances.of(
            n_rows, scaled.mean, scaled.covariance, len(sensitive.names), sensitive.width, rounding
        )
        if not covariances.columns.any():
            raise InputError("Every column to reduce is constant, so the data has rank 0 and no variance to keep.")
        if data.design.legitimate.width:
            covariances = covariances.beyond(_legitimate_covariances(data, scaled))
        return cls(data, scaled.mean, scaled.scales, covariances, scaled.span, scale, kernel)

    def fit(self, d: int, options: PCAOptions) -> PCAFit:
        """Find `d` components, and warn of anything amiss with them."""
        notes = []
        if options.method == "minimax":
            beta = np.nan
            components, loss_and_gap = self._minimax_components(d)
        else:
            loss_and_gap = None
            beta, components = self._components(d, options)
        if len(components.variance) > d:
            notes.append(_extra_components_note(d, len(components.variance)))

        projection = self.projection(components, options.raw)
        discrete = [] if projection.predictor.blind else self._discrete_columns()
        if discrete:
            notes.append(_revealing_note(discrete))
        return self.record(d, options, projection, notes, beta=beta, minimax=loss_and_gap)

    def record(
        self,
        d: int,
        options: PCAOptions,
        projection: Projection,
        notes: Sequence[str],
        *,
        beta: float = np.nan,
        minimax: tuple[float, float] | None = None,
        recovery: RecoveryRecord | None = None,
    ) -> PCAFit:
        """It warns of the `notes`."""
        for note in notes:
            warn(note)
        return PCAFit(
            predictor=projection.predictor,
            roles=self.data.roles,
            counts=self.data.counts,
            kernel=self.kernel,
            notes=(*self.data.notes, *notes),
            projection=projection,
            method=options.method,
            coding=options.coding,
            blind=options.blind,
            scale=self.scale,
            d=d,
            beta=beta,
            eps=options.eps,
            scales=self.scales,
            total_variance=float(np.trace(self.covariances.columns)),
            minimax=minimax,
            recovery=recovery,
        )

    def _components(self, d: int, options: PCAOptions) -> tuple[float, Components]:
        """The beta that was used, which is NaN for a blind projection, and the components."""
        covariances = self.covariances
        if options.blind and options.eps:
            _, components = smallest_weight(partial(covariances.blind, d), options.eps, unit=1.0)
            return np.nan, components
        if options.blind:
            return np.nan, covariances.blind(d, np.inf)
        at_beta = partial(covariances.decorrelated, d, raw=options.raw)
        if options.eps is None:
            return options.beta, at_beta(options.beta)
        return smallest_weight(at_beta, options.eps, unit=1 / covariances.count)

    def _minimax_components(self, d: int) -> tuple[Components, tuple[float, float]]:
        """With the worst group's excess loss, and the most by which that could be beaten."""
        covariances = self.covariances
        covariances.check_rank(d)
        optimum = solve_minimax(self._group_moments(), covariances.columns, d)
        return covariances.describe(optimum.loadings), (optimum.loss, optimum.gap)

    @cached_property
    def spectrum(self) -> Array:
        """Plain PCA's share of the variance in every component."""
        values = np.linalg.eigvalsh(self.covariances.columns)[::-1]
        return values[values > 1e-12 * values[0]] / values.sum()

    def fewest_components(self, share: float, options: PCAOptions) -> int:
        """The least number of components that keep this share of the variance. Plain PCA's is a lower bound."""
        target = share * (1 - 1e-12)
        tried: dict[int, float | None] = {}

        def share_kept(d: int) -> float | None:
            if d not in tried:
                tried[d] = self._share_kept(d, options)
            return tried[d]

        def is_enough_or_too_many(d: int) -> bool:
            kept = share_kept(d)
            return kept is None or kept >= target

        fewest_plain = int(np.searchsorted(np.cumsum(self.spectrum), target)) + 1
        candidates = range(fewest_plain, len(self.spectrum) + 1)
        position = bisect_left(candidates, True, key=is_enough_or_too_many)
        if position < len(candidates) and share_kept(candidates[position]) is not None:
            return candidates[position]

        # Every candidate may have been too many. This tries the most components that there are.
        bisect_left(range(1, candidates.start), True, key=lambda d: share_kept(d) is None)
        most_kept = max(kept for kept in tried.values() if kept is not None)
        most_kept = np.floor(1000 * most_kept) / 1000  # so that the share in the message can be asked for
        raise InputError(
            f"Components that meet the bound keep at most {most_kept:.1%} of the variance, ",
            advice("so {} is out of reach. ", d=share),
            "Ask for less, or allow some correlation with a larger eps.",
        )

    def _share_kept(self, d: int, options: PCAOptions) -> float | None:
        """Of the variance, by `d` components. None if there are not so many."""
        try:
            _, components = self._components(d, options)
        except InputError:
            if d == 1:
                raise
            return None
        return float(components.variance.sum() / np.trace(self.covariances.columns))

    def projection(self, components: Components, raw: bool = False) -> Projection:
        """The components on the data's own columns, with a predictor that scores new rows."""
        sensitive = self.data.design.sensitive
        n_linear = len(sensitive.names)  # any kernel features of the attributes come after these
        loadings = components.loadings if self.span is None else self.span @ components.loadings
        signs = conventional_signs(loadings)
        loadings = loadings * signs
        adjustment = components.adjustment * signs
        # Raw coding adjusts by the attributes as they are, and not by their distances from their means.
        intercept = -self.mean[: sensitive.width] @ adjustment if raw else np.zeros(len(signs))

        covariance = components.covariance[:n_linear] * signs
        sensitive_variances = np.diag(self.covariances.sensitive)[:n_linear]
        correlations = ratio(covariance, np.sqrt(np.outer(sensitive_variances, components.variance)), 0.0)
        cross_products = self.covariances.count * (covariance + np.outer(self.mean[:n_linear], intercept))
        return Projection(
            predictor=self.predictor(loadings, adjustment, intercept),
            loadings=loadings,
            variance=components.variance,
            correlations=correlations,
            cod=components.cod,
            penalty=float((cross_products**2).sum()),
        )

    def predictor(self, loadings: Array, adjustment: Array, intercept: Array) -> LinearPredictor:
        """Scores a row by X loadings - S adjustment + intercept. With no adjustment it does not read S."""
        design = self.data.design
        blind = not adjustment.any()
        coefficients = np.vstack([-adjustment, self.scales[:, None] * loadings])
        first_read = design.sensitive.width if blind else 0
        return LinearPredictor(
            design=design,
            blind=blind,
            offsets=Roles(),
            centre=self.mean[first_read:],
            coefficients=coefficients[first_read:],
            intercept=intercept,
            aliased=(),
            dependencies={},
        )

    def _discrete_columns(self) -> list[str]:
        """The data's columns that take few values, judged on a sample. Kernel features of them are as discrete."""
        design = self.data.design
        roles = self.data.roles
        names = design.reads(design.predictors.factors)
        numbers = [name for name in names if design.variables[name].kind == "number"]
        if not numbers:
            return names

        def some_values(chunk: Chunk) -> Array:
            rows = np.arange(len(chunk))[roles.usable_rows(chunk, design.variables)]
            rows = rows[:: len(rows) // SAMPLED_ROWS + 1]
            return np.column_stack([chunk.columns[name].values[rows] for name in numbers]).astype(float)

        ordered = np.sort(sample_rows(self.data.source, some_values, SAMPLED_ROWS), axis=0)
        n_distinct = 1 + np.count_nonzero(np.diff(ordered, axis=0), axis=0)
        has_few_values = (n_distinct > 1) & (n_distinct <= len(ordered) / 5)
        continuous = {name for name, is_discrete in zip(numbers, has_few_values, strict=True) if not is_discrete}
        return [name for name in names if name not in continuous]

    def _group_moments(self) -> Array:
        """Each group's second moments about the overall mean. A group is a distinct row of S."""
        # The functions below go to workers, and must not take `self` with them.
        design = self.data.design
        n_sensitive = design.sensitive.width
        n_linear = len(design.sensitive.names)
        attributes = design.sensitive_formula
        mean = self.mean[n_sensitive:]
        scales = self.scales
        span = self.span
        fit_in_memory = MOST_MOMENTS // len(self.covariances.columns) ** 2
        most_groups = min(MAX_GROUPS, max(fit_in_memory, 2))

        def check_count(n_groups: int) -> None:
            if n_groups > most_groups:
                raise InputError(
                    f'method="minimax" takes at most {most_groups} groups here, but {attributes} makes more. '
                    "Merge levels, or bin a number with pd.cut."
                )

        def merge(first: GroupMoments, second: GroupMoments) -> GroupMoments:
            check_count(len(first | second))
            return merge_dicts(first, second)

        def of_block(block: Block) -> GroupMoments:
            keys, groups = np.unique(block.values[:, :n_linear], axis=0, return_inverse=True)
            check_count(len(keys))
            columns = (block.values[:, n_sensitive:] - mean) * scales
            if span is not None:
                columns = columns @ span
            columns = np.c_[np.ones(len(columns)), columns]
            if block.weights is not None:
                columns *= np.sqrt(block.weights)[:, None]
            products = {}
            for group, key in enumerate(keys.tolist()):
                members = columns[groups.ravel() == group]
                products[tuple(key)] = members.T @ members
            return products

        def summarise(blocks: Iterator[Block]) -> GroupMoments:
            sums: GroupMoments = {}
            for block in blocks:
                sums = merge(sums, of_block(block))
            return sums

        totals = self.data.reduce(summarise, merge)
        # The corner that the column of ones gives is the group's weight.
        return np.array([totals[key][1:, 1:] / totals[key][0, 0] for key in sorted(totals)])


@dataclass(frozen=True, eq=False)
class _ScaledMoments:
    """The fields of the same names in `PCAEstimator`, and the `covariance` of [S, X] as one matrix."""

    mean: Array
    scales: Array
    covariance: Array
    span: Array | None = None


def _streamed_moments(data: TrainingData, standardise: bool) -> _ScaledMoments:
    """From one pass over the rows, which need not be in memory."""
    n_sensitive = data.design.sensitive.width
    n_columns = data.design.predictors.width
    check_side(n_sensitive + n_columns, "A streamed reduction")
    moments = data.moments()
    covariance = moments.covariance
    scales = np.ones(n_columns)
    if standardise:
        scales = ratio(1.0, moments.sd[n_sensitive:], 1.0)
        factors = np.r_[np.ones(n_sensitive), scales]
        covariance = covariance * np.outer(factors, factors)
    data.design.check_attributes_vary(moments.sd)
    return _ScaledMoments(moments.mean, scales, covariance)


def _moments_in_row_space(data: TrainingData, standardise: bool) -> _ScaledMoments:
    """For more columns than rows. The components lie in the span of the rows, where the covariance is smaller."""
    n_sensitive = data.design.sensitive.width
    check_side(data.counts.used + n_sensitive, "The reduction")
    block = data.gather("A wide reduction")
    mean = np.average(block.values, axis=0, weights=block.weights)
    is_constant = np.ptp(block.values, axis=0) == 0
    centred = np.subtract(block.values, mean, out=block.values)
    centred[:, is_constant] = 0.0  # not what rounding leaves, which standardising would magnify

    columns = centred[:, n_sensitive:]
    scales = np.ones(data.design.predictors.width)
    if standardise:
        scales = ratio(1.0, np.sqrt(np.average(columns**2, axis=0, weights=block.weights)), 1.0)
        columns *= scales
    span, coordinates = row_space(columns)
    moments = Moments.of([(np.hstack([centred[:, :n_sensitive], coordinates]), block.weights)])
    assert moments is not None
    covariance = moments.covariance
    data.design.check_attributes_vary(moments.sd)
    return _ScaledMoments(mean, scales, covariance, span)


def _legitimate_covariances(data: TrainingData, scaled: _ScaledMoments) -> Array:
    on_sensitive, on_columns = np.hsplit(explained_by_legitimate(data, scaled.mean), [data.design.sensitive.width])
    on_columns = on_columns * scaled.scales
    return np.hstack([on_sensitive, on_columns if scaled.span is None else on_columns @ scaled.span])


def _rounding(data: TrainingData, scaled: _ScaledMoments) -> Rounding:
    factors = np.r_[np.ones(data.design.sensitive.width), scaled.scales]
    sizes = np.hypot(np.sqrt(np.abs(scaled.covariance.diagonal())), scaled.mean * factors)
    return Rounding(sizes, cache(lambda: rounding_errors(data) * factors))


def _extra_components_note(d: int, n_components: int) -> Message:
    return Message(
        advice("No projection to {} evens out the groups' losses, ", d=d),
        f"so the optimum has {n_components} components, of which the last are shrunk.",
    )


def _revealing_note(discrete: list[str]) -> Message:
    return Message(
        f"The values of {listing(discrete)} are discrete. Taking off each group's mean gives every group values of its "
        "own there, so these scores can reveal the attributes better than the columns did. ",
        advice("Scores from {} cannot.", blind=True),
    )
