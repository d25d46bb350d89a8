"""Samadi et al.'s fair PCA: make the worst group's excess reconstruction loss as small as possible."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairstats.core.arrays import Array
from fairstats.errors import ConvergenceError, advice
from fairstats.pca.components import leading

MAX_GROUPS = 32
MAX_ROUNDS = 2_000
GAP_TOLERANCE = 1e-9
# Losses are magnified about their lower bound, so that the LP solver's absolute tolerances do not limit the gap.
MAGNIFICATION = 1e4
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

    A group's excess loss is the variance that its own PCA would keep, less what P keeps of it.
    """
    best_kept = np.array([leading(group, d)[0].sum() for group in groups])
    unit = best_kept.max()

    def excess_losses(loadings: Array) -> Array:
        kept = (loadings * (groups @ loadings)).sum(axis=(1, 2))
        return (best_kept - kept) / unit

    mixture, lower_bound = _best_mixture(groups, d, excess_losses)
    loadings, root = _loadings_of(mixture, overall, d)
    loss = float(excess_losses(root).max())
    return Minimax(loadings, loss * unit, max(loss - lower_bound, 0.0) * unit)


def _best_mixture(groups: Array, d: int, excess_losses: Callable[[Array], Array]) -> tuple[Array, float]:
    """By column generation: a matrix M for which M M' is the optimal P, and a lower bound on the worst loss.

    Any weights on the groups give a lower bound and a projection, by PCA of the weighted moments. A linear
    program mixes the projections found so far, and its dual gives the next weights.
    """
    n_groups = len(groups)
    bases: list[Array] = []
    losses = np.empty((n_groups, 0))
    weights = np.full(n_groups, 1 / n_groups)
    best_weights = weights
    lower_bound = -np.inf
    for _ in range(MAX_ROUNDS):
        trials = [weights]
        if n_groups > 2:
            # The program's own weights zigzag. Those between them and the best so far settle much sooner.
            trials.append((weights + 3 * best_weights) / 4)
        for trial in trials:
            _, basis = leading(np.tensordot(trial, groups, 1), d)
            bases.append(basis)
            losses = np.column_stack([losses, excess_losses(basis)])
            weighted_loss = float(trial @ losses[:, -1])
            if weighted_loss > lower_bound:
                lower_bound = weighted_loss
                best_weights = trial

        program = _minimise_worst_loss(MAGNIFICATION * (losses - lower_bound))
        if not program.success:
            break
        if program.fun < MAGNIFICATION * GAP_TOLERANCE:
            shares = program.x[:-1]
            parts = [np.sqrt(share) * basis for share, basis in zip(shares, bases, strict=True) if share > 0]
            return np.hstack(parts), lower_bound
        weights = -program.ineqlin.marginals
    raise ConvergenceError(
        "The minimax search did not close its gap. ", advice("Merge small groups, or use {}.", scale=True)
    )


def _minimise_worst_loss(losses: Array) -> Any:
    """Solve the linear program in (shares, t): minimise t, where losses @ shares <= t and the shares add up to 1."""
    from scipy.optimize import linprog

    n_groups, n_projections = losses.shape
    return linprog(
        c=np.r_[np.zeros(n_projections), 1.0],
        A_ub=np.c_[losses, -np.ones(n_groups)],
        b_ub=np.zeros(n_groups),
        A_eq=[np.r_[np.ones(n_projections), 0.0]],
        b_eq=[1.0],
        bounds=[(0, None)] * n_projections + [(None, None)],
    )


def _loadings_of(mixture: Array, overall: Array, d: int) -> tuple[Array, Array]:
    """The loadings that attain P = mixture mixture', and a square root of P to measure their losses by.

    The directions that P keeps whole come first, in the order of their `overall` variance.
    """
    axes, singular_values, _ = np.linalg.svd(mixture, full_matrices=False)
    eigenvalues = singular_values**2
    whole = axes[:, eigenvalues > 1 - WHOLE]
    _, rotation = leading(whole.T @ overall @ whole, d)
    loadings = whole @ rotation
    if whole.shape[1] >= d:
        return loadings, loadings

    # Reconstructing by 1 - sqrt(1 - value) of a direction loses what the SDP's fractional value promises.
    is_fractional = (eigenvalues > WHOLE / 100) & (eigenvalues <= 1 - WHOLE)
    fractional = axes[:, is_fractional]
    shrunk = fractional * np.sqrt(1 - np.sqrt(1 - eigenvalues[is_fractional]))
    root = np.hstack([loadings, fractional * singular_values[is_fractional]])
    return np.hstack([loadings, shrunk]), root
