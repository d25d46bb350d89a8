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
from fairstats.formula.design import Design, Factor, Subterm, Terms
from fairstats.formula.model_data import ModelFrame
from fairstats.predictors.base import Predictor


@dataclass(frozen=True, eq=False, kw_only=True)
class _ClassIndicator(Factor):
    """1 where the `outcome` is one of the `chosen` classes, 0 where it is another, and -1 where it is not known."""

    outcome: Factor
    chosen: Array

    def evaluate(self, chunk: Chunk, strict: bool) -> Array:
        positions = self.outcome.evaluate(chunk, strict)
        return np.where(positions < 0, -1, self.chosen[positions])


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassLogOdds(Predictor):
    """Its scores are the log odds of the `chosen` classes, one for each model in `classes`. It is never saved."""

    classes: Predictor
    chosen: Array

    family = Binomial()

    @classmethod
    def of(cls, classes: Predictor, favourable: Any) -> ClassLogOdds:
        """For the `favourable` class, or list of classes."""
        chosen = _chosen_classes(classes.design.outcome, favourable)
        design = _with_indicator_as_response(classes.design, chosen)
        return cls(design=design, blind=classes.blind, offsets=classes.offsets, classes=classes, chosen=chosen)

    def like(self, other: Predictor) -> ClassLogOdds:
        """The same event, under another model of the classes."""
        return replace(self, classes=other, blind=other.blind)

    def scores(self, frame: ModelFrame, quiet: bool = False) -> Array:
        scores = self.classes.scores(frame, quiet)
        n_classes = len(self.chosen)
        by_class = scores.reshape(len(frame), scores.shape[1] // n_classes, n_classes)
        log_chosen = scipy.special.logsumexp(by_class[..., self.chosen], axis=2)
        log_others = scipy.special.logsumexp(by_class[..., ~self.chosen], axis=2)
        return np.asarray(log_chosen - log_others)

    def contributions(self, frame: ModelFrame) -> dict[str, Array]:
        raise InputError("The odds of a class are not a sum over the terms.")


def _chosen_classes(outcome: Factor, favourable: Any) -> Array:
    """Marks the classes that `favourable` names, which must be some but not all."""
    if favourable is None:
        named = []
    elif isinstance(favourable, list | tuple | set):
        named = list(favourable)
    else:
        named = [favourable]

    labels = outcome.levels or ()
    chosen = np.zeros(len(labels), dtype=bool)
    for label in named:
        position = position_of(label, labels)
        if position is None:
            raise unknown_name(f"a class of {outcome.name}", label, labels)
        chosen[position] = True
    if chosen.all() or not chosen.any():
        raise InputError(
            advice("Say with {} which of the classes ", favourable=""),
            f"{listing(labels, 12)} to audit: one, or a list of some.",
        )
    return chosen


def _with_indicator_as_response(design: Design, chosen: Array) -> Design:
    """The design with one more factor, the indicator of the chosen classes, which becomes its response."""
    outcome = design.outcome
    event = " or ".join(str(label) for label, is_chosen in zip(outcome.levels or (), chosen, strict=True) if is_chosen)
    levels = (f"not {event}", event)
    indicator = _ClassIndicator(
        outcome.name, outcome.column, outcome.expression, levels, outcome=outcome, chosen=chosen
    )
    position = len(design.factors)
    zero_or_one = np.array([[0.0], [1.0]])
    response = Terms((Subterm((position,), (zero_or_one,), (outcome.name,)),))
    return replace(design, factors=(*design.factors, indicator), response=response)
