"""Raises that move some coefficients far enough. A raise x is in logs, and costs pay times (exp(x) - 1).

Raising person i by x moves group j's coefficient by effects[j, i] x. Under each rule, all raises follow from one
parameter for each group. That parameter is 0, or else just large enough for its group, and the groups are set in turn.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.errors import SolverError
from fairstats.solvers.raises import cheapest_multipliers, most_slack

MOST_SWEEPS = 2_000
# The raises have settled when a sweep over the groups moves no coefficient by this much.
TOLERANCE = 1e-11
# cvxpy solves the cheapest plan on at most this many people. Its multipliers are then polished on all of them.
PROGRAM_ROWS = 2_000
# Needs that can be exceeded by less than this leave no room to spare.
LEAST_SLACK = 1e-7

EVERYONE = slice(None)


@dataclass(frozen=True, eq=False, kw_only=True)
class EligibleEmployees:
    """The people who may get a raise.

    Attributes
    ----------
    effects : (groups, people), how far a raise of 1 in logs moves each group's coefficient
    membership : (groups, people), who is in each group
    caps : the largest raise that each may get, in logs
    shortfall : how far each is below their expected pay, in logs
    """

    effects: Array
    membership: Array
    pay: Array
    caps: Array
    shortfall: Array


class AllocationRule(ABC):
    """A way to share out raises.

    A person's raise follows from a level: the groups' `parameters` times the person's `loadings`, joined by `combine`.
    The rule remembers its last parameters, to start the next solution from.
    """

    title: ClassVar[str]
    combine: ClassVar[np.ufunc] = np.add

    def __init__(self, people: EligibleEmployees) -> None:
        self.people = people
        self.parameters = np.zeros(len(people.effects))
        self.loadings = people.membership.astype(float)
        # Past this, a larger parameter changes nothing.
        self.largest_parameter = float(np.ptp(people.shortfall) + people.caps.max())
        # A category's gap depends on its own few people, and an adjusted gap on everyone.
        is_concerned = (people.effects != 0) | people.membership
        self._concerned: list[Array | slice] = [
            EVERYONE if rows.mean() > 0.5 else np.flatnonzero(rows) for rows in is_concerned
        ]

    @abstractmethod
    def raise_function(self, rows: Array | slice) -> Callable[[Array], Array]:
        """From some people's levels to their raises, before those are kept between 0 and the caps."""

    def _levels(self, parameters: Array) -> Array:
        return np.asarray(self.combine.reduce(parameters[:, None] * self.loadings))

    def _raises(self, levels: Array) -> Array:
        return np.clip(self.raise_function(EVERYONE)(levels), 0, self.people.caps)

    def solve(self, needs: Array) -> Array:
        """Raises that move each coefficient by its need. A group that cannot get there gets all that it can."""
        last_moves = np.full(len(needs), np.inf)
        for _ in range(MOST_SWEEPS):
            for group, need in enumerate(needs):
                self.parameters[group] = self._least_parameter(group, need)
            raises = self._raises(self._levels(self.parameters))
            moves = self.people.effects @ raises
            if len(needs) == 1 or np.abs(moves - last_moves).max() < TOLERANCE:
                return raises
            last_moves = moves
        raise SolverError("The raises for these groups did not settle. Close fewer gaps at once, or try another rule.")

    def _least_parameter(self, group: int, need: float) -> float:
        """The one that just meets a group's need, with the other groups' parameters as they are."""
        other_parameters = self.parameters.copy()
        other_parameters[group] = 0.0
        concerned = self._concerned[group]
        base_levels = self.combine.reduce(other_parameters[:, None] * self.loadings[:, concerned])
        base_raises = np.clip(self.raise_function(concerned)(base_levels), 0, self.people.caps[concerned])
        unmet = need - self.people.effects[group][concerned] @ base_raises
        if unmet <= 0:
            return 0.0

        # Only the people who load on this group change during the search.
        changing = np.flatnonzero(self.loadings[group][concerned])
        rows = np.arange(len(self.people.pay))[concerned][changing]
        effects = self.people.effects[group][rows]
        loadings = self.loadings[group][rows]
        caps = self.people.caps[rows]
        base_levels = base_levels[changing]
        base_raises = base_raises[changing]
        raise_at = self.raise_function(rows)

        @cache
        def surplus(parameter: float) -> float:
            levels = self.combine(base_levels, parameter * loadings)
            raises = np.clip(raise_at(levels), 0, caps)
            return float(effects @ (raises - base_raises) - unmet)

        return _root_near(surplus, self.parameters[group], self.largest_parameter)


