"""A linear fit's standard errors: its rows' influence, summed in a sandwich, with their degrees of freedom."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairstats.bounds.base import Equations
from fairstats.bounds.cod import Covers
from fairstats.core.aliasing import Basis
from fairstats.core.arrays import Array, invert_triangle
from fairstats.errors import ConvergenceError, InputError, SeparationError, listing
from fairstats.formula.model_data import Block
from fairstats.inference.degrees_of_freedom import ENOUGH, by_cluster, by_row, may_have_few
from fairstats.inference.sandwich import (
    FULL_LEVERAGE,
    LEVERAGE_POWERS,
    MOST_LEVERAGE,
    NOT_SMOOTH,
    Inference,
    Meat,
    hc1_factor,
    inflation,
    meat,
)
from fairstats.regression.confidence.bootstrap import MIN_UNITS, Resampling
from fairstats.regression.confidence.one_step import resampled_fits
from fairstats.regression.coordinates import LinearEstimator, RowDerivatives, point_of
from fairstats.regression.covariance.binding import Binding
from fairstats.regression.covariance.class_errors import class_errors
from fairstats.regression.covariance.influence import Influence
from fairstats.regression.fit import BoundedEstimate
from fairstats.regression.model import Bounded
from fairstats.solvers.certificate import Certificate
from fairstats.solvers.quadratic import Estimate

RESAMPLES = 500
MANY_ROWS = 50_000


@dataclass(frozen=True, eq=False, kw_only=True)
class RowTerms:
    """What a worker needs to turn a block into its terms in the sandwich.

    Blocks come less `centre`, which leaves the response as it was, so that a constraint can pick rows by its value.
    `whitener` makes the loss's curvature the identity, `stretch` is the most by which it lengthens a squared length,
    and `unit` is the size of a typical residual.
    """

    influence: Influence
    basis: Basis
    derivatives: RowDerivatives
    covers: Covers
    covered_share: float
    mean_response: float
    mean_weight: float
    count: int
    whitener: Array
    stretch: float
    unit: float
    cov_type: str
    binding: Binding | None
    corrections: Callable[[Block], Array] | None

    def _rows(self, block: Block) -> tuple[Array, Array, Array, Array | float]:
        """Centred rows in the basis, the sampling weight of each copy of them, and the loss's two derivatives."""
        block.values[:, -1] -= self.mean_response
        rows = self.basis.reduce(block.values)
        weights = block.weights_or_ones / (
            self.mean_weight if block.counts is None else self.mean_weight * block.counts
        )
        return rows, weights, *self.derivatives(rows, block)

    def _canonical(self, rows: Array) -> Array:
        return np.c_[np.ones(len(rows)), rows[:, :-1] @ self.influence.canonical.to_params]

    def _orthonormal(self, rows: Array, weights: Array, information: Array | float) -> Array:
        return self._canonical(rows) @ self.whitener * np.sqrt(weights * information / self.count)[:, None]

    def orthonormal(self, block: Block) -> tuple[Array, Array]:
        rows, weights, _, information = self._rows(block)
        return self._orthonormal(rows, weights, information), weights

    def scores(self, block: Block) -> tuple[Array, Array]:
        cover = self.covers(block.values[:, -1]) / self.covered_share if self.covers else 1.0
        added = self.binding.scores(block) if self.binding else None
        rest = self.corrections(block) if self.corrections else None
        rows, weights, residuals, information = self._rows(block)
        scores, squares = self.influence.scores(rows, residuals, cover)
        if rest is not None:
            scores[:, : rest.shape[1]] += rest
        if added is not None:
            added[:, : scores.shape[1]] += scores
            scores = added
        factors = weights / self.unit
        if self.cov_type in LEVERAGE_POWERS:
            factors *= np.sqrt(
                inflation((self._orthonormal(rows, weights, information) ** 2).sum(axis=1), self.cov_type)
            )
        scores *= factors[:, None]
        return scores, squares * information * weights * np.maximum(weights, 1) * (self.stretch / self.count)

    def unmixed(self, scales: Array, block: Block) -> tuple[Array, Array]:
        """Quicker than `scores`, but looser on the leverage. `scales` times a row's squares is at least its |z|²."""
        cover = self.covers(block.values[:, -1]) / self.covered_share if self.covers else 1.0
        rows, weights, residuals, information = self._rows(block)
        scores = self.influence.unmixed(rows, residuals, cover, weights / self.unit)
        squares = 1 + np.square(rows[:, :-1], out=rows[:, :-1]) @ scales
        return scores, squares * information * weights * np.maximum(weights, 1) * (self.stretch / self.count)

    def noise(self, block: Block) -> Array:
        """The loss's own part of the meat, and the information."""
        rest = self.corrections(block) if self.corrections else 0.0
        rows, weights, residuals, information = self._rows(block)
        z, mass = self._canonical(rows), block.weights_or_ones / self.mean_weight
        own = (rest - z * residuals[:, None]) / self.unit
        return np.array([(own.T * (mass * weights)) @ own, (z.T * (mass * information)) @ z])


