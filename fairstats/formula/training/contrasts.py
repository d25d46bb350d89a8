"""What C(), factor() and relevel() ask of a factor: the order of its levels, and its contrast."""

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import patsy

from fairstats.data.columns import Label, in_order, label_of
from fairstats.data.variables import Variable
from fairstats.errors import InputError, listing
from fairstats.formula.design import Factor
from fairstats.formula.expressions.expression import Expression
from fairstats.formula.expressions.respelling import respelt_contrast


def apply_coding(
    factor: Factor, coding: Expression, variable: Variable, orders: Iterable[Sequence[Label]], checked: bool
) -> tuple[Factor, Any]:
    """The factor with its levels in any stated order, and its contrast. `orders` are a categorical's own.

    A contrast or a reference that does not suit the levels is an error if `checked`. In a fold it is dropped instead.
    """
    contrast, stated_levels, refs = coding.run(None, learn=_coding_options)
    contrast = respelt_contrast(contrast, variable)
    levels = list(factor.levels or ())
    if stated_levels is not None:
        order = [_level_named(level, levels, variable) for level in stated_levels]
        if unlisted := in_order(set(levels).difference(order)):
            raise InputError(f"The levels in {factor.name} leave out {listing(unlisted)}, which the data has.")
        levels = in_order(levels, [order])
        orders = [order]

    for ref in refs:
        try:
            first = _reference(factor.name, ref, levels, orders, variable)
        except InputError:
            if checked:
                raise
            continue
        levels = with_first(levels, first)
        orders = [with_first(order, first) for order in orders]
        contrast = patsy.Treatment(first)

    factor = replace(factor, levels=tuple(levels))
    if contrast is not None:
        try:
            _check_contrast(factor, contrast)
        except InputError:
            if checked:
                raise
            contrast = None  # the fold lacks a level that the contrast counts on; any other spans the same columns
    return factor, contrast


def _coding_options(contrast: Any = None, levels: Any = None, *, _refs: Any = (), **others: Any) -> tuple[Any, ...]:
    if others:
        raise TypeError(f"C() takes a contrast and levels=, but no {next(iter(others))}=")
    if levels is not None and not np.iterable(levels):
        raise TypeError("levels= must be a list of labels")
    return contrast, levels, _refs


def with_first(levels: Sequence[Label], first: Label) -> list[Label]:
    return sorted(levels, key=lambda level: level != first)


def _level_named(name: Any, levels: Sequence[Label], variable: Variable) -> Label:
    """R matches levels as text, so "2" names the level 2, and "TRUE" the level True. Any other name stays as it is."""
    label = variable.spell(label_of(name))
    if label in levels:
        return label
    return next((level for level in levels if _as_text(level) == _as_text(label)), label)


def _as_text(label: Label) -> str:
    return str(label).upper() if str(label) in ("True", "False") else str(label)


def _reference(
    term: str, ref: Any, levels: Sequence[Label], orders: Iterable[Sequence[Label]], variable: Variable
) -> Label:
    """The level that relevel() puts first. As in R, text is a label, and a number is a position that counts from 1."""
    if isinstance(ref, list) and len(ref) == 1:
        (ref,) = ref
    if isinstance(ref, str):
        level = _level_named(ref, levels, variable)
        if level not in levels:
            raise InputError(f"In {term}, ref={ref!r} is not a level. The rows used have {listing(levels, 8)}.")
        return level

    is_number = isinstance(ref, numbers.Real) and not isinstance(ref, bool)
    if not is_number or ref not in range(1, len(levels) + 1):
        example = next((level for level in levels if np.isscalar(ref) and level == ref), levels[-1])
        raise InputError(
            f"In {term}, ref= must be a level in quotes, as in ref={_as_text(example)!r}, "
            f"or a position from 1 to {len(levels)}."
        )
    position = int(ref)
    level = levels[position - 1]
    if any(order[position - 1] != level for order in orders if set(levels) <= set(order)):
        raise InputError(
            f"In {term}, ref={ref} is ambiguous, since some levels have no rows. Give the level in quotes."
        )
    return level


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
