"""The record of a fitted reduction."""

from dataclasses import dataclass

import pandas as pd

from fairstats.core.arrays import Array
from fairstats.model.fit import Fit
from fairstats.predictors.linear import LinearPredictor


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
