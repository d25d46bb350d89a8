"""The record of a fitted reduction."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.model.fit import Fit
from fairstats.pca.hiding.bound import RecoveryRecord
from fairstats.predictors.linear import LinearPredictor


@dataclass(frozen=True, eq=False, kw_only=True)
class Projection:
    """One reduction of the columns.

    Attributes
    ----------
    loadings : (columns, components). After a transport, the slopes of the columns on the scores
    variance : of each score, with divisor n. After a transport, the columns' variance that each score explains
    correlations : (sensitive columns, components)
    penalty : Kose and Shen's |Ys|², the sum of the squared cross-products of the scores with the sensitive columns
    """

    predictor: LinearPredictor
    loadings: Array
    variance: Array
    correlations: Array
    cod: float
    penalty: float

    @property
    def component_names(self) -> list[str]:
        return [f"PC{position + 1}" for position in range(len(self.variance))]

    def largest_loadings(self, n_columns: int, n_components: int) -> pd.DataFrame:
        """The columns that weigh most in the first components, each under the component in which it does."""
        loadings = self.loadings[:, :n_components]
        sizes = np.abs(loadings)
        heaviest_first = np.argsort(-sizes.max(axis=1), kind="stable")[:n_columns]
        rows = heaviest_first[np.argsort(sizes[heaviest_first].argmax(axis=1), kind="stable")]
        names = self.predictor.design.predictors.names
        return pd.DataFrame(loadings[rows], [names[row] for row in rows], self.component_names[:n_components])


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
    recovery: RecoveryRecord | None

    def share_kept(self, projection: Projection) -> float:
        """The share of the columns' total variance that a projection of them keeps."""
        return float(projection.variance.sum() / self.total_variance)


@dataclass(frozen=True, eq=False)
class SavedPCADetails:
    """What `PCADetails` worked out before it was saved."""

    plain: Projection
    errors: pd.DataFrame
    frontier: Array
    scree: Array
    disclosures: tuple[str, ...] | None
    data: None = None
