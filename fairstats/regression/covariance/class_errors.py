"""Standard errors for several classes: each score's equations as for one, and each bound's added over them."""

from __future__ import annotations

import operator
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import scipy

from fairstats.bounds.base import Equations
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array
from fairstats.data.sources import merge_all
from fairstats.families.multinomial import Multinomial
from fairstats.formula.model_data import Block
from fairstats.inference.sandwich import NOT_SMOOTH, Inference, hc1_factor, meat
from fairstats.regression.coordinates import LinearEstimator, point_of
from fairstats.regression.covariance.binding import Binding
from fairstats.regression.covariance.influence import Influence
from fairstats.regression.fit import BoundedEstimate
from fairstats.regression.likelihoods.glm import CanonicalRows
from fairstats.regression.likelihoods.multinomial import Classes, places
from fairstats.regression.model import Bounded, rows_of
from fairstats.solvers.certificate import Certificate
from fairstats.solvers.quadratic import ROUNDED_EPS, Estimate


def _pooled(parts: list[Equations], zero: bool, order: Array) -> Equations:
    """Under a bound of 0 each score has equations of its own. Any other bound is one equation, their sum."""
    gradients = scipy.linalg.block_diag(*(each.gradients for each in parts))[:, order]

    def shared(multipliers: Array) -> list[Array]:
        return np.split(multipliers, len(parts)) if zero else [multipliers] * len(parts)

    def hessian(multipliers: Array) -> Array:
        blocks = (each.hessian(own) for each, own in zip(parts, shared(multipliers), strict=True))
        return np.asarray(scipy.linalg.block_diag(*blocks)[np.ix_(order, order)])

    def terms(rows: Rows, multipliers: Array) -> tuple[Array, Array]:
        found, values = zip(
            *(each.terms(rows, own) for each, own in zip(parts, shared(multipliers), strict=True)), strict=True
        )
        return np.hstack(found)[:, order], np.hstack(values) if zero else np.sum(values, axis=0)

    return Equations(gradients if zero else gradients.sum(axis=0, keepdims=True), hessian, terms)


def class_errors(estimator: LinearEstimator, estimate: Estimate) -> Inference:
    """The covariance is of each class's intercept and coefficients in turn, less the first class's."""
    plain = cast(Classes, estimator.plain if isinstance(estimator, Bounded) else estimator)
    data, family, point, case = (
        plain.data,
        cast(Multinomial, plain.options.family),
        point_of(estimate),
        estimate.solution.certificate.case,
    )
    if case == "degenerate" or not point[1:].any() or estimate.derivatives is None:
        return Inference(None, reason=NOT_SMOOTH)
    (curvature, descent), order, centre = (
        estimate.derivatives,
        places(*point.T.shape),
        np.r_[plain.moments.mean[:-1], 0.0],
    )
    canonical = partial(CanonicalRows.of, centre=0 * centre[:-1], to_coefficients=plain.to_coefficients)
    read = partial(rows_of, canonical=canonical, offset=None, plain=point)
    if isinstance(estimator, Bounded) and isinstance(estimate, BoundedEstimate):
        every = zip(estimator.parts, estimator.system.summaries, estimate.held, estimate.prices, strict=True)
        binding = [(part, summary, limits) for part, summary, limits, prices in every if prices[0] > 0]
    elif case == "slack":
        binding = []
    else:
        joint = plain.joint
        summary = data.reduce(
            lambda blocks: merge_all(operator.add, (joint.summarise(read(block)) for block in blocks)), centre=centre
        )
        binding = [(joint, summary, np.array([estimate.solution.eps]))]
    equations = [
        _pooled(
            [cast(Equations, part.equations(summary, each, limits, limits >= 0)) for each in point.T],
            limits[0] < ROUNDED_EPS,
            order,
        )
        for part, summary, limits in binding
    ]
    bounds = Binding.of(equations, curvature, descent, read) if equations else None
    if (bread := bounds.bread if bounds else np.linalg.inv(curvature)) is None:
        return Inference(None, reason=NOT_SMOOTH)
    # The loss's own terms, with any ridge's, are those of one score without a bound.
    free = replace(estimate.solution, certificate=Certificate("exact", "slack"))
    influences = [
        Influence(
            canonical=plain.canonical, problem=plain.single, solution=replace(free, w=each[1:]),
            decomposition=plain.decomposition, root=plain.covered_root, centre=centre, curvature=curvature,
            descent=descent,
        )
        for each in point.T
    ]  # fmt: skip
    basis, count, mean_weight = plain.basis, data.counts.used, plain.moments.weight / data.counts.used

    def scores(block: Block) -> tuple[Array, Array]:
        rows, columns = canonical(block), basis.reduce(block.values)
        residuals = family.contrasts @ family.derivatives(rows.y, rows.z @ point @ family.contrasts)[0].T
        own = np.hstack([each.scores(columns, its, 1.0)[0] for each, its in zip(influences, residuals, strict=True)])[
            :, order
        ]
        found = bounds.scores(block) if bounds else np.zeros(own.shape)
        found[:, : len(order)] += own
        return found * (rows.weights / mean_weight / (1 if block.counts is None else block.counts))[:, None], np.zeros(
            len(own)
        )

    data.source.verify()
    if (found := meat(data, scores, centre)).clusters == 1:
        return Inference(None, 1, "There are no standard errors, as all rows are in one cluster.")
    cov_type = plain.options.cov_type or ("HC1" if found.clusters else family.cov_type)
    factor = hc1_factor(count, len(order), found.clusters) if cov_type == "HC1" else 1.0
    bread = np.kron((family.contrasts.T - family.contrasts.T[0])[1:], plain.to_params)[:, order] @ bread / count
    covariance, reason = found.covariance(bread, factor)
    return Inference(covariance, found.clusters, reason, cov_type)
