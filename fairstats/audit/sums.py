"""The audit's two passes over the rows: one to learn the scales and groups, one to sum by group."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fairstats.audit.distribution import Distribution
from fairstats.audit.grouping import Attribute, Grouping
from fairstats.audit.means import Means, squared
from fairstats.audit.scales import Scale
from fairstats.core.arrays import Array
from fairstats.core.moments import Moments
from fairstats.data.columns import Key
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source, T, merge_dicts
from fairstats.data.summaries import BARE, CODED, ColumnSummary
from fairstats.data.variables import check_finite
from fairstats.errors import InputError

SKETCH_SIZE = 4096

Statistic = Literal["mean", "rate", "error", "tpr", "fpr", "precision", "accuracy", "seen_if_favoured", "seen_if_not"]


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
    """

    predictions: Sequence[Key]
    attributes: Sequence[str]
    outcome: Key | None = None
    roles: Roles = Roles()  # noqa: RUF009
    coded: Collection[Key] = ()
    exposure: Key | None = None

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
            for name in (*self.predictions, *self.attributes, *filter(None, [self.outcome])):
                known = ~chunk.columns[name].missing()
                column = chunk.columns[name][known]
                check_finite(name, column)
                if not len(column):
                    continue
                numeric = column.kind == "number" or (column.kind == "flag" and name not in self.attributes)
                if numeric and name not in self.coded:
                    mass = None if weights is None else weights[known]
                    found[name] = Distribution.of(column.values.astype(float), mass, limit)
                else:
                    found[name] = ColumnSummary.of(
                        name, CODED if name in self.coded else BARE, column, None if counts is None else counts[known]
                    )
            unobserved = 0 if self.outcome is None else self.roles.size(chunk, chunk.columns[self.outcome].missing())
            return Marginals(found, self.roles.size(given), self.roles.size(chunk), unobserved)

        return _total(source, summarise)


@dataclass(frozen=True, eq=False)
class GroupSums:
    """One prediction by one grouping's groups, of which the last is the unknown one."""

    means: Mapping[Statistic, Means]
    distributions: Mapping[int, Distribution]

    def __add__(self, other: GroupSums) -> GroupSums:
        return GroupSums(merge_dicts(self.means, other.means), merge_dicts(self.distributions, other.distributions))


@dataclass(frozen=True, eq=False)
class AuditSums:
    """`groups` is by (prediction, grouping). `moments` are of some attributes' columns and then the predictions."""

    groups: Mapping[tuple[Key, str], GroupSums]
    moments: Mapping[tuple[str, ...], Moments]

    def __add__(self, other: AuditSums) -> AuditSums:
        return AuditSums(merge_dicts(self.groups, other.groups), merge_dicts(self.moments, other.moments))


@dataclass(frozen=True, eq=False, kw_only=True)
class SecondPass:
    """`errors` says whether prediction and outcome are on one scale, and `ranks` whether to keep distributions."""

    columns: AuditColumns
    scales: Sequence[Scale]
    outcome: Scale | None
    groupings: Sequence[Grouping]
    errors: bool
    ranks: bool
    gaps: bool  # whether some outcomes are missing

    def over(self, source: Source) -> AuditSums:
        return _total(source, self._summarise)

    def _summarise(self, chunk: Chunk) -> AuditSums:
        chunk, weights, counts = self.columns.usable(chunk)
        if not len(chunk):
            return AuditSums({}, {})
        attributes = [grouping.parts[0] for grouping in self.groupings if len(grouping.parts) == 1]
        by_attribute = {attribute.name: attribute.codes(chunk) for attribute in attributes}
        codes = [grouping.codes(by_attribute) for grouping in self.groupings]
        scores = [scale.numbers(chunk) for scale in self.scales]
        observed = None if self.outcome is None else self.outcome.numbers(chunk)
        exposure = 1.0 if self.columns.exposure is None else chunk.columns[self.columns.exposure].values
        sums, moments = {}, {}
        for scale, score in zip(self.scales, scores, strict=True):
            statistics = [
                (name, rows, [None if each is None else each[rows] for each in (x, weights, counts)])
                for name, x, rows in self._statistics(scale, score, observed, exposure)
            ]
            ranked = _distributions(scale, score, codes, weights, counts) if self.ranks else ({} for _ in codes)
            for grouping, groups, distributions in zip(self.groupings, codes, ranked, strict=True):
                means = {name: Means.of(groups[rows], grouping.size + 1, *parts) for name, rows, parts in statistics}  # type: ignore[arg-type]
                sums[scale.name, grouping.name] = GroupSums(means, distributions)
        scaled = [score / scale.unit for scale, score in zip(self.scales, scores, strict=True)]
        numeric = [[attribute] for attribute in attributes if attribute.edges is not None]
        for chosen in (*numeric, *([attributes] if len(attributes) > 1 else [])):
            if found := Moments.of(_blocks(chunk, chosen, by_attribute, scaled, weights)):
                moments[tuple(attribute.name for attribute in chosen)] = found
        return AuditSums(sums, moments)

    def _statistics(
        self, scale: Scale, score: Array, observed: Array | None, exposure: Array | float
    ) -> Iterator[tuple[Statistic, Array, Any]]:
        """Each statistic's name, the values that it averages, and the rows that it averages over."""
        favoured, everyone = scale.favours(score), slice(None)
        yield "mean", (score - scale.centre) / scale.unit, everyone
        yield "rate", favoured, everyone
        if self.outcome is None or observed is None:
            return
        known = ~np.isnan(observed)
        if self.outcome.kind == "decisions":
            deserving = self.outcome.favours(observed)
            yield "tpr", favoured, known & deserving
            yield "fpr", favoured, known & ~deserving
            yield "precision", deserving, known & favoured
            yield "accuracy", favoured == deserving, known
            if self.gaps:
                yield "seen_if_favoured", known, favoured
                yield "seen_if_not", known, ~favoured
            if self.outcome.labels is not None or self.outcome.high != scale.high:
                observed = deserving == scale.high  # 1 for the outcome that a high prediction points to
        if self.errors:
            yield "error", (score * exposure - observed) / max(scale.unit, self.outcome.unit), known


def _distributions(
    scale: Scale, score: Array, codes: Sequence[Array], weights: Array | None, counts: Array | None
) -> Iterator[dict[int, Distribution]]:
    """For each grouping, the scores in each group that has rows."""
    order = np.argsort(score)
    ranked, mass = scale.snapped(score[order]), np.ones(len(order)) if weights is None else weights[order]
    squares = squared(mass, None if counts is None else counts[order])
    for groups in codes:
        by_group = np.split(np.argsort(groups[order].astype(np.int16), kind="stable"), np.cumsum(np.bincount(groups)))
        yield {
            group: Distribution.of_sorted(ranked[rows], mass[rows], squares[rows])
            for group, rows in enumerate(by_group)
            if len(rows)
        }


def _blocks(
    chunk: Chunk, attributes: list[Attribute], codes: Mapping[str, Array], scores: list[Array], weights: Array | None
) -> Iterator[tuple[Array, Array | None]]:
    """The attributes' columns and then the scores, on the rows where every one of the attributes is known."""
    known = np.flatnonzero(np.logical_and.reduce([codes[attribute.name] >= 0 for attribute in attributes]))
    for rows in np.array_split(known, len(known) // 8192 + 1):
        parts = [each.regressors(chunk, codes[each.name], rows) for each in attributes]
        values = np.vstack([*parts, *(score[rows] for score in scores)], dtype=float).T
        yield values, None if weights is None else weights[rows]
