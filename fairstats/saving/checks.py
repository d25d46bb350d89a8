"""That a model which was read from a file is sound: each field of its declared type, and the arrays of one size."""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from fairstats.core.arrays import MAX_SIDE, Array, check_shapes
from fairstats.core.kernels import Features
from fairstats.formula.design import Design, Factor, Subterm

VARIABLE_KINDS = ("number", "flag", "text", "category", "date")
_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def conforms(value: Any, hint: Any) -> bool:
    """Whether a value is of the type that an annotation gives, down to its items and fields.

    A list passes for a tuple, and an int for a float.
    """
    if hint is Any:
        return True
    if hint == Array:
        return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"

    origin = get_origin(hint)
    inner_hints = get_args(hint)
    if origin in (Union, UnionType):
        return any(conforms(value, alternative) for alternative in inner_hints)
    if origin is tuple:
        return _items_conform(value, inner_hints)
    if origin in (dict, Mapping):
        return isinstance(value, Mapping) and all(_items_conform(pair, inner_hints) for pair in value.items())
    if hint is float:
        return isinstance(value, int | float)

    if not isinstance(value, origin or hint):
        return False
    if not is_dataclass(value):
        return True
    field_hints = _hints(type(value))
    return all(conforms(getattr(value, field.name), field_hints[field.name]) for field in fields(value))


def _items_conform(items: Any, hints: tuple[Any, ...]) -> bool:
    """`hints` has one for each item, or one for all and then an ellipsis."""
    if not isinstance(items, tuple | list):
        return False
    if hints[-1] is Ellipsis:
        return all(conforms(item, hints[0]) for item in items)
    return len(items) == len(hints) and all(map(conforms, items, hints))


def require_sound(holds: object) -> None:
    """Raise an error that `archive.opened` reports as damage, unless the condition holds."""
    if not holds:
        raise ValueError("the parts do not fit together")


def check_design(design: Design) -> None:
    require_sound(all(variable.kind in VARIABLE_KINDS for variable in design.variables.values()))
    for factor in design.factors:
        _check_factor(design, factor)
    for terms in (*design.terms, design.legitimate):
        for subterm in terms.subterms:
            _check_subterm(design, subterm)
        if terms.features:
            _check_features(terms.features, len(terms.names))
    require_sound(design.sensitive.names)
    require_sound(set(design.probability_columns) <= set(design.reads(design.sensitive.factors)))

    # The absorbed factors come first among the predictors, each by itself and with levels.
    leading = design.predictors.subterms[: len(design.absorbed)]
    require_sound([subterm.factors for subterm in leading] == [(position,) for position in design.absorbed])
    require_sound(all(subterm.contrasts[0] is not None for subterm in leading))


def _check_factor(design: Design, factor: Factor) -> None:
    require_sound((factor.column is None) != (factor.expression is None))
    require_sound(set(factor.variables) <= set(design.variables))
    require_sound(0 < factor.width <= MAX_SIDE)
    if factor.levels is not None:
        require_sound(0 < len(factor.levels) == len(set(factor.levels)))


def _check_subterm(design: Design, subterm: Subterm) -> None:
    """Just the factors with levels have contrasts, and there is a name for each product of the factors' columns."""
    require_sound(subterm.factors and min(subterm.factors) >= 0)
    widths = []
    for position, contrast in zip(subterm.factors, subterm.contrasts, strict=True):
        factor = design.factors[position]
        require_sound((contrast is None) == (factor.levels is None))
        if contrast is None:
            widths.append(factor.width)
        else:
            width = contrast.shape[1]
            check_shapes((contrast, (len(factor.levels or ()), width)))
            widths.append(width)
    require_sound(math.prod(widths) == len(subterm.names))


def _check_features(features: Features, columns: int) -> None:
    count = features.anchors.shape[1]
    mixing_shape = (count, count) if features.mixing.ndim == 2 else (count,)
    check_shapes(
        (features.mean, (columns,)),
        (features.scale, (columns,)),
        (features.anchors, (columns, count)),
        (features.mixing, mixing_shape),
    )
    require_sound(0 < features.gamma < np.inf)
