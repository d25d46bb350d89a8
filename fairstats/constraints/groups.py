"""The groups that a bound compares: each attribute's, and those of any intersections."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy

from fairstats.constraints.inequalities import Comparison, Context
from fairstats.constraints.rows import Rows
from fairstats.core.arrays import Array
from fairstats.data.cells import MAX_CELLS, Cells, position_of
from fairstats.data.columns import Label, label_of
from fairstats.data.probabilities import ProbableGroups
from fairstats.errors import InputError, advice, listing, unknown_name
from fairstats.formula.design import Design
from fairstats.formula.model_data import factor_values

# A number with no more values than this has a group for each, as in an audit.
FEW_VALUES = 5
MIN_ROWS = 10
MAX_GROUPS = 100


@dataclass(frozen=True, eq=False)
class Attribute:
    """A sensitive factor. If it is a number, its `labels` are its values."""

    design: Design
    name: str
    position: int
    labels: tuple[Label, ...]

    @classmethod
    def of(cls, context: Context, name: str) -> Attribute:
        design, position = context.design, context.design.attributes[name]
        if (factor := design.factors[position]).levels is not None:
            return cls(design, name, position, factor.levels)

        def some_values(rows: Rows) -> list[float]:
            values = np.unique(factor_values(rows.chunk, design, position, False))
            return list(values[~np.isnan(values)][: FEW_VALUES + 1])

        if factor.width > 1 or len(values := set(context.over(some_values))) > FEW_VALUES:
            column = factor.variables[0]
            raise InputError(
                f"{name!r} is a number with many values, so it has no groups to compare. Make a band of it sensitive, "
                f"as in I({column} >= 62), write C({column}) if it holds codes, or name the other attributes with on=. "
                f"For chances of being in a group, use fs.Probabilities."
            )
        return cls(design, name, position, tuple(map(label_of, sorted(values))))

    def codes(self, rows: Rows) -> Array:
        """Positions among the labels; -1 where the value is unknown, or new."""

        def read() -> Array:
            values = factor_values(rows.chunk, self.design, self.position, False)
            if self.design.factors[self.position].levels is not None:
                return np.nan_to_num(values, nan=-1).astype(int)
            matches = values[:, None] == np.array(self.labels, dtype=float)
            return np.where(matches.any(axis=1), matches.argmax(axis=1), -1)

        return rows.once(("codes", self.position), read)


class Grouping(Cells[Attribute]):
    def codes(self, rows: Rows) -> Array:
        """`size` where any part is unknown."""
        each = [part.codes(rows) for part in self.parts]
        cells = np.ravel_multi_index(tuple(each), [len(part.labels) for part in self.parts], mode="clip")
        return np.where(np.min(each, axis=0) < 0, self.size, cells)

    def tally(self, outcome: float | None, rows: Rows) -> Array:
        """Each cell's weight, and its number of rows with the outcome."""
        codes = self.codes(rows)
        return np.array([np.bincount(codes, each, self.size + 1)[:-1] for each in (rows.mass, _counted(rows, outcome))])

    def loadings(self, rows: Rows, whole: bool) -> Any:
        """A sparse matrix (cells, rows): each row's weight in each cell's sums."""
        codes = self.codes(rows)
        return scipy.sparse.csr_array(
            (np.ones(len(codes)), (codes, np.arange(len(codes)))), (self.size + 1, len(codes))
        )[:-1]

    def reference(self, named: Mapping[str, Any]) -> int | None:
        """An intersection takes its attributes' references, if each has one."""
        if self.name in named:
            return _find(self.name, self.labels, named[self.name])
        if len(self.parts) == 1 or not all(part.name in named for part in self.parts):
            return None
        places = tuple(_find(part.name, part.labels, named[part.name]) for part in self.parts)
        return int(np.ravel_multi_index(places, [len(part.labels) for part in self.parts]))


