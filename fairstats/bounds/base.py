"""A bound as it was asked for, and the inequalities that it comes to on one set of training rows."""

from __future__ import annotations

import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array
from fairstats.core.parts import Data, Part, Registry
from fairstats.data.columns import Label
from fairstats.data.frames import is_vector
from fairstats.errors import InputError, check_number
from fairstats.families.base import Family
from fairstats.formula.design import Design
from fairstats.solvers.restrictions import Restriction


@dataclass(frozen=True, eq=False, kw_only=True)
class Context:
    """What a bound may know of a fit.

    Attributes
    ----------
    over : reduces the training rows by a summary that can be added up, or is None for no rows
    coefficients : each named coefficient as a linear function of w, where a point is (intercept, w)
    mixing : takes the sensitive columns and any kernel features of theirs to those that are bounded
    """

    design: Design
    family: Family
    decision: Decision | None
    reference: Mapping[str, Any]
    over: Callable[[Callable[[Rows], Any]], Any]
    coefficients: Mapping[str, Array]
    mixing: Array | None


@dataclass(frozen=True)
class Bound(Measure):
    """A measure with its `limit`. For a path or a cross-validation, the limit may be several numbers.

    Attributes
    ----------
    span : the least and the most that a limit may be
    decides, compares : whether it needs a decision, and whether it compares groups with a reference
    """

    limit: Any

    span: ClassVar[tuple[float, float]] = (0.0, 1.0)
    decides: ClassVar[bool] = False
    compares: ClassVar[bool] = False

    def __post_init__(self) -> None:
        several = is_vector(self.limit) and not isinstance(self.limit, numbers.Real)
        name = f"The limit of {type(self).__name__}"
        limits = tuple(check_number(name, each, *self.span) for each in (self.limit if several else [self.limit]))
        if not limits:
            raise InputError(f"{name} is empty. Give it at least one value.")
        object.__setattr__(self, "limit", limits if several else limits[0])

    def at(self, limit: float) -> Self:
        return replace(self, limit=limit)

    @property
    def measure(self) -> Measure:
        """What a fit's record names."""
        return self

    @property
    def statement(self) -> str:
        return f"{self.title} of at {'least' if self.lower else 'most'} {self.limit:.4g}"

    @property
    def follows(self) -> int | None:
        """The position of another bound, if it shares that one's limit."""
        return None

    @property
    def listed(self) -> bool:
        """Whether `fit.bounds` and the messages name it. One that the fit added for its own sake is not."""
        return True

    @property
    def resampled(self) -> bool:
        """Whether it has no `Equations`."""
        return False

    @property
    def reads(self) -> tuple[str, ...]:
        """The data's columns that it needs, beyond the model's."""
        return ()

    def streams(self, family: Family) -> bool:
        """Whether sums over blocks of rows are all that it needs."""
        return False

    @abstractmethod
    def inequalities(self, context: Context) -> Inequalities: ...

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        return cls(data["limit"])


BOUNDS: Registry[Bound] = Registry()


class Comparison(NamedTuple):
    """Whom one inequality is about."""

    attribute: str | None = None
    group: Label | None = None
    reference: Label | None = None


@dataclass(frozen=True, eq=False)
class Equations:
    """Some inequalities that bind, as equations g = 0 in the point, for the standard errors.

    Attributes
    ----------
    gradients : (equations, 1 + k)
    hessian : from multipliers to the Hessian of multipliers @ g
    terms : from rows and multipliers to each row's influence on the gradient of multipliers @ g, and on g itself
    """

    gradients: Array
    hessian: Callable[[Array], Array]
    terms: Callable[[Rows, Array], tuple[Array, Array]]


class Inequalities(ABC):
    """One for each of the `comparisons`. They are sent to workers, so they keep nothing of the rows.

    Attributes
    ----------
    notes : what to warn of
    power : the power of the values whose sampling error does not depend on their size
    held_out : whether the bound is meant to hold on other rows too, where its values differ
    """

    power: ClassVar[float] = 1.0
    held_out: ClassVar[bool] = True

    def __init__(self, bound: Bound, comparisons: list[Comparison], notes: list[str] | None = None) -> None:
        self.bound, self.comparisons, self.notes = bound, comparisons, notes or []

    def __len__(self) -> int:
        return len(self.comparisons)

    @property
    def tabulated(self) -> bool:
        """Whether paths and cross-validations show its values."""
        return self.held_out

    def summarise(self, rows: Rows) -> Any:
        """All that the other methods need of these rows. A bound that streams gives something that adds, or None."""
        return rows

    @abstractmethod
    def values(self, summary: Any, point: Array, decision: Decision | None) -> Array:
        """The measure for each comparison. The `decision` has its cutoff."""

    def equations(self, summary: Any, point: Array, limits: Array, binding: Array) -> Equations | None:
        """None if only resampling can give the standard errors."""
        return None

    def within(self, values: Array, limits: Array) -> bool:
        return bool((values >= limits if self.bound.lower else values <= limits).all())

    def worst(self, values: Array) -> float:
        pick = np.fmin if self.bound.lower else np.fmax
        return float(pick.reduce(values))

    def shown(self, values: Array) -> list[tuple[Comparison, float, Array]]:
        """The rows of `fit.bounds`: each with its value, and the positions of the inequalities that it stands for."""
        return [(each, float(values[at]), np.array([at])) for at, each in enumerate(self.comparisons)]


class Exact(Inequalities):
    """Linear or quadratic in the coefficients."""

    @abstractmethod
    def restrictions(self, summary: Any, limits: Array) -> list[Restriction]:
        """On w, with a row for each comparison."""


# From a point to how far inside each inequality it is, and the Jacobian of that.
Slack = Callable[[Array], tuple[Array, Array]]


class Smooth(Inequalities):
    """Any other function of the rows' scores, or a count that has a smooth likeness.

    The summary is the rows. If the bound streams, they may be a `RowStream`.
    """

    counted: ClassVar[bool] = False

    @abstractmethod
    def slack(self, rows: Any, point: Array, limits: Array, decision: Decision | None) -> Array:
        """How far inside each inequality a point is. It is negative outside."""

    @abstractmethod
    def smoothed(self, rows: Any, anchor: Array, limits: Array) -> Slack:
        """A smooth function that changes as the slack does, near the `anchor`."""

    @abstractmethod
    def grain(self, rows: Any) -> Array:
        """The least change in each slack that means anything."""

    def loosening(self, rows: Any, point: Array, decision: Decision | None) -> Array | float:
        """How fast each slack grows as its limit is loosened."""
        return 1.0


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
