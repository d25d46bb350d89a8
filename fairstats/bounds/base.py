"""A bound as it was asked for, and the inequalities that it comes to on one set of training rows.

A model is a `point`, which is its intercept and then its coefficients w. A `Bound` knows a limit in the user's units.
Given the `Context` of a fit, it makes `Inequalities` in the point, which are either `Exact` or `Smooth`.
"""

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

# Reduces the training rows by a summary that can be added up.
OverRows = Callable[[Callable[[Rows], Any]], Any]


class Measure(Part):
    """A figure of a model's that a fit can hold to a limit.

    Attributes
    ----------
    kind : its name in saved files
    label : its name on an axis or a column
    limited_by_eps : whether it is a criterion
    """

    label: ClassVar[str]
    limited_by_eps: ClassVar[bool] = False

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


@dataclass(frozen=True, eq=False, kw_only=True)
class Context:
    """What a bound may know of a fit.

    Attributes
    ----------
    reference : from attribute to the group that the caller named
    coefficients : each named coefficient as a linear function of w
    mixing : takes the sensitive columns and any kernel features of theirs to those that are bounded
    """

    design: Design
    family: Family
    decision: Decision | None
    reference: Mapping[str, Any]
    over: OverRows
    coefficients: Mapping[str, Array]
    mixing: Array | None


@dataclass(frozen=True)
class Bound(Measure):
    """A measure with its `limit`. For a path or a cross-validation, the limit may be several numbers.

    Attributes
    ----------
    span : the least and the most that a limit may be
    decides : whether it is on a decision, and so needs one
    compares : whether it compares groups with a reference. Such a bound also covers the rows that have no outcome
    """

    limit: Any

    span: ClassVar[tuple[float, float]] = (0.0, 1.0)
    decides: ClassVar[bool] = False
    compares: ClassVar[bool] = False

    def __post_init__(self) -> None:
        name = f"The limit of {type(self).__name__}"
        if isinstance(self.limit, numbers.Real) or not is_vector(self.limit):
            object.__setattr__(self, "limit", check_number(name, self.limit, *self.span))
            return
        limits = tuple(check_number(name, limit, *self.span) for limit in self.limit)
        if not limits:
            raise InputError(f"{name} is empty. Give it at least one value.")
        object.__setattr__(self, "limit", limits)

    @abstractmethod
    def inequalities(self, context: Context) -> Inequalities:
        """What it comes to in this fit."""

    def at(self, limit: float) -> Self:
        """The same bound with another limit."""
        return replace(self, limit=limit)

    def streams(self, family: Family) -> bool:
        """Whether it can work on Parquet and Dask, from sums over blocks of rows and at most a sample of them."""
        return False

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
        """Whether standard errors under it come from resampling, as it gives no `Equations`."""
        return False

    @property
    def reads(self) -> tuple[str, ...]:
        """The data's columns that it needs, beyond the model's."""
        return ()

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        return cls(data["limit"])


BOUNDS: Registry[Bound] = Registry()


class Comparison(NamedTuple):
    """Whom one inequality is about."""

    attribute: str | None = None
    group: Label | None = None
    reference: Label | None = None


class TableRow(NamedTuple):
    """A row of `fit.bounds`. It stands for the inequalities at these `positions`."""

    comparison: Comparison
    value: float
    positions: Array


@dataclass(frozen=True, eq=False)
class Influence:
    """Each row's influence on some equations g = 0, and on the gradient of multipliers @ g.

    The second is `along` times the row's z, plus its `factors` (rows, r) @ `loadings` (r, 1 + k). With few factors,
    that form can be summed over many rows before anything is multiplied out.
    """

    on_equations: Array
    along: Array
    factors: Array
    loadings: Array

    @classmethod
    def dense(cls, on_gradient: Array, on_equations: Array) -> Influence:
        return cls(on_equations, np.zeros(len(on_gradient)), on_gradient, np.eye(on_gradient.shape[1]))

    def times(self, factor: float) -> Influence:
        return Influence(factor * self.on_equations, factor * self.along, factor * self.factors, self.loadings)

    def on_gradient(self, z: Array) -> Array:
        """(rows, 1 + k)."""
        return self.along[:, None] * z + self.factors @ self.loadings


