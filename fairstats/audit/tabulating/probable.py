"""The figures of groups that are known only by probabilities. They are by slope, unless they are called weighted."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from fairstats.audit.options import AuditOptions
from fairstats.audit.reading.coding import OutcomeCoding
from fairstats.audit.reading.probable_means import ProbableMeans
from fairstats.audit.statistics import intervals, significance
from fairstats.audit.statistics.intervals import NO_INTERVAL, ScalarInterval, as_columns
from fairstats.audit.statistics.paired import LinearisedStatistic
from fairstats.audit.tabulating.groups import LARGEST_GAPS, shortfall
from fairstats.core.arrays import Array, ratio
from fairstats.data.probabilities import ProbableGroups
from fairstats.errors import InputError
from fairstats.groups.flags import flags
from fairstats.groups.reference import default_reference
from fairstats.groups.sizes import GroupSizes


@dataclass(frozen=True, eq=False)
class ProbableTabulator:
    """As `Tabulator`. Ranks within a group cannot be estimated, so there is no AUC and no table of cutoffs."""

    means: ProbableMeans
    prediction: OutcomeCoding
    grouping: ProbableGroups
    options: AuditOptions
    error_unit: float
    estimable: bool

    @cached_property
    def present(self) -> Array:
        """The codes of the groups that anybody may be in."""
        return np.flatnonzero(self.means.totals)

    @property
    def keys(self) -> list[tuple[str, Any]]:
        return [(self.grouping.name, self.grouping.labels[group]) for group in self.present]

    def _by_slope(self, statistic: str) -> list[LinearisedStatistic]:
        return [self.means.by_slope[statistic][group] for group in self.present]

    def _by_weight(self, statistic: str) -> list[LinearisedStatistic]:
        return [self.means.by_weight[statistic][group] for group in self.present]

    @property
    def _expected_rows(self) -> Array:
        return self.means.counts[self.present]

    @property
    def share(self) -> Array:
        return np.asarray(self.means.totals[self.present] / self.means.totals.sum())

    @cached_property
    def sizes(self) -> GroupSizes:
        return GroupSizes(self._expected_rows, self.means.totals[self.present], self.options.min_share)

    @property
    def large(self) -> Array:
        return self.sizes.tested

    @cached_property
    def named_reference(self) -> int | None:
        """The position of the reference, if the caller named it."""
        label = (self.options.reference or {}).get(self.grouping.name)
        if label is None:
            return None
        group = self.grouping.find(label)
        if group not in self.present:
            raise InputError(f"The reference {label!r} of {self.grouping.name!r} has no rows.")
        return int(np.searchsorted(self.present, group))

    @cached_property
    def reference(self) -> int:
        """By the weighted rates, since a small group's slope can be far off."""
        if self.named_reference is not None:
            return self.named_reference
        rates = _values(self._by_weight("rate")) if self.prediction.decides else None
        return default_reference(self.sizes, rates) or 0

    @property
    def _is_reference(self) -> Array:
        return np.arange(len(self.present)) == self.reference

    @property
    def comparisons(self) -> int:
        if self.named_reference is not None or not self.prediction.decides:
            return 1
        return significance.possible_comparisons(self.large)

    def _intervals(self, estimates: Sequence[LinearisedStatistic], alpha: float) -> Array:
        """(3, estimates): each one, and the ends of its Student's interval."""
        values = _values(estimates)
        margins = scipy.special.stdtrit(max(self.means.units - 1, 1), 1 - alpha / 2) * _standard_errors(estimates)
        return np.array([values, values - margins, values + margins])

    def _gap_intervals(self, gaps: Sequence[LinearisedStatistic]) -> Array:
        """For each group's gap to the reference, which has no interval against itself."""
        ends = self._intervals(gaps, (1 - self.options.level) / self.comparisons)
        ends[1:, self.reference] = np.nan
        return ends

    def _differences(self, means: Sequence[LinearisedStatistic]) -> Array:
        return self._gap_intervals([mean - means[self.reference] for mean in means])

    def _impact_ratios(self, rates: Sequence[LinearisedStatistic]) -> Array:
        """A small group has none, unless it is the reference."""
        ratios = self._gap_intervals([rate / rates[self.reference] for rate in rates])
        return np.where(self.large | self._is_reference, ratios, np.nan)

    def _rows_with(self, shares: Array) -> Array:
        """So many shares of the groups, in whole rows. A slope may leave the range of a share."""
        return (self._expected_rows * np.clip(shares, 0, 1)).round().astype(int)

    def groups(self) -> dict[str, Array]:
        """The columns of the table of groups. Without a decision there are none of rates."""
        marks = {"reference": self._is_reference, "small": ~self.large}
        if not self.prediction.decides:
            return self._scores() | marks | self._weighted() | self._errors()
        table = self._scores() | self._rates() | marks
        table |= self._tests(table["rate_diff"])
        table["flag"] = flags(table, self.options.ratio_limit, self.options.level)
        return table | self._weighted() | self._errors() | self._error_rates()

    def _scores(self) -> dict[str, Array]:
        scores = self._by_slope("mean")
        unit = self.prediction.unit
        differences = self._differences(scores)
        return {
            "n": self._expected_rows.round().astype(int),
            "share": self.share,
            "mean": _values(scores) * unit + self.prediction.centre,
            **as_columns("mean_diff", differences * unit),
            **as_columns("smd", differences * float(ratio(1.0, self.means.sd, 0.0))),
        }

    def _rates(self) -> dict[str, Array]:
        rates = self._by_slope("rate")
        return {
            "rate": _values(rates),
            **as_columns("rate_diff", self._differences(rates)),
            **as_columns("impact_ratio", self._impact_ratios(rates)),
        }

    def _tests(self, rate_differences: Array) -> dict[str, Array]:
        """The numbers selected, the odds ratios, and Wald's test of each rate against the reference's."""
        rates = self._by_slope("rate")
        with np.errstate(divide="ignore", invalid="ignore"):  # a slope may leave the range of a rate
            odds_ratios = np.exp(self._differences([_logit(rate) for rate in rates]))
        gaps = [rate - rates[self.reference] for rate in rates]
        t = ratio(np.abs(_values(gaps)), _standard_errors(gaps))
        p_values = np.where(self._is_reference, np.nan, 2 * scipy.special.stdtr(self.means.units - 1, -t))
        return {
            "selected": self._rows_with(_values(rates)),
            "shortfall": shortfall(self._expected_rows, rate_differences),
            **as_columns("odds_ratio", odds_ratios),
            "p_value": p_values,
            "p_adjusted": significance.holm(p_values, self.comparisons),
        }

    def _weighted(self) -> dict[str, Array]:
        table = as_columns("mean_diff_weighted", self._differences(self._by_weight("mean")) * self.prediction.unit)
        if self.prediction.decides:
            rates = self._by_weight("rate")
            table["rate_weighted"] = _values(rates)
            table |= as_columns("impact_ratio_weighted", self._impact_ratios(rates))
        return table

    def _errors(self) -> dict[str, Array]:
        if "error" not in self.means.by_slope:
            return {}
        bias = self._intervals(self._by_slope("error"), 1 - self.options.level) * self.error_unit
        mean_square = np.maximum(_values(self._by_slope("square")), 0)
        return as_columns("bias", bias) | {"rmse": np.sqrt(mean_square) * self.error_unit}

    def _error_rates(self) -> dict[str, Array]:
        if "tpr" not in self.means.by_slope:
            return {}
        table = {
            "positives": self._rows_with(_values(self.means.denominators["tpr"])[self.present]),
            "negatives": self._rows_with(_values(self.means.denominators["fpr"])[self.present]),
            "precision": _values(self._by_slope("precision")),
        }
        rates = {name: _values(self._by_slope(name)) for name in ("tpr", "fpr", "accuracy")}
        rates |= as_columns("tpr_diff", self._differences(self._by_slope("tpr")))
        rates |= as_columns("fpr_diff", self._differences(self._by_slope("fpr")))
        if not self.estimable:
            rates = {name: np.full(len(self.present), np.nan) for name in rates}
        return table | rates

    def past_median(self) -> Array:
        """Zeros: people cannot be counted from probabilities."""
        return np.zeros(len(self.present), int)

    def attribute(self) -> dict[str, float]:
        """The row in the table of attributes. The CoD is on the probabilities themselves."""
        row = {
            "groups": len(self.present),
            "unknown": self.means.unknown,
            "cod": self.means.explained,
            "correlation": np.nan,
            "cod_curved": np.nan,
        }
        if self.prediction.decides:
            for name, statistic in LARGEST_GAPS.items():
                row |= as_columns(name, self._largest_gap(statistic))
        return row

    def _largest_gap(self, statistic: str) -> ScalarInterval:
        """Between the rates of any two large groups, from simultaneous intervals for all pairs."""
        estimable = self.estimable or statistic == "rate"
        if statistic not in self.means.by_slope or not estimable:
            return NO_INTERVAL
        rates = itertools.compress(self._by_slope(statistic), self.large)
        gaps = [one - other for one, other in itertools.combinations(rates, 2)]
        if not gaps:
            return NO_INTERVAL
        return intervals.widest(*self._intervals(gaps, (1 - self.options.level) / len(gaps)))


def _values(estimates: Sequence[LinearisedStatistic]) -> Array:
    return np.array([estimate.value for estimate in estimates])


def _standard_errors(estimates: Sequence[LinearisedStatistic]) -> Array:
    return np.array([np.linalg.norm(estimate.influence) for estimate in estimates])


def _logit(rate: LinearisedStatistic) -> LinearisedStatistic:
    """By the delta method."""
    return LinearisedStatistic(scipy.special.logit(rate.value), rate.influence / (rate.value * (1 - rate.value)))
