"""What a constraint knows, and the record of one in a fit."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from fairstats.core.arrays import Array
from fairstats.core.determination import Decomposition, cod
from fairstats.core.parts import Part, Registry
from fairstats.data.columns import Label

Covers = Callable[[Array], Array] | None


class Measure(Part):
    """A figure of a model's that a fit can hold to a limit.

    Attributes
    ----------
    kind : its name in saved files
    label : its name on an axis or a column
    """

    label: ClassVar[str]

    @property
    def title(self) -> str:
        """The label, with any setting that tells two of a kind apart."""
        return self.label

    @property
    def lower(self) -> bool:
        """Whether the limit is the least value allowed, and not the most."""
        return False

    @abstractmethod
    def describe(self, scores: str, attributes: str) -> str:
        """What is bounded, in a phrase that uses these names for the two."""


class Constraint(Measure):
    """A criterion: a measure, from 0 to 1, of how far scores depend on the sensitive attributes. `eps` limits it.

    Attributes
    ----------
    kind : its name in `criterion=` too
    among : who is compared with whom, if not everyone with everyone
    covers : if the measure is over some rows only, a method that picks them by their responses
    form : if it is no CoD, the class of `Inequalities` that stands for it
    """

    among: ClassVar[str | None] = None
    covers: Covers = None
    form: ClassVar[Any] = None

    def decompose(self, root: Array, n_sensitive: int) -> Decomposition:
        """Its form for a solver, from a root of the covariance of [S, ..., y] on the rows that it covers."""
        return Decomposition.of(root, n_sensitive)

    def value(self, root: Array, n_sensitive: int) -> float:
        """For one model's scores together, from such a root of [S, scores, y]. Any predictor may have given them."""
        explained, total = self.decompose(root, n_sensitive).split(scores := root[:, n_sensitive:-1])
        return cod((explained**2).sum(), (total**2).sum(), 1e-13 * (scores**2).sum())


CONSTRAINTS: Registry[Constraint] = Registry()


@dataclass(frozen=True, kw_only=True)
class Achieved:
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
        return isinstance(self.measure, Constraint) and self.attribute is None
