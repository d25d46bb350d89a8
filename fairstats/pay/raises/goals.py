"""The gaps that a plan is to close. In each, some people are behind some others."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairstats.core.arrays import Array
from fairstats.data.columns import Label
from fairstats.pay.gaps.comparisons import GroupGap, GroupKey
from fairstats.pay.gaps.regression import PayFit, PayRegression
from fairstats.pay.payroll import Payroll


class NewPay:
    """Each row's pay after some raises. Goals that share a regression share its fit."""

    def __init__(self, payroll: Payroll, pay: Array) -> None:
        self.payroll = payroll
        self.pay = pay
        self._fits: dict[PayRegression, PayFit] = {}

    @cached_property
    def total(self) -> Array:
        return np.asarray(self.payroll.total_pay + self.pay - self.payroll.pay)

    def fit(self, regression: PayRegression) -> PayFit:
        if regression not in self._fits:
            self._fits[regression] = regression.solve(np.log(self.pay[self.payroll.modelled]))
        return self._fits[regression]


@dataclass(frozen=True, eq=False, kw_only=True)
class Goal(ABC):
    """A group's gap to its reference. The `sign` is 1 if the group is behind, and -1 if the reference is.

    Its *standing* is the difference in logs, signed so that raises for those who are behind make it rise. Unless it is
    `in_percent`, a gap is that difference itself.
    """

    sign: float
    in_percent: bool = True

    @property
    @abstractmethod
    def name(self) -> str:
        """Of those who are behind."""

    @property
    @abstractmethod
    def behind(self) -> Array:
        """For each row that was given, whether it is one of those."""

    @abstractmethod
    def effects(self) -> Array:
        """For each row that was given, how far a small raise in logs moves the standing."""

    @abstractmethod
    def standing(self, new: NewPay) -> float: ...

    def gap_at(self, standing: float) -> float:
        """How far behind they are, as a share of the reference's pay."""
        return float(-self.sign * np.expm1(self.sign * standing)) if self.in_percent else -standing

    def standing_at(self, gap: float) -> float:
        """The inverse of `gap_at`."""
        return float(self.sign * np.log1p(max(-self.sign * gap, -1 + 1e-12))) if self.in_percent else -gap


@dataclass(frozen=True, eq=False, kw_only=True)
class AdjustedGoal(Goal):
    """An adjusted gap. In percent it has Kennedy's correction, which changes as the raises change the variance."""

    gap: GroupGap

    @property
    def key(self) -> GroupKey:
        """Of those who are behind."""
        return self.gap.key if self.sign > 0 else (self.gap.attribute, self.gap.comparison.reference_label)

    @property
    def name(self) -> str:
        return "{} {}".format(*self.key)

    def _on_all_rows(self, values: Array) -> Array:
        modelled = self.gap.comparison.payroll.modelled
        everyone = np.zeros(len(modelled), dtype=values.dtype)
        everyone[modelled] = values
        return everyone

    @property
    def behind(self) -> Array:
        return self._on_all_rows(self.gap.in_group if self.sign > 0 else self.gap.in_reference)

    @cached_property
    def _row_weights(self) -> Array:
        return self.gap.model.regression.coefficient_row_weights(self.gap.column)

    def effects(self) -> Array:
        return self._on_all_rows(self.sign * self._row_weights)

    def standing(self, new: NewPay) -> float:
        regression = self.gap.model.regression
        fit = new.fit(regression)
        coefficient = fit.coefficients[self.gap.column]
        if self.in_percent:
            coefficient -= regression.standard_error(self._row_weights * regression.adjusted_residuals(fit)) ** 2 / 2
        return float(self.sign * coefficient)


@dataclass(frozen=True, eq=False, kw_only=True)
class CategoryGoal(Goal):
    """The gap in mean total pay within one category of worker. `key` is its row in the table of categories."""

    payroll: Payroll
    key: tuple[Label, str, Label]
    behind_label: Label
    group_rows: Array
    reference_rows: Array

    @property
    def name(self) -> str:
        return f"{self.behind_label} in {self.key[0]}"

    @property
    def behind(self) -> Array:
        is_behind = np.zeros(len(self.payroll.pay), dtype=bool)
        is_behind[self.group_rows if self.sign > 0 else self.reference_rows] = True
        return is_behind

    def effects(self) -> Array:
        payroll = self.payroll
        effects = np.zeros(len(payroll.pay))
        for rows, side in ((self.group_rows, 1.0), (self.reference_rows, -1.0)):
            weights = payroll.weights[rows]
            effects[rows] = self.sign * side * weights * payroll.pay[rows] / (weights @ payroll.total_pay[rows])
        return effects

    def standing(self, new: NewPay) -> float:
        group, reference = (
            np.average(new.total[rows], weights=self.payroll.weights[rows])
            for rows in (self.group_rows, self.reference_rows)
        )
        return float(self.sign * np.log(group / reference))
