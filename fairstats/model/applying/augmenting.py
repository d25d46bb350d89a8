"""Rows with their predictions and residuals beside them, under the names of R's broom."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.frames import as_pandas, frame_of
from fairstats.data.sources import Chunk
from fairstats.errors import InputError
from fairstats.formula.model_data import TrainingData
from fairstats.model.results import on_rows
from fairstats.predictors.base import Predictor

ADDED = [".fitted", ".resid"]


def augmented_training_rows(training: TrainingData, fitted_and_residual: Callable[[Chunk], Array]) -> pd.DataFrame:
    chunk = training.usable.whole("augment")
    columns = {}
    for name in training.whole_design.variables:
        known = ~chunk.columns[name].missing()
        values = chunk.columns[name][known].series()
        columns[name] = values.set_axis(known.nonzero()[0]).reindex(range(len(chunk)))
    frame = pd.DataFrame(columns).set_axis(chunk.index)
    frame[ADDED] = fitted_and_residual(chunk)
    return frame


def augmented_rows(
    data: Any, predictor: Predictor, fitted: Any, fitted_and_residual: Callable[[Chunk], Array]
) -> pd.DataFrame:
    frame = frame_of(data) if isinstance(data, Mapping) else as_pandas(data)
    if frame is None:
        raise InputError("augment needs a pandas or Polars frame. For other data, use predict.")
    added = {".fitted": fitted.to_numpy()}
    response = predictor.design.outcome.variables
    if set(response) <= set(map(str, frame.columns)):
        added[".resid"] = on_rows(frame, [*predictor.reads, *response], fitted_and_residual, ADDED)[".resid"].to_numpy()
    return frame.assign(**added)
