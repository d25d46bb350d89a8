"""`ImpactRatio` and `RateGap`: bounds on how often each group gets the favourable decision."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fairstats.bounds.base import BOUNDS, Bound, Context, Equations, Inequalities, Influence, Slack, Smooth
from fairstats.bounds.contrasts.groups import Groups
from fairstats.bounds.contrasts.inequalities import Contrasts, GroupBound, second_derivatives
from fairstats.bounds.contrasts.smoothing import SmoothedDecisions, Smoothing
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array, ratio
from fairstats.core.parts import Data
from fairstats.errors import InputError, check_choice

RATES = {"selection": "Selection", "true_positive": "True positive", "false_positive": "False positive"}


@BOUNDS.register
@dataclass(frozen=True)
class ImpactRatio(GroupBound):
    """A bound on each group's rate of favourable decisions, over its reference group's.

    The fit's `select` or `threshold` makes the decision, and its `reference` names the groups to compare with.
    Where none is named, every group is compared with every other.

    Parameters
    ----------
    limit : float
        The least ratio allowed. The four-fifths rule is 0.8.
    on : str or list of str, optional
        The attributes to bound. The default is all of them. ``"race:sex"`` names an intersection.
    intersections : bool
        Bound the intersection of every two of the attributes too.
    min_share : float
        A group is bounded if it has 100 rows, or if it has ten rows and this share of all. The fit names any other.

    Examples
    --------
    >>> import fairstats as fs
    >>> loans = fs.datasets.load("mortgages")
    >>> fit = fs.fair_glm("deny ~ pirat + hirat + lvrat + chist + mhist + phist", loans, sensitive="afam",
    ...                   bounds=fs.ImpactRatio(0.8), select=0.8, favourable="no")
    >>> bool(fit.bounds["achieved"].min() >= 0.8), round(float(fit.decide(loans).mean()), 2)
    (True, 0.8)
    """

    kind, label, decides = "impact_ratio", "Impact ratio", True

    @property
    def lower(self) -> bool:
        return True

    def describe(self, scores: str, attributes: str) -> str:
        return "each group's rate of favourable decisions, over its reference group's"

    def inequalities(self, context: Context) -> Inequalities:
        return Rates(self, self.groups(context), context)


@BOUNDS.register
@dataclass(frozen=True)
class RateGap(GroupBound):
    """A bound on the gap between groups' rates of favourable decisions.

    Parameters
    ----------
    limit : float
        The largest gap allowed, either way: 0.02 is two points.
    rate : {"selection", "true_positive", "false_positive"}
        The rate among everyone, among those whose outcome was favourable, or among the others. For equalized odds,
        pass a bound of each of the last two kinds.
    on, intersections, min_share
        As in `ImpactRatio`.

    Examples
    --------
    >>> import fairstats as fs
    >>> loans = fs.datasets.load("mortgages")
    >>> fit = fs.fair_glm("deny ~ pirat + hirat + lvrat + chist + mhist + phist", loans, sensitive="afam",
    ...                   bounds=fs.RateGap(0.05, rate="true_positive"), select=0.8, favourable="no")
    >>> bool(fit.bounds["achieved"].max() <= 0.05)
    True
    """

    rate: str = "selection"

    kind, label, decides = "rate_gap", "Rate gap", True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("rate", self.rate, RATES)

    @property
    def title(self) -> str:
        return f"{RATES[self.rate]} rate gap"

    def describe(self, scores: str, attributes: str) -> str:
        among = {"true_positive": "favourable", "false_positive": "unfavourable"}.get(self.rate)
        whom = f", among those whose outcome was {among}" if among else ""
        return f"gap between groups' rates of favourable decisions{whom}"

    def inequalities(self, context: Context) -> Inequalities:
        assert context.decision is not None
        if self.rate == "selection":
            return Rates(self, self.groups(context), context)
        if context.over(lambda rows: int(((rows.y != 0) & (rows.y != 1)).sum())):
            raise InputError(
                f"A {RATES[self.rate].lower()} rate needs a response of 0 and 1, or of two labels, but "
                f"{context.design.outcome.name!r} has other values."
            )
        outcome = float(context.decision.high == (self.rate == "true_positive"))
        return Rates(self, self.groups(context, outcome), context)

    def to_data(self) -> Data:
        return {"kind": self.kind, "rate": self.rate}

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        return cls(data["limit"], data["rate"])


class Rates(Contrasts, Smooth):
    counted = True

    def __init__(self, bound: Bound, groups: Groups, context: Context) -> None:
        super().__init__(bound, groups)
        assert context.decision is not None
        self.decision = context.decision

    def _weights(self, rows: Rows) -> Array:
        return self.groups.sums(rows, np.ones(len(rows)))

    def _rates(self, rows: Rows, point: Array, decision: Decision | None) -> Array:
        assert decision is not None
        return ratio(self.groups.sums(rows, decision.favours(rows.linear(point)).astype(float)), self._weights(rows))

    def values(self, summary: Rows, point: Array, decision: Decision | None) -> Array:
        return self.compare(self._rates(summary, point, decision))

    def slack(self, rows: Rows, point: Array, limits: Array, decision: Decision | None) -> Array:
        rates = self._rates(rows, point, decision)
        values = self.compare(rates)
        # From the value itself, so that no rounding lets a slack of zero show as a value just past its limit.
        return np.nan_to_num(
            (np.minimum(values, 1e6) - limits) * rates[self.second] if self.bound.lower else limits - values
        )

    def loosening(self, rows: Rows, point: Array, decision: Decision | None) -> Array | float:
        return self._rates(rows, point, decision)[self.second] if self.bound.lower else 1.0

    def grain(self, rows: Rows) -> Array:
        return 1 / np.minimum(self.groups.sizes[self.first], self.groups.sizes[self.second])

    def _jacobian(self, smoothing: Smoothing, soft: SmoothedDecisions, weights: Array) -> Array:
        """Of the groups' smoothed rates."""
        sums = self.groups.column_sums(smoothing.rows, soft.slopes)
        spread = self.groups.sums(smoothing.rows, soft.slopes * soft.u)
        found = smoothing.sign * sums - np.outer(sums[:, 0], soft.moving) - np.outer(spread, smoothing.widening)
        return ratio(found, soft.width * weights[:, None], 0.0)

    def smoothed(self, rows: Rows, anchor: Array, limits: Array) -> Slack:
        smoothing, weights, (matrix, constant) = (
            Smoothing.at(rows, anchor, self.decision),
            self._weights(rows),
            self.contrast(limits),
        )

        def slack(point: Array) -> tuple[Array, Array]:
            soft = smoothing.soften(point)
            rates = ratio(self.groups.sums(rows, soft.favoured), weights, 0.0)
            return matrix @ rates + constant, matrix @ self._jacobian(smoothing, soft, weights)

        return slack

    def equations(self, summary: Rows, point: Array, limits: Array, binding: Array) -> Equations:
        """The counted rates meet the limits, while the smoothed ones' gradients balance the loss's."""
        rows, matrix, weights = summary, self.contrast(limits)[0][binding], self._weights(summary)
        smoothing, rule = Smoothing.at(rows, point, self.decision), self.decision.fixed(rows, point)
        soft = smoothing.soften(point)
        jacobian = self._jacobian(smoothing, soft, weights)

        def row_terms(some: Rows) -> tuple[Array, Array]:
            return rule.favours(some.linear(point)).astype(float), smoothing.row_gradients(some, point, soft)

        def hessian(multipliers: Array) -> Array:
            def gradient(at: Array) -> Array:
                return multipliers @ matrix @ self._jacobian(smoothing, smoothing.soften(at), weights)

            return second_derivatives(gradient, point, 1e-4 * smoothing.width)

        shares, rates = weights / rows.mass.sum(), self._rates(rows, point, rule)
        fixed = self.mean_equations(matrix, shares, rates, jacobian, row_terms, hessian)
        if self.decision.select is None:
            return fixed
        # A favoured row takes the place of one at the cutoff. These are the changes as the share selected grows.
        on_slack = matrix @ (self.groups.sums(rows, soft.slopes) / weights) / rows.average(soft.slopes)
        on_gradients = matrix @ (self._jacobian(smoothing, smoothing.soften(point, 1e-5), weights) - jacobian) / 1e-5

        def influence(some: Rows, multipliers: Array) -> Influence:
            at_fixed_cutoff = fixed.influence(some, multipliers)
            favoured, gradients = row_terms(some)
            displaced = favoured - rule.selected
            through_cutoff = (multipliers @ on_slack) * gradients + np.outer(displaced, multipliers @ on_gradients)
            return Influence.dense(
                at_fixed_cutoff.on_gradient(some.z) - through_cutoff,
                at_fixed_cutoff.on_equations - np.outer(displaced, on_slack),
            )

        return replace(fixed, influence=influence)
