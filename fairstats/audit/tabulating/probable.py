"""An audit's figures for groups that are known only by probabilities.

The slope estimate of a group's mean is its coefficient in the regression on the probabilities. The weighted estimate
is the mean with the group's probability as the weight, which draws all groups towards each other.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from fairstats.audit.options import AuditOptions
from fairstats.audit.reading.scales import OutcomeCoding
from fairstats.audit.reading.sums import SecondPass
from fairstats.audit.statistics import intervals
from fairstats.audit.statistics.paired import LinearisedStatistic
from fairstats.audit.tabulating.groups import GAPS
from fairstats.core.arrays import Array, ratio
from fairstats.core.moments import cod
from fairstats.data.probabilities import ProbableGroups
from fairstats.data.sources import Chunk, Source, merge_all
from fairstats.errors import InputError
from fairstats.groups.flags import flags
from fairstats.groups.reference import default_reference
from fairstats.groups.sizes import GroupSizes
from fairstats.inference.sandwich import ScoreSums

BLOCK_ROWS = 16_384


@dataclass(frozen=True, eq=False)
class Estimates:
    """For each statistic, the groups' means by slope and by weight, with their joint errors.

    Attributes
    ----------
    figures : by (statistic, whether by slope). A statistic of some rows only is a ratio of two such means
    counts, totals : each group's expected number of rows, and weight
    units : how many rows or clusters the errors rest on
    """

    figures: dict[tuple[str, bool], list[LinearisedStatistic]]
    counts: Array
    totals: Array
    unknown: int
    units: int
    explained: float
    sd: float


def estimate(source: Source, groups: ProbableGroups, second: SecondPass, scale: OutcomeCoding) -> Estimates:
    """In two passes: one for the means, and one for each row's influence on them."""
    columns = second.columns

    def blocks(chunk: Chunk) -> Iterator[tuple[Chunk, Array, Array, Array, dict[str, Array]]]:
        usable = columns.usable(chunk)[0]
        for start in range(0, len(usable), BLOCK_ROWS):
            rows, weights, counts = columns.usable(usable.take(slice(start, start + BLOCK_ROWS)))
            values, ones = dict[str, Array](), np.ones(len(rows))
            for name, x, among in second.statistics(scale, rows):
                if isinstance(among, slice):
                    values[name] = x
                else:
                    values[name] = np.where(among > 0, x * among, 0.0)
                    values[f"{name} rows"] = among
            values |= {"square": values["error"] ** 2} if "error" in values else {}
            yield (
                rows,
                groups.chances(rows),
                ones if weights is None else weights,
                ones if counts is None else counts,
                values,
            )

    def sums(chunk: Chunk) -> pd.DataFrame | None:
        parts = []
        for _, b, weights, counts, values in blocks(chunk):
            terms: dict[Any, Array] = {
                **dict(enumerate(b.T)),
                **values,
                "mean square": values["mean"] ** 2,
                "count": counts / weights,
            }
            parts.append(pd.DataFrame((b.T * weights) @ np.column_stack(list(terms.values())), columns=list(terms)))
            parts[-1]["unknown"] = counts @ ~b.any(axis=1)
        return merge_all(operator.add, parts)

    found, size = source.reduce(sums), len(groups.labels)
    assert found is not None
    products, names = found.to_numpy()[:, :size], list(found.columns[size:-3])
    if not (totals := products.sum(axis=1)).any():
        raise InputError(f"The probabilities of {groups.name!r} are missing in every row that has a prediction.")
    to_slopes, to_weights = ratio(groups.slopes(products), totals, 0.0), ratio(1.0, totals, 0.0)
    by_weight = [name for name in names if name in ("mean", "rate")]  # they come first
    slopes = to_slopes.T @ found[names].to_numpy()
    weighted = found[by_weight].to_numpy() * to_weights[:, None]

    def influence(b: Array, weights: Array, values: dict[str, Array]) -> Array:
        """(rows, statistics times groups): the slopes', and then the weighted means' of the score and the decision."""
        x, loadings = np.column_stack(list(values.values())), (b @ to_slopes) * weights[:, None]
        own = [loadings * residuals[:, None] for residuals in (x - b @ slopes).T]
        shares = b * to_weights * weights[:, None]
        return np.hstack([*own, *(shares * (x[:, [at]] - weighted[:, at]) for at in range(len(by_weight)))])

    def score_sums(chunk: Chunk) -> ScoreSums | None:
        parts = []
        for rows, b, weights, counts, values in blocks(chunk):
            clusters = [rows.columns[key] for key in columns.roles.clusters]
            parts.append(ScoreSums.of(influence(b, weights, values), counts, clusters))
        return ScoreSums.merge(parts)

    summed = source.reduce(score_sums)
    assert summed is not None
    meat = summed.meat()
    units = meat.clusters or meat.count
    sizes, axes = np.linalg.eigh(meat.products * np.nan_to_num(meat.factor(rank=size), nan=1.0))
    errors, values = (axes * np.sqrt(np.maximum(sizes, 0))).reshape(-1, size, len(sizes)), np.c_[slopes, weighted].T
    keys = [*((name, True) for name in names), *((name, False) for name in by_weight)]
    figures = {
        key: list(map(LinearisedStatistic, *pair)) for key, *pair in zip(keys, values.tolist(), errors, strict=True)
    }
    for name in (name for name in names if f"{name} rows" in names or name == "square"):
        figures[name, True] = list(
            map(operator.truediv, figures[name, True], figures[f"{name.replace('square', 'error')} rows", True])
        )
    mean = found["mean"].sum() / totals.sum()
    variance = max(found["mean square"].sum() / totals.sum() - mean**2, 0.0)
    return Estimates(
        figures, found["count"].to_numpy(), totals, int(found["unknown"].iloc[0]), units,
        cod(max(slopes[:, 0] @ found["mean"] / totals.sum() - mean**2, 0.0), variance, 1e-14), float(np.sqrt(variance)),
    )  # fmt: skip


