"""What a fit is made of: a predictor, and the facts of how it was fitted."""

from dataclasses import dataclass

import pandas as pd

from fairstats.constraints.base import Bound
from fairstats.core.arrays import Array
from fairstats.core.kernels import Kernel
from fairstats.core.solve import Certificate
from fairstats.data.roles import Roles, RowCounts
from fairstats.families.base import Family
from fairstats.inference.covariance import Inference
from fairstats.predictors.base import Predictor
from fairstats.predictors.linear import LinearPredictor


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    """`notes` are the warnings that it gave."""

    predictor: Predictor
    roles: Roles
    counts: RowCounts
    kernel: Kernel | None
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionFit(Fit):
    """A fitted regression.

    Attributes
    ----------
    decorrelated : coefficients on S and U, for every column of [S, X]
    deviance : the mean; for least squares, the mean squared error
    rank : the number of coefficients, the intercept among them
    steps : how many an iterative fit took; 0 for a direct one
    """

    family: Family
    bounds: tuple[Bound, ...]
    ridge: float
    confidence: float | None
    seed: int
    certificate: Certificate
    marginal_cod: float
    cod_with_offset: float | None
    correlations: Array
    decorrelated: Array
    deviance: float
    rank: int
    steps: int


@dataclass(frozen=True, eq=False)
class Baseline:
    """An unconstrained fit to compare with, its mean deviance, and its value of the first bound."""

    predictor: Predictor
    deviance: float
    cod: float

    @property
    def name(self) -> str:
        return "plain fit without them" if self.predictor.blind else "plain fit with the attributes"


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedRegressionDetails:
    """What `RegressionDetails` worked out before it was saved. A file of format 1 has no `digest`."""

    inference: Inference
    baselines: tuple[Baseline, ...]
    null_deviance: float
    llf: float
    frontier: Array
    digest: str | None
    data: None = None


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
    data: None = None
