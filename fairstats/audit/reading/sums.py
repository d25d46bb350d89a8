"""The audit's two passes over the rows: one to learn the scales and groups, one to sum by group."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from fairstats.audit.reading.grouping import Attribute, Grouping
from fairstats.audit.reading.scales import OutcomeCoding
from fairstats.audit.statistics.distribution import Distribution
from fairstats.audit.statistics.means import ClusterCells, Means, squared
from fairstats.core.arrays import Array
from fairstats.core.moments import Moments
from fairstats.core.threads import in_threads
from fairstats.data.clusters import cluster_hashes
from fairstats.data.columns import Key, check_finite
from fairstats.data.probabilities import ProbableGroups
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source, T, merge_dicts
from fairstats.data.variables import BARE, CODED, ColumnSummary
from fairstats.errors import InputError

SKETCH_SIZE = 4096
THREADED_ROWS = 50_000

Statistic = Literal[
    "mean",
    "rate",
    "error",
    "tpr",
    "fpr",
    "precision",
    "accuracy",
    "seen_if_favoured",
    "seen_if_not",
    "selected",
    "past_median",
    "observed",
]
CLUSTERED = ("mean", "rate", "error", "tpr", "fpr", "observed")


def _total(source: Source, summarise: Callable[[Chunk], T]) -> T:
    """In memory, all rows are ranked at once."""
    found = summarise(source.whole("An audit")) if source.in_memory else source.reduce(summarise)
    assert found is not None  # every source has a chunk, if only an empty one
    return found


@dataclass(frozen=True, eq=False)
class Marginals:
    """Each column by itself, and the counts of rows that were given, that were used, and that have no outcome."""

    columns: Mapping[Key, Distribution | ColumnSummary]
    given: int
    used: int
    unobserved: int

    def __add__(self, other: Marginals) -> Marginals:
        for name, found in other.columns.items():
            if type(self.columns.get(name, found)) is not type(found):
                raise InputError(f"{name!r} holds numbers in some rows and labels in others. Give it one type.")
        counts = self.given + other.given, self.used + other.used, self.unobserved + other.unobserved
        return Marginals(merge_dicts(self.columns, other.columns), *counts)


@dataclass(frozen=True, eq=False)
class AuditColumns:
    """The columns of an audit. Those in `coded` are labels even if they are numbers.

    With an `exposure` the predictions are rates, which it multiplies before they are set against the outcome.
    If the attributes are those `of_model`, its formula has said already which of them are numbers.
    """

    predictions: Sequence[Key]
    attributes: Sequence[str]
    outcome: Key | None = None
    roles: Roles = Roles()  # noqa: RUF009
    coded: Collection[Key] = ()
    exposure: Key | None = None
    by: Sequence[Key] = ()
    probabilities: Sequence[ProbableGroups] = ()
    of_model: bool = False

    @property
    def together(self) -> tuple[str, ...]:
        """All of the attributes' names."""
        return (*self.attributes, *(each.name for each in self.probabilities))

    def usable(self, chunk: Chunk) -> tuple[Chunk, Array | None, Array | None]:
        """The rows that have predictions, with their weights and counts."""
        chunk = self.roles.usable(chunk, [*self.predictions, *filter(None, [self.exposure])])
        return chunk, self.roles.weights_of(chunk), self.roles.counts_of(chunk)

    def unscored(self, chunk: Chunk) -> Chunk:
        """The rows that lack a prediction."""
        return chunk.take(
            np.delete(np.arange(len(chunk)), chunk.complete([*self.predictions, *filter(None, [self.exposure])]))
        )

    def marginals(self, source: Source) -> Marginals:
        """The first pass."""
        limit = None if source.in_memory else SKETCH_SIZE

        def summarise(given: Chunk) -> Marginals:
            (chunk, weights, counts), found = self.usable(given), dict[Key, Distribution | ColumnSummary]()
            for name in (*self.predictions, *self.attributes, *self.by, *filter(None, [self.outcome])):
                known = ~chunk.columns[name].missing()
                column = chunk.columns[name][known]
                check_finite(name, column)
                if not len(column):
                    continue
                numeric = column.kind == "number" or (column.kind == "flag" and name not in self.attributes)
                coded = name in self.coded or name in self.by
                copies = None if counts is None else counts[known]
                if numeric and not coded:
                    mass = None if weights is None else weights[known]
                    found[name] = Distribution.of(column.values.astype(float), mass, limit, copies)
                else:
                    found[name] = ColumnSummary.of(name, CODED if coded else BARE, column, copies)
            unobserved = 0 if self.outcome is None else self.roles.size(chunk, chunk.columns[self.outcome].missing())
            return Marginals(found, self.roles.size(given), self.roles.size(chunk), unobserved)

        return _total(source, summarise)


