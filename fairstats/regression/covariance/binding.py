"""What the bounds that bind add to a fit's estimating equations. Each brings its own `Equations`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from fairstats.bounds.base import Equations
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array, split
from fairstats.formula.model_data import Block


@dataclass(frozen=True, eq=False)
class Binding:
    """The equations are divided by their gradients' `lengths`, which puts them all in the response's units."""

    terms: Sequence[Callable[[Rows, Array], tuple[Array, Array]]]
    multipliers: Sequence[Array]
    lengths: Array
    read: Callable[[Block], Rows]
    bread: Array | None

    @classmethod
    def of(
        cls, equations: Sequence[Equations], curvature: Array, descent: Array, read: Callable[[Block], Rows]
    ) -> Binding:
        """`bread` is the inverse Jacobian's rows for the point, or None unless the optimum is strict."""
        gradients = np.vstack([each.gradients for each in equations])
        lengths = np.linalg.norm(gradients, axis=1)
        longest = [np.linalg.norm(each.gradients, axis=1).max() for each in equations for _ in each.gradients]
        lengths[lengths <= 1e-11 * np.array(longest)] = np.inf  # an equation that holds whatever the point
        border = gradients / lengths[:, None]
        found = np.linalg.lstsq(border.T, descent, rcond=1e-9)[0] / lengths
        multipliers = split(found, [len(each.gradients) for each in equations])
        hessian = curvature + sum(each.hessian(its) for each, its in zip(equations, multipliers, strict=True))
        # A change in the equations moves the point across the bounds, and then along them to balance the gradients.
        along, across, bread = scipy.linalg.null_space(border, 1e-9), np.linalg.pinv(border, 1e-9), None
        reduced = along.T @ hessian @ along
        if not along.size or scipy.linalg.eigvalsh(reduced, along.T @ curvature @ along)[0] > 1e-6:
            inverse = along @ np.linalg.solve(reduced, along.T)
            bread = np.c_[inverse, across - inverse @ hessian @ across]
        return cls([each.terms for each in equations], multipliers, lengths, read, bread)

    def scores(self, block: Block) -> Array:
        """Each row's terms, to be added to the loss's own and continued past them."""
        rows = self.read(block)
        gradients, values = zip(
            *(terms(rows, its) for terms, its in zip(self.terms, self.multipliers, strict=True)), strict=True
        )
        return np.c_[sum(gradients), np.hstack(values) / self.lengths]
