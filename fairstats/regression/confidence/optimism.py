"""Bounds on decisions that hold on new rows, on average.

The search for a model can fit the very people who lie near the cutoff, so a limit that it just meets is usually missed
on others. That shortfall is the fit's optimism. Cross-validation estimates it, and the limits are tightened by it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairstats.bounds.base import System
from fairstats.bounds.new_rows.forecast import forecast, rate_errors
from fairstats.bounds.new_rows.margins import badness
from fairstats.core.arrays import Array, split
from fairstats.regression.confidence.resampling import Resampling
from fairstats.regression.model import BoundedEstimate, BoundedRegression

# Each fold costs a whole search.
FOLDS = 3
# So few folds give a rough estimate. It is taken to be at most so many standard errors of the rates themselves.
MOST_OPTIMISM = 2.0


def aimed_at_new_rows(regression: BoundedRegression, limit: float, method: str) -> BoundedEstimate:
    """If no model meets the tighter limits, this is the nearest that was found. Its forecast then falls short."""
    parts = regression.parts
    limits = regression.limits(limit)
    sample = regression.sample
    resampling = Resampling.of(regression.applicants) if sample is None else Resampling.of_block(sample)
    estimate = regression.solve(limits, limits, method)
    if not estimate.multipliers.any():
        return with_forecast(regression, estimate, resampling, [np.zeros(len(part)) for part in parts])

    optimism = _optimism(regression, estimate, resampling)
    for share in (1.0, 0.5):
        training_limits = [
            _tightened(own, share * margins, part.bound.lower) if part.bound.decides else own
            for part, own, margins in zip(parts, limits, optimism, strict=True)
        ]
        if all(map(np.array_equal, training_limits, limits)):
            break
        if (tighter := regression.useful(limits, training_limits, method)) is not None:
            estimate = tighter
            break
    return with_forecast(regression, estimate, resampling, optimism)


def with_forecast(
    regression: BoundedRegression, estimate: BoundedEstimate, resampling: Resampling, optimism: Sequence[Array]
) -> BoundedEstimate:
    """With what to expect of its bounds on decisions on new rows."""
    errors = _rate_errors(regression, estimate, resampling)
    expected = forecast(regression.parts, estimate.standing.values, optimism, errors)
    return replace(estimate, standing=replace(estimate.standing, expected=expected))


def shortfall_on_sample(regression: BoundedRegression, system: System, point: Array) -> Array:
    """For each inequality, how much worse a fit to reweighted rows does on the sample than on its own `system`."""
    decision = system.decided(point, regression.decision)
    on_own_rows = badness(regression.parts, system.values(point, decision))
    on_sample = badness(regression.parts, regression.system.values(point, decision))
    with np.errstate(invalid="ignore"):
        return on_sample - on_own_rows


def out_of_fold(regression: BoundedRegression, estimate: BoundedEstimate, resampling: Resampling, folds: int) -> Array:
    """For each inequality, how much worse a fit to the other folds does on a fold than on its own rows."""
    generator = np.random.default_rng(regression.options.seed)
    shortfalls = []
    for left_out in generator.multinomial(resampling.copies, [1 / folds] * folds).T:
        refit = regression.refitted(estimate, resampling.weights(resampling.copies - left_out))
        if refit is not None:
            shortfalls.append(folds * shortfall_on_sample(regression, *refit))  # the fold is that share of all rows
    if not shortfalls:
        return np.zeros(sum(map(len, regression.parts)))
    return np.nan_to_num(np.mean(shortfalls, axis=0), posinf=0.0, neginf=0.0)


def _optimism(regression: BoundedRegression, estimate: BoundedEstimate, resampling: Resampling) -> list[Array]:
    """For each part. Optimism falls with the square root of the rows, and the folds' fits had fewer."""
    estimated = out_of_fold(regression, estimate, resampling, FOLDS) * np.sqrt(1 - 1 / FOLDS)
    by_part = split(estimated, list(map(len, regression.parts)))
    return [
        np.zeros(len(optimism)) if errors is None else np.clip(optimism, 0, MOST_OPTIMISM * np.nan_to_num(errors))
        for optimism, errors in zip(by_part, _rate_errors(regression, estimate, resampling), strict=True)
    ]


def _rate_errors(
    regression: BoundedRegression, estimate: BoundedEstimate, resampling: Resampling
) -> list[Array | None]:
    rows = regression.deciding_rows
    assert rows is not None and estimate.decision is not None
    favoured = estimate.decision.favours(rows.linear(estimate.optimum.point))
    return rate_errors(regression.parts, rows, favoured, resampling.clusters)


def _tightened(limits: Array, margins: Array, lower: bool) -> Array:
    """No limit is moved past equality, which is a ratio of 1 or a gap of 0."""
    return np.minimum(limits + margins, 1.0) if lower else np.maximum(limits - margins, 0.0)