@dataclass(frozen=True, eq=False)
class GroupSums:
    """One prediction by one grouping's groups, of which the last is the unknown one."""

    means: Mapping[Statistic, Means]
    distributions: Mapping[int, Distribution]
    cells: Mapping[Statistic, ClusterCells]

    def __add__(self, other: GroupSums) -> GroupSums:
        return GroupSums(*map(merge_dicts, vars(self).values(), vars(other).values()))

    def settled(self) -> GroupSums:
        """Once all rows are in, each mean can allow for its clusters."""
        clustered = {name: self.means[name].clustered(cells) for name, cells in self.cells.items()}
        return GroupSums({**self.means, **clustered}, self.distributions, {})


@dataclass(frozen=True, eq=False)
class AuditSums:
    """`groups` is by (prediction, grouping). `moments` are of some attributes' columns and then the predictions.

    For the first prediction, `strata` has each grouping's groups within each stratum, one stratum after another.
    `bands` has each attribute's groups within each tenth of that prediction, in the same way.
    """

    groups: Mapping[tuple[Key, str], GroupSums]
    moments: Mapping[tuple[str, ...], Moments]
    strata: Mapping[str, GroupSums]
    bands: Mapping[str, GroupSums]

    def __add__(self, other: AuditSums) -> AuditSums:
        return AuditSums(*map(merge_dicts, vars(self).values(), vars(other).values()))


