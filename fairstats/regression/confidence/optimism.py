"""Bounds on decisions that hold on new rows, on average.

The search for a model can fit the very people who lie near the cutoff, so a limit that it just meets is usually missed
on others. That shortfall is the fit's optimism. Cross-validation estimates it, and the limits are tightened by it.
"""

from dataclasses import replace

import numpy as np

from fairstats.bounds.new_rows.forecast import forecast, rate_errors
from fairstats.bounds.new_rows.margins import badness
from fairstats.core.arrays import Array, split
from fairstats.regression.confidence.bootstrap import Resampling
from fairstats.regression.coordinates import point_of
from fairstats.regression.fit import BoundedEstimate
from fairstats.regression.model import Bounded

# Each fold costs a whole search.
FOLDS = 3
# So few folds give a rough estimate. It is taken to be at most so many standard errors of the rates themselves.
MOST_OPTIMISM = 2.0


def out_of_fold(estimator: Bounded, estimate: BoundedEstimate, resampling: Resampling, folds: int) -> Array:
    """For each inequality, how much worse a fit to the other folds does on a fold than on its own rows."""
    generator, copies, parts = np.random.default_rng(estimator.options.seed), resampling.copies, estimator.parts
    weight_of_copy = resampling.block.weights_or_ones / copies[resampling.units]
    differences = []
    for left_out in generator.multinomial(copies, [1 / folds] * folds).T:
        refit = estimator.refitted(estimate, weight_of_copy * (copies - left_out)[resampling.units])
        if refit is None:
            continue
        system, point = refit
        decision = system.decided(point, estimator.decision)
        on_own_rows = badness(parts, system.values(point, decision))
        on_all_rows = badness(parts, estimator.system.values(point, decision))
        with np.errstate(invalid="ignore"):
            differences.append(folds * (on_all_rows - on_own_rows))  # the fold is that share of all rows
    if not differences:
        return np.zeros(sum(map(len, parts)))
    return np.nan_to_num(np.mean(differences, axis=0), posinf=0.0, neginf=0.0)


def standard_errors_of(estimator: Bounded, estimate: BoundedEstimate, resampling: Resampling) -> list[Array | None]:
    """Of the values of each bound on decisions."""
    assert estimator.rows is not None and estimate.decision is not None
    favoured = estimate.decision.favours(estimator.rows.linear(point_of(estimate)))
    clusters = resampling.units if resampling.noun == "clusters" else None
    return rate_errors(estimator.parts, estimator.rows, favoured, clusters)


def aimed_at_new_rows(estimator: Bounded, limit: float, method: str) -> BoundedEstimate:
    """If no model meets the tighter limits, this is the nearest that was found. Its forecast then falls short."""
    asked, resampling, parts = estimator.asked(limit), Resampling.of(estimator), estimator.parts
    estimate = estimator.solve(asked, asked, method)
    optimism = [np.zeros(len(part)) for part in parts]
    if estimate.multipliers.any():
        optimism = _optimism(estimator, estimate, resampling)
        for share in (1.0, 0.5):
            held = [
                _tightened(limits, share * margin, part.bound.lower) if part.bound.decides else limits
                for part, limits, margin in zip(parts, asked, optimism, strict=True)
            ]
            if all(map(np.array_equal, held, asked)):
                break
            if tighter := estimator.useful(asked, held, method):
                estimate = tighter
                break
    errors = standard_errors_of(estimator, estimate, resampling)
    return replace(estimate, expected=forecast(parts, estimate.values, optimism, errors))


def _optimism(estimator: Bounded, estimate: BoundedEstimate, resampling: Resampling) -> list[Array]:
    """For each part. Optimism falls with the square root of the rows, and the folds' fits had fewer."""
    estimated = out_of_fold(estimator, estimate, resampling, FOLDS) * np.sqrt(1 - 1 / FOLDS)
    by_part = split(estimated, list(map(len, estimator.parts)))
    errors = standard_errors_of(estimator, estimate, resampling)
    return [
        np.zeros(len(optimism)) if error is None else np.clip(optimism, 0, MOST_OPTIMISM * np.nan_to_num(error))
        for optimism, error in zip(by_part, errors, strict=True)
    ]


def _tightened(limits: Array, margins: Array, lower: bool) -> Array:
    """No limit is moved past equality, which is a ratio of 1 or a gap of 0."""
    return np.minimum(limits + margins, 1.0) if lower else np.maximum(limits - margins, 0.0)
