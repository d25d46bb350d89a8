"""Boosted trees to and from plain data."""

from fairstats.boost.fit import BoostedFit
from fairstats.boost.predictor import TreePredictor
from fairstats.core.parts import Data
from fairstats.model.fit import SavedDetails
from fairstats.model.saving import check_prediction, prediction_from_data, prediction_to_data
from fairstats.predictors.base import PREDICTORS
from fairstats.saving.checks import require_sound
from fairstats.saving.designs import Namespace

# `prediction_from_data` looks a saved predictor up by its kind, and its layer cannot import this one.
PREDICTORS.register(TreePredictor)


def boosted_to_data(fit: BoostedFit, details: SavedDetails) -> Data:
    return {
        "kind": "boosted",
        **prediction_to_data(fit, details),
        "rounds": fit.rounds,
        "plain_rounds": fit.plain_rounds,
        "history": fit.history,
        "balance": fit.balance,
        "settings": list(fit.settings.items()),
    }


def boosted_from_data(data: Data, namespace: Namespace) -> tuple[BoostedFit, SavedDetails]:
    fit_fields, detail_fields = prediction_from_data(data, namespace)
    fit = BoostedFit(
        **fit_fields,
        rounds=data["rounds"],
        plain_rounds=data["plain_rounds"],
        history=data["history"],
        balance=data.get("balance"),
        settings=dict(data["settings"]),
    )
    details = SavedDetails(**detail_fields)
    check_boosted(fit, details)
    return fit, details


def check_boosted(fit: BoostedFit, details: SavedDetails) -> None:
    """Refuse a file whose parts do not agree."""
    check_prediction(fit, details)
    require_sound(fit.history.ndim == 1)
    require_sound(0 <= fit.plain_rounds <= fit.rounds <= len(fit.history))
