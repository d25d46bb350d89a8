"""Plans of raises: to reach a target gap, or the smallest gap that a budget buys."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import scipy

from fairstats.core.arrays import Array
from fairstats.data.columns import Label
from fairstats.pay.analysis import Analysis
from fairstats.pay.gaps.comparisons import GapAnalysis
from fairstats.pay.raises.rules import RULES, Candidates, LeastCost, Rule

Group = tuple[tuple[str, Label], GapAnalysis, int]
# A plan aims this far inside its target, so that rounding cannot leave it outside.
MARGIN = 1e-10
CURVE_POINTS = 9


@dataclass(frozen=True, eq=False, kw_only=True)
class Planner:
    """Raises are in logs, on the rows of the regression, until `in_money`.

    Attributes
    ----------
    groups : those whose gaps are to be closed
    caps : the largest raise of each row that was given, as a share of its pay; 0 if it may get none
    anyone : whether people outside the groups may get raises
    kennedy : whether a target is for `adjusted_gap`, and not for minus `coef`
    """

    analysis: Analysis
    groups: Sequence[Group]
    caps: Array
    anyone: bool
    kennedy: bool

    @cached_property
    def _effects(self) -> Array:
        return np.array([each.row_weights(at) for _, each, at in self.groups])

    @cached_property
    def _members(self) -> Array:
        return np.array([each.modelled(at) for _, each, at in self.groups])

    @cached_property
    def _rows(self) -> Array:
        """Those that may get a raise."""
        allowed = self.caps[self.analysis.payroll.modelled] > 0
        return np.flatnonzero(allowed & (self.anyone | self._members.any(axis=0)))

    @cached_property
    def _pay(self) -> Array:
        return self.analysis.payroll.pay[self.analysis.payroll.modelled][self._rows]

    @property
    def possible(self) -> bool:
        return bool(self.groups and len(self._rows))

    def rule(self, name: str) -> Rule:
        payroll, rows = self.analysis.payroll, self._rows
        people = Candidates(
            effects=self._effects[:, rows], members=self._members[:, rows], pay=self._pay,
            most=np.log1p(self.caps[payroll.modelled][rows]),
            shortfall=(self.analysis.expected[0] - payroll.response)[rows],
        )  # fmt: skip
        return RULES[name](people)

    def cost(self, raises: Array) -> float:
        return float(self._pay @ np.expm1(raises))

    def in_money(self, raises: Array) -> Array:
        """For every row that was given."""
        money, modelled = np.zeros(len(self.caps)), np.flatnonzero(self.analysis.payroll.modelled)
        money[modelled[self._rows]] = self._pay * np.minimum(np.expm1(raises), self.caps[modelled[self._rows]])
        return money

    def refitted(self, raises: Array) -> Array:
        """Each group's coefficient on the new pay, less half its variance if that counts."""
        y, found, solutions = self.analysis.payroll.response.copy(), [], {}
        y[self._rows] += raises
        for (_, each, at), effects in zip(self.groups, self._effects, strict=True):
            assert each.model is not None
            regression = each.model.regression
            if regression not in solutions:
                solutions[regression] = regression.solve(y)
            se = regression.standard_error(effects * regression.errors(solutions[regression]))
            found.append(solutions[regression].coefficients[each.column(at)] - self.kennedy * se**2 / 2)
        return np.array(found)

    def as_gap(self, coefficient: Array) -> Array:
        return -np.expm1(coefficient) if self.kennedy else -coefficient

    def plan(self, rule: Rule, target: float, budget: float | None) -> Array:
        """As near to the target as the caps and the budget allow."""
        goal, raises = (np.log1p(-target) if self.kennedy else -target) + MARGIN, np.zeros(len(self._rows))
        start = self.refitted(raises)
        for _ in range(20):  # the raises change the variances, and so how far the coefficients must move
            raises = self._within(rule, start, goal, budget)
            before, start = start, self.refitted(raises) - rule.people.effects @ raises
            if np.abs(start - before).max() < MARGIN / 10:
                break
        return raises

    def _within(self, rule: Rule, start: Array, goal: float, budget: float | None) -> Array:
        raises = rule.solve(goal - start)
        if budget is None or self.cost(raises) <= budget:
            return raises
        best = 0 * raises

        def excess(reached: float) -> float:
            nonlocal best
            cost = self.cost(tried := rule.solve(reached - start))
            best = tried if self.cost(best) <= cost <= budget else best
            return cost - budget * (1 - 1e-9)

        scipy.optimize.brentq(excess, start.min() - MARGIN, goal, xtol=1e-13)
        return best

    @cached_property
    def curves(self) -> pd.DataFrame:
        """For each rule, the cost of ever smaller gaps, each checked by a refit. `gap` is the widest that is left."""
        rows, start = [], self.refitted(np.zeros(len(self._rows)))
        for name in RULES:
            planner = self if RULES[name] is LeastCost else replace(self, anyone=False)
            rows += [(name, *point) for point in planner._curve(planner.rule(name), start)] if planner.possible else []
        return pd.DataFrame(rows, columns=["rule", "gap", "cost"])

    def _curve(self, rule: Rule, start: Array) -> Iterator[tuple[float, float]]:
        for goal in np.linspace(min(start.min(), 0.0), 0.0, CURVE_POINTS):
            raises = rule.solve(goal - start)
            yield float(self.as_gap(self.refitted(raises)).max()), self.cost(raises)
            if (rule.people.effects @ raises < goal - start - 1e-6).any():
                return
