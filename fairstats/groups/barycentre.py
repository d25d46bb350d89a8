"""Maps that give a score one distribution in all groups, at the least added squared error.

With F_s and Q_s the distribution and quantile functions in group s, whose share is p_s, the map is
g = sum_t p_t Q_t(F_s(score)): the Wasserstein barycentre (Chzhen et al., 2020). It keeps the order within a group.

A map is made to be stored and passed on, so none of its numbers is one person's. Each quantile is the mean of a slice
of several people, the ends of the range are in no slice, and a group that is too small has no quantiles of its own.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array, check_shapes, split
from fairstats.core.parts import Data
from fairstats.groups.sizes import TESTED_ROWS
from fairstats.saving.checks import require_sound

MOST_QUANTILES = 200
PEOPLE_IN_A_SLICE = 5
FEWEST_PEOPLE = TESTED_ROWS
MOST_KNOTS = 40
PEOPLE_FOR_A_KNOT = 60
# The barycentre is worked out at no more levels than about this, however many groups there are.
MOST_LEVELS = 4000

# The least and the greatest value that a score can have, such as 0 and 1 for a probability.
Limits = tuple[float, float]
UNLIMITED: Limits = (-np.inf, np.inf)


@dataclass(frozen=True, eq=False)
class Quantiles:
    """Points on a quantile function: the `values` at rising `levels`, for people whose total weight is `mass`."""

    levels: Array
    values: Array
    mass: float

    @classmethod
    def of(cls, scores: Array, weights: Array | None, counts: Array | None, most: int = MOST_QUANTILES) -> Quantiles:
        """Slices hold equal numbers of people, so that no heavy row fills one. The weights set their levels."""
        values, people, mass = _accumulate(scores, weights, counts)
        n_quantiles = min(most, int(people[-1] // PEOPLE_IN_A_SLICE) - 1)
        width = people[-1] / (n_quantiles + 1)
        edges = width * (np.arange(n_quantiles + 1) + 0.5)
        levels = np.interp(edges[:-1] + width / 2, people, mass) / mass[-1]
        return cls(levels, _slice_means(values, people, edges), float(mass[-1]))

    @classmethod
    def mixture(cls, parts: list[Quantiles]) -> Quantiles:
        """Of all the parts together. It is made from their points alone, so it tells nothing that they do not."""
        values = np.concatenate([part.values for part in parts])
        masses = np.concatenate([part.mass * part.shares for part in parts])
        order = np.argsort(values, kind="stable")
        total = float(masses.sum())
        middles = (np.cumsum(masses[order]) - masses[order] / 2) / total
        lowest = min(part.levels[0] for part in parts)
        highest = max(part.levels[-1] for part in parts)
        levels = np.linspace(lowest, highest, max(len(part.levels) for part in parts))
        return cls(levels, np.interp(levels, middles, values[order]), total)

    @property
    def shares(self) -> Array:
        """The share of the mass that is nearest to each point."""
        return np.diff(np.r_[0.0, (self.levels[1:] + self.levels[:-1]) / 2, 1.0])

    def at(self, levels: Array) -> Array:
        return np.interp(levels, self.levels, self.values)

    def extended(self, levels: Array, guide: Quantiles) -> Array:
        """Like `at`, but parallel to the guide beyond the ends, where a small group would otherwise have no tails."""
        within = np.clip(levels, self.levels[0], self.levels[-1])
        return self.at(levels) + (guide.at(levels) - guide.at(within))


def _accumulate(scores: Array, weights: Array | None, counts: Array | None) -> tuple[Array, Array, Array]:
    """The scores in order, and the running totals of their people and of their weight, which both start from 0."""
    if weights is None and counts is None:
        people = np.arange(len(scores) + 1.0)
        return np.sort(scores), people, people
    order = np.argsort(scores)
    values = scores[order]
    people = np.arange(len(scores) + 1.0) if counts is None else np.r_[0.0, np.cumsum(counts[order])]
    mass = np.r_[0.0, np.cumsum(_mass(weights, counts, len(scores))[order])]
    # Ties are merged, so that the order in which their rows came does not matter.
    boundaries = np.flatnonzero(np.r_[True, values[1:] != values[:-1], True])
    return values[boundaries[:-1]], people[boundaries], mass[boundaries]


def _mass(weights: Array | None, counts: Array | None, n_rows: int) -> Array:
    """What each row weighs, with its repeats."""
    if weights is None:
        return np.ones(n_rows) if counts is None else counts
    return weights if counts is None else weights * counts


def _slice_means(values: Array, people: Array, edges: Array) -> Array:
    """The mean value between each two edges, which are places in the running total of people."""
    lowest = values[np.searchsorted(people, edges[:-1], side="right") - 1]
    highest = values[np.searchsorted(people, edges[1:], side="left") - 1]
    # Clipped and centred, so that neither an outlier nor a large mean takes digits from the running sum.
    centred = np.clip(values, lowest[0], highest[-1]) - lowest[0]
    running_sum = np.r_[0.0, np.cumsum(centred * np.diff(people))]
    means = lowest[0] + np.diff(np.interp(edges, people, running_sum)) / np.diff(edges)
    return np.clip(means, lowest, highest)  # a slice within a tie gets exactly the tied value


@dataclass(frozen=True, eq=False)
class QuantileMap:
    """The `shifts` at rising `scores`. A shift is linear between them, and constant beyond the ends."""

    scores: Array
    shifts: Array

    @classmethod
    def between(cls, source: Quantiles, target: Quantiles, limits: Limits) -> QuantileMap:
        """A tie stays a tie, and goes to the mean of its targets, which adds the least error."""
        scores, tie = np.unique(source.values, return_inverse=True)
        targets = np.clip(target.at(source.levels), *limits)
        shifts = np.bincount(tie, source.shares * (targets - source.values)) / np.bincount(tie, source.shares)
        # A limit stays where it is, so no score is carried past it.
        low, high = limits
        if -np.inf < low < scores[0]:
            scores = np.r_[low, scores]
            shifts = np.r_[0.0, shifts]
        if scores[-1] < high < np.inf:
            scores = np.r_[scores, high]
            shifts = np.r_[shifts, 0.0]
        return cls(scores, shifts)

    def shift(self, scores: Array) -> Array:
        return np.interp(scores, self.scores, self.shifts)


def _maps_to_barycentre(parts: list[Quantiles], limits: Limits) -> tuple[QuantileMap, ...]:
    """A map for each part, and last the pooled map, which is for all of them together."""
    if len(parts) < 2:
        return (QuantileMap(np.zeros(1), np.zeros(1)),) * (len(parts) + 1)
    pooled = Quantiles.mixture(parts)
    levels = np.unique(np.concatenate([part.levels for part in parts]))
    if len(levels) > MOST_LEVELS:
        levels = np.linspace(levels[0], levels[-1], MOST_LEVELS)
    values = np.zeros(len(levels))
    for part in parts:
        values += part.mass / pooled.mass * part.extended(levels, pooled)
    barycentre = Quantiles(levels, values, pooled.mass)
    return tuple(QuantileMap.between(part, barycentre, limits) for part in [*parts, pooled])


def rows_by_code(codes: Array, n_codes: int) -> list[Array]:
    """The positions of the rows that have each code from 0 up, in their order."""
    # A stable sort of small integers is a radix sort, which is many times quicker.
    order = np.argsort(codes.astype(np.min_scalar_type(n_codes)), kind="stable")
    return split(order, np.bincount(codes, minlength=n_codes).tolist())


def _take(values: Array | None, rows: Array) -> Array | None:
    return None if values is None else values[rows]


def _counted(known: Array, weights: Array | None, counts: Array | None) -> Array:
    """Which rows a map learns from: a row of no weight is not a person to hide among."""
    for multiplier in (weights, counts):
        if multiplier is not None:
            known = known & (multiplier > 0)
    return known


@dataclass(frozen=True, eq=False)
class GroupBarycentre:
    """The maps for an attribute with groups. Group k follows `maps[map_of[k]]`, and the last map is the pooled one.

    The groups that are `small` share one map, if together they are enough for it, and otherwise follow the pooled one.
    So does a row whose code is -1, which stands for an unknown group. With under two maps to learn, nothing moves.
    """

    maps: tuple[QuantileMap, ...]
    map_of: Array
    small: Array

    @classmethod
    def fit(
        cls,
        scores: Array,
        codes: Array,
        n_groups: int,
        weights: Array | None = None,
        counts: Array | None = None,
        limits: Limits = UNLIMITED,
        most_quantiles: int = MOST_QUANTILES,
    ) -> GroupBarycentre:
        """From finite scores, and codes from -1 to `n_groups` - 1. `weights` do not include the `counts`."""
        if weights is not None or counts is not None:
            codes = np.where(_counted(codes >= 0, weights, counts), codes, -1)
        people = np.bincount(codes + 1, counts, n_groups + 1)[1:]
        small = people < FEWEST_PEOPLE
        n_large = int((~small).sum())
        map_of = np.where(small, n_large, np.cumsum(~small) - 1)
        n_maps = n_large + int(people[small].sum() >= FEWEST_PEOPLE)
        map_of[people == 0] = n_maps
        members = rows_by_code(np.r_[map_of, n_maps][codes], n_maps + 1)[:n_maps]
        parts = [
            Quantiles.of(scores[rows], _take(weights, rows), _take(counts, rows), most_quantiles) for rows in members
        ]
        return cls(_maps_to_barycentre(parts, limits), map_of, small)

    def apply(self, scores: Array, codes: Array) -> Array:
        """The scores, moved all the way. Each depends on its own row alone, and NaN stays NaN."""
        pooled = len(self.maps) - 1
        members = rows_by_code(np.r_[self.map_of, pooled][codes], len(self.maps))
        moved = np.empty(len(scores))
        for quantile_map, rows in zip(self.maps, members, strict=True):
            own = scores[rows]
            moved[rows] = own + quantile_map.shift(own)
        return moved

    def to_data(self) -> Data:
        return {"kind": "group_barycentre", **_maps_to_data(self.maps), "map_of": self.map_of, "small": self.small}


@dataclass(frozen=True, eq=False)
class NumericBarycentre:
    """The maps for a numeric attribute: one at each of the `knots`, and last the pooled one, for a value of NaN.

    Between two knots the shift is a blend of theirs, and beyond the ends it is the nearest one's.
    """

    maps: tuple[QuantileMap, ...]
    knots: Array

    @classmethod
    def fit(
        cls,
        scores: Array,
        attribute: Array,
        weights: Array | None = None,
        counts: Array | None = None,
        limits: Limits = UNLIMITED,
        most_quantiles: int = MOST_QUANTILES,
    ) -> NumericBarycentre:
        """Each map is from the rows around a peak, with weights that fall linearly to the next peak."""
        attribute = np.where(_counted(np.isfinite(attribute), weights, counts), attribute, np.nan)
        peaks = _peaks(attribute, counts)
        parts = []
        knots = []
        for rows, nearness in _windows(attribute, peaks):
            own_weights = nearness if weights is None else nearness * weights[rows]
            own_counts = _take(counts, rows)
            parts.append(Quantiles.of(scores[rows], own_weights, own_counts, most_quantiles))
            # A lopsided window describes the people at its centre of mass, and not those at its peak.
            values = np.clip(attribute[rows], peaks[0], peaks[-1])
            centre = np.average(values, weights=_mass(own_weights, own_counts, len(rows)))
            knots.append(np.clip(centre, values.min(), values.max()))
        return cls(_maps_to_barycentre(parts, limits), np.array(knots, dtype=float))

    def apply(self, scores: Array, attribute: Array) -> Array:
        """The scores, moved all the way. Each depends on its own row alone, and NaN stays NaN."""
        moved = scores.astype(float)
        for quantile_map, (rows, nearness) in zip(self.maps, _windows(attribute, self.knots), strict=False):
            moved[rows] += nearness * quantile_map.shift(scores[rows])
        unknown = np.isnan(attribute)
        moved[unknown] += self.maps[-1].shift(scores[unknown])
        return moved

    def to_data(self) -> Data:
        return {"kind": "numeric_barycentre", **_maps_to_data(self.maps), "knots": self.knots}


def _peaks(attribute: Array, counts: Array | None) -> Array:
    """Values of the attribute with equal numbers of people between them, and enough around each. None, or several."""
    known = ~np.isnan(attribute)
    if _mass(None, counts, len(attribute))[known].sum() < 2 * FEWEST_PEOPLE:
        return np.empty(0)
    values, people, _ = _accumulate(attribute[known], None, _take(counts, known))
    n_peaks = int(np.clip(people[-1] // PEOPLE_FOR_A_KNOT, 2, MOST_KNOTS))
    margin = max(PEOPLE_IN_A_SLICE, min(people[-1] / MOST_QUANTILES, FEWEST_PEOPLE))
    places = np.linspace(margin, people[-1] - margin, n_peaks)
    peaks = np.unique(values[np.searchsorted(people, places, side="right") - 1])
    while len(peaks) >= 2:
        starts = np.searchsorted(values, np.r_[-np.inf, peaks[:-1]], side="right")
        stops = np.searchsorted(values, np.r_[peaks[1:], np.inf], side="left")
        around = people[stops] - people[starts]
        if around.min() >= FEWEST_PEOPLE:
            return peaks
        peaks = np.delete(peaks, around.argmin())
    return np.empty(0)


def _windows(attribute: Array, knots: Array) -> list[tuple[Array, Array]]:
    """For each knot, the rows between its neighbours, and their nearness: 1 at the knot, and 0 at a neighbour."""
    if not len(knots):
        return []
    place = np.interp(attribute, knots, np.arange(len(knots)))
    place[np.isnan(place)] = len(knots)
    below = place.astype(np.intp)
    windows = []
    rows_before = np.empty(0, dtype=np.intp)
    past_before = np.empty(0)
    for knot, rows in enumerate(rows_by_code(below, len(knots) + 1)[:-1]):
        past = place[rows] - knot
        windows.append((np.r_[rows_before, rows], np.r_[past_before, 1 - past]))
        rows_before = rows[past > 0]
        past_before = past[past > 0]
    return windows


Barycentre = GroupBarycentre | NumericBarycentre


def barycentre_from_data(data: Data) -> Barycentre:
    """The reverse of `to_data`. Parts that do not fit together raise what a saved file reports as damage."""
    maps = _maps_from_data(data)
    if data["kind"] == "numeric_barycentre":
        knots = data["knots"]
        check_shapes((knots, (len(maps) - 1,)))
        require_sound((np.diff(knots) >= 0).all())
        return NumericBarycentre(maps, knots)
    require_sound(data["kind"] == "group_barycentre")
    map_of = data["map_of"]
    check_shapes((map_of, (len(map_of),)), (data["small"], (len(map_of),)))
    require_sound(map_of.dtype.kind == "i" and ((map_of >= 0) & (map_of < len(maps))).all())
    return GroupBarycentre(maps, map_of, data["small"].astype(bool))


def _maps_to_data(maps: tuple[QuantileMap, ...]) -> Data:
    """End to end in one array, since a file may hold thousands of maps."""
    scores = np.concatenate([quantile_map.scores for quantile_map in maps])
    shifts = np.concatenate([quantile_map.shifts for quantile_map in maps])
    return {"points": np.array([scores, shifts]), "lengths": [len(quantile_map.scores) for quantile_map in maps]}


def _maps_from_data(data: Data) -> tuple[QuantileMap, ...]:
    lengths = data["lengths"]
    require_sound(min(lengths) > 0)
    check_shapes((data["points"], (2, sum(lengths))))
    scores, shifts = data["points"]
    maps = tuple(map(QuantileMap, split(scores, lengths), split(shifts, lengths)))
    require_sound(all((np.diff(quantile_map.scores) > 0).all() for quantile_map in maps))
    return maps
