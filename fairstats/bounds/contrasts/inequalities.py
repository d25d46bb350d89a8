"""What bounds on ratios and gaps share: each inequality is a contrast of two groups' means."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from fairstats.bounds.base import Bound, Comparison, Context, Equations, Inequalities
from fairstats.bounds.contrasts.groups import Groups
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array, ratio
from fairstats.errors import InputError, check_flag, check_number


@dataclass(frozen=True)
class GroupBound(Bound):
    _: KW_ONLY
    on: Any = None
    intersections: bool = False
    min_share: float = 0.02

    compares = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_flag("intersections", self.intersections)
        check_number("min_share", self.min_share, 0, 1)
        on = [self.on] if isinstance(self.on, str) else self.on
        if on is not None:
            if not isinstance(on, list | tuple) or not on or not all(isinstance(name, str) for name in on):
                raise InputError(f'on must name one attribute or several, as in on=["race", "sex"], not {self.on!r}.')
            object.__setattr__(self, "on", tuple(on))

    def groups(self, context: Context, outcome: float | None = None) -> Groups:
        return Groups.of(context, self.on, self.intersections, self.min_share, outcome, ratios=self.lower)


class Contrasts(Inequalities):
    """A bound with a lower limit is on the ratio of a group's mean to its reference's. Any other is on the gap.

    A gap to a named reference is bounded both ways, by two inequalities. Without one, every ordered pair has its own.
    """

    def __init__(self, bound: Bound, groups: Groups) -> None:
        pairs = np.arange(len(groups.comparisons))
        turned = pairs[:0] if bound.lower else pairs[groups.named]
        super().__init__(bound, [groups.comparisons[at] for at in np.r_[pairs, turned]], groups.notes)
        self.groups, self.named = groups, groups.named[np.r_[pairs, turned]]
        self.first, self.second = np.r_[groups.first, groups.second[turned]], np.r_[groups.second, groups.first[turned]]

    def compare(self, means: Array) -> Array:
        mine, theirs = means[self.first], means[self.second]
        return np.where((theirs == 0) & (mine > 0), np.inf, ratio(mine, theirs)) if self.bound.lower else theirs - mine

    def contrast(self, limits: Array) -> tuple[Array, Array]:
        """C and c, for which each slack is C @ means + c."""
        matrix, each = np.zeros((len(self), len(self.groups.sizes))), np.arange(len(self))
        matrix[each, self.first], matrix[each, self.second] = 1.0, -limits if self.bound.lower else -1.0
        return matrix, 0 * limits if self.bound.lower else limits

    def shown(self, values: Array) -> list[tuple[Comparison, float, Array]]:
        """A row for each group, with its worst comparison. As in an audit, the best-off group is its own reference."""
        by_group: dict[tuple[Any, ...], list[int]] = {}
        for at, each in enumerate(self.comparisons):
            by_group.setdefault(each[:2], []).append(at)
        found, badness = [], np.nan_to_num(-values if self.bound.lower else values, nan=-np.inf)
        for places in map(np.array, by_group.values()):
            at, even = places[badness[places].argmax()], float(self.bound.lower)
            each, value = self.comparisons[at], float(values[at])
            best_off = not self.named[at] and (value > even if self.bound.lower else value < even)
            found.append((each._replace(reference=each.group), even, places) if best_off else (each, value, places))
        return found

    def mean_equations(
        self,
        matrix: Array,
        shares: Array,
        means: Array,
        jacobian: Array,
        row_terms: Callable[[Rows], tuple[Array, Array]],
        hessian: Callable[[Array], Array],
    ) -> Equations:
        """For the contrasts in `matrix`, of groups that have these `shares` of all rows.

        `row_terms` gives each row's value and its gradient, whose means by group are `means` and `jacobian`.
        """
        members = self.groups.members

        def terms(rows: Rows, multipliers: Array) -> tuple[Array, Array]:
            (values, gradients), belongs = row_terms(rows), members(rows, whole=False).T
            each, pulls = (matrix / shares).T, multipliers @ matrix / shares
            return (
                (belongs @ pulls)[:, None] * gradients - belongs @ (pulls[:, None] * jacobian),
                (belongs @ each) * values[:, None] - belongs @ (each * means[:, None]),
            )

        return Equations(matrix @ jacobian, hessian, terms)


def second_derivatives(gradient: Callable[[Array], Array], point: Array, step: float) -> Array:
    """By forward differences."""
    here = gradient(point)
    found = np.array([(gradient(point + step * axis) - here) / step for axis in np.eye(len(point))])
    return (found + found.T) / 2
