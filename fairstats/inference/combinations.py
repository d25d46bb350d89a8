"""Errors of combinations of coefficients, such as predictions, when some coefficients rest on few rows or clusters.

If a factor's reference level is rare, the intercept and all of the factor's coefficients rest on its rows. Yet those
rows cancel from a prediction for any other level. So a combination is also judged in other coefficients: those that the
fit would have if each factor's largest level were its reference.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairstats.core.arrays import Array, ratio

# There is no test if more than this share of a variance comes from units that are fitted all but exactly.
MOST_UNSEEN = 0.1


@dataclass(frozen=True, eq=False)
class Relevelled:
    """The coefficients with each factor's largest level as its reference.

    Attributes
    ----------
    to_params : gives the fit's own coefficients from these
    covariance, df : NaN for a coefficient that cannot be tested
    rough_errors : what the design alone says of each standard error, which errs on the large side
    """

    to_params: Array
    covariance: Array
    df: Array
    rough_errors: Array

    def contrasts(self, gradients: Array) -> Array:
        """Gradients in the fit's own coefficients, as gradients in these. What cancels is exactly 0."""
        contrasts = gradients @ self.to_params
        return np.where(np.abs(contrasts) <= 1e-12 * (np.abs(gradients) @ np.abs(self.to_params)), 0.0, contrasts)

    def errors(self, gradients: Array) -> tuple[Array, Array]:
        """Each combination's variance and degrees of freedom. Both are NaN if too much of it cannot be tested.

        As in Welch's rule, a coefficient's degrees of freedom count over the square of its share of the variance. That
        share is taken at its most: as if it moved in step with all of the coefficients that have fewer.
        """
        contrasts = self.contrasts(gradients)
        variance = np.einsum("ij,ij->i", contrasts @ np.nan_to_num(self.covariance), contrasts)
        own_df = np.nan_to_num(self.df, nan=0.0, posinf=np.inf)
        few = np.argsort(own_df)[: np.isfinite(own_df).sum()]
        spreads = np.cumsum(np.abs(contrasts[:, few]) * self.rough_errors[few], axis=1)
        shares = np.minimum(ratio(spreads**2, np.maximum(variance, 0)[:, None], 1.0), 1.0) * (spreads > 0)

        is_tested = own_df[few] > 0
        df = ratio(own_df[few][is_tested], shares[:, is_tested] ** 2, np.inf).min(axis=1, initial=np.inf)
        is_unknown = (shares[:, ~is_tested] > MOST_UNSEEN).any(axis=1)
        return np.where(is_unknown, np.nan, variance), np.where(is_unknown, np.nan, df)
