"""The audit's two passes over the rows: one to learn the scales and groups, one to sum by group."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairstats.audit.distribution import Distribution
from fairstats.audit.grouping import Attribute, Grouping
from fairstats.audit.means import Means
from fairstats.audit.scales import Scale
from fairstats.core.arrays import Array
from fairstats.core.moments import Moments
from fairstats.design.rows import Roles
from fairstats.design.sources import Chunk, Source
from fairstats.design.survey import BARE, CODED, Profile
from fairstats.design.variables import check_finite
from fairstats.errors import InputError

SKETCH_SIZE = 4096

Sums = dict[Any, Any]


def add_sums(first: Sums, second: Sums) -> Sums:
    merged = dict(first)
    for key, value in second.items():
        if key in merged and type(merged[key]) is not type(value):
            raise InputError(f"{key!r} holds numbers in some rows and labels in others. Give it one type.")
        merged[key] = merged[key] + value if key in merged else value
    return merged


def total(source: Source, summarise: Callable[[Chunk], Sums]) -> Sums:
    """In memory, all rows are ranked at once."""
    return summarise(source.whole("An audit")) if source.in_memory else source.reduce(summarise, add_sums) or {}


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns of an audit. Those in `coded` are labels even if they are numbers."""

    predictions: Sequence[str]
    attributes: Sequence[str]
    outcome: str | None = None
    weights: str | None = None
    coded: Collection[str] = ()

    def usable(self, chunk: Chunk) -> tuple[Chunk, Array | None]:
        roles = Roles(weights=self.weights)
        chunk = roles.usable(chunk, [*self.predictions, *roles.names])
        return chunk, roles.weights_of(chunk)

    def scan(self, chunk: Chunk, limit: int | None) -> Sums:
        """Each column's Distribution or Profile; under 0, 1 and 2, counts of rows given, used, and with no outcome."""
        found: Sums = {0: len(chunk)}
        chunk, weights = self.usable(chunk)
        found[1] = len(chunk)
        for name in (*self.predictions, *self.attributes, *([] if self.outcome is None else [self.outcome])):
            known = ~chunk.columns[name].missing()
            column = chunk.columns[name][known]
            if name == self.outcome:
                found[2] = len(chunk) - len(column)
            check_finite(name, column)
            if not len(column):
                continue
            numeric = column.kind == "number" or (column.kind == "flag" and name not in self.attributes)
            if numeric and name not in self.coded:
                found[name] = Distribution.of(
                    column.values.astype(float), None if weights is None else weights[known], limit
                )
            else:
                found[name] = Profile.of(name, CODED if name in self.coded else BARE, column)
        return found


@dataclass(frozen=True, eq=False)
class Tallier:
    """Sums keyed by (prediction, grouping, statistic). The last group of each is the unknown one.

    `errors` says whether prediction and outcome are on one scale, and `ranks` whether to keep distributions.
    """

    layout: Layout
    scales: Sequence[Scale]
    outcome: Scale | None
    groupings: Sequence[Grouping]
    errors: bool
    ranks: bool

    @property
    def attributes(self) -> list[Attribute]:
        return [grouping.parts[0] for grouping in self.groupings if len(grouping.parts) == 1]

    def __call__(self, chunk: Chunk) -> Sums:
        chunk, weights = self.layout.usable(chunk)
        if not len(chunk):
            return {}
        by_attribute = {attribute.name: attribute.codes(chunk) for attribute in self.attributes}
        codes = [grouping.codes(by_attribute) for grouping in self.groupings]
        scores = [scale.numbers(chunk) for scale in self.scales]
        observed = None if self.outcome is None else self.outcome.numbers(chunk)
        sums: Sums = {}
        for scale, score in zip(self.scales, scores, strict=True):
            for statistic, x, rows in self._statistics(scale, score, observed):
                part = None if weights is None else weights[rows]
                for grouping, groups in zip(self.groupings, codes, strict=True):
                    sums[scale.name, grouping.name, statistic] = Means.of(
                        groups[rows], grouping.size + 1, x[rows], part
                    )
            if self.ranks:
                sums |= self._distributions(scale, score, codes, weights)
        numeric = [[attribute] for attribute in self.attributes if attribute.edges is not None]
        for chosen in (*numeric, *([self.attributes] if len(self.attributes) > 1 else [])):
            moments = Moments.of(_blocks(chunk, chosen, by_attribute, scores, weights))
            if moments is not None:
                sums[tuple(attribute.name for attribute in chosen), "moments"] = moments
        return sums

    def _statistics(self, scale: Scale, score: Array, observed: Array | None) -> Iterator[tuple[str, Array, Any]]:
        favoured, everyone = scale.favours(score), slice(None)
        yield "mean", score - scale.centre, everyone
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
            if self.outcome.labels is not None or self.outcome.high != scale.high:
                observed = deserving == scale.high  # 1 for the outcome that a high prediction points to
        if self.errors:
            yield "error", score - observed, known

    def _distributions(self, scale: Scale, score: Array, codes: Sequence[Array], weights: Array | None) -> Sums:
        order = np.argsort(score)
        ranked, mass = scale.snapped(score[order]), np.ones(len(order)) if weights is None else weights[order]
        sums: Sums = {}
        for grouping, groups in zip(self.groupings, codes, strict=True):
            by_group = np.argsort(groups[order].astype(np.int16), kind="stable")
            for group, rows in enumerate(np.split(by_group, np.cumsum(np.bincount(groups))[:-1])):
                if len(rows):
                    sums[scale.name, grouping.name, group] = Distribution.of_sorted(
                        ranked[rows], mass[rows], mass[rows] ** 2
                    )
        return sums


def _blocks(
    chunk: Chunk,
    attributes: Sequence[Attribute],
    codes: Mapping[str, Array],
    scores: Sequence[Array],
    weights: Array | None,
) -> Iterator[tuple[Array, Array | None]]:
    """The attributes' columns and then the scores, on the rows where every one of the attributes is known."""
    known = np.flatnonzero(np.logical_and.reduce([codes[attribute.name] >= 0 for attribute in attributes]))
    for rows in np.array_split(known, len(known) // 8192 + 1):
        parts = [
            np.arange(1, len(attribute.labels))[:, None] == codes[attribute.name][rows]
            if attribute.edges is None
            else chunk.columns[attribute.name].values[rows]
            for attribute in attributes
        ]
        yield (
            np.vstack([*parts, *(score[rows] for score in scores)], dtype=float).T,
            None if weights is None else weights[rows],
        )
