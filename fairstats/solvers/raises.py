"""Convex programs for raises x, in logs and up to their `caps`, for which `effects` @ x must reach some `needs`."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from fairstats.core.arrays import Array


def cheapest_multipliers(costs: Array, effects: Array, needs: Array, caps: Array) -> Array | None:
    """Those of the needs, where the mean of costs times exp(x) is least. None if the needs cannot be met."""
    import cvxpy as cp

    raises = cp.Variable(len(costs), nonneg=True)
    meets_needs = effects @ raises >= needs
    problem = cp.Problem(cp.Minimize(costs @ cp.exp(raises) / len(costs)), [meets_needs, raises <= caps])
    return np.maximum(meets_needs.dual_value, 0) if _try_to_solve(problem) else None


def most_slack(effects: Array, needs: Array, caps: Array) -> tuple[float, Array] | None:
    """The most by which every need can be exceeded at once, and raises that do it. None if cvxpy fails."""
    import cvxpy as cp

    slack = cp.Variable()
    raises = cp.Variable(len(caps), nonneg=True)
    problem = cp.Problem(cp.Maximize(slack), [effects @ raises >= needs + slack, raises <= caps])
    if not _try_to_solve(problem):
        return None
    return float(np.asarray(slack.value)), np.clip(np.asarray(raises.value), 0, caps)


def _try_to_solve(problem: Any) -> bool:
    """Whether cvxpy found a solution."""
    import cvxpy as cp

    with warnings.catch_warnings(), suppress(cp.SolverError):
        warnings.simplefilter("ignore", UserWarning)  # an inaccurate answer is polished or checked
        problem.solve(solver=cp.CLARABEL)
    return problem.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)
