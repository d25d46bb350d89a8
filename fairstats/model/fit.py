"""What a fit is made of: a predictor, and the facts of how it was fitted."""

from dataclasses import dataclass, field
from typing import ClassVar

from fairstats.audit.tables import PLAIN, WITH_ATTRIBUTES
from fairstats.bounds.base import BoundStatus
from fairstats.bounds.decisions import Decision
from fairstats.core.arrays import Array
from fairstats.core.kernels import Kernel
from fairstats.data.columns import Label
from fairstats.data.roles import Roles, RowCounts
from fairstats.families.base import Family
from fairstats.formula.design import Design
from fairstats.predictors.base import Predictor
from fairstats.predictors.neutral import Mix


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    """What is recorded of every fitted model. `notes` are the warnings that it gave."""

    predictor: Predictor
    roles: Roles
    counts: RowCounts
    kernel: Kernel | None
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictionFit(Fit):
    """A fitted model of a response.

    Attributes
    ----------
    judged_on : the rows that its bounds and its deviance are of
    learner : what a report calls the method, as in "plain regression"
    keeps_gaps : whether it learns from rows that lack a predictor
    deviance : the mean; for least squares, the mean squared error
    references : the group of each attribute that the bounds compare others with
    unknown : if rows were kept without their attributes, how many lack each
    signs : of trees, those that were asked for. Of a regression, those that it kept by default. True is positive
    extent : the rows' mean number of trials, or mean exposure if rates were fitted
    """

    judged_on: ClassVar[str] = "on the training rows"
    learner: ClassVar[str] = "regression"
    keeps_gaps: ClassVar[bool] = False

    family: Family
    bounds: tuple[BoundStatus, ...]
    confidence: float | None
    seed: int
    deviance: float
    decision: Decision | None = None
    references: dict[str, Label] = field(default_factory=dict)
    unknown: dict[str, int] | None = None
    signs: dict[str, bool] = field(default_factory=dict)
    extent: float = 1.0

    @property
    def is_plain(self) -> bool:
        """Whether it is the formula as it was typed, as no bound changed it."""
        return self.predictor.blind and not any(bound.binding for bound in self.bounds)

    @property
    def binary(self) -> bool:
        return is_binary(self.predictor.design, self.family)

    def total(self, mean_deviance: float) -> float:
        """The sum over all rows, and over their trials or exposure."""
        return mean_deviance * self.counts.used * self.extent


def is_binary(design: Design, family: Family) -> bool:
    """Whether the response says if something happened."""
    return family.outcomes is not None or design.labels is not None


@dataclass(frozen=True, eq=False)
class Baseline:
    """An unconstrained fit to compare with, its mean deviance, and its value of the leading bound.

    `correlations` are its linear predictor's with the sensitive columns.
    If the fit selects a share of the rows, `cutoff` is where this one's linear predictor selects the same share.
    """

    predictor: Predictor
    deviance: float
    value: float
    cutoff: float | None = None
    auc: float | None = None
    correlations: Array | None = None

    @property
    def name(self) -> str:
        return PLAIN if self.predictor.blind else WITH_ATTRIBUTES


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedDetails:
    """What a model's details worked out before it was saved.

    A file of format 1 has no `digest`, `mix`, `auc` or `typical`. `disclosures` names what the model gives away about
    one person, and is None if that could not be checked.
    """

    baselines: tuple[Baseline, ...]
    null_deviance: float
    digest: str | None
    mix: Mix | None
    auc: float | None
    typical: dict[str, float] | None
    disclosures: tuple[str, ...] | None
    data: None = None

    def verify(self) -> None:
        """It has no rows that could have changed."""
