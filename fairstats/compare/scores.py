"""One model's scores for the rows of a comparison, and which way they run."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairstats.compare.cases import PURPOSE, Outcome
from fairstats.core.arrays import Array
from fairstats.data.columns import AddedColumn, Key, Label, check_finite
from fairstats.data.frames import attach, column_or_extra, is_vector
from fairstats.data.sources import Source
from fairstats.data.variables import check_not_numbers
from fairstats.errors import InputError, advice, check_choice, listing
from fairstats.groups.favourable import end
from fairstats.model.applying.predicting import neutral_mix
from fairstats.model.auditing.fit_audit import are_training_rows
from fairstats.model.predictions import PredictionResults
from fairstats.model.results import outputs

# A score runs the wrong way if it ranks so many standard errors worse than chance.
CLEARLY = 3.0


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelScores:
    """One model's `scores`, and if it predicts the outcome its `predicted` values.

    Those include any exposure once it is `oriented`.

    Attributes
    ----------
    fitted : whether it is a fitted model, and not just a column
    event : for a fitted model, the label whose chance it gives
    high : whether high scores are the good ones, once that is known
    response : what a fitted model predicts
    in_sample : whether it was fitted to these very rows
    """

    scores: Array
    predicted: Array | None
    fitted: bool = False
    event: Label | None = None
    high: bool | None = None
    in_sample: bool = False
    response: str | None = None

    @classmethod
    def of(cls, name: str, model: Any, source: Source, neutral: bool = False) -> ModelScores:
        """From a column's name, values, or a fitted model. If `neutral`, that averages over the attributes."""
        if isinstance(model, PredictionResults):
            scores = cls.of_fit(name, model, source, neutral)
            return replace(scores, in_sample=_was_fitted_to(model, source))
        if not isinstance(model, str) and not is_vector(model):
            raise InputError(
                f"{name!r} must be a model that fairstats fitted, a column's name or a score for each row, not a "
                f"{type(model).__name__}. For another library's model, pass its predictions."
            )
        values = _read_scores(name, model, source)
        return cls(scores=values, predicted=values)

    @classmethod
    def of_fit(
        cls, name: str, model: PredictionResults[Any, Any], source: Source, neutral: bool = False
    ) -> ModelScores:
        """Its scores are its means for one unit of exposure. The rows are taken to be new to it."""
        fit = model._fit
        predictor = fit.predictor
        for key in predictor.per_unit.offsets.names:
            if isinstance(key, AddedColumn):
                raise InputError(
                    f"The {key} of {name!r} was given as values. To compare it, fit with its column's name."
                )
        mix = neutral_mix(predictor, model._details) if neutral and not predictor.blind else None
        chunk = source.select(predictor.per_unit.reads or source.names[:1]).whole(PURPOSE)
        means = outputs(predictor.per_unit, False, fit.family.mean, mix)(chunk)[:, 0]
        return cls.of_means(means, model)

    @classmethod
    def of_means(cls, means: Array, model: PredictionResults[Any, Any]) -> ModelScores:
        """From the means that a fitted model, or its like, gives the rows."""
        fit = model._fit
        predictor = fit.predictor
        labels = predictor.design.labels or fit.family.outcomes
        return cls(
            scores=means,
            predicted=means,
            fitted=True,
            event=labels[1] if labels else None,
            high=fit.decision.high if fit.decision else None,
            response=predictor.design.outcome.name,
        )

    def take(self, rows: Array | slice) -> ModelScores:
        predicted = None if self.predicted is None else self.predicted[rows]
        return replace(self, scores=self.scores[rows], predicted=predicted)

    @property
    def goodness(self) -> Array:
        """The scores, signed so that higher is better."""
        return self.scores if self.high else -self.scores

    def oriented(self, name: str, outcome: Outcome, good_end: Any, may_turn: bool) -> tuple[ModelScores, list[str]]:
        """With its direction, and with `predicted` as the mean of `outcome.values` if it is that. And what to warn of.

        `good_end` is the caller's word on this model, if any. A score that runs the wrong way `may_turn` round if there
        is no doubt which outcome is the good one.
        """
        high = self._expected_direction(name, outcome, good_end)
        agreement = agreement_with(self.scores if high else -self.scores, outcome)
        cautions = []
        if agreement < -CLEARLY:
            problem = f"{name!r} runs the other way: its {end(high)} scores go with the worse {outcome.name}."
            other_end = end(not high)
            if good_end is not None:
                cautions.append(f"{problem} It was taken as it was given.")
            elif may_turn:
                high = not high
                cautions.append(f"{problem} Its {other_end} scores were taken as the good ones.")
            else:
                raise InputError(
                    f"{problem} If its {other_end} scores are the good ones, pass "
                    f"favourable={{{name!r}: {other_end!r}}} with ",
                    advice("{}. If the outcome's other end is the good one, pass that alone.", favourable_outcome=""),
                )
        elif agreement < 0:
            cautions.append(f"{name!r} ranks no better than chance. Check which end of it is the good one.")

        if self.response not in (None, outcome.name) and outcome.labels is None and outcome.named:
            cautions.append(f"{name!r} predicts {self.response}, and not {outcome.name}. Only its ranking is compared.")
            predicted = None
        else:
            predicted = self._as_prediction(outcome, rises=high == outcome.high)
        return replace(self, high=high, predicted=predicted), cautions

    def _expected_direction(self, name: str, outcome: Outcome, good_end: Any) -> bool:
        """Whether high scores should be the good ones, by the caller's word or else by what they predict."""
        if good_end is not None:
            check_choice(f"favourable[{name!r}]", good_end, ("high", "low"))
            return bool(good_end == "high")
        event = outcome.position(self.event)
        high = outcome.high if event is None else bool(event) == outcome.high
        if self.high is not None and self.high != high:
            raise InputError(
                f"{name!r} was fitted to favour {end(self.high)} predictions, and this comparison "
                "would favour the others. ",
                advice("Check {}.", favourable=""),
            )
        return high

    def _as_prediction(self, outcome: Outcome, rises: bool) -> Array | None:
        """A column is taken for a probability if it could be one, and for another outcome's prediction if it rises."""
        if self.predicted is None:
            return None
        if outcome.labels is None:
            exposure = 1.0 if outcome.exposure is None else np.nan_to_num(outcome.exposure, nan=1.0)
            return self.predicted * exposure if rises else None
        if not _could_be_probabilities(self.predicted):
            return None
        return self.predicted if rises else 1 - self.predicted


