"""Linear hypotheses about a model's coefficients."""

from collections.abc import Sequence
from typing import Any

import patsy

from fairstats.core.arrays import Array
from fairstats.errors import InputError, listing


def linear_constraints(hypotheses: Any, names: Sequence[str]) -> tuple[Array, Array]:
    """R and r of Rb = r, from text such as "x1 = x2", a matrix, or a (matrix, values) pair."""
    try:
        constraint = patsy.DesignInfo(list(names)).linear_constraint(hypotheses)
    except (patsy.PatsyError, ValueError, TypeError) as error:
        reason = getattr(error, "message", error)
        raise InputError(
            f"Cannot read the hypothesis {hypotheses!r}: {reason}. The coefficients are {listing(names, 12)}."
        ) from None
    return constraint.coefs, constraint.constants.ravel()
