"""The cells of a pay analysis that are shown. They are offered to the ledgers in order of importance."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fairstats.audit.reading.grouping import Grouping
from fairstats.core.arrays import Array
from fairstats.pay.disclosure.ledger import Ledger
from fairstats.pay.payroll import Payroll
from fairstats.pay.references import is_intersection

# The code and the label of everyone who is in none of the groups that are shown.
REMAINDER = -1
OTHERS = "(others)"
OTHER_CATEGORIES = "(other categories)"


@dataclass(frozen=True)
class Shown:
    """What may be shown of one attribute's groups among some people. Each set holds groups' codes.

    Attributes
    ----------
    apart : those that stand by themselves, and so are no part of the remainder
    pay : those whose number and pay are shown. That is those apart and any remainder, unless raises would show
    variable, total : those whose variable pay is shown, and those whose total pay is shown in full
    """

    apart: frozenset[int] = frozenset()
    pay: frozenset[int] = frozenset()
    variable: frozenset[int] = frozenset()
    total: frozenset[int] = frozenset()
    has_remainder: bool = False


@dataclass(frozen=True, eq=False)
class Staff:
    """Some of the people, such as a category of worker, and what is shown of them by each attribute."""

    rows: Array
    shown: dict[str, Shown] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, kw_only=True)
class Publication:
    """`pooled` has, for an attribute, all the categories that are too small for it. `total` is that of all pay."""

    whole: Staff
    entities: list[Staff]
    categories: list[Staff]
    pooled: list[Staff]
    shows_total: bool


def publication(payroll: Payroll, references: Mapping[Grouping, int], min_size: int) -> Publication:
    """The headline figures come first, then each entity's, the categories', and the intersections'."""
    publisher = Publisher(payroll, min_size)
    attributes = {grouping: code for grouping, code in references.items() if not is_intersection(grouping)}
    whole = Staff(np.arange(len(payroll.pay)))
    entities = _parts(payroll.entity)
    categories = _parts(payroll.category)

    for part in (whole, *_largest_first(entities)):
        for grouping, reference in attributes.items():
            part.shown[grouping.name] = publisher.decide(part.rows, grouping, reference, pools=True)

    pooled = []
    for grouping, reference in attributes.items():
        for part in _largest_first(categories):
            part.shown[grouping.name] = publisher.decide(part.rows, grouping, reference, in_pairs=True)
        hidden = [part.rows for part in categories if not part.shown[grouping.name].apart]
        if len(hidden) > 1:
            rows = np.sort(np.concatenate(hidden))
            if (shown := publisher.decide(rows, grouping, reference, in_pairs=True)).apart:
                pooled.append(Staff(rows, {grouping.name: shown}))

    for grouping, reference in references.items():
        if is_intersection(grouping):
            whole.shown[grouping.name] = publisher.decide(whole.rows, grouping, reference, in_pairs=True)
    shows_total = publisher.pay.admit(whole.rows)
    return Publication(whole=whole, entities=entities, categories=categories, pooled=pooled, shows_total=shows_total)


def _parts(codes: Array | None) -> list[Staff]:
    if codes is None:
        return []
    ends = np.cumsum(np.bincount(codes))
    return [Staff(rows) for rows in np.split(np.argsort(codes, kind="stable"), ends[:-1])]


def _largest_first(parts: Sequence[Staff]) -> list[Staff]:
    """So that it is the smallest cells that are hidden, to protect those that are too small."""
    return sorted(parts, key=lambda part: -len(part.rows))


class Publisher:
    """It keeps a ledger for ordinary pay, one for variable pay, and one for any raises."""

    def __init__(self, payroll: Payroll, min_size: int) -> None:
        self.payroll = payroll
        self.min_size = min_size
        self.paid = payroll.paid
        divisions = [*payroll.codes.values(), payroll.category, payroll.entity, self.paid]
        kinds = np.zeros(len(self.paid), dtype=int)
        for codes in divisions:
            if codes is not None:
                kinds = np.unique(kinds * (int(codes.max()) + 2) + codes + 1, return_inverse=True)[1]

        nobody = np.zeros(len(kinds), dtype=bool)
        gets_variable = nobody if payroll.variable_pay is None else (payroll.variable_pay > 0) & (payroll.weights > 0)
        self.pay = Ledger(kinds, self.paid, min_size)
        self.variable = Ledger(kinds, gets_variable, min_size)
        self.raises = Ledger(kinds, nobody if payroll.raised is None else payroll.raised, min_size)
        self.raises.admit(np.arange(len(kinds)))  # a plan gives its cost

    def decide(
        self, rows: Array, grouping: Grouping, reference: int, *, pools: bool = False, in_pairs: bool = False
    ) -> Shown:
        """If it `pools`, what is hidden makes a remainder. If `in_pairs`, a group is shown only with its reference."""
        codes = grouping.codes({name: codes[rows] for name, codes in self.payroll.codes.items()})
        sizes = np.bincount(codes[self.paid[rows]], minlength=grouping.size + 1)[:-1]
        large = np.flatnonzero(sizes >= self.min_size).tolist()
        large.sort(key=lambda code: (code != reference, -sizes[code]))
        if in_pairs and (len(large) < 2 or large[0] != reference):
            return Shown()

        cells = {}
        for code in large:
            members = rows[codes == code]
            if self.pay.admit(members):
                cells[code] = members
            elif in_pairs and code == reference:
                return Shown()
        if in_pairs and len(cells) < 2:
            return Shown()

        apart = frozenset(cells)
        is_other = ~np.isin(codes, list(apart))
        other_codes = np.unique(codes[is_other & self.paid[rows]])
        has_remainder = pools and len(other_codes) > 1 and self.pay.admit(rows[is_other])
        if has_remainder:
            cells[REMAINDER] = rows[is_other]

        cells = {code: members for code, members in cells.items() if self.raises.admit(members)}
        variable = [code for code, members in cells.items() if self.variable.admit(members)]
        total = [code for code, members in cells.items() if self.variable.admit(members[self.paid[members]])]
        return Shown(apart, frozenset(cells), frozenset(variable), frozenset(total), has_remainder)
