"""The certificate that comes with every solution."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Certificate:
    """Why a solution is optimal.

    Attributes
    ----------
    method : str
        The solver that was asked for.
    case : str
        ``"slack"``: the unconstrained fit meets the bound. ``"active"``: the optimum lies on the bound.
        ``"null space"``: the feasible set has no interior, as at eps = 0. ``"degenerate"``: the optimum
        dilutes the unfair part with a direction that says nothing about the response.
    multiplier : float
        The bound's Lagrange multiplier; infinite in the null-space case. With several bounds, the largest in
        ``fit.bounds``.
    gap : float
        The duality gap, as a share of what the unconstrained fit gains.
    program_gap : float or None
        How far the cvxpy program's own value lay from the polished one, on the same scale.
    rank_ratio : float or None
        For the SDP, its matrix's second eigenvalue over its first.
    program_distance : float or None
        How far the program's own solution lay from the polished one, as a share of the unconstrained fit's size.
    is_global : bool
        Whether no other coefficients can do better. If not, the optimum is local, and `gap` is no proof of more.
    """

    method: str
    case: str
    multiplier: float = 0.0
    gap: float = 0.0
    program_gap: float | None = None
    rank_ratio: float | None = None
    program_distance: float | None = None
    is_global: bool = True
