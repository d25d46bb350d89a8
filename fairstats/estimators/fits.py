"""What a fit is made of: a predictor, and the facts of how it was fitted."""

from dataclasses import dataclass, field
from typing import ClassVar

import pandas as pd

from fairstats.audit.tables import PLAIN, WITH_ATTRIBUTES
from fairstats.constraints.base import Achieved
from fairstats.constraints.decisions import Decision
from fairstats.core.arrays import Array
from fairstats.core.kernels import Kernel
from fairstats.core.solve import Certificate
from fairstats.data.columns import Label
from fairstats.data.roles import Roles, RowCounts
from fairstats.families.base import Family
from fairstats.formula.design import Design
from fairstats.inference.covariance import Inference
from fairstats.predictors.base import Predictor
from fairstats.predictors.linear import LinearPredictor
from fairstats.predictors.neutral import Mix
from fairstats.solvers.quadratic import Estimate


@dataclass(frozen=True, eq=False, kw_only=True)
class BoundedEstimate(Estimate):
    """An estimate under several bounds. Each list has an array for each bound, with an entry for each inequality.

    Attributes
    ----------
    asked, held : the limits that were asked for, and those that the training rows were held to
    prices : how fast the mean deviance would fall as each limit was loosened
    expected : for bounds on decisions, (3, inequalities): the values to expect on new rows, and their intervals' ends
    multipliers : those of the smooth inequalities alone, in half the loss
    """

    asked: list[Array]
    held: list[Array]
    values: list[Array]
    prices: list[Array]
    multipliers: Array
    decision: Decision | None
    expected: list[Array | None] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    """`notes` are the warnings that it gave."""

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
    deviance : the mean; for least squares, the mean squared error
    references : the group of each attribute that the bounds compare others with
    unknown : if rows were kept without their attributes, how many lack each
    signs : of trees, those that were asked for. Of a regression, those that it kept by default. True is positive
    extent : the rows' mean number of trials, or mean exposure if rates were fitted
    """

    judged_on: ClassVar[str] = "on the training rows"

    family: Family
    bounds: tuple[Achieved, ...]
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


def is_binary(design: Design, family: Family) -> bool:
    """Whether the response says if something happened."""
    return family.outcomes is not None or design.labels is not None


@dataclass(frozen=True, eq=False, kw_only=True)
class BoostedFit(PredictionFit):
    """Fitted trees.

    Attributes
    ----------
    rounds, plain_rounds : how many it keeps, and how many the model without bounds does
    history : the mean deviance after each round, before calibration
    settings : LightGBM's, under its own names
    """

    judged_on: ClassVar[str] = "out of fold"

    rounds: int
    plain_rounds: int
    history: Array
    settings: dict[str, float | bool | str]


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionFit(PredictionFit):
    """A fitted regression.

    Attributes
    ----------
    cod : the criterion's value on all attributes together, whether or not that is bounded
    decorrelated : coefficients on S and U, for every column of [S, X]
    rank : the number of coefficients, the intercept among them
    steps : how many an iterative fit took; 0 for a direct one
    """

    ridge: float
    certificate: Certificate
    cod: float
    marginal_cod: float
    cod_with_offset: float | None
    correlations: Array
    decorrelated: Array
    rank: int
    steps: int

    @property
    def leading(self) -> Achieved:
        """The first bound's worst record."""
        first = [each for each in self.bounds if each.position == 0]
        return (min if first[0].measure.lower else max)(first, key=lambda each: each.value)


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


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedRegressionDetails(SavedDetails):
    inference: Inference
    llf: float
    dispersion: float
    frontier: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Projection:
    """One reduction of the columns. `variance` has divisor n; `penalty` is the paper's |Ys|²."""

    predictor: LinearPredictor
    loadings: Array
    variance: Array
    correlations: Array
    cod: float
    penalty: float


@dataclass(frozen=True, eq=False, kw_only=True)
class PCAFit(Fit):
    """A fitted reduction. Columns are multiplied by `scales` after centring. `minimax` is (loss, gap)."""

    projection: Projection
    method: str
    coding: str
    blind: bool
    scale: bool
    d: int
    beta: float
    eps: float | None
    scales: Array
    total_variance: float
    minimax: tuple[float, float] | None


@dataclass(frozen=True, eq=False)
class SavedPCADetails:
    """What `PCADetails` worked out before it was saved."""

    plain: Projection
    errors: pd.DataFrame
    frontier: Array
    scree: Array
    disclosures: tuple[str, ...] | None
    data: None = None