def _read_scores(name: str, column_or_values: Any, source: Source) -> Array:
    """With NaN for any that is missing."""
    extras: dict[Key, Any] = {}
    key = column_or_extra(name, column_or_values, extras)
    assert key is not None
    names = [key] if isinstance(column_or_values, str) else source.names[:1]
    column = attach(source, names, extras).whole(PURPOSE).columns[key]
    if column.kind not in ("number", "flag"):
        check_not_numbers(key, column.counts())
        raise InputError(f"The scores of {name!r} must be numbers, but are such as {listing(column.counts(), 3)}.")
    check_finite(name, column)
    return np.where(column.missing(), np.nan, column.values.astype(float))


def _was_fitted_to(model: PredictionResults[Any, Any], source: Source) -> bool:
    """Rows without the model's attributes cannot be recognised, and count as new."""
    design = model._fit.predictor.design
    has_attributes = set(design.reads(design.sensitive.factors)) <= set(source.names)
    return has_attributes and are_training_rows(model._fit, model._details, model._audited(source))


def _could_be_probabilities(values: Array) -> bool:
    """Whether they lie from 0 to 1, and are not just decisions of 0 or 1."""
    distinct = np.unique(values[~np.isnan(values)])
    if not len(distinct) or distinct[0] < 0 or distinct[-1] > 1:
        return False
    return not set(distinct[:3].tolist()) <= {0.0, 1.0}


def agreement_with(goodness: Array, outcome: Outcome) -> float:
    """By how many standard errors the scores rank the better outcomes higher than chance would.

    This is Spearman's correlation, whose standard error under independence is 1 / sqrt(n - 1).
    """
    known = ~np.isnan(goodness) & ~np.isnan(outcome.values)
    score_ranks = pd.Series(goodness[known]).rank()
    outcome_ranks = pd.Series(outcome.values[known]).rank()
    if score_ranks.nunique() < 2 or outcome_ranks.nunique() < 2:
        return 0.0
    z = float(score_ranks.corr(outcome_ranks) * np.sqrt(known.sum() - 1))
    return z if outcome.high else -z
