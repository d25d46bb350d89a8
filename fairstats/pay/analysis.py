"""Every table of a pay analysis. Each is worked out when it is first asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairstats.audit.reading.grouping import Grouping
from fairstats.core.arrays import Array, ratio
from fairstats.data.labels import labelled_index
from fairstats.groups.flags import below
from fairstats.pay.employees import ExpectedPay, employee_table
from fairstats.pay.gaps import raw
from fairstats.pay.gaps.comparisons import GroupComparison, GroupGap
from fairstats.pay.gaps.decomposition import pooled_decomposition
from fairstats.pay.gaps.model import PayModel
from fairstats.pay.options import GapOptions
from fairstats.pay.payroll import REASONS, UNKNOWN, Payroll
from fairstats.pay.references import is_intersection

# The adjusted gap and the ends of its interval.
INTERVAL_COLUMNS = ("adjusted_gap", "adjusted_gap_low", "adjusted_gap_high")
# The adjusted figures that are given for a category of worker.
CATEGORY_COLUMNS = (*INTERVAL_COLUMNS, "coef", "se")


@dataclass(frozen=True, eq=False)
class PayAnalysis:
    """A payroll's gaps. `references` has each attribute and then each intersection, with its reference's code."""

    payroll: Payroll
    references: dict[Grouping, int]
    options: GapOptions

    @property
    def _attribute_references(self) -> dict[Grouping, int]:
        return {grouping: code for grouping, code in self.references.items() if not is_intersection(grouping)}

    def _fit(self, references: Mapping[Grouping, int]) -> PayModel | None:
        if not self.payroll.modelled.any():  # as in a category whose people all lack a control
            return None
        return PayModel.of(self.payroll, references, self.options.cov_type)

    @cached_property
    def model(self) -> PayModel | None:
        """The one regression that has all of the attributes."""
        return self._fit(self._attribute_references)

    def _model_for(self, grouping: Grouping) -> PayModel | None:
        """An intersection's regression has its cells in place of its attributes."""
        if not is_intersection(grouping):
            return self.model
        other_attributes = {
            other: code for other, code in self._attribute_references.items() if other.parts[0] not in grouping.parts
        }
        return self._fit({grouping: self.references[grouping], **other_attributes})

    @cached_property
    def comparisons(self) -> list[GroupComparison]:
        """One for each attribute, and then one for each intersection."""
        return [
            GroupComparison.of(self.payroll, grouping, reference, self.options, self._model_for(grouping))
            for grouping, reference in self.references.items()
        ]

    @property
    def attribute_comparisons(self) -> list[GroupComparison]:
        """The comparisons that are not of intersections."""
        return self.comparisons[: len(self.payroll.attributes)]

    @cached_property
    def adjusted_gaps(self) -> list[GroupGap]:
        """Of every group that has one."""
        return [gap for comparison in self.comparisons for gap in comparison.adjusted_gaps()]

    def _by_group(self, pieces: Sequence[Mapping[str, Array]]) -> pd.DataFrame:
        """A table by (attribute, group), from each comparison's columns."""
        keys = [key for comparison in self.comparisons for key in comparison.keys]
        return _stack(keys, pieces)

    @cached_property
    def gaps(self) -> pd.DataFrame:
        pieces = [
            comparison.raw
            | comparison.adjusted
            | comparison.test(self.options.tolerance)
            | comparison.variable_pay
            | comparison.marks
            for comparison in self.comparisons
        ]
        return self._by_group(pieces)

    def test(self, tolerance: float) -> pd.DataFrame:
        """The adjusted gaps of all groups but the references, with their tests against a tolerance."""
        tests = self._by_group([comparison.test(tolerance) for comparison in self.comparisons])
        table = self.gaps[list(INTERVAL_COLUMNS)].assign(
            tolerance=tolerance,
            verdict=tests["verdict"].to_numpy(),
            p_exceeds=tests["p_exceeds"].to_numpy(),
        )
        return table[~self.gaps["reference"].to_numpy()]

    @cached_property
    def categories(self) -> pd.DataFrame | None:
        """Each category of worker is analysed by itself, for each attribute, against the same references."""
        category = self.payroll.category
        if category is None:
            return None
        ends = np.cumsum(np.bincount(category))
        rows_by_category = np.split(np.argsort(category, kind="stable"), ends[:-1])

        keys = []
        pieces = []
        for label, rows in zip(self.payroll.categories, rows_by_category, strict=True):
            within_category = PayAnalysis(self.payroll.take(rows), self._attribute_references, self.options)
            for comparison in within_category.comparisons:
                keys += [(*key, label) for key in comparison.keys]
                pieces.append(_category_columns(comparison))
        return _stack(keys, pieces, "category").reorder_levels(["category", "attribute", "group"])

    @cached_property
    def quartiles(self) -> pd.DataFrame:
        """Each group's number of people, and share of the weight, in each quarter of the staff."""
        payroll = self.payroll
        paid = payroll.paid
        membership = np.zeros((len(paid), len(raw.QUARTILES)))
        membership[paid] = raw.quartile_membership(payroll.pay[paid], payroll.weights[paid])

        keys = []
        pieces = []
        for comparison in self.attribute_comparisons:
            rows_by_group = comparison.rows_by_group(paid)
            counts = np.array([membership[rows].sum(axis=0) for rows in rows_by_group])
            weights = np.array([payroll.weights[rows] @ membership[rows] for rows in rows_by_group])
            shares = ratio(weights, weights.sum(axis=0))
            held_back = comparison.marks["small"]
            counts[held_back] = np.nan
            shares[held_back] = np.nan
            keys += [(*key, quartile) for key in comparison.keys for quartile in raw.QUARTILES]
            pieces.append({"n": counts.ravel(), "share": shares.ravel()})
        return _stack(keys, pieces, "quartile")

    @cached_property
    def excluded(self) -> pd.DataFrame:
        """Each group's number of rows, and how many of them are left out for each reason."""
        keys = []
        counts = []
        for comparison in self.attribute_comparisons:
            grouping = comparison.grouping
            group_keys = dict(zip(comparison.groups, comparison.keys, strict=True))
            group_keys[grouping.size] = (grouping.name, UNKNOWN)
            for code, key in group_keys.items():
                reasons = self.payroll.left_out[comparison.codes == code]
                if len(reasons):
                    by_reason = np.bincount(reasons[reasons >= 0], minlength=len(REASONS))
                    keys.append(key)
                    counts.append([len(reasons), *by_reason])
        names = ["n", *(reason.replace(" ", "_") for reason in REASONS)]
        return pd.DataFrame(counts, labelled_index(keys), names)

    @cached_property
    def decomposition(self) -> pd.DataFrame:
        """What explains each adjusted gap by the regression on everyone, and then what is unexplained."""
        return pooled_decomposition(self.adjusted_gaps)

    @cached_property
    def expected(self) -> ExpectedPay:
        assert self.model is not None
        return ExpectedPay.of(self.payroll, self.model)

    @cached_property
    def employees(self) -> pd.DataFrame:
        return employee_table(self.payroll, self.expected, self.options.level)

    def after_raises(self, raises: Array) -> PayAnalysis:
        """The same analysis, with this much money added to each row's pay."""
        payroll = replace(self.payroll, pay=self.payroll.pay + raises)
        return replace(self, payroll=payroll)


def _stack(keys: Sequence[tuple[Any, ...]], pieces: Sequence[Mapping[str, Array]], *more_levels: str) -> pd.DataFrame:
    """One table from pieces that have the same columns. Its index is attribute, group and any more levels."""
    columns = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    return pd.DataFrame(columns, labelled_index(list(keys), *more_levels))


def _category_columns(comparison: GroupComparison) -> dict[str, Array]:
    """A group is flagged if its gap in mean pay or in mean variable pay reaches the limit, in either direction."""
    adjusted = {name: comparison.adjusted[name] for name in CATEGORY_COLUMNS}
    columns = comparison.raw | adjusted | comparison.variable_pay | comparison.marks
    sizes = np.abs([columns[name] for name in ("mean_gap", "variable_mean_gap") if name in columns])
    reaches_limit = ~below(sizes, comparison.options.limit) & ~np.isnan(sizes)
    return columns | {"flag": reaches_limit.any(axis=0)}
