"""The mean prediction if every row had each value of one variable, through all of that variable's terms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy

from fairstats.audit.tables import PLAIN
from fairstats.core.arrays import Array
from fairstats.data.columns import Label, constant_column, in_order
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source, merge_dicts, sample_rows
from fairstats.errors import InputError, listing, unknown_name
from fairstats.families.base import Family
from fairstats.model.auditing.rows import AuditData, response_label
from fairstats.model.fit import PredictionFit
from fairstats.model.results import PredictionDetails
from fairstats.predictors.base import Predictor
from fairstats.render import bands

if TYPE_CHECKING:
    from matplotlib.axes import Axes

AVERAGED_ROWS = 5_000
POINTS = 50
# A number with no more values than this is drawn at those alone.
FEW_VALUES = 5
MOST_LEVELS = 30


@dataclass(frozen=True)
class EffectErrors:
    """`gradients` gives those of rows' linear predictors, and `errors` the standard errors and degrees of freedom."""

    gradients: Callable[[Chunk], Array]
    errors: Callable[[Array], tuple[Array, Array]]


def effect_curve(
    fit: PredictionFit,
    details: PredictionDetails,
    rows: AuditData,
    strict: bool,
    variable: Any,
    errors: EffectErrors | None,
    alpha: float,
) -> pd.DataFrame:
    """By the variable's value: the `mean`, its interval from `low` to `high`, and any plain fit's mean."""
    predictor = fit.predictor.per_unit
    read = predictor.design.reads(predictor.factors)
    if variable is None:
        raise InputError(
            f"Name the variable to draw, as in variable={read[-1]!r}. The model reads {listing(read, 12)}."
        )
    if variable not in read:
        raise unknown_name("a column that the model reads", variable, read)
    values = _values_to_draw(predictor, rows.source, variable)

    def averages(model: Predictor, gradients: Callable[[Chunk], Array] | None) -> Array:
        family = model.families[0] if model.families else fit.family
        stride = (rows.source.length or fit.counts.used) // AVERAGED_ROWS + 1
        task = partial(_sums, model, family, gradients, rows.roles, strict, variable, values, stride)
        sums = rows.source.reduce(task)
        assert sums is not None
        return np.asarray(sums[:, 1:] / sums[:, :1])

    means = averages(predictor, None if errors is None else errors.gradients)
    curve = pd.DataFrame({"mean": means[:, 0], "low": np.nan, "high": np.nan}, pd.Index(values, name=variable))
    if errors is not None:
        curve[["low", "high"]] = _interval(fit.family, means[:, 0], *errors.errors(means[:, 1:]), alpha)
    for baseline in () if fit.is_plain else details.baselines:
        if baseline.name == PLAIN:
            curve[PLAIN] = averages(baseline.predictor.per_unit, None)[:, 0]
    return curve


def _values_to_draw(predictor: Predictor, source: Source, name: str) -> Sequence[Label]:
    """A factor's levels, or a number's values from its 1st percentile to its 99th."""
    design = predictor.design
    variable = design.variables[name]
    orders = [factor.levels for factor in design.factors if factor.column == name and factor.levels is not None]
    if variable.kind == "date":
        raise InputError(f"{name!r} holds dates, whose effect is not drawn. Use elapsed time as a number.")
    if variable.kind == "number" and not orders:
        sample = sample_rows(source, partial(_known_numbers, name), AVERAGED_ROWS)
        if not len(sample):
            raise InputError(f"{name!r} is missing in all of these rows.")
        distinct = np.unique(sample)
        if len(distinct) > FEW_VALUES:
            low, high = np.quantile(sample, [0.01, 0.99])
            distinct = np.linspace(low, high, POINTS)
        return list(distinct.tolist())

    counts = source.reduce(lambda chunk: chunk.columns[name].counts(), merge_dicts) or {}
    commonest = sorted(counts, key=counts.__getitem__, reverse=True)[:MOST_LEVELS]
    labels = {variable.spell(label) for label in commonest}
    return in_order(labels.intersection(*orders), orders)


def _known_numbers(name: str, chunk: Chunk) -> Array:
    return chunk.columns[name].values[chunk.complete([name])].astype(float)[:, None]


def _sums(
    predictor: Predictor,
    family: Family,
    gradients: Callable[[Chunk], Array] | None,
    roles: Roles,
    strict: bool,
    name: str,
    values: Sequence[Label],
    stride: int,
    chunk: Chunk,
) -> Array:
    """For each value: the total weight, the weighted sum of the predictions, and that of any gradients of those."""
    chunk = roles.usable(chunk, ())
    chunk = chunk.take(np.random.default_rng(0).permutation(len(chunk))[::stride])
    weights = roles.weights_of(chunk)
    kind = predictor.design.variables[name].kind
    sums = []
    for value in values:
        column = constant_column(kind if kind in ("number", "flag") else "text", value, len(chunk))
        changed = chunk.replacing({name: column})
        linear = predictor.predict(changed, strict, quiet=True)[:, 0]
        terms = np.column_stack([np.ones(len(chunk)), family.mean(linear)])
        if gradients is not None:
            terms = np.hstack([terms, np.reshape(family.link.slope(linear), (-1, 1)) * gradients(changed)])
        is_scored = ~np.isnan(linear)
        sums.append(terms[is_scored].sum(axis=0) if weights is None else weights[is_scored] @ terms[is_scored])
    return np.array(sums)


def _interval(family: Family, means: Array, se: Array, df: Array, alpha: float) -> Array:
    """(values, 2). It is made on the link's scale, so that it stays among the means that can be."""
    linear = np.array([family.link.of(mean) for mean in means], dtype=float)
    margin = scipy.special.stdtrit(np.minimum(df, 1e9), 1 - alpha / 2) * se / family.link.slope(linear)
    return np.column_stack([family.link.inverse(linear - margin), family.link.inverse(linear + margin)])


def plot_effect(fit: PredictionFit, curve: pd.DataFrame, alpha: float, ax: Axes | None) -> Axes:
    label = f"Mean predicted {response_label(fit.predictor.design)}"
    name = "this model" if curve["low"].isna().all() else f"this model, with its {100 * (1 - alpha):g}% interval"
    band = bands.Band(label, curve[["mean", "low", "high"]])
    return bands.compared_band(band, name, curve.get(PLAIN), len(curve) == POINTS, ax)
