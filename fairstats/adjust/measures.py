"""How far apart the groups' scores are, and what each strength of an adjustment costs.

These figures are saved and pickled, so none is of a small group, and no total is given from which one could be found.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fairstats.adjust.attributes import GroupColumn, SensitiveColumn
from fairstats.adjust.fit import ScoreMap, blended
from fairstats.adjust.rows import ScoredRows, rows_by_cell
from fairstats.audit.reading.grouping import binned
from fairstats.audit.statistics.distribution import Distribution
from fairstats.core.arrays import Array, ratio
from fairstats.data.columns import Label
from fairstats.groups.barycentre import FEWEST_PEOPLE, Quantiles, rows_by_code

STRENGTHS = (0.0, 0.25, 0.5, 0.75, 1.0)
PERCENTILES = (10, 25, 50, 75, 90)
MOST_BANDS = 10
PEOPLE_IN_A_BAND = 100
# The mean of Kolmogorov's distribution.
KOLMOGOROV_MEAN = math.sqrt(math.pi / 2) * math.log(2)
# A KS distance is exact unless it would take more comparisons than this.
MOST_COMPARISONS = 20_000_000


@dataclass(frozen=True, eq=False)
class AdjustmentMeasures:
    """The figures of an adjustment, on the rows that it was learnt from.

    Attributes
    ----------
    strengths : rising from 0 to 1, and including the adjustment's own
    ks, mean_gaps : (strengths, attributes), the widest between two groups. With legitimate factors, a mean over levels
    chance : for each attribute, the KS distance that chance alone puts between its two smallest groups
    errors : (strengths, 3), the root mean squared change in a score, the RMSE and the R-squared
    groups, people : each (attribute, group), and its size
    percentiles : (groups, 2, percentiles), before and after
    """

    strengths: Array
    ks: Array
    mean_gaps: Array
    chance: Array
    errors: Array
    groups: tuple[tuple[str, Label], ...]
    people: Array
    percentiles: Array

    def position(self, strength: float) -> int:
        return self.strengths.tolist().index(strength)


@dataclass(frozen=True, eq=False)
class AdjustedRows:
    """The rows that an adjustment was learnt from. What costs another pass over them waits until it is asked for."""

    score_map: ScoreMap
    strength: float
    index: pd.Index
    rows: ScoredRows
    levels: Array
    outcome: Array | None

    @cached_property
    def equalised(self) -> Array:
        return self.score_map.equalised(self.rows.scores, self.rows.attributes, self.levels)

    def at(self, strength: float) -> Array:
        return blended(self.rows.scores, self.equalised, strength)

    @cached_property
    def measures(self) -> AdjustmentMeasures:
        strengths = sorted({*STRENGTHS, self.strength})
        adjusted = [self.at(strength) for strength in strengths]
        gaps = [self._gaps(attribute, adjusted) for attribute in self.score_map.attributes]
        groups = []
        people = []
        percentiles = []
        for attribute in self.score_map.attributes:
            for label, members in _groups(attribute, self.rows).items():
                own = self.rows.take(members)
                after = adjusted[strengths.index(self.strength)][members]
                groups.append((attribute.name, label))
                people.append(own.people)
                percentiles.append([_percentiles(own.scores, own), _percentiles(after, own)])
        return AdjustmentMeasures(
            strengths=np.array(strengths),
            ks=np.array([gap[0] for gap in gaps]).T,
            mean_gaps=np.array([gap[1] for gap in gaps]).T,
            chance=np.array([gap[2, 0] for gap in gaps]),
            errors=np.array([self._errors(scores) for scores in adjusted]),
            groups=tuple(groups),
            people=np.array(people),
            percentiles=np.array(percentiles),
        )

    def _gaps(self, attribute: SensitiveColumn, adjusted: Sequence[Array]) -> Array:
        """(3, strengths): `_distances`, averaged over the levels that have two groups to compare."""
        total = np.zeros((3, len(adjusted)))
        total_mass = 0.0
        for members in rows_by_cell(self.levels, self.score_map.legitimate.size).values():
            level = self.rows.take(members)
            groups = [(rows, level.take(rows)) for rows in _groups(attribute, level).values()]
            groups = [(rows, group) for rows, group in groups if group.people >= FEWEST_PEOPLE]
            if len(groups) < 2:
                continue
            mass = level.people if level.mass is None else level.mass.sum()
            total_mass += mass
            for position, scores in enumerate(adjusted):
                own = scores[members]
                distributions = [Distribution.of(own[rows], group.mass, counts=group.counts) for rows, group in groups]
                total[:, position] += mass * _distances(distributions)
        return ratio(total, total_mass)

    def _errors(self, scores: Array) -> list[float]:
        mass = self.rows.mass
        change = math.sqrt(np.average((scores - self.rows.scores) ** 2, weights=mass))
        if self.outcome is None:
            return [change, math.nan, math.nan]
        known = ~np.isnan(self.outcome)
        outcome = self.outcome[known]
        mass = None if mass is None else mass[known]
        squared_error = np.average((outcome - scores[known]) ** 2, weights=mass)
        variance = np.average((outcome - np.average(outcome, weights=mass)) ** 2, weights=mass)
        return [change, math.sqrt(squared_error), 1 - float(ratio(squared_error, variance))]


def _distances(groups: Sequence[Distribution]) -> Array:
    """The widest KS distance between two of the groups, the widest gap in means, and the KS distance of chance."""
    values = np.sort(np.concatenate([group.values for group in groups]))
    values = values[:: math.ceil(len(values) * len(groups) / MOST_COMPARISONS)]
    highest = np.zeros(len(values))
    lowest = np.ones(len(values))
    for group in groups:
        shares = group.share_through(values)
        highest = np.maximum(highest, shares)
        lowest = np.minimum(lowest, shares)
    means = [np.average(group.values, weights=group.weights) for group in groups]
    smallest, next_smallest = sorted(group.effective_size for group in groups)[:2]
    chance = KOLMOGOROV_MEAN * math.sqrt(1 / smallest + 1 / next_smallest)
    return np.array([(highest - lowest).max(), np.ptp(means), chance])


def _groups(attribute: SensitiveColumn, rows: ScoredRows) -> dict[Label, Array]:
    """The rows of each group that has any. A number's groups are bands of about equal size."""
    values = rows.attributes[attribute.name]
    if isinstance(attribute, GroupColumn):
        labels = attribute.labels
        members = rows_by_code(values + 1, len(labels) + 1)[1:]
    elif rows.people < 2 * FEWEST_PEOPLE:
        return {}
    else:
        distribution = Distribution.of(values, None)
        edges = _band_edges(values, rows)
        labels = binned(attribute.name, distribution, edges, rows.people).labels
        members = rows_by_code(np.searchsorted(edges, values, side="right"), len(labels))
    return {label: own for label, own in zip(labels, members, strict=True) if len(own)}


