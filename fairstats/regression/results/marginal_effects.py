"""Average marginal effects of a design's columns, with their derivatives in the coefficients.

Here `x` (rows, 1 + p) starts with ones, and `coefficients` is (1 + p, outputs).
"""

from collections.abc import Sequence

import numpy as np

from fairstats.core.arrays import Array
from fairstats.families.base import Family

STEP = 1e-5


def sums(
    family: Family, coefficients: Array, x: Array, linear: Array, weights: Array, dummies: Sequence[Array]
) -> Array:
    """(outputs, 1 + p, 1 + outputs (1 + p)): weighted sums of each mean's effect of each column, and its derivatives.

    Each of `dummies` has the columns of one factor's levels. Their effects are changes from the reference level.
    """
    size, outputs = coefficients.shape
    slopes = np.tensordot(weights, family.slopes(linear), 1)
    effects, derivatives = slopes @ coefficients.T, np.einsum("ck,jl->cjkl", slopes, np.eye(size))
    for at, step in enumerate(STEP * np.eye(outputs)):
        bends = (family.slopes(linear + step) - family.slopes(linear - step)) / (2 * STEP)
        derivatives[:, :, at] += coefficients @ np.tensordot(bends, x * weights[:, None], (0, 0))

    def at_level(columns: Array, level: int) -> tuple[Array, Array]:
        changed = x.copy()
        changed[:, columns] = columns == level
        moved = linear + (changed - x)[:, columns] @ coefficients[columns]
        return weights @ family.mean(moved), np.tensordot(family.slopes(moved), changed * weights[:, None], (0, 0))

    for columns in dummies:
        reference = at_level(columns, -1)
        for level in columns:
            effects[:, level], derivatives[:, level] = map(np.subtract, at_level(columns, level), reference)
    return np.concatenate([effects[..., None], derivatives.reshape(outputs, size, -1)], axis=2)
