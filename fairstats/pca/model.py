"""Fair PCA: the rows reduced to covariances, from which every beta is solved."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd

from fairstats.audit.options import AuditOptions
from fairstats.core.arrays import Array, check_side, ratio
from fairstats.core.kernels import Kernel
from fairstats.core.moments import Moments
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, merge_dicts, sample_rows
from fairstats.errors import InputError, Message, advice, listing, warn
from fairstats.formula.model_data import Block, TrainingData
from fairstats.formula.training.kernel_features import with_kernel
from fairstats.model.auditing.rows import AuditData
from fairstats.model.disclosure import lone_labels
from fairstats.pca import minimax
from fairstats.pca.audit import group_errors
from fairstats.pca.components import Components, Covariances, row_space, signs, smallest_weight
from fairstats.pca.fit import PCAFit, Projection, SavedPCADetails
from fairstats.predictors.linear import LinearPredictor

# The second moments of (1, columns) in each group, by its row of S.
GroupMoments = dict[tuple[float, ...], Array]
SAMPLED_ROWS = 500
REVEALING = (
    "The values of {} are discrete. Taking off each group's mean gives every group values of its own there, so these "
    "scores can reveal the attributes better than the columns did. "
)


@dataclass(frozen=True, eq=False)
class PCAEstimator:
    """`covariances` are the scaled columns'; for wide data, their coordinates' on an orthonormal `span` of the rows."""

    data: TrainingData
    mean: Array
    scales: Array
    covariances: Covariances
    span: Array | None
    scale: bool
    kernel: Kernel | None

    @classmethod
    def of(cls, data: TrainingData, scale: bool, kernel: Kernel | None) -> PCAEstimator:
        data = data if kernel is None else with_kernel(data, kernel)
        standardise = scale and kernel is None  # a kernel standardises its inputs, and never its features
        design, count = data.design, data.counts.used
        s, p = design.sensitive.width, design.predictors.width
        if not p:
            raise InputError("There is no column to reduce.")
        if count < 2:
            raise InputError("A reduction needs at least two rows.")
        span = None
        if p > count and data.source.in_memory:
            check_side(count + s, "The reduction")
            block = data.gather("A wide reduction")
            mean, constant = np.average(block.values, axis=0, weights=block.weights), np.ptp(block.values, axis=0) == 0
            centred, scales = np.subtract(block.values, mean, out=block.values), np.ones(p)
            centred[:, constant] = 0.0
            if standardise:
                scales = ratio(1.0, np.sqrt(np.average(centred[:, s:] ** 2, axis=0, weights=block.weights)), 1.0)
                centred[:, s:] *= scales
            span, coordinates = row_space(centred[:, s:])
            moments = Moments.of([(np.hstack([centred[:, :s], coordinates]), block.weights)])
            assert moments is not None
            covariance = moments.covariance
        else:
            check_side(s + p, "A streamed reduction")
            moments = data.moments()
            mean, covariance, scales = moments.mean, moments.covariance, np.ones(p)
            if standardise:
                scales = ratio(1.0, moments.sd[s:], 1.0)
                factors = np.r_[np.ones(s), scales]
                covariance = covariance * np.outer(factors, factors)
        design.check_attributes_vary(moments.sd)
        covariances = Covariances.of(count, mean, covariance, len(design.sensitive.names), s)
        return cls(data, mean, scales, covariances, span, scale, kernel)

    def fit(self, d: int, *, method: str, beta: float, eps: float | None, coding: str, blind: bool) -> PCAFit:
        covariances, raw, notes, losses = self.covariances, coding == "raw", self.data.notes, None
        if method == "minimax":
            covariances.top(covariances.columns, d)
            optimum = minimax.solve_minimax(self.group_moments(), covariances.columns, d)
            found, beta, losses = covariances.describe(optimum.loadings), np.nan, (optimum.loss, optimum.gap)
            if (count := len(found.variance)) > d:
                shrunk = f"so the optimum has {count} components, of which the last are shrunk."
                notes += (Message(advice("No projection to {} evens out the groups' losses, ", d=d), shrunk),)
                warn(notes[-1])
        else:
            beta, found = self.components(d, beta, eps, raw, blind)
        projection = self.projection(found, raw)
        if not projection.predictor.blind and (discrete := self.discrete_columns()):
            notes += (Message(REVEALING.format(listing(discrete)), advice("Scores from {} cannot.", blind=True)),)
            warn(notes[-1])
        return PCAFit(
            predictor=projection.predictor, roles=self.data.roles, counts=self.data.counts, kernel=self.kernel,
            notes=notes, projection=projection, method=method, coding=coding, blind=blind, scale=self.scale, d=d,
            beta=beta, eps=eps, scales=self.scales, total_variance=float(np.trace(covariances.columns)), minimax=losses,
        )  # fmt: skip

    def discrete_columns(self) -> list[str]:
        """The data's columns that take few values, judged on a sample. Kernel features of them are as discrete."""
        design, roles = self.data.design, self.data.roles
        names = design.reads(design.predictors.factors)
        numbers = [name for name in names if design.variables[name].kind == "number"]
        if not numbers:
            return names

        def values(chunk: Chunk) -> Array:
            rows = np.arange(len(chunk))[roles.usable_rows(chunk, design.variables)]
            rows = rows[:: len(rows) // SAMPLED_ROWS + 1]
            return np.column_stack([chunk.columns[name].values[rows] for name in numbers]).astype(float)

        ordered = np.sort(sample_rows(self.data.source, values, SAMPLED_ROWS), axis=0)
        distinct = 1 + np.count_nonzero(np.diff(ordered, axis=0), axis=0)
        continuous = {name for name, count in zip(numbers, distinct, strict=True) if not 1 < count <= len(ordered) / 5}
        return [name for name in names if name not in continuous]

    def components(self, d: int, beta: float, eps: float | None, raw: bool, blind: bool) -> tuple[float, Components]:
        """With the beta that was used."""
        covariances = self.covariances
        if blind and eps:
            return np.nan, smallest_weight(partial(covariances.blind, d), eps, 1.0)[1]
        if blind:
            return np.nan, covariances.blind(d, np.inf)
        if eps is None:
            return beta, covariances.decorrelated(d, beta, raw)
        return smallest_weight(partial(covariances.decorrelated, d, raw=raw), eps, 1 / covariances.count)

    @cached_property
    def spectrum(self) -> Array:
        """Plain PCA's share of the variance in every component."""
        values = np.linalg.eigvalsh(self.covariances.columns)[::-1]
        return values[values > 1e-12 * values[0]] / values.sum()

    def fewest(self, share: float, beta: float, eps: float | None, raw: bool, blind: bool) -> int:
        """The least number of components that keep this share of the variance. Plain PCA's is a lower bound."""
        reached, total = [0.0], np.trace(self.covariances.columns)

        @cache
        def enough(d: int) -> bool | None:
            """None if there are not so many components."""
            try:
                reached.append(self.components(d, beta, eps, raw, blind)[1].variance.sum() / total)
            except InputError:
                if d == 1:
                    raise
                return None
            return bool(reached[-1] >= share * (1 - 1e-12))

        sizes = range(int(np.searchsorted(np.cumsum(self.spectrum), share * (1 - 1e-12))) + 1, len(self.spectrum) + 1)
        at = bisect_left(sizes, True, key=lambda d: enough(d) is not False)
        if at == len(sizes) or not enough(sizes[at]):
            enough(max(sizes[0] - 1, 1))
            raise InputError(
                f"Components that meet the bound keep at most {max(reached):.1%} of the variance, ",
                advice("so {} is out of reach. ", d=share),
                "Ask for less, or allow some correlation with a larger eps.",
            )
        return sizes[at]

    def projection(self, found: Components, raw: bool = False) -> Projection:
        design, covariances = self.data.design, self.covariances
        s, linear = design.sensitive.width, len(design.sensitive.names)
        loadings = found.loadings if self.span is None else self.span @ found.loadings
        flip = signs(loadings)
        loadings, adjustment, covariance = loadings * flip, found.adjustment * flip, found.covariance[:linear] * flip
        intercept = -self.mean[:s] @ adjustment if raw else np.zeros(len(flip))
        blind = not adjustment.any()
        coefficients = np.vstack([-adjustment, self.scales[:, None] * loadings])
        read = slice(s if blind else 0, None)
        predictor = LinearPredictor(
            design=design, blind=blind, offsets=Roles(), centre=self.mean[read], coefficients=coefficients[read],
            intercept=intercept, aliased=(), dependencies={},
        )  # fmt: skip
        correlations = ratio(
            covariance, np.sqrt(np.outer(np.diag(covariances.sensitive)[:linear], found.variance)), 0.0
        )
        products = covariances.count * (covariance + np.outer(self.mean[:linear], intercept))
        return Projection(
            predictor=predictor, loadings=loadings, variance=found.variance, correlations=correlations, cod=found.cod,
            penalty=float((products**2).sum()),
        )  # fmt: skip

    def group_moments(self) -> Array:
        """Each group's second moments about the overall mean. A group is a distinct row of S."""
        design, mean, scales, span = self.data.design, self.mean, self.scales, self.span
        s, linear, name = design.sensitive.width, len(design.sensitive.names), design.sensitive_formula
        most = min(minimax.MAX_GROUPS, max(400_000_000 // len(self.covariances.columns) ** 2, 2))

        def check(count: int) -> None:
            if count > most:
                raise InputError(
                    f'method="minimax" takes at most {most} groups here, but {name} makes more. '
                    "Merge levels, or bin a number with pd.cut."
                )

        def merge(first: GroupMoments, second: GroupMoments) -> GroupMoments:
            check(len(first | second))
            return merge_dicts(first, second)

        def summarise(blocks: Iterator[Block]) -> GroupMoments:
            sums: GroupMoments = {}
            for block in blocks:
                keys, groups = np.unique(block.values[:, :linear], axis=0, return_inverse=True)
                check(len(keys))
                columns = (block.values[:, s:] - mean[s:]) * scales
                columns = np.c_[np.ones(len(columns)), columns if span is None else columns @ span]
                columns *= 1.0 if block.weights is None else np.sqrt(block.weights)[:, None]
                parts = (columns[groups.ravel() == group] for group in range(len(keys)))
                sums = merge(sums, {tuple(key): part.T @ part for key, part in zip(keys.tolist(), parts, strict=True)})
            return sums

        found = self.data.reduce(summarise, merge)
        return np.array([found[key][1:, 1:] / found[key][0, 0] for key in sorted(found)])


def reconstruction_errors(
    fit: PCAFit, plain: Projection, audited: AuditData, options: AuditOptions, strict: bool = True
) -> pd.DataFrame:
    """For each (attribute, group): its count, and its mean squared error here and under plain PCA."""
    return group_errors(
        audited, [partial(_squared_errors, each, fit.scales, strict) for each in (fit.projection, plain)], options
    )


def _squared_errors(projection: Projection, scales: Array, strict: bool, chunk: Chunk) -> Array:
    predictor = projection.predictor
    frame = predictor.frame(chunk, strict)
    errors = np.empty((len(frame), 1))
    for block in frame.blocks(predictor.terms, predictor.centre):
        rebuilt = predictor.of_centred(block.values) @ projection.loadings.T
        errors[block.rows, 0] = ((block.values[:, -len(scales) :] * scales - rebuilt) ** 2).sum(axis=1)
    return frame.padded(errors)


@dataclass(frozen=True, eq=False)
class PCADetails:
    """What costs another eigenproblem or pass over the rows, and so is worked out only when asked for."""

    estimator: PCAEstimator
    fit: PCAFit

    @property
    def data(self) -> TrainingData:
        return self.estimator.data

    @cached_property
    def plain(self) -> Projection:
        return self.estimator.projection(self.estimator.covariances.decorrelated(self.fit.d, 0.0, False))

    @cached_property
    def scree(self) -> Array:
        """(components, 2): this reduction's share of the variance in each, and plain PCA's, for some past the last
        kept.

        Those past it are the leading directions of what the kept ones leave, without what the attributes explain.
        """
        fit, covariances, plain = self.fit, self.estimator.covariances, self.estimator.spectrum
        kept, span = fit.projection.variance, self.estimator.span
        loadings = np.linalg.qr(fit.projection.loadings if span is None else span.T @ fit.projection.loadings)[0]
        leak = covariances.white.T @ covariances.cross
        left = covariances.columns - leak.T @ leak * (fit.method != "minimax" and fit.beta != 0)
        left = left - (left @ loadings) @ loadings.T
        rest = np.linalg.eigvalsh(left - loadings @ (loadings.T @ left))[::-1]
        shown = max(min(max(2 * len(kept), len(kept) + 10), len(plain)), len(kept))
        own = np.maximum(np.r_[kept, rest][:shown], 0) / fit.total_variance
        return np.c_[own, np.pad(plain, (0, shown))[:shown]]

    @cached_property
    def disclosures(self) -> tuple[str, ...]:
        self.data.source.verify()
        return tuple(lone_labels(self.data))

    @cached_property
    def errors(self) -> pd.DataFrame:
        audited = AuditData.of(self.data.design, self.data.roles, self.data, None)
        return reconstruction_errors(self.fit, self.plain, audited, AuditOptions(intersections=False))

    @cached_property
    def frontier(self) -> Array:
        """(points, 2): the CoD and the share of variance kept along the trade-off."""
        fit, covariances, points = self.fit, self.estimator.covariances, []
        for weight in (0.0, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 10.0, 30.0, 1000.0):
            found = (
                covariances.blind(fit.d, weight)
                if fit.blind
                else covariances.decorrelated(fit.d, weight / covariances.count, fit.coding == "raw")
            )
            points.append((found.cod, found.variance.sum() / fit.total_variance))
        return np.array(points)


AnyPCADetails = PCADetails | SavedPCADetails
