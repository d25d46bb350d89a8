"""One attribute's groups against its reference, or an intersection's: their raw and adjusted gaps."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from fairstats.audit.reading.grouping import Grouping
from fairstats.core.arrays import Array, ratio
from fairstats.data.columns import Label
from fairstats.pay.disclosure.publication import OTHERS, REMAINDER, Shown
from fairstats.pay.gaps.model import PayModel
from fairstats.pay.gaps.raw import QUARTILES, GroupAverages, quartile_membership, relative_gap
from fairstats.pay.options import GapOptions
from fairstats.pay.payroll import Payroll
from fairstats.pay.references import is_intersection

# The name of an attribute or intersection, and the label of one of its groups.
GroupKey = tuple[str, Label]


@dataclass(frozen=True, eq=False)
class GroupCoefficients:
    """Each group's coefficient, standard error and degrees of freedom. They are NaN where it has no adjusted gap."""

    coef: Array
    se: Array
    df: Array


@dataclass(frozen=True, eq=False)
class GroupComparison:
    """The groups of one attribute or intersection, each set against the reference.

    `groups` and `reference` are codes of the grouping, and the first include the second. Arrays have an entry for each
    of the groups, and a `position` is a place among them. A dict of arrays holds columns of `GapResults.gaps`,
    with NaN for whatever is not `shown`. The last of the groups may be the remainder.
    """

    payroll: Payroll
    grouping: Grouping
    groups: list[int]
    reference: int
    options: GapOptions
    model: PayModel | None
    shown: Shown

    @classmethod
    def of(
        cls,
        payroll: Payroll,
        grouping: Grouping,
        reference: int,
        options: GapOptions,
        model: PayModel | None,
        shown: Shown,
    ) -> GroupComparison:
        """Of the known groups that occur, and of the reference even if it does not."""
        codes = np.unique(np.r_[grouping.codes(payroll.codes), reference])
        groups = codes[codes < grouping.size].tolist()
        if shown.has_remainder:
            groups.append(REMAINDER)
        return cls(payroll, grouping, groups, reference, options, model, shown)

    @property
    def name(self) -> str:
        return self.grouping.name

    @property
    def is_intersection(self) -> bool:
        return is_intersection(self.grouping)

    @cached_property
    def codes(self) -> Array:
        """The group of each row that was given."""
        return self.grouping.codes(self.payroll.codes)

    @cached_property
    def keys(self) -> list[GroupKey]:
        return [(self.name, OTHERS if code == REMAINDER else self.grouping.label(code)) for code in self.groups]

    @property
    def reference_position(self) -> int:
        return self.groups.index(self.reference)

    @property
    def reference_label(self) -> Label:
        return self.grouping.label(self.reference)

    def rows_by_group(self, among: Array) -> list[Array]:
        """Each group's rows, of those in a mask."""
        return [np.flatnonzero(among & self.members(code)) for code in self.groups]

    def members(self, code: int) -> Array:
        """Which of the rows that were given are in a group, or in the remainder."""
        return ~np.isin(self.codes, list(self.shown.apart)) if code == REMAINDER else np.asarray(self.codes == code)

    def _among(self, codes: frozenset[int]) -> Array:
        return np.array([code in codes for code in self.groups])

    @cached_property
    def is_shown(self) -> Array:
        """For each group, whether its number and its pay are."""
        return self._among(self.shown.pay)

    def in_group(self, position: int) -> Array:
        """Which rows of the regression are in a group."""
        return np.asarray(self.codes[self.payroll.modelled] == self.groups[position])

    def _averages(self, amounts: Array, among: Array) -> GroupAverages:
        return GroupAverages.of(amounts, self.payroll.weights, self.rows_by_group(among), self.options.min_size)

    @cached_property
    def pay(self) -> GroupAverages:
        """Of every group that is large enough, shown or not."""
        return self._averages(self.payroll.pay, self.payroll.paid)

    @cached_property
    def raw(self) -> dict[str, Array]:
        """Mean and median pay, and the gaps in them."""
        pay = self.pay.only(self.is_shown)
        return {
            "n": pay.counts,
            "mean": pay.means,
            "median": pay.medians,
            "mean_gap": relative_gap(pay.means, self.reference_position),
            "median_gap": relative_gap(pay.medians, self.reference_position),
        }

    @cached_property
    def _total(self) -> GroupAverages:
        if self.payroll.variable_pay is None:
            return self.pay
        return self._averages(self.payroll.total_pay, self.payroll.paid)

    @property
    def exact_total_gaps(self) -> Array:
        """In mean total pay, shown or not."""
        return relative_gap(self._total.means, self.reference_position)

    @property
    def total_pay(self) -> dict[str, Array]:
        """The gaps in ordinary and variable pay together.

        Less the ordinary pay, the mean gives the variable pay of those who get any. If they are too few, it is cut to
        a whole percent. That is towards zero, so that it reaches a limit only if the exact gap does.
        """
        total = self._total.only(self.is_shown)
        gaps = relative_gap(total.means, self.reference_position)
        is_exact = self._among(self.shown.total) & (self.reference in self.shown.total)
        return {
            "total_gap": np.where(is_exact, gaps, np.trunc(np.round(100 * gaps, 9)) / 100),
            "total_median_gap": relative_gap(total.medians, self.reference_position),
        }

    @property
    def variable_pay(self) -> dict[str, Array]:
        """The gaps are among those who get any. Someone without ordinary pay may still have had a bonus."""
        amounts = self.payroll.variable_pay
        if amounts is None:
            return {}
        gets_any = amounts > 0
        has_weight = self.payroll.weights > 0
        is_shown = self._among(self.shown.variable)
        received = self._averages(amounts, gets_any & has_weight).only(is_shown)
        return {
            "variable_n": received.counts,
            "variable_share": self._averages(gets_any, has_weight).only(is_shown).means,
            "variable_mean_gap": relative_gap(received.means, self.reference_position),
            "variable_median_gap": relative_gap(received.medians, self.reference_position),
        }

    @property
    def marks(self) -> dict[str, Array]:
        """Which group is the reference, which are too small to publish, and which are held back for any reason."""
        return {
            "reference": np.array(self.groups) == self.reference,
            "small": self.pay.counts < self.options.min_size,
            "held_back": ~self.is_shown,
        }

    def quartiles(self, pay: Array) -> tuple[Array, Array]:
        """(groups, quartiles): the number of people, and their share of the weight, when all are ranked by this pay.

        If only a few people are in no row that is shown, the totals would give their quartiles. So they are not ranked.
        """
        payroll = self.payroll
        in_shown_rows = np.zeros(len(pay), dtype=bool)
        for code in self.shown.pay:
            in_shown_rows |= self.members(code)
        is_left_over = payroll.paid & ~in_shown_rows
        ranked = payroll.paid & in_shown_rows if is_left_over.sum() < self.options.min_size else payroll.paid
        membership = np.zeros((len(pay), len(QUARTILES)))
        if ranked.any():
            membership[ranked] = quartile_membership(pay[ranked], payroll.weights[ranked])

        # A share is of those whose group is known, unless some of those are hidden among the rest.
        hides_a_group = (is_left_over & (self.codes < self.grouping.size)).any()
        totals = (payroll.weights * (ranked if hides_a_group else in_shown_rows)) @ membership
        rows_by_group = self.rows_by_group(ranked)
        counts = np.array([membership[rows].sum(axis=0) for rows in rows_by_group])
        shares = ratio(np.array([payroll.weights[rows] @ membership[rows] for rows in rows_by_group]), totals)
        is_shown = self.is_shown[:, None]
        return np.where(is_shown, counts, np.nan), np.where(is_shown, shares, np.nan)

    @cached_property
    def modelled_pay(self) -> GroupAverages:
        """Of the people who are in the regression."""
        return self._averages(self.payroll.pay, self.payroll.modelled)

    def _raw_coefficients(self) -> Array:
        """What the coefficients would be without controls: each group's mean response, less the reference's."""
        modelled = self.payroll.modelled
        response = np.zeros(len(modelled))
        response[modelled] = self.payroll.response
        means = self._averages(response, modelled).only(self.is_shown).means
        return np.asarray(means - means[self.reference_position])

    def column(self, position: int) -> int | None:
        """A group's column in the regression, if the group is large enough to publish and the data settles its gap."""
        counts = self.modelled_pay.counts
        if self.model is None or min(counts[position], counts[self.reference_position]) < self.options.min_size:
            return None
        if self._must_hide_coefficient(position):
            return None
        column = self.model.group_columns.get((self.name, self.groups[position]))
        if column is None or not self.model.regression.identified[column]:
            return None
        return column

    def _must_hide_coefficient(self, position: int) -> bool:
        """An adjusted gap is no sum of pay, so as a rule it can stand where a mean cannot.

        But an intersection's can come close to that, and one in money gives the reference's mean.
        """
        if self.is_intersection and self.groups[position] not in self.shown.apart:
            return True
        return not self.payroll.in_logs and self.reference not in self.shown.pay

    @cached_property
    def coefficients(self) -> GroupCoefficients:
        coef, se, df = np.full((3, len(self.groups)), np.nan)
        for position in range(len(self.groups)):
            column = self.column(position)
            if self.model is None or column is None:
                continue
            regression = self.model.regression
            row_weights = regression.coefficient_row_weights(column)
            df[position] = regression.df(row_weights)
            if not np.isnan(df[position]):
                coef[position] = self.model.fit.coefficients[column]
                se[position] = regression.standard_error(row_weights * regression.adjusted_residuals(self.model.fit))
        return GroupCoefficients(coef, se, df)

    def has_adjusted_gap(self, position: int) -> bool:
        """The reference has none."""
        return not np.isnan(self.coefficients.coef[position])

    def adjusted_gaps(self) -> list[GroupGap]:
        """Of the groups that have one."""
        return [GroupGap(self, position) for position in range(len(self.groups)) if self.has_adjusted_gap(position)]

    def as_gap(self, coefficient: Any) -> Array:
        """How much less a group with this coefficient is paid, as a share of the reference's pay."""
        if self.payroll.in_logs:
            return np.asarray(-np.expm1(coefficient))
        return np.asarray(-coefficient / self.pay.means[self.reference_position])

    def _as_coefficient(self, gap: float) -> float:
        """The inverse of `as_gap`."""
        if self.payroll.in_logs:
            return float(np.log1p(-gap))
        return float(-gap * self.pay.means[self.reference_position])

    def _as_amounts(self, coefficients: Array) -> Array:
        """The money by which each group's mean pay would rise if its coefficient were 0."""
        if self.payroll.in_logs:
            return np.asarray(self.raw["mean"] * np.expm1(-coefficients))
        return -coefficients

    @cached_property
    def adjusted(self) -> dict[str, Array]:
        """The adjusted gaps as shares, in money and as coefficients, with their t intervals."""
        coef = self.coefficients.coef
        se = self.coefficients.se
        df = self.coefficients.df
        half_width = scipy.special.stdtrit(df, (1 + self.options.level) / 2) * se
        low = coef - half_width
        high = coef + half_width
        # exp(c) is too large on average, by the factor exp(v / 2) (Kennedy, 1981).
        corrected = coef - se**2 / 2 if self.payroll.in_logs else coef

        # A gap falls as its coefficient rises, so the ends of the interval change places.
        columns = {
            "adjusted_gap": self.as_gap(corrected),
            "adjusted_gap_low": self.as_gap(high),
            "adjusted_gap_high": self.as_gap(low),
            "adjusted_amount": self._as_amounts(corrected),
            "adjusted_amount_low": self._as_amounts(high),
            "adjusted_amount_high": self._as_amounts(low),
            "coef": coef.copy(),
            "se": se,
            "coef_low": low,
            "coef_high": high,
            "df": df,
            "p_value": 2 * scipy.special.stdtr(df, -_t_statistic(np.abs(coef), se)),
            "raw_coef": self._raw_coefficients(),
            "n_adjusted": self.modelled_pay.only(self.is_shown).counts,
        }
        if self.modelled_pay.counts[self.reference_position] >= self.options.min_size:
            for name in ("adjusted_gap", "adjusted_amount", "coef"):
                columns[name][self.reference_position] = 0.0
        return columns

    def test(self, tolerance: float) -> dict[str, Array]:
        """Two one-sided tests: that the gap is past the tolerance in its own direction, and that it is inside it.

        Each has half of the error, so that the verdict is the one that the interval shows.
        """
        estimates = self.coefficients
        lowest_tolerated = self._as_coefficient(tolerance)
        highest_tolerated = self._as_coefficient(-tolerance)
        excess = np.fmax(lowest_tolerated - estimates.coef, estimates.coef - highest_tolerated)
        p_exceeds = scipy.special.stdtr(estimates.df, -_t_statistic(excess, estimates.se))

        alpha = (1 - self.options.level) / 2
        verdict = np.select(
            [p_exceeds < alpha, p_exceeds > 1 - alpha, ~np.isnan(p_exceeds)],
            ["exceeds", "within", "unclear"],
            "",
        )
        return {"verdict": verdict.astype(object), "p_exceeds": p_exceeds}


