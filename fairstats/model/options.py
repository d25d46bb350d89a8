"""The options of a model: what they are, and which go together."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fairstats.bounds.base import Bound
from fairstats.bounds.cod import CoDBound, Criterion
from fairstats.core.kernels import Kernel
from fairstats.families.base import Family


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """A regression's arguments. With no `bounds`, it has one on the criterion alone, whose limit comes separately.

    Attributes
    ----------
    prefers_plain : whether the plain fit is the result wherever it meets `eps`
    keeps_signs, free_terms : whether the plain fit's clear signs are kept, and the terms for which they are not
    confidence : None unless the bounds are to hold in the population with some probability
    aims_at_new_rows : without that, whether bounds on decisions are tightened to hold there on average
    """

    family: Family
    constraint: Criterion
    ridge: float
    method: str
    blind: bool
    confidence: float | None
    kernel: Kernel | None
    seed: int
    cov_type: str | None = None
    prefers_plain: bool = False
    keeps_signs: bool = False
    free_terms: tuple[str, ...] = ()
    aims_at_new_rows: bool = False
    bounds: tuple[Bound, ...] = ()
    select: float | None = None
    threshold: float | None = None
    favourable: Any = None
    reference: Mapping[str, Any] = field(default_factory=dict)

    @property
    def leading(self) -> Bound:
        """The bound whose limit a path varies."""
        return self.bounds[0] if self.bounds else CoDBound(1.0, self.constraint)

    @property
    def limit_name(self) -> str:
        """What tables call that limit."""
        return "eps" if isinstance(self.leading, CoDBound) else "limit"

    @property
    def decides(self) -> bool:
        """Whether any bound is on the decision."""
        return any(each.decides for each in self.bounds)

    @property
    def reads(self) -> list[str]:
        """The data's columns that the bounds need, beyond the model's."""
        return [name for each in self.bounds for name in each.reads]

    @property
    def needs_rows(self) -> str | None:
        """What needs all rows in memory, if anything does."""
        if self.family.response == "time":
            return f"A {self.family.title}, which sets each event against all who are still at risk,"
        for each in (each for each in self.bounds if not each.streams(self.family)):
            return f"The bound on the {each.title[0].lower()}{each.title[1:]}, which is no function of the moments,"
        return None if self.select is None else "select=, which ranks the scores,"