def _root_near(function: Callable[[float], float], guess: float, largest: float) -> float:
    """Where a function that is negative at 0 reaches 0, or `largest` if it does not. A `guess` of 0 is none."""
    low = 0.0
    high = min(1.01 * guess if guess else 0.1, largest)
    while function(high) < 0:
        if high >= largest:
            return largest
        low = high
        high = min(3 * high, largest)

    just_below_guess = 0.99 * guess
    if low < just_below_guess and function(just_below_guess) < 0:
        low = just_below_guess
    return float(scipy.optimize.brentq(function, low, high, xtol=1e-13))


class UnderpaidFirst(AllocationRule):
    """Each group has a floor, as a share of expected pay. Everyone below a floor of theirs is lifted to it."""

    title = "the underpaid first"
    combine = np.maximum

    def raise_function(self, rows: Array | slice) -> Callable[[Array], Array]:
        # At level 0 the floor is where the most underpaid person stands.
        above_lowest = self.people.shortfall.max() - self.people.shortfall[rows]
        return lambda levels: levels - above_lowest


class UniformPercentage(AllocationRule):
    """Each group has one percentage. Someone in two groups gets both."""

    title = "one percentage for each group"

    def raise_function(self, rows: Array | slice) -> Callable[[Array], Array]:
        return lambda levels: levels


class LeastCost(AllocationRule):
    """The convex program of Anderson et al. (2019). The parameters are its multipliers, in `_multiplier_units`.

    A raise goes on until its marginal cost, pay times exp(x), is what it is worth at those prices. Setting the
    multipliers in turn climbs the concave dual, so where they settle the plan is the cheapest.
    """

    title = "least cost"

    def __init__(self, people: EligibleEmployees) -> None:
        super().__init__(people)
        self._multiplier_units = people.pay.mean() / np.abs(people.effects).max(axis=1, initial=1e-300)
        self.loadings = people.effects * self._multiplier_units[:, None] / people.pay
        self.largest_parameter = 1e12
        # Needs up to any of these can all be met. The first is what raising everyone in the groups does.
        full_raises = people.caps * people.membership.any(axis=0)
        self._attainable = [people.effects @ full_raises - LEAST_SLACK]

    def raise_function(self, rows: Array | slice) -> Callable[[Array], Array]:
        return lambda levels: np.log(np.maximum(levels, 1.0))

    def solve(self, needs: Array) -> Array:
        may_conflict = len(needs) > 1 and not any((needs <= attainable).all() for attainable in self._attainable)
        if may_conflict:
            slack, raises = self._most_slack(needs)
            self._attainable.append(needs + slack - LEAST_SLACK)
            if slack < LEAST_SLACK:  # with no room to spare, no multipliers are finite
                return raises

        has_warm_start = 0 < self.parameters.max() < 1e3
        if not has_warm_start:
            self.parameters = self._approximate_multipliers(needs)
        return super().solve(needs)

    def _approximate_multipliers(self, needs: Array) -> Array:
        """From people evenly spaced in the order of pay, who stand for all. Zeros if those cannot meet the needs."""
        people = self.people
        spacing = math.ceil(len(people.pay) / PROGRAM_ROWS)
        sample = np.argsort(people.pay)[::spacing]
        effects = people.effects[:, sample] * len(people.pay) / len(sample)

        costs = people.pay[sample] / people.pay.mean()
        multipliers = cheapest_multipliers(costs, effects, needs, people.caps[sample])
        if multipliers is None:
            return np.zeros(len(needs))
        return np.asarray(multipliers * people.pay.sum() / self._multiplier_units)

    def _most_slack(self, needs: Array) -> tuple[float, Array]:
        """The most by which every need can be exceeded at once, and raises that do it."""
        answer = most_slack(self.people.effects, needs, self.people.caps)
        if answer is None:
            raise SolverError("cvxpy could not find how far these raises can go. Try another rule.")
        return answer


RULES: dict[str, type[AllocationRule]] = {
    "underpaid": UnderpaidFirst,
    "least_cost": LeastCost,
    "uniform": UniformPercentage,
}
