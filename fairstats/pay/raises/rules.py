"""Raises that move some coefficients far enough. A raise x is in logs, and costs pay times (exp(x) - 1).

Raising row i by x moves group j's coefficient by effects[j, i] x. Under each rule, all raises follow from one number
for each group. That number is 0, or else just large enough for its group, and the groups are set in turn.
"""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np
import scipy

from fairstats.core.arrays import Array
from fairstats.errors import SolverError

SWEEPS, TOLERANCE = 2_000, 1e-11
# cvxpy solves the cheapest plan on at most this many people. Its multipliers are then polished on all of them.
PROGRAM_ROWS = 2_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidates:
    """The people who may get a raise.

    Attributes
    ----------
    effects, members : (groups, people)
    most : the largest raise that each may get
    shortfall : how far each is below their expected pay, in logs
    """

    effects: Array
    members: Array
    pay: Array
    most: Array
    shortfall: Array


class Rule(ABC):
    """A person's raise follows from a level: the groups' numbers times their `loadings`, joined by `combine`.

    The rule remembers its last solution, to start the next one from.
    """

    title: ClassVar[str]
    combine: ClassVar[np.ufunc] = np.add

    def __init__(self, people: Candidates) -> None:
        self.people, self.numbers = people, np.zeros(len(people.effects))
        self.loadings = people.members.astype(float)
        # Past this number nothing changes.
        self.highest = float(np.ptp(people.shortfall) + people.most.max())

    @abstractmethod
    def uncapped(self, rows: Array | slice) -> Callable[[Array], Array]:
        """Some people's raises, from their levels."""

    def _level(self, numbers: Array) -> Array:
        return np.asarray(self.combine.reduce(numbers[:, None] * self.loadings))

    def solve(self, need: Array) -> Array:
        """Raises that move each coefficient by its `need`. A group that cannot get there gets all that it can."""
        moved = np.full(len(need), np.inf)
        for _ in range(SWEEPS):
            for group in range(len(need)):
                self.numbers[group] = self._settle(group, need[group])
            raises = np.clip(self.uncapped(slice(None))(self._level(self.numbers)), 0, self.people.most)
            before, moved = moved, self.people.effects @ raises
            if len(need) == 1 or np.abs(moved - before).max() < TOLERANCE:
                return raises
        raise SolverError("The raises for these groups did not settle. Close fewer gaps at once, or try another rule.")

    def _settle(self, group: int, need: float) -> float:
        people, rows, last = self.people, np.flatnonzero(self.loadings[group]), self.numbers[group]
        others = self._level(np.where(np.arange(len(self.numbers)) == group, 0.0, self.numbers))
        without = np.clip(self.uncapped(slice(None))(others), 0, people.most)
        if (short := need - people.effects[group] @ without) <= 0:
            return 0.0
        arrays = people.effects[group], self.loadings[group], others, without, people.most
        (effects, loadings, others, without, most), uncapped = (each[rows] for each in arrays), self.uncapped(rows)

        @cache
        def excess(number: float) -> float:
            return float(
                effects @ (np.clip(uncapped(self.combine(others, number * loadings)), 0, most) - without) - short
            )

        low, high = 0.0, min(1.01 * last or 0.1, self.highest)
        while excess(high) < 0:
            if high >= self.highest:
                return self.highest
            low, high = high, min(3 * high, self.highest)
        low = 0.99 * last if low < 0.99 * last and excess(0.99 * last) < 0 else low
        return float(scipy.optimize.brentq(excess, low, high, xtol=1e-13))


class Underpaid(Rule):
    """Each group has a floor, as a share of expected pay. Everyone below a floor of theirs is lifted to it."""

    title, combine = "the underpaid first", np.maximum

    def uncapped(self, rows: Array | slice) -> Callable[[Array], Array]:
        return partial(np.add, self.people.shortfall[rows] - self.people.shortfall.max())


class Uniform(Rule):
    """Each group has one percentage. Someone in two groups gets both."""

    title = "one percentage for each group"

    def uncapped(self, rows: Array | slice) -> Callable[[Array], Array]:
        return lambda level: level


class LeastCost(Rule):
    """The convex program of Anderson et al. (2019). The numbers are its multipliers, in units of `_unit`.

    A raise goes on until its marginal cost, pay times exp(x), is what it is worth at those prices. Setting the
    multipliers in turn climbs the concave dual, so where they settle the plan is the cheapest.
    """

    title = "least cost"

    def __init__(self, people: Candidates) -> None:
        super().__init__(people)
        self._unit = people.pay.mean() / np.abs(people.effects).max(axis=1, initial=1e-300)
        self.loadings, self.highest = people.effects * self._unit[:, None] / people.pay, 1e12
        # Needs up to any of these can all be met. The first is what raising everyone in the groups does.
        self._met = [people.effects @ (people.most * people.members.any(axis=0)) - 1e-7]

    def uncapped(self, rows: Array | slice) -> Callable[[Array], Array]:
        return lambda level: np.log(np.maximum(level, 1.0))

    def solve(self, need: Array) -> Array:
        if len(need) > 1 and not any((need <= met).all() for met in self._met):  # the groups' needs may conflict
            spare, nearest = self._nearest(need)
            self._met.append(need + spare - 1e-7)
            if spare < 1e-7:  # with no room to spare, no multipliers are finite
                return nearest
        if not 0 < self.numbers.max() < 1e3:
            self.numbers = self._program(need)
        return super().solve(need)

    def _program(self, need: Array) -> Array:
        """The multipliers, from evenly spaced people who stand for all. Zeros if those cannot meet the need."""
        import cvxpy as cp

        people = self.people
        some = np.argsort(people.pay)[:: -(-len(people.pay) // PROGRAM_ROWS)]
        x, effects = cp.Variable(len(some), nonneg=True), people.effects[:, some] * len(people.pay) / len(some)
        enough = effects @ x >= need
        cost = people.pay[some] / people.pay.mean() @ cp.exp(x) / len(some)
        solved = _solved(cp.Problem(cp.Minimize(cost), [enough, x <= people.most[some]]))
        return np.maximum(enough.dual_value, 0) * people.pay.sum() / self._unit if solved else 0 * need

    def _nearest(self, need: Array) -> tuple[float, Array]:
        """The most by which every need can be exceeded at once, and raises that do it."""
        import cvxpy as cp

        people, spare = self.people, cp.Variable()
        x = cp.Variable(len(people.pay), nonneg=True)
        if not _solved(cp.Problem(cp.Maximize(spare), [people.effects @ x >= need + spare, x <= people.most])):
            raise SolverError("cvxpy could not find how far these raises can go. Try another rule.")
        return float(np.asarray(spare.value)), np.clip(np.asarray(x.value), 0, people.most)


def _solved(problem: Any) -> bool:
    import cvxpy as cp

    with warnings.catch_warnings(), suppress(cp.SolverError):
        warnings.simplefilter("ignore", UserWarning)  # an inaccurate answer is polished or checked
        problem.solve(solver=cp.CLARABEL)
    return problem.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)


RULES: dict[str, type[Rule]] = {"underpaid": Underpaid, "least_cost": LeastCost, "uniform": Uniform}
