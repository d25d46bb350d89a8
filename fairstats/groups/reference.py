"""Which group the others are compared with: the one that was named, or else the best off, or else the largest."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from fairstats.core.arrays import Array
from fairstats.errors import InputError, listing
from fairstats.groups.cells import Cells
from fairstats.groups.sizes import GroupSizes


def check_attributes(named: Mapping[str, Any], attributes: Collection[str]) -> None:
    """Refuse a reference that is named for anything but one of the attributes."""
    unknown = [name for name in named if name not in attributes]
    if unknown:
        raise InputError(f"reference names {listing(unknown)}, but the attributes are {listing(attributes, 12)}.")


def named_reference(cells: Cells[Any], named: Mapping[str, Any]) -> int | None:
    """The cell that the caller's choices settle. An intersection takes its attributes' references, if each has one."""
    if cells.name in named:
        return cells.find(named[cells.name])
    if not all(part.name in named for part in cells.parts):
        return None
    return int(agreeing_cells(cells, named).argmax())


def agreeing_cells(cells: Cells[Any], named: Mapping[str, Any]) -> Array:
    """For each cell of an intersection, whether it lies within every reference that was named for its attributes."""
    positions = np.unravel_index(np.arange(cells.size), cells.label_counts)
    agrees = np.ones(cells.size, dtype=bool)
    for part, position in zip(cells.parts, positions, strict=True):
        if part.name in named:
            reference = Cells((part,)).find(named[part.name])
            agrees &= position == reference
    return agrees


def best_off(merit: Array, eligible: Array) -> int | None:
    """The eligible group with the most merit, such as the highest favourable rate."""
    if not eligible.any():
        return None
    return int(np.where(eligible, merit, -np.inf).argmax())


def default_reference(sizes: GroupSizes, merit: Array | None, preferred: Array | None = None) -> int | None:
    """The best off of the large groups. Without a `merit` nobody can be called better off, so it is the largest.

    It is one of the `preferred` groups, if any of those is large enough.
    """
    eligible = sizes.can_be_reference
    if preferred is not None and (eligible & preferred).any():
        eligible = eligible & preferred
    return best_off(sizes.weights if merit is None else merit, eligible)