def standard_errors(estimator: LinearEstimator, estimate: Estimate) -> Inference:
    if estimator.options.kernel is not None:
        return Inference(None, reason="A kernel fit has no meaningful coefficients.")
    if estimator.data.counts.used <= estimator.rank(estimate):
        return Inference(None, reason="There are no standard errors, as there are no more rows than coefficients.")
    if estimator.options.family.outputs > 1:
        return class_errors(estimator, estimate)
    if not isinstance(estimator, Bounded):
        return _sandwich(estimator, estimate, [])
    assert isinstance(estimate, BoundedEstimate)
    if estimate.solution.certificate.case == "degenerate":
        return Inference(None, reason=NOT_SMOOTH)
    system, point = estimator.system, point_of(estimate)
    equations = [
        part.equations(summary, point, limits, prices > 0)
        for part, summary, limits, prices in zip(
            system.parts, system.summaries, estimate.held, estimate.prices, strict=True
        )
        if (prices > 0).any()
    ]
    if None in equations:
        return _without_zeros(estimator, estimate, _resampled(estimator, estimate))
    # The loss's own terms are those of a fit without a bound.
    free = replace(estimate, solution=replace(estimate.solution, certificate=Certificate("exact", "slack")))
    return _without_zeros(estimator, estimate, _sandwich(estimator, free, [each for each in equations if each]))


def _resampled(estimator: Bounded, estimate: BoundedEstimate) -> Inference:
    estimator.data.source.verify()
    resampling = Resampling.of(estimator)
    if resampling.count < MIN_UNITS:
        return Inference(
            None, reason=f"There are no standard errors, as resampling needs {MIN_UNITS} {resampling.noun}."
        )
    fits = resampled_fits(estimator, estimate, resampling.draws(RESAMPLES, estimator.options.seed))
    if len(points := np.array([point for _, point in fits])) < 0.9 * RESAMPLES:
        return Inference(None, reason=NOT_SMOOTH)
    clusters = resampling.count if resampling.noun == "clusters" else None
    return Inference(
        np.atleast_2d(np.cov(estimator.to_params @ (points - points[0]).T)), clusters, cov_type="bootstrap"
    )


def _without_zeros(estimator: Bounded, estimate: Estimate, inference: Inference) -> Inference:
    if inference.covariance is None or not (zeros := estimator.held_at_zero(estimate)):
        return inference
    blank = np.isin(["Intercept", *estimator.data.design.names[estimator.read]], zeros)
    reason = f"A sign holds {listing(zeros, 12)} at 0. That has no standard error, and the others take it as fixed."
    covariance = np.where(blank | blank[:, None], np.nan, inference.covariance)
    return replace(inference, covariance=covariance, reason=" ".join(filter(None, [inference.reason, reason])))


