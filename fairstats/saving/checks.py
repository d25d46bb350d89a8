"""That a model which was read from a file is sound: each field of its declared type, and the arrays of one size."""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from fairstats.core.arrays import MAX_SIDE, Array, check_shapes
from fairstats.estimators import fits
from fairstats.estimators.explaining import term_names
from fairstats.formula.design import Design, Terms
from fairstats.predictors.neutral import Shifts

VARIABLE_KINDS = ("number", "flag", "text", "category", "date")
_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def _conforms(value: Any, hint: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if hint is Any:
        return True
    if hint == Array:
        return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    if origin in (Union, UnionType):
        return any(_conforms(value, part) for part in parts)
    if origin is tuple:
        if not isinstance(value, tuple | list):
            return False
        parts = parts[:1] * len(value) if parts[-1] is Ellipsis else parts
        return len(value) == len(parts) and all(map(_conforms, value, parts))
    if origin in (dict, Mapping):
        return isinstance(value, Mapping) and all(_conforms(pair, tuple[*parts]) for pair in value.items())  # type: ignore[valid-type]
    if not isinstance(value, int | float if hint is float else origin or hint):
        return False
    if not is_dataclass(value):
        return True
    return all(_conforms(getattr(value, each.name), _hints(type(value))[each.name]) for each in fields(value))


def _require(holds: object) -> None:
    if not holds:
        raise ValueError("the parts do not fit together")


def _check_design(design: Design) -> None:
    _require(all(variable.kind in VARIABLE_KINDS for variable in design.variables.values()))
    for factor in design.factors:
        _require((factor.column is None) != (factor.expression is None))
        _require(set(factor.variables) <= set(design.variables) and 0 < factor.width <= MAX_SIDE)
        _require(factor.levels is None or 0 < len(factor.levels) == len(set(factor.levels)))
    for terms in (*design.terms, design.legitimate):
        _check_terms(design, terms)
    _require(design.sensitive.names and set(design.probability_columns) <= set(design.reads(design.sensitive.factors)))
    standing = design.predictors.subterms[: len(design.absorbed)]
    _require([each.factors for each in standing] == [(at,) for at in design.absorbed])
    _require(all(each.contrasts[0] is not None for each in standing))


def _check_terms(design: Design, terms: Terms) -> None:
    for subterm in terms.subterms:
        _require(subterm.factors and min(subterm.factors) >= 0)
        widths = []
        for position, contrast in zip(subterm.factors, subterm.contrasts, strict=True):
            factor = design.factors[position]
            _require((contrast is None) == (factor.levels is None))
            widths.append(factor.width if contrast is None else contrast.shape[1])
            if contrast is not None:
                check_shapes((contrast, (len(factor.levels or ()), widths[-1])))
        _require(math.prod(widths) == len(subterm.names))
    if features := terms.features:
        columns, count = len(terms.names), features.anchors.shape[1]
        mixing = (count, count) if features.mixing.ndim == 2 else (count,)
        check_shapes((features.mean, (columns,)), (features.scale, (columns,)))
        check_shapes((features.anchors, (columns, count)), (features.mixing, mixing))
        _require(0 < features.gamma < np.inf)


def _check_fit(fit: fits.Fit, details: object, outputs: int) -> None:
    _require(_conforms(fit, type(fit)) and _conforms(details, type(details)))
    _check_design(fit.predictor.design)
    _require(0 < fit.counts.used <= fit.counts.total)
    fit.predictor.check(outputs)


def _check_prediction(fit: fits.PredictionFit, details: fits.SavedDetails) -> None:
    _check_fit(fit, details, fit.family.outputs)
    design, family = fit.predictor.design, fit.family
    if design.outcome.levels is not None or family.response in ("ordered", "classes"):
        expected = family.with_labels(design.outcome.levels or ())
        _require((expected.outputs, len(expected.shape)) == (family.outputs, len(family.shape)))
    _require(len(design.response.names) == 1 and (fit.decision is None or fit.decision.cutoff is not None))
    _require(details.typical is None or list(details.typical) == term_names(fit.predictor.per_unit))
    if isinstance(mix := details.mix, Shifts):
        _require(mix.shares.ndim == 1 and mix.shares.shape == mix.values.shape)
        _require(not fit.predictor.blind and fit.predictor.split_attributes())
    elif mix:
        _require(set(mix.values) == set(design.reads(design.sensitive.factors)))
        check_shapes(*((mix.shares, (len(values),)) for values in mix.values.values()))
    for baseline in details.baselines:
        baseline.predictor.check(family.outputs)


def check_boosted(fit: fits.BoostedFit, details: fits.SavedDetails) -> None:
    _check_prediction(fit, details)
    _require(fit.history.ndim == 1 and 0 <= fit.plain_rounds <= fit.rounds <= len(fit.history))


def check_regression(fit: fits.RegressionFit, details: fits.SavedRegressionDetails) -> None:
    """Raises a ValueError or a LookupError if it is not sound."""
    _check_prediction(fit, details)
    design, inference = fit.predictor.design, details.inference
    _require(
        fit.bounds
        and fit.bounds[0].position == 0
        and 0 <= fit.rank <= MAX_SIDE + 101 + fit.counts.used * bool(design.absorbed)
    )
    _require(fit.correlations.shape == (len(design.sensitive.names),) and details.frontier.shape[1:] == (2,))
    _require(fit.decorrelated.shape == ((design.sensitive.width + design.predictors.width) * fit.family.outputs,))
    side = (1 + sum(terms.width for terms in fit.predictor.terms)) * max(fit.family.outputs - 1, 1)
    _require(inference.covariance is None or inference.covariance.shape == (side, side))
    _require(inference.df is None or inference.df.shape == (side,))


def check_pca(fit: fits.PCAFit, details: fits.SavedPCADetails) -> None:
    _check_fit(fit, details, fit.d)
    design = fit.predictor.design
    _require(
        fit.scales.shape == (design.predictors.width,) and details.frontier.shape[1:] == details.scree.shape[1:] == (2,)
    )
    for projection in (fit.projection, details.plain):
        projection.predictor.check(d := len(projection.variance))
        check_shapes((projection.loadings, (design.predictors.width, d)), (projection.variance, (d,)))
        _require(projection.correlations.shape == (len(design.sensitive.names), d))