@dataclass(frozen=True, eq=False)
class ProbableGrouping:
    """As `Grouping`, for groups that are known by probabilities. Their means are the audit's slopes.

    `slopes` is the training rows' matrix for those, which serves for rows that come a block at a time.
    """

    groups: ProbableGroups
    slopes: Array

    @classmethod
    def of(cls, context: Context, groups: ProbableGroups) -> ProbableGrouping:
        return cls(groups, groups.slopes(context.over(partial(_products, groups))))

    @property
    def name(self) -> str:
        return self.groups.name

    @property
    def labels(self) -> list[Label]:
        return list(self.groups.labels)

    @property
    def size(self) -> int:
        return len(self.labels)

    def reference(self, named: Mapping[str, Any]) -> int | None:
        return self.groups.find(named[self.name]) if self.name in named else None

    def tally(self, outcome: float | None, rows: Rows) -> Array:
        """A group has as many rows as would tell as much if their groups were known."""
        chances = self.groups.chances(rows.chunk)
        return np.array(
            [rows.mass @ chances, _counted(rows, outcome) @ chances / np.maximum(self.slopes.diagonal(), 1)]
        )

    def loadings(self, rows: Rows, whole: bool) -> Any:
        slopes = self.groups.slopes(_products(self.groups, rows)) if whole else self.slopes
        return scipy.sparse.csr_array((self.groups.chances(rows.chunk) @ slopes).T)


def _products(groups: ProbableGroups, rows: Rows) -> Array:
    chances = groups.chances(rows.chunk)
    return np.asarray((chances.T * rows.mass) @ chances)


def _counted(rows: Rows, outcome: float | None) -> Array:
    copies = np.ones(len(rows)) if rows.counts is None else rows.counts
    return copies if outcome is None else copies * (rows.y == outcome)


def _find(attribute: str, labels: Sequence[Label], group: Any) -> int:
    if (found := position_of(group, labels)) is None:
        raise unknown_name(f"a group of {attribute!r}", group, labels)
    return found


def attribute_names(design: Design, text: str) -> tuple[str, ...]:
    """The attribute that is named, or those of an intersection such as "race:sex"."""
    if text in design.probable:
        return (text,)
    if any(part.strip() in design.probable for part in text.split(":")):
        raise InputError(
            f"{text!r} cannot be bounded: probabilities of one attribute say nothing of its intersections."
        )
    names = (text,) if text in design.attributes else tuple(part.strip() for part in text.split(":"))
    spelt = {"".join(name.split()): name for name in design.attributes}
    spelt |= {design.factors[at].name: name for name, at in design.attributes.items()}
    for name in (name for name in names if name not in spelt and "".join(name.split()) not in spelt):
        raise unknown_name("a sensitive attribute", name, [*design.attributes, *design.probable])
    return tuple(dict.fromkeys(spelt.get(name) or spelt["".join(name.split())] for name in names))


