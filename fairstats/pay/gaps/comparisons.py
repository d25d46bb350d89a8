"""One attribute's groups against its reference, or an intersection's: their raw and adjusted gaps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from fairstats.audit.reading.grouping import Grouping
from fairstats.core.arrays import Array, ratio
from fairstats.data.columns import Label
from fairstats.pay.gaps import raw
from fairstats.pay.gaps.decomposition import UNEXPLAINED, decompose, predictable
from fairstats.pay.gaps.regression import PayFit, Regression
from fairstats.pay.payroll import Payroll


@dataclass(frozen=True, kw_only=True)
class GapOptions:
    """See `fair_gap`."""

    min_size: int
    limit: float
    tolerance: float
    level: float
    cov_type: str


@dataclass(frozen=True, eq=False)
class PayModel:
    """A regression in which each (attribute, code) but a reference has one of the `columns`."""

    regression: Regression
    solution: PayFit
    columns: dict[tuple[str, int], int]

    @classmethod
    def of(cls, payroll: Payroll, references: Mapping[Grouping, int], cov_type: str) -> PayModel:
        """People whose attribute is unknown are a group of their own, so that they count for the other attributes."""
        rows, members = payroll.modelled, dict[tuple[str, int], Array]()
        for grouping, reference in references.items():
            codes = grouping.codes(payroll.codes)[rows]
            members |= {(grouping.name, code): codes == code for code in np.unique(codes).tolist() if code != reference}
        groups = np.array(list(members.values())).reshape(-1, rows.sum()).T
        regression = Regression(payroll.controls, groups, payroll.weights[rows], cov_type)
        columns = {key: at for at, key in enumerate(members, len(payroll.controls.owners))}
        return cls(regression, regression.solve(payroll.response), columns)


@dataclass(frozen=True, eq=False)
class GapAnalysis:
    """Arrays have an entry for each of the `groups`, which are codes of the grouping and include the `reference`."""

    payroll: Payroll
    grouping: Grouping
    groups: list[int]
    reference: int
    options: GapOptions
    model: PayModel | None

    @cached_property
    def codes(self) -> Array:
        return self.grouping.codes(self.payroll.codes)

    @property
    def keys(self) -> list[tuple[str, Label]]:
        return [(self.grouping.name, self.grouping.label(code)) for code in self.groups]

    @property
    def position(self) -> int:
        """The reference's, among the groups."""
        return self.groups.index(self.reference)

    def members(self, among: Array) -> list[Array]:
        return [np.flatnonzero(among & (self.codes == code)) for code in self.groups]

    def modelled(self, at: int) -> Array:
        """Which rows of the regression are in a group."""
        return np.asarray(self.codes[self.payroll.modelled] == self.groups[at])

    def _averages(self, amounts: Array, among: Array) -> tuple[Array, Array, Array]:
        counts, *found = raw.averages(amounts, self.payroll.weights, self.members(among))
        means, medians = np.where(counts >= self.options.min_size, found, np.nan)
        return counts, means, medians

    @cached_property
    def raw(self) -> dict[str, Array]:
        counts, means, medians = self._averages(self.payroll.pay, self.payroll.paid)
        gaps = {"mean_gap": raw.gap(means, self.position), "median_gap": raw.gap(medians, self.position)}
        return {"n": counts, "mean": means, "median": medians, **gaps}

    @property
    def variable(self) -> dict[str, Array]:
        """The gaps are among those who get any. Someone without ordinary pay may still have had a bonus."""
        if (amounts := self.payroll.variable) is None:
            return {}
        counts, means, medians = self._averages(amounts, (amounts > 0) & (self.payroll.weights > 0))
        return {
            "variable_n": counts, "variable_share": self._averages(amounts > 0, self.payroll.weights > 0)[1],
            "variable_mean_gap": raw.gap(means, self.position), "variable_median_gap": raw.gap(medians, self.position),
        }  # fmt: skip

    @cached_property
    def in_model(self) -> tuple[Array, Array, Array]:
        """Each group's count in the regression, its mean pay there, and its mean response."""
        counts, means, _ = self._averages(self.payroll.pay, rows := self.payroll.modelled)
        response = np.zeros(len(rows))
        response[rows] = self.payroll.response
        return counts, means, self._averages(response, rows)[1]

    def column(self, at: int) -> int | None:
        """A group's in the regression, if the group is large enough to publish and the data settles its gap."""
        if self.model is None or self.in_model[0][[at, self.position]].min() < self.options.min_size:
            return None
        column = self.model.columns.get((self.grouping.name, self.groups[at]))
        return column if column is not None and self.model.regression.determined[column] else None

    def row_weights(self, at: int) -> Array:
        """How far each row's response moves a group's coefficient."""
        assert self.model is not None
        return self.model.regression.of_coefficient(self.model.columns[self.grouping.name, self.groups[at]])

    @cached_property
    def estimates(self) -> Array:
        """(3, groups): the coefficients, their standard errors and their degrees of freedom."""
        found = np.full((3, len(self.groups)), np.nan)
        for at in range(len(self.groups)):
            if self.model is not None and (column := self.column(at)) is not None:
                regression, solution = self.model.regression, self.model.solution
                row_weights = self.row_weights(at)
                if not np.isnan(df := regression.df(row_weights)):
                    se = regression.standard_error(row_weights * regression.errors(solution))
                    found[:, at] = solution.coefficients[column], se, df
        return found

    def as_gap(self, coefficient: Any) -> Array:
        return np.asarray(
            -np.expm1(coefficient) if self.payroll.logs else -coefficient / self.in_model[1][self.position]
        )

    def as_coefficient(self, gap: float) -> float:
        return float(np.log1p(-gap) if self.payroll.logs else -gap * self.in_model[1][self.position])

    @cached_property
    def adjusted(self) -> dict[str, Array]:
        (coef, se, df), (counts, means, responses), logs = self.estimates, self.in_model, self.payroll.logs
        half = scipy.special.stdtrit(df, (1 + self.options.level) / 2) * se
        # exp(c) is too large on average, by the factor exp(v / 2) (Kennedy, 1981).
        ends = {"": coef - logs * se**2 / 2, "_low": coef + half, "_high": coef - half}
        table = {f"adjusted_gap{end}": self.as_gap(value) for end, value in ends.items()}
        table |= {f"adjusted_amount{end}": means * np.expm1(-value) if logs else -value for end, value in ends.items()}
        table |= {"coef": coef.copy(), "se": se, "coef_low": coef - half, "coef_high": coef + half, "df": df}
        table["p_value"] = 2 * scipy.special.stdtr(df, -_z(np.abs(coef), se))
        if counts[self.position] >= self.options.min_size:
            for name in ("adjusted_gap", "adjusted_amount", "coef"):
                table[name][self.position] = 0.0
        return table | {"raw_coef": responses - responses[self.position], "n_adjusted": counts}

    def test(self, tolerance: float) -> dict[str, Array]:
        """Two one-sided tests: that the gap is past the tolerance in its own direction, and that it is inside it."""
        (coef, se, df), alpha = self.estimates, 1 - self.options.level
        past = np.fmax(self.as_coefficient(tolerance) - coef, coef - self.as_coefficient(-tolerance))
        p = scipy.special.stdtr(df, -_z(past, se))
        verdict = np.select([p < alpha, p > 1 - alpha, p >= 0], ["exceeds", "within", "unclear"], "")
        return {"verdict": verdict.astype(object), "p_exceeds": p}

    @property
    def marks(self) -> dict[str, Array]:
        return {"reference": np.array(self.groups) == self.reference, "small": self.raw["n"] < self.options.min_size}

    def decomposition(self, at: int, terms: Sequence[str], pooled: bool) -> tuple[dict[str, tuple[float, float]], int]:
        """A group's, by those of the `terms` that it has, and how many of the group it leaves out."""
        assert self.model is not None
        model, y, name = self.model, self.payroll.response, self.grouping.name
        regression, solution, weights = model.regression, model.solution, model.regression.weights
        group, reference, left_out = self.modelled(at), self.modelled(self.position), 0
        others = {column: attribute for (attribute, _), column in model.columns.items() if pooled or attribute != name}
        owners = [*self.payroll.controls.owners, *("" if each == name else each for each in others.values())]
        if not pooled:
            regression = regression.on_rows(reference, np.array(list(others), dtype=int))
            solution, priced = regression.solve(y), predictable(regression)
            group, left_out = group & priced, int((group & ~priced).sum())
            if group.sum() < self.options.min_size:
                return {}, left_out
        found = decompose(regression, solution, owners, y, weights * group, weights * reference)
        if pooled:
            found[UNEXPLAINED] = self.estimates[0, at], self.estimates[1, at]
        return {term: found[term] for term in (*terms, UNEXPLAINED) if term in found}, left_out


def _z(distance: Array, se: Array) -> Array:
    """Pay that a scale fixes exactly has no error, and a distance that is only rounding is none."""
    return ratio(distance, np.maximum(se, 1e-10))
