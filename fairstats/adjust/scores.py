"""Where the scores come from: a column, values, one of our models, or another library's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.columns import AddedColumn, Column, Key, check_finite
from fairstats.data.frames import as_pandas, frame_of, is_vector
from fairstats.data.sources import Chunk, Memory
from fairstats.data.variables import check_not_numbers
from fairstats.errors import FairstatsError, InputError, listing
from fairstats.model.predictions import PredictionResults

GIVEN = AddedColumn("prediction")


@dataclass(frozen=True, eq=False)
class ScoreReader:
    """Gives each row's score, from the columns that it `reads`. `extras` has any of those that the data lacks."""

    description: str
    reads: list[Key]
    extras: Mapping[Key, Any] = field(default_factory=dict)
    model: PredictionResults[Any, Any] | None = None

    @classmethod
    def of(cls, prediction: Any, data: Any) -> ScoreReader:
        if isinstance(prediction, str):
            return cls(prediction, [prediction])
        if isinstance(prediction, PredictionResults):
            return cls._of_our_model(prediction)
        if is_vector(prediction):
            return cls("the values given", [GIVEN], {GIVEN: prediction})
        if is_foreign(prediction):
            return cls._of_foreign_model(prediction, data)
        raise InputError(
            "prediction must be a column's name, a score for each row, or a fitted model with a predict method, "
            f"not {type(prediction).__name__}."
        )

    @classmethod
    def _of_our_model(cls, model: PredictionResults[Any, Any]) -> ScoreReader:
        predictor = model._fit.predictor
        if predictor.offsets.exposure is not None:
            raise InputError(
                "This model's predictions grow with each row's exposure, and an adjustment would move them as if that "
                "were a gap. Pass its predictions for one unit of exposure, and multiply the adjusted ones back."
            )
        if any(isinstance(key, AddedColumn) for key in predictor.offsets.names):
            raise InputError("The model's offset was given as values. Fit with its column's name, or pass predictions.")
        return cls(f"predictions of {predictor.design.outcome.name}", list(predictor.reads), model=model)

    @classmethod
    def _of_foreign_model(cls, model: Any, data: Any) -> ScoreReader:
        """A classifier's scores are its probabilities, since its labels have no order to keep."""
        name = type(model).__name__
        classes = getattr(model, "classes_", None)
        if classes is None:
            return cls(f"predictions of a {name}", [GIVEN], {GIVEN: _foreign_scores(model, "predict", data)})
        if len(classes) != 2 or not hasattr(model, "predict_proba"):
            raise InputError(f"This {name} does not give the probability of one of two classes. Pass a score instead.")
        description = f"a {name}'s probabilities of {classes[1]}"
        return cls(description, [GIVEN], {GIVEN: _foreign_scores(model, "predict_proba", data)})

    def read(self, chunk: Chunk, unseen: str) -> Array:
        """With NaN for any that is missing."""
        if self.model is None:
            return numbers_of(self.reads[0], chunk.columns[self.reads[0]], "scores")
        predicted = self.model.predict(Memory(chunk), unseen=unseen)
        if predicted.ndim > 1:
            raise InputError("This model gives a probability for each of several labels. Pass one of them as scores.")
        return np.asarray(predicted, dtype=float)


def is_foreign(prediction: Any) -> bool:
    """Whether it is a model, and not one of ours."""
    return callable(getattr(prediction, "predict", None)) and not isinstance(prediction, PredictionResults)


def numbers_of(name: Key, column: Column, role: str, remedy: str = "") -> Array:
    """A copy of a column of numbers or flags, with NaN for missing."""
    if column.kind not in ("number", "flag") and not column.missing().all():
        check_not_numbers(name, column.counts())
        raise InputError(f"The {role} ({name!r}) must be numbers, not such as {listing(column.counts(), 3)}.{remedy}")
    check_finite(name, column)
    numbers = column.values.astype(float)
    if not column.clean:
        numbers[column.missing()] = np.nan
    return numbers


def _foreign_scores(model: Any, method: str, data: Any) -> Any:
    """One for each row, in the data's order."""
    name = type(model).__name__
    frame = frame_of(data) if isinstance(data, Mapping) else as_pandas(data)
    if frame is None:
        raise InputError(
            f"A {name} needs the rows as a pandas or Polars frame. For other data, pass a column of scores."
        )
    inputs = _inputs(model, frame)
    try:
        predicted = getattr(model, method)(inputs)
    except FairstatsError:
        raise
    except Exception as error:
        raise InputError(
            f"The {name} could not predict from these rows: {str(error).rstrip('.')}. Pass its predictions instead."
        ) from error
    if isinstance(predicted, pd.Series) and predicted.index.is_unique and frame.index.isin(predicted.index).all():
        predicted = predicted.reindex(frame.index)
    scores = np.asarray(predicted)
    if method == "predict_proba":
        scores = scores[:, 1]
    if scores.shape not in ((len(frame),), (len(frame), 1)):
        raise InputError(f"The {name} must give one score for each of {len(frame):,} rows, not shape {scores.shape}.")
    return scores.ravel()


def _inputs(model: Any, frame: pd.DataFrame) -> pd.DataFrame:
    """The columns that the model was fitted to, in its order, if it says which. Otherwise all of them."""
    names = getattr(model, "feature_names_in_", None)
    if names is None and callable(getattr(model, "feature_name", None)):  # a LightGBM booster
        names = model.feature_name()
    if names is None:
        if getattr(model, "n_features_in_", frame.shape[1]) != frame.shape[1]:
            raise InputError(
                f"The {type(model).__name__} was fitted to columns without names, so it is not known which of the "
                "data's it reads. Pass its predictions instead."
            )
        return frame
    # LightGBM puts underscores in place of the spaces in a name.
    columns = {str(column).replace(" ", "_"): column for column in frame} | {column: column for column in frame}
    absent = [str(name) for name in names if name not in columns]
    if absent:
        raise InputError(f"The {type(model).__name__} reads {listing(absent)}, which the data lacks.")
    return frame[[columns[name] for name in names]]
