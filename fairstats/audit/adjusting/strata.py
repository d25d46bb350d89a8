"""The strata that `by` splits the rows into, and an audit within them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairstats.audit.adjusting import mantel_haenszel
from fairstats.audit.reading.coding import OutcomeCoding
from fairstats.audit.reading.grouping import Grouping
from fairstats.audit.reading.sums import GroupSums
from fairstats.audit.statistics import significance
from fairstats.audit.statistics.intervals import as_columns, column_names
from fairstats.audit.statistics.means import Means
from fairstats.audit.tables import AuditTables, StrataTable
from fairstats.audit.tabulating.groups import Tabulator
from fairstats.core.arrays import Array
from fairstats.data.columns import Key
from fairstats.data.frames import column_or_extra
from fairstats.data.labels import labelled_index
from fairstats.errors import InputError, listing
from fairstats.groups.flags import flags

ADJUSTED = ("adjusted_odds_ratio", "adjusted_impact_ratio", "marginal_effect", "adjusted_mean_diff")


def adjusted_columns(prediction: OutcomeCoding) -> list[str]:
    """What comparing like with like adds to the table of groups."""
    if not prediction.decides:
        return list(column_names("adjusted_mean_diff"))
    names = [name for figure in ADJUSTED for name in column_names(figure)]
    return [*names, "pooled_p_value"]


def by_columns(by: Any, columns: list[str], extras: dict[Key, Any]) -> list[Key]:
    """The columns that `by` names: one, several as in "a + b" or ["a", "b"], or values, which go into `extras`."""
    if isinstance(by, str) and by not in columns:
        names: list[Key] = [name.strip().strip("`") for name in by.split("+")]
    elif isinstance(by, list | tuple) and by and all(isinstance(name, str) and name in columns for name in by):
        names = list(by)
    else:
        key = column_or_extra("by", by, extras)
        return [] if key is None else [key]
    if len(set(names)) < len(names):
        raise InputError(f"by names a column twice, in {by!r}.")
    return names


@dataclass(frozen=True, eq=False)
class _StratumTabulator(Tabulator):
    """One stratum's figures, against the whole audit's reference."""

    reference_code: int | None = None

    @property
    def comparisons(self) -> int:
        return 1

    def reference_at(self, rates: Means | None) -> int | None:
        present = self.present.tolist()
        return present.index(self.reference_code) if self.reference_code in present else None


@dataclass(frozen=True, eq=False)
class Stratification:
    """`whole` has a grouping's figures on all rows, and `sums` its groups within each of the `strata`."""

    whole: Tabulator
    sums: GroupSums
    strata: Grouping

    @property
    def _reference_code(self) -> int | None:
        position = self.whole.reference
        return None if position is None else int(self.whole.present[position])

    @property
    def _cells(self) -> Array:
        """(strata, groups): positions in the sums. The last of each is the unknown one."""
        return np.arange(len(self.sums.means["mean"].count)).reshape(self.strata.size + 1, -1)

    @property
    def counts(self) -> Array:
        """The rows in each of the `_cells`."""
        return self.sums.means["mean"].count[self._cells]

    def pooled(self) -> pd.DataFrame:
        """Further columns for the grouping's rows of `groups`."""
        names = adjusted_columns(self.whole.prediction)
        if self.whole.prediction.decides:
            names.append("homogeneity_p_value")
        rows = [self._pooled_row(group) for group in self.whole.present.tolist()]
        table = pd.DataFrame(rows, columns=[*names, "strata"], dtype=float)
        table["strata"] = table["strata"].fillna(0).astype(int)
        return table

    def _pooled_row(self, group: int) -> dict[str, float]:
        """A group against the reference, over the strata that have both."""
        reference = self._reference_code
        if reference is None or group == reference:
            return {}
        occupied = self.counts[:-1] > 0
        shared_strata = self._cells[:-1][occupied[:, group] & occupied[:, reference]]
        if not len(shared_strata):
            return {}
        group_cells = shared_strata[:, group]
        reference_cells = shared_strata[:, reference]

        scores = self.sums.means["mean"]
        gap, _ = mantel_haenszel.difference(scores[group_cells], scores[reference_cells], self.whole.alpha)
        row = as_columns("adjusted_mean_diff", np.array(gap) * self.whole.prediction.unit)
        row["strata"] = len(shared_strata)
        if self.whole.prediction.decides:
            rates = self.sums.means["rate"]
            row |= mantel_haenszel.rates(rates[group_cells], rates[reference_cells], self.whole.alpha)
        return row

    def _tabulator(self, stratum: int) -> _StratumTabulator:
        cells = self._cells[stratum]
        means = {statistic: all_cells[cells] for statistic, all_cells in self.sums.means.items()}
        distributions = {
            group: self.sums.distributions[cell]
            for group, cell in enumerate(cells.tolist())
            if cell in self.sums.distributions
        }
        return _StratumTabulator(
            sums=GroupSums(means, distributions, cells={}),
            prediction=self.whole.prediction,
            grouping=self.whole.grouping,
            options=self.whole.options,
            outcome=self.whole.outcome,
            estimable=self.whole.estimable,
            reference_code=self._reference_code,
        )

    def within(self) -> tuple[list[tuple[Any, ...]], dict[str, Array]]:
        """The keys and the columns of each stratum's own table. A key is (the stratum's code, attribute, group)."""
        keys = []
        tables = []
        for stratum in np.flatnonzero(self.counts[:-1, :-1].any(axis=1)).tolist():
            tabulator = self._tabulator(stratum)
            keys += [(stratum, *key) for key in tabulator.keys]
            table = tabulator.groups()
            if "past_median" in self.sums.means:  # for Local Law 144, whose scoring rate splits no tie
                table["past_median"] = tabulator.past_median()
            tables.append(table)
        if not tables:
            return [], {}
        columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        if self.whole.prediction.decides:  # the tests, and so the flags, allow for the number of strata
            options = self.whole.options
            columns["p_adjusted"] = significance.holm(columns["p_value"])
            columns["flag"] = flags(columns, options.ratio_limit, options.level)
        return keys, columns


