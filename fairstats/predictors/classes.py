"""A model of several classes, seen as a model of one event: that a row is in one of some chosen classes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.data.labels import position_of
from fairstats.data.sources import Chunk
from fairstats.errors import InputError, advice, listing, unknown_name
from fairstats.families.binomial import Binomial
from fairstats.formula.design import Factor, Subterm, Terms
from fairstats.formula.model_data import ModelFrame
from fairstats.predictors.base import Predictor


@dataclass(frozen=True, eq=False, kw_only=True)
class _Chosen(Factor):
    whole: Factor
    chosen: Array

    def evaluate(self, chunk: Chunk, strict: bool) -> Array:
        positions = self.whole.evaluate(chunk, strict)
        return np.where(positions < 0, -1, self.chosen[positions])


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassChance(Predictor):
    """Its scores are the log odds of the `chosen` classes, one for each model in `classes`. It is never saved."""

    classes: Predictor
    chosen: Array

    family = Binomial()

    @classmethod
    def of(cls, classes: Predictor, favourable: Any) -> ClassChance:
        design, outcome = classes.design, classes.design.outcome
        labels, chosen = outcome.levels or (), np.zeros(len(outcome.levels or ()), dtype=bool)
        for each in (
            favourable if isinstance(favourable, list | tuple | set) else [] if favourable is None else [favourable]
        ):
            if (at := position_of(each, labels)) is None:
                raise unknown_name(f"a class of {outcome.name}", each, labels)
            chosen[at] = True
        if chosen.all() or not chosen.any():
            raise InputError(
                advice("Say with {} which of the classes ", favourable=""),
                f"{listing(labels, 12)} to audit: one, or a list of some.",
            )
        name = " or ".join(str(label) for label, taken in zip(labels, chosen, strict=True) if taken)
        event = _Chosen(
            outcome.name, outcome.column, outcome.expression, (f"not {name}", name), whole=outcome, chosen=chosen
        )
        response = Terms((Subterm((len(design.factors),), (np.array([[0.0], [1.0]]),), (outcome.name,)),))
        design = replace(design, factors=(*design.factors, event), response=response)
        return cls(design=design, blind=classes.blind, offsets=classes.offsets, classes=classes, chosen=chosen)

    def like(self, other: Predictor) -> ClassChance:
        return replace(self, classes=other, blind=other.blind)

    def scores(self, frame: ModelFrame, quiet: bool = False) -> Array:
        scores = self.classes.scores(frame, quiet)
        scores, total = (
            scores.reshape(len(frame), scores.shape[1] // len(self.chosen), len(self.chosen)),
            scipy.special.logsumexp,
        )
        return np.asarray(total(scores[..., self.chosen], axis=2) - total(scores[..., ~self.chosen], axis=2))

    def contributions(self, frame: ModelFrame) -> dict[str, Array]:
        raise InputError("The odds of a class are not a sum over the terms.")
