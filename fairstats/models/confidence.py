"""Tightening a bound so that it holds beyond the training rows."""

from __future__ import annotations

import numpy as np

from fairstats.core import calibration, irls
from fairstats.core.arrays import Array, ratio
from fairstats.core.problem import Problem
from fairstats.errors import InputError
from fairstats.models.likelihood import working
from fairstats.models.study import Study
from fairstats.models.uncertainty import cluster_keys

# Resampling fewer units than this says little about a tail.
MIN_UNITS = 20
MIN_EFFECTIVE = 15


class TooFewRows(InputError):
    """No training bound, not even 0, keeps the population's CoD within eps."""


def doubt(study: Study, eps: float) -> str | None:
    """A caution when a few rows carry a sensitive column, as resampling then cannot show how far it may be off."""
    if study.settings.confidence is None or eps == 1:
        return None
    block = study.rows.gather("confidence=")
    weights = np.ones(len(block.values)) if block.weights is None else block.weights
    units = np.arange(len(weights)) if block.clusters is None else cluster_keys(block.clusters)[0]
    roots, count = np.sqrt(weights / weights.sum())[:, None], len(study.rows.design.sensitive.names)
    left, singular, _ = np.linalg.svd(
        roots * ratio(block.values[:, :count] - study.moments.mean[:count], study.moments.sd[:count], 0.0), False
    )
    # A group of m rows gives each a leverage near 1/m. The effective count is Kish's, along the worst row's direction.
    whitened = left[:, singular > 1e-7]
    along = whitened @ whitened[(whitened**2).sum(axis=1).argmax()]
    shares = np.bincount(units, along**2)
    effective = shares.sum() ** 2 / (shares @ shares)
    if effective >= MIN_EFFECTIVE:
        return None
    return (
        f"The confidence is not to be relied on: some sensitive group or direction rests on the equivalent of only "
        f"{effective:.0f} {'rows' if block.clusters is None else 'clusters'}, too few to resample. "
        "Merge rare groups, trim extreme weights, or get more rows."
    )


def training_bound(study: Study, eps: float) -> float:
    """`eps` itself unless a confidence was asked for."""
    confidence, family = study.settings.confidence, study.settings.family
    if confidence is None or eps == 1:
        return eps
    block, basis, geometry = study.rows.gather("confidence="), study.basis, study.geometry
    units = np.arange(len(block.values)) if block.clusters is None else cluster_keys(block.clusters)[0]
    counted = f"{units.max() + 1:,} {'rows' if block.clusters is None else 'clusters'}"
    if units.max() + 1 < MIN_UNITS:
        raise TooFewRows(
            f"The sample is too small for confidence=: it has {counted}, and resampling needs {MIN_UNITS}."
        )

    def least_squares(weights: Array, root: Array) -> tuple[Problem, Array]:
        resampled = study.geometry_from(root)
        return resampled.problem, resampled.to_params

    refit: calibration.Refit = least_squares
    if family is not None:
        # One reweighted step from the sample's own fit stands for a resample's whole iteration.
        point = study.estimates([eps])[0].point
        z, y, offset, _ = working(block, study.moments.mean[:-1], study.to_coefficients)

        def one_step(weights: Array, root: Array) -> tuple[Problem, Array]:
            model = irls.Expansion.of(family, z, y, offset, weights, point).objective(geometry, point)
            curvature, linear = irls.profile(model, point)
            curvature += 1e-10 * model.curvature[0, 0] * np.eye(len(linear))
            resampled = study.geometry_from(root)
            read = slice(basis.n_sensitive * geometry.blind, None)
            change = np.linalg.solve(geometry.to_params[read], resampled.to_params[read])
            problem, back = resampled.problem.with_objective(change.T @ curvature @ change, linear @ change)
            return problem, resampled.to_params @ back

        refit = one_step

    rows, weights = (
        basis.reduce(block.values - study.moments.mean),
        np.ones(len(units)) if block.weights is None else block.weights,
    )
    count = calibration.resamples_for(confidence)
    resamples = calibration.resample(rows, weights, units, basis.root, basis.regular, count, study.settings.seed)
    bound, floor = calibration.calibrate(geometry, resamples, refit, eps, confidence)
    if bound is None:
        raise TooFewRows(
            f"The sample is too small to promise eps={eps:g} with {100 * confidence:g}% "
            f"confidence: with {counted}, even a "
            f"training bound of 0 leaves a CoD of up to {floor:.2g} in the population. Raise eps above that, lower the "
            "confidence, or get more rows."
        )
    return bound
