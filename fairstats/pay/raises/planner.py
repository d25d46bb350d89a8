"""The search for raises: those that reach a target gap, or the smallest gap that a budget buys."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import scipy

from fairstats.core.arrays import Array
from fairstats.pay.analysis import PayAnalysis
from fairstats.pay.gaps.comparisons import GroupGap, GroupKey
from fairstats.pay.raises.rules import RULES, AllocationRule, EligibleEmployees, LeastCost

# A plan aims this far inside its target, so that rounding cannot leave it outside.
MARGIN = 1e-10
MOST_REFITS = 20
CURVE_POINTS = 9


def measured_gap(gap: GroupGap, in_percent: bool) -> float:
    """The figure that a target is for: the adjusted gap, or else minus the coefficient."""
    return gap.adjusted("adjusted_gap") if in_percent else -gap.adjusted("coef")


@dataclass(frozen=True, eq=False, kw_only=True)
class RaisePlanner:
    """Who may be raised and how far, to close which gaps.

    Inside it, raises are in logs, and there is one for each person who may get any.

    Attributes
    ----------
    gaps : those that are to be closed
    caps : the largest raise of each row that was given, as a share of its pay; 0 if it may get none
    anyone : whether people outside the groups may get raises
    in_percent : whether a target is for `adjusted_gap`, which has Kennedy's correction, and not for minus `coef`
    """

    analysis: PayAnalysis
    gaps: Sequence[GroupGap]
    caps: Array
    anyone: bool
    in_percent: bool

    @property
    def keys(self) -> list[GroupKey]:
        """Of the groups whose gaps are to be closed."""
        return [gap.key for gap in self.gaps]

    @cached_property
    def _row_weights(self) -> Array:
        """(groups, rows of the regression): how far each row's log pay moves each group's coefficient."""
        return np.array([gap.model.regression.coefficient_row_weights(gap.column) for gap in self.gaps])

    @cached_property
    def _membership(self) -> Array:
        """(groups, rows of the regression)."""
        return np.array([gap.in_group for gap in self.gaps])

    @cached_property
    def _regression_rows(self) -> Array:
        """The positions in the regression of the people who may get a raise."""
        has_room = self.caps[self.analysis.payroll.modelled] > 0
        return np.flatnonzero(has_room & (self.anyone | self._membership.any(axis=0)))

    @cached_property
    def _payroll_rows(self) -> Array:
        """The same people's positions among the rows that were given."""
        return np.flatnonzero(self.analysis.payroll.modelled)[self._regression_rows]

    @cached_property
    def _people(self) -> EligibleEmployees:
        payroll = self.analysis.payroll
        shortfall = self.analysis.expected.fitted - payroll.response
        return EligibleEmployees(
            effects=self._row_weights[:, self._regression_rows],
            membership=self._membership[:, self._regression_rows],
            pay=payroll.pay[self._payroll_rows],
            caps=np.log1p(self.caps[self._payroll_rows]),
            shortfall=shortfall[self._regression_rows],
        )

    @property
    def can_raise(self) -> bool:
        """Whether there is a gap to close, and anybody to raise."""
        return len(self.gaps) > 0 and len(self._regression_rows) > 0

    def raises_in_money(self, rule_name: str, target: float, budget: float | None) -> Array:
        """For every row that was given. They come as near to the target as the caps and the budget allow."""
        money = np.zeros(len(self.caps))
        if self.can_raise:
            raises = self._raises_for_target(RULES[rule_name](self._people), target, budget)
            shares_of_pay = np.minimum(np.expm1(raises), self.caps[self._payroll_rows])
            money[self._payroll_rows] = self._people.pay * shares_of_pay
        return money

    def _cost(self, raises: Array) -> float:
        return float(self._people.pay @ np.expm1(raises))

    def _as_gap(self, coefficients: Array) -> Array:
        return -np.expm1(coefficients) if self.in_percent else -coefficients

    def _as_coefficient(self, gap: float) -> float:
        return float(np.log1p(-gap)) if self.in_percent else -gap

    def _coefficients_after(self, raises: Array | float) -> Array:
        """Each group's coefficient on the new pay, less half its variance if the target is in percent."""
        y = self.analysis.payroll.response.copy()
        y[self._regression_rows] += raises
        regressions = dict.fromkeys(gap.model.regression for gap in self.gaps)
        fits = {regression: regression.solve(y) for regression in regressions}

        coefficients = []
        for gap, row_weights in zip(self.gaps, self._row_weights, strict=True):
            regression = gap.model.regression
            fit = fits[regression]
            coefficient = fit.coefficients[gap.column]
            if self.in_percent:
                se = regression.standard_error(row_weights * regression.adjusted_residuals(fit))
                coefficient -= se**2 / 2
            coefficients.append(coefficient)
        return np.array(coefficients)

    def _raises_for_target(self, rule: AllocationRule, target: float, budget: float | None) -> Array:
        """Raises change the variances, and so how far the coefficients must move. This iterates until both settle."""
        goal = self._as_coefficient(target) + MARGIN
        start = self._coefficients_after(0.0)
        for _ in range(MOST_REFITS):
            raises = self._raises_within_budget(rule, start, goal, budget)
            corrected_start = self._coefficients_after(raises) - self._people.effects @ raises
            if np.abs(corrected_start - start).max() < MARGIN / 10:
                break
            start = corrected_start
        return raises

    def _raises_within_budget(self, rule: AllocationRule, start: Array, goal: float, budget: float | None) -> Array:
        """Those that take all coefficients from `start` to the goal, or else to the highest that the budget buys."""
        raises = rule.solve(goal - start)
        if budget is None or self._cost(raises) <= budget:
            return raises

        # The root that is found may be just over the budget, so the dearest trial that is within it is kept.
        dearest_affordable = np.zeros_like(raises)

        def overspending(lower_goal: float) -> float:
            nonlocal dearest_affordable
            trial = rule.solve(lower_goal - start)
            cost = self._cost(trial)
            if self._cost(dearest_affordable) <= cost <= budget:
                dearest_affordable = trial
            return cost - budget * (1 - 1e-9)

        scipy.optimize.brentq(overspending, start.min() - MARGIN, goal, xtol=1e-13)
        return dearest_affordable

    @cached_property
    def cost_curves(self) -> pd.DataFrame:
        """For each rule, the cost of ever smaller gaps, each checked by a refit. `gap` is the widest that is left."""
        start = self._coefficients_after(0.0)
        points = []
        for name, rule_class in RULES.items():
            # No other rule can tell whom to raise outside the groups.
            planner = self if rule_class is LeastCost else replace(self, anyone=False)
            if planner.can_raise:
                points += [(name, gap, cost) for gap, cost in planner._cost_curve(rule_class, start)]
        return pd.DataFrame(points, columns=["rule", "gap", "cost"])

    def _cost_curve(self, rule_class: type[AllocationRule], start: Array) -> Iterator[tuple[float, float]]:
        """Pairs of the widest gap and its cost, up to no gap or to the first goal that the caps keep out of reach."""
        rule = rule_class(self._people)
        for goal in np.linspace(min(start.min(), 0.0), 0.0, CURVE_POINTS):
            needs = goal - start
            raises = rule.solve(needs)
            widest_gap = float(self._as_gap(self._coefficients_after(raises)).max())
            yield widest_gap, self._cost(raises)
            if (self._people.effects @ raises < needs - 1e-6).any():
                return
