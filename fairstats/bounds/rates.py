"""`ImpactRatio` and `RateGap`: bounds on how often each group gets the favourable decision."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fairstats.bounds.base import BOUNDS, Bound, Context, Equations, Inequalities, Influence, Slack, Smooth
from fairstats.bounds.contrasts.groups import Groups
from fairstats.bounds.contrasts.inequalities import Contrasts, GroupBound
from fairstats.bounds.contrasts.smoothing import SmoothedDecisions, Smoothing
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array, ratio, second_derivatives
from fairstats.core.parts import Data
from fairstats.errors import InputError, check_choice
from fairstats.families.base import Family

RATES = {"selection": "Selection", "true_positive": "True positive", "false_positive": "False positive"}
# The rise in the share selected by which a derivative in that share is taken.
SHARE_STEP = 1e-5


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

    kind = "impact_ratio"
    label = "Impact ratio"
    decides = True

    @property
    def lower(self) -> bool:
        return True

    def describe(self, scores: str, attributes: str) -> str:
        return "each group's rate of favourable decisions, over its reference group's"

    def streams(self, family: Family) -> bool:
        return True

    def inequalities(self, context: Context) -> Inequalities:
        return RateContrasts(self, self.groups(context), context)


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

    kind = "rate_gap"
    label = "Rate gap"
    decides = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("rate", self.rate, RATES)

    @property
    def title(self) -> str:
        return f"{RATES[self.rate]} rate gap"

    def describe(self, scores: str, attributes: str) -> str:
        gap = "gap between groups' rates of favourable decisions"
        if self.rate == "selection":
            return gap
        outcome = "favourable" if self.rate == "true_positive" else "unfavourable"
        return f"{gap}, among those whose outcome was {outcome}"

    def streams(self, family: Family) -> bool:
        return True

    def inequalities(self, context: Context) -> Inequalities:
        assert context.decision is not None
        if self.rate == "selection":
            return RateContrasts(self, self.groups(context), context)
        if context.over(_count_non_binary):
            raise InputError(
                f"A {RATES[self.rate].lower()} rate needs a response of 0 and 1, or of two labels, but "
                f"{context.design.outcome.name!r} has other values."
            )
        favourable = 1.0 if context.decision.high else 0.0
        outcome = favourable if self.rate == "true_positive" else 1.0 - favourable
        return RateContrasts(self, self.groups(context, outcome), context)

    def to_data(self) -> Data:
        return {"kind": self.kind, "rate": self.rate}

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        return cls(data["limit"], data["rate"])


def _count_non_binary(rows: Rows) -> int:
    return int(((rows.y != 0) & (rows.y != 1) & rows.has_outcome).sum())


class RateContrasts(Contrasts, Smooth):
    """Ratios or gaps between groups' rates of favourable decisions.

    A rate is a count, and so a step function of the point. Values and slacks come from the counts, and every gradient
    from the smoothed decisions.
    """

    counted = True

    def __init__(self, bound: Bound, groups: Groups, context: Context) -> None:
        super().__init__(bound, groups)
        assert context.decision is not None
        self.decision = context.decision

    def _rates(self, rows: Rows, point: Array, decision: Decision | None) -> Array:
        """Each group's counted rate. The `decision` has its cutoff."""
        assert decision is not None
        favoured = decision.favours(rows.linear(point))
        return self.groups.means(rows, favoured.astype(float))

    def values(self, summary: Rows, point: Array, decision: Decision | None) -> Array:
        return self.compare(self._rates(summary, point, decision))

    def slack(self, rows: Rows, point: Array, limits: Array, decision: Decision | None) -> Array:
        """In rates, as `contrast` has it: a ratio's excess over its limit is multiplied by the reference's rate."""
        rates = self._rates(rows, point, decision)
        # From the value itself, so that no rounding lets a slack of zero show as a value just past its limit.
        values = self.compare(rates)
        if not self.bound.lower:
            return np.nan_to_num(limits - values)
        finite_ratios = np.minimum(values, 1e6)
        return np.nan_to_num((finite_ratios - limits) * rates[self.second])

    def loosening(self, rows: Rows, point: Array, decision: Decision | None) -> Array | float:
        if not self.bound.lower:
            return 1.0
        return self._rates(rows, point, decision)[self.second]

    def grain(self, rows: Rows) -> Array:
        """One row of the smaller of the two groups."""
        return 1 / np.minimum(self.groups.sizes[self.first], self.groups.sizes[self.second])

    def _jacobian(self, smoothing: Smoothing, decisions: SmoothedDecisions, totals: Array) -> Array:
        """(groups, 1 + k): the gradients of the smoothed rates, of groups whose weights have these `totals`."""
        slopes_times_z = self.groups.column_sums(smoothing.rows, decisions.slopes)
        slopes_times_u = self.groups.sums(smoothing.rows, decisions.slopes * decisions.u)
        sums = smoothing.of_any_rows(decisions).combined(slopes_times_z, slopes_times_u)
        return ratio(sums, totals[:, None], 0.0)

    def smoothed(self, rows: Rows, anchor: Array, limits: Array) -> Slack:
        smoothing = Smoothing.around(rows, anchor, self.decision)
        totals = self.groups.totals(rows)
        matrix, constant = self.contrast(limits)

        def slack(point: Array) -> tuple[Array, Array]:
            decisions = smoothing.decisions(point)
            rates = ratio(self.groups.sums(rows, decisions.favoured), totals, 0.0)
            return matrix @ rates + constant, matrix @ self._jacobian(smoothing, decisions, totals)

        return slack

    def equations(self, summary: Rows, point: Array, limits: Array, binding: Array) -> Equations:
        """The counted rates meet the limits, while the smoothed ones' gradients balance the loss's."""
        rows = summary
        matrix = self.contrast(limits)[0][binding]
        totals = self.groups.totals(rows)
        rule = self.decision.fixed(rows, point)
        smoothing = Smoothing.around(rows, point, self.decision)
        decisions = smoothing.decisions(point)
        jacobian = self._jacobian(smoothing, decisions, totals)
        row_smoothing = smoothing.of_any_rows(decisions)

        def row_terms(block: Rows) -> tuple[Array, Array]:
            favoured = rule.favours(block.linear(point)).astype(float)
            return favoured, row_smoothing.gradients(block)

        def hessian(multipliers: Array) -> Array:
            def gradient(nearby: Array) -> Array:
                return multipliers @ matrix @ self._jacobian(smoothing, smoothing.decisions(nearby), totals)

            return second_derivatives(gradient, point, 1e-4 * smoothing.bandwidth)

        at_fixed_cutoff = self.mean_equations(
            matrix=matrix,
            shares=totals / rows.mass.sum(),
            means=self._rates(rows, point, rule),
            jacobian=jacobian,
            row_terms=row_terms,
            hessian=hessian,
        )
        if self.decision.select is None:
            return at_fixed_cutoff

        # The derivatives of the equations, and of their gradients, in the share selected.
        mean_slopes = self.groups.sums(rows, decisions.slopes) / totals
        equations_by_share = matrix @ mean_slopes / rows.average(decisions.slopes)
        with_more_selected = self._jacobian(smoothing, smoothing.decisions(point, SHARE_STEP), totals)
        gradients_by_share = matrix @ (with_more_selected - jacobian) / SHARE_STEP
        direct_influence = at_fixed_cutoff.influence

        def influence(block: Rows, multipliers: Array) -> Influence:
            """A favoured row also takes the place of one at the cutoff, which lowers the share left for the others."""
            direct = direct_influence(block, multipliers)
            favoured, gradients = row_terms(block)
            displaced = favoured - rule.selected
            through_cutoff = (multipliers @ equations_by_share) * gradients
            through_cutoff += np.outer(displaced, multipliers @ gradients_by_share)
            return Influence.dense(
                direct.on_gradient(block.z) - through_cutoff,
                direct.on_equations - np.outer(displaced, equations_by_share),
            )

        return replace(at_fixed_cutoff, influence=influence)
