"""What a comparison starts from: the rows with their groups and outcomes, and each model's scores for them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairstats.audit.reading import grouping
from fairstats.audit.reading.sums import AuditColumns
from fairstats.core.arrays import Array
from fairstats.data.columns import AddedColumn, Column, Key, Label, check_finite, label_of
from fairstats.data.frames import attach, column_or_extra, is_vector
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source
from fairstats.data.variables import BARE, ColumnSummary, check_not_numbers
from fairstats.errors import InputError, advice, check_choice, listing
from fairstats.families.base import Family
from fairstats.formula.design import Design
from fairstats.formula.model_data import factor_values
from fairstats.groups.favourable import high_is_good, label_position
from fairstats.model.auditing.fit_audit import are_training_rows
from fairstats.model.auditing.rows import AuditData
from fairstats.model.predictions import PredictionResults

PURPOSE = "A comparison, which ranks the scores,"
# A score runs the wrong way if it ranks so many standard errors worse than chance.
CLEARLY = 3.0


@dataclass(frozen=True, eq=False)
class Outcome:
    """`values` are NaN where unknown. With two `labels` they are 0 and 1. `high` says whether more is better."""

    name: str
    values: Array
    labels: tuple[Label, ...] | None
    high: bool = True
    named: bool = True  # unless it was given as values

    @classmethod
    def of_model(cls, design: Design, family: Family, chunk: Chunk) -> Outcome:
        values = factor_values(chunk, design, design.response.factors[0], True)
        family.check(design.outcome.name, values[~np.isnan(values)])
        return cls(design.outcome.name, values, design.labels or family.outcomes)

    @classmethod
    def of_column(cls, name: Key, column: Column) -> Outcome:
        check_finite(name, column)
        if not (known := ~column.missing()).any():
            raise InputError(f"The outcome {name!r} is missing in every row.")
        if column.kind == "number":
            values = column.values.astype(float)
            if len(pair := np.unique(values[known])) != 2:
                return cls(str(name), values, None, named=isinstance(name, str))
            return cls(str(name), np.where(known, values == pair[1], np.nan), tuple(map(label_of, pair)))
        labels = grouping.labelled(ColumnSummary.of(name, BARE, column[known]))
        if len(labels.labels) != 2:
            raise InputError(
                f"The outcome {name!r} must be numbers or have two labels, but has {listing(labels.labels)}."
            )
        codes = labels.codes(Chunk(pd.RangeIndex(len(column)), {name: column}))
        return cls(str(name), np.where(codes < 0, np.nan, codes), labels.labels)

    def position(self, label: Any) -> int | None:
        """Of one of its two labels."""
        return None if label is None else label_position(label, self.labels)

    def favouring(self, favourable: Any) -> Outcome:
        return replace(self, high=high_is_good(favourable, self.name, self.labels))

    @property
    def event(self) -> str:
        """What its mean is of."""
        return self.name if self.labels is None else f"{self.name} = {self.labels[1]!r}"


@dataclass(frozen=True, eq=False)
class Cases:
    """`columns` says which of the chunk's are the attributes, the weights, the counts and the clusters."""

    chunk: Chunk
    columns: AuditColumns
    outcome: Outcome

    def take(self, rows: Array | slice) -> Cases:
        return Cases(self.chunk.take(rows), self.columns, replace(self.outcome, values=self.outcome.values[rows]))


def attributes_of(design: Design, source: Source) -> tuple[Chunk, AuditColumns]:
    """A model's attributes, as its audit has them."""
    audited = AuditData(design, source.select(design.reads(design.sensitive.factors)), Roles(), False, False)
    with_attributes, columns = audited.with_predictions([], lambda chunk: np.empty((len(chunk), 0)))
    return with_attributes.whole(PURPOSE), columns