@dataclass(frozen=True, eq=False, kw_only=True)
class SecondPass:
    """`errors` says whether prediction and outcome are on one scale, and `ranks` whether to keep distributions."""

    columns: AuditColumns
    scales: Sequence[OutcomeCoding]
    outcome: OutcomeCoding | None
    groupings: Sequence[Grouping]
    errors: bool
    ranks: bool
    gaps: bool  # whether some outcomes are missing
    strata: Grouping | None

    def over(self, source: Source) -> AuditSums:
        found = _total(source, self._summarise)
        tallies: list[Any] = [
            {key: each.settled() for key, each in its.items()} for its in (found.groups, found.strata, found.bands)
        ]
        return AuditSums(tallies[0], found.moments, *tallies[1:])

    def _summarise(self, chunk: Chunk) -> AuditSums:
        chunk, weights, counts = self.columns.usable(chunk)
        if not len(chunk):
            return AuditSums({}, {}, {}, {})
        attributes = [grouping.parts[0] for grouping in self.groupings if len(grouping.parts) == 1]
        by_attribute = {attribute.name: attribute.codes(chunk) for attribute in attributes}
        clusters = next((cluster_hashes(chunk.columns[key]) for key in self.columns.roles.clusters), None)
        scores = [scale.numbers(chunk) for scale in self.scales]
        sums, moments, strata, bands = {}, dict[tuple[str, ...], Moments](), {}, {}
        for scale, score in zip(self.scales, scores, strict=True):
            first, statistics = scale is self.scales[0] and self.ranks, list(self.statistics(scale, chunk))
            weighted = self.columns.roles.weights is not None or self.columns.roles.extent is not None
            if scale.decides and weighted:
                statistics.append(("selected", scale.favours(score), slice(None)))
            if scale.cutoff is not None and scale.at_median and scale.cutoff.tie_share:
                statistics.append(("past_median", scale.cutoff.passes(score), slice(None)))
            tally = _Tally(
                statistics, weights, counts, clusters, _Ranked(scale, score, weights, counts) if self.ranks else None
            )
            stratum = self.strata.read(chunk) if first and self.strata else None
            observed = self._observed(scale, chunk) if first and scale.tenths else None
            if observed is not None:
                known, band = ~np.isnan(observed), np.searchsorted(scale.tenths, score)
                pair: list[Any] = [
                    ("mean", score * self._exposure(chunk) / scale.unit, known),
                    ("observed", observed / scale.unit, known),
                ]
                calibration = _Tally(pair, weights, counts, clusters, None)
            each = partial(_by_grouping, tally, by_attribute, len(chunk))
            found_by = (in_threads if len(chunk) > THREADED_ROWS else map)(each, self.groupings)
            for grouping, its in zip(self.groupings, found_by, strict=True):
                sums[scale.name, grouping.name] = its
                if stratum is None and (observed is None or len(grouping.parts) != 1):
                    continue
                codes, size = np.broadcast_to(grouping.codes(by_attribute), len(chunk)), grouping.size + 1
                if stratum is not None and self.strata:
                    strata[grouping.name] = tally.by(stratum * size + codes, (self.strata.size + 1) * size)
                if observed is not None and len(grouping.parts) == 1:
                    bands[grouping.name] = calibration.by(band * size + codes, (len(scale.tenths) + 1) * size)
        scaled = [score / scale.unit for scale, score in zip(self.scales, scores, strict=True)]
        numeric = [[attribute] for attribute in attributes if attribute.as_line]
        for chosen in numeric:
            if found := Moments.of(_blocks(chunk, chosen, by_attribute, scaled, weights, ())):
                moments[(chosen[0].name,)] = found
        chances = [each.chances(chunk) for each in self.columns.probabilities]
        if len(self.columns.together) > 1 and (
            found := Moments.of(_blocks(chunk, attributes, by_attribute, scaled, weights, chances))
        ):
            moments[self.columns.together] = found
        return AuditSums(sums, moments, strata, bands)

    def _exposure(self, chunk: Chunk) -> Array | float:
        return 1.0 if self.columns.exposure is None else chunk.columns[self.columns.exposure].values

    def _observed(self, scale: OutcomeCoding, chunk: Chunk) -> Array | None:
        """The outcome. Of two, the one that a high prediction points to is 1, unless both are numbers already."""
        if (outcome := self.outcome) is None:
            return None
        values = outcome.numbers(chunk)
        if outcome.kind == "decisions" and (
            outcome.labels is not None or outcome.high != scale.high or not self.errors
        ):
            return np.where(np.isnan(values), np.nan, outcome.favours(values) == scale.high)
        return values

    def statistics(self, scale: OutcomeCoding, chunk: Chunk) -> Iterator[tuple[Statistic, Array, Any]]:
        """Each statistic's name, the values that it averages, and the rows that it averages over.

        Where a tie is split, a row is favoured in part, and so may be among those rows in part.
        """
        score, everyone = scale.numbers(chunk), slice(None)
        yield "mean", (score - scale.centre) / scale.unit, everyone
        if scale.decides:
            yield "rate", scale.favours(score), everyone
        if self.outcome is None or (observed := self._observed(scale, chunk)) is None:
            return
        known = ~np.isnan(observed)
        if scale.decides and self.outcome.kind == "decisions":
            favoured = scale.favours(score)
            refused = ~favoured if favoured.dtype == bool else 1 - favoured
            deserving = self.outcome.favours(self.outcome.numbers(chunk))
            yield "tpr", favoured, known & deserving
            yield "fpr", favoured, known & ~deserving
            yield "precision", deserving, known * favoured
            yield "accuracy", np.where(deserving, favoured, refused), known
            if self.gaps:
                yield "seen_if_favoured", known, favoured
                yield "seen_if_not", known, refused
        if self.errors:
            yield "error", (score * self._exposure(chunk) - observed) / max(scale.unit, self.outcome.unit), known


