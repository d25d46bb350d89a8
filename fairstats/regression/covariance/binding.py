"""The estimating equations of a fit under its bounds, and their bread. Each bound that binds brings its `Equations`.

At the optimum the loss's gradient is balanced by multipliers @ the equations' gradients, and the equations hold. Every
quantity in both is a weighted mean over the rows, so a row's influence is the derivative of the estimate in its weight.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from fairstats.bounds.base import Equations, Influence
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array, split

NOT_SMOOTH = "There are no standard errors, as this optimum does not change smoothly with the data."
# Along the bounds, a strict optimum keeps more than this share of the loss's own curvature.
STRICT = 1e-6


@dataclass(frozen=True, eq=False)
class BindingBounds:
    """The equations are divided by their gradients' `lengths`, which puts them all in the response's units.

    `bread` is the inverse Jacobian's rows for the point. Its columns are for the gradient, and then the equations.
    `observed_share` is the part of the applicants' weight that the rows with an outcome have.
    `by_unbounded` has the equations' gradients in the point of the fit without bounds, if any depends on that.
    """

    influences: Sequence[Callable[[Rows, Array], Influence]]
    of_applicants: Sequence[bool]
    multipliers: Sequence[Array]
    lengths: Array
    bread: Array
    observed_share: float = 1.0
    by_unbounded: Array | None = None

    @classmethod
    def of(cls, equations: Sequence[Equations], curvature: Array, descent: Array) -> BindingBounds | None:
        """From the loss's derivatives at the optimum. None unless that is a strict one."""
        if not equations:
            return cls([], [], [], np.empty(0), np.linalg.inv(curvature))
        lengths = np.concatenate([_lengths(bound.gradients) for bound in equations])
        normals = np.vstack([bound.gradients for bound in equations]) / lengths[:, None]
        every_multiplier = np.linalg.lstsq(normals.T, descent, rcond=1e-9)[0] / lengths
        multipliers = split(every_multiplier, [len(bound.gradients) for bound in equations])
        hessian = curvature + sum(bound.hessian(own) for bound, own in zip(equations, multipliers, strict=True))

        # A change in the equations moves the point across the bounds, and then along them to balance the gradients.
        across = np.linalg.pinv(normals, 1e-9)
        along = scipy.linalg.null_space(normals, 1e-9)
        try:
            np.linalg.cholesky(along.T @ (hessian - STRICT * curvature) @ along)
        except np.linalg.LinAlgError:
            return None
        inverse = along @ np.linalg.solve(along.T @ hessian @ along, along.T)
        bread = np.c_[inverse, across - inverse @ (hessian @ across)]
        by_unbounded = np.vstack([_by_unbounded(bound) for bound in equations]) / lengths[:, None]
        return cls(
            influences=[bound.influence for bound in equations],
            of_applicants=[bound.of_applicants for bound in equations],
            multipliers=multipliers,
            lengths=lengths,
            bread=bread,
            by_unbounded=by_unbounded if by_unbounded.any() else None,
        )

    def influence(self, rows: Rows, size: int, observed: bool = True) -> Influence:
        """That of all of them together, where the point has this size. The rows' outcomes are `observed` or not."""
        parts = []
        for influence, of_applicants, own in zip(self.influences, self.of_applicants, self.multipliers, strict=True):
            # A mean over all applicants gives each row less weight than the loss does.
            factor = self.observed_share if of_applicants else float(observed)
            part = influence(rows, own)
            parts.append(part if factor == 1 else part.times(factor))
        nothing = np.empty((len(rows), 0))
        return Influence(
            on_equations=np.hstack([nothing, *(part.on_equations for part in parts)]) / self.lengths,
            along=sum((part.along for part in parts), np.zeros(len(rows))),
            factors=np.hstack([nothing, *(part.factors for part in parts)]),
            loadings=np.vstack([np.empty((0, size)), *(part.loadings for part in parts)]),
        )


def _lengths(gradients: Array) -> Array:
    """Infinite for an equation that holds whatever the point."""
    lengths = np.linalg.norm(gradients, axis=1)
    return np.where(lengths <= 1e-11 * lengths.max(), np.inf, lengths)


def _by_unbounded(equations: Equations) -> Array:
    return np.zeros_like(equations.gradients) if equations.by_unbounded is None else equations.by_unbounded
