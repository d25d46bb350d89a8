"""Samadi et al.'s fair PCA: make the worst group's excess reconstruction loss as small as possible."""

from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array
from fairstats.errors import ConvergenceError, advice
from fairstats.pca.components import leading

MAX_GROUPS = 32
MAX_ROUNDS = 2_000
GAP_TOLERANCE = 1e-9
# An eigenvalue of the optimum this near to 0 or 1 is that, but for the search's tolerance.
WHOLE = 1e-4


@dataclass(frozen=True, eq=False)
class Minimax:
    """`loadings` has d orthonormal columns, or more than d with the last few shorter than 1.

    `loss` is the worst group's excess loss, and `gap` the most by which any reduction to d could beat it.
    """

    loadings: Array
    loss: float
    gap: float


def solve_minimax(groups: Array, overall: Array, d: int) -> Minimax:
    """Solve the SDP over 0 <= P <= I, tr P <= d, given each group's second moments (groups, p, p).

    Any weights on the groups give a lower bound and a projection, by PCA of the weighted moments. A linear
    program mixes the projections found so far, and its dual gives the next weights.
    """
    from scipy.optimize import linprog

    best = np.array([leading(group, d)[0].sum() for group in groups])
    unit, k = best.max(), len(groups)

    def losses(loadings: Array) -> Array:
        return (best - (loadings * (groups @ loadings)).sum(axis=(1, 2))) / unit

    found: list[Array] = []
    table = np.empty((k, 0))
    weights = incumbent = np.full(k, 1 / k)
    lower = -np.inf
    for _ in range(MAX_ROUNDS):
        # The program's own weights zigzag. Those between them and the best so far settle much sooner.
        for trial in (weights, (weights + 3 * incumbent) / 4)[: 1 + (k > 2)]:
            found.append(leading(np.tensordot(trial, groups, 1), d)[1])
            table = np.column_stack([table, losses(found[-1])])
            if trial @ table[:, -1] > lower:
                lower, incumbent = float(trial @ table[:, -1]), trial
        # Magnified about the bound, so that the LP solver's absolute tolerances do not limit the gap.
        program = linprog(
            np.r_[np.zeros(len(found)), 1.0], np.c_[1e4 * (table - lower), -np.ones(k)], np.zeros(k),
            [np.r_[np.ones(len(found)), 0.0]], [1.0], [(0, None)] * len(found) + [(None, None)],
        )  # fmt: skip
        if program.status or program.fun < 1e4 * GAP_TOLERANCE:
            break
        weights = -program.ineqlin.marginals
    if program.status or program.fun >= 1e4 * GAP_TOLERANCE:
        raise ConvergenceError(
            "The minimax search did not close its gap. ", advice("Merge small groups, or use {}.", scale=True)
        )

    mixture = np.hstack([np.sqrt(share) * basis for share, basis in zip(program.x, found, strict=False) if share > 0])
    axes, singular, _ = np.linalg.svd(mixture, full_matrices=False)
    values = singular**2
    whole = axes[:, values > 1 - WHOLE]
    loadings = whole @ leading(whole.T @ overall @ whole, d)[1]
    reached = loadings
    if whole.shape[1] < d:
        # Reconstructing by 1 - sqrt(1 - value) of a direction loses what the SDP's fractional value promises.
        partial = (values > WHOLE / 100) & (values <= 1 - WHOLE)
        reached = np.hstack([loadings, axes[:, partial] * singular[partial]])
        loadings = np.hstack([loadings, axes[:, partial] * np.sqrt(1 - np.sqrt(1 - values[partial]))])
    loss = float(losses(reached).max())
    return Minimax(loadings, loss * unit, max(loss - lower, 0.0) * unit)
