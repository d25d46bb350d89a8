"""The groups that a bound compares: each attribute's, and those of any intersections."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy

from fairstats.bounds.base import Comparison, Context, Summaries
from fairstats.bounds.contrasts.groupings import BoundedAttribute, BoundedGrouping, ProbableGrouping, RecordedGrouping
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array, ratio
from fairstats.errors import InputError, advice, listing, unknown_name
from fairstats.formula.design import Design
from fairstats.groups.cells import MAX_CELLS
from fairstats.groups.refusals import refusals_note
from fairstats.groups.sizes import BOUNDED_ROWS, FEWEST_BOUNDED, GroupSizes

MAX_GROUPS = 100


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

    groupings: list[BoundedGrouping]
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
        """For a `GroupBound` with these settings, which is on `ratios` or else on gaps."""
        groupings = _groupings(context, on, intersections)
        kept_cells: list[Array] = []
        group_sizes: list[float] = []
        pairs: list[tuple[int, int, bool]] = []
        comparisons: list[Comparison] = []
        too_small: list[str] = []
        tallies = context.over(lambda rows: Summaries([grouping.tally(outcome, rows) for grouping in groupings]))
        for grouping, (weights, counts) in zip(groupings, tallies.items, strict=True):
            sizes = GroupSizes(counts, weights, min_share)
            reference = grouping.reference(context.reference)
            kept = _bounded_cells(grouping, sizes, reference)
            number_of = {cell: number for number, cell in enumerate(kept, start=len(group_sizes))}
            kept_cells.append(np.array(kept, dtype=int))
            group_sizes += counts[kept].tolist()

            labels = grouping.labels
            for cell, other in itertools.product(kept, _reference_cells(sizes, kept, reference, ratios)):
                if cell != other:
                    pairs.append((number_of[cell], number_of[other], reference is not None))
                    comparisons.append(Comparison(grouping.name, labels[cell], labels[other]))
            for cell in np.flatnonzero(weights).tolist():
                if cell not in number_of:
                    too_small.append(f"{grouping.name}: {labels[cell]} ({counts[cell]:,.0f})")

        rule = _size_rule(min_share, outcome)
        if not pairs:
            raise InputError(
                f"No two groups of {context.design.sensitive_formula} are large enough to compare. {rule}, and these "
                f"have fewer: {listing(too_small, 12)}. ",
                advice("Merge groups, or lower the bound's {}.", min_share=""),
            )
        size_notes = [f"Too small to bound: {listing(too_small, 30)}. {rule}."] if too_small else []
        first, second, named = np.array(pairs).T
        return cls(
            groupings=groupings,
            kept=kept_cells,
            comparisons=comparisons,
            first=first,
            second=second,
            named=named > 0,
            sizes=np.array(group_sizes),
            outcome=outcome,
            notes=size_notes + _refusal_notes(groupings),
        )

    def members(self, rows: Rows, whole: bool = True) -> Any:
        """A sparse matrix (groups, rows) of each row's weight in each group's sums: 1, if its group is recorded.

        The rows are `whole` unless they are one block of several.
        """
        return rows.once((self, whole), partial(self._build_members, rows, whole))

    def _build_members(self, rows: Rows, whole: bool) -> Any:
        by_grouping = [
            grouping.loadings(rows, whole)[kept] for grouping, kept in zip(self.groupings, self.kept, strict=True)
        ]
        members = scipy.sparse.vstack(by_grouping, "csr")
        if self.outcome is not None:
            members.data *= rows.y[members.indices] == self.outcome
            members.eliminate_zeros()
        return members

    def sums(self, rows: Rows, values: Array) -> Array:
        """Each group's weighted sum of a value for each row."""
        weighted = values if rows.weights is None else values * rows.weights
        return np.asarray(self.members(rows) @ weighted)

    def totals(self, rows: Rows) -> Array:
        """Each group's total weight."""
        return self.sums(rows, np.ones(len(rows)))

    def means(self, rows: Rows, values: Array) -> Array:
        """Each group's weighted mean of a value for each row. It is NaN for a group that has none of the rows."""
        return ratio(self.sums(rows, values), self.totals(rows))

    def column_sums(self, rows: Rows, values: Array, whole: bool = True) -> Array:
        """(groups, 1 + k): each group's weighted sum of z times a value for each row."""
        members = self.members(rows, whole)
        z = rows.once("by row", lambda: np.ascontiguousarray(rows.z))
        weighted = values if rows.weights is None else values * rows.weights
        # The values go into the sparse matrix, so that z is not copied.
        entries = members.data * weighted[members.indices]
        scaled_members = type(members)((entries, members.indices, members.indptr), members.shape)
        return np.asarray(scaled_members @ z)