def _band_edges(values: Array, rows: ScoredRows) -> Array:
    """Tenths, or fewer for few people. They are rounded, so that the bands' names are short and exact."""
    n_bands = int(np.clip(rows.people // PEOPLE_IN_A_BAND, 2, MOST_BANDS))
    quantiles = Quantiles.of(values, None, rows.counts)
    edges = quantiles.at(np.arange(1, n_bands) / n_bands)
    span = np.ptp(quantiles.values) or np.ptp(values) or 1.0
    are_whole = (values == values.round()).all()
    edges = np.ceil(edges) if are_whole else edges.round(2 - math.floor(math.log10(span)))
    # An edge at the least value would leave the first band empty, so it moves up to the next value.
    above_least = values[values > values.min()]
    return np.unique(np.where(edges > values.min(), edges, above_least.min() if len(above_least) else edges))


def _percentiles(scores: Array, group: ScoredRows) -> Array:
    """From means of slices, like a map's. NaN for a small group, and for a percentile that is too far out."""
    if group.people < FEWEST_PEOPLE:
        return np.full(len(PERCENTILES), np.nan)
    quantiles = Quantiles.of(scores, group.weights, group.counts)
    return np.interp(np.array(PERCENTILES) / 100, quantiles.levels, quantiles.values, left=np.nan, right=np.nan)
