"""`signs=`: coefficients that may not be negative, or may not be positive."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fairstats.bounds.base import BOUNDS, Bound, Comparison, Context, Equations, Exact, Inequalities, Influence
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array
from fairstats.core.parts import Data
from fairstats.errors import InputError, unknown_name
from fairstats.families.base import Family
from fairstats.solvers.restrictions import Linear, Restriction

# The ways to write a sign, each with whether it is the positive one.
SPELLINGS = {"+": True, "positive": True, 1: True, "-": False, "−": False, "negative": False, -1: False}


@BOUNDS.register
@dataclass(frozen=True)
class Sign(Bound):
    """A bound that keeps coefficients on one side of zero.

    `name` is a coefficient's, or a term's for all of its coefficients. A sign `by_default` is the plain fit's.
    """

    name: str
    positive: bool
    by_default: bool = False

    kind = "sign"
    label = "Sign"
    span = (0.0, 0.0)

    @classmethod
    def of(cls, name: str, sign: Any) -> Sign:
        """From a sign as the caller wrote it."""
        is_text_or_integer = isinstance(sign, str | int | np.integer) and not isinstance(sign, bool)
        if not is_text_or_integer or sign not in SPELLINGS:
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
        design = context.design
        owners = design.owners(design.sensitive) + design.owners(design.predictors)
        term_of = dict(zip(design.names, owners, strict=True))
        coefficients = context.coefficients
        names = [name for name in coefficients if self.name in (name, term_of[name])]
        if not names:
            terms = [term_of[name] for name in coefficients]
            raise unknown_name("a term of the model", self.name, dict.fromkeys([*terms, *coefficients]))
        return Signs(self, names, np.array([coefficients[name] for name in names]))

    def to_data(self) -> Data:
        return {"kind": self.kind, "name": self.name, "positive": self.positive}

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        return cls(0.0, data["name"], data["positive"])


class Signs(Exact):
    """An inequality for each of the coefficients `matrix` @ w. They need nothing of the rows, so the summary is 0."""

    held_out = False

    def __init__(self, bound: Sign, names: list[str], matrix: Array) -> None:
        super().__init__(bound, [Comparison(name) for name in names])
        self.matrix = matrix

    def summarise(self, rows: Rows) -> int:
        return 0

    def summarise_moments(self, moments: Any) -> int:
        return 0

    def values(self, summary: int, point: Array, decision: Decision | None) -> Array:
        """A coefficient that the bound holds at zero is zero, and not a rounding error of either sign."""
        coefficients = self.matrix @ point[1:]
        rounding = 1e-9 * np.linalg.norm(self.matrix, axis=1) * np.linalg.norm(point[1:])
        return np.where(np.abs(coefficients) > rounding, coefficients, 0.0)

    def restrictions(self, summary: int, limits: Array) -> list[Restriction]:
        return [Linear(self.matrix if self.bound.lower else -self.matrix, np.zeros(len(self)))]

    def equations(self, summary: int, point: Array, limits: Array, binding: Array) -> Equations:
        size = len(point)

        def no_influence(rows: Rows, multipliers: Array) -> Influence:
            return Influence(
                on_equations=np.zeros((len(rows), len(multipliers))),
                along=np.zeros(len(rows)),
                factors=np.zeros((len(rows), 0)),
                loadings=np.zeros((0, size)),
            )

        gradients = np.pad(self.matrix[binding], ((0, 0), (1, 0)))  # 0 in the intercept
        return Equations(gradients, lambda multipliers: np.zeros((size, size)), no_influence)
