"""What may be amiss with a fit at one limit. Each kind holds its facts, and words them only when it is shown."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass

from fairstats.errors import Message, advice, listing


class Caution(ABC):
    @property
    def kind(self) -> Hashable:
        """A path warns of each kind once, with all of the limits that it applies to."""
        return type(self)

    @property
    @abstractmethod
    def text(self) -> str: ...


@dataclass(frozen=True)
class SolversDisagree(Caution):
    distance: float

    @property
    def text(self) -> str:
        return (
            f"cvxpy's answer lies {self.distance:.2g} from the polished solution. The fit is certified all the same, "
            "by its duality gap, but that rests on one method where it should on two."
        )


class NoiseAdded(Caution):
    @property
    def text(self) -> str:
        return advice(
            "The predictors say nothing about the response beyond the sensitive attributes, so the optimum adds noise "
            "from them to dilute the unfair part. Consider {}, or other predictors.",
            eps=0,
        )


class ConstantPrediction(Caution):
    @property
    def text(self) -> str:
        return (
            "No useful combination of the predictors meets the bound, so the prediction is constant. "
            "Raise eps or add predictors."
        )


@dataclass(frozen=True)
class Separated(Caution):
    columns: list[str]

    @property
    def text(self) -> str:
        return (
            f"The rows are separated by {listing(self.columns)}, and only the bound keeps the coefficients "
            "finite. A better fit may lie at infinity. Add a ridge, or merge the rare level."
        )


@dataclass(frozen=True)
class WildValue(Caution):
    """One row has this `share` of a column's variance."""

    column: str
    share: float

    @property
    def text(self) -> str:
        return (
            f"One row holds {self.share:.0%} of the variance of {self.column!r}, so it sways the CoD, and the fit may "
            "be poor. Check that row for a wild value, such as 9999999 for missing."
        )


@dataclass(frozen=True)
class Diluted(Caution):
    """This `share` of the linear predictor's variance no longer moves the predictions."""

    share: float

    @property
    def text(self) -> str:
        return (
            f"{self.share:.0%} of the linear predictor's variance comes from rows whose predictions are already "
            "extreme. That dilutes the CoD without making predictions fairer. Raise the ridge, merge rare levels or "
            "mend wild values, and check the audit."
        )


@dataclass(frozen=True)
class AboutFamily(Caution):
    """What a family says of its own parameters."""

    remark: str

    @property
    def text(self) -> str:
        return self.remark


@dataclass(frozen=True)
class UnfairOffset(Caution):
    cod: float

    @property
    def text(self) -> str:
        return f"The offset carries a disparity that the bound leaves out. With it, the CoD is {self.cod:.3f}."


@dataclass(frozen=True)
class TiedScores(Caution):
    selected: float
    select: float

    @property
    def text(self) -> str:
        return (
            f"So many rows have the same score that {self.selected:.1%} are selected, and not {self.select:.1%}. "
            "A predictor with more values would break the ties."
        )


@dataclass(frozen=True)
class ShareMoved(Caution):
    """At a threshold, the bounds changed how many are favoured."""

    selected: float
    without_bounds: float

    @property
    def text(self) -> str:
        return Message(
            f"The bounds are met in part by favouring {self.selected:.1%} of the rows at this threshold, where the "
            f"fit without them favours {self.without_bounds:.1%}. ",
            advice("To hold the share fixed, use {}.", select=round(self.without_bounds, 2)),
        )


@dataclass(frozen=True)
class Shortfall(Caution):
    """A bound could not be tightened enough to expect it to hold on new rows."""

    title: str
    limit: float
    expected: float

    @property
    def kind(self) -> Hashable:
        return Shortfall, self.title

    @property
    def text(self) -> str:
        return (
            f"The {self.title.lower()} meets its limit of {self.limit:g} on these rows, but expect about "
            f"{self.expected:.2f} on new ones: no model was found that allows for more. Get more rows, or add "
            "predictors."
        )
