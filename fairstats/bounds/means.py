"""`MeanGap`: a bound on the gaps between groups' mean predictions."""

from __future__ import annotations

import sys
from dataclasses import dataclass

import numpy as np

from fairstats.bounds.base import BOUNDS, Bound, Context, Equations, Exact, Inequalities, Slack, Smooth
from fairstats.bounds.contrasts.groups import Groups
from fairstats.bounds.contrasts.inequalities import Contrasts, GroupBound
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array, ratio, second_derivatives
from fairstats.families.base import Family
from fairstats.solvers.restrictions import Linear, Restriction

# The step by which derivatives are taken.
STEP = 1e-5


@BOUNDS.register
@dataclass(frozen=True)
class MeanGap(GroupBound):
    """A bound on the gap between groups' mean predictions, in the response's units.

    Parameters
    ----------
    limit : float
        The largest gap allowed, either way. For a logistic model it is in probabilities, and with an exposure it is
        in rates for one unit of that.
    on, intersections, min_share
        As in `ImpactRatio`.

    Examples
    --------
    >>> import fairstats as fs
    >>> wages = fs.datasets.load("wages")
    >>> fit = fs.fair_ols("wage ~ education + occupation", wages, sensitive="gender", bounds=fs.MeanGap(0.5))
    >>> fit.fittedvalues.groupby(wages["gender"]).mean().round(2).tolist()
    [8.75, 9.25]
    """

    kind = "mean_gap"
    label = "Mean gap"
    span = (0.0, sys.float_info.max)

    def describe(self, scores: str, attributes: str) -> str:
        return "gap between groups' mean predictions"

    def streams(self, family: Family) -> bool:
        return family.least_squares

    def inequalities(self, context: Context) -> Inequalities:
        groups = self.groups(context)
        if context.family.least_squares:
            return LinearMeanContrasts(self, groups)
        return NonlinearMeanContrasts(self, groups, context.family)


class LinearMeanContrasts(Contrasts, Exact):
    """Gaps between groups' mean predictions under least squares, which are linear in the coefficients.

    The summary has each group's weighted sum of z, and in its last row everyone's. The first column of z is ones, so
    that of the summary has the total weights.
    """

    def summarise(self, rows: Rows) -> Array:
        by_group = self.groups.column_sums(rows, np.ones(len(rows)), whole=False)
        return np.vstack([by_group, rows.mass @ rows.z])

    def values(self, summary: Array, point: Array, decision: Decision | None) -> Array:
        by_group = summary[:-1]
        # The intercept is left out, as it changes no gap.
        means = ratio(by_group[:, 1:] @ point[1:], by_group[:, 0])
        return self.compare(means)

    def restrictions(self, summary: Array, limits: Array) -> list[Restriction]:
        by_group = summary[:-1]
        matrix, constant = self.contrast(limits)
        gaps = matrix @ ratio(by_group[:, 1:], by_group[:, :1], 0.0)
        # Groups whose columns have the same means, but for rounding, restrict nothing.
        beyond_rounding = np.linalg.norm(gaps, axis=1, keepdims=True) > 1e-11
        return [Linear(gaps * beyond_rounding, -constant)]

    def equations(self, summary: Array, point: Array, limits: Array, binding: Array) -> Equations:
        by_group = summary[:-1]
        total_weight = summary[-1, 0]
        mean_z = by_group / by_group[:, :1]
        without_intercept = np.r_[0.0, point[1:]]
        return self.mean_equations(
            matrix=self.contrast(limits)[0][binding],
            shares=by_group[:, 0] / total_weight,
            means=mean_z @ without_intercept,
            jacobian=mean_z,
            row_terms=lambda rows: (rows.z @ without_intercept, rows.z),
            hessian=lambda multipliers: np.zeros((len(point), len(point))),
        )


class NonlinearMeanContrasts(Contrasts, Smooth):
    """Gaps between groups' mean predictions, where a prediction is a curved function of the linear predictor."""

    def __init__(self, bound: Bound, groups: Groups, family: Family) -> None:
        super().__init__(bound, groups)
        self.family = family

    def _means(self, rows: Rows, point: Array) -> Array:
        """Each group's mean prediction."""
        return self.groups.means(rows, self.family.mean(rows.linear(point)))

    def _slopes(self, linear: Array) -> Array:
        """Each prediction's derivative in the linear predictor, by central differences."""
        return (self.family.mean(linear + STEP) - self.family.mean(linear - STEP)) / (2 * STEP)

    def _jacobian(self, rows: Rows, point: Array) -> Array:
        """(groups, 1 + k): the gradients of the groups' mean predictions."""
        sums = self.groups.column_sums(rows, self._slopes(rows.linear(point)))
        return ratio(sums, self.groups.totals(rows)[:, None], 0.0)

    def values(self, summary: Rows, point: Array, decision: Decision | None) -> Array:
        return self.compare(self._means(summary, point))

    def slack(self, rows: Rows, point: Array, limits: Array, decision: Decision | None) -> Array:
        # An iteration cannot reach a gap of exactly 0.
        reachable_limits = np.maximum(limits, 10 * self.grain(rows))
        return reachable_limits - self.values(rows, point, None)

    def smoothed(self, rows: Rows, anchor: Array, limits: Array) -> Slack:
        matrix, _ = self.contrast(limits)

        def slack(point: Array) -> tuple[Array, Array]:
            return self.slack(rows, point, limits, None), matrix @ self._jacobian(rows, point)

        return slack

    def grain(self, rows: Rows) -> Array:
        return np.full(len(self), 1e-10 * rows.average(np.abs(np.nan_to_num(rows.y))))

    def equations(self, summary: Rows, point: Array, limits: Array, binding: Array) -> Equations:
        rows = summary
        matrix = self.contrast(limits)[0][binding]

        def row_terms(block: Rows) -> tuple[Array, Array]:
            linear = block.linear(point)
            return self.family.mean(linear), self._slopes(linear)[:, None] * block.z

        def hessian(multipliers: Array) -> Array:
            return second_derivatives(lambda nearby: multipliers @ matrix @ self._jacobian(rows, nearby), point, STEP)

        return self.mean_equations(
            matrix=matrix,
            shares=self.groups.totals(rows) / rows.mass.sum(),
            means=self._means(rows, point),
            jacobian=self._jacobian(rows, point),
            row_terms=row_terms,
            hessian=hessian,
        )
