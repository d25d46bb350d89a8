"""Boosted trees to and from plain data."""

from fairstats.boost.fit import BoostedFit
from fairstats.core.parts import Data
from fairstats.model.fit import SavedDetails
from fairstats.model.saving import check_prediction, prediction_from_data, prediction_to_data
from fairstats.saving.checks import require_sound
from fairstats.saving.designs import (
    Namespace,
)


def boosted_to_data(fit: BoostedFit, details: SavedDetails) -> Data:
    return {
        "kind": "boosted", **prediction_to_data(fit, details), "rounds": fit.rounds, "plain_rounds": fit.plain_rounds,
        "history": fit.history, "settings": list(fit.settings.items()),
    }  # fmt: skip


def boosted_from_data(data: Data, namespace: Namespace) -> tuple[BoostedFit, SavedDetails]:
    shared, saved = prediction_from_data(data, namespace)
    fit = BoostedFit(
        **shared, rounds=data["rounds"], plain_rounds=data["plain_rounds"], history=data["history"],
        settings=dict(data["settings"]),
    )  # fmt: skip
    check_boosted(fit, details := SavedDetails(**saved))
    return fit, details


def check_boosted(fit: BoostedFit, details: SavedDetails) -> None:
    check_prediction(fit, details)
    require_sound(fit.history.ndim == 1 and 0 <= fit.plain_rounds <= fit.rounds <= len(fit.history))
