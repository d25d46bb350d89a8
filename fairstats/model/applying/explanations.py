"""Why a model scores a row as it does."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.columns import AddedColumn
from fairstats.data.sources import Chunk
from fairstats.errors import InputError, advice, check_integer
from fairstats.groups.favourable import direction_needed, high_is_good
from fairstats.model.auditing.rows import response_labels
from fairstats.model.contributions import contributions, term_names
from fairstats.model.fit import PredictionFit
from fairstats.model.results import PredictionDetails, on_rows, on_training
from fairstats.predictors.base import Predictor

# A harm below this share of a row's largest is only rounding.
NEGLIGIBLE = 1e-12


def contribution_table(predictor: Predictor, details: PredictionDetails, data: Any, strict: bool) -> Any:
    """Each term's part of each row's score."""
    compute = partial(contributions, predictor, strict)
    return _for_each_row(predictor, details, data, compute, ["Intercept", *term_names(predictor)])


def reason_table(
    fit: PredictionFit, details: PredictionDetails, data: Any, top: int, favourable: Any, strict: bool
) -> Any:
    """For each row with an adverse decision, the names of the `top` terms that do it most harm.

    A term's harm is how far its contribution falls short of the typical one, on the side that is favourable.
    """
    top = check_integer("top", top, 1)
    predictor = fit.predictor.per_unit
    decision = fit.decision
    typical = _typical_contributions(predictor, details)
    sign = _favourable_sign(fit, favourable)
    if np.isnan(typical).any():
        raise InputError("No training row was selected, so there is nobody to compare with.")

    def compute(chunk: Chunk) -> Array:
        linear = predictor.predict(chunk, strict)[:, 0]
        adverse = ~np.isnan(linear)
        if decision is not None:
            adverse &= ~decision.favours(linear)
        harm = sign * (typical - contributions(predictor, strict, chunk.take(adverse))[:, 1:])
        worst = np.argsort(-harm, axis=1, kind="stable")[:, :top]
        harmful = np.take_along_axis(harm, worst, axis=1) > NEGLIGIBLE * np.abs(harm).max(axis=1, keepdims=True)
        positions = np.full((len(chunk), top), -1.0)
        positions[adverse, : worst.shape[1]] = np.where(harmful, worst, -1)
        return positions

    columns = [f"reason_{place}" for place in range(1, top + 1)]
    positions = _for_each_row(predictor, details, data, compute, columns)
    named = partial(_named, term_names(predictor))
    if isinstance(positions, pd.DataFrame):
        return named(positions)
    # A lazy frame declares its types, which must hold for a partition with no reasons too.
    return positions.map_partitions(lambda part: named(part).astype("string"), meta=dict.fromkeys(columns, "string"))


def _named(names: list[str], positions: pd.DataFrame) -> pd.DataFrame:
    """The name at each position, or a missing value for -1."""
    choices = np.array([*names, None], dtype=object)
    return pd.DataFrame(choices[positions.to_numpy(dtype=int)], positions.index, positions.columns)


def _typical_contributions(predictor: Predictor, details: PredictionDetails) -> Array:
    """Each term's mean contribution among the training rows that were selected."""
    names = term_names(predictor)
    if details.typical is None and predictor.offsets.offset is not None:
        raise InputError("A model that was saved in format 1 does not hold its typical offset. Fit it again.")
    if not details.typical:  # format 1 has no decision, and centred terms
        return np.zeros(len(names))
    return np.array([details.typical[name] for name in names])


def _favourable_sign(fit: PredictionFit, favourable: Any) -> float:
    """1 if high scores are the good ones, and else -1."""
    if fit.decision is not None:
        if favourable is not None:
            raise InputError(advice("This fit's decision says which side is good, so it takes no {}.", favourable=""))
        return fit.decision.sign
    design = fit.predictor.design
    labels = response_labels(design, fit.family)
    if favourable is None:
        raise direction_needed(f"A reason against someone's {design.outcome.name}", labels)
    return 1.0 if high_is_good(favourable, design.outcome.name, labels) else -1.0


def _for_each_row(
    predictor: Predictor, details: PredictionDetails, data: Any, compute: Callable[[Chunk], Array], columns: list[str]
) -> Any:
    """A frame of `compute`, on the rows of `data` or else on the training rows."""
    if data is None:
        return on_training(details.data, "an explanation", compute, columns)
    for name in predictor.offsets.names:
        if isinstance(name, AddedColumn):
            raise InputError(f"The fit's {name} was given as values. To explain new rows, fit with its column's name.")
    return on_rows(data, predictor.reads, compute, columns)
