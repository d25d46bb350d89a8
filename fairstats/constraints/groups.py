"""The groups that a bound compares: each attribute's, and those of any intersections."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairstats.constraints.inequalities import Comparison, Context
from fairstats.constraints.rows import Rows
from fairstats.core.arrays import Array
from fairstats.data.cells import MAX_CELLS, Cells, position_of
from fairstats.data.columns import Label, label_of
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
                f"as in I({column} >= 62), write C({column}) if it holds codes, or name the other attributes with on=."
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

    def reference(self, named: Mapping[str, Any]) -> int | None:
        """An intersection takes its attributes' references, if each has one."""
        if self.name in named:
            return _find(self.name, self.labels, named[self.name])
        if len(self.parts) == 1 or not all(part.name in named for part in self.parts):
            return None
        places = tuple(_find(part.name, part.labels, named[part.name]) for part in self.parts)
        return int(np.ravel_multi_index(places, [len(part.labels) for part in self.parts]))


def _find(attribute: str, labels: Sequence[Label], group: Any) -> int:
    if (found := position_of(group, labels)) is None:
        raise unknown_name(f"a group of {attribute!r}", group, labels)
    return found


def attribute_names(design: Design, text: str) -> tuple[str, ...]:
    """The attribute that is named, or those of an intersection such as "race:sex"."""
    names = (text,) if text in design.attributes else tuple(part.strip() for part in text.split(":"))
    spelt = {"".join(name.split()): name for name in design.attributes}
    spelt |= {design.factors[at].name: name for name, at in design.attributes.items()}
    for name in (name for name in names if name not in spelt and "".join(name.split()) not in spelt):
        raise unknown_name("a sensitive attribute", name, design.attributes)
    return tuple(dict.fromkeys(spelt.get(name) or spelt["".join(name.split())] for name in names))


@dataclass(frozen=True, eq=False, kw_only=True)
class Groups:
    """The groups that are large enough to bound, numbered across all groupings, and the pairs that are compared.

    Attributes
    ----------
    numbers : for each grouping, each cell's number among the groups, or -1
    first, second : the numbers of each pair's group and of its reference
    named : whether the caller chose that reference
    sizes : each group's number of rows
    outcome : if only rows with one response are compared, that response
    """

    groupings: list[Grouping]
    numbers: list[Array]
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
        numbers, sizes, pairs, comparisons, small = [], list[float](), [], [], []
        for grouping in groupings:
            weights, counts = context.over(lambda rows, grouping=grouping: _tally(grouping, outcome, rows))  # type: ignore[misc]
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
            numbers.append(number)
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
            groupings=groupings, numbers=numbers, comparisons=comparisons, first=first, second=second, named=named > 0,
            sizes=np.array(sizes), outcome=outcome, notes=notes,
        )  # fmt: skip

    def members(self, rows: Rows) -> Any:
        """A sparse matrix (groups, rows) of ones."""
        from scipy import sparse

        def build() -> Any:
            found = np.array(
                [number[each.codes(rows)] for each, number in zip(self.groupings, self.numbers, strict=True)]
            )
            kept = (found >= 0) if self.outcome is None else (found >= 0) & (rows.y == self.outcome)
            return sparse.csr_array(
                (np.ones(kept.sum()), (found[kept], kept.nonzero()[1])), (len(self.sizes), len(rows))
            )

        return rows.once(self, build)

    def sums(self, rows: Rows, values: Array) -> Array:
        """Each group's weighted sum of a value for each row."""
        return np.asarray(self.members(rows) @ (values if rows.weights is None else values * rows.weights))

    def column_sums(self, rows: Rows, values: Array) -> Array:
        """(groups, 1 + k): each group's weighted sum of z times a value for each row."""
        members, z = self.members(rows), rows.once("by row", lambda: np.ascontiguousarray(rows.z))
        values = values if rows.weights is None else values * rows.weights
        return np.asarray(type(members)((values[members.indices], members.indices, members.indptr), members.shape) @ z)


def _groupings(context: Context, on: Sequence[str] | None, intersections: bool) -> list[Grouping]:
    design = context.design
    wanted: list[tuple[str, ...]] = (
        [(name,) for name in design.attributes] if on is None else [attribute_names(design, each) for each in on]
    )
    if intersections:
        single = [names[0] for names in wanted if len(names) == 1]
        if len(single) < 2:
            raise InputError(
                f"intersections=True needs two attributes or more, but the bound has {listing(single) or 'none'}."
            )
        wanted += itertools.combinations(single, 2)
    attributes = {name: Attribute.of(context, name) for name in dict.fromkeys(itertools.chain(*wanted))}
    found = [Grouping(tuple(attributes[name] for name in names)) for names in dict.fromkeys(wanted)]
    for each in (each for each in found if each.size > MAX_CELLS):
        raise InputError(f"The intersection {each.name} has {each.size:,} cells, past the limit of {MAX_CELLS:,}.")
    return found


def _tally(grouping: Grouping, outcome: float | None, rows: Rows) -> Array:
    """Each cell's weight, and its number of rows with the outcome."""
    copies = np.ones(len(rows)) if rows.counts is None else rows.counts
    codes, counted = grouping.codes(rows), copies if outcome is None else copies * (rows.y == outcome)
    return np.array([np.bincount(codes, each, grouping.size + 1)[:-1] for each in (rows.mass, counted)])
