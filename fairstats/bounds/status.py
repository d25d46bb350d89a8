"""What a constraint knows, and the record of one in a fit."""

from __future__ import annotations

from dataclasses import dataclass

from fairstats.bounds.base import Measure
from fairstats.bounds.cod import Criterion
from fairstats.data.columns import Label


@dataclass(frozen=True, kw_only=True)
class BoundStatus:
    """How a fit stands to one bound, for one attribute or one group.

    Attributes
    ----------
    position : the bound's place among the fit's
    limit, training_limit : the one that was asked for, and the one that the training rows were held to
    value, unbounded : on the training rows, and what it would be there with no bound at all, if that is known
    expected : for a bound on decisions, the value to expect on new rows, with the ends of its 95% interval
    attribute : None for all attributes together
    multiplier : how fast the mean deviance would fall if the limit were loosened
    """

    measure: Measure
    limit: float
    training_limit: float
    value: float
    binding: bool
    multiplier: float
    unbounded: float | None = None
    expected: tuple[float, float, float] | None = None
    position: int = 0
    attribute: str | None = None
    group: Label | None = None
    reference: Label | None = None

    @property
    def is_joint(self) -> bool:
        """Whether it is of a single `eps` on all of the attributes."""
        return isinstance(self.measure, Criterion) and self.attribute is None