def _sandwich(estimator: LinearEstimator, estimate: Estimate, equations: list[Equations]) -> Inference:
    data, options, moments, covered = estimator.data, estimator.options, estimator.moments, estimator.covered
    w, count, clustered = estimate.solution.w, data.counts.used, data.roles.cluster is not None
    freedom, centre = count - estimator.rank(estimate), np.r_[moments.mean[:-1], 0.0]
    curvature, descent = estimate.derivatives or (np.eye(len(w) + 1), np.r_[0.0, estimator.problem.q - w])
    influence = Influence(
        canonical=estimator.canonical, problem=estimator.problem, solution=estimate.solution,
        decomposition=estimator.decomposition, root=estimator.covered_root,
        centre=estimator.basis.reduce((covered.mean - moments.mean)[None])[0], curvature=curvature, descent=descent,
    )  # fmt: skip
    binding = None
    if equations and isinstance(estimator, Bounded):
        binding = Binding.of(equations, curvature, descent, estimator.reader(centre))
    if (bread := binding.bread if binding else influence.bread()) is None:
        return Inference(None, reason=NOT_SMOOTH)
    whitener = invert_triangle(np.linalg.cholesky(curvature).T) if estimate.derivatives else curvature
    cov_type = options.cov_type or ("HC1" if clustered else options.family.cov_type)
    terms = RowTerms(
        influence=influence, basis=estimator.basis, derivatives=estimator.row_derivatives(estimate),
        covers=options.constraint.covers, covered_share=covered.weight / moments.weight, mean_response=moments.mean[-1],
        mean_weight=moments.weight / count, count=count, whitener=whitener,
        unit=moments.sd[-1] if options.family.least_squares else 1.0, cov_type=cov_type,
        stretch=1 / np.linalg.eigvalsh(curvature)[0] if estimate.derivatives else 1.0, binding=binding,
        corrections=estimator.corrections(estimate),
    )  # fmt: skip
    data.source.verify()
    found = _meat(estimator, terms, centre)
    if found.count != count:
        raise InputError(f"The data had {count:,} usable rows at the fit, but has {found.count:,} now. Fit again.")
    if found.clusters == 1:
        return Inference(None, 1, "There are no standard errors, as all rows are in one cluster.")

    factor = hc1_factor(count, count - freedom, found.clusters, data.nested_rank) if cov_type == "HC1" else 1.0
    if cov_type == "classical":
        try:
            found.products[: len(w) + 1, : len(w) + 1] += _one_variance(estimator, terms, centre)
        except (SeparationError, ConvergenceError):
            return Inference(None, reason="There are no classical errors, as the model has no fit without the bound.")
    to_params = estimator.to_params
    bread = to_params @ bread * (terms.unit / count)
    covariance, reason = found.covariance(bread, factor, _reported(estimator))
    lengths = np.abs(bread).max(axis=1)
    if not np.isfinite(covariance).all() or ((lengths > 0) & (lengths < 1e-150)).any():
        reason = "There are no standard errors, as their squares are out of range. Express the columns in other units."
        return Inference(None, reason=reason)

    inference, unit = Inference(covariance, found.clusters, reason, cov_type), "cluster" if clustered else "row"
    if cov_type == "classical":
        return replace(inference, df=np.full(len(bread), float(freedom)) if options.family.least_squares else None)
    if not may_have_few(found.leverage, unit):
        return inference
    directions = (to_params @ whitener).T
    directions /= np.where((sizes := np.abs(directions).max(axis=0)) > 0, sizes, 1.0)
    summed = by_cluster if clustered else by_row
    most = FULL_LEVERAGE if cov_type in LEVERAGE_POWERS else MOST_LEVERAGE
    # With clusters in two ways, the way that leaves fewer degrees of freedom decides.
    ways = [replace(data, roles=replace(data.roles, cluster=each, second_cluster=None)) for each in data.roles.clusters]
    sums = (summed(each, terms.orthonormal, centre, directions, cov_type, most) for each in ways or [data])
    df = np.min([each.df(factor, ENOUGH[unit]) for each in sums], axis=0)
    return _with_df(estimator, inference, np.where(_reported(estimator), df, np.inf), unit)


