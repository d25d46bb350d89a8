"""The group that each attribute's and each intersection's other groups are compared with."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from fairstats.audit.reading.grouping import Grouping, groupings
from fairstats.core.arrays import Array
from fairstats.errors import InputError, advice
from fairstats.groups.reference import check_attributes
from fairstats.pay.payroll import Payroll
from fairstats.pay.sexes import sexes_of

MOST_GROUPS = 200


def is_intersection(grouping: Grouping) -> bool:
    return len(grouping.parts) > 1


def choose_references(payroll: Payroll, named: Mapping[str, Any], intersections: Any) -> dict[Grouping, int]:
    """Each attribute and then each intersection, with its reference's code.

    Unless it is `named`, an intersection's reference is the cell in which its attributes' references meet.
    """
    all_groupings = groupings(payroll.attributes, intersections)
    check_attributes(named, [grouping.name for grouping in all_groupings])

    references: dict[Grouping, int] = {}
    for grouping in all_groupings:
        sizes = _sum_by_group(payroll, grouping, payroll.weights)
        _check_group_count(grouping, sizes)
        if grouping.name in named:
            reference = grouping.find(named[grouping.name])
            if not sizes[reference]:
                raise InputError(f"Nobody in the reference {named[grouping.name]!r} has pay above zero.")
        elif is_intersection(grouping):
            by_attribute = {earlier.name: np.array([code]) for earlier, code in references.items()}
            reference = int(grouping.codes(by_attribute)[0])
        else:
            reference = _men_or_largest(grouping, sizes)
        references[grouping] = reference
    return references


def _sum_by_group(payroll: Payroll, grouping: Grouping, values: Array) -> Array:
    """Over the people who are paid, and whose group is known."""
    codes = grouping.codes(payroll.codes)[payroll.paid]
    return np.bincount(codes, values[payroll.paid], grouping.size + 1)[:-1]


def _check_group_count(grouping: Grouping, sizes: Array) -> None:
    count = np.count_nonzero(sizes)
    if count <= MOST_GROUPS:
        return
    remedy = advice("Merge some, or pass {}.", intersections=False) if is_intersection(grouping) else "Merge some."
    raise InputError(f"{grouping.name!r} has {count:,} groups, past the limit of {MOST_GROUPS}. ", remedy)


def _men_or_largest(grouping: Grouping, sizes: Array) -> int:
    """The rules divide by men's pay. No default looks at the pay, which would make every gap positive."""
    sexes = sexes_of(grouping.parts[0])
    return sexes.men if sexes is not None and sizes[sexes.men] else int(sizes.argmax())
