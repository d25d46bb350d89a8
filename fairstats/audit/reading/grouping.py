"""Which group each row is in: by label, by bin of a number, or by an intersection of those."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairstats.audit.statistics.distribution import Distribution
from fairstats.core.arrays import Array
from fairstats.data.columns import Label, fold, in_order, label_of
from fairstats.data.sources import Chunk
from fairstats.data.variables import (
    BARE,
    ColumnSummary,
    check_not_numbers,
    could_be_codes,
    date_error,
    merge_spellings,
    near_spellings,
)
from fairstats.errors import InputError, listing, warn
from fairstats.groups.cells import MAX_CELLS, Cells
from fairstats.groups.refusals import split_refusals

# A number with no more values than this is grouped by them, as are codes; any other, by its quartiles.
FEW_VALUES = 5


@dataclass(frozen=True, eq=False)
class Attribute:
    """A sensitive column's groups. A numeric one has `edges`: group i is edges[i - 1] <= value < edges[i]."""

    name: Any  # text, but for a prediction's own labels, whose column may be an added one
    labels: tuple[Label, ...]
    edges: Array | None = None
    text: bool = False
    unit: float = 1.0
    as_line: bool = False  # whether a CoD takes it as a number, and not as groups
    refusals: tuple[Label, ...] = ()  # labels that occur, but count as unknown

    @property
    def by_value(self) -> bool:
        """Whether it is a number that has a group for each of its values."""
        return self.edges is not None and not isinstance(self.labels[0], str)

    def codes(self, chunk: Chunk) -> Array:
        """Positions among the labels; -1 where the value is unknown."""
        column = chunk.columns[self.name]
        if self.edges is not None and column.kind == "number":
            return np.where(column.missing(), -1, np.searchsorted(self.edges, column.values, side="right"))
        positions = {self.key(label): position for position, label in enumerate(self.labels)}
        chunk_codes, chunk_labels = column.coded()
        recoding = [positions.get(self.key(label), -1) for label in chunk_labels]
        return np.array([*recoding, -1])[chunk_codes]  # a missing value's code of -1 picks the last entry

    def key(self, label: Label) -> Label:
        """What labels are matched by. Spellings of one text have the same key."""
        return fold(label) if self.text else label

    def regressors(self, chunk: Chunk, codes: Array, rows: Array) -> Array:
        """(columns, rows), for a CoD: a number's own values, or an indicator of each group but the first."""
        if not self.as_line:
            return np.arange(1, len(self.labels))[:, None] == codes[rows]
        return chunk.columns[self.name].values[rows][None] / self.unit


class Grouping(Cells[Attribute]):
    """The groups of one attribute, or the cells of an intersection of several."""

    def codes(self, by_attribute: Mapping[str, Array]) -> Array:
        """Like an attribute's, but `size` where any part is unknown."""
        codes = np.zeros(1, dtype=int)
        known = np.ones(1, dtype=bool)
        for part in self.parts:
            part_codes = by_attribute[part.name]
            codes = codes * len(part.labels) + part_codes
            known = known & (part_codes >= 0)
        return np.where(known, codes, self.size)

    def read(self, chunk: Chunk) -> Array:
        """The same from the rows. With no parts, all of them are one group."""
        return np.broadcast_to(self.codes({part.name: part.codes(chunk) for part in self.parts}), len(chunk))


def labelled(summary: ColumnSummary) -> Attribute:
    """A group for each of a column's labels, with a warning of any that look like misspellings."""
    counts = dict(summary.counts or ())
    if summary.use == BARE and summary.kind == "date":
        raise date_error(summary.name)
    if summary.kind != "text":
        for spelling in near_spellings(summary.name, counts):
            warn(spelling)
        return Attribute(summary.name, tuple(in_order(counts, summary.orders)))
    if summary.use == BARE:
        check_not_numbers(summary.name, counts)
    spellings, note = merge_spellings(summary.name, counts)
    if note:
        warn(note)
    for spelling in near_spellings(summary.name, spellings.values()):
        warn(spelling)
    return Attribute(summary.name, tuple(in_order(spellings.values())), text=True)


