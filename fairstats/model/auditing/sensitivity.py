"""How far a prediction moves when one sensitive attribute changes and nothing else does."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from fairstats.audit.reading.grouping import FEW_VALUES, labelled
from fairstats.audit.reading.sums import AuditColumns
from fairstats.audit.statistics.distribution import Distribution
from fairstats.core.arrays import Array, ratio
from fairstats.data.columns import Label, constant_column, label_of
from fairstats.data.labels import labelled_index
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk
from fairstats.errors import InputError
from fairstats.families.base import Family
from fairstats.formula.design import Design
from fairstats.formula.model_data import factor_values
from fairstats.model.auditing.rows import AuditData
from fairstats.predictors.base import Predictor

MOST_LEVELS = 20


def sensitivity_table(audited: AuditData, predictor: Predictor, family: Family, neutral: bool = False) -> pd.DataFrame:
    """Every row is given each value in turn, and compared with itself at the attribute's first value.

    A `neutral` prediction reads no attribute, and so does not move.
    """
    values_to_try = _values_to_try(audited)
    changes = [
        (name, f"{_shown(first)} to {_shown(value)}")
        for name, (first, *others) in values_to_try.items()
        for value in others
    ]
    predictor = predictor.per_unit
    if predictor.attributes_read and not neutral:
        sums = audited.source.reduce(partial(_move_sums, predictor, family, audited.roles, values_to_try), _merged)
        assert sums is not None
        means = ratio(sums[:, 1:3], sums[:, :1])
        largest = np.where(sums[:, 0] > 0, sums[:, 3], np.nan)
        figures = np.c_[means, largest]
    else:
        figures = np.zeros((len(changes), 3))
    index = labelled_index(changes).rename(["attribute", "change"]) if changes else None
    return pd.DataFrame(figures, index=index, columns=["mean", "mean_abs", "largest"])


def _move_sums(
    predictor: Predictor, family: Family, roles: Roles, values_to_try: dict[str, list[Label]], chunk: Chunk
) -> Array:
    """(changes, 4): the weighted sums of 1, of the prediction's move and of its size, and then the largest size."""
    chunk = roles.usable(chunk, ())
    weights = roles.weights_of(chunk)
    if weights is None:
        weights = np.ones(len(chunk))

    linear = _scorer(predictor, chunk)

    def predict_at(name: str, value: Label) -> Array:
        changed = chunk.replacing({name: constant_column(predictor.design.variables[name].kind, value, len(chunk))})
        try:
            return family.mean(linear(changed)[:, 0])
        except InputError:  # a term such as log(age - tenure) may be undefined at that value
            return np.full(len(chunk), np.nan)

    sums = []
    for name, (first, *others) in values_to_try.items():
        at_first = predict_at(name, first)
        for value in others:
            move = predict_at(name, value) - at_first
            known = ~np.isnan(move)
            move = move[known]
            size = np.abs(move)
            known_weights = weights[known]
            sums.append([known_weights.sum(), known_weights @ move, known_weights @ size, size.max(initial=0.0)])
    return np.array(sums).reshape(-1, 4)


def _scorer(predictor: Predictor, chunk: Chunk) -> Callable[[Chunk], Array]:
    """Scores these rows under other attributes. If the attributes only add to a score, the rest is scored once."""
    if (split := predictor.split_attributes()) is None:
        return partial(predictor.predict, strict=False, quiet=True)
    without_attributes, added_by_attributes = split
    rest = without_attributes.predict(chunk, strict=False, quiet=True)
    return lambda changed: rest + added_by_attributes(changed)


def _merged(left: Array, right: Array) -> Array:
    """The `_move_sums` of two chunks together."""
    return np.c_[left[:, :3] + right[:, :3], np.maximum(left[:, 3], right[:, 3])]


def _shown(value: Label) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _values_to_try(audited: AuditData) -> dict[str, list[Label]]:
    """An attribute's levels; for a number with many values, a few."""
    design = audited.design
    levels = {factor.column: factor.levels for factor in design.factors if factor.levels is not None}
    names = [name for name in design.reads(design.sensitive.factors) if design.variables[name].kind != "date"]
    columns = AuditColumns([], [name for name in names if name not in levels], roles=audited.roles)
    marginals = columns.marginals(audited.source).columns if columns.attributes else {}

    values: dict[str, list[Label]] = {}
    for name in names:
        marginal = marginals.get(name)
        if name in levels:
            values[name] = list(levels[name][:MOST_LEVELS])
        elif isinstance(marginal, Distribution):
            values[name] = [label_of(value) for value in _numbers_to_try(design, name, marginal)]
        elif marginal is not None:
            values[name] = list(labelled(marginal).labels[:MOST_LEVELS])
    return values


def _numbers_to_try(design: Design, name: str, distribution: Distribution) -> list[float]:
    """The quartiles. A curve or band can be level between those, so it adds the extremes and a value in each band."""
    values = distribution.values
    if len(values) <= FEW_VALUES:
        return list(values)
    lower, upper = distribution.quantile([0.25, 0.75])
    extremes = [values[0], values[-1]]
    numbers = [lower, upper] if lower < upper else list(extremes)
    for position in design.sensitive.factors:
        factor = design.factors[position]
        if factor.expression is None or name not in factor.variables:
            continue
        numbers += extremes
        if factor.levels is not None and len(factor.variables) == 1:
            numbers += _middles_of_bands(design, position, name, values)
    return list(dict.fromkeys(numbers))[:MOST_LEVELS]


def _middles_of_bands(design: Design, position: int, name: str, values: Array) -> list[float]:
    """The middle one of the sorted `values` in each of a factor's bands, but for those that hold the extremes."""
    try:
        bands = factor_values(Chunk.of(pd.DataFrame({name: values})), design, position, False)
    except InputError:  # undefined at a value that only a dropped row has
        return []
    middles = []
    for band in range(len(design.factors[position].levels or ())):
        members = values[bands == band]
        if len(members) and band not in (bands[0], bands[-1]):
            middles.append(members[len(members) // 2])
    return middles
