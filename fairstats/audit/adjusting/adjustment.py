"""Comparing like with like: what `by` and `controls` ask of an audit, and the regression that they add to it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fairstats.audit.adjusting.controls import Adjustment
from fairstats.audit.adjusting.strata import ADJUSTED, adjusted_columns, by_columns, with_ends
from fairstats.audit.reading.grouping import Grouping
from fairstats.audit.statistics import intervals
from fairstats.audit.tables import AuditSetup, AuditTables
from fairstats.core.arrays import Array
from fairstats.data.clusters import cluster_roles
from fairstats.data.columns import Key
from fairstats.data.probabilities import ProbableGroups
from fairstats.data.sources import Chunk, Source
from fairstats.errors import InputError, listing, warn
from fairstats.formula.syntax.controls import specify_controls
from fairstats.formula.syntax.parsing import Specification, variables_of
from fairstats.formula.training.learning import learn

MOST_STRATA = 500


@dataclass(frozen=True, eq=False)
class CovariateAdjustment:
    by: Sequence[Key] = ()
    controls: Specification | None = None

    @classmethod
    def of(
        cls,
        by: Any,
        controls: Any,
        cluster: Any,
        columns: list[str],
        extras: dict[Key, Any],
        namespace: Mapping[str, Any],
    ) -> CovariateAdjustment:
        """Strata that are given as values go into `extras`."""
        if "second_cluster" in cluster_roles(cluster, columns):
            raise InputError("An audit takes one column of clusters, such as the person or the branch.")
        return cls(
            by_columns(by, columns, extras),
            None if controls is None else specify_controls(controls, columns, namespace),
        )

    @property
    def reads(self) -> list[Key]:
        return [*self.by, *(variables_of(self.controls.predictors) if self.controls else [])]

    def check(self, compared: Collection[Key], others: Collection[Key | None] = ()) -> None:
        """The columns in `others` have a role already, but may be controls."""
        if both := [*(name for name in self.reads if name in compared), *(name for name in self.by if name in others)]:
            raise InputError(f"{listing(both)} has another role in the audit, so it cannot also be in by or controls.")

    def adjusted(self, setup: AuditSetup, tables: AuditTables, source: Source) -> tuple[AuditSetup, AuditTables]:
        if self.controls is not None:
            setup, tables = (
                replace(setup, controls=self.controls.formula),
                _with_controls(setup, tables, self.controls, source),
            )
        if setup.prediction.kind == "decisions":  # the marginal effect is their difference in means
            tables = replace(tables, groups=tables.groups.drop(columns=list(with_ends(ADJUSTED[-1])), errors="ignore"))
        for note in tables.adjustment:
            warn(note)
        return setup, tables


def _members(grouping: Grouping | ProbableGroups, codes: list[int], chunk: Chunk) -> Array:
    if isinstance(grouping, Grouping):
        return np.asarray(grouping.read(chunk)[:, None] == codes)
    return grouping.chances(chunk)[:, codes]


def _with_controls(setup: AuditSetup, tables: AuditTables, controls: Specification, source: Source) -> AuditTables:
    """Each attribute has a regression of its own, which has any strata too."""
    columns, groups, strata = setup.columns, tables.groups.copy(), setup.strata
    if strata is not None and strata.size > MOST_STRATA:
        raise InputError(
            f"Beside controls, by may make {MOST_STRATA} strata, and it makes {strata.size:,}. Merge some."
        )
    usable = source.derive(partial(columns.roles.usable, names=columns.predictions))
    data = learn(replace(controls, roles=replace(columns.roles, weights=None)), usable)
    data = replace(data, roles=columns.roles)
    names = adjusted_columns(setup.prediction)
    values, unsettled = np.full((len(groups), len(names)), np.nan), []
    every: list[Grouping | ProbableGroups] = [*tables.groupings, *columns.probabilities]
    for grouping in every:
        own = groups.iloc[rows := np.flatnonzero(tables.of([grouping.name]))]
        # Chances must add up to 1, so no group of those can be left out.
        large = ~own["small"] | isinstance(grouping, ProbableGroups)
        if not own["reference"].any() or not len(compared := np.flatnonzero(~own["reference"] & large)):
            continue
        codes = [grouping.find(own.index[at][1]) for at in (own["reference"].argmax(), *compared)]
        members: Callable[[Chunk], Array] = partial(_members, grouping, codes)
        picked_by_rate = tables.decides and grouping.name not in tables.named
        tests = intervals.pairs(~own["small"].to_numpy()) if picked_by_rate else 1
        adjustment = Adjustment(data=data, scale=setup.prediction, strata=strata, members=members, size=len(compared))
        if found := adjustment.columns((1 - setup.options.level) / tests):
            values[rows[compared]] = np.column_stack([found[name] for name in names])
        unsettled += ["{}: {}".format(*groups.index[at]) for at in rows[compared] if np.isnan(values[at, 0])]
    for name, column in zip(names, values.T, strict=True):
        groups[name] = column
    notes = list(tables.adjustment)
    if dropped := data.counts.describe():
        notes.append(f"For the adjusted figures, {dropped}")
    if unsettled:
        notes.append(
            f"There is no adjusted {'odds ratio' if tables.decides else 'gap'} for {listing(unsettled)}: the controls "
            "settle who is in the group, or settle its decisions. The score that made the decisions cannot be a "
            "control."
        )
    return replace(tables, groups=groups, adjustment=tuple(dict.fromkeys([*notes, *data.notes])))
