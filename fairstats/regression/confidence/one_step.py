"""The one-step bootstrap under several bounds: one of Newton's steps from the fit stands for a resample's own."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import scipy

from fairstats.bounds.base import System
from fairstats.core.arrays import Array, second_derivatives
from fairstats.regression.descent import SmoothProblem
from fairstats.regression.model import BoundedEstimate, BoundedRegression
from fairstats.solvers.sequential import step_from

# The least curvature that a step assumes, as a share of the loss's own.
FLATTEST = 0.2


def resampled_fits(
    regression: BoundedRegression, estimate: BoundedEstimate, draws: Iterable[Array]
) -> Iterator[tuple[System, Array]]:
    """For each draw of the rows' weights, the bounds on that resample and its fit. One that has no fit is left out."""
    rows = regression.rows
    assert rows is not None
    point = estimate.optimum.point
    limits = estimate.standing.training_limits
    sample = regression.smooth_problem(regression.system, limits)
    curvature = _curvature(sample, estimate)
    spare = sample.slack(point) * (estimate.multipliers > 0)

    def one_step(problem: SmoothProblem) -> Array | None:
        here = problem.evaluate(problem.smoothed(point), 0.0, point - problem.origin)
        optimum = step_from(replace(here, slack=problem.slack(point) - spare), curvature, problem.restrictions)
        return None if optimum is None else optimum.w

    # The fit stops a little inside its limits, and not quite where the gradients balance. So does each resample's.
    settled = one_step(sample)
    drift = 0.0 if settled is None else settled - (point - sample.origin)
    # A criterion that is no CoD may be a share of the unbounded fit's figure, and that fit moves too.
    is_relative = regression.options.criterion.form is not None
    inverse_curvature = np.linalg.pinv(sample.derivatives(rows.unbounded).curvature, hermitian=True)

    for weights in draws:
        resample = rows.reweighted(weights, rows.unbounded)
        if is_relative:
            _, gradient = regression.smooth_problem(System([], [], resample), []).loss(rows.unbounded)
            resample = rows.reweighted(weights, rows.unbounded - inverse_curvature @ gradient)
        problem = regression.smooth_problem(System.of(regression.parts, resample), limits)
        if (moved := one_step(problem)) is not None:
            yield problem.system, moved - drift + problem.origin


def _curvature(problem: SmoothProblem, estimate: BoundedEstimate) -> Array:
    """The Hessian of the loss and the smooth bounds together, made positive definite."""
    point = estimate.optimum.point
    multipliers = estimate.multipliers
    of_loss = problem.derivatives(point).curvature
    if not multipliers.any():
        return of_loss
    smoothed = problem.smoothed(point)

    def jacobian(near: Array) -> Array:
        return np.vstack([slack(near)[1] for slack in smoothed])

    step = 1e-4 * float(np.linalg.norm(point[1:]))
    hessian = of_loss - second_derivatives(lambda near: multipliers @ jacobian(near), point, step)
    # A step is fixed across the bounds that bind, so curvature can be added there. Too much would keep a resample's
    # fit from moving out to its own limits.
    normals = jacobian(point)[multipliers > 0]
    across = normals.T @ np.linalg.pinv(normals @ np.linalg.solve(of_loss, normals.T), hermitian=True) @ normals
    for added in (0.0, 0.5, 1.0, 2.0):
        sizes, axes = scipy.linalg.eigh(hessian + added * across, of_loss)
        if sizes[0] > FLATTEST:
            break
    return np.asarray(of_loss @ axes * np.maximum(np.abs(sizes), FLATTEST) @ axes.T @ of_loss)