@dataclass(frozen=True, eq=False, kw_only=True)
class Groups:
    """The groups that are large enough to bound, numbered across all groupings, and the pairs that are compared.

    Attributes
    ----------
    kept : for each grouping, the cells that are among the groups
    first, second : the numbers of each pair's group and of its reference
    named : whether the caller chose that reference
    sizes : each group's number of rows
    outcome : if only rows with one response are compared, that response
    """

    groupings: list[Grouping | ProbableGrouping]
    kept: list[Array]
    comparisons: list[Comparison]
    first: Array
    second: Array
    named: Array
    sizes: Array
    outcome: float | None
    notes: list[str]

    @classmethod
    def of(
        cls, context: Context, on: Sequence[str] | None, intersections: bool, min_share: float, outcome: float | None
    ) -> Groups:
        design, groupings = context.design, _groupings(context, on, intersections)
        every, sizes, pairs, comparisons, small = [], list[float](), [], [], []
        for grouping in groupings:
            weights, counts = context.over(partial(grouping.tally, outcome))
            large = (weights >= min_share * (1 - 1e-12) * weights.sum()) & (counts >= MIN_ROWS)
            labels, reference, kept = grouping.labels, grouping.reference(context.reference), np.flatnonzero(large)
            if reference is not None and counts[reference] >= MIN_ROWS:
                kept = np.union1d(kept, [reference])
            elif reference is not None:
                raise InputError(
                    f"The reference {labels[reference]!r} has {counts[reference]:.0f} rows, too few to compare with."
                )
            if len(kept) > MAX_GROUPS:
                raise InputError(
                    f"{grouping.name!r} has over {MAX_GROUPS} groups to bound. Merge some, or raise min_share."
                )
            number = np.full(grouping.size + 1, -1)
            number[kept] = len(sizes) + np.arange(len(kept))
            every.append(kept)
            sizes += counts[kept].tolist()
            small += [
                f"{grouping.name}: {labels[at]} ({counts[at]:,.0f})" for at in np.flatnonzero(weights) if at not in kept
            ]
            for group, other in itertools.product(kept.tolist(), kept.tolist() if reference is None else [reference]):
                if group != other:
                    pairs.append((number[group], number[other], reference is not None))
                    comparisons.append(Comparison(grouping.name, labels[group], labels[other]))
        rule = f"under {100 * min_share:g}% of the rows or {MIN_ROWS} rows" + (
            "" if outcome is None else " with that outcome"
        )
        if not pairs:
            raise InputError(
                f"No two groups of {design.sensitive_formula} are large enough to compare. These have {rule}: "
                f"{listing(small, 12)}. ",
                advice("Merge groups, or lower the bound's {}.", min_share=""),
            )
        notes = [f"Too small to bound, with {rule}: {listing(small, 30)}."] if small else []
        first, second, named = np.array(pairs).T
        return cls(
            groupings=groupings, kept=every, comparisons=comparisons, first=first, second=second, named=named > 0,
            sizes=np.array(sizes), outcome=outcome, notes=notes,
        )  # fmt: skip

    def members(self, rows: Rows, whole: bool = True) -> Any:
        """A sparse matrix (groups, rows) of each row's weight in each group's sums: 1, if its group is recorded.

        The rows are `whole` unless they are one block of several.
        """

        def build() -> Any:
            parts = [each.loadings(rows, whole)[kept] for each, kept in zip(self.groupings, self.kept, strict=True)]
            found = scipy.sparse.vstack(parts, "csr")
            if self.outcome is not None:
                found.data *= rows.y[found.indices] == self.outcome
                found.eliminate_zeros()
            return found

        return rows.once((self, whole), build)

    def sums(self, rows: Rows, values: Array) -> Array:
        """Each group's weighted sum of a value for each row."""
        return np.asarray(self.members(rows) @ (values if rows.weights is None else values * rows.weights))

    def column_sums(self, rows: Rows, values: Array, whole: bool = True) -> Array:
        """(groups, 1 + k): each group's weighted sum of z times a value for each row."""
        members, z = self.members(rows, whole), rows.once("by row", lambda: np.ascontiguousarray(rows.z))
        values = values if rows.weights is None else values * rows.weights
        return np.asarray(
            type(members)((members.data * values[members.indices], members.indices, members.indptr), members.shape) @ z
        )


def _groupings(context: Context, on: Sequence[str] | None, intersections: bool) -> list[Grouping | ProbableGrouping]:
    design = context.design
    wanted: list[tuple[str, ...]] = (
        [(name,) for name in (*design.attributes, *design.probable)]
        if on is None
        else [attribute_names(design, each) for each in on]
    )
    probable = [ProbableGrouping.of(context, each) for name, each in design.probable.items() if (name,) in wanted]
    wanted = [names for names in wanted if names[0] not in design.probable]
    if intersections:
        single = [names[0] for names in wanted if len(names) == 1]
        if len(single) < 2:
            raise InputError(
                f"intersections=True needs two recorded attributes or more, but the bound has "
                f"{listing(single) or 'none'}."
            )
        wanted += itertools.combinations(single, 2)
    attributes = {name: Attribute.of(context, name) for name in dict.fromkeys(itertools.chain(*wanted))}
    found = [Grouping(tuple(attributes[name] for name in names)) for names in dict.fromkeys(wanted)]
    for each in (each for each in found if each.size > MAX_CELLS):
        raise InputError(f"The intersection {each.name} has {each.size:,} cells, past the limit of {MAX_CELLS:,}.")
    return [*found, *probable]
