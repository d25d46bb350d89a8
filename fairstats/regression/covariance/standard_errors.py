"""A regression's standard errors: its rows' scores, summed in the sandwich, with their degrees of freedom."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fairstats.bounds.base import Equations
from fairstats.core.arrays import Array
from fairstats.errors import ConvergenceError, InputError, SeparationError, listing
from fairstats.formula.applicants import all_applicants
from fairstats.formula.design import Subterm
from fairstats.inference.combinations import Relevelled
from fairstats.inference.degrees_of_freedom import may_have_few
from fairstats.inference.sandwich import Inference, ScoreSums
from fairstats.regression.confidence.one_step import resampled_fits
from fairstats.regression.confidence.resampling import MIN_UNITS, Resampling
from fairstats.regression.covariance.binding import NOT_SMOOTH, BindingBounds
from fairstats.regression.covariance.classes import class_errors
from fairstats.regression.covariance.few_units import degrees_of_freedom
from fairstats.regression.covariance.scores import ONE_CLUSTER, RowScores, cov_type_of, sum_scores
from fairstats.regression.likelihoods.multinomial import MultinomialGLM
from fairstats.regression.model import BoundedEstimate, BoundedRegression
from fairstats.solvers.quadratic import Estimate

RESAMPLES = 500


def standard_errors(regression: BoundedRegression, estimate: BoundedEstimate) -> Inference:
    optimum = estimate.optimum
    if reason := _why_none(regression, optimum):
        return Inference(None, reason=reason)
    if optimum.certificate.case == "degenerate" or not (estimate.is_slack or optimum.w.any()):
        return Inference(None, reason=NOT_SMOOTH)
    if isinstance(regression.likelihood, MultinomialGLM):
        return class_errors(regression, estimate)

    equations = binding_equations(regression, estimate)
    if equations is None:
        return _without_zeros(regression, estimate, _resampled(regression, estimate))
    if regression.options.has_lone_eps and equations and _has_idle_equation(equations[0]):
        return Inference(None, reason=NOT_SMOOTH)
    return _without_zeros(regression, estimate, _sandwich(regression, optimum, equations))


def binding_equations(regression: BoundedRegression, estimate: BoundedEstimate) -> list[Equations] | None:
    """Those of each bound that binds. None if one of them has none to give."""
    equations = []
    standing = estimate.standing
    for part, limits, prices in zip(regression.parts, standing.training_limits, standing.prices, strict=True):
        if not (prices > 0).any():
            continue
        of_part = part.equations(regression.summaries[part], estimate.optimum.point, limits, prices > 0)
        if of_part is None:
            return None
        equations.append(of_part)
    return equations


def unbounded_errors(regression: BoundedRegression) -> Inference:
    """Those of the fit without bounds. A model of several classes is given none."""
    optimum = regression.likelihood.unbounded
    if _why_none(regression, optimum) or isinstance(regression.likelihood, MultinomialGLM):
        return Inference(None)
    return _sandwich(regression, optimum, [])


def _why_none(regression: BoundedRegression, optimum: Estimate) -> str | None:
    if regression.options.kernel is not None:
        return "A kernel fit has no meaningful coefficients."
    if regression.data.counts.used <= regression.likelihood.rank(optimum):
        return "There are no standard errors, as there are no more rows than coefficients."
    return None


def _has_idle_equation(equations: Equations) -> bool:
    """At an eps of 0, an attribute may happen to go with no predictor at all. In other samples it would bind."""
    count = len(equations.gradients)
    return count > 1 and bool(np.linalg.matrix_rank(equations.gradients, 1e-11) < count)


def _sandwich(regression: BoundedRegression, optimum: Estimate, equations: Sequence[Equations]) -> Inference:
    likelihood = regression.likelihood
    coordinates = regression.coordinates
    count = regression.data.counts.used
    rank = likelihood.rank(optimum)
    binding = BindingBounds.of(equations, *likelihood.derivatives(optimum))
    if binding is None:
        return Inference(None, reason=NOT_SMOOTH)

    has_other_rows = bool(regression.data.counts.without_outcome) and any(binding.of_applicants)
    if has_other_rows:
        total_weight = regression.over_applicants(lambda rows: rows.mass.sum())
        binding = replace(binding, observed_share=coordinates.moments.weight / total_weight)

    cov_type = cov_type_of(regression)
    scores = RowScores.of(regression, optimum, binding, cov_type)
    sums = sum_scores(coordinates, scores.sums)
    if has_other_rows:
        sums += sum_scores(coordinates, scores.sums_without_outcome, all_applicants(regression.data).without_outcome)
    meat = sums.meat()
    if meat.count != count:
        raise InputError(f"The data had {count:,} usable rows at the fit, but has {meat.count:,} now. Fit again.")
    if meat.clusters == 1:
        return Inference(None, 1, ONE_CLUSTER)
    if cov_type == "classical":
        own = slice(len(optimum.point))
        try:
            meat.products[own, own] += _for_one_variance(regression, scores)
        except (SeparationError, ConvergenceError):
            return Inference(None, reason="There are no classical errors, as the model has no fit without the bound.")

    factor = meat.factor(rank, regression.data.nested_rank, _exact_rows(regression, sums)) if cov_type == "HC1" else 1.0
    bread = coordinates.to_params @ binding.bread * (scores.unit / count)
    covariance, reason = meat.covariance(bread, factor, _reported(regression))
    sizes = np.abs(bread).max(axis=1)
    if not np.isfinite(covariance).all() or ((sizes > 0) & (sizes < 1e-150)).any():
        reason = "There are no standard errors, as their squares are out of range. Express the columns in other units."
        return Inference(None, reason=reason)

    inference = Inference(covariance, meat.clusters, reason, cov_type)
    if cov_type == "classical":
        has_exact_t = regression.options.family.least_squares
        return replace(inference, df=np.full(len(bread), float(count - rank))) if has_exact_t else inference
    unit = "row" if meat.clusters is None else "cluster"
    if not may_have_few(sums.most_leverage, unit):
        return inference
    return _with_few_units(regression, inference, scores, factor, unit)


def _exact_rows(regression: BoundedRegression, sums: ScoreSums) -> int:
    """Those that HC1's factor leaves out. Asked for by name, it leaves out only what other programs do."""
    absorbed = regression.data.absorbed
    singletons = absorbed.singletons if absorbed else 0
    return singletons if regression.options.cov_type == "HC1" else singletons + sums.exact


