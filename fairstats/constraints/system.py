"""Several bounds' inequalities, with what each needs to know of one set of rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fairstats.constraints.decisions import Decision
from fairstats.constraints.inequalities import Exact, Inequalities, Smooth
from fairstats.constraints.rows import Rows
from fairstats.core.arrays import Array
from fairstats.solvers.restrictions import Restriction


@dataclass(frozen=True, eq=False)
class Summaries:
    """One for each of some bounds. They add up over blocks of rows, if the bounds stream."""

    each: list[Any]

    @classmethod
    def of(cls, parts: Sequence[Inequalities], rows: Rows) -> Summaries:
        found = {part: part.summarise(rows) for part in dict.fromkeys(parts)}
        return cls([found[part] for part in parts])

    def __add__(self, other: Summaries) -> Summaries:
        return Summaries([mine + theirs for mine, theirs in zip(self.each, other.each, strict=True)])


@dataclass(frozen=True, eq=False)
class System:
    """Limits and values come as a list, with an array for each part. `rows` are all of them, unless they stream."""

    parts: Sequence[Inequalities]
    summaries: Sequence[Any]
    rows: Rows | None

    @classmethod
    def of(cls, parts: Sequence[Inequalities], rows: Rows) -> System:
        return cls(parts, Summaries.of(parts, rows).each, rows)

    @property
    def exact(self) -> dict[int, Exact]:
        return {at: part for at, part in enumerate(self.parts) if isinstance(part, Exact)}

    @property
    def smooth(self) -> dict[int, Smooth]:
        return {at: part for at, part in enumerate(self.parts) if isinstance(part, Smooth)}

    def decided(self, point: Array, decision: Decision | None) -> Decision | None:
        """The decision with its cutoff for this model."""
        return decision if decision is None or self.rows is None else decision.fixed(self.rows, point)

    def values(self, point: Array, decision: Decision | None) -> list[Array]:
        return [part.values(summary, point, decision) for part, summary in zip(self.parts, self.summaries, strict=True)]

    def restrictions(self, limits: Sequence[Array]) -> list[Restriction]:
        return [each for at, part in self.exact.items() for each in part.restrictions(self.summaries[at], limits[at])]
