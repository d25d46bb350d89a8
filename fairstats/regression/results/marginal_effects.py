"""Marginal effects of a design's columns, with their derivatives in the coefficients for the delta method.

Here `x` (rows, 1 + p) starts with ones, `coefficients` is (1 + p, outputs), and `linear` is (rows, outputs).
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source
from fairstats.errors import InputError, listing, warn
from fairstats.families.base import Family
from fairstats.formula.design import Subterm
from fairstats.predictors.linear import LinearPredictor
from fairstats.regression.results.coefficients import DeltaMethod
from fairstats.regression.results.postestimation import MarginalEffects

# Of the central difference that gives a mean's second derivatives.
STEP = 1e-5


def marginal_effects(
    predictor: LinearPredictor,
    family: Family,
    delta_method: DeltaMethod,
    source: Source,
    roles: Roles,
    at: str,
    dummy: bool,
) -> MarginalEffects:
    """Averaged over the rows, or at their means. With `dummy`, a level's effect is a change and not a slope."""
    intercept = predictor.intercept - predictor.centre @ predictor.coefficients
    coefficients = np.vstack([intercept, predictor.coefficients])
    size, outputs = coefficients.shape
    sums = partial(_effect_sums, family, coefficients, _dummy_columns(predictor) if dummy else [])
    if at == "mean":
        means = _mean_over_rows(predictor, source, roles, _column_sums)[None]
        effects = sums(means[:, :size], means[:, size:], np.ones(1))
    else:
        effects = _mean_over_rows(predictor, source, roles, sums)
    table = _effect_table(predictor, delta_method, effects.reshape(outputs, size, -1))
    return MarginalEffects(table, _notes(predictor, at, dummy))


def _effect_table(predictor: LinearPredictor, delta_method: DeltaMethod, effects: Array) -> pd.DataFrame:
    """The columns effect, se and df, in the order of `params`. `effects` is laid out as `_effect_sums` gives it."""
    outputs, size, _ = effects.shape
    names = predictor.params().columns.drop("Intercept", errors="ignore")
    rows = effects[:, predictor.order[predictor.order > 0]].reshape(outputs * len(names), -1)
    gradients = rows[:, 1:]
    index = names
    if outputs > 1:
        gradients = gradients[:, size:]  # the first class's coefficients are the origin for the others'
        index = pd.MultiIndex.from_product([predictor.design.outcome.levels, names], names=["class", "term"])
    se, df = delta_method.errors(gradients)
    table = pd.DataFrame({"effect": rows[:, 0], "se": se, "df": df}, index)
    table.loc[np.tile(names.isin(predictor.aliased), outputs)] = np.nan
    return table


def _mean_over_rows(
    predictor: LinearPredictor, source: Source, roles: Roles, weighted_sums: Callable[[Array, Array, Array], Array]
) -> Array:
    """`weighted_sums` of x, the linear predictor and the weights, flattened and divided by the total weight."""

    def summarise(chunk: Chunk) -> Array | None:
        frame = predictor.per_unit.frame(roles.usable(chunk, []), True)
        weights = roles.weights_of(frame.chunk)
        if weights is None:
            weights = np.ones(len(frame))
        total = None
        for block in frame.blocks(predictor.terms):
            linear = predictor.of_centred(block.values - predictor.centre) + np.c_[block.offset]
            x = np.c_[np.ones(len(linear)), block.values]
            block_weights = weights[block.rows]
            sums = np.r_[block_weights.sum(), weighted_sums(x, linear, block_weights).ravel()]
            total = sums if total is None else sums + total
        return total

    totals = source.reduce(summarise)
    if totals is None:
        raise InputError("No row has all that a prediction needs.")
    return np.asarray(totals[1:] / totals[0])


def _column_sums(x: Array, linear: Array, weights: Array) -> Array:
    return np.asarray(weights @ np.c_[x, linear])


def _effect_sums(
    family: Family, coefficients: Array, dummies: Sequence[Array], x: Array, linear: Array, weights: Array
) -> Array:
    """(outputs, 1 + p, 1 + outputs (1 + p)): weighted sums of each mean's effect of each column, and its derivatives.

    With one output, the effect of column j is m'(η) b_j. Its derivative in b_l is m'(η) [j = l] + b_j m''(η) x_l.
    Each of `dummies` has the columns of one factor's levels. Their effects are changes from the reference level.
    """
    size, outputs = coefficients.shape
    slopes = np.tensordot(weights, family.slopes(linear), 1)
    effects = slopes @ coefficients.T
    derivatives = np.einsum("ck,jl->cjkl", slopes, np.eye(size))
    for output, step in enumerate(STEP * np.eye(outputs)):
        curvatures = (family.slopes(linear + step) - family.slopes(linear - step)) / (2 * STEP)
        derivatives[:, :, output] += coefficients @ np.tensordot(curvatures, x * weights[:, None], (0, 0))

    def at_level(columns: Array, level: int) -> tuple[Array, Array]:
        """The sum of the means, and its derivatives, if every row had the level whose column this is."""
        changed = x.copy()
        changed[:, columns] = columns == level
        moved = linear + (changed - x)[:, columns] @ coefficients[columns]
        return weights @ family.mean(moved), np.tensordot(family.slopes(moved), changed * weights[:, None], (0, 0))

    for columns in dummies:
        reference_means, reference_derivatives = at_level(columns, -1)  # the reference level has no column
        for level in columns:
            level_means, level_derivatives = at_level(columns, level)
            effects[:, level] = level_means - reference_means
            derivatives[:, level] = level_derivatives - reference_derivatives
    return np.concatenate([effects[..., None], derivatives.reshape(outputs, size, -1)], axis=2)


def _subterms(predictor: LinearPredictor) -> list[Subterm]:
    return [subterm for terms in predictor.terms for subterm in terms.subterms]


def _dummy_columns(predictor: LinearPredictor) -> list[Array]:
    """The places in x of each main effect whose columns are 1 for one level each."""
    columns = []
    start = 1
    for subterm in _subterms(predictor):
        contrast, *others = subterm.contrasts
        if not others and contrast is not None and np.isin(contrast, (0, 1)).all() and contrast.sum(axis=1).max() == 1:
            columns.append(start + np.arange(len(subterm.names)))
        start += len(subterm.names)
    return columns


def _shared_variables(predictor: LinearPredictor) -> list[str]:
    """Those that several columns are made from. The levels of one factor count as one column."""
    uses: Counter[str] = Counter()
    for subterm in _subterms(predictor):
        for name in predictor.design.reads(subterm.factors):
            uses[name] += len(subterm.names) if subterm.plain else 1
    return [name for name, count in uses.items() if count > 1]


def _notes(predictor: LinearPredictor, at: str, dummy: bool) -> list[str]:
    """How to read the effects. It warns if some are not a variable's own."""
    notes = ["They are averaged over the rows." if at == "overall" else "They are taken at the columns' means."]
    if _dummy_columns(predictor):
        if dummy:
            notes.append("A level's effect is the change from the reference level.")
        else:
            notes.append("A level's effect is a slope. For the change from the reference level, pass dummy=True.")
    if predictor.offsets.exposure is not None:
        notes.append("They are for one unit of exposure.")
    if shared := _shared_variables(predictor):
        caution = (
            f"Several columns are made from {listing(shared)}, and cannot change one at a time, so none of their "
            "effects is the variable's own. For that, compare predictions at two of its values."
        )
        warn(caution)
        notes.append(caution)
    return notes
