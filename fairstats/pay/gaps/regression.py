"""Least squares of pay on controls and groups, with each row's part in every estimate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fairstats.core.arrays import ROUNDING_SHARE, Array, independent, invert_triangle, triangle
from fairstats.core.effects import Effects, indicators
from fairstats.data.clusters import Nesting
from fairstats.data.columns import Column
from fairstats.inference.degrees_of_freedom import HeavyClusters, VarianceSums
from fairstats.inference.sandwich import (
    FULL_LEVERAGE,
    LEVERAGE_POWERS,
    Meat,
    inflation,
    most_df,
    small_sample_factor,
    sum_by_unit,
    with_crossing,
)
from fairstats.pay.payroll import Controls


@dataclass(frozen=True, eq=False)
class PayFit:
    """The estimates for one response. `coefficients` are 0 where a column is aliased; `effects` are the levels'."""

    coefficients: Array
    effects: Array
    residuals: Array


class PayRegression:
    """A weighted least squares problem, factorised once so that it can be solved for any response.

    The design Z is the controls' columns and then `groups`, centred, beside the absorbed factors' indicators D. Without
    such factors, D is a column of ones. By the Frisch-Waugh-Lovell theorem, Z's coefficients are those of a regression
    on what D leaves of it. A row of weight 0 takes no part in the fit, but has a residual.

    Attributes
    ----------
    count : the number of rows that have weight. The `weights` W add up to it
    level_codes, level_counts : for each factor of D, each row's level, and the number of levels
    z_on_levels : the coefficients of Z on D
    within : Z less its fit to D
    inverse_root : (k, kept), whose product with its transpose inverts within' W within. Aliased columns have zeros
    aliased : the columns that D and the other columns determine
    identified : for each column, whether the data settles its coefficient
    """

    def __init__(self, controls: Controls, groups: Array, weights: Array, cov_type: str) -> None:
        self.controls = controls
        self.cov_type = cov_type
        self.count = int(np.count_nonzero(weights))
        self.weights = weights * self.count / weights.sum()

        self.level_codes = list(controls.absorbed.values()) or [np.zeros(len(weights), dtype=int)]
        self.level_counts = [int(codes.max()) + 1 for codes in self.level_codes]
        self.d = indicators(self.level_codes, self.level_counts)
        self._weighted_d = indicators(self.level_codes, self.level_counts, self.weights)
        self.effects = Effects(self._weighted_d.T @ self.d, self.level_counts)

        self.z = np.hstack([controls.columns, groups], dtype=float)
        mean = self.weights @ self.z / self.count
        self.z -= mean
        sd = np.sqrt(self.weights @ self.z**2 / self.count)
        self.z_on_levels = self.effects.solve(self._weighted_d.T @ self.z)
        self.within = self.z - self.d @ self.z_on_levels

        root = triangle(self.within * np.sqrt(self.weights / self.count)[:, None])
        rounding = np.pad(controls.rounding, ((0, 0), (0, groups.shape[1])))
        # What the factors leave of a column counts as nothing below 1e-8 of the column's own standard deviation.
        kept = independent(root, np.maximum(np.abs(mean), 1e5 * sd), rounding)
        self.inverse_root = np.zeros((len(root), len(kept)))
        self.inverse_root[kept] = invert_triangle(triangle(root[:, kept])) / np.sqrt(self.count)
        self.rank = self.effects.rank + len(kept)
        self.aliased = np.setdiff1d(np.arange(len(root)), kept)
        self.identified = self._identified_columns(root, sd, rounding)

    def _identified_columns(self, root: Array, sd: Array, rounding: Array) -> Array:
        """A coefficient is identified if its column is not aliased, and plays no part in making up one that is."""
        aliased_on_kept = self.count * self.inverse_root @ ((root @ self.inverse_root).T @ root[:, self.aliased])
        contributions = np.abs(aliased_on_kept) * sd[:, None]
        # Errors in the data move a coefficient by no more than their size over what the other columns leave of it.
        errors = np.linalg.norm(rounding[:, self.aliased] - rounding @ aliased_on_kept, axis=0) / ROUNDING_SHARE
        from_rounding = np.outer(np.sqrt(self.count) * np.linalg.norm(self.inverse_root, axis=1) * sd, errors)
        is_negligible = contributions <= 1e-6 * sd[self.aliased] + 1e-12 * sd[:, None] + from_rounding
        identified = np.asarray(is_negligible.all(axis=1))
        identified[self.aliased] = False
        return identified

    @property
    def has_confounded_levels(self) -> bool:
        """Whether D's rank is short by more than the one constant that all of its factors share."""
        full_rank = sum(self.level_counts) - len(self.level_counts) + 1
        return self.effects.rank < full_rank

    def restricted_to(self, rows: Array, group_columns: Array) -> PayRegression:
        """Fitted only to the rows in a mask, and with only these of the groups' columns."""
        return PayRegression(self.controls, self.z[:, group_columns], self.weights * rows, self.cov_type)

    def solve(self, y: Array) -> PayFit:
        y_on_levels = self.effects.solve(self._weighted_d.T @ y[:, None])[:, 0]
        y_within = y - self.d @ y_on_levels
        coefficients = self.inverse_root @ ((self.weights * y_within) @ self.within @ self.inverse_root)
        return PayFit(
            coefficients=coefficients,
            effects=y_on_levels - self.z_on_levels @ coefficients,
            residuals=y_within - self.within @ coefficients,
        )

    def row_weights(self, column_contrast: Array, level_contrast: Array | None = None) -> Array:
        """The a for which a'y is the estimate of column_contrast' coefficients + level_contrast' effects."""
        if level_contrast is None:
            direction = self.inverse_root @ (column_contrast @ self.inverse_root)
            return np.asarray(self.weights * (self.within @ direction))
        through_levels = self.weights * (self.d @ self.effects.solve(level_contrast[:, None])[:, 0])
        through_columns = self.row_weights(column_contrast - level_contrast @ self.z_on_levels)
        return np.asarray(through_levels + through_columns)

    def coefficient_row_weights(self, column: int) -> Array:
        """The a for which a'y is one column's coefficient."""
        contrast = np.zeros(len(self.inverse_root))
        contrast[column] = 1.0
        return self.row_weights(contrast)

    @cached_property
    def _level_leverage(self) -> Array:
        return self.effects.leverage(self.level_codes)

    def prediction_variance(self, shift: Array | float = 0.0) -> Array:
        """Of each row's fitted value if its columns were less `shift`, in units of the errors' variance."""
        from_columns = (((self.within - shift) @ self.inverse_root) ** 2).sum(axis=1)
        return np.asarray(self._level_leverage + from_columns)

    @cached_property
    def leverage(self) -> Array:
        """The diagonal of the hat matrix."""
        return np.minimum(self.weights * self.prediction_variance(), 1.0)

    @cached_property
    def _cluster_ways(self) -> list[Array]:
        return with_crossing(self.controls.clusters)

    @cached_property
    def _cluster_count(self) -> int | None:
        """In the way of clustering that has fewest, if there is any."""
        return min((int(codes.max()) + 1 for codes in self._cluster_ways), default=None)

    @cached_property
    def _small_sample_factor(self) -> float:
        """What variances are multiplied by. NaN if nothing is left to estimate them from."""
        if self.count <= self.rank or self._cluster_count == 1:
            return np.nan
        if self.cov_type != "HC1":
            return 1.0
        clusters = [Column("number", codes, True) for codes in self.controls.clusters]
        nesting = Nesting.of(self.level_codes, self.level_counts, clusters)
        is_exact = self.leverage > FULL_LEVERAGE
        exact = int(is_exact.sum())
        spent = self.d.T @ ~is_exact == 0
        nested = nesting.effects_within(self.effects.levels, self.effects.rank - min(exact, spent.sum()), spent)
        return float(small_sample_factor(self.count, self.rank, self._cluster_count, nested, exact))

    def adjusted_residuals(self, fit: PayFit) -> Array:
        """The residuals, enlarged as `cov_type` says to stand for the errors."""
        for_leverage = inflation(self.leverage, self.cov_type) if self.cov_type in LEVERAGE_POWERS else 1.0
        return np.asarray(fit.residuals * np.sqrt(for_leverage * self._small_sample_factor))

    def standard_error(self, influence: Array) -> float:
        """Of an estimate whose error is the sum of these terms, which are made from the `adjusted_residuals`."""
        meat = Meat.of(influence[:, None], ways=self._cluster_ways)
        return float(meat.standard_errors(factor=1.0)[0])

    def df(self, row_weights: Array) -> float:
        """Satterthwaite's degrees of freedom for the standard error of the estimate that has these row weights.

        With two ways of clustering they are the fewer. NaN if too much rests on rows that are fitted all but exactly.
        """
        if np.isnan(self._small_sample_factor):
            return np.nan
        variance_by_row = row_weights[:, None] ** 2
        if self.controls.clusters:
            sums_by_way = [
                VarianceSums.of_clusters(
                    sum_by_unit(variance_by_row, codes),
                    partial(self._cluster_leverages, row_weights, codes),
                    self.cov_type,
                )
                for codes in self.controls.clusters
            ]
        else:
            sums_by_way = [VarianceSums.of(variance_by_row, self.leverage[:, None], self.cov_type)]
        satterthwaite = [sums.df(self._small_sample_factor)[0] for sums in sums_by_way]
        return float(np.min([most_df(self.count, self.rank, self._cluster_count), *satterthwaite]))

    def _cluster_leverages(self, row_weights: Array, codes: Array, heavy: HeavyClusters) -> dict[int, Array]:
        """c'Hc / c'c, where c is the row weights inside one cluster.

        The hat matrix H is the sum of the projections on the levels and on the columns within them.
        """
        leverages = {}
        for cluster in heavy:
            rows = np.flatnonzero((codes == cluster) & (self.weights > 0))
            c = row_weights[rows]
            sums_by_level = self.d.T @ np.bincount(rows, c, len(codes))
            on_levels = sums_by_level @ self.effects.solve(sums_by_level[:, None])
            on_columns = np.sum((c @ self.within[rows] @ self.inverse_root) ** 2)
            leverages[cluster] = (on_levels + on_columns) / np.sum(c**2 / self.weights[rows])
        return leverages