def _with_few_units(
    regression: BoundedRegression, inference: Inference, scores: RowScores, factor: float, unit: str
) -> Inference:
    """With the degrees of freedom of the coefficients, and of those that the largest levels as references give."""
    coordinates = regression.coordinates
    from_params = _to_largest_levels(regression)
    size = len(from_params)
    changed = np.flatnonzero((from_params != np.eye(size)).any(axis=1))
    # Both sets of coefficients go through the rows together, and those that they share only once.
    both = np.vstack([np.eye(size), from_params[changed]])
    places = np.arange(size)
    places[changed] = size + np.arange(len(changed))
    is_reported = _reported(regression)[np.r_[np.arange(size), changed]]
    df, errors = degrees_of_freedom(coordinates, scores, factor, (both * is_reported[:, None]) @ coordinates.to_params)
    df = np.where(is_reported, df, np.inf)
    if np.isinf(df[:size]).all():
        return inference

    covariance = from_params @ np.asarray(inference.covariance) @ from_params.T
    is_untestable = np.isnan(df[places])
    is_seen = ~is_untestable & (errors[places] > 0)
    if is_seen.any():
        scale = np.max(np.sqrt(np.abs(covariance.diagonal()[is_seen])) / errors[places][is_seen])
        relevelled = Relevelled(
            to_params=np.linalg.inv(from_params),
            covariance=np.where(is_untestable | is_untestable[:, None], np.nan, covariance),
            df=df[places],
            rough_errors=scale * errors[places],
        )
        inference = replace(inference, relevelled=relevelled)
    return _with_df(regression, inference, df[:size], unit)


def _to_largest_levels(regression: BoundedRegression) -> Array:
    """From the intercept and the coefficients to those that each main effect's largest level as its reference gives."""
    coordinates = regression.coordinates
    design = regression.data.design
    names = pd.Index(_names(regression))
    shares = np.r_[1.0, coordinates.moments.mean[:-1][coordinates.read]]
    matrix = np.eye(len(names))
    for subterm in (*design.sensitive.subterms, *design.predictors.subterms):
        columns = np.flatnonzero(names.isin(subterm.names) & ~names.isin(coordinates.aliased))
        if not (_has_reference(subterm) and len(columns)):
            continue
        largest = columns[shares[columns].argmax()]
        if shares[largest] > 1 - shares[names.isin(subterm.names)].sum():
            matrix[columns, largest] = -1.0  # the largest level's own place goes to the old reference
            matrix[0, largest] = 1.0
    return matrix


