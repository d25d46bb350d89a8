"""A reduction's rows reduced to covariances, from which every beta is solved."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairstats.audit.options import Options
from fairstats.audit.tallies import Sums, add_sums
from fairstats.core import minimax
from fairstats.core.arrays import Array, check_side, ratio
from fairstats.core.components import Components, Scatter, signs
from fairstats.core.moments import Moments
from fairstats.design.maps import LinearMap
from fairstats.design.rows import Block, Rows
from fairstats.errors import InputError
from fairstats.models.study import check_sensitive_varies
from fairstats.results.records import GroupErrors, Projection, Reduction
from fairstats.results.reduction_audit import group_errors
from fairstats.results.subjects import Subjects


@dataclass(frozen=True, eq=False)
class Reducer:
    """`scatter` is of the scaled columns; for wide data, of their coordinates on the orthonormal `span` of the rows."""

    rows: Rows
    mean: Array
    scales: Array
    scatter: Scatter
    span: Array | None

    @classmethod
    def of(cls, rows: Rows, scale: bool) -> Reducer:
        design, count = rows.design, rows.census.used
        s, p = design.sensitive.width, design.predictors.width
        if count < 2:
            raise InputError("A reduction needs at least two rows.")
        span = None
        if p > count and rows.source.in_memory:
            check_side(count + s, "The reduction")
            block = rows.gather("A wide reduction")
            mean = np.average(block.values, axis=0, weights=block.weights)
            centred = block.values - mean
            centred[:, np.ptp(block.values, axis=0) == 0] = 0.0
            scales = _scales(np.sqrt(np.average(centred[:, s:] ** 2, axis=0, weights=block.weights)), scale)
            span, coordinates = np.linalg.qr((centred[:, s:] * scales).T)
            moments = Moments.of([(np.hstack([centred[:, :s], coordinates.T]), block.weights)])
            assert moments is not None
            covariance = moments.covariance
        else:
            check_side(s + p, "A streamed reduction")
            moments = rows.moments()
            mean, covariance, scales = moments.mean, moments.covariance, _scales(moments.sd[s:], scale)
            if scale:
                factors = np.r_[np.ones(s), scales]
                covariance = covariance * np.outer(factors, factors)
        check_sensitive_varies(rows, moments.sd)
        return cls(rows, mean, scales, Scatter.of(count, mean, covariance, len(design.sensitive.names), s), span)

    @property
    def total_variance(self) -> float:
        return float(np.trace(self.scatter.columns))

    def projection(self, found: Components, raw: bool = False) -> Projection:
        design, scatter = self.rows.design, self.scatter
        s, linear = design.sensitive.width, len(design.sensitive.names)
        loadings = found.loadings if self.span is None else self.span @ found.loadings
        flip = signs(loadings)
        loadings, adjustment, covariance = loadings * flip, found.adjustment * flip, found.covariance[:linear] * flip
        level = -self.mean[:s] @ adjustment * raw
        blind = not adjustment.any()
        coefficients = np.vstack([-adjustment, self.scales[:, None] * loadings])
        mapped = LinearMap(design, blind, self.mean[s * blind :], coefficients[s * blind :], level)
        correlations = ratio(covariance, np.sqrt(np.outer(np.diag(scatter.sensitive)[:linear], found.variance)), 0.0)
        products = scatter.count * (covariance + np.outer(self.mean[:linear], level))
        return Projection(mapped, loadings, found.variance, correlations, found.cod, float((products**2).sum()))

    def group_moments(self) -> Array:
        """Each group's second moments about the overall mean. A group is a distinct row of S."""
        design, mean, scales, span = self.rows.design, self.mean, self.scales, self.span
        s, linear, name = design.sensitive.width, len(design.sensitive.names), design.sensitive_formula
        most = min(minimax.MAX_GROUPS, max(400_000_000 // len(self.scatter.columns) ** 2, 2))

        def checked(sums: Sums) -> Sums:
            if len(sums) > most:
                raise InputError(
                    f'method="minimax" takes at most {most} groups here, but {name} makes more. '
                    "Merge levels, or bin a number with pd.cut."
                )
            return sums

        def summarise(blocks: Iterator[Block]) -> Sums:
            sums: Sums = {}
            for block in blocks:
                keys, groups = np.unique(block.values[:, :linear], axis=0, return_inverse=True)
                checked(dict.fromkeys(range(len(keys))))
                columns = (block.values[:, s:] - mean[s:]) * scales
                columns = np.c_[np.ones(len(columns)), columns if span is None else columns @ span]
                columns *= 1.0 if block.weights is None else np.sqrt(block.weights)[:, None]
                parts = (columns[groups.ravel() == group] for group in range(len(keys)))
                sums = checked(
                    add_sums(sums, {tuple(key): part.T @ part for key, part in zip(keys.tolist(), parts, strict=True)})
                )
            return sums

        found = self.rows.reduce(summarise, lambda first, second: checked(add_sums(first, second)))
        return np.array([found[key][1:, 1:] / found[key][0, 0] for key in sorted(found)])


def _scales(sd: Array, scale: bool) -> Array:
    return ratio(1.0, sd, 1.0) if scale else np.ones(len(sd))


@dataclass(frozen=True, eq=False)
class Details:
    reducer: Reducer
    record: Reduction

    @property
    def rows(self) -> Rows:
        return self.reducer.rows

    @cached_property
    def plain(self) -> Projection:
        return self.reducer.projection(self.reducer.scatter.decorrelated(self.record.d, 0.0, False))

    @cached_property
    def errors(self) -> GroupErrors:
        subjects = Subjects.of(self.rows.design, self.record.roles, self.rows, None)
        return group_errors(self.record, self.plain, subjects, Options(intersections=False))

    @cached_property
    def frontier(self) -> Array:
        record, scatter, points = self.record, self.reducer.scatter, []
        for weight in (0.0, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 10.0, 30.0, 1000.0):
            found = (
                scatter.blind(record.d, weight)
                if record.blind
                else scatter.decorrelated(record.d, weight / scatter.count, record.coding == "raw")
            )
            points.append((found.cod, found.variance.sum() / record.total_variance))
        return np.array(points)