def with_strata(
    tables: AuditTables, tabulators: Sequence[Tabulator], sums: Mapping[str, GroupSums], strata: Grouping
) -> AuditTables:
    """The tables with the pooled figures, the table of strata, and what there is to say of them."""
    by_name = {
        tabulator.grouping.name: Stratification(tabulator, sums[tabulator.grouping.name], strata)
        for tabulator in tabulators
        if len(tabulator.present)
    }
    stratifications = list(by_name.values())
    pooled = pd.concat([stratification.pooled() for stratification in stratifications])
    present = np.flatnonzero(stratifications[0].counts[:-1].any(axis=1))
    return replace(
        tables,
        groups=tables.groups.assign(**{name: values.to_numpy() for name, values in pooled.items()}),
        strata=StrataTable(
            compute=partial(_strata_table, stratifications),
            present=present,
            sizes=stratifications[0].counts[present].sum(axis=1),
        ),
        adjustment=tuple(_strata_notes(stratifications)),
    )


def _strata_table(stratifications: Sequence[Stratification]) -> pd.DataFrame:
    """By (stratum, attribute, group)."""
    keys = []
    tables = []
    for stratification in stratifications:
        grouping_keys, columns = stratification.within()
        if grouping_keys:
            keys += grouping_keys
            tables.append(pd.DataFrame(columns))
    table = pd.concat(tables)

    order = np.argsort([stratum for stratum, _, _ in keys], kind="stable")
    strata = stratifications[0].strata
    ordered_keys = [keys[row] for row in order]
    labels = [(strata.label(stratum), attribute, group) for stratum, attribute, group in ordered_keys]
    index = labelled_index(labels, "").rename(["stratum", "attribute", "group"])
    return table.iloc[order].set_axis(index)


def _strata_notes(stratifications: Sequence[Stratification]) -> list[str]:
    """On the rows that the pooled figures cannot use."""
    strata = stratifications[0].strata
    lines = []
    for stratification in stratifications:
        grouping = stratification.whole.grouping
        if len(grouping.parts) != 1:
            continue
        counts = stratification.counts[:-1, :-1]
        lone = np.flatnonzero((counts > 0).sum(axis=1) == 1)
        if len(lone):
            verb = "has" if len(lone) == 1 else "have"
            labels = listing(map(strata.label, lone.tolist()), 12)
            lines.append(
                f"{len(lone):,} of the strata, with {counts[lone].sum():,} rows, {verb} only one group of "
                f"{grouping.name} and so nobody to compare with: {labels}."
            )
    unknown = int(stratifications[0].counts[-1].sum())
    if unknown:
        lines.append(f"{strata.name} is missing in {unknown:,} rows, which count only in the unadjusted figures.")
    return lines
