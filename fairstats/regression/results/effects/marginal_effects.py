"""Each variable's marginal effect through all of its terms, with its derivatives for the delta method."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.columns import constant_column
from fairstats.errors import InputError, listing, warn
from fairstats.families.base import Family
from fairstats.formula.model_data import ModelFrame
from fairstats.predictors.linear import LinearPredictor
from fairstats.regression.results.coefficients import DeltaMethod
from fairstats.regression.results.effects.averaging import RowBlock, WeighedRows, WeightedSums, over_blocks, over_frames
from fairstats.regression.results.effects.calculus import Calculus, Mover
from fairstats.regression.results.effects.variations import Change, Survey, VariationPlan
from fairstats.regression.results.postestimation import MarginalEffects


def marginal_effects(
    predictor: LinearPredictor,
    family: Family,
    delta_method: DeltaMethod,
    rows: WeighedRows,
    training: WeighedRows,
    at: str,
    dummy: bool,
) -> MarginalEffects:
    """Averaged over the `rows`, or at their means. The `training` rows show what kind of number each variable is."""
    survey = over_frames(predictor, training, lambda frame, _: Survey.of(predictor, frame))
    plan = VariationPlan(predictor, survey, dummy)
    if not any(variation.names for variation in plan.variations):
        raise InputError("The model has no variable that could have a marginal effect.")
    movers = [Mover.of(predictor, variation) for variation in plan.variations if variation.names]
    calculus = Calculus.of(predictor, family, dummy)
    if at == "mean":
        amounts = [name for name in survey.ranges if name in survey.graded and not _has_levels(plan, name)]
        effects = _at_means(predictor, calculus, movers, rows, amounts)
    else:
        sums = over_frames(predictor, rows, partial(_effect_sums, predictor, calculus, movers))
        effects = sums.means()

    names = pd.Index([name for mover in movers for name in mover.variation.names])
    stacked = np.concatenate(effects)
    cautions = _cautions(names, stacked)
    for caution in cautions:
        warn(caution)
    table = _effect_table(predictor, delta_method, names, stacked)
    return MarginalEffects(table, [*_notes(predictor, plan, at), *cautions])


def _has_levels(plan: VariationPlan, name: str) -> bool:
    return any(factor.column == name and factor.levels is not None for factor in plan.factors.values())


def _effect_sums(
    predictor: LinearPredictor, calculus: Calculus, movers: Sequence[Mover], frame: ModelFrame, weights: Array
) -> WeightedSums:
    def summarise(rows: RowBlock) -> list[Array]:
        return [
            calculus.sums(mover, rows.x, rows.linear, rows.weights, mover.columns(rows.chunk, rows.values))
            for mover in movers
        ]

    return over_blocks(predictor, frame, weights, summarise)


def _at_means(
    predictor: LinearPredictor, calculus: Calculus, movers: Sequence[Mover], rows: WeighedRows, amounts: Sequence[str]
) -> list[Array]:
    """The effects for one row, whose columns are the average of those that the rows have with mean `amounts`."""

    def sum_amounts(frame: ModelFrame, weights: Array) -> WeightedSums:
        return WeightedSums(float(weights.sum()), [weights @ frame.chunk.columns[name].values for name in amounts])

    means = dict(zip(amounts, over_frames(predictor, rows, sum_amounts).means(), strict=True))
    x, linear, *moves = over_frames(predictor, rows, partial(_column_sums, predictor, movers, means)).means()
    return [
        calculus.sums(mover, x[None], linear[None], np.ones(1), mean_moves[:, None])
        for mover, mean_moves in zip(movers, moves, strict=True)
    ]


def _column_sums(
    predictor: LinearPredictor, movers: Sequence[Mover], means: Mapping[str, Array], frame: ModelFrame, weights: Array
) -> WeightedSums:
    """Of x, the linear predictor and each mover's columns, once some variables are set to their `means`."""

    def summarise(rows: RowBlock) -> list[Array]:
        moves = [[rows.weights @ moved for moved in mover.columns(rows.chunk, rows.values)] for mover in movers]
        return [rows.weights @ rows.x, rows.weights @ rows.linear, *map(np.array, moves)]

    chunk = frame.chunk.replacing({name: constant_column("number", mean, len(frame)) for name, mean in means.items()})
    try:
        at_means = predictor.per_unit.frame(chunk, True)
    except InputError as error:
        raise InputError(f"There is no prediction at the variables' means, so no effect there. {error}") from None
    return over_blocks(predictor, at_means, weights, summarise)


# The table and its notes


def _effect_table(predictor: LinearPredictor, delta_method: DeltaMethod, names: pd.Index, means: Array) -> pd.DataFrame:
    """The columns effect, se and df. `means` is laid out as `Calculus.sums` gives it."""
    outputs = means.shape[1]
    rows = means.swapaxes(0, 1).reshape(outputs * len(names), -1)
    is_known = (rows[:, 0] == 0) & np.isfinite(rows[:, 1])
    gradients = rows[:, 2:].reshape(len(rows), outputs, -1)[..., :-1]  # the offset has no coefficient
    index = names
    if outputs > 1:
        gradients = gradients[:, 1:]  # the first class's coefficients are the origin for the others'
        index = pd.MultiIndex.from_product([predictor.design.outcome.levels, names], names=["class", "term"])
    se, df = delta_method.errors(np.where(is_known[:, None], gradients.reshape(len(rows), -1), 0.0))
    table = pd.DataFrame({"effect": rows[:, 1], "se": se, "df": df}, index)
    table.loc[~is_known] = np.nan
    return table


def _cautions(names: pd.Index, means: Array) -> list[str]:
    """Why any effects are NaN."""
    is_untold = means[:, 0, 0] > 0
    is_undefined = ~np.isfinite(means[:, 0, 1]) & ~is_untold
    cautions = []
    if is_untold.any():
        cautions.append(
            f"The effects of {listing(names[is_untold])} are NaN. Some columns are aliased, so the data cannot tell "
            "what happens when one of these moves alone. Drop a variable that repeats others, or merge levels that "
            "never occur together."
        )
    if is_undefined.any():
        cautions.append(
            f"The effects of {listing(names[is_undefined])} are NaN, since a term is undefined where some rows would "
            "move to, as a square root is below 0. Compare predictions at two values instead."
        )
    return cautions


def _notes(predictor: LinearPredictor, plan: VariationPlan, at: str) -> list[str]:
    """How to read the effects."""
    notes = ["Each is one variable's effect, through all of its terms."]
    if at == "overall":
        notes.append("They are averaged over the rows.")
    else:
        notes.append("They are taken at the variables' means, with levels in their shares.")
    changes = [variation for variation in plan.variations if isinstance(variation, Change) and variation.names]
    indicators = [change.names[0] for change in changes if not change.names[0].endswith(f"[T.{change.levels[1]}]")]
    if len(changes) > len(indicators):
        if plan.dummy:
            notes.append("A level's effect is the change from the reference level.")
        else:
            notes.append("A level's effect is a slope. For the change from the reference level, pass dummy=True.")
    if indicators:
        notes.append(f"For {listing(indicators, len(indicators))} it is the change from 0 to 1.")
    if plan.stepped:
        notes.append(
            f"No slope includes the steps that terms take in {listing(plan.stepped)}. A term that only steps has an "
            "effect of its own, with the other terms held as they are."
        )
    if predictor.offsets.exposure is not None:
        notes.append("They are for one unit of exposure.")
    return notes
