"""The figures of recorded groups, from their sums."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from fairstats.audit.options import AuditOptions
from fairstats.audit.reading.coding import CUTOFF_SHARES, OutcomeCoding
from fairstats.audit.reading.grouping import Grouping
from fairstats.audit.reading.sums import BELOW_PERCENTILES, GroupSums, Statistic
from fairstats.audit.statistics import intervals, shapes, significance
from fairstats.audit.statistics.distribution import Distribution, PairedRanks
from fairstats.audit.statistics.intervals import NO_INTERVAL, Interval, ScalarInterval, as_columns, column_names
from fairstats.audit.statistics.means import Means
from fairstats.audit.statistics.shapes import PERCENTILES, ShareErrors
from fairstats.audit.statistics.splines import COD_KNOTS
from fairstats.core.arrays import Array, ratio
from fairstats.core.moments import Moments, cod, cod_on_first
from fairstats.errors import InputError
from fairstats.groups.cutoffs import Cutoff
from fairstats.groups.flags import flags
from fairstats.groups.reference import agreeing_cells, default_reference, named_reference
from fairstats.groups.sizes import GroupSizes

# An attribute's largest gaps, in statistical parity and in equal opportunity, and the rate that each compares.
LARGEST_GAPS: dict[str, Statistic] = {"delta_sp": "rate", "delta_eo": "tpr"}
CUTOFF_COLUMNS = ["threshold", "rate", "impact_ratio", "impact_ratio_low", "impact_ratio_high", "overall_rate"]
BOX_PLOT_QUANTILES = [0.05, 0.25, 0.5, 0.75, 0.95]
# A curve is worth a finding if it explains this much more of the variance than the CoD says, and this many times as
# much, and if chance would add as much this seldom.
BEND_GAIN = 0.01
BEND_RATIO = 1.25
BEND_ALPHA = 0.01

# From the groups' means, the reference's and an error rate, to the gaps with their intervals.
IntervalMethod = Callable[[Means, Means, float], Interval | Array]


@dataclass(frozen=True, eq=False)
class Tabulator:
    """One prediction's figures for one grouping. Only groups that have rows appear, and positions are among those."""

    sums: GroupSums
    prediction: OutcomeCoding
    grouping: Grouping
    options: AuditOptions
    outcome: OutcomeCoding | None
    estimable: bool  # whether the outcomes that are known can give error rates

    @property
    def everyone(self) -> Means:
        """The scores in every group, the empty ones and the unknown one too."""
        return self.sums.means["mean"]

    @cached_property
    def present(self) -> Array:
        """The codes of the groups that have rows."""
        return np.flatnonzero(self.everyone.count[:-1])

    def means(self, statistic: Statistic) -> Means:
        return self.sums.means[statistic][self.present]

    def overall(self, statistic: Statistic) -> Means | None:
        """Over all rows, those of unknown group too."""
        return self.sums.means[statistic].pooled() if statistic in self.sums.means else None

    @cached_property
    def distributions(self) -> list[Distribution]:
        """Each group's scores, if they were kept."""
        if not self.sums.distributions:
            return []
        return [self.sums.distributions[group] for group in self.present.tolist()]

    @cached_property
    def keys(self) -> list[tuple[str, Any]]:
        """Each group's (attribute, label)."""
        labels = self.grouping.labels
        return [(self.grouping.name, labels[group]) for group in self.present]

    @cached_property
    def share(self) -> Array:
        weights = self.means("mean").weight
        return ratio(weights, weights.sum())

    @property
    def error_unit(self) -> float:
        """What the errors were divided by before they were summed."""
        return max(self.prediction.unit, self.outcome.unit if self.outcome else 0.0)

    @cached_property
    def sizes(self) -> GroupSizes:
        scores = self.means("mean")
        return GroupSizes(scores.count, scores.weight, self.options.min_share)

    @cached_property
    def large(self) -> Array:
        return self.sizes.tested

    @cached_property
    def named_reference(self) -> int | None:
        """The position of the reference, if the caller's choices settle it."""
        chosen = self.options.reference or {}
        cell = named_reference(self.grouping, chosen)
        if cell is not None and cell in self.present:
            return int(np.searchsorted(self.present, cell))
        if self.grouping.name in chosen:
            raise InputError(f"The reference {chosen[self.grouping.name]!r} of {self.grouping.name!r} has no rows.")
        return None

    @cached_property
    def reference(self) -> int | None:
        """Its position. None if no group can be the reference."""
        return self.reference_at(self.means("rate") if self.prediction.decides else None)

    def reference_at(self, rates: Means | None) -> int | None:
        """The reference, if the groups had these favourable rates."""
        if self.named_reference is not None:
            return self.named_reference
        chosen = self.options.reference
        preferred = agreeing_cells(self.grouping, chosen)[self.present] if chosen else None
        return default_reference(self.sizes, None if rates is None else rates.mean, preferred)

    @property
    def comparisons(self) -> int:
        """A reference picked by its rate could have been any large group, so all such pairs share the error rate."""
        if self.named_reference is not None or not self.prediction.decides:
            return 1
        return significance.possible_comparisons(self.large)

    @property
    def alpha(self) -> float:
        """The error rate of each interval for a gap (Bonferroni)."""
        return (1 - self.options.level) / self.comparisons

    def _gaps(self, method: IntervalMethod, means: Means, reference: int | None) -> Array:
        """(3, groups): each one's gap to the reference, and its interval. The reference has none against itself."""
        gaps = np.full((3, len(self.present)), np.nan)
        if reference is not None:
            gaps[:] = method(means, means[np.array([reference])], self.alpha)
            gaps[1:, reference] = np.nan
        return gaps

    def _impact_ratios(self, rates: Means, reference: int | None) -> Array:
        """As `_gaps`. A small group has none, unless it is the reference."""
        ratios = self._gaps(intervals.rate_ratio, rates, reference)
        compared = self.large | (np.arange(len(self.large)) == reference)
        return np.where(compared, ratios, np.nan)

    def _by_ranks(self, scores: Means) -> dict[str, Array]:
        """The figures that need each group's whole distribution."""
        auc = np.full((3, len(self.present)), np.nan)
        furthest_shares = np.full((2, len(self.present)), np.nan)
        if self.reference is not None:
            effects = np.ones(len(self.present))
            if scores.clustering is not None:
                effects = intervals.design_effect(scores, scores[np.array([self.reference])])
            for position, group in enumerate(self.distributions):
                if position == self.reference:
                    auc[0, position] = 0.5
                    furthest_shares[:, position] = 0.0
                    continue
                ranks = PairedRanks.of(group, self.distributions[self.reference])
                auc[:, position] = intervals.auc(ranks, self.alpha, effects[position])
                furthest_shares[:, position] = shapes.furthest_apart(ranks)
        if self.prediction.kind == "decisions":  # of two values, the rate says all
            return as_columns("auc", auc)
        return as_columns("auc", auc) | self._shapes(furthest_shares)

    def _shapes(self, furthest_shares: Array) -> dict[str, Array]:
        """The KS distance and the gaps at percentiles. A small group has none: they would be its members' scores."""
        names = [*column_names("ks"), "ks_chance", *(name for gap in PERCENTILES for name in column_names(gap))]
        reference = self.reference
        if reference is None:
            return {name: np.full(len(self.present), np.nan) for name in names}

        below = [self.means(statistic) for statistic in BELOW_PERCENTILES if statistic in self.sums.means]
        errors = {share: ShareErrors.of(below, share, len(self.present), reference) for share in PERCENTILES.values()}
        sizes = self.means("mean").kish
        distance, chance = shapes.kolmogorov_smirnov(furthest_shares, sizes, reference, errors[0.5], self.alpha)
        table = as_columns("ks", distance) | {"ks_chance": chance}
        for name, share in PERCENTILES.items():
            gaps = shapes.percentile_gaps(self.distributions, reference, share, errors[share], self.alpha)
            table |= as_columns(name, gaps)

        for name, column in table.items():
            column[~self.large] = np.nan
            column[reference] = 0.0 if name == "ks" or name in PERCENTILES else np.nan
        return table

    def groups(self) -> dict[str, Array]:
        """The columns of the table of groups. Without a decision there are none of rates."""
        marks = {"reference": np.arange(len(self.present)) == self.reference, "small": ~self.large}
        if not self.prediction.decides:
            return self._scores() | marks | self._errors()
        table = self._scores() | self._rates() | marks
        tests = self._tests(table["n"], table["rate_diff"])
        table["flag"] = flags(table | tests, self.options.ratio_limit, self.options.level)
        return table | self._errors() | self._error_rates() | tests

    def _scores(self) -> dict[str, Array]:
        scores = self.means("mean")
        unit = self.prediction.unit
        differences = self._gaps(intervals.mean_difference, scores, self.reference)
        sd = np.sqrt(self.everyone.pooled().within_variance)
        table = {"n": scores.count, "share": self.share, "mean": scores.mean * unit + self.prediction.centre}
        table |= as_columns("mean_diff", differences * unit)
        table |= as_columns("smd", differences * ratio(1.0, sd, 0.0))
        if self.distributions:
            table |= self._by_ranks(scores)
        return table

    def _rates(self) -> dict[str, Array]:
        rates = self.means("rate")
        table = {"rate": rates.mean}
        table |= as_columns("rate_diff", self._gaps(intervals.rate_difference, rates, self.reference))
        table |= as_columns("impact_ratio", self._impact_ratios(rates, self.reference))
        return table

    def _errors(self) -> dict[str, Array]:
        if "error" not in self.sums.means:
            return {}
        errors = self.means("error")
        bias = np.array(intervals.mean(errors, 1 - self.options.level)) * self.error_unit
        return as_columns("bias", bias) | {"rmse": np.sqrt(errors.mean_square) * self.error_unit}

    def _error_rates(self) -> dict[str, Array]:
        if "tpr" not in self.sums.means:
            return {}
        tpr = self.means("tpr")
        fpr = self.means("fpr")
        table = {
            "positives": tpr.count,
            "negatives": fpr.count,
            "tpr": tpr.mean,
            "fpr": fpr.mean,
            "precision": self.means("precision").mean,
            "accuracy": self.means("accuracy").mean,
        }
        gaps = as_columns("tpr_diff", self._gaps(intervals.rate_difference, tpr, self.reference))
        gaps |= as_columns("fpr_diff", self._gaps(intervals.rate_difference, fpr, self.reference))
        table |= gaps
        if not self.estimable:  # precision alone needs no outcomes of those who were refused
            for name in ("tpr", "fpr", "accuracy", *gaps):
                table[name] = np.full(len(self.present), np.nan)
        return table

    def _tests(self, rows: Array, rate_differences: Array) -> dict[str, Array]:
        """The counts of those selected, and their tests against the reference's."""
        rates = self.means("rate")
        unweighted_rates = self.means("selected") if "selected" in self.sums.means else rates
        p_values = np.full(len(self.present), np.nan)
        if self.reference is not None:
            p_values = significance.exact_p_values(rates, rates[np.array([self.reference])])
            p_values[self.reference] = np.nan
        return {
            "selected": unweighted_rates.total.round().astype(int),
            "shortfall": shortfall(rows, rate_differences),
            **as_columns("odds_ratio", self._gaps(intervals.odds_ratio, rates, self.reference)),
            "p_value": p_values,
            "p_adjusted": significance.holm(p_values, self.comparisons),
        }

    def past_median(self) -> Array:
        """How many of each group lie strictly past a median at which a tie was split."""
        return self.means("past_median").total.round().astype(int)

    def attribute(self, moments: Moments | None, curved: float | None, position: int) -> dict[str, float]:
        """The grouping's row in the table of attributes.

        A number has `moments` with the predictions, among which this one has `position`, counted from the end, and its
        CoD on a spline is `curved`. Groups' means can take any shape as it is.
        """
        if moments is None:
            explained, correlation = self._between_groups()
        else:
            correlation = float(moments.correlation(np.array([0]), np.array([position]))[0, 0])
            explained = float(cod_on_first(moments.rough_root(), 1)[position])
        unknown = int(self.everyone.count[-1])
        row = {"groups": len(self.present), "unknown": unknown, "cod": explained, "correlation": correlation}
        row["cod_curved"] = explained if curved is None else curved
        if self.prediction.decides:
            for name, statistic in LARGEST_GAPS.items():
                row |= as_columns(name, self._largest_gap(statistic))
        return row

    def bends(self, straight: float, curved: float) -> bool:
        """Whether the CoD on a spline is past the usual one by enough to matter, and by more than chance."""
        scores = self.means("mean")
        units = min(scores.pooled().kish[0], scores.units.sum())
        chance = scipy.special.chdtri(COD_KNOTS - 2, BEND_ALPHA) / units
        return bool(curved - straight > max(BEND_GAIN, chance) and curved > BEND_RATIO * straight)

    def _between_groups(self) -> tuple[float, float]:
        """The share of the scores' variance that is between the groups, and for two, the point-biserial correlation."""
        scores = self.means("mean")
        pooled = scores.pooled()
        explained = cod(self.share @ (scores.mean - pooled.mean) ** 2, pooled.within_variance[0])
        if len(self.present) != 2 or len(self.grouping.parts) != 1:
            return explained, np.nan
        return explained, float(np.sign(scores.mean[1] - scores.mean[0]) * np.sqrt(explained))

    def _largest_gap(self, statistic: Statistic) -> ScalarInterval:
        """Between the rates of any two large groups."""
        estimable = self.estimable or statistic == "rate"
        if statistic not in self.sums.means or not estimable:
            return NO_INTERVAL
        rates = self.means(statistic)
        return intervals.largest_gap(rates[self.large & (rates.count > 0)], 1 - self.options.level)

    def cutoffs(self) -> list[tuple[tuple[Any, ...], Array]]:
        """For each group and cutoff, its (attribute, group, share favoured) and its row of `CUTOFF_COLUMNS`."""
        by_share = {
            share: self._at_cutoff(cutoff)
            for share, cutoff in zip(CUTOFF_SHARES, self.prediction.cutoffs, strict=False)
        }
        return [((*key, share), rows[group]) for group, key in enumerate(self.keys) for share, rows in by_share.items()]

    def _at_cutoff(self, cutoff: Cutoff) -> Array:
        """(groups, `CUTOFF_COLUMNS`), if the line were drawn here."""
        favoured = {group: _favoured(scores, cutoff) for group, scores in self.sums.distributions.items()}
        weights, squares = np.array([favoured[group] for group in self.present.tolist()]).T
        rates = self.means("rate").with_successes(weights, squares)
        ratios = self._impact_ratios(rates, self.reference_at(rates))
        overall_rate = sum(weight for weight, _ in favoured.values()) / self.everyone.weight.sum()
        return np.column_stack(np.broadcast_arrays(cutoff.value, rates.mean, *ratios, overall_rate))

    def quantiles(self) -> list[Array]:
        return [scores.quantile(BOX_PLOT_QUANTILES) for scores in self.distributions]


def shortfall(rows: Array, rate_differences: Array) -> Array:
    """How many more of each group would be favoured at the reference's rate."""
    return -rows * rate_differences + 0.0  # adding 0 turns the reference's -0.0 into 0.0


def _favoured(scores: Distribution, cutoff: Cutoff) -> tuple[float, float]:
    """The weight, and the squared weight, of the favoured scores."""
    favoured = cutoff.favours(scores.values)
    return float(scores.weights @ favoured), float(scores.squares @ favoured)