@dataclass(frozen=True, eq=False)
class ProbableTabulator:
    """As `Tabulator`. Ranks within a group cannot be estimated, so there is no AUC and no table of cutoffs."""

    estimates: Estimates
    scale: OutcomeCoding
    grouping: ProbableGroups
    options: AuditOptions
    error_unit: float
    estimable: bool

    @cached_property
    def present(self) -> Array:
        return np.flatnonzero(self.estimates.totals)

    @property
    def keys(self) -> list[tuple[str, Any]]:
        return [(self.grouping.name, self.grouping.labels[group]) for group in self.present]

    def _of(self, statistic: str, slope: bool = True) -> list[LinearisedStatistic]:
        return [self.estimates.figures[statistic, slope][group] for group in self.present]

    def _values(self, statistic: str, slope: bool = True) -> Array:
        return np.array([each.value for each in self._of(statistic, slope)])

    @property
    def share(self) -> Array:
        return np.asarray(self.estimates.totals[self.present] / self.estimates.totals.sum())

    @cached_property
    def sizes(self) -> GroupSizes:
        counts, totals = self.estimates.counts[self.present], self.estimates.totals[self.present]
        return GroupSizes(counts, totals, self.options.min_share)

    @property
    def large(self) -> Array:
        return self.sizes.tested

    @cached_property
    def named(self) -> int | None:
        if (label := (self.options.reference or {}).get(self.grouping.name)) is None:
            return None
        if (group := self.grouping.find(label)) not in self.present:
            raise InputError(f"The reference {label!r} of {self.grouping.name!r} has no rows.")
        return int(np.searchsorted(self.present, group))

    @cached_property
    def reference(self) -> int:
        """By the weighted rates, since a small group's slope can be far off."""
        if self.named is not None:
            return self.named
        return default_reference(self.sizes, self._values("rate", False) if self.scale.decides else None) or 0

    @property
    def tests(self) -> int:
        return 1 if self.named is not None or not self.scale.decides else intervals.pairs(self.large)

    def _interval(self, figure: LinearisedStatistic, alpha: float) -> tuple[float, float, float]:
        half = scipy.special.stdtrit(max(self.estimates.units - 1, 1), 1 - alpha / 2) * np.linalg.norm(figure.influence)
        return figure.value, figure.value - half, figure.value + half

    def _against(
        self,
        name: str,
        figures: list[LinearisedStatistic],
        compare: Callable[[LinearisedStatistic, LinearisedStatistic], LinearisedStatistic] = operator.sub,
        unit: float = 1.0,
    ) -> dict[str, Array]:
        alpha = (1 - self.options.level) / self.tests
        found = unit * np.array([self._interval(compare(each, figures[self.reference]), alpha) for each in figures]).T
        found[1:, self.reference] = np.nan
        if compare is operator.truediv:
            found[:, ~self.large & (np.arange(len(figures)) != self.reference)] = np.nan
        return dict(zip((name, f"{name}_low", f"{name}_high"), found, strict=True))

    def groups(self) -> dict[str, Array]:
        unit, counts = self.scale.unit, self.estimates.counts[self.present]
        table = {
            "n": counts.round().astype(int),
            "share": self.share,
            "mean": self._values("mean") * unit + self.scale.centre,
        }
        table |= self._against("mean_diff", self._of("mean"), unit=unit)
        table |= self._against("smd", self._of("mean"), unit=float(ratio(1.0, self.estimates.sd, 0.0)))
        marks = {"reference": np.arange(len(counts)) == self.reference, "small": ~self.large}
        weighted = self._against("mean_diff_weighted", self._of("mean", False), unit=unit)
        if not self.scale.decides:
            return table | marks | weighted | self._outcomes(counts)
        rates = self._of("rate")
        table |= {"rate": self._values("rate"), **self._against("rate_diff", rates)}
        table |= self._against("impact_ratio", rates, operator.truediv)
        table |= marks
        table |= {
            "selected": (counts * np.clip(table["rate"], 0, 1)).round().astype(int),
            "shortfall": -counts * table["rate_diff"] + 0.0,
        }
        with np.errstate(divide="ignore", invalid="ignore"):  # a slope may leave the range of a rate
            logits = [
                LinearisedStatistic(scipy.special.logit(at.value), at.influence / (at.value * (1 - at.value)))
                for at in rates
            ]
            table |= {name: np.exp(values) for name, values in self._against("odds_ratio", logits).items()}
        z = [ratio(abs((gap := each - rates[self.reference]).value), np.linalg.norm(gap.influence)) for each in rates]
        table["p_value"] = np.where(
            table["reference"], np.nan, 2 * scipy.special.stdtr(self.estimates.units - 1, -np.array(z))
        )
        table["p_adjusted"] = intervals.holm(table["p_value"], self.tests)
        table["flag"] = flags(table, self.options.ratio_limit, self.options.level)
        table |= weighted
        table["rate_weighted"] = self._values("rate", False)
        return (
            table
            | self._against("impact_ratio_weighted", self._of("rate", False), operator.truediv)
            | self._outcomes(counts)
        )

    def _outcomes(self, counts: Array) -> dict[str, Array]:
        table, known = dict[str, Array](), {name for name, _ in self.estimates.figures}
        if "error" in known:
            bias = np.array([self._interval(each, 1 - self.options.level) for each in self._of("error")]).T
            table |= dict(zip(("bias", "bias_low", "bias_high"), bias * self.error_unit, strict=True))
            table["rmse"] = np.sqrt(np.maximum(self._values("square"), 0)) * self.error_unit
        if "tpr" in known:
            for name, rows in (("positives", "tpr rows"), ("negatives", "fpr rows")):
                table[name] = (counts * np.clip(self._values(rows), 0, 1)).round().astype(int)
            table["precision"] = self._values("precision")
            rates = {name: self._values(name) for name in ("tpr", "fpr", "accuracy")}
            rates |= self._against("tpr_diff", self._of("tpr")) | self._against("fpr_diff", self._of("fpr"))
            table |= {name: values if self.estimable else np.nan * values for name, values in rates.items()}
        return table

    def attribute(self) -> dict[str, float]:
        """The CoD is on the probabilities themselves."""
        row = {
            "groups": len(self.present),
            "unknown": self.estimates.unknown,
            "cod": self.estimates.explained,
            "correlation": np.nan,
        }
        for name, statistic in GAPS.items() if self.scale.decides else ():
            gap, usable = (
                (np.nan,) * 3,
                (statistic, True) in self.estimates.figures and (self.estimable or statistic == "rate"),
            )
            rates = (
                [each for each, large in zip(self._of(statistic), self.large, strict=True) if large] if usable else []
            )
            if pairs := list(itertools.combinations(rates, 2)):
                alpha = (1 - self.options.level) / len(pairs)
                gap = intervals.widest(*np.array([self._interval(one - other, alpha) for one, other in pairs]).T)
            row |= dict(zip((name, f"{name}_low", f"{name}_high"), gap, strict=True))
        return row