@dataclass(frozen=True, eq=False)
class Scored:
    """One model's `scores`, and if it predicts the outcome its `predicted` values, which include any exposure.

    Attributes
    ----------
    event : for a fitted model, the label whose chance it gives
    high : whether high scores are the good ones, once that is known
    response : what a fitted model predicts
    seen : whether it was fitted to these very rows
    """

    scores: Array
    predicted: Array | None
    fitted: bool = False
    event: Label | None = None
    high: bool | None = None
    seen: bool = False
    response: str | None = None

    def take(self, rows: Array | slice) -> Scored:
        return replace(
            self, scores=self.scores[rows], predicted=None if self.predicted is None else self.predicted[rows]
        )

    @property
    def goodness(self) -> Array:
        return self.scores if self.high else -self.scores

    @classmethod
    def of(cls, name: str, model: Any, source: Source) -> Scored:
        """From a fitted model, a column's name, or values."""
        if isinstance(model, PredictionResults):
            return cls.of_fit(name, model, source, True)
        if not isinstance(model, str) and not is_vector(model):
            raise InputError(
                f"{name!r} must be a model that fairstats fitted, a column's name or a score for each row, not a "
                f"{type(model).__name__}. For another library's model, pass its predictions."
            )
        extras = dict[Key, Any]()
        key = column_or_extra(name, model, extras)
        assert key is not None
        column = (
            attach(source, [key] if isinstance(model, str) else source.names[:1], extras).whole(PURPOSE).columns[key]
        )
        if column.kind not in ("number", "flag"):
            check_not_numbers(key, column.counts())
            raise InputError(f"The scores of {name!r} must be numbers, but are such as {listing(column.counts(), 3)}.")
        check_finite(name, column)
        scores = np.where(column.missing(), np.nan, column.values.astype(float))
        return cls(scores, scores)

    @classmethod
    def of_fit(cls, name: str, model: PredictionResults[Any, Any], source: Source, checked: bool) -> Scored:
        """If `checked`, it finds out whether these are the model's training rows."""
        fit, predictor = model._fit, model._fit.predictor
        for key in (key for key in predictor.offsets.names if isinstance(key, AddedColumn)):
            raise InputError(f"The {key} of {name!r} was given as values. To compare it, fit with its column's name.")
        chunk, design = source.select(predictor.reads or source.names[:1]).whole(PURPOSE), predictor.design
        scores = fit.family.mean(predictor.per_unit.predict(chunk, strict=False)[:, 0])
        exposure = 1.0 if fit.roles.exposure is None else chunk.columns[fit.roles.exposure].values
        checked = checked and set(design.reads(design.sensitive.factors)) <= set(source.names)
        seen = checked and are_training_rows(fit, model._details, model._audited(source))
        labels, high = design.labels or fit.family.outcomes, fit.decision.high if fit.decision else None
        return cls(
            np.where(np.isnan(exposure), np.nan, scores),
            scores * exposure,
            True,
            labels and labels[1],
            high,
            seen,
            design.outcome.name,
        )

    def oriented(self, name: str, outcome: Outcome, told: Any, sure: bool) -> tuple[Scored, list[str]]:
        """With its direction, and with `predicted` as the mean of `outcome.values` if it is that. And what to warn of.

        `told` is the caller's word on this model. If it is `sure` which outcome is good, a score may be turned round.
        """
        event, notes = outcome.position(self.event), []
        high = outcome.high if event is None else bool(event) == outcome.high
        if self.high not in (None, high) and told is None:
            raise InputError(
                f"{name!r} was fitted to favour {'high' if self.high else 'low'} predictions, and this comparison "
                "would favour the others. ",
                advice("Check {}.", favourable=""),
            )
        if told is not None:
            check_choice(f"favourable[{name!r}]", told, ("high", "low"))
            high = told == "high"
        if (excess := _agreement(self.scores if high else -self.scores, outcome)) < -CLEARLY:
            ends = ("high", "low") if high else ("low", "high")
            problem = f"{name!r} runs the other way: its {ends[0]} scores go with the worse {outcome.name}."
            if told is None and not sure:
                raise InputError(
                    f"{problem} If its {ends[1]} scores are the good ones, pass favourable={{{name!r}: {ends[1]!r}}} "
                    f"with ",
                    advice("{}. If the outcome's other end is the good one, pass that alone.", favourable_outcome=""),
                )
            high = high if told else not high
            notes.append(
                f"{problem} It was taken as it was given."
                if told
                else f"{problem} Its {ends[1]} scores were taken as the good ones."
            )
        elif excess < 0:
            notes.append(f"{name!r} ranks no better than chance. Check which end of it is the good one.")
        if self.response not in (None, outcome.name) and outcome.labels is None and outcome.named:
            notes.append(f"{name!r} predicts {self.response}, and not {outcome.name}. Only its ranking is compared.")
            return replace(self, high=high, predicted=None), notes
        return replace(self, high=high, predicted=self._predicted(outcome, high == outcome.high)), notes

    def _predicted(self, outcome: Outcome, rises: bool) -> Array | None:
        """A column is taken for a probability if it could be one, and for another outcome's prediction if it rises."""
        if self.predicted is None or outcome.labels is None:
            return self.predicted if rises else None
        values = np.unique(self.predicted[~np.isnan(self.predicted)])
        if not len(values) or values[0] < 0 or values[-1] > 1 or set(values[:3].tolist()) <= {0.0, 1.0}:
            return None
        return self.predicted if rises else 1 - self.predicted


def _agreement(goodness: Array, outcome: Outcome) -> float:
    """By how many standard errors the scores rank the better outcomes higher than chance would."""
    known = ~np.isnan(goodness) & ~np.isnan(outcome.values)
    ranks = [pd.Series(each[known]).rank() for each in (goodness, outcome.values)]
    if any(each.nunique() < 2 for each in ranks):
        return 0.0
    return float(ranks[0].corr(ranks[1]) * np.sqrt(known.sum() - 1)) * (1 if outcome.high else -1)
