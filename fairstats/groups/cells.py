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
    """An attribute with a name, and a label for each of its groups."""

    @property
    def name(self) -> Any: ...

    @property
    def labels(self) -> tuple[Label, ...]: ...


A = TypeVar("A", bound=Labelled)


@dataclass(frozen=True, eq=False)
class Cells(Generic[A]):
    """The groups of one attribute, or of the intersection of several. The last attribute's label changes fastest."""

    parts: tuple[A, ...]

    @property
    def name(self) -> str:
        return ":".join(str(part.name) for part in self.parts)

    @property
    def label_counts(self) -> list[int]:
        """How many labels each attribute has."""
        return [len(part.labels) for part in self.parts]

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(self.label_counts)

    def label(self, cell: int) -> Label:
        positions = np.unravel_index(cell, self.label_counts)
        labels = tuple(part.labels[position] for part, position in zip(self.parts, positions, strict=True))
        return _cell_label(labels)

    @property
    def labels(self) -> list[Label]:
        combinations = itertools.product(*(part.labels for part in self.parts))
        return [_cell_label(labels) for labels in combinations]

    def find(self, group: Any) -> int:
        """The cell that a caller means by this name."""
        position = position_of(group, self.labels)
        if position is not None:
            return position
        if is_refusal(group_label(group)):
            raise InputError(
                f"{group!r} counts as unknown, so it is not a group of {self.name!r}. Relabel it to use it."
            )
        raise unknown_name(f"a group of {self.name!r}", group, self.labels)


def _cell_label(labels: tuple[Label, ...]) -> Label:
    """From a label for each attribute. A single attribute's label keeps its type."""
    return labels[0] if len(labels) == 1 else group_label(labels)
