"""Every table of a pay analysis. Each is worked out when it is first asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairstats.audit.reading.grouping import Grouping
from fairstats.core.arrays import Array
from fairstats.data.columns import Label
from fairstats.data.labels import labelled_index
from fairstats.groups.flags import below
from fairstats.pay.disclosure.publication import (
    OTHER_CATEGORIES,
    OTHERS,
    REMAINDER,
    Publication,
    Shown,
    Staff,
    publication,
)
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
    """A payroll's gaps. `references` has each attribute and then each intersection, with its reference's code.

    If the payroll is only a part of one, the whole has decided what is `shown` of each attribute.
    """

    payroll: Payroll
    references: dict[Grouping, int]
    options: GapOptions
    shown: Mapping[str, Shown] | None = None

    @cached_property
    def publication(self) -> Publication:
        return publication(self.payroll, self.references, self.options.min_size)

    def _of_part(self, part: Staff) -> PayAnalysis:
        """Those people by themselves, against the same references."""
        return PayAnalysis(self.payroll.take(part.rows), self._attribute_references, self.options, part.shown)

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
        shown = self.publication.whole.shown if self.shown is None else self.shown
        return [
            GroupComparison.of(
                self.payroll, grouping, reference, self.options, self._model_for(grouping), shown[grouping.name]
            )
            for grouping, reference in self.references.items()
            if grouping.name in shown
        ]

    @property
    def attribute_comparisons(self) -> list[GroupComparison]:
        """The comparisons that are not of intersections."""
        return self.comparisons[: len(self.payroll.attributes)]

    @cached_property
    def adjusted_gaps(self) -> list[GroupGap]:
        """Of every group that has one."""
        return [gap for comparison in self.comparisons for gap in comparison.adjusted_gaps()]

    @property
    def explained_gaps(self) -> list[GroupGap]:
        """Those that may be split into what explains them. The parts add up to the raw gap, so that must be shown."""
        return [gap for gap in self.adjusted_gaps if gap.is_shown]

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
            | (comparison.total_pay if self.payroll.variable_pay is not None else {})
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
    def category_analyses(self) -> dict[Label, PayAnalysis]:
        parts = zip(self.payroll.categories, self.publication.categories, strict=True)
        return {label: self._of_part(part) for label, part in parts}

    @cached_property
    def entity_analyses(self) -> dict[Label, PayAnalysis]:
        parts = zip(self.payroll.entities, self.publication.entities, strict=True)
        return {label: self._of_part(part) for label, part in parts}

    @cached_property
    def categories(self) -> pd.DataFrame | None:
        """Each category of worker by itself, for each attribute, and then those that are too small, pooled."""
        if self.payroll.category is None:
            return None
        pooled = [(OTHER_CATEGORIES, self._of_part(part)) for part in self.publication.pooled]
        keys = []
        pieces = []
        for label, analysis in (*self.category_analyses.items(), *pooled):
            for comparison in analysis.comparisons:
                keys += [(*key, label) for key in comparison.keys]
                pieces.append(_part_columns(comparison) | _flags(comparison, label != OTHER_CATEGORIES))
        return _stack(keys, pieces, "category").reorder_levels(["category", "attribute", "group"])

    @cached_property
    def entities(self) -> pd.DataFrame | None:
        if self.payroll.entity is None:
            return None
        comparisons = [(label, one) for label, own in self.entity_analyses.items() for one in own.comparisons]
        keys = [(*key, label) for label, comparison in comparisons for key in comparison.keys]
        pieces = [_part_columns(comparison) for _, comparison in comparisons]
        return _stack(keys, pieces, "entity").reorder_levels(["entity", "attribute", "group"])

    @cached_property
    def quartiles(self) -> pd.DataFrame:
        """Each group's number of people, and share of the weight, in each quarter of the staff."""
        keys = []
        pieces = []
        for comparison in self.attribute_comparisons:
            counts, shares = comparison.quartiles(self.payroll.pay)
            keys += [(*key, quartile) for key in comparison.keys for quartile in raw.QUARTILES]
            pieces.append({"n": counts.ravel(), "share": shares.ravel()})
        return _stack(keys, pieces, "quartile")

    @cached_property
    def entity_quartiles(self) -> pd.DataFrame | None:
        if self.payroll.entity is None:
            return None
        tables = {label: analysis.quartiles for label, analysis in self.entity_analyses.items()}
        keys = [(*key, label) for label, table in tables.items() for key in table.index]
        pieces = [{name: table[name].to_numpy() for name in table} for table in tables.values()]
        return _stack(keys, pieces, "quartile", "entity").reorder_levels(["entity", "attribute", "group", "quartile"])

    @cached_property
    def excluded(self) -> pd.DataFrame:
        """Each group's number of rows, and how many are left out for each reason. Hidden groups are pooled."""
        keys = []
        counts = []
        for comparison in self.attribute_comparisons:
            grouping = comparison.grouping
            members = {grouping.label(code): comparison.members(code) for code in sorted(comparison.shown.apart)}
            others = comparison.members(REMAINDER)
            members[UNKNOWN if (comparison.codes[others] == grouping.size).all() else OTHERS] = others
            for label, is_member in members.items():
                reasons = self.payroll.left_out[is_member]
                if len(reasons) >= self.options.min_size:
                    by_reason = np.bincount(reasons[reasons >= 0], minlength=len(REASONS))
                    keys.append((grouping.name, label))
                    counts.append([len(reasons), *by_reason])
        names = ["n", *(reason.replace(" ", "_") for reason in REASONS)]
        index = labelled_index(keys) if keys else pd.MultiIndex.from_arrays([[], []], names=["attribute", "group"])
        return pd.DataFrame(counts, index, names, int)

    @cached_property
    def decomposition(self) -> pd.DataFrame:
        """What explains each adjusted gap by the regression on everyone, and then what is unexplained."""
        return pooled_decomposition(self.explained_gaps)

    @cached_property
    def expected(self) -> ExpectedPay:
        assert self.model is not None
        return ExpectedPay.of(self.payroll, self.model)

    @cached_property
    def employees(self) -> pd.DataFrame:
        return employee_table(self.payroll, self.expected, self.options.level)

    def after_raises(self, raises: Array) -> PayAnalysis:
        """The same analysis, with this much money added to each row's pay."""
        payroll = replace(self.payroll, pay=self.payroll.pay + raises / self.payroll.hours, raised=raises > 0)
        return replace(self, payroll=payroll)


