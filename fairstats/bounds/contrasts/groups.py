"""The groups that a bound compares: each attribute's, and those of any intersections."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy

from fairstats.bounds.base import Comparison, Context
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array
from fairstats.data.columns import Label, label_of
from fairstats.data.probabilities import ProbableGroups
from fairstats.errors import InputError, advice, listing, unknown_name
from fairstats.formula.design import Design
from fairstats.formula.model_data import factor_values
from fairstats.groups.cells import MAX_CELLS, Cells
from fairstats.groups.reference import named_reference
from fairstats.groups.refusals import refusals_note, split_refusals
from fairstats.groups.sizes import BOUNDED_ROWS, FEWEST_BOUNDED, GroupSizes

# A number with no more values than this has a group for each, as in an audit.
FEW_VALUES = 5
MAX_GROUPS = 100


@dataclass(frozen=True, eq=False)
class BoundedAttribute:
    """A sensitive factor. If it is a number, its `labels` are its values. Levels that are `refusals` are no groups."""

    design: Design
    name: str
    position: int
    labels: tuple[Label, ...]
    refusals: tuple[Label, ...] = ()

    @classmethod
    def of(cls, context: Context, name: str) -> BoundedAttribute:
        design, position = context.design, context.design.attributes[name]
        if (factor := design.factors[position]).levels is not None:
            labels, refusals = split_refusals(factor.levels)
            if not labels:
                raise InputError(f"{name!r} has no groups, as {listing(refusals)} count as unknown.")
            return cls(design, name, position, labels, refusals)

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
            if (levels := self.design.factors[self.position].levels) is not None:
                positions = {label: position for position, label in enumerate(self.labels)}
                by_level = np.array([*(positions.get(level, -1) for level in levels), -1])
                return by_level[np.nan_to_num(values, nan=-1).astype(int)]
            matches = values[:, None] == np.array(self.labels, dtype=float)
            return np.where(matches.any(axis=1), matches.argmax(axis=1), -1)

        return rows.once(("codes", self.position), read)


class RecordedGrouping(Cells[BoundedAttribute]):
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
        return named_reference(self, named)


@dataclass(frozen=True, eq=False)
class ProbableGrouping:
    """As `RecordedGrouping`, for groups that are known by probabilities. Their means are the audit's slopes.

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

    groupings: list[RecordedGrouping | ProbableGrouping]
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
        cls,
        context: Context,
        on: Sequence[str] | None,
        intersections: bool,
        min_share: float,
        outcome: float | None,
        *,
        ratios: bool,
    ) -> Groups:
        groupings = _groupings(context, on, intersections)
        kept_cells, group_rows, pairs, comparisons, too_small = [], list[float](), [], [], []
        for grouping in groupings:
            weights, rows = context.over(partial(grouping.tally, outcome))
            sizes, labels = GroupSizes(rows, weights, min_share), grouping.labels
            reference = grouping.reference(context.reference)
            kept = _bounded_cells(grouping, sizes, reference)
            numbers = {cell: len(group_rows) + place for place, cell in enumerate(kept)}
            for group, other in itertools.product(kept, _references(sizes, kept, reference, ratios)):
                if group != other:
                    pairs.append((numbers[group], numbers[other], reference is not None))
                    comparisons.append(Comparison(grouping.name, labels[group], labels[other]))
            kept_cells.append(np.array(kept, dtype=int))
            group_rows += rows[kept].tolist()
            left_out = [cell for cell in np.flatnonzero(weights) if cell not in numbers]
            too_small += [f"{grouping.name}: {labels[cell]} ({rows[cell]:,.0f})" for cell in left_out]

        whose = "rows" if outcome is None else "rows with that outcome"
        rule = f"A bound needs {BOUNDED_ROWS} {whose}, or {FEWEST_BOUNDED} if the group has {100 * min_share:g}% of all"
        if not pairs:
            raise InputError(
                f"No two groups of {context.design.sensitive_formula} are large enough to compare. {rule}, and these "
                f"have fewer: {listing(too_small, 12)}. ",
                advice("Merge groups, or lower the bound's {}.", min_share=""),
            )
        notes = [f"Too small to bound: {listing(too_small, 30)}. {rule}."] if too_small else []
        recorded = [part for grouping in groupings if isinstance(grouping, RecordedGrouping) for part in grouping.parts]
        notes += dict.fromkeys(refusals_note(part.name, part.refusals) for part in recorded if part.refusals)
        first, second, named = np.array(pairs).T
        return cls(
            groupings=groupings, kept=kept_cells, comparisons=comparisons, first=first, second=second, named=named > 0,
            sizes=np.array(group_rows), outcome=outcome, notes=notes,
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


def _bounded_cells(
    grouping: RecordedGrouping | ProbableGrouping, sizes: GroupSizes, reference: int | None
) -> list[int]:
    """Those that are large enough, and the reference that was named."""
    bounded = sizes.bounded
    if reference is not None:
        if sizes.rows[reference] < FEWEST_BOUNDED:
            raise InputError(
                f"The reference {grouping.labels[reference]!r} has {sizes.rows[reference]:.0f} rows, too few to "
                "compare with."
            )
        bounded[reference] = True
    if bounded.sum() > MAX_GROUPS:
        raise InputError(f"{grouping.name!r} has over {MAX_GROUPS} groups to bound. Merge some.")
    return np.flatnonzero(bounded).tolist()


def _references(sizes: GroupSizes, kept: list[int], named: int | None, ratios: bool) -> list[int]:
    """The cells that each group is compared with. Nobody's ratio is measured by a small group that was not named."""
    if named is not None:
        return [named]
    large = np.flatnonzero(sizes.bounded_by_share).tolist()
    return large if ratios and large else kept


def _groupings(
    context: Context, on: Sequence[str] | None, intersections: bool
) -> list[RecordedGrouping | ProbableGrouping]:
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
    attributes = {name: BoundedAttribute.of(context, name) for name in dict.fromkeys(itertools.chain(*wanted))}
    found = [RecordedGrouping(tuple(attributes[name] for name in names)) for names in dict.fromkeys(wanted)]
    for each in (each for each in found if each.size > MAX_CELLS):
        raise InputError(f"The intersection {each.name} has {each.size:,} cells, past the limit of {MAX_CELLS:,}.")
    return [*found, *probable]
