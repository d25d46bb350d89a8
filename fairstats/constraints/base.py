"""What a constraint knows, and the record of one in a fit."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from fairstats.core.arrays import Array
from fairstats.core.determination import Decomposition
from fairstats.core.parts import Part, Registry

Covers = Callable[[Array], Array] | None


class Constraint(Part):
    """A measure of how far scores depend on the sensitive attributes, which a fit holds below a limit.

    Attributes
    ----------
    kind : its name in `criterion=` and in saved files
    label : the measure's name on an axis or a column
    among : who is compared with whom, if not everyone with everyone
    covers : if the measure is over some rows only, a method that picks them by their responses
    """

    label: ClassVar[str]
    among: ClassVar[str | None] = None
    covers: Covers = None

    def decompose(self, root: Array, n_sensitive: int) -> Decomposition:
        """Its form for a solver, from a root of the covariance of [S, ..., y] on the rows that it covers."""
        return Decomposition.of(root, n_sensitive)

    def value(self, root: Array, n_sensitive: int) -> Array:
        """Its value for each score, from such a root of [S, scores, y]. Any predictor may have given the scores."""
        return self.decompose(root, n_sensitive).cod(root[:, n_sensitive:-1])

    @abstractmethod
    def describe(self, scores: str, attributes: str) -> str:
        """What is bounded, in a phrase that uses these names for the two."""


CONSTRAINTS: Registry[Constraint] = Registry()


@dataclass(frozen=True)
class Bound:
    """The `limit` that was asked for, the one that the training rows were held to, and their `value`."""

    constraint: Constraint
    limit: float
    training_limit: float
    value: float
