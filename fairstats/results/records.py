"""What a fit is made of. These classes' fields are the saved format: see storage.py before changing one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import pandas as pd

from fairstats.audit.tables import labelled_index
from fairstats.core.arrays import Array
from fairstats.core.kernels import Kernel
from fairstats.core.solve import Certificate
from fairstats.design.columns import Label
from fairstats.design.maps import LinearMap
from fairstats.design.rows import Census, Roles, Rows


@dataclass(frozen=True)
class Settings:
    """A regression's arguments, other than eps. `family` is None for least squares."""

    family: str | None
    ridge: float
    method: str
    criterion: str
    blind: bool
    confidence: float | None
    kernel: Kernel | None
    seed: int

    @property
    def odds(self) -> bool:
        return self.criterion == "equalized_odds"


@dataclass(frozen=True, eq=False)
class Regression:
    """A fitted regression.

    Attributes
    ----------
    bound : what the training CoD was held to; below `eps` when there is a confidence
    decorrelated : coefficients on S and U, for every column of [S, X]
    aliased : positions in [S, X]
    deviance : the mean; for least squares, the mean squared error
    spread : the standard deviation of the linear predictor, without any offset
    rank : the number of coefficients, the intercept among them
    """

    settings: Settings
    census: Census
    roles: Roles
    map: LinearMap
    eps: float
    bound: float
    certificate: Certificate
    cod: float
    marginal_cod: float
    correlations: Array
    decorrelated: Array
    aliased: Array
    deviance: float
    spread: float
    rank: int
    steps: int
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Inference:
    """The covariance of the intercept and the map's coefficients, or the reason that there is none."""

    covariance: Array | None
    clusters: int | None = None
    reason: str | None = None


@dataclass(frozen=True, eq=False)
class Baseline:
    """An unconstrained fit to compare with. `deviance` is a mean."""

    name: str
    map: LinearMap
    deviance: float
    cod: float


class RegressionDetails(Protocol):
    """What costs another pass over the rows, and so is worked out only when asked for."""

    @property
    def rows(self) -> Rows | None: ...
    @property
    def inference(self) -> Inference: ...
    @property
    def baselines(self) -> tuple[Baseline, ...]: ...
    @property
    def null_deviance(self) -> float: ...
    @property
    def llf(self) -> float: ...
    @property
    def frontier(self) -> Array:
        """(points, 2): the CoD and mean deviance along the trade-off."""


@dataclass(frozen=True, eq=False)
class SavedRegressionDetails:
    inference: Inference
    baselines: tuple[Baseline, ...]
    null_deviance: float
    llf: float
    frontier: Array
    rows: None = None


@dataclass(frozen=True, eq=False)
class Projection:
    """One reduction of the columns. `variance` has divisor n; `penalty` is the paper's |Ys|²."""

    map: LinearMap
    loadings: Array
    variance: Array
    correlations: Array
    cod: float
    penalty: float


@dataclass(frozen=True, eq=False)
class Reduction:
    """A fitted reduction. Columns are multiplied by `scales` after centring. `minimax` is (loss, gap)."""

    method: str
    coding: str
    blind: bool
    scale: bool
    kernel: Kernel | None
    d: int
    beta: float
    eps: float | None
    census: Census
    roles: Roles
    projection: Projection
    scales: Array
    total_variance: float
    minimax: tuple[float, float] | None
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class GroupErrors:
    """For each (attribute, group): its count, and its mean squared error here and under plain PCA."""

    keys: tuple[tuple[str, Label], ...]
    values: Array

    def frame(self) -> pd.DataFrame:
        table = pd.DataFrame(self.values, labelled_index(list(self.keys)), ["n", "error", "plain_error"])
        return table.astype({"n": int})


class ReductionDetails(Protocol):
    @property
    def rows(self) -> Rows | None: ...
    @property
    def plain(self) -> Projection: ...
    @property
    def errors(self) -> GroupErrors: ...
    @property
    def frontier(self) -> Array:
        """(points, 2): the CoD and the share of variance kept along the trade-off."""


@dataclass(frozen=True, eq=False)
class SavedReductionDetails:
    plain: Projection
    errors: GroupErrors
    frontier: Array
    rows: None = None
