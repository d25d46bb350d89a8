"""`signs=`: coefficients that may not be negative, or may not be positive."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fairstats.bounds.base import BOUNDS, Bound, Comparison, Context, Equations, Exact, Inequalities
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array
from fairstats.core.parts import Data
from fairstats.errors import InputError, unknown_name
from fairstats.families.base import Family
from fairstats.solvers.restrictions import Linear, Restriction

SPELLINGS = {"+": True, "positive": True, 1: True, "-": False, "−": False, "negative": False, -1: False}


@BOUNDS.register
@dataclass(frozen=True)
class Sign(Bound):
    """`name` is a coefficient's, or a term's for all of its coefficients. A sign `by_default` is the plain fit's."""

    name: str
    positive: bool
    by_default: bool = False

    kind, label, span = "sign", "Sign", (0.0, 0.0)

    @classmethod
    def of(cls, name: str, sign: Any) -> Sign:
        if not isinstance(sign, str | int | np.integer) or isinstance(sign, bool) or sign not in SPELLINGS:
            raise InputError(f'The sign of {name!r} must be "+", "-" or "free", not {sign!r}.')
        return cls(0.0, name, SPELLINGS[sign])

    @property
    def title(self) -> str:
        return "Sign +" if self.positive else "Sign -"

    @property
    def listed(self) -> bool:
        return not self.by_default

    @property
    def lower(self) -> bool:
        return self.positive

    @property
    def statement(self) -> str:
        return f"{self.name} not {'negative' if self.positive else 'positive'}"

    def describe(self, scores: str, attributes: str) -> str:
        return f"coefficients that may not be {'negative' if self.positive else 'positive'}"

    def streams(self, family: Family) -> bool:
        return True

    def inequalities(self, context: Context) -> Inequalities:
        design, known = context.design, context.coefficients
        owners = dict(
            zip(design.names, design.owners(design.sensitive) + design.owners(design.predictors), strict=True)
        )
        if not (names := [name for name in known if self.name in (name, owners[name])]):
            raise unknown_name("a term of the model", self.name, dict.fromkeys([*map(owners.get, known), *known]))
        return Signs(self, names, np.array([known[name] for name in names]))

    def to_data(self) -> Data:
        return {"kind": self.kind, "name": self.name, "positive": self.positive}

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        return cls(0.0, data["name"], data["positive"])


class Signs(Exact):
    held_out = False

    def __init__(self, bound: Sign, names: list[str], matrix: Array) -> None:
        super().__init__(bound, [Comparison(name) for name in names])
        self.matrix = matrix

    def summarise(self, rows: Rows) -> int:
        return 0

    def values(self, summary: int, point: Array, decision: Decision | None) -> Array:
        """A coefficient that the bound holds at zero is zero, and not a rounding error of either sign."""
        values = self.matrix @ point[1:]
        return np.where(
            np.abs(values) > 1e-9 * np.linalg.norm(self.matrix, axis=1) * np.linalg.norm(point[1:]), values, 0.0
        )

    def restrictions(self, summary: int, limits: Array) -> list[Restriction]:
        return [Linear(self.matrix if self.bound.lower else -self.matrix, np.zeros(len(self)))]

    def equations(self, summary: int, point: Array, limits: Array, binding: Array) -> Equations:
        size = len(point)
        return Equations(
            np.pad(self.matrix[binding], ((0, 0), (1, 0))),
            lambda multipliers: np.zeros((size, size)),
            lambda rows, multipliers: (np.zeros((len(rows), size)), np.zeros((len(rows), len(multipliers)))),
        )
