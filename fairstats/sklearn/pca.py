"""`FairPCA`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn import base

from fairstats.core.arrays import Array
from fairstats.core.kernels import Kernel
from fairstats.pca.fair_pca import fair_pca
from fairstats.pca.hiding.bound import Recovery
from fairstats.sklearn.base import FairEstimator, call_without_variables, weights_of, without_nan


@dataclass(eq=False, repr=False)
class FairPCA(base.ClassNamePrefixFeaturesOutMixin, base.TransformerMixin, FairEstimator):
    """`fair_pca` as a scikit-learn transformer.

    Parameters
    ----------
    sensitive : str, int or list of them
        Names or positions of columns of X, or a formula's right side.
    d, formula, bounds, legitimate, beta, eps, coding, scale, blind, kernel, method, missing, seed
        As in `fair_pca`, but missing values are an error by default.

    Attributes
    ----------
    result_ : PCAResults
    components_ : array of shape (components, reduced columns)
    explained_variance_ratio_ : array of shape (components,)
    cod_ : float

    Examples
    --------
    >>> import fairstats as fs
    >>> from fairstats.sklearn import FairPCA
    >>> FairPCA(sensitive="gender", d=3).fit_transform(fs.datasets.load("personality").dropna()).shape
    (2236, 3)
    """

    sensitive: Any = None
    _: KW_ONLY
    d: int = 1
    formula: Any = None
    bounds: Recovery | None = None
    legitimate: Any = None
    beta: float | None = None
    eps: float | None = None
    coding: str = "whitened"
    scale: bool = False
    blind: bool | None = None
    kernel: Kernel | str | None = None
    method: str = "decorrelate"
    missing: str = "raise"
    seed: int = 0

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, counts: Any = None) -> Self:
        """Fit to X of shape (n, columns)."""
        with self._fitting():
            self.result_ = call_without_variables(
                fair_pca,
                self._training_frame(X),
                weights=weights_of(sample_weight),
                counts=None if counts is None else np.asarray(counts),
                progress=False,
                **self._arguments(),
            )
        self.components_ = self.result_.loadings.to_numpy().T
        self.explained_variance_ratio_ = self.result_.explained_variance_ratio.to_numpy()
        self.cod_ = self.result_.cod
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: Any) -> Array:
        """Scores of shape (n, components)."""
        frame = self._new_frame(X)
        return without_nan(self.result_.transform(frame))
