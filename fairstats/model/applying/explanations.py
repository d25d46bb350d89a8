"""Why a model scores a row as it does."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fairstats.core.arrays import Array
from fairstats.data.columns import AddedColumn
from fairstats.data.sources import Chunk
from fairstats.errors import InputError
from fairstats.families.base import Family
from fairstats.formula.design import Terms
from fairstats.model.contributions import contributions, term_names
from fairstats.model.results import PredictionDetails, on_rows, on_training
from fairstats.predictors.base import Predictor
from fairstats.predictors.neutral import Mix

# Among a neutral prediction's contributions, the part that comes of averaging over the attributes.
AVERAGED = "(attributes averaged)"


def contribution_table(predictor: Predictor, details: PredictionDetails, data: Any, strict: bool) -> Any:
    """Each term's part of each row's score."""
    compute = partial(contributions, predictor, strict)
    return for_each_row(predictor, details, data, compute, ["Intercept", *term_names(predictor)])


def neutral_contribution_table(
    predictor: Predictor, family: Family, mix: Mix, details: PredictionDetails, data: Any, strict: bool
) -> Any:
    """Each term's part, averaged over the `mix`. With the rest, they add up to the neutral prediction's link."""
    design = predictor.design
    of_attributes = design.owners(Terms(design.sensitive.subterms))
    names = [name for name in term_names(predictor) if name not in of_attributes]

    def of_predictors(scorer: Predictor, chunk: Chunk) -> Array:
        own_names = term_names(scorer)
        return contributions(scorer, strict, chunk)[:, [0, *(1 + own_names.index(name) for name in names)]]

    def compute(chunk: Chunk) -> Array:
        parts = mix.average_of(predictor, of_predictors, chunk)
        score = family.link.of_each(mix.average(predictor, family.mean, strict, chunk)[:, 0])
        return np.c_[parts, score - parts.sum(axis=1)]

    return for_each_row(predictor, details, data, compute, ["Intercept", *names, AVERAGED], neutral=True)


def for_each_row(
    predictor: Predictor,
    details: PredictionDetails,
    data: Any,
    compute: Callable[[Chunk], Array],
    columns: list[str],
    neutral: bool = False,
) -> Any:
    """A frame of `compute`, on the rows of `data` or else on the training rows. A `neutral` one reads no attribute."""
    if data is None:
        return on_training(details.data, "an explanation", compute, columns, of_applicants=True)
    for name in predictor.offsets.names:
        if isinstance(name, AddedColumn):
            raise InputError(f"The fit's {name} was given as values. To explain new rows, fit with its column's name.")
    names = [name for name in predictor.reads if not (neutral and name in predictor.attributes_read)]
    return on_rows(data, names, compute, columns)
