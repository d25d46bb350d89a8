"""The one-step bootstrap under several bounds: one of Newton's steps from the fit stands for a resample's own."""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy

from fairstats.bounds.base import System
from fairstats.bounds.contrasts.inequalities import second_derivatives
from fairstats.core.arrays import Array
from fairstats.regression.fit import BoundedEstimate
from fairstats.regression.model import Bounded, point_of
from fairstats.solvers.sequential import Evaluation, step_from

# The least curvature that a step assumes, as a share of the loss's own.
FLATTEST = 0.2


def _curvature(estimator: Bounded, estimate: BoundedEstimate) -> Array:
    """The Hessian of the loss and the smooth bounds together, made positive definite."""
    problem, point = estimator.smooth_problem(estimator.system, estimate.held), point_of(estimate)
    assert estimator.rows is not None
    own, multipliers = estimator.derivatives(estimator.rows, point).curvature, estimate.multipliers
    if not multipliers.any():
        return own
    smoothed = problem.smoothed(point)

    def jacobian(at: Array) -> Array:
        return np.vstack([each(at)[1] for each in smoothed])

    hessian = own - second_derivatives(
        lambda at: multipliers @ jacobian(at), point, 1e-4 * float(np.linalg.norm(point[1:]))
    )
    # A step is fixed across the bounds that bind, so curvature can be added there. Too much would keep a resample's
    # fit from moving out to its own limits.
    normals = jacobian(point)[multipliers > 0]
    across = normals.T @ np.linalg.pinv(normals @ np.linalg.solve(own, normals.T), hermitian=True) @ normals
    for added in (0.0, 0.5, 1.0, 2.0):
        sizes, axes = scipy.linalg.eigh(hessian + added * across, own)
        if sizes[0] > FLATTEST:
            break
    return np.asarray(own @ axes * np.maximum(np.abs(sizes), FLATTEST) @ axes.T @ own)


def resampled_fits(
    estimator: Bounded, estimate: BoundedEstimate, draws: Iterable[Array]
) -> Iterator[tuple[System, Array]]:
    """For each draw of the rows' weights, the bounds on that resample and its fit. One that has no fit is left out."""
    rows, point, curvature = estimator.rows, point_of(estimate), _curvature(estimator, estimate)
    assert rows is not None
    to_plain = np.linalg.pinv(estimator.derivatives(rows, rows.plain).curvature, hermitian=True)
    sample = estimator.smooth_problem(estimator.system, estimate.held)
    # The fit stops a little inside its limits, and not quite where the gradients balance. So does each resample's.
    here = sample.evaluate(sample.smoothed(point), 0.0, point - sample.origin)
    spare = sample.slack(point) * (estimate.multipliers > 0)
    settled = step_from(_with_slack(here, sample.slack(point) - spare), curvature, sample.restrictions)
    drift = 0.0 if settled is None else settled.w - here.point
    relative = estimator.options.constraint.form is not None  # such a criterion may be a share of the unbounded fit's
    for weights in draws:
        resample = rows.reweighted(weights, rows.plain)
        if relative:
            gradient = estimator.smooth_problem(System([], [], resample), []).loss(rows.plain)[1]
            resample = rows.reweighted(weights, rows.plain - to_plain @ gradient)
        problem = estimator.smooth_problem(System.of(estimator.parts, resample), estimate.held)
        at = problem.evaluate(problem.smoothed(point), 0.0, here.point)
        found = step_from(_with_slack(at, problem.slack(point) - spare), curvature, problem.restrictions)
        if found is not None:
            yield problem.system, found.w - drift + problem.origin


def _with_slack(at: Evaluation, slack: Array) -> Evaluation:
    return Evaluation(at.point, at.loss, at.gradient, slack, at.jacobian)
