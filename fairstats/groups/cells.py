"""The groups that one attribute or several make together, under the names that audits and bounds share."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from fairstats.data.columns import Label
from fairstats.data.labels import group_label, position_of
from fairstats.errors import InputError, unknown_name
from fairstats.groups.refusals import is_refusal

MAX_CELLS = 10_000


class Labelled(Protocol):
    @property
    def name(self) -> Any: ...

    @property
    def labels(self) -> tuple[Label, ...]: ...


A = TypeVar("A", bound=Labelled)


@dataclass(frozen=True, eq=False)
class Cells(Generic[A]):
    """One attribute, or the intersection of several."""

    parts: tuple[A, ...]

    @property
    def name(self) -> str:
        return ":".join(str(part.name) for part in self.parts)

    @property
    def size(self) -> int:
        return math.prod(len(part.labels) for part in self.parts)

    def label(self, cell: int) -> Label:
        places = np.unravel_index(cell, [len(part.labels) for part in self.parts])
        labels = tuple(part.labels[place] for part, place in zip(self.parts, places, strict=True))
        return labels[0] if len(labels) == 1 else group_label(labels)

    @property
    def labels(self) -> list[Label]:
        cells = itertools.product(*(part.labels for part in self.parts))
        return [cell[0] if len(cell) == 1 else group_label(cell) for cell in cells]

    def find(self, group: Any) -> int:
        """The cell that a caller means by this name."""
        if (position := position_of(group, self.labels)) is not None:
            return position
        if is_refusal(group_label(group)):
            raise InputError(
                f"{group!r} counts as unknown, so it is not a group of {self.name!r}. Relabel it to use it."
            )
        raise unknown_name(f"a group of {self.name!r}", group, self.labels)