@dataclass(frozen=True, eq=False)
class Equations:
    """Some inequalities that bind, as equations g = 0 in the point, for the standard errors.

    Attributes
    ----------
    gradients : (equations, 1 + k)
    hessian : from multipliers to the Hessian of multipliers @ g
    influence : from some of the rows, and the multipliers
    of_applicants : whether its means are also over the rows that have no outcome
    by_unbounded : if g depends on the fit without bounds too, its gradients (equations, 1 + k) in that fit's point
    """

    gradients: Array
    hessian: Callable[[Array], Array]
    influence: Callable[[Rows, Array], Influence]
    of_applicants: bool = False
    by_unbounded: Array | None = None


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
        self.bound = bound
        self.comparisons = comparisons
        self.notes = notes or []

    def __len__(self) -> int:
        return len(self.comparisons)

    @property
    def tabulated(self) -> bool:
        """Whether paths and cross-validations show its values."""
        return self.held_out

    def covered(self, rows: Rows) -> Rows:
        """Those of the applicants that the bound is on."""
        return rows if self.bound.compares else rows.with_outcome

    def summarise(self, rows: Rows) -> Any:
        """All that the other methods need of these rows. A bound that streams gives something that adds."""
        return rows

    def summarise_moments(self, moments: Any) -> Any:
        """The same from the design's moments, as `cod.DesignMoments` has them. None if the rows must be read."""
        return None

    @abstractmethod
    def values(self, summary: Any, point: Array, decision: Decision | None) -> Array:
        """The measure for each comparison. The `decision` has its cutoff."""

    def equations(self, summary: Any, point: Array, limits: Array, binding: Array) -> Equations | None:
        """Those of the inequalities that are `binding`. None if only resampling can give the standard errors."""
        return None

    def within(self, values: Array, limits: Array) -> bool:
        return bool((values >= limits if self.bound.lower else values <= limits).all())

    def worst(self, values: Array) -> float:
        """It passes over any that are NaN."""
        worse = np.fmin if self.bound.lower else np.fmax
        return float(worse.reduce(values))

    def tightest(self, limits: Array) -> float:
        return float(limits.max() if self.bound.lower else limits.min())

    def table_rows(self, values: Array) -> list[TableRow]:
        return [
            TableRow(comparison, float(values[position]), np.array([position]))
            for position, comparison in enumerate(self.comparisons)
        ]


class Exact(Inequalities):
    """Linear or quadratic in the coefficients, so that a solver can meet them exactly."""

    @abstractmethod
    def restrictions(self, summary: Any, limits: Array) -> list[Restriction]:
        """On w, with a row for each comparison."""


# From a point to how far inside each inequality it is, and the Jacobian of that.
Slack = Callable[[Array], tuple[Array, Array]]


