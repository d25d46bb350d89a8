"""`MeanGap`."""

from __future__ import annotations

import sys
from dataclasses import dataclass

import numpy as np

from fairstats.bounds.base import BOUNDS, Bound, Context, Equations, Exact, Inequalities, Slack, Smooth
from fairstats.bounds.contrasts.groups import Groups
from fairstats.bounds.contrasts.inequalities import Contrasts, GroupBound, second_derivatives
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array, ratio
from fairstats.families.base import Family
from fairstats.solvers.restrictions import Linear, Restriction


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

    kind, label, span = "mean_gap", "Mean gap", (0.0, sys.float_info.max)

    def describe(self, scores: str, attributes: str) -> str:
        return "gap between groups' mean predictions"

    def streams(self, family: Family) -> bool:
        return family.least_squares

    def inequalities(self, context: Context) -> Inequalities:
        groups, family = self.groups(context), context.family
        return LinearMeans(self, groups) if family.least_squares else CurvedMeans(self, groups, family)


class LinearMeans(Contrasts, Exact):
    """The summary has each group's sum of z, and in its last row everyone's."""

    def summarise(self, rows: Rows) -> Array:
        return np.vstack([self.groups.column_sums(rows, np.ones(len(rows)), whole=False), rows.mass @ rows.z])

    def values(self, summary: Array, point: Array, decision: Decision | None) -> Array:
        return self.compare(ratio(summary[:-1, 1:] @ point[1:], summary[:-1, 0]))

    def restrictions(self, summary: Array, limits: Array) -> list[Restriction]:
        matrix, constant = self.contrast(limits)
        gaps = matrix @ ratio(summary[:-1, 1:], summary[:-1, :1], 0.0)
        return [Linear(gaps * (np.linalg.norm(gaps, axis=1, keepdims=True) > 1e-11), -constant)]

    def equations(self, summary: Array, point: Array, limits: Array, binding: Array) -> Equations:
        z, slopes = summary[:-1] / summary[:-1, :1], np.r_[0.0, point[1:]]
        return self.mean_equations(
            self.contrast(limits)[0][binding], summary[:-1, 0] / summary[-1, 0], z @ slopes, z,
            lambda rows: (rows.z @ slopes, rows.z), lambda multipliers: np.zeros((len(point), len(point))),
        )  # fmt: skip


class CurvedMeans(Contrasts, Smooth):
    def __init__(self, bound: Bound, groups: Groups, family: Family) -> None:
        super().__init__(bound, groups)
        self.family = family

    def _means(self, rows: Rows, values: Array) -> Array:
        return ratio(self.groups.sums(rows, values), self.groups.sums(rows, np.ones(len(rows))))

    def _slopes(self, linear: Array) -> Array:
        return (self.family.mean(linear + 1e-5) - self.family.mean(linear - 1e-5)) / 2e-5

    def _jacobian(self, rows: Rows, point: Array) -> Array:
        sums = self.groups.column_sums(rows, self._slopes(rows.linear(point)))
        return ratio(sums, self.groups.sums(rows, np.ones(len(rows)))[:, None], 0.0)

    def values(self, summary: Rows, point: Array, decision: Decision | None) -> Array:
        return self.compare(self._means(summary, self.family.mean(summary.linear(point))))

    def slack(self, rows: Rows, point: Array, limits: Array, decision: Decision | None) -> Array:
        """An iteration cannot reach a gap of exactly 0."""
        return np.maximum(limits, 10 * self.grain(rows)) - self.values(rows, point, None)

    def smoothed(self, rows: Rows, anchor: Array, limits: Array) -> Slack:
        matrix = self.contrast(limits)[0]
        return lambda point: (self.slack(rows, point, limits, None), matrix @ self._jacobian(rows, point))

    def grain(self, rows: Rows) -> Array:
        return np.full(len(self), 1e-10 * rows.average(np.abs(rows.y)))

    def equations(self, summary: Rows, point: Array, limits: Array, binding: Array) -> Equations:
        rows, matrix = summary, self.contrast(limits)[0][binding]

        def row_terms(some: Rows) -> tuple[Array, Array]:
            return self.family.mean(some.linear(point)), self._slopes(some.linear(point))[:, None] * some.z

        def hessian(multipliers: Array) -> Array:
            return second_derivatives(lambda at: multipliers @ matrix @ self._jacobian(rows, at), point, 1e-5)

        shares = self.groups.sums(rows, np.ones(len(rows))) / rows.mass.sum()
        means = self._means(rows, self.family.mean(rows.linear(point)))
        return self.mean_equations(matrix, shares, means, self._jacobian(rows, point), row_terms, hessian)