def _bounded_cells(grouping: BoundedGrouping, sizes: GroupSizes, reference: int | None) -> list[int]:
    """The cells that are large enough, and the reference that was named."""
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


def _reference_cells(sizes: GroupSizes, kept: list[int], named: int | None, ratios: bool) -> list[int]:
    """The cells that each group is compared with. Nobody's ratio is measured by a small group that was not named."""
    if named is not None:
        return [named]
    large = np.flatnonzero(sizes.bounded_by_share).tolist()
    return large if ratios and large else kept


def _size_rule(min_share: float, outcome: float | None) -> str:
    """How large a group must be, in words."""
    rows = "rows" if outcome is None else "rows with that outcome"
    return f"A bound needs {BOUNDED_ROWS} {rows}, or {FEWEST_BOUNDED} if the group has {100 * min_share:g}% of all"


def _refusal_notes(groupings: list[BoundedGrouping]) -> list[str]:
    """One for each recorded attribute that has labels which count as unknown."""
    attributes: dict[str, BoundedAttribute] = {}
    for grouping in groupings:
        if isinstance(grouping, RecordedGrouping):
            attributes |= {attribute.name: attribute for attribute in grouping.parts}
    return [refusals_note(name, attribute.refusals) for name, attribute in attributes.items() if attribute.refusals]


def _groupings(context: Context, on: Sequence[str] | None, intersections: bool) -> list[BoundedGrouping]:
    """Those that `on` names, or one for every attribute. The recorded ones come first."""
    design = context.design
    requested: list[tuple[str, ...]]
    if on is None:
        requested = [(name,) for name in (*design.attributes, *design.probable)]
    else:
        requested = [attribute_names(design, text) for text in on]

    probable = [
        ProbableGrouping.of(context, groups) for name, groups in design.probable.items() if (name,) in requested
    ]
    recorded = [names for names in requested if names[0] not in design.probable]
    if intersections:
        recorded += _pairs_of_attributes(recorded)
    return [*_recorded_groupings(context, recorded), *probable]


def _pairs_of_attributes(requested: list[tuple[str, ...]]) -> list[tuple[str, str]]:
    """Every two of the attributes that are requested by themselves."""
    singles = [names[0] for names in requested if len(names) == 1]
    if len(singles) < 2:
        raise InputError(
            f"intersections=True needs two recorded attributes or more, but the bound has {listing(singles) or 'none'}."
        )
    return list(itertools.combinations(singles, 2))


def _recorded_groupings(context: Context, requested: list[tuple[str, ...]]) -> list[RecordedGrouping]:
    """One for each distinct tuple of attributes' names."""
    distinct_names = dict.fromkeys(itertools.chain.from_iterable(requested))
    attributes = {name: BoundedAttribute.of(context, name) for name in distinct_names}
    groupings = []
    for names in dict.fromkeys(requested):
        grouping = RecordedGrouping(tuple(attributes[name] for name in names))
        if grouping.size > MAX_CELLS:
            raise InputError(
                f"The intersection {grouping.name} has {grouping.size:,} cells, past the limit of {MAX_CELLS:,}."
            )
        groupings.append(grouping)
    return groupings


def attribute_names(design: Design, text: str) -> tuple[str, ...]:
    """The attribute that is named, or those of an intersection such as "race:sex"."""
    if text in design.probable:
        return (text,)
    pieces = [piece.strip() for piece in text.split(":")]
    if any(piece in design.probable for piece in pieces):
        raise InputError(
            f"{text!r} cannot be bounded: probabilities of one attribute say nothing of its intersections."
        )
    spellings = [text] if text in design.attributes else pieces
    return tuple(dict.fromkeys(_attribute_name(design, spelling) for spelling in spellings))


def _attribute_name(design: Design, spelling: str) -> str:
    """The attribute that has this name, whatever its spaces, or whose factor has it."""
    name_of = {_without_spaces(name): name for name in design.attributes}
    name_of |= {design.factors[position].name: name for name, position in design.attributes.items()}
    for candidate in (spelling, _without_spaces(spelling)):
        if candidate in name_of:
            return name_of[candidate]
    raise unknown_name("a sensitive attribute", spelling, [*design.attributes, *design.probable])


def _without_spaces(text: str) -> str:
    return "".join(text.split())