@dataclass(frozen=True, eq=False)
class GroupGap:
    """One group that has an adjusted gap: its entries in a comparison's arrays."""

    comparison: GroupComparison
    position: int

    @property
    def key(self) -> GroupKey:
        return self.comparison.keys[self.position]

    @property
    def attribute(self) -> str:
        """The name of its attribute or intersection."""
        return self.comparison.name

    @property
    def label(self) -> Label:
        return self.key[1]

    @property
    def is_shown(self) -> bool:
        """Whether its raw gap is."""
        return not np.isnan(self.raw("mean_gap"))

    @property
    def model(self) -> PayModel:
        assert self.comparison.model is not None
        return self.comparison.model

    @property
    def column(self) -> int:
        """The group's, in the regression."""
        return self.model.group_columns[self.attribute, self.comparison.groups[self.position]]

    @property
    def in_group(self) -> Array:
        """Which rows of the regression are in the group."""
        return self.comparison.in_group(self.position)

    @property
    def in_reference(self) -> Array:
        """Which rows of the regression are in its reference."""
        return self.comparison.in_group(self.comparison.reference_position)

    def raw(self, name: str) -> float:
        """One of its raw figures, such as "mean_gap"."""
        return float(self.comparison.raw[name][self.position])

    def adjusted(self, name: str) -> float:
        """One of its adjusted figures, such as "adjusted_gap" or "se"."""
        return float(self.comparison.adjusted[name][self.position])

    def verdict(self, tolerance: float) -> str:
        """Whether it "exceeds" the tolerance, is "within" it, or that is "unclear"."""
        return str(self.comparison.test(tolerance)["verdict"][self.position])


def _t_statistic(distance: Array, se: Array) -> Array:
    """Pay that a scale fixes exactly has no error, and a distance that is only rounding is none."""
    return ratio(distance, np.maximum(se, 1e-10))