def labelled_groups(summary: ColumnSummary) -> Attribute:
    """A sensitive column's labels, without any that record a refusal to answer."""
    attribute = labelled(summary)
    labels, refusals = split_refusals(attribute.labels)
    if not labels:
        raise InputError(f"{summary.name!r} has no groups, as {listing(refusals)} count as unknown.")
    return replace(attribute, labels=labels, refusals=refusals)


def binned(name: str, values: Distribution, bins: Any, rows: int) -> Attribute:
    """The groups of a numeric column.

    `bins` is None, a list of cut points, or a mapping from each bin's name to the value at which it ends.
    """
    if bins is None:
        if len(values.values) <= FEW_VALUES or could_be_codes(values.values, rows):
            labels = tuple(map(label_of, values.values))
            return Attribute(name, labels, values.values[1:], unit=values.unit)
        bins = _rounded_quartiles(values)
    edges = _checked_edges(name, bins)
    stored = values.as_stored(edges)
    if not isinstance(bins, Mapping):
        return Attribute(name, _bin_names(edges), stored, unit=values.unit, as_line=True)
    if values.values[-1] >= stored[-1]:
        raise InputError(
            f"The last bin of {name!r} ends before {values.values[-1]:g}, which occurs. End it at math.inf."
        )
    return Attribute(name, tuple(map(str, bins)), stored[:-1], unit=values.unit, as_line=True)


def _rounded_quartiles(values: Distribution) -> Array:
    """Cut points that are rounded, so that the bins' names are exact. There is at least one."""
    quartiles = values.quantile([0.25, 0.5, 0.75])
    span = np.ptp(values.quantile([0.05, 0.95])) or np.ptp(values.values)
    decimals = 2 - math.floor(math.log10(span))
    edges = np.unique(quartiles.round(decimals))
    edges = edges[edges > values.values[0]]
    return edges if len(edges) else values.values[1:2]


def _checked_edges(name: str, bins: Any) -> Array:
    try:
        edges = np.array(list(bins.values() if isinstance(bins, Mapping) else bins), dtype=float)
    except (TypeError, ValueError):
        edges = np.array([])
    are_rising = edges.ndim == 1 and len(edges) > 0 and not np.isnan(edges).any() and (edges[1:] > edges[:-1]).all()
    if isinstance(bins, str) or not are_rising:
        raise InputError(
            f'The bins of {name!r} must be rising cut points, as in [40, 60], or {{"young": 40, "older": math.inf}}.'
        )
    return edges


def _bin_names(edges: Array) -> tuple[str, ...]:
    shown = [f"{edge:.12g}" for edge in edges]
    middle = [f"{low} to under {high}" for low, high in itertools.pairwise(shown)]
    return (f"under {shown[0]}", *middle, f"{shown[-1]} and over")


def groupings(attributes: Sequence[Attribute], intersections: Any) -> list[Grouping]:
    """Each attribute, then every pair of them, or the intersections named."""
    by_name = {attribute.name: attribute for attribute in attributes}
    if intersections is None or isinstance(intersections, bool | np.bool_):
        intersections = itertools.combinations(by_name, 2) if intersections else []
    if not isinstance(intersections, Iterable):
        raise _malformed_intersections(by_name)
    singles = [Grouping((attribute,)) for attribute in attributes]
    return singles + [_intersection(names, by_name) for names in intersections]


def _intersection(names: Any, attributes: Mapping[str, Attribute]) -> Grouping:
    if not isinstance(names, list | tuple) or len(set(names)) < 2 or not set(names) <= set(attributes):
        raise _malformed_intersections(attributes)
    intersection = Grouping(tuple(attributes[name] for name in names))
    if intersection.size > MAX_CELLS:
        raise InputError(
            f"The intersection {intersection.name} has {intersection.size:,} cells, past the limit of {MAX_CELLS:,}. "
            "Pass intersections=False, or merge levels."
        )
    return intersection


def _malformed_intersections(attributes: Mapping[str, Attribute]) -> InputError:
    return InputError(
        f"intersections must be True, False, or a list of tuples of two or more of {listing(attributes, 12)}."
    )
