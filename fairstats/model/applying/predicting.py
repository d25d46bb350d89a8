"""Predictions and decisions, for new rows or for the training rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairstats.bounds.decisions import Decision
from fairstats.core.arrays import Array
from fairstats.data.columns import AddedColumn, Key
from fairstats.data.frames import column_or_extra, open_source
from fairstats.data.roles import Roles
from fairstats.errors import InputError, advice, check_choice, check_flag, check_number, warn
from fairstats.families.links import Link
from fairstats.formula.applicants import applicants_of
from fairstats.formula.model_data import require_training
from fairstats.groups.cutoffs import RankedScores
from fairstats.model.bounding import on_share
from fairstats.model.fit import PredictionFit
from fairstats.model.results import PredictionDetails, is_strict, on_training, outputs, predict_new_rows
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
    mix = neutral_mix(predictor, details) if check_flag("neutral", neutral) else None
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


def neutral_mix(predictor: Predictor, details: PredictionDetails) -> Mix:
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


def with_share(fit: PredictionFit, details: PredictionDetails, data: Any, select: Any, unseen: str) -> PredictionFit:
    """The fit with its cutoff moved to where it favours this share of the rows. None leaves it as it is."""
    if select is None:
        return fit
    share = check_number("select", select, 0, 1, strict=True)
    decision = _decision_of(fit, data)
    predictor = fit.predictor.per_unit
    source = applicants_of(require_training(details.data, "a decision")).usable if data is None else open_source(data)
    # Rows count by the fit's weights, if they have those.
    roles = Roles.of({role: name for role, name in fit.roles.weighing.by_role.items() if name in source.names})
    names = [*predictor.reads, *roles.names] or source.names[:1]
    chunk = roles.usable(source.select(names).whole("select=, which ranks the scores,"), ())
    scores = predictor.predict(chunk, is_strict(unseen), quiet=True)[:, 0]
    known = ~np.isnan(scores)
    if not known.any():
        raise InputError("No row has a prediction, so none can be selected.")

    weights = roles.weights_of(chunk, known)
    cutoff = RankedScores.of(scores[known], weights).keeping_ties(share, decision.high)
    moved = Decision(decision.high, share, None, cutoff.value)
    selected = float(np.average(moved.favours(scores[known]), weights=weights))
    for caution in on_share(replace(moved, selected=selected), replace(moved, selected=share), known.sum(), False):
        warn(caution.text)
    return replace(fit, decision=moved)


def _decision_of(fit: PredictionFit, data: Any) -> Decision:
    if fit.decision is None:
        raise InputError(advice("This fit makes no decision. Fit it with {} or {}.", select="", threshold=""))
    if data is not None and isinstance(fit.predictor.offsets.offset, AddedColumn):
        raise InputError("The fit's offset was given as values. To decide on new rows, fit with its column's name.")
    return fit.decision


def decide(fit: PredictionFit, details: PredictionDetails, data: Any, unseen: str) -> Any:
    """Whether each row's prediction, for one unit of any exposure, is on the favourable side of the cutoff."""
    decision = _decision_of(fit, data)
    predictor = fit.predictor.per_unit

    def favours(linear: Array) -> Array:
        return np.where(np.isnan(linear), np.nan, decision.favours(linear))

    if data is None:
        compute = outputs(predictor, True, favours, None)
        decisions = on_training(details.data, "decide", compute, ["decision"], of_applicants=True)["decision"]
    else:
        decisions = predict_new_rows(data, predictor, unseen, ["decision"], favours)["decision"]
    # A lazy result may yet turn out to have gaps.
    is_complete = isinstance(decisions, pd.Series) and decisions.notna().all()
    return decisions.astype(bool if is_complete else "boolean")
