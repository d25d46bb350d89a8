"""Predictions and decisions, for new rows or for the training rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.columns import AddedColumn, Key
from fairstats.data.frames import column_or_extra
from fairstats.data.roles import Roles
from fairstats.errors import InputError, advice, check_choice, check_flag
from fairstats.families.links import Link
from fairstats.model.fit import PredictionFit
from fairstats.model.results import PredictionDetails, on_training, outputs, predict_new_rows
from fairstats.predictors.base import Predictor
from fairstats.predictors.neutral import Mix


def predict_frame(
    predictor: Predictor,
    details: PredictionDetails,
    data: Any,
    transform: Callable[[Array], Array],
    columns: Sequence[Any],
    *,
    unseen: str,
    neutral: bool = False,
    extras: dict[Key, Any] | None = None,
) -> Any:
    """The linear predictor after a `transform`, on the rows of `data` or else on the training rows.

    `extras` are columns that were given as values, beside the data.
    """
    mix = _attribute_mix(predictor, details) if check_flag("neutral", neutral) else None
    if data is None:
        return on_training(details.data, "predict", outputs(predictor, True, transform, mix), columns)
    return predict_new_rows(data, predictor, unseen, columns, transform, extras, mix)


def predict_series(
    predictor: Predictor,
    details: PredictionDetails,
    data: Any,
    transform: Callable[[Array], Array],
    *,
    unseen: str,
    neutral: bool = False,
    extras: dict[Key, Any] | None = None,
) -> Any:
    """`predict_frame`, where a row has one prediction."""
    frame = predict_frame(
        predictor, details, data, transform, ["prediction"], unseen=unseen, neutral=neutral, extras=extras
    )
    return frame["prediction"]


def _attribute_mix(predictor: Predictor, details: PredictionDetails) -> Mix:
    """What a neutral prediction is averaged over."""
    if predictor.blind:
        raise InputError(
            "This fit left the attributes out, so other predictors may stand in for them, and there is nothing to ",
            advice("average over. For neutral predictions, fit with {}.", blind=False),
        )
    mix = details.mix
    if mix is None:
        raise InputError(
            "This model holds no mix of attributes to average over: it was saved in format 1, or an attribute "
            "is a date. Fit it again, with any date as a number."
        )
    return mix


def predict_with_link(
    fit: PredictionFit,
    details: PredictionDetails,
    data: Any,
    *,
    which: str,
    offset: Any,
    exposure: Any,
    unseen: str,
    neutral: bool,
) -> Any:
    """The mean or the linear predictor of a model whose score goes through a link, and may have an offset."""
    check_choice("which", which, ("mean", "linear"))
    check_neutral(neutral, which)
    transform = fit.family.mean if which == "mean" else Link().inverse
    predictor, extras = with_offsets(fit.predictor, data, offset, exposure)
    return predict_series(predictor, details, data, transform, unseen=unseen, neutral=neutral, extras=extras)


def refuse_interval(interval: object) -> None:
    if interval is not None:
        raise InputError(
            "predict gives no intervals. For a regression, call get_prediction(data).summary_frame(): its mean_ci "
            'columns are R\'s interval="confidence", and its obs_ci columns are interval="prediction".'
        )


def check_neutral(neutral: bool, which: str) -> None:
    if neutral is True and which == "linear":
        raise InputError('A neutral prediction is an average of means, so it cannot go with which="linear".')


def with_offsets(predictor: Predictor, data: Any, offset: Any, exposure: Any) -> tuple[Predictor, dict[Key, Any]]:
    """The predictor that reads this offset and exposure in place of its own, and those of them that are values."""
    extras: dict[Key, Any] = {}
    if data is None:
        if offset is not None or exposure is not None:
            raise InputError("Pass the data too, to predict with another offset or exposure.")
        return predictor, extras

    columns = {}
    for role, value in (("offset", offset), ("exposure", exposure)):
        fitted = predictor.offsets.by_role.get(role)
        if value is None and isinstance(fitted, AddedColumn):
            raise InputError(f"The fit's {role} was given as values, so pass {role}= for the new rows too.")
        if value is not None and fitted is None:
            raise InputError(f"The fit had no {role}, so its predictions cannot take one.")
        columns[role] = column_or_extra(role, value, extras) or fitted
    return replace(predictor, offsets=Roles.of(columns)), extras


def decide(fit: PredictionFit, details: PredictionDetails, data: Any, unseen: str) -> Any:
    """Whether each row's prediction, for one unit of any exposure, is on the favourable side of the cutoff."""
    decision = fit.decision
    if decision is None:
        raise InputError(advice("This fit makes no decision. Fit it with {} or {}.", select="", threshold=""))
    predictor = fit.predictor.per_unit
    if data is not None and isinstance(predictor.offsets.offset, AddedColumn):
        raise InputError("The fit's offset was given as values. To decide on new rows, fit with its column's name.")

    def favours(linear: Array) -> Array:
        return np.where(np.isnan(linear), np.nan, decision.favours(linear))

    decisions = predict_series(predictor, details, data, favours, unseen=unseen).rename("decision")
    # A lazy result may yet turn out to have gaps.
    is_complete = isinstance(decisions, pd.Series) and decisions.notna().all()
    return decisions.astype(bool if is_complete else "boolean")
