"""A linear fit's standard errors: its rows' influence, summed in a sandwich, with their degrees of freedom."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fairstats.constraints.base import Covers
from fairstats.core.aliasing import Basis
from fairstats.core.arrays import Array, invert_triangle
from fairstats.errors import ConvergenceError, InputError, SeparationError, listing
from fairstats.estimators.linear import LinearEstimator, RowDerivatives
from fairstats.formula.model_data import Block
from fairstats.inference import small_samples
from fairstats.inference.covariance import FULL_LEVERAGE, LEVERAGE_POWERS, Inference, inflation, meat
from fairstats.inference.influence import Influence
from fairstats.solvers.quadratic import Estimate

# By default, a residual that shows less than a tenth of its row's error is no guide to it.
MOST_LEVERAGE = 0.9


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
        rows, weights, residuals, information = self._rows(block)
        scores, squares = self.influence.scores(rows, residuals, cover)
        factors = weights / self.unit
        if self.cov_type in LEVERAGE_POWERS:
            factors *= np.sqrt(
                inflation((self._orthonormal(rows, weights, information) ** 2).sum(axis=1), self.cov_type)
            )
        scores *= factors[:, None]
        return scores, squares * information * weights * np.maximum(weights, 1) * (self.stretch / self.count)

    def noise(self, block: Block) -> Array:
        """The residuals' own part of the meat, the information, and the sum of their squares in every cell."""
        rows, weights, residuals, information = self._rows(block)
        z, mass, residuals = self._canonical(rows), block.weights_or_ones / self.mean_weight, residuals / self.unit
        parts = [(z.T * (mass * each)) @ z for each in (weights * residuals**2, information)]
        return np.array([*parts, np.full_like(parts[0], mass @ residuals**2)])


def standard_errors(estimator: LinearEstimator, estimate: Estimate) -> Inference:
    data, options, moments, covered = estimator.data, estimator.options, estimator.moments, estimator.covered
    w, count, clustered = estimate.solution.w, data.counts.used, data.roles.cluster is not None
    if options.kernel is not None:
        return Inference(None, reason="A kernel fit has no meaningful coefficients.")
    if (freedom := count - len(w) - 1) <= 0:
        return Inference(None, reason="There are no standard errors, as there are no more rows than coefficients.")
    curvature, descent = estimate.derivatives or (np.eye(len(w) + 1), np.r_[0.0, estimator.problem.q - w])
    influence = Influence(
        canonical=estimator.canonical, problem=estimator.problem, solution=estimate.solution,
        decomposition=estimator.decomposition, root=estimator.covered_root,
        centre=estimator.basis.reduce((covered.mean - moments.mean)[None])[0], curvature=curvature, descent=descent,
    )  # fmt: skip
    if (bread := influence.bread()) is None:
        reason = "There are no standard errors, as this optimum does not change smoothly with the data."
        return Inference(None, reason=reason)
    whitener = invert_triangle(np.linalg.cholesky(curvature).T) if estimate.derivatives else curvature
    cov_type = options.cov_type or ("HC1" if clustered else options.family.cov_type)
    terms = RowTerms(
        influence=influence, basis=estimator.basis, derivatives=estimator.row_derivatives(estimate),
        covers=options.constraint.covers, covered_share=covered.weight / moments.weight, mean_response=moments.mean[-1],
        mean_weight=moments.weight / count, count=count, whitener=whitener, unit=moments.sd[-1], cov_type=cov_type,
        stretch=1 / np.linalg.eigvalsh(curvature)[0] if estimate.derivatives else 1.0,
    )  # fmt: skip
    centre = np.r_[moments.mean[:-1], 0.0]
    data.source.verify()
    found = meat(data, terms.scores, centre)
    if found.count != count:
        raise InputError(f"The data had {count:,} usable rows at the fit, but has {found.count:,} now. Fit again.")
    if found.clusters == 1:
        return Inference(None, 1, "There are no standard errors, as all rows are in one cluster.")

    # The small-sample factors are statsmodels', which for clusters are Stata's.
    factor = (
        count / freedom if found.clusters is None else found.clusters / (found.clusters - 1) * (count - 1) / freedom
    )
    factor = factor if cov_type == "HC1" else 1.0
    products = found.products * factor
    if cov_type == "classical":
        try:
            products[: len(w) + 1, : len(w) + 1] += _one_variance(estimator, terms, centre, freedom)
        except (SeparationError, ConvergenceError):
            return Inference(None, reason="There are no classical errors, as the model has no fit without the bound.")
    slopes = estimator.to_coefficients[estimator.read]
    to_params = np.block([[1.0, -centre[:-1][estimator.read] @ slopes], [np.zeros((len(slopes), 1)), slopes]])
    bread = to_params @ bread * (terms.unit / count)
    with np.errstate(over="ignore", invalid="ignore"):
        covariance = bread @ products @ bread.T
    lengths = np.abs(bread).max(axis=1)
    if not np.isfinite(covariance).all() or ((lengths > 0) & (lengths < 1e-150)).any():
        reason = "There are no standard errors, as their squares are out of range. Express the columns in other units."
        return Inference(None, reason=reason)

    inference, unit = Inference(covariance, found.clusters, None, cov_type), "cluster" if clustered else "row"
    if cov_type == "classical":
        return replace(inference, df=np.full(len(bread), float(freedom)) if options.family.least_squares else None)
    if not small_samples.may_have_few(found.leverage, unit):
        return inference
    directions = (to_params @ whitener).T
    directions /= np.where((sizes := np.abs(directions).max(axis=0)) > 0, sizes, 1.0)
    summed = small_samples.by_cluster if clustered else small_samples.by_row
    most = FULL_LEVERAGE if cov_type in LEVERAGE_POWERS else MOST_LEVERAGE
    df = summed(data, terms.orthonormal, centre, directions, cov_type, most).df(factor, unit)
    return _with_df(estimator, inference, df, unit)


def _one_variance(estimator: LinearEstimator, terms: RowTerms, centre: Array, freedom: int) -> Array:
    """What the meat gains if the errors about the unconstrained fit have the variance that the family says."""
    plain = replace(terms, derivatives=estimator.row_derivatives(estimator.estimates([1.0])[0]))
    own, information, squares = estimator.data.reduce(lambda blocks: sum(map(plain.noise, blocks)), centre=centre)  # type: ignore[misc]
    dispersion = squares[0, 0] / freedom if estimator.options.family.least_squares else terms.unit**-2
    return np.asarray(dispersion * information - own)


def _with_df(estimator: LinearEstimator, inference: Inference, df: Array, unit: str) -> Inference:
    inference, blank = replace(inference, df=None if np.isinf(df).all() else df), np.isnan(df)
    if not blank.any():
        return inference
    names = np.array(["Intercept", *estimator.data.design.names[estimator.read]])[blank].tolist()
    reason = f"No test is possible of {listing(names, 12)}: too much rests on a {unit} that is fitted all but exactly."
    if lone := estimator.data.lone_levels:
        reason += f" Only one row has {', '.join(lone[:12])}{' and more' if len(lone) > 12 else ''}."
    if estimator.options.cov_type in ("HC0", "HC1"):  # asked for by name, so they stay as other programs give them
        return replace(inference, reason=f"{reason} Those standard errors are too small.")
    covariance = np.where(blank | blank[:, None], np.nan, np.asarray(inference.covariance))
    return replace(inference, covariance=covariance, reason=f"{reason} Those have no standard error.")