class _Ranked:
    """Rows in the order of their scores."""

    def __init__(self, scale: OutcomeCoding, score: Array, weights: Array | None, counts: Array | None) -> None:
        self.order = order = np.argsort(score)
        self.values, self.mass = scale.snapped(score[order]), np.ones(len(order)) if weights is None else weights[order]
        self.squares = squared(self.mass, None if counts is None else counts[order])
        self.weighted = weights is not None or counts is not None

    def by(self, groups: Array, size: int) -> dict[int, Distribution]:
        """The scores in each group that has rows."""
        places = np.argsort(groups.astype(np.min_scalar_type(size))[self.order], kind="stable")
        sizes = np.bincount(groups)
        present, values = np.flatnonzero(sizes), self.values[places]
        mass, squares = (self.mass[places], self.squares[places]) if self.weighted else (self.mass, self.mass)
        ends = np.cumsum(sizes[present]).tolist()
        return {
            group: Distribution.of_sorted(values[start:stop], mass[start:stop], squares[start:stop])
            for group, start, stop in zip(present.tolist(), [0, *ends], ends, strict=False)
        }


class _Tally:
    """Some statistics of one chunk, ready to be summed by any grouping."""

    def __init__(
        self,
        statistics: Sequence[tuple[Statistic, Array, Any]],
        weights: Array | None,
        counts: Array | None,
        clusters: Array | None,
        ranked: _Ranked | None,
    ) -> None:
        self.ranked, self.parts = ranked, list[Any]()
        for name, x, rows in statistics:
            mass = counts if name == "selected" else weights
            if not isinstance(rows, slice):
                if rows.dtype != bool:
                    mass = rows if mass is None else rows * mass
                rows = slice(None) if rows.all() else np.flatnonzero(rows)
            arrays = x, mass, counts, clusters if name in CLUSTERED else None
            self.parts.append((name, rows, *(None if each is None else each[rows] for each in arrays)))

    def by(self, groups: Array, size: int) -> GroupSums:
        means, cells = {}, {}
        for name, rows, x, weights, counts, clusters in self.parts:
            means[name] = Means.of(groups[rows], size, x, weights, counts)
            if clusters is not None:
                mass = np.ones(len(x)) if weights is None else weights
                cells[name] = ClusterCells.of(groups[rows], clusters, np.array([mass, mass * x]))
        return GroupSums(means, self.ranked.by(groups, size) if self.ranked else {}, cells)


def _by_grouping(tally: _Tally, by_attribute: Mapping[str, Array], rows: int, grouping: Grouping) -> GroupSums:
    return tally.by(np.broadcast_to(grouping.codes(by_attribute), rows), grouping.size + 1)


def _blocks(
    chunk: Chunk,
    attributes: list[Attribute],
    codes: Mapping[str, Array],
    scores: list[Array],
    weights: Array | None,
    chances: Sequence[Array],
) -> Iterator[tuple[Array, Array | None]]:
    """The attributes' columns and then the scores, on the rows where every one of the attributes is known."""
    known = np.flatnonzero(
        np.logical_and.reduce(
            [*(codes[each.name] >= 0 for each in attributes), *(each.any(axis=1) for each in chances)]
        )
    )
    for rows in np.array_split(known, len(known) // 8192 + 1):
        parts = [each.regressors(chunk, codes[each.name], rows) for each in attributes]
        values = np.vstack(
            [*parts, *(each[rows, 1:].T for each in chances), *(score[rows] for score in scores)], dtype=float
        ).T
        yield values, None if weights is None else weights[rows]
