"""How far a prediction moves when one sensitive attribute changes and nothing else does."""

import numpy as np
import pandas as pd

from fairstats.audit.reading.grouping import FEW_VALUES, labelled
from fairstats.audit.reading.sums import AuditColumns
from fairstats.audit.statistics.distribution import Distribution
from fairstats.core.arrays import Array, ratio
from fairstats.data.columns import Label, constant_column, label_of
from fairstats.data.labels import labelled_index
from fairstats.data.sources import Chunk
from fairstats.errors import InputError
from fairstats.families.base import Family
from fairstats.formula.design import Design
from fairstats.formula.model_data import factor_values
from fairstats.model.auditing.rows import AuditData
from fairstats.predictors.base import Predictor

MOST_LEVELS = 20


def _numbers_to_try(design: Design, name: str, found: Distribution) -> list[float]:
    """The quartiles. A curve or band can be level between those, so it adds the extremes and a value in each band."""
    values, quartiles = found.values, found.quantile([0.25, 0.75])
    if len(values) <= FEW_VALUES:
        return list(values)
    tried = list(quartiles if quartiles[0] < quartiles[1] else values[[0, -1]])
    for position in design.sensitive.factors:
        factor = design.factors[position]
        if factor.expression is None or name not in factor.variables:
            continue
        tried += [values[0], values[-1]]
        if factor.levels is not None and len(factor.variables) == 1:
            try:
                bands = factor_values(Chunk.of(pd.DataFrame({name: values})), design, position, False)
            except InputError:  # undefined at a value that only a dropped row has
                continue
            members = (values[bands == band] for band in range(len(factor.levels)) if band not in bands[[0, -1]])
            tried += [each[len(each) // 2] for each in members if len(each)]
    return list(dict.fromkeys(tried))[:MOST_LEVELS]


def _values_to_try(audited: AuditData) -> dict[str, list[Label]]:
    """An attribute's levels; for a number with many values, a few."""
    design = audited.design
    known = {factor.column: factor.levels for factor in design.factors if factor.levels is not None}
    names = [name for name in design.reads(design.sensitive.factors) if design.variables[name].kind != "date"]
    columns = AuditColumns([], [name for name in names if name not in known], roles=audited.roles)
    found = columns.marginals(audited.source).columns if columns.attributes else {}
    tried: dict[str, list[Label]] = {}
    for name in names:
        if name in known:
            tried[name] = list(known[name][:MOST_LEVELS])
        elif isinstance(marginal := found.get(name), Distribution):
            tried[name] = [label_of(value) for value in _numbers_to_try(design, name, marginal)]
        elif marginal is not None:
            tried[name] = list(labelled(marginal).labels[:MOST_LEVELS])
    return tried


def sensitivity_table(audited: AuditData, predictor: Predictor, family: Family) -> pd.DataFrame:
    """Every row is given each value in turn, and compared with itself at the attribute's first value."""
    tried, roles, predictor = _values_to_try(audited), audited.roles, predictor.per_unit

    def predict(chunk: Chunk, name: str, value: Label) -> Array:
        changed = chunk.replacing({name: constant_column(predictor.design.variables[name].kind, value, len(chunk))})
        try:
            return family.mean(predictor.predict(changed, strict=False, quiet=True)[:, 0])
        except InputError:  # a term such as log(age - tenure) may be undefined at that value
            return np.full(len(chunk), np.nan)

    def summarise(chunk: Chunk) -> Array:
        chunk = roles.usable(chunk, ())
        mass = np.ones(len(chunk)) if (weights := roles.weights_of(chunk)) is None else weights
        sums = []
        for name, (first, *others) in tried.items():
            base = predict(chunk, name, first)
            for value in others:
                move = predict(chunk, name, value) - base
                used = ~np.isnan(move)
                move, part = move[used], mass[used]
                sums.append([part.sum(), part @ move, part @ np.abs(move), np.abs(move).max(initial=0.0)])
        return np.array(sums).reshape(-1, 4)

    def shown(value: Label) -> str:
        return f"{value:.6g}" if isinstance(value, float) else str(value)

    keys = [(name, f"{shown(first)} to {shown(value)}") for name, (first, *others) in tried.items() for value in others]
    figures = np.zeros((len(keys), 3))
    if predictor.attributes_read:
        sums = audited.source.reduce(summarise, lambda a, b: np.c_[a[:, :3] + b[:, :3], np.maximum(a[:, 3], b[:, 3])])
        assert sums is not None
        figures = np.c_[ratio(sums[:, 1:3], sums[:, :1]), np.where(sums[:, 0] > 0, sums[:, 3], np.nan)]
    index = labelled_index(keys).rename(["attribute", "change"]) if keys else None
    return pd.DataFrame(figures, index=index, columns=["mean", "mean_abs", "largest"])
