"""What an adjustment is made of, and how it is learnt."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairstats.adjust.attributes import MISSING, GroupColumn, SensitiveColumn, level_codes, unseen_error
from fairstats.adjust.rows import ScoredRows, rows_by_cell
from fairstats.adjust.steps import AdjustmentStep, fit_steps, moves_scores
from fairstats.core.arrays import Array
from fairstats.data.sources import EVERY_ROW, Chunk
from fairstats.errors import InputError
from fairstats.groups.barycentre import FEWEST_PEOPLE, UNLIMITED, GroupBarycentre, Limits
from fairstats.groups.cells import Cells


@dataclass(frozen=True, eq=False)
class ScoreMap:
    """From a score to its adjusted value. `steps` has those of each cell of the `legitimate` factors that occurred."""

    attributes: tuple[SensitiveColumn, ...]
    legitimate: Cells[GroupColumn]
    steps: Mapping[int, tuple[AdjustmentStep, ...]]

    @classmethod
    def fit(
        cls, attributes: Sequence[SensitiveColumn], legitimate: Cells[GroupColumn], rows: ScoredRows, levels: Array
    ) -> ScoreMap:
        limits = _limits(rows.scores)
        members = rows_by_cell(levels, legitimate.size)
        steps = {level: fit_steps(attributes, rows.take(own), limits) for level, own in members.items()}
        score_map = cls(tuple(attributes), legitimate, steps)
        for attribute in attributes:
            if len(score_map.unadjusted_levels(attribute)) == len(steps):
                raise _too_few_people(attribute, legitimate)
        return score_map

    @property
    def reads(self) -> list[str]:
        return [column.name for column in (*self.attributes, *self.legitimate.parts)]

    @property
    def labelled(self) -> list[GroupColumn]:
        """The columns whose labels it stores."""
        return [column for column in (*self.attributes, *self.legitimate.parts) if isinstance(column, GroupColumn)]

    @property
    def text_columns(self) -> list[str]:
        return [column.name for column in self.labelled if isinstance(column.labels[0], str)]

    def first_step(self, level: int, attribute: SensitiveColumn) -> AdjustmentStep:
        return next(step for step in self.steps[level] if step.attribute == attribute)

    def unadjusted_levels(self, attribute: SensitiveColumn) -> list[int]:
        """Those with too few people to compare any two of this attribute's groups."""
        return [level for level in self.steps if not moves_scores(self.first_step(level, attribute).overall)]

    def small_groups(self, level: int, attribute: GroupColumn) -> Array:
        """Which groups have no quantiles of their own there."""
        overall = self.first_step(level, attribute).overall
        assert isinstance(overall, GroupBarycentre)
        return overall.small

    def equalised(self, scores: Array, attributes: Mapping[str, Array], levels: Array) -> Array:
        """At full strength, for rows that lack nothing."""
        moved = np.empty(len(scores))
        for level, rows in rows_by_cell(levels, self.legitimate.size).items():
            own_scores = scores[rows]
            own_attributes = {name: values[rows] for name, values in attributes.items()}
            for step in self.steps[level]:
                own_scores = step.apply(own_scores, own_attributes)
            moved[rows] = own_scores
        return moved

    def apply(self, scores: Array, chunk: Chunk, strict: bool) -> Array:
        """At full strength, for any rows. One with a missing value gets NaN, as does an unseen one unless `strict`."""
        attributes = {column.name: column.read(chunk, strict) for column in self.attributes}
        levels = self._levels(chunk, strict)
        lacking = np.isnan(scores) | (levels < 0)
        for column in self.attributes:
            lacking |= column.lacks(attributes[column.name])
        rows = ~lacking if lacking.any() else EVERY_ROW
        moved = np.full(len(scores), np.nan)
        moved[rows] = self.equalised(
            scores[rows], {name: values[rows] for name, values in attributes.items()}, levels[rows]
        )
        return moved

    def _levels(self, chunk: Chunk, strict: bool) -> Array:
        """Labels that were each seen may still be new together."""
        levels = level_codes(self.legitimate, chunk, strict)
        if len(self.steps) == self.legitimate.size:
            return levels
        unseen = (levels >= 0) & ~np.isin(levels, list(self.steps))
        if strict and unseen.any():
            raise unseen_error(
                self.legitimate.name, [self.legitimate.label(cell) for cell in np.unique(levels[unseen])]
            )
        return np.where(unseen, MISSING, levels)


def _limits(scores: Array) -> Limits:
    """Probabilities stay probabilities, and amounts that are never negative stay so."""
    if scores.min() < 0:
        return UNLIMITED
    return (0.0, 1.0) if scores.max() <= 1 else (0.0, np.inf)


def _too_few_people(attribute: SensitiveColumn, legitimate: Cells[GroupColumn]) -> InputError:
    if isinstance(attribute, GroupColumn):
        needed = f"two groups of at least {FEWEST_PEOPLE} people"
    else:
        needed = f"at least {FEWEST_PEOPLE} people at each of its ends"
    problem = f"Adjusting by {attribute.name!r} needs {needed}"
    if legitimate.parts:
        return InputError(f"{problem} within a level of {legitimate.name!r}, and no level has that. Merge levels.")
    return InputError(f"{problem}, and these rows do not have that. Use more rows, or leave the attribute out.")


def blended(scores: Array, equalised: Array, strength: float) -> Array:
    """The scores, moved a share of the way."""
    return equalised if strength == 1 else scores + strength * (equalised - scores)


@dataclass(frozen=True, eq=False, kw_only=True)
class AdjustmentFit:
    """What is recorded of an adjustment.

    Attributes
    ----------
    scores : what is adjusted, in words
    column : the data's column that holds the scores, if one does
    outcome, weights, counts : the names of those columns, to be shown
    notes : the warnings that it gave
    remarks : what else a summary says of the rows
    disclosures : the labels that only one person has
    """

    score_map: ScoreMap
    strength: float
    scores: str
    column: str | None
    outcome: str | None
    weights: str | None
    counts: str | None
    rows_used: int
    rows_dropped: int
    notes: tuple[str, ...]
    remarks: tuple[str, ...]
    disclosures: tuple[str, ...]
