"""Standard errors for several classes: each score's equations as for one, and each bound's added over them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import numpy as np
import scipy

from fairstats.bounds.base import Equations, Influence
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array
from fairstats.formula.model_data import Block
from fairstats.inference.sandwich import Inference, ScoreSums
from fairstats.regression.covariance.binding import NOT_SMOOTH, BindingBounds
from fairstats.regression.covariance.scores import ONE_CLUSTER, Ridge, clusters_of, cov_type_of, sum_scores
from fairstats.regression.likelihoods.multinomial import MultinomialGLM, places
from fairstats.regression.model import BoundedEstimate, BoundedRegression
from fairstats.solvers.quadratic import ROUNDED_EPS


def class_errors(regression: BoundedRegression, estimate: BoundedEstimate) -> Inference:
    """The covariance is of each class's intercept and coefficients in turn, less the first class's."""
    likelihood = cast(MultinomialGLM, regression.likelihood)
    coordinates = regression.coordinates
    points = estimate.optimum.point
    order = places(*points.T.shape)

    equations = []
    standing = estimate.standing
    for part, limits, prices in zip(regression.parts, standing.training_limits, standing.prices, strict=True):
        if prices[0] > 0:
            by_score = [part.equations(regression.summaries[part], point, limits, prices > 0) for point in points.T]
            equations.append(_pooled(cast(list[Equations], by_score), limits[0] < ROUNDED_EPS, order))
    binding = BindingBounds.of(equations, *likelihood.derivatives(estimate.optimum))
    if binding is None:
        return Inference(None, reason=NOT_SMOOTH)

    family = likelihood.family
    contrasts = likelihood.contrasts
    reader = regression.reader
    roles = regression.data.roles
    count = regression.data.counts.used
    mean_weight = coordinates.moments.weight / count
    ridge = Ridge(coordinates.canonical, coordinates.basis) if coordinates.ridge else None

    def score_sums(block: Block) -> ScoreSums:
        rows = reader.of_centred(block)
        slopes, _ = family.derivatives(rows.y, rows.z @ points @ contrasts)
        by_score = []
        for residuals, point in zip(contrasts @ slopes.T, points.T, strict=True):
            of_loss = -residuals[:, None] * rows.z
            if ridge:
                of_loss[:, 1:] += ridge.scores(block, point[1:])
            by_score.append(of_loss)
        bounds = binding.influence(rows, len(order))
        on_gradient = np.hstack(by_score)[:, order] + bounds.factors @ bounds.loadings
        scores = np.hstack([on_gradient, bounds.on_equations]) * (rows.mass / mean_weight)[:, None]
        return ScoreSums.of(scores, block.counts, clusters_of(block, roles))

    meat = sum_scores(coordinates, score_sums).meat()
    if meat.clusters == 1:
        return Inference(None, 1, ONE_CLUSTER)
    cov_type = cov_type_of(regression)
    against_first = (contrasts.T - contrasts.T[0])[1:]
    bread = np.kron(against_first, coordinates.to_params)[:, order] @ binding.bread / count
    covariance, reason = meat.covariance(bread, meat.factor(len(order)) if cov_type == "HC1" else 1.0)
    return Inference(covariance, meat.clusters, reason, cov_type)


def _pooled(by_score: Sequence[Equations], is_zero: bool, order: Array) -> Equations:
    """Under a bound of 0 each score has equations of its own. Any other bound is one equation, their sum."""

    def with_multipliers(multipliers: Array) -> list[tuple[Equations, Array]]:
        shared = np.split(multipliers, len(by_score)) if is_zero else [multipliers] * len(by_score)
        return list(zip(by_score, shared, strict=True))

    def hessian(multipliers: Array) -> Array:
        blocks = [equations.hessian(own) for equations, own in with_multipliers(multipliers)]
        return np.asarray(scipy.linalg.block_diag(*blocks)[np.ix_(order, order)])

    def influence(rows: Rows, multipliers: Array) -> Influence:
        parts = [equations.influence(rows, own) for equations, own in with_multipliers(multipliers)]
        on_gradient = np.hstack([part.on_gradient(rows.z) for part in parts])[:, order]
        on_equations = [part.on_equations for part in parts]
        return Influence.dense(on_gradient, np.hstack(on_equations) if is_zero else np.sum(on_equations, axis=0))

    gradients = scipy.linalg.block_diag(*(equations.gradients for equations in by_score))[:, order]
    return Equations(gradients if is_zero else gradients.sum(axis=0, keepdims=True), hessian, influence)
