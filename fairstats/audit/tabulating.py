"""From sums by group to the audit's tables."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairstats.audit import intervals
from fairstats.audit.distribution import Distribution
from fairstats.audit.grouping import Grouping
from fairstats.audit.means import Means
from fairstats.audit.options import AuditOptions
from fairstats.audit.scales import CUTOFF_SHARES, Scale
from fairstats.audit.sums import GroupSums, Statistic
from fairstats.audit.tables import flags
from fairstats.core.arrays import Array, ratio
from fairstats.core.determination import cod, cod_on_first
from fairstats.core.moments import Moments
from fairstats.errors import InputError

GAPS: dict[str, Statistic] = {"delta_sp": "rate", "delta_eo": "tpr"}


@dataclass(frozen=True, eq=False)
class Tabulator:
    """One prediction's figures for one grouping. Only groups that have rows appear."""

    sums: GroupSums
    scale: Scale
    grouping: Grouping
    options: AuditOptions
    outcome: Scale | None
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
    def candidates(self) -> Array:
        """Which groups may be the reference: the one that was named, or an intersection's cells in those named."""
        chosen, grouping = self.options.reference or {}, self.grouping
        if grouping.name in chosen:
            if not (found := self.present == grouping.find(chosen[grouping.name])).any():
                raise InputError(f"The reference {chosen[grouping.name]!r} of {grouping.name!r} has no rows.")
            return np.asarray(found)
        cells = np.unravel_index(self.present, [len(part.labels) for part in grouping.parts])
        found = np.ones(len(self.present), dtype=bool)
        for part, codes in zip(grouping.parts, cells, strict=True):
            if part.name in chosen:
                found &= codes == Grouping((part,)).find(chosen[part.name])
        return found

    @cached_property
    def named(self) -> int | None:
        """The position of the reference, if the caller's choices settle it."""
        chosen = self.options.reference or {}
        settled = self.grouping.name in chosen or all(part.name in chosen for part in self.grouping.parts)
        return int(self.candidates.argmax()) if settled and self.candidates.any() else None

    @property
    def error_unit(self) -> float:
        return max(self.scale.unit, self.outcome.unit if self.outcome else 0.0)

    @cached_property
    def large(self) -> Array:
        return self.share >= self.options.min_share * (1 - 1e-12)

    @property
    def tests(self) -> int:
        """A reference picked from the data could have been any large group, so all such pairs share the error rate."""
        return 1 if self.named is not None else intervals.pairs(self.large)

    @property
    def alpha(self) -> float:
        return (1 - self.options.level) / self.tests

    def reference(self, rates: Means) -> int | None:
        if self.named is not None or not self.large.any():
            return self.named
        eligible = self.large & self.candidates
        return int(np.where(eligible if eligible.any() else self.large, rates.mean, -1.0).argmax())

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
        reference = self.distributions[self.reference(self.means("rate")) or 0]
        effects = intervals.design_effect(first, second) if first.clustering else np.ones(len(self.present))
        return np.array(
            [intervals.auc(own, reference, alpha, each) for own, each in zip(self.distributions, effects, strict=True)]
        ).T

    def groups(self) -> dict[str, Array]:
        scores, rates, limit = self.means("mean"), self.means("rate"), self.options.ratio_limit
        reference = self.reference(rates)
        table = {"n": scores.count, "share": self.share, "mean": scores.mean * self.scale.unit + self.scale.centre}
        differences = self._against("mean_diff", intervals.mean_difference, scores, reference)
        sd = np.sqrt(self.everyone.pooled().within_variance)
        table |= {name: gap * self.scale.unit for name, gap in differences.items()}
        table |= {name.replace("mean_diff", "smd"): gap * ratio(1.0, sd, 0.0) for name, gap in differences.items()}
        if self.distributions:
            table |= self._against("auc", self._auc, scores, reference)
        table |= {"rate": rates.mean, **self._against("rate_diff", intervals.rate_difference, rates, reference)}
        table |= self._ratios(rates, reference)
        table |= {"reference": np.arange(len(self.present)) == reference, "small": ~self.large}
        table["flag"] = flags(table, limit)
        if "error" in self.sums.means:
            errors = self.means("error")
            bias = np.array(intervals.mean(errors, 1 - self.options.level)) * self.error_unit
            table |= dict(zip(("bias", "bias_low", "bias_high"), bias, strict=True))
            table["rmse"] = np.sqrt(errors.mean_square) * self.error_unit
        if "tpr" in self.sums.means:
            table |= {"positives": self.means("tpr").count, "negatives": self.means("fpr").count}
            table |= {name: self.means(name).mean for name in ("tpr", "fpr", "precision", "accuracy")}
            for name in ("tpr", "fpr"):
                table |= self._against(f"{name}_diff", intervals.rate_difference, self.means(name), reference)
            if not self.estimable:
                table |= {
                    name: np.full(len(rates.count), np.nan) for name in table if name.startswith(("tpr", "fpr", "acc"))
                }
        table["selected"] = (
            self.means("selected" if "selected" in self.sums.means else "rate").sums[2].round().astype(int)
        )
        table["shortfall"] = -table["n"] * table["rate_diff"] + 0.0
        table |= self._against("odds_ratio", intervals.odds_ratio, rates, reference)
        p = np.nan * rates.mean if reference is None else intervals.exact_p(rates, rates[np.array([reference])])
        table["p_value"] = np.where(table["reference"], np.nan, p)
        return table | {"p_adjusted": intervals.holm(table["p_value"], self.tests)}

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
        for name, statistic in GAPS.items():
            gap = (np.nan,) * 3
            if statistic in self.sums.means and (self.estimable or statistic == "rate"):
                rates = self.means(statistic)
                gap = intervals.largest_gap(rates[self.large & (rates.count > 0)], 1 - self.options.level)
            row |= dict(zip((name, f"{name}_low", f"{name}_high"), gap, strict=True))
        return row

    def cutoffs(self) -> list[tuple[tuple[Any, ...], Array]]:
        """For each group and cutoff, its key and (threshold, rate, impact ratio, low, high, rate of all rows)."""
        by_share, everyone = {}, self.sums.distributions
        for share, threshold in zip(CUTOFF_SHARES, self.scale.cutoffs, strict=False):
            sums = self.means("rate").sums.copy()
            favoured = {group: self._favoured(found, threshold) for group, found in everyone.items()}
            weights, squares = np.array([favoured[group] for group in self.present.tolist()]).T
            sums[2:4], sums[5:] = np.minimum(weights, sums[1]), squares
            rates = replace(self.means("rate"), sums=sums)
            ratios = self._ratios(rates, self.reference(rates)).values()
            overall = sum(weight for weight, _ in favoured.values()) / self.everyone.weight.sum()
            by_share[share] = np.column_stack(np.broadcast_arrays(threshold, rates.mean, *ratios, overall))
        return [((*key, share), rows[group]) for group, key in enumerate(self.keys) for share, rows in by_share.items()]

    def _favoured(self, scores: Distribution, threshold: float) -> tuple[float, float]:
        """The weight, and the squared weight, of the favoured scores. They lie at one end."""
        count = np.count_nonzero(favoured := self.scale.favours(scores.values, threshold))
        end = slice(count) if favoured[0] else slice(len(favoured) - count, None)
        return scores.weights[end].sum(), scores.squares[end].sum()

    def overall(self, statistic: Statistic) -> Means | None:
        """Over all rows, those of unknown group too."""
        return self.sums.means[statistic].pooled() if statistic in self.sums.means else None

    def quantiles(self) -> list[Array]:
        return [found.quantile([0.05, 0.25, 0.5, 0.75, 0.95]) for found in self.distributions]


def labelled_index(keys: list[tuple[Any, ...]], *more: str) -> pd.MultiIndex:
    """An (attribute, group) index in the order given. Labels of mixed types cannot be sorted."""
    levels, codes = [], []
    for values in zip(*keys, strict=True):
        distinct = list(dict.fromkeys(values))
        positions = {value: position for position, value in enumerate(distinct)}
        levels.append(pd.Index(distinct, dtype=object, tupleize_cols=False))
        codes.append([positions[value] for value in values])
    return pd.MultiIndex(levels, codes, names=["attribute", "group", *more])
