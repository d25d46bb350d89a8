"""Comparing like with like: what `by` and `controls` ask of an audit, and the regression that they add to it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairstats.audit.adjusting.controls import ControlledRegression
from fairstats.audit.adjusting.strata import adjusted_columns, by_columns
from fairstats.audit.reading.grouping import Grouping
from fairstats.audit.statistics import intervals, significance
from fairstats.audit.tables import AuditSetup, AuditTables
from fairstats.core.arrays import Array
from fairstats.data.clusters import cluster_roles
from fairstats.data.columns import Key
from fairstats.data.probabilities import ProbableGroups
from fairstats.data.sources import Chunk, Source
from fairstats.errors import InputError, listing, warn
from fairstats.formula.model_data import TrainingData
from fairstats.formula.syntax.controls import specify_controls
from fairstats.formula.syntax.parsing import Specification, variables_of
from fairstats.formula.training.learning import learn

MOST_STRATA = 500


@dataclass(frozen=True, eq=False)
class CovariateAdjustment:
    """What the comparisons allow for: strata, controls, both or neither."""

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
        strata = by_columns(by, columns, extras)
        if controls is None:
            return cls(strata)
        return cls(strata, specify_controls(controls, columns, namespace))

    @property
    def reads(self) -> list[Key]:
        """The columns that it needs."""
        if self.controls is None:
            return list(self.by)
        return [*self.by, *variables_of(self.controls.predictors)]

    def check(self, compared: Collection[Key], others: Collection[Key | None] = ()) -> None:
        """The columns in `others` have a role already, but may be controls."""
        clashes = [name for name in self.reads if name in compared]
        clashes += [name for name in self.by if name in others]
        if clashes:
            raise InputError(
                f"{listing(clashes)} has another role in the audit, so it cannot also be in by or controls."
            )

    def adjusted(self, setup: AuditSetup, tables: AuditTables, source: Source) -> tuple[AuditSetup, AuditTables]:
        """The audit with the figures that allow for any controls. Those of strata alone are in it already."""
        if self.controls is not None:
            tables = _with_controls(setup, tables, self.controls, source)
            setup = replace(setup, controls=self.controls.formula)
        if setup.prediction.kind == "decisions":  # the marginal effect is their difference in means
            redundant = list(intervals.column_names("adjusted_mean_diff"))
            tables = replace(tables, groups=tables.groups.drop(columns=redundant, errors="ignore"))
        for note in tables.adjustment:
            warn(note)
        return setup, tables


def _members(grouping: Grouping | ProbableGroups, codes: list[int], chunk: Chunk) -> Array:
    """(rows, codes): whether each row is in each of these groups, or its chance of being so."""
    if isinstance(grouping, Grouping):
        return np.asarray(grouping.read(chunk)[:, None] == codes)
    return grouping.chances(chunk)[:, codes]


def _with_controls(setup: AuditSetup, tables: AuditTables, controls: Specification, source: Source) -> AuditTables:
    """Each attribute has a regression of its own, which has any strata too."""
    if setup.strata is not None and setup.strata.size > MOST_STRATA:
        raise InputError(
            f"Beside controls, by may make {MOST_STRATA} strata, and it makes {setup.strata.size:,}. Merge some."
        )
    data = _controls_data(setup, controls, source)
    groups = tables.groups.copy()
    names = adjusted_columns(setup.prediction)
    values = np.full((len(groups), len(names)), np.nan)
    unsettled = []
    groupings: list[Grouping | ProbableGroups] = [*tables.groupings, *setup.columns.probabilities]
    for grouping in groupings:
        rows = np.flatnonzero(tables.of([grouping.name]))
        table = groups.iloc[rows]
        compared = _compared_groups(grouping, table)
        if not len(compared):
            continue
        codes = [grouping.find(table.index[position][1]) for position in (table["reference"].argmax(), *compared)]
        regression = ControlledRegression(
            data=data,
            prediction=setup.prediction,
            strata=setup.strata,
            members=partial(_members, grouping, codes),
            groups=len(compared),
        )
        picked_by_rate = tables.decides and grouping.name not in tables.named
        comparisons = significance.possible_comparisons(~table["small"].to_numpy()) if picked_by_rate else 1
        adjusted = regression.columns(alpha=(1 - setup.options.level) / comparisons)
        if adjusted:
            values[rows[compared]] = np.column_stack([adjusted[name] for name in names])
        unsettled += [groups.index[row] for row in rows[compared] if np.isnan(values[row, 0])]

    for name, column in zip(names, values.T, strict=True):
        groups[name] = column
    notes = [*tables.adjustment, *_controls_notes(data, unsettled, tables.decides)]
    return replace(tables, groups=groups, adjustment=tuple(dict.fromkeys(notes)))


def _controls_data(setup: AuditSetup, controls: Specification, source: Source) -> TrainingData:
    """The controls' design, on the rows that have a prediction."""
    roles = setup.columns.roles
    usable = source.derive(partial(roles.usable, names=setup.columns.predictions))
    data = learn(replace(controls, roles=replace(roles, weights=None)), usable)
    return replace(data, roles=roles)


def _compared_groups(grouping: Grouping | ProbableGroups, table: pd.DataFrame) -> Array:
    """The positions, in the grouping's own `table` of groups, of those that get adjusted figures."""
    if not table["reference"].any():
        return np.array([], dtype=int)
    if isinstance(grouping, ProbableGroups):  # chances must add up to 1, so no group can be left out
        return np.flatnonzero(~table["reference"])
    return np.flatnonzero(~table["reference"] & ~table["small"])


def _controls_notes(data: TrainingData, unsettled: Sequence[tuple[Any, Any]], decides: bool) -> list[str]:
    """On the rows that the regressions left out, and the (attribute, group) for which they have no figure."""
    notes = []
    dropped = data.counts.describe()
    if dropped:
        notes.append(f"For the adjusted figures, {dropped}")
    if unsettled:
        figure = "odds ratio" if decides else "gap"
        names = listing([f"{attribute}: {group}" for attribute, group in unsettled])
        notes.append(
            f"There is no adjusted {figure} for {names}: the controls settle who is in the group, or settle its "
            "decisions. The score that made the decisions cannot be a control."
        )
    return [*notes, *data.notes]