class Smooth(Inequalities):
    """Any other function of the rows' scores, or a `counted` one that has a smooth likeness.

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


@dataclass(frozen=True, eq=False)
class Summaries:
    """One for each of some bounds. They add up over blocks of rows, if the bounds stream."""

    items: list[Any]

    @classmethod
    def of(cls, parts: Sequence[Inequalities], rows: Rows) -> Summaries:
        by_part = {part: part.summarise(part.covered(rows)) for part in dict.fromkeys(parts)}
        return cls([by_part[part] for part in parts])

    def __add__(self, other: Summaries) -> Summaries:
        return Summaries([mine + theirs for mine, theirs in zip(self.items, other.items, strict=True)])


@dataclass(frozen=True, eq=False)
class System:
    """Several bounds' inequalities, its `parts`, with what each needs to know of one set of rows.

    Limits and values come as a list, with an array for each part. `rows` are those that set a decision's cutoff:
    all of them if they are held in memory, or else a sample.
    """

    parts: Sequence[Inequalities]
    summaries: Sequence[Any]
    rows: Rows | None

    @classmethod
    def of(cls, parts: Sequence[Inequalities], rows: Rows) -> System:
        return cls(parts, Summaries.of(parts, rows).items, rows)

    @property
    def exact(self) -> dict[int, Exact]:
        """By their positions."""
        return {position: part for position, part in enumerate(self.parts) if isinstance(part, Exact)}

    @property
    def smooth(self) -> dict[int, Smooth]:
        """By their positions."""
        return {position: part for position, part in enumerate(self.parts) if isinstance(part, Smooth)}

    def decided(self, point: Array, decision: Decision | None) -> Decision | None:
        """The decision with its cutoff for this model."""
        return decision if decision is None or self.rows is None else decision.fixed(self.rows, point)

    def values(self, point: Array, decision: Decision | None) -> list[Array]:
        return [part.values(summary, point, decision) for part, summary in zip(self.parts, self.summaries, strict=True)]

    def restrictions(self, limits: Sequence[Array]) -> list[Restriction]:
        """Those of the exact parts."""
        restrictions = []
        for position, part in self.exact.items():
            restrictions += part.restrictions(self.summaries[position], limits[position])
        return restrictions

    def by_part(self, values: Array, positions: Sequence[int]) -> list[Array]:
        """Values for the inequalities of the parts at these positions, in turn, as a list. Other parts get zeros."""
        arrays = [np.zeros(len(part)) for part in self.parts]
        start = 0
        for position in positions:
            stop = start + len(self.parts[position])
            arrays[position] = values[start:stop]
            start = stop
        return arrays


@dataclass(frozen=True, eq=False, kw_only=True)
class Standing:
    """How one model stands to a system's bounds. Each list has an array for each part, by inequality.

    Attributes
    ----------
    limits, training_limits : those that were asked for, and those that the training rows were held to
    values : on the training rows
    prices : how fast the mean deviance would fall as each limit was loosened. NaN binds, by an amount not known
    expected : for a bound on decisions, (3, inequalities): the values to expect on new rows, and their intervals' ends
    """

    limits: Sequence[Array]
    training_limits: Sequence[Array]
    values: Sequence[Array]
    prices: Sequence[Array]
    expected: Sequence[Array | None]

    def statuses(self, parts: Sequence[Inequalities], unbounded: Sequence[Array] | None) -> tuple[BoundStatus, ...]:
        """For the fit's record. `unbounded` are the values without any bound, if those are known."""
        statuses = []
        for position, part in enumerate(parts):
            if not part.bound.listed:
                continue
            rows = part.table_rows(self.values[position])
            without = (
                [None] * len(rows) if unbounded is None else [row.value for row in part.table_rows(unbounded[position])]
            )
            for row, value_without in zip(rows, without, strict=True):
                prices = self.prices[position][row.positions]
                status = BoundStatus(
                    measure=part.bound.measure,
                    position=position,
                    attribute=row.comparison.attribute,
                    group=row.comparison.group,
                    reference=row.comparison.reference,
                    limit=float(self.limits[position][0]),
                    training_limit=part.tightest(self.training_limits[position][row.positions]),
                    value=row.value,
                    unbounded=value_without,
                    expected=self._expected(position, row),
                    binding=not (prices <= 0).all(),
                    multiplier=float(prices.sum()),
                )
                statuses.append(status)
        return tuple(statuses)

    def _expected(self, position: int, row: TableRow) -> tuple[float, float, float] | None:
        forecast = self.expected[position]
        if forecast is None or row.comparison.group == row.comparison.reference:
            return None
        worst = row.positions[np.argmax(self.values[position][row.positions] == row.value)]
        expected, low, high = forecast[:, worst].tolist()
        return expected, low, high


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
        return self.measure.limited_by_eps and self.attribute is None
