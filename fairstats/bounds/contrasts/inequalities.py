"""What bounds on ratios and gaps share: each inequality is a contrast of two groups' means."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from fairstats.bounds.base import Bound, Context, Equations, Inequalities, Influence, TableRow
from fairstats.bounds.contrasts.groups import Groups
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array, ratio
from fairstats.errors import InputError, check_flag, check_number


@dataclass(frozen=True)
class GroupBound(Bound):
    """A bound that compares groups. `ImpactRatio` says what its settings mean."""

    _: KW_ONLY
    on: Any = None
    intersections: bool = False
    min_share: float = 0.02

    compares = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_flag("intersections", self.intersections)
        check_number("min_share", self.min_share, 0, 1)
        if self.on is None:
            return
        names = [self.on] if isinstance(self.on, str) else self.on
        if not isinstance(names, list | tuple) or not names or not all(isinstance(name, str) for name in names):
            raise InputError(f'on must name one attribute or several, as in on=["race", "sex"], not {self.on!r}.')
        object.__setattr__(self, "on", tuple(names))

    def groups(self, context: Context, outcome: float | None = None) -> Groups:
        """Those that it compares: among everyone, or among the rows with this response."""
        return Groups.of(context, self.on, self.intersections, self.min_share, outcome, ratios=self.lower)


class Contrasts(Inequalities):
    """A bound with a lower limit is on the ratio of a group's mean to its reference's. Any other is on the gap.

    A gap to a named reference is bounded both ways, by two inequalities. Without one, every ordered pair has its own.

    Attributes
    ----------
    first, second : for each inequality, the numbers of the group that may not fall behind, and of the other
    named : for each inequality, whether the caller chose the reference
    """

    def __init__(self, bound: Bound, groups: Groups) -> None:
        pairs = np.arange(len(groups.comparisons))
        reversed_pairs = pairs[:0] if bound.lower else pairs[groups.named]
        pair_of_inequality = np.r_[pairs, reversed_pairs]
        super().__init__(bound, [groups.comparisons[pair] for pair in pair_of_inequality], groups.notes)
        self.groups = groups
        self.named = groups.named[pair_of_inequality]
        self.first = np.r_[groups.first, groups.second[reversed_pairs]]
        self.second = np.r_[groups.second, groups.first[reversed_pairs]]

    def compare(self, means: Array) -> Array:
        """Each ratio, first / second, or each gap, second - first, from the groups' means."""
        first = means[self.first]
        second = means[self.second]
        if not self.bound.lower:
            return second - first
        return np.where((second == 0) & (first > 0), np.inf, ratio(first, second))

    def contrast(self, limits: Array) -> tuple[Array, Array]:
        """C and c, for which the slacks are C @ means + c.

        A ratio's slack is first - limit * second, and a gap's is first - second + limit.
        """
        inequalities = np.arange(len(self))
        matrix = np.zeros((len(self), len(self.groups.sizes)))
        matrix[inequalities, self.first] = 1.0
        if self.bound.lower:
            matrix[inequalities, self.second] = -limits
            return matrix, np.zeros_like(limits)
        matrix[inequalities, self.second] = -1.0
        return matrix, limits

    def table_rows(self, values: Array) -> list[TableRow]:
        """A row for each group, with its worst comparison. As in an audit, the best-off group is its own reference."""
        by_group: dict[tuple[Any, ...], list[int]] = {}
        for position, comparison in enumerate(self.comparisons):
            by_group.setdefault((comparison.attribute, comparison.group), []).append(position)
        equality = 1.0 if self.bound.lower else 0.0
        disadvantage = np.nan_to_num(equality - values if self.bound.lower else values, nan=-np.inf)

        rows = []
        for positions in map(np.array, by_group.values()):
            worst = positions[disadvantage[positions].argmax()]
            comparison = self.comparisons[worst]
            is_best_off = disadvantage[worst] < 0 and not np.isnan(values[worst])
            if is_best_off and not self.named[worst]:
                rows.append(TableRow(comparison._replace(reference=comparison.group), equality, positions))
            else:
                rows.append(TableRow(comparison, float(values[worst]), positions))
        return rows

    def mean_equations(
        self,
        *,
        matrix: Array,
        shares: Array,
        means: Array,
        jacobian: Array,
        row_terms: Callable[[Rows], tuple[Array, Array]],
        hessian: Callable[[Array], Array],
    ) -> Equations:
        """The equations for the contrasts in `matrix`, of groups that have these `shares` of all rows.

        `row_terms` gives each row's value and its gradient, whose means by group are `means` and `jacobian`. A row's
        influence on its group's mean of either is its own term less that mean, over the group's share.
        """
        members = self.groups.members

        def influence(rows: Rows, multipliers: Array) -> Influence:
            values, gradients = row_terms(rows)
            belongs = members(rows, whole=False).T
            # What a member of each group counts for: in each equation, and in their sum under the multipliers.
            in_equations = (matrix / shares).T
            in_sum = multipliers @ matrix / shares
            on_gradient = (belongs @ in_sum)[:, None] * gradients - belongs @ (in_sum[:, None] * jacobian)
            on_equations = (belongs @ in_equations) * values[:, None] - belongs @ (in_equations * means[:, None])
            return Influence.dense(on_gradient, on_equations)

        return Equations(matrix @ jacobian, hessian, influence, of_applicants=True)