def _has_reference(subterm: Subterm) -> bool:
    """Whether it is a main effect with a column of 0 and 1 for each level but one."""
    contrast, *others = subterm.contrasts
    if others or contrast is None:
        return False
    return np.array_equal(contrast[contrast.any(axis=1)], np.eye(len(contrast) - 1))


def _for_one_variance(regression: BoundedRegression, scores: RowScores) -> Array:
    """What the meat gains if the errors about the unconstrained fit have the variance that the family says."""
    likelihood = regression.likelihood
    coordinates = regression.coordinates
    unbounded = likelihood.unbounded
    scores = replace(
        scores, derivatives=likelihood.row_derivatives(unbounded), corrections=likelihood.corrections(unbounded)
    )
    sums: Array = regression.data.reduce(
        lambda blocks: sum(map(scores.meat_and_information, blocks), np.zeros(1)), centre=coordinates.centre
    )
    observed, information = sums
    if scores.corrections is not None:  # the information is then not a sum over rows
        curvature, _ = likelihood.derivatives(unbounded)
        information = (curvature - np.pad(likelihood.penalty.T @ likelihood.penalty, (1, 0))) * scores.count
    return np.asarray(likelihood.dispersion(unbounded) / coordinates.extent / scores.unit**2 * information - observed)


def _resampled(regression: BoundedRegression, estimate: BoundedEstimate) -> Inference:
    """By the one-step bootstrap."""
    regression.data.source.verify()
    resampling = Resampling.of(regression.applicants)
    if resampling.count < MIN_UNITS:
        reason = f"There are no standard errors, as resampling needs {MIN_UNITS} {resampling.noun}."
        return Inference(None, reason=reason)
    draws = resampling.draws(RESAMPLES, regression.options.seed)
    points = np.array([point for _, point in resampled_fits(regression, estimate, draws)])
    if len(points) < 0.9 * RESAMPLES:
        return Inference(None, reason=NOT_SMOOTH)
    covariance = np.atleast_2d(np.cov(regression.coordinates.to_params @ (points - points[0]).T))
    return Inference(covariance, None if resampling.clusters is None else resampling.count, cov_type="bootstrap")


def _names(regression: BoundedRegression) -> Array:
    """Those of the covariance's rows."""
    return np.array(["Intercept", *regression.data.design.names[regression.coordinates.read]])


def _reported(regression: BoundedRegression) -> Array:
    """Which of those a user sees."""
    design = regression.data.design
    return np.r_["Intercept" not in design.unreported, ~design.stand_ins[regression.coordinates.read]]


def _blanked(inference: Inference, blank: Array) -> Inference:
    return replace(inference, covariance=np.where(blank | blank[:, None], np.nan, np.asarray(inference.covariance)))


def _with_reason(inference: Inference, reason: str) -> Inference:
    return replace(inference, reason=reason if inference.reason is None else f"{inference.reason} {reason}")


def _without_zeros(regression: BoundedRegression, estimate: BoundedEstimate, inference: Inference) -> Inference:
    zeros = regression.held_at_zero(estimate)
    if inference.covariance is None or not zeros:
        return inference
    reason = f"A sign holds {listing(zeros, 12)} at 0. That has no standard error, and the others take it as fixed."
    return _with_reason(_blanked(inference, np.isin(_names(regression), zeros)), reason)


def _with_df(regression: BoundedRegression, inference: Inference, df: Array, unit: str) -> Inference:
    """A coefficient whose degrees of freedom are NaN cannot be tested."""
    inference = replace(inference, df=None if np.isinf(df).all() else df)
    untestable = np.isnan(df)
    if not untestable.any():
        return inference
    names = _names(regression)[untestable].tolist()
    reason = f"No test is possible of {listing(names, 12)}: too much rests on a {unit} that is fitted all but exactly."
    if lone := regression.data.lone_levels:
        reason += f" Only one row has {', '.join(lone[:12])}{' and more' if len(lone) > 12 else ''}."
    if regression.options.cov_type in ("HC0", "HC1"):  # asked for by name, so they stay as other programs give them
        return _with_reason(inference, f"{reason} Those standard errors are too small.")
    return _with_reason(_blanked(inference, untestable), f"{reason} Those have no standard error.")
