"""That a model which was read from a file is sound: each field of its declared type, and the arrays of one size."""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from fairstats.core.arrays import MAX_SIDE, Array, check_shapes
from fairstats.formula.design import Design, Terms

VARIABLE_KINDS = ("number", "flag", "text", "category", "date")
_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def conforms(value: Any, hint: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if hint is Any:
        return True
    if hint == Array:
        return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    if origin in (Union, UnionType):
        return any(conforms(value, part) for part in parts)
    if origin is tuple:
        if not isinstance(value, tuple | list):
            return False
        parts = parts[:1] * len(value) if parts[-1] is Ellipsis else parts
        return len(value) == len(parts) and all(map(conforms, value, parts))
    if origin in (dict, Mapping):
        return isinstance(value, Mapping) and all(conforms(pair, tuple[*parts]) for pair in value.items())  # type: ignore[valid-type]
    if not isinstance(value, int | float if hint is float else origin or hint):
        return False
    if not is_dataclass(value):
        return True
    return all(conforms(getattr(value, each.name), _hints(type(value))[each.name]) for each in fields(value))


def require_sound(holds: object) -> None:
    if not holds:
        raise ValueError("the parts do not fit together")


def check_design(design: Design) -> None:
    require_sound(all(variable.kind in VARIABLE_KINDS for variable in design.variables.values()))
    for factor in design.factors:
        require_sound((factor.column is None) != (factor.expression is None))
        require_sound(set(factor.variables) <= set(design.variables) and 0 < factor.width <= MAX_SIDE)
        require_sound(factor.levels is None or 0 < len(factor.levels) == len(set(factor.levels)))
    for terms in (*design.terms, design.legitimate):
        _check_terms(design, terms)
    require_sound(
        design.sensitive.names and set(design.probability_columns) <= set(design.reads(design.sensitive.factors))
    )
    standing = design.predictors.subterms[: len(design.absorbed)]
    require_sound([each.factors for each in standing] == [(at,) for at in design.absorbed])
    require_sound(all(each.contrasts[0] is not None for each in standing))


def _check_terms(design: Design, terms: Terms) -> None:
    for subterm in terms.subterms:
        require_sound(subterm.factors and min(subterm.factors) >= 0)
        widths = []
        for position, contrast in zip(subterm.factors, subterm.contrasts, strict=True):
            factor = design.factors[position]
            require_sound((contrast is None) == (factor.levels is None))
            widths.append(factor.width if contrast is None else contrast.shape[1])
            if contrast is not None:
                check_shapes((contrast, (len(factor.levels or ()), widths[-1])))
        require_sound(math.prod(widths) == len(subterm.names))
    if features := terms.features:
        columns, count = len(terms.names), features.anchors.shape[1]
        mixing = (count, count) if features.mixing.ndim == 2 else (count,)
        check_shapes((features.mean, (columns,)), (features.scale, (columns,)))
        check_shapes((features.anchors, (columns, count)), (features.mixing, mixing))
        require_sound(0 < features.gamma < np.inf)