def _meat(estimator: LinearEstimator, terms: RowTerms, centre: Array) -> Meat:
    """Columns whose cross-products were accurate enough for the fit need not be made orthogonal row by row."""
    data, options = estimator.data, estimator.options
    special = terms.binding or terms.corrections or options.ridge or data.roles.clusters
    if special or terms.cov_type in LEVERAGE_POWERS or estimator.moments.factored or terms.count < MANY_ROWS:
        return meat(data, terms.scores, centre)
    sd, mixing = np.linalg.norm(estimator.basis.root[:, :-1], axis=0), terms.influence.mixing
    scales = (np.linalg.norm(sd[:, None] * estimator.canonical.to_params, 2) / sd) ** 2
    found = meat(data, partial(terms.unmixed, scales), centre)
    return replace(found, products=mixing @ found.products @ mixing.T)


def _reported(estimator: LinearEstimator) -> Array:
    """Which of the intercept and the coefficients a user sees."""
    design = estimator.data.design
    return np.r_["Intercept" not in design.unreported, ~design.stand_ins[estimator.read]]


def _one_variance(estimator: LinearEstimator, terms: RowTerms, centre: Array) -> Array:
    """What the meat gains if the errors about the unconstrained fit have the variance that the family says."""
    unbounded = estimator.unbounded
    plain = replace(
        terms, derivatives=estimator.row_derivatives(unbounded), corrections=estimator.corrections(unbounded)
    )
    own, information = estimator.data.reduce(lambda blocks: sum(map(plain.noise, blocks)), centre=centre)  # type: ignore[misc]
    if plain.corrections is not None and unbounded.derivatives is not None:
        information = (unbounded.derivatives[0] - np.pad(estimator.penalty.T @ estimator.penalty, (1, 0))) * terms.count
    return np.asarray(dispersion(estimator, unbounded) / estimator.extent / terms.unit**2 * information - own)


def dispersion(estimator: LinearEstimator, estimate: Estimate) -> float:
    """Pearson's statistic over its degrees of freedom, or 1 if the family has no dispersion."""
    family, count, centre = estimator.options.family, estimator.data.counts.used, estimator.moments.mean[:-1]
    if not family.dispersed or count <= estimator.rank(estimate):
        return np.nan if family.dispersed else 1.0
    slopes, intercept = estimator.coefficients([estimate])[:, 0], estimate.intercept

    def squares(block: Block) -> Array:
        linear = (block.values[:, :-1] - centre) @ slopes + intercept + block.offset
        return np.asarray((block.values[:, -1] - family.mean(linear)) ** 2 / family.variance(linear))

    mean = estimate.deviance if family.least_squares else estimator.data.average(squares)
    return mean * count / (count - estimator.rank(estimate))


def _with_df(estimator: LinearEstimator, inference: Inference, df: Array, unit: str) -> Inference:
    inference, blank = replace(inference, df=None if np.isinf(df).all() else df), np.isnan(df)
    if not blank.any():
        return inference
    names = np.array(["Intercept", *estimator.data.design.names[estimator.read]])[blank].tolist()
    reason = f"No test is possible of {listing(names, 12)}: too much rests on a {unit} that is fitted all but exactly."
    reason = " ".join(filter(None, [inference.reason, reason]))
    if lone := estimator.data.lone_levels:
        reason += f" Only one row has {', '.join(lone[:12])}{' and more' if len(lone) > 12 else ''}."
    if estimator.options.cov_type in ("HC0", "HC1"):  # asked for by name, so they stay as other programs give them
        return replace(inference, reason=f"{reason} Those standard errors are too small.")
    covariance = np.where(blank | blank[:, None], np.nan, np.asarray(inference.covariance))
    return replace(inference, covariance=covariance, reason=f"{reason} Those have no standard error.")
