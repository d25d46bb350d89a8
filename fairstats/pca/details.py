"""What is worked out about a reduction when it is first asked for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy

from fairstats.audit.options import AuditOptions
from fairstats.core.arrays import Array
from fairstats.formula.model_data import TrainingData
from fairstats.model.auditing.rows import AuditData
from fairstats.model.disclosure import lone_labels
from fairstats.pca.auditing.reconstruction import reconstruction_errors
from fairstats.pca.fit import PCAFit, Projection, SavedPCADetails
from fairstats.pca.model import PCAEstimator

# The weights on the attributes at which the trade-off is drawn. Kose and Shen's beta is a weight over n.
FRONTIER_WEIGHTS = (0.0, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 10.0, 30.0, 1000.0)


@dataclass(frozen=True, eq=False)
class PCADetails:
    """What costs another eigenproblem or pass over the rows, and so is worked out only when asked for."""

    estimator: PCAEstimator
    fit: PCAFit

    @property
    def data(self) -> TrainingData:
        return self.estimator.data

    @cached_property
    def plain(self) -> Projection:
        """Plain PCA, with `d` components."""
        return self.estimator.projection(self.estimator.covariances.decorrelated(self.fit.d, beta=0.0, raw=False))

    @cached_property
    def scree(self) -> Array:
        """(components, 2): the share of the variance in each, here and in plain PCA, to some past the last kept."""
        kept = self.fit.projection.variance
        plain_shares = self.estimator.spectrum
        n_wanted = max(2 * len(kept), len(kept) + 10)
        n_shown = max(min(n_wanted, len(plain_shares)), len(kept))
        variances = np.r_[kept, self._remaining_variances()][:n_shown]
        shares = np.maximum(variances, 0) / self.fit.total_variance
        return np.c_[shares, np.pad(plain_shares, (0, n_shown))[:n_shown]]

    def _remaining_variances(self) -> Array:
        """Along the leading directions of what the kept components leave, without what the attributes explain."""
        fit = self.fit
        covariances = self.estimator.covariances
        loadings = fit.projection.loadings
        if self.estimator.span is not None:
            loadings = self.estimator.span.T @ loadings
        basis, _ = np.linalg.qr(loadings)

        remaining = covariances.columns
        if fit.method != "minimax" and fit.beta != 0:
            leak = covariances.leak
            remaining = remaining - leak.T @ leak
            if fit.blind:  # no later component would lie where the groups' means differ
                basis = scipy.linalg.orth(np.hstack([basis, leak.T / (np.abs(leak).max() or 1.0)]))
        remaining = remaining - (remaining @ basis) @ basis.T
        remaining = remaining - basis @ (basis.T @ remaining)
        return np.linalg.eigvalsh(remaining)[::-1]

    @cached_property
    def disclosures(self) -> tuple[str, ...]:
        self.data.source.verify()
        return tuple(lone_labels(self.data))

    @cached_property
    def errors(self) -> pd.DataFrame:
        """Each group's reconstruction error, on the training rows."""
        audited = AuditData.of(self.data.design, self.data.roles, self.data, None)
        return reconstruction_errors(self.fit, self.plain, audited, AuditOptions(intersections=False))

    @cached_property
    def frontier(self) -> Array:
        """(points, 2): the CoD and the share of variance kept along the trade-off."""
        fit = self.fit
        covariances = self.estimator.covariances
        points = []
        for weight in FRONTIER_WEIGHTS:
            if fit.blind:
                components = covariances.blind(fit.d, weight)
            else:
                components = covariances.decorrelated(fit.d, weight / covariances.count, raw=fit.coding == "raw")
            points.append((components.cod, components.variance.sum() / fit.total_variance))
        return np.array(points)


AnyPCADetails = PCADetails | SavedPCADetails
