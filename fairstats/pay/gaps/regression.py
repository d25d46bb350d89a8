"""Least squares of pay on controls and groups, with each row's part in every estimate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fairstats.core.arrays import Array, independent, invert_triangle, triangle
from fairstats.core.effects import Effects, indicators
from fairstats.data.clusters import Nesting
from fairstats.data.columns import Column
from fairstats.inference.degrees_of_freedom import HeavyClusters, VarianceSums
from fairstats.inference.sandwich import (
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
    """`coefficients` are 0 where a column is aliased."""

    coefficients: Array
    effects: Array
    residuals: Array


class Regression:
    """The design Z is the controls' columns and then `groups`, beside the absorbed factors' indicators D.

    Without such factors, D is a column of ones. A row of weight 0 takes no part in the fit, but has a residual.

    Attributes
    ----------
    within : Z less its fit to D, which is D times `on_levels`
    inverse : (k, kept), such that inverse @ inverse.T is the inverse of within' W within. Aliased columns have zeros
    determined : for each column, whether the data settles its coefficient
    """

    def __init__(self, controls: Controls, groups: Array, weights: Array, cov_type: str) -> None:
        self.controls, self.cov_type, self.count = controls, cov_type, int(np.count_nonzero(weights))
        self.weights = weights = weights * self.count / weights.sum()
        self.codes = list(controls.absorbed.values()) or [np.zeros(len(weights), dtype=int)]
        self.sizes = [int(codes.max()) + 1 for codes in self.codes]
        self.d, self._weighted = indicators(self.codes, self.sizes), indicators(self.codes, self.sizes, weights)
        self.effects = Effects(self._weighted.T @ self.d, self.sizes)
        self.z = np.hstack([controls.columns, groups], dtype=float)
        self.z -= (mean := weights @ self.z / self.count)
        self.on_levels = self.effects.solve(self._weighted.T @ self.z)
        self.within = self.z - self.d @ self.on_levels
        root = triangle(self.within * np.sqrt(weights / self.count)[:, None])
        # What the factors leave of a column counts as nothing below 1e-8 of the column's own standard deviation.
        sd = np.sqrt(weights @ self.z**2 / self.count)
        self.kept = independent(root, np.maximum(np.abs(mean), 1e5 * sd))
        self.inverse = np.zeros((len(root), len(self.kept)))
        self.inverse[self.kept] = invert_triangle(triangle(root[:, self.kept])) / np.sqrt(self.count)
        self.aliased = np.setdiff1d(np.arange(len(root)), self.kept)
        uses = self.count * self.inverse @ ((root @ self.inverse).T @ root[:, self.aliased])
        self.determined = (np.abs(uses) * sd[:, None] <= 1e-6 * sd[self.aliased] + 1e-12 * sd[:, None]).all(axis=1)
        self.determined[self.aliased] = False
        self.rank = self.effects.rank + len(self.kept)

    def solve(self, y: Array) -> PayFit:
        effects = self.effects.solve(self._weighted.T @ y[:, None])[:, 0]
        y = y - self.d @ effects
        coefficients = self.inverse @ ((self.weights * y) @ self.within @ self.inverse)
        return PayFit(coefficients, effects - self.on_levels @ coefficients, y - self.within @ coefficients)

    def row_weights(self, on_columns: Array, on_levels: Array | None = None) -> Array:
        """The a for which a'y is the estimate of on_columns' coefficients + on_levels' effects."""
        if on_levels is None:
            return np.asarray(self.weights * (self.within @ (self.inverse @ (on_columns @ self.inverse))))
        own = self.d @ self.effects.solve(on_levels[:, None])[:, 0]
        return np.asarray(self.weights * own + self.row_weights(on_columns - on_levels @ self.on_levels))

    def of_coefficient(self, column: int) -> Array:
        return self.row_weights(np.eye(1, len(self.inverse), column)[0])

    @cached_property
    def _level_leverage(self) -> Array:
        return self.effects.leverage(self.codes)

    def prediction_variance(self, shift: Array | float = 0.0) -> Array:
        """Of each row's fitted value if its columns were less `shift`, in units of the errors' variance."""
        return np.asarray(self._level_leverage + (((self.within - shift) @ self.inverse) ** 2).sum(axis=1))

    @cached_property
    def leverage(self) -> Array:
        return np.minimum(self.weights * self.prediction_variance(), 1.0)

    @cached_property
    def _ways(self) -> list[Array]:
        return with_crossing(self.controls.clusters)

    @cached_property
    def clusters(self) -> int | None:
        return min((int(codes.max()) + 1 for codes in self._ways), default=None)

    @cached_property
    def _factor(self) -> float:
        if self.count <= self.rank or self.clusters == 1:
            return np.nan
        nesting = Nesting.of(self.codes, self.sizes, [Column("number", each, True) for each in self.controls.clusters])
        nested = nesting.effects_within(self.effects.levels, self.effects.rank)
        return small_sample_factor(self.count, self.rank, self.clusters, nested) if self.cov_type == "HC1" else 1.0

    def errors(self, solution: PayFit) -> Array:
        """The residuals, enlarged as `cov_type` says to stand for the errors."""
        each = inflation(self.leverage, self.cov_type) if self.cov_type in LEVERAGE_POWERS else 1.0
        return np.asarray(solution.residuals * np.sqrt(each * self._factor))

    def standard_error(self, influence: Array) -> float:
        """Of an estimate whose error is the sum of these terms, which are made from the `errors`."""
        return float(Meat.of(influence[:, None], ways=self._ways).standard_errors(factor=1.0)[0])

    def df(self, row_weights: Array) -> float:
        """For that standard error. NaN if too much rests on rows that are fitted all but exactly."""
        if np.isnan(self._factor):
            return np.nan
        parts = row_weights[:, None] ** 2
        ways = [
            VarianceSums.of_clusters(
                sum_by_unit(parts, codes), partial(self._cluster_leverages, row_weights, codes), self.cov_type
            )
            for codes in self.controls.clusters
        ]
        ways = ways or [VarianceSums.of(parts, self.leverage[:, None], self.cov_type)]
        satterthwaite = [way.df(self._factor)[0] for way in ways]
        return float(np.min([most_df(self.count, self.rank, self.clusters), *satterthwaite]))

    def _cluster_leverages(self, row_weights: Array, codes: Array, heavy: HeavyClusters) -> dict[int, Array]:
        """c'Hc / c'c. The hat matrix H is the sum of the projections on the levels and on the columns within them."""
        leverages = {}
        for cluster in heavy:
            rows = np.flatnonzero((codes == cluster) & (self.weights > 0))
            own = row_weights[rows]
            by_level = self.d.T @ np.bincount(rows, own, len(codes))
            on_levels = by_level @ self.effects.solve(by_level[:, None])
            on_columns = np.sum((own @ self.within[rows] @ self.inverse) ** 2)
            leverages[cluster] = (on_levels + on_columns) / np.sum(own**2 / self.weights[rows])
        return leverages

    def on_rows(self, rows: Array, groups: Array) -> Regression:
        """Fitted to some of the rows only, with the groups in these columns."""
        return Regression(self.controls, self.z[:, groups], self.weights * rows, self.cov_type)
