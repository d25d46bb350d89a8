"""From sums by group to the audit's tables."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairstats.audit.options import AuditOptions
from fairstats.audit.reading.grouping import Grouping
from fairstats.audit.reading.scales import CUTOFF_SHARES, OutcomeCoding
from fairstats.audit.reading.sums import GroupSums, Statistic
from fairstats.audit.statistics import intervals
from fairstats.audit.statistics.distribution import Distribution
from fairstats.audit.statistics.means import Means
from fairstats.core.arrays import Array, ratio
from fairstats.core.moments import Moments, cod, cod_on_first
from fairstats.errors import InputError
from fairstats.groups.cutoffs import Cutoff
from fairstats.groups.flags import flags
from fairstats.groups.reference import agreeing_cells, default_reference, named_reference
from fairstats.groups.sizes import GroupSizes

GAPS: dict[str, Statistic] = {"delta_sp": "rate", "delta_eo": "tpr"}


@dataclass(frozen=True, eq=False)
class Tabulator:
    """One prediction's figures for one grouping. Only groups that have rows appear."""

    sums: GroupSums
    scale: OutcomeCoding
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
        return np.flatnonzero(self.everyone.count[:-1])

    def means(self, statistic: Statistic) -> Means:
        return self.sums.means[statistic][self.present]

    @cached_property
    def distributions(self) -> list[Distribution]:
        return [self.sums.distributions[group] for group in self.present.tolist() if self.sums.distributions]

    @cached_property
    def keys(self) -> list[tuple[str, Any]]:
        labels = self.grouping.labels
        return [(self.grouping.name, labels[group]) for group in self.present]

    @cached_property
    def share(self) -> Array:
        return ratio(self.means("mean").weight, self.means("mean").weight.sum())

    @cached_property
    def named(self) -> int | None:
        """The position of the reference, if the caller's choices settle it."""
        chosen = self.options.reference or {}
        cell = named_reference(self.grouping, chosen)
        if cell is not None and cell in self.present:
            return int(np.searchsorted(self.present, cell))
        if self.grouping.name in chosen:
            raise InputError(f"The reference {chosen[self.grouping.name]!r} of {self.grouping.name!r} has no rows.")
        return None

    @property
    def error_unit(self) -> float:
        return max(self.scale.unit, self.outcome.unit if self.outcome else 0.0)

    @cached_property
    def sizes(self) -> GroupSizes:
        return GroupSizes(self.means("mean").count, self.means("mean").weight, self.options.min_share)

    @cached_property
    def large(self) -> Array:
        return self.sizes.tested

    @property
    def tests(self) -> int:
        """A reference picked by its rate could have been any large group, so all such pairs share the error rate."""
        return 1 if self.named is not None or not self.scale.decides else intervals.pairs(self.large)

    @property
    def alpha(self) -> float:
        return (1 - self.options.level) / self.tests

    @cached_property
    def reference(self) -> int | None:
        return self.reference_at(self.means("rate") if self.scale.decides else None)

    def reference_at(self, rates: Means | None) -> int | None:
        """The reference, if the groups had these favourable rates."""
        if self.named is not None:
            return self.named
        chosen = self.options.reference
        preferred = agreeing_cells(self.grouping, chosen)[self.present] if chosen else None
        return default_reference(self.sizes, None if rates is None else rates.mean, preferred)

    def _against(self, name: str, compare: Any, means: Means, reference: int | None) -> dict[str, Array]:
        """A gap's three columns. The reference has no interval against itself."""
        figures = np.full((3, len(self.present)), np.nan)
        if reference is not None:
            figures[:] = compare(means, means[np.array([reference])], self.alpha)
            figures[1:, reference] = np.nan
        return dict(zip((name, f"{name}_low", f"{name}_high"), figures, strict=True))

    def _ratios(self, rates: Means, reference: int | None) -> dict[str, Array]:
        columns = self._against("impact_ratio", intervals.rate_ratio, rates, reference)
        compared = self.large | (np.arange(len(self.large)) == reference)
        return {name: np.where(compared, values, np.nan) for name, values in columns.items()}

    def _auc(self, first: Means, second: Means, alpha: float) -> Array:
        reference = self.distributions[self.reference or 0]
        effects = intervals.design_effect(first, second) if first.clustering else np.ones(len(self.present))
        return np.array(
            [intervals.auc(own, reference, alpha, each) for own, each in zip(self.distributions, effects, strict=True)]
        ).T

    def groups(self) -> dict[str, Array]:
        """The columns of the table of groups. Without a decision there are none of rates."""
        marks = {"reference": np.arange(len(self.present)) == self.reference, "small": ~self.large}
        if not self.scale.decides:
            return self._scores() | marks | self._errors()
        table = self._scores() | self._rates() | marks
        tests = self._tests(table)
        table["flag"] = flags(table | tests, self.options.ratio_limit, self.options.level)
        return table | self._errors() | self._error_rates() | tests

    def _scores(self) -> dict[str, Array]:
        scores = self.means("mean")
        table = {"n": scores.count, "share": self.share, "mean": scores.mean * self.scale.unit + self.scale.centre}
        differences = self._against("mean_diff", intervals.mean_difference, scores, self.reference)
        sd = np.sqrt(self.everyone.pooled().within_variance)
        table |= {name: gap * self.scale.unit for name, gap in differences.items()}
        table |= {name.replace("mean_diff", "smd"): gap * ratio(1.0, sd, 0.0) for name, gap in differences.items()}
        if self.distributions:
            table |= self._against("auc", self._auc, scores, self.reference)
        return table

    def _rates(self) -> dict[str, Array]:
        rates = self.means("rate")
        differences = self._against("rate_diff", intervals.rate_difference, rates, self.reference)
        return {"rate": rates.mean, **differences, **self._ratios(rates, self.reference)}

    def _errors(self) -> dict[str, Array]:
        if "error" not in self.sums.means:
            return {}
        errors = self.means("error")
        bias = np.array(intervals.mean(errors, 1 - self.options.level)) * self.error_unit
        table = dict(zip(("bias", "bias_low", "bias_high"), bias, strict=True))
        return table | {"rmse": np.sqrt(errors.mean_square) * self.error_unit}

    def _error_rates(self) -> dict[str, Array]:
        if "tpr" not in self.sums.means:
            return {}
        table = {"positives": self.means("tpr").count, "negatives": self.means("fpr").count}
        table |= {name: self.means(name).mean for name in ("tpr", "fpr", "precision", "accuracy")}
        for name in ("tpr", "fpr"):
            table |= self._against(f"{name}_diff", intervals.rate_difference, self.means(name), self.reference)
        if not self.estimable:
            unknowable = [name for name in table if name.startswith(("tpr", "fpr", "accuracy"))]
            table |= {name: np.full(len(self.present), np.nan) for name in unknowable}
        return table

    def _tests(self, table: dict[str, Array]) -> dict[str, Array]:
        """The counts of those selected, and their tests against the reference's."""
        rates, reference = self.means("rate"), self.reference
        counted = self.means("selected") if "selected" in self.sums.means else rates
        tests = {"selected": counted.sums[2].round().astype(int), "shortfall": -table["n"] * table["rate_diff"] + 0.0}
        tests |= self._against("odds_ratio", intervals.odds_ratio, rates, reference)
        p_values = np.full(len(self.present), np.nan)
        if reference is not None:
            p_values = intervals.exact_p(rates, rates[np.array([reference])])
            p_values[reference] = np.nan
        return tests | {"p_value": p_values, "p_adjusted": intervals.holm(p_values, self.tests)}

    def past_median(self) -> Array:
        """How many of each group lie strictly past a median at which a tie was split."""
        return self.means("past_median").sums[2].round().astype(int)

    def attribute(self, moments: Moments | None, position: int) -> dict[str, float]:
        """A number has `moments` with the predictions, among which this one has `position`, counted from the end."""
        scores, correlation = self.means("mean"), np.nan
        if moments is not None:
            correlation = float(moments.correlation(np.array([0]), np.array([position]))[0, 0])
            explained = float(cod_on_first(moments.rough_root(), 1)[position])
        else:
            pooled = scores.pooled()
            explained = cod(self.share @ (scores.mean - pooled.mean) ** 2, pooled.within_variance[0])
            if len(self.present) == 2 and len(self.grouping.parts) == 1:
                correlation = float(np.sign(scores.mean[1] - scores.mean[0]) * np.sqrt(explained))
        unknown = int(self.everyone.count[-1])
        row = {"groups": len(self.present), "unknown": unknown, "cod": explained, "correlation": correlation}
        for name, statistic in GAPS.items() if self.scale.decides else ():
            gap = (np.nan,) * 3
            if statistic in self.sums.means and (self.estimable or statistic == "rate"):
                rates = self.means(statistic)
                gap = intervals.largest_gap(rates[self.large & (rates.count > 0)], 1 - self.options.level)
            row |= dict(zip((name, f"{name}_low", f"{name}_high"), gap, strict=True))
        return row

    def cutoffs(self) -> list[tuple[tuple[Any, ...], Array]]:
        """For each group and cutoff, its key and (threshold, rate, impact ratio, low, high, rate of all rows)."""
        by_share, everyone = {}, self.sums.distributions
        for share, cutoff in zip(CUTOFF_SHARES, self.scale.cutoffs, strict=False):
            sums = self.means("rate").sums.copy()
            favoured = {group: _favoured(found, cutoff) for group, found in everyone.items()}
            weights, squares = np.array([favoured[group] for group in self.present.tolist()]).T
            sums[2:4], sums[5:] = np.minimum(weights, sums[1]), squares
            rates = replace(self.means("rate"), sums=sums)
            ratios = self._ratios(rates, self.reference_at(rates)).values()
            overall = sum(weight for weight, _ in favoured.values()) / self.everyone.weight.sum()
            by_share[share] = np.column_stack(np.broadcast_arrays(cutoff.value, rates.mean, *ratios, overall))
        return [((*key, share), rows[group]) for group, key in enumerate(self.keys) for share, rows in by_share.items()]

    def overall(self, statistic: Statistic) -> Means | None:
        """Over all rows, those of unknown group too."""
        return self.sums.means[statistic].pooled() if statistic in self.sums.means else None

    def quantiles(self) -> list[Array]:
        return [found.quantile([0.05, 0.25, 0.5, 0.75, 0.95]) for found in self.distributions]


def _favoured(scores: Distribution, cutoff: Cutoff) -> tuple[float, float]:
    """The weight, and the squared weight, of the favoured scores."""
    favoured = cutoff.favours(scores.values)
    return float(scores.weights @ favoured), float(scores.squares @ favoured)
