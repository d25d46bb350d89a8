"""The groups that one attribute or several make together, under the names that audits and bounds share."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from fairstats.data.columns import Label, fold, label_of

MAX_CELLS = 10_000


class Labelled(Protocol):
    @property
    def name(self) -> Any: ...

    @property
    def labels(self) -> tuple[Label, ...]: ...


A = TypeVar("A", bound=Labelled)


def group_label(group: Any) -> Label:
    """Of a group as a caller names it. One of an intersection may be a tuple."""
    return " & ".join(map(str, group)) if isinstance(group, tuple | list) else label_of(group)


def position_of(group: Any, labels: Sequence[Label]) -> int | None:
    """Where a group is among the labels, if need be without regard to case."""
    if (wanted := group_label(group)) in labels:
        return labels.index(wanted)
    folded = [fold(str(label)) for label in labels]
    return folded.index(spelt) if (spelt := fold(str(wanted))) in folded else None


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