def _stack(keys: Sequence[tuple[Any, ...]], pieces: Sequence[Mapping[str, Array]], *more_levels: str) -> pd.DataFrame:
    """One table from pieces that have the same columns. Its index is attribute, group and any more levels."""
    columns = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    return pd.DataFrame(columns, labelled_index(list(keys), *more_levels))


def _part_columns(comparison: GroupComparison) -> dict[str, Array]:
    """The figures of a category of worker, or of an entity."""
    adjusted = {name: comparison.adjusted[name] for name in CATEGORY_COLUMNS}
    return comparison.raw | comparison.total_pay | adjusted | comparison.variable_pay | comparison.marks


def category_signs(comparison: GroupComparison) -> Array:
    """For each group, 1 if its gap in mean total pay reaches the limit, -1 if it does so the other way, and else 0."""
    gaps = np.nan_to_num(comparison.exact_total_gaps)
    return np.where(below(np.abs(gaps), comparison.options.limit), 0.0, np.sign(gaps))


def _flags(comparison: GroupComparison, is_category: bool) -> dict[str, Array]:
    """The Directive's test. It needs only enough people, so a flag stands even where the figures are held back."""
    signs = category_signs(comparison) * is_category
    return {"flag": signs != 0, "direction": np.select([signs > 0, signs < 0], ["less", "more"], "").astype(object)}
