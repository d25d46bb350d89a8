"""Every table of a pay analysis. Each is worked out when it is first asked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from fairstats.audit.reading.grouping import Grouping, groupings
from fairstats.core.arrays import Array, ratio
from fairstats.data.columns import Label
from fairstats.data.labels import labelled_index
from fairstats.errors import InputError, advice
from fairstats.groups.flags import below
from fairstats.groups.reference import best_off, check_attributes
from fairstats.groups.sizes import GroupSizes
from fairstats.pay.gaps import raw
from fairstats.pay.gaps.comparisons import GapAnalysis, GapOptions, PayModel
from fairstats.pay.payroll import REASONS, Payroll
from fairstats.pay.reading import UNKNOWN

MOST_GROUPS = 200
# Unless one is named, the reference is the best-paid group of those with this share of the people.
REFERENCE_SHARE = 0.1
CATEGORY_COLUMNS = ("adjusted_gap", "adjusted_gap_low", "adjusted_gap_high", "coef", "se")


def references(payroll: Payroll, named: Mapping[str, Any], intersections: Any) -> dict[Grouping, int]:
    """Each attribute and intersection, with its reference's code. An intersection takes its attributes' own."""
    found, every = dict[Grouping, int](), groupings(payroll.attributes, intersections)
    check_attributes(named, [grouping.name for grouping in every])
    for grouping in every:
        codes, weights = grouping.codes(payroll.codes)[payroll.paid], payroll.weights[payroll.paid]
        sizes = np.bincount(codes, weights, grouping.size + 1)[:-1]
        if (count := np.count_nonzero(sizes)) > MOST_GROUPS:
            raise InputError(
                f"{grouping.name!r} has {count:,} groups, past the limit of {MOST_GROUPS}. ",
                advice("Merge some, or pass {}.", intersections=False) if grouping.parts[1:] else "Merge some.",
            )
        if grouping.name in named:
            found[grouping] = grouping.find(named[grouping.name])
            if not sizes[found[grouping]]:
                raise InputError(f"Nobody in the reference {named[grouping.name]!r} has pay above zero.")
        elif grouping.parts[1:]:
            own = {each.name: np.array([code]) for each, code in found.items()}
            found[grouping] = int(grouping.codes(own)[0])
        else:
            means = ratio(np.bincount(codes, weights * payroll.pay[payroll.paid], grouping.size + 1)[:-1], sizes, 0.0)
            # In a small payroll the better-paid group may be a handful, so only the share counts here.
            eligible = GroupSizes(sizes, sizes, REFERENCE_SHARE).has_share | (sizes == sizes.max())
            found[grouping] = best_off(means, eligible) or 0
    return found


def _table(keys: Sequence[tuple[Any, ...]], parts: Sequence[Mapping[str, Array]], *more: str) -> pd.DataFrame:
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return pd.DataFrame(columns, labelled_index(list(keys), *more))


@dataclass(frozen=True, eq=False)
class Analysis:
    payroll: Payroll
    references: dict[Grouping, int]
    options: GapOptions

    @property
    def _singles(self) -> dict[Grouping, int]:
        return {grouping: code for grouping, code in self.references.items() if len(grouping.parts) == 1}

    def _model(self, references: Mapping[Grouping, int]) -> PayModel | None:
        return PayModel.of(self.payroll, references, self.options.cov_type) if self.payroll.modelled.any() else None

    @cached_property
    def model(self) -> PayModel | None:
        """One regression has all of the attributes."""
        return self._model(self._singles)

    @cached_property
    def comparisons(self) -> list[GapAnalysis]:
        """An intersection's regression has its cells in place of its attributes."""
        found = []
        for grouping, reference in self.references.items():
            model = self.model
            if grouping.parts[1:]:
                others = {each: code for each, code in self._singles.items() if each.parts[0] not in grouping.parts}
                model = self._model({grouping: reference, **others})
            codes = np.unique(np.r_[grouping.codes(self.payroll.codes), reference])
            groups = codes[codes < grouping.size].tolist()
            found.append(GapAnalysis(self.payroll, grouping, groups, reference, self.options, model))
        return found

    @property
    def singles(self) -> list[GapAnalysis]:
        return self.comparisons[: len(self.payroll.attributes)]

    @property
    def keys(self) -> list[tuple[str, Label]]:
        return [key for each in self.comparisons for key in each.keys]

    def estimated(self) -> Iterator[tuple[tuple[str, Label], GapAnalysis, int]]:
        """Each group that has an adjusted gap, with its comparison and its position there."""
        for each in self.comparisons:
            yield from ((key, each, at) for at, key in enumerate(each.keys) if not np.isnan(each.estimates[0, at]))

    @cached_property
    def gaps(self) -> pd.DataFrame:
        tolerance = self.options.tolerance
        parts = [
            each.raw | each.adjusted | each.test(tolerance) | each.variable | each.marks for each in self.comparisons
        ]
        return _table(self.keys, parts)

    def test(self, tolerance: float) -> pd.DataFrame:
        table = self.gaps[list(CATEGORY_COLUMNS[:3])].assign(tolerance=tolerance)
        tests = _table(self.keys, [each.test(tolerance) for each in self.comparisons])
        return table.assign(**{name: values.to_numpy() for name, values in tests.items()})[
            ~self.gaps["reference"].to_numpy()
        ]

    @cached_property
    def categories(self) -> pd.DataFrame | None:
        """Each is analysed by itself, for each attribute, against the same references."""
        if (category := self.payroll.category) is None:
            return None
        keys, parts = [], []
        by_category = np.split(np.argsort(category, kind="stable"), np.cumsum(np.bincount(category)))
        for label, rows in zip(self.payroll.categories, by_category, strict=False):
            for each in Analysis(self.payroll.take(rows), self._singles, self.options).comparisons:
                part = each.raw | {name: each.adjusted[name] for name in CATEGORY_COLUMNS} | each.variable | each.marks
                gaps = np.abs([values for name, values in part.items() if name.endswith("mean_gap")])
                parts.append(part | {"flag": (~below(gaps, self.options.limit) & ~np.isnan(gaps)).any(axis=0)})
                keys += [(*key, label) for key in each.keys]
        return _table(keys, parts, "category").reorder_levels(["category", "attribute", "group"])

    @cached_property
    def quartiles(self) -> pd.DataFrame:
        payroll, paid, parts = self.payroll, self.payroll.paid, []
        inside = np.zeros((len(paid), 4))
        inside[paid] = raw.quartile_parts(payroll.pay[paid], payroll.weights[paid])
        for each in self.singles:
            members = each.members(paid)
            counts = np.array([inside[rows].sum(axis=0) for rows in members])
            mass = np.array([payroll.weights[rows] @ inside[rows] for rows in members])
            shown = np.where(each.marks["small"][:, None], np.nan, 1.0)
            parts.append({"n": (counts * shown).ravel(), "share": (ratio(mass, mass.sum(axis=0)) * shown).ravel()})
        keys = [(*key, quartile) for each in self.singles for key in each.keys for quartile in raw.QUARTILES]
        return _table(keys, parts, "quartile")

    @cached_property
    def excluded(self) -> pd.DataFrame:
        keys, rows = [], []
        for each in self.singles:
            for key, code in zip(
                [*each.keys, (each.grouping.name, UNKNOWN)], [*each.groups, each.grouping.size], strict=True
            ):
                if (own := each.codes == code).any():
                    keys.append(key)
                    rows.append([own.sum(), *np.bincount(self.payroll.left_out[own] + 1, None, len(REASONS) + 1)[1:]])
        return pd.DataFrame(rows, labelled_index(keys), ["n", *(reason.replace(" ", "_") for reason in REASONS)])

    def decomposition(self, pooled: bool) -> tuple[pd.DataFrame, dict[tuple[str, Label], int]]:
        """With the unexplained part, and how many of each group are left out."""
        keys, rows, left_out, terms = [], [], {}, [*self.payroll.terms, *self.payroll.codes]
        for key, each, at in self.estimated():
            parts, left_out[key] = each.decomposition(at, terms, pooled)
            if not parts:
                continue
            contribution, se = np.array(list(parts.values())).T
            half = scipy.special.stdtrit(each.estimates[2, at], (1 + self.options.level) / 2) * se
            # In percent the parts cannot add up exactly and in any order, so all are converted at one rate.
            rest, whole = contribution[-1], contribution.sum()
            step = whole - rest if abs(whole - rest) > 1e-8 else 1e-8
            shares = contribution * float(each.as_gap(rest + step) - each.as_gap(rest)) / step
            shares[-1] = each.adjusted["adjusted_gap"][at] if pooled else each.as_gap(rest)
            keys += [(*key, term) for term in parts]
            rows += list(np.column_stack([contribution, se, contribution - half, contribution + half, shares]))
        names = ["contribution", "se", "contribution_low", "contribution_high", "explained_gap"]
        empty = pd.MultiIndex.from_tuples([], names=["attribute", "group", "term"])
        return pd.DataFrame(rows, labelled_index(keys, "term") if keys else empty, names, float), left_out

    @cached_property
    def pooled(self) -> pd.DataFrame:
        return self.decomposition(True)[0]

    @cached_property
    def expected(self) -> tuple[Array, Array, int]:
        """On the regression's rows and scale: the fit as if everyone were of the references, the standard deviation
        of a person's pay about that, and its degrees of freedom."""
        assert self.model is not None
        regression, solution, groups = self.model.regression, self.model.solution, list(self.model.columns.values())
        shift = np.zeros_like(regression.z)
        shift[:, groups] = regression.z[:, groups] > 0
        df = regression.count - regression.rank
        variance = ratio(regression.weights @ solution.residuals**2, df) * (1 + regression.prediction_variance(shift))
        return self.payroll.response - solution.residuals - shift @ solution.coefficients, np.sqrt(variance), df

    @cached_property
    def employees(self) -> pd.DataFrame:
        payroll, (fitted, sd, df) = self.payroll, self.expected
        half, figures = (
            scipy.special.stdtrit(df, (1 + self.options.level) / 2) * sd,
            np.full((4, len(payroll.pay)), np.nan),
        )
        ends = np.array([fitted, fitted - half, fitted + half])
        z = ratio(payroll.response - fitted, np.maximum(sd, 1e-9 * np.abs(fitted)))
        figures[:, payroll.modelled] = np.vstack([np.exp(ends) if payroll.logs else ends, z])
        table = dict(zip(("expected", "expected_low", "expected_high", "z"), figures, strict=True))
        table = {"pay": payroll.pay, **table, "shortfall": table["expected"] - payroll.pay}
        table["flag"] = payroll.pay < table["expected_low"] * (1 - 1e-9)
        table["excluded"] = pd.Categorical.from_codes(payroll.left_out, REASONS)
        return pd.DataFrame(table, payroll.index)

    def paying(self, raises: Array) -> Analysis:
        return replace(self, payroll=replace(self.payroll, pay=self.payroll.pay + raises))
