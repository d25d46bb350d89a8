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
from fairstats.pay.raises.goals import AdjustedGoal, Goal, NewPay
from fairstats.pay.raises.rules import RULES, AllocationRule, EligibleEmployees, LeastCost, UnderpaidFirst
from fairstats.pay.raises.steps import RaiseSteps

# A plan aims this far inside its target, so that rounding cannot leave it outside.
MARGIN = 1e-10
MOST_REFITS = 40
CURVE_POINTS = 9
# How many times a plan in round sums aims lower, if it has missed its target.
MOST_AIMS = 4
# Pay that is above the expected by less than this share of it is so by rounding alone.
ABOVE_EXPECTED = 1e-9


@dataclass(frozen=True, eq=False, kw_only=True)
class RaisePlanner:
    """Who may be raised and how far, to close which gaps.

    Inside it, raises are in logs, and there is one for each person who may get any. Outside, they are in money, and
    there is one for each row that was given.

    Attributes
    ----------
    caps : the largest raise of each row that was given, as a share of its pay; 0 if it may get none
    in_review : the rows that get none because their pay is in doubt
    anyone : whether people outside the groups may get raises
    in_percent : whether a target is for a gap in percent, and not for minus `coef`
    within : whether the goals are those of the categories of worker
    by_chance : the groups that are behind, but were passed over since that could be chance
    """

    analysis: PayAnalysis
    goals: Sequence[Goal]
    caps: Array
    in_review: Array
    anyone: bool
    in_percent: bool
    within: bool
    steps: RaiseSteps
    by_chance: Sequence[AdjustedGoal] = ()

    @cached_property
    def served(self) -> Array:
        """For each row, whether it is behind in any of the goals."""
        served = np.zeros(len(self.caps), dtype=bool)
        for goal in self.goals:
            served |= goal.behind
        return served

    @cached_property
    def shortfall(self) -> Array:
        """How far each row is below its expected pay, in logs. It is 0 for one that is not in the regression.

        Where the reference is behind a group, that group's pay is what is expected.
        """
        payroll = self.analysis.payroll
        ahead = [goal.gap.adjusted("coef") for goal in self.goals if isinstance(goal, AdjustedGoal) and goal.sign < 0]
        shortfall = np.zeros(len(self.caps))
        shortfall[payroll.modelled] = self.analysis.expected.fitted + sum(ahead) - payroll.response
        return shortfall

    @cached_property
    def _rows(self) -> Array:
        """The positions of the people who may get a raise."""
        outsiders = self.analysis.payroll.modelled & self.anyone
        return np.flatnonzero((self.caps > 0) & ~self.in_review & (self.served | outsiders))

    @cached_property
    def _people(self) -> EligibleEmployees:
        rows = self._rows
        return EligibleEmployees(
            effects=np.array([goal.effects()[rows] for goal in self.goals]),
            membership=np.array([goal.behind[rows] for goal in self.goals]),
            pay=self.analysis.payroll.money[rows],
            caps=np.log1p(self.caps[rows]),
            shortfall=self.shortfall[rows],
        )

    @property
    def can_raise(self) -> bool:
        """Whether there is a gap to close, and anybody to raise."""
        return len(self.goals) > 0 and len(self._rows) > 0

    def gaps_after(self, money: Array) -> Array:
        """Each goal's, when the model is fitted again."""
        standings = self._standings(money)
        return np.array([goal.gap_at(standing) for goal, standing in zip(self.goals, standings, strict=True)])

    def above_expected(self, money: Array) -> Array:
        """Which rows these raises leave above their expected pay."""
        payroll = self.analysis.payroll
        return (money > 0) & payroll.modelled & (np.log1p(money / payroll.money) > self.shortfall + ABOVE_EXPECTED)

    def raises_in_money(self, rule_name: str, target: float, budget: float | None) -> Array:
        """They come as near to the target as the caps and the budget allow."""
        exact = self._exact_raises(rule_name, target, budget)
        if self.steps.are_free or not exact.any():
            return exact

        if RULES[rule_name] is UnderpaidFirst:  # rounding must lift nobody past their expected pay without need
            is_above = self.above_expected(exact)
            has_need = np.any([goal.behind & is_above[goal.behind].any() for goal in self.goals], axis=0)
            up_to_expected = np.clip(np.expm1(self.shortfall), 0, self.caps)
            modest = replace(self, caps=np.where(has_need, self.caps, up_to_expected))
            raises = modest._raises_in_steps(rule_name, target, budget)
            is_spent = budget is not None and exact.sum() > budget * (1 - 1e-6)
            if (is_spent and raises.any()) or self.gaps_after(raises).max() <= target:
                return raises
        return self._raises_in_steps(rule_name, target, budget)

    def _exact_raises(self, rule_name: str, target: float, budget: float | None) -> Array:
        if not self.can_raise:
            return np.zeros(len(self.caps))
        return self._in_money(self._raises_for_target(RULES[rule_name](self._people), target, budget))

    def _raises_in_steps(self, rule_name: str, target: float, budget: float | None) -> Array:
        """The caps come down to what can be paid, so that no raise passes one when it is rounded up."""
        money = np.where(self.analysis.payroll.paid, self.analysis.payroll.money, 1.0)
        planner = replace(self, caps=self.steps.below(self.caps * money) / money)
        aim = target
        for _ in range(MOST_AIMS):
            raises = planner._rounded(planner._exact_raises(rule_name, aim, budget), target, budget)
            miss = self.gaps_after(raises).max() - target
            if miss <= 0 or budget is not None:
                break
            aim -= 2 * miss
        return raises

    def _rounded(self, exact: Array, target: float, budget: float | None) -> Array:
        """Every raise is rounded down. Then those nearest to the next step go up to it, until the goals are met."""
        raises = self.steps.below(exact)
        if not self.can_raise:
            return raises
        people = self._people
        lower = raises[self._rows]
        upper = self.steps.above(exact[self._rows])
        waiting = np.flatnonzero(upper > lower)
        nearness = (exact[self._rows] - lower)[waiting] / (upper - lower)[waiting]
        queue = waiting[np.argsort(-nearness, kind="stable")].tolist()
        gains = np.log((people.pay + upper) / (people.pay + lower))
        money_left = np.inf if budget is None else budget - raises.sum()

        for _ in range(MOST_REFITS):
            needs = self._standings_at(target) - self._standings(raises)
            passed_over = []
            for person in queue:
                step = upper[person] - lower[person]
                if step <= money_left and (people.effects[needs > 0, person] > 0).any():
                    raises[self._rows[person]] = upper[person]
                    needs -= people.effects[:, person] * gains[person]
                    money_left -= step
                else:
                    passed_over.append(person)
            if len(passed_over) == len(queue):
                break
            queue = passed_over
        return raises

    def _in_money(self, raises: Array) -> Array:
        money = np.zeros(len(self.caps))
        money[self._rows] = self._people.pay * np.minimum(np.expm1(raises), self.caps[self._rows])
        return money

    def _cost(self, raises: Array) -> float:
        return float(self._people.pay @ np.expm1(raises))

    def _standings(self, money: Array | float) -> Array:
        payroll = self.analysis.payroll
        new = NewPay(payroll, payroll.pay + money / payroll.hours)
        return np.array([goal.standing(new) for goal in self.goals])

    def _standings_at(self, gap: float) -> Array:
        """Just inside that gap."""
        return np.array([goal.standing_at(gap) for goal in self.goals]) + MARGIN

    def _widest_gap(self, standings: Array) -> float:
        return max(goal.gap_at(standing) for goal, standing in zip(self.goals, standings, strict=True))

    def _raises_for_target(self, rule: AllocationRule, target: float, budget: float | None) -> Array:
        """The standings are not quite linear in the raises. This corrects for that until both settle."""
        start = self._standings(0.0)
        for _ in range(MOST_REFITS):
            raises = self._raises_within_budget(rule, start, target, budget)
            corrected_start = self._standings(self._in_money(raises)) - self._people.effects @ raises
            if np.abs(corrected_start - start).max() < MARGIN / 10:
                break
            start = corrected_start
        return raises

    def _raises_within_budget(self, rule: AllocationRule, start: Array, target: float, budget: float | None) -> Array:
        """Those that take all gaps from their `start` to the target, or else to the least that the budget buys."""
        raises = rule.solve(self._standings_at(target) - start)
        if budget is None or self._cost(raises) <= budget:
            return raises

        # The root that is found may be just over the budget, so the dearest trial that is within it is kept.
        dearest_affordable = np.zeros_like(raises)

        def overspending(gap: float) -> float:
            nonlocal dearest_affordable
            trial = rule.solve(self._standings_at(gap) - start)
            cost = self._cost(trial)
            if self._cost(dearest_affordable) <= cost <= budget:
                dearest_affordable = trial
            return cost - budget * (1 - 1e-9)

        scipy.optimize.brentq(overspending, target, self._widest_gap(start - 2 * MARGIN), xtol=1e-13)
        return dearest_affordable

    @cached_property
    def cost_curves(self) -> pd.DataFrame:
        """For each rule, the cost of ever smaller gaps, each checked by a refit. `gap` is the widest that is left."""
        points = []
        for name, rule_class in RULES.items():
            # No other rule can tell whom to raise outside the groups.
            planner = self if rule_class is LeastCost else replace(self, anyone=False)
            if planner.can_raise:
                points += [(name, gap, cost) for gap, cost in planner._cost_curve(rule_class)]
        return pd.DataFrame(points, columns=["rule", "gap", "cost"])

    def _cost_curve(self, rule_class: type[AllocationRule]) -> Iterator[tuple[float, float]]:
        """Pairs of the widest gap and its cost, up to no gap or to the first aim that the caps keep out of reach."""
        rule = rule_class(self._people)
        start = self._standings(0.0)
        for aim in np.linspace(min(start.min(), 0.0), 0.0, CURVE_POINTS):
            needs = aim - start
            raises = rule.solve(needs)
            yield float(self.gaps_after(self._in_money(raises)).max()), self._cost(raises)
            if (self._people.effects @ raises < needs - 1e-6).any():
                return
