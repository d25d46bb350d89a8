"""Auditing one or more predictions of the same rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import cast

import numpy as np
import pandas as pd

from fairstats.audit.adjusting.strata import Stratified, strata_notes, strata_table
from fairstats.audit.options import AuditOptions
from fairstats.audit.reading import grouping, scales
from fairstats.audit.reading.sums import AuditColumns, AuditSums, GroupSums, Marginals, SecondPass
from fairstats.audit.statistics import intervals
from fairstats.audit.statistics.distribution import Distribution
from fairstats.audit.tables import AuditSetup, AuditTables, StrataTable
from fairstats.audit.tabulating.calibration import calibration_table
from fairstats.audit.tabulating.groups import Tabulator
from fairstats.audit.tabulating.probable import ProbableTabulator, estimate
from fairstats.audit.tabulating.unscored import count_by_group, unscored_table
from fairstats.core.moments import cod_on_first
from fairstats.data.columns import Key, Label
from fairstats.data.labels import labelled_index
from fairstats.data.sources import Source
from fairstats.data.variables import MAX_CODES, ColumnSummary, measurements_note
from fairstats.errors import InputError, advice, listing, warn
from fairstats.groups.reference import check_attributes

# Error rates are withheld if the shares of favoured and other rows whose outcome is known are further apart than this.
MOST_IMBALANCE = 0.1
MOST_CELLS = 1_000_000


def _require(found: Marginals, names: Sequence[Key]) -> None:
    for name in names:
        if name not in found.columns:
            raise InputError(f"{name!r} is missing in every row that has a prediction.")


def _could_be_probabilities(found: Distribution) -> bool:
    return bool(len(found.values) > MAX_CODES and found.values[0] >= 0 and found.values[-1] <= 1)


def scan(source: Source, columns: AuditColumns, options: AuditOptions) -> tuple[Marginals, list[grouping.Attribute]]:
    """The first pass, and the groups that it finds."""
    found, bins = columns.marginals(source), options.bins or {}
    if not found.used:
        raise InputError("No row has a prediction to audit." if found.given else "The data has no rows.")
    _require(found, columns.attributes)
    attributes = {name: found.columns[name] for name in columns.attributes}
    numeric = [name for name, each in attributes.items() if isinstance(each, Distribution)]
    if stray := [name for name in bins if name not in numeric]:
        raise InputError(
            f"bins names {listing(stray)}, but the numeric sensitive attributes are {listing(numeric) or 'none'}."
        )
    for name, each in attributes.items():
        measured = isinstance(each, ColumnSummary) and each.kind == "category" and name not in columns.coded
        if (
            isinstance(each, Distribution)
            and name not in bins
            and _could_be_probabilities(each)
            and not columns.of_model
        ):
            raise InputError(
                f"{name!r} lies between 0 and 1. If it is the probability of being in a group, cutting it into "
                f'quartiles would hide most of the gap: pass fs.Probabilities("race", {{"Black": "{name}"}}) or the '
                "like. ",
                advice("If it is a measurement, give its {}.", bins=""),
            )
        if note := measured and measurements_note(name, getattr(each, "counts", ())):
            warn(f"{note}; for groups, wrap it in C().")
    return found, [
        grouping.binned(name, each, bins.get(name), found.used)
        if isinstance(each, Distribution)
        else grouping.labelled_groups(each)
        for name, each in attributes.items()
    ]


def run(
    source: Source,
    columns: AuditColumns,
    options: AuditOptions,
    *,
    modelled: str | None = None,
    ranks: bool = True,
    dropped: Source | None = None,
    thresholds: Sequence[float] | None = None,
) -> list[tuple[AuditSetup, AuditTables]]:
    """An audit for each of the predictions, from two passes in all.

    `modelled` says what a model's predictions are, which are then known to be on the outcome's scale. Without `ranks`
    there is no AUC, no table of cutoffs and no count of the unscored. `dropped` has any rows left out before `source`.
    `thresholds` gives each prediction its own.
    """
    found, attributes = scan(source, columns, options)
    if columns.of_model:  # a model took its numbers as lines, and its audit's CoD must be the same one
        attributes = [replace(each, as_line=each.edges is not None) for each in attributes]
    groupings = grouping.groupings(attributes, options.intersections)
    names, strata = (
        [each.name for each in groupings] + [each.name for each in columns.probabilities],
        _strata(found, columns, groupings),
    )
    groupings = groupings or [grouping.Grouping(())]  # the figures of all rows together are needed in any case
    check_attributes(options.reference or {}, names)
    marginals = found.columns
    predictions = [
        scales.prediction_scale(name, marginals[name], replace(options, threshold=threshold), modelled)
        for name, threshold in zip(columns.predictions, thresholds or repeat(options.threshold), strict=False)
    ]
    outcome, errors = None, False
    if modelled and columns.outcome not in found.columns:  # new rows, whose outcomes are not yet known
        columns = replace(columns, outcome=None)
    if columns.outcome is not None:
        _require(found, [columns.outcome])
        outcome = scales.outcome_scale(
            columns.outcome, found.columns[columns.outcome], predictions[0], options, bool(modelled)
        )
        zero_or_one = outcome.cutoff is not None and outcome.cutoff.value == 0.5
        errors = bool(modelled) or outcome.kind == "scores" or (predictions[0].kind == "probabilities" and zero_or_one)
    elif options.favourable_outcome is not None:
        raise InputError("favourable_outcome was given, but there is no outcome.")
    second = SecondPass(
        columns=columns, scales=predictions, outcome=outcome, groupings=groupings, errors=errors, ranks=ranks,
        gaps=bool(found.unobserved), strata=strata,
    )  # fmt: skip
    sums = second.over(source)
    sketched = (name for name in columns.attributes if not getattr(found.columns[name], "exact", True))
    rough_bins = tuple(name for name in sketched if name not in (options.bins or {}))
    refusals = {each.name: each.refusals for each in attributes if each.refusals}
    if dropped is None and found.given > found.used:
        dropped = source.derive(columns.unscored)
    unscored = count_by_group(dropped if ranks else None, attributes, columns.roles)

    audits = []
    for position, scale in enumerate(predictions, -len(predictions)):
        seen = _seen(sums.groups[scale.name, groupings[0].name])
        estimable = seen is None or (min(seen) > 0 and abs(seen[0] - seen[1]) < MOST_IMBALANCE)
        parts = [
            Tabulator(sums.groups[scale.name, at.name], scale, at, options, outcome, estimable) for at in groupings
        ]
        setup = AuditSetup(
            columns=columns, options=options, prediction=scale, outcome=outcome, rows=found.used,
            dropped=found.given - found.used, unobserved=found.unobserved, rough_bins=rough_bins,
            seen=seen, estimable=estimable, strata=strata, refusals=refusals,
        )  # fmt: skip
        probable = [
            ProbableTabulator(
                estimate(source, each, second, scale), scale, each, options, parts[0].error_unit, estimable
            )
            for each in columns.probabilities
        ]
        tables = _tables(parts, probable, sums, position, columns, ranks, unscored)
        if scale is predictions[0]:
            tables = replace(tables, calibration=calibration_table(parts, sums.bands, options.level))
            tables = tables if strata is None else _with_strata(tables, parts, sums, strata)
        audits.append((setup, tables))
    return audits


def _strata(
    found: Marginals, columns: AuditColumns, groupings: Sequence[grouping.Grouping]
) -> grouping.Grouping | None:
    if not columns.by:
        return None
    if columns.probabilities:
        raise InputError(
            advice("{} pools counts of people, which Probabilities do not give. ", by=""),
            advice("Pass its column to {}, inside C().", controls=""),
        )
    _require(found, columns.by)
    strata = grouping.Grouping(
        tuple(grouping.labelled(cast(ColumnSummary, found.columns[name])) for name in columns.by)
    )
    if (cells := strata.size * max(each.size for each in groupings)) > MOST_CELLS:
        raise InputError(f"The strata and groups make {cells:,} cells, past the limit of {MOST_CELLS:,}. Merge some.")
    return strata


def _with_strata(
    tables: AuditTables, parts: list[Tabulator], sums: AuditSums, strata: grouping.Grouping
) -> AuditTables:
    within = {
        at.grouping.name: Stratified(at, sums.strata[at.grouping.name], strata) for at in parts if len(at.present)
    }
    pooled = pd.concat([pd.DataFrame(each.pooled()) for each in within.values()])
    groups = tables.groups.assign(**{name: values.to_numpy() for name, values in pooled.items()})
    present = np.flatnonzero(next(iter(within.values())).counts[:-1].any(axis=1))
    return replace(
        tables,
        groups=groups,
        strata=StrataTable(present, partial(strata_table, list(within.values()))),
        adjustment=tuple(strata_notes(within)),
    )


def _seen(sums: GroupSums) -> tuple[float, float] | None:
    """The shares of the favoured rows and of the rest whose outcome is known, if those differ by more than chance."""
    if "seen_if_not" not in sums.means:
        return None
    favoured, others = sums.means["seen_if_favoured"].pooled(), sums.means["seen_if_not"].pooled()
    if not (favoured.count[0] and others.count[0]):
        return None
    shares, (_, low, high) = (
        (float(favoured.mean[0]), float(others.mean[0])),
        intervals.rate_difference(favoured, others, 0.003),
    )
    return shares if low[0] > 0 or high[0] < 0 or not min(shares) else None


def _tables(
    parts: list[Tabulator],
    probable: list[ProbableTabulator],
    sums: AuditSums,
    position: int,
    columns: AuditColumns,
    ranks: bool,
    unscored: Counter[tuple[str, Label]],
) -> AuditTables:
    """`position` is the prediction's, counted from the end."""
    first, parts = parts[0], [part for part in parts if len(part.present) and part.grouping.parts]
    every: list[Tabulator | ProbableTabulator] = [
        *parts[: len(columns.attributes)],
        *probable,
        *parts[len(columns.attributes) :],
    ]
    by_part = [part.groups() for part in every]
    gathered = {
        name: np.concatenate([each[name] if name in each else np.nan * each["mean"] for each in by_part])
        for name in dict.fromkeys(name for each in by_part for name in each)
    }
    groups = pd.DataFrame(gathered, labelled_index([key for part in every for key in part.keys]))
    rows = [
        part.attribute(sums.moments.get((part.grouping.name,)), position)
        if isinstance(part, Tabulator)
        else part.attribute()
        for part in every
    ]
    attributes = pd.DataFrame(rows, pd.Index([part.grouping.name for part in every], name="attribute"))
    joint = attributes["cod"].iloc[0] if len(columns.attributes) + len(probable) == 1 else np.nan
    if moments := sums.moments.get(columns.together):
        joint = cod_on_first(moments.rough_root(), len(moments.mean) - len(columns.predictions))[position]
    error, accuracy, rate = first.overall("error"), first.overall("accuracy"), first.overall("rate")
    past_median = None
    if "past_median" in first.sums.means:
        counts = [
            part.past_median() if isinstance(part, Tabulator) else np.zeros(len(part.keys), int) for part in every
        ]
        past_median = np.concatenate(counts)
    cutoffs = [row for part in parts for row in part.cutoffs()] if ranks else []
    moved = pd.DataFrame(
        [values for _, values in cutoffs],
        index=labelled_index([key for key, _ in cutoffs], "favoured") if cutoffs else None,
        columns=["threshold", "rate", "impact_ratio", "impact_ratio_low", "impact_ratio_high", "overall_rate"],
    )
    keys = [key for part in parts for key in part.keys] if ranks else []
    quantiles = pd.DataFrame(
        [row for part in parts for row in part.quantiles()], labelled_index(keys) if keys else None
    )
    return AuditTables(
        groups=groups, attributes=attributes, cutoffs=moved, quantiles=quantiles, cod=float(joint),
        sd=float(np.sqrt(first.everyone.pooled().within_variance[0]) * first.scale.unit),
        unscored=unscored_table(unscored, groups["n"]),
        rmse=float(np.sqrt(error.mean_square[0]) * first.error_unit) if error else np.nan,
        accuracy=float(accuracy.mean[0]) if accuracy and first.estimable else np.nan,
        selected=float(rate.mean[0]) if rate else np.nan, past_median=past_median,
        named=frozenset(part.grouping.name for part in every if part.named is not None),
        groupings=[part.grouping for part in parts],
    )  # fmt: skip
