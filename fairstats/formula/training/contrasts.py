"""What C() asks of a factor: the order of its levels, and its contrast."""

from dataclasses import replace
from typing import Any

import numpy as np
import patsy

from fairstats.data.columns import in_order, label_of
from fairstats.data.variables import Variable
from fairstats.errors import InputError, listing
from fairstats.formula.design import Factor
from fairstats.formula.expressions.expression import Expression
from fairstats.formula.expressions.respelling import respelt_contrast


def apply_coding(factor: Factor, coding: Expression, variable: Variable, checked: bool) -> tuple[Factor, Any]:
    """The factor with its levels in any stated order, and its contrast.

    A contrast that does not suit the levels is an error if `checked`. In a fold it is dropped instead.
    """
    contrast, stated_levels = coding.run(None, learn=lambda contrast=None, levels=None: (contrast, levels))
    contrast = respelt_contrast(contrast, variable)
    if stated_levels is not None:
        order = tuple(variable.spell(label_of(level)) for level in stated_levels)
        present = set(factor.levels or ())
        if unlisted := in_order(present.difference(order)):
            raise InputError(f"The levels in {factor.name} leave out {listing(unlisted)}, which the data has.")
        factor = replace(factor, levels=tuple(in_order(present, [order])))
    if contrast is not None:
        try:
            _check_contrast(factor, contrast)
        except InputError:
            if checked:
                raise
            contrast = None  # the fold lacks a level that the contrast counts on; any other spans the same columns
    return factor, contrast


def contrast_matrix(factor: Factor, contrast: Any) -> patsy.ContrastMatrix:
    """From anything that C() takes: a coding such as Sum, its class, or a matrix. None gives every level a column."""
    if contrast is None:
        return patsy.Treatment().code_with_intercept(factor.levels)
    if callable(contrast):
        contrast = contrast()
    if isinstance(contrast, patsy.ContrastMatrix):
        return contrast
    matrix = np.asarray(contrast)
    if np.issubdtype(matrix.dtype, np.number):
        return patsy.ContrastMatrix(matrix, [f"[custom{column}]" for column in range(matrix.shape[1])])
    return contrast.code_without_intercept(factor.levels)


def _check_contrast(factor: Factor, contrast: Any) -> None:
    """Try a contrast on its own, so that a failure names the term."""
    try:
        matrix = contrast_matrix(factor, contrast).matrix
    except Exception as error:
        raise InputError(
            f"The contrast in {factor.name} does not suit its levels: {getattr(error, 'message', error)}."
        ) from None
    if len(matrix) != factor.n_levels:
        raise InputError(f"The contrast in {factor.name} has {len(matrix)} rows, but {factor.n_levels} levels occur.")
