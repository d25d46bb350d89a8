"""The strata that `by` splits the rows into, and an audit within them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairstats.audit.adjusting import mantel_haenszel
from fairstats.audit.adjusting.mantel_haenszel import difference
from fairstats.audit.reading.grouping import Grouping
from fairstats.audit.reading.scales import OutcomeCoding
from fairstats.audit.reading.sums import GroupSums
from fairstats.audit.statistics import intervals
from fairstats.audit.statistics.means import Means
from fairstats.audit.tabulating.groups import Tabulator
from fairstats.core.arrays import Array
from fairstats.data.columns import Key
from fairstats.data.frames import column_or_extra
from fairstats.data.labels import labelled_index
from fairstats.errors import InputError, listing
from fairstats.groups.flags import flags

ADJUSTED = ("adjusted_odds_ratio", "adjusted_impact_ratio", "marginal_effect", "adjusted_mean_diff")


def with_ends(name: str) -> tuple[str, str, str]:
    return name, f"{name}_low", f"{name}_high"


def adjusted_columns(scale: OutcomeCoding) -> list[str]:
    """What comparing like with like adds to the table of groups."""
    if not scale.decides:
        return list(with_ends("adjusted_mean_diff"))
    return [*(name for figure in ADJUSTED for name in with_ends(figure)), "pooled_p_value"]


def by_columns(by: Any, columns: list[str], extras: dict[Key, Any]) -> list[Key]:
    """The columns that `by` names: one, several as in "a + b" or ["a", "b"], or values, which go into `extras`."""
    if isinstance(by, str) and by not in columns:
        names: list[Key] = [name.strip().strip("`") for name in by.split("+")]
    elif isinstance(by, list | tuple) and by and all(isinstance(name, str) and name in columns for name in by):
        names = list(by)
    else:
        return [] if (key := column_or_extra("by", by, extras)) is None else [key]
    if len(set(names)) < len(names):
        raise InputError(f"by names a column twice, in {by!r}.")
    return names


@dataclass(frozen=True, eq=False)
class _Within(Tabulator):
    """One stratum's figures, against the group whose code is `fixed`."""

    fixed: int | None = None

    @property
    def tests(self) -> int:
        return 1

    def reference_at(self, rates: Means | None) -> int | None:
        return present.index(self.fixed) if self.fixed in (present := self.present.tolist()) else None


@dataclass(frozen=True, eq=False)
class Stratified:
    """`whole` has a grouping's figures on all rows, and `sums` its groups within each of the `strata`."""

    whole: Tabulator
    sums: GroupSums
    strata: Grouping

    @property
    def _reference(self) -> int | None:
        position = self.whole.reference
        return None if position is None else int(self.whole.present[position])

    @property
    def _cells(self) -> Array:
        """(strata, groups): positions in the sums. The last of each is the unknown one."""
        return np.arange(len(self.sums.means["mean"].count)).reshape(self.strata.size + 1, -1)

    @property
    def counts(self) -> Array:
        return self.sums.means["mean"].count[self._cells]

    def pooled(self) -> dict[str, Array]:
        """Further columns for the grouping's rows of `groups`."""
        names = adjusted_columns(self.whole.scale) + ["homogeneity_p_value"] * self.whole.scale.decides
        rows = [self._pooled(group) for group in self.whole.present.tolist()]
        table = pd.DataFrame(rows, columns=[*names, "strata"], dtype=float)
        table["strata"] = table["strata"].fillna(0).astype(int)
        return {name: values.to_numpy() for name, values in table.items()}

    def _pooled(self, group: int) -> dict[str, float]:
        """A group against the reference, over the strata that have both."""
        whole, reference, known = self.whole, self._reference, self.counts[:-1] > 0
        if reference is None or group == reference:
            return {}
        both = self._cells[:-1][known[:, group] & known[:, reference]]
        if not len(both):
            return {}
        mine, theirs, scores = both[:, group], both[:, reference], self.sums.means["mean"]
        gap = np.array(difference(scores[mine], scores[theirs], whole.alpha)[0]) * whole.scale.unit
        row = dict(zip(with_ends("adjusted_mean_diff"), gap, strict=True)) | {"strata": len(both)}
        if whole.scale.decides:
            rates = self.sums.means["rate"]
            row |= mantel_haenszel.rates(rates[mine], rates[theirs], whole.alpha)
        return row

    def within(self) -> tuple[list[tuple[Any, ...]], dict[str, Array]]:
        """The keys and the columns of each stratum's own table."""
        keys, tables, whole, reference = [], [], self.whole, self._reference
        for stratum in np.flatnonzero(self.counts[:-1, :-1].any(axis=1)).tolist():
            cells = self._cells[stratum]
            own = {
                at: self.sums.distributions[cell]
                for at, cell in enumerate(cells.tolist())
                if cell in self.sums.distributions
            }
            sums = GroupSums({name: means[cells] for name, means in self.sums.means.items()}, own, {})
            part = _Within(sums, whole.scale, whole.grouping, whole.options, whole.outcome, whole.estimable, reference)
            keys += [(stratum, *key) for key in part.keys]
            tables.append(part.groups())
        columns = {name: np.concatenate([each[name] for each in tables]) for name in (tables[0] if tables else ())}
        if "p_value" in columns:  # the tests, and so the flags, allow for the number of strata
            columns["p_adjusted"] = intervals.holm(columns["p_value"])
            columns["flag"] = flags(columns, whole.options.ratio_limit, whole.options.level)
        return keys, columns


def strata_table(parts: Sequence[Stratified]) -> pd.DataFrame:
    """By (stratum, attribute, group)."""
    found = [each.within() for each in parts]
    keys, table = [key for its, _ in found for key in its], pd.concat([pd.DataFrame(its) for _, its in found if its])
    order = np.argsort([key[0] for key in keys], kind="stable")
    index = labelled_index([(parts[0].strata.label(keys[at][0]), *keys[at][1:]) for at in order], "")
    return table.iloc[order].set_axis(index.rename(["stratum", "attribute", "group"]))


def strata_notes(parts: Mapping[str, Stratified]) -> list[str]:
    """On the rows that the pooled figures cannot use."""
    lines = []
    for name, each in parts.items():
        if len(each.whole.grouping.parts) == 1 and len(
            lone := np.flatnonzero((each.counts[:-1, :-1] > 0).sum(axis=1) == 1)
        ):
            lines.append(
                f"{len(lone):,} of the strata, with {each.counts[lone, :-1].sum():,} rows, "
                f"{'has' if len(lone) == 1 else 'have'} only one group of "
                f"{name} and so nobody to compare with: {listing(map(each.strata.label, lone.tolist()), 12)}."
            )
    first = next(iter(parts.values()))
    if unknown := int(first.counts[-1].sum()):
        lines.append(f"{first.strata.name} is missing in {unknown:,} rows, which count only in the unadjusted figures.")
    return lines
