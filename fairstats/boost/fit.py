"""The record of fitted trees."""

from dataclasses import dataclass
from typing import ClassVar

from fairstats.core.arrays import Array
from fairstats.model.fit import PredictionFit


@dataclass(frozen=True, eq=False, kw_only=True)
class BoostedFit(PredictionFit):
    """Fitted trees.

    Attributes
    ----------
    rounds, plain_rounds : how many it keeps, and how many the model without bounds does
    history : the mean deviance after each round, before calibration
    balance : for amounts and counts, the total predicted over the actual total on the training rows
    settings : LightGBM's, under its own names
    """

    judged_on: ClassVar[str] = "out of fold"
    learner: ClassVar[str] = "boosting"
    keeps_gaps: ClassVar[bool] = True

    rounds: int
    plain_rounds: int
    history: Array
    balance: float | None
    settings: dict[str, float | bool | str]
