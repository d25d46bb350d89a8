"""Auditing one or more predictions of the same rows."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat
from typing import cast

from fairstats.audit.adjusting.strata import with_strata
from fairstats.audit.options import AuditOptions
from fairstats.audit.reading import grouping
from fairstats.audit.reading.aggregation import Aggregation
from fairstats.audit.reading.coding import OutcomeCoding, outcome_coding, prediction_coding
from fairstats.audit.reading.curves import CurveFitter, Curves
from fairstats.audit.reading.grouping import Attribute, Grouping
from fairstats.audit.reading.probable_means import probable_means
from fairstats.audit.reading.sums import AuditColumns, GroupSums, Marginals
from fairstats.audit.statistics import intervals
from fairstats.audit.statistics.distribution import Distribution
from fairstats.audit.statistics.splines import COD_KNOTS, NaturalSpline
from fairstats.audit.tables import AuditSetup, AuditTables
from fairstats.audit.tabulating.assembly import audit_tables
from fairstats.audit.tabulating.calibration import calibration_table
from fairstats.audit.tabulating.groups import Tabulator
from fairstats.audit.tabulating.probable import ProbableTabulator
from fairstats.audit.tabulating.unscored import count_by_group
from fairstats.data.sources import Source
from fairstats.data.variables import MAX_CODES, ColumnSummary, measurements_note
from fairstats.errors import InputError, advice, listing, warn
from fairstats.groups.reference import check_attributes

# Error rates are withheld if the shares of favoured and other rows whose outcome is known are further apart than this.
MOST_IMBALANCE = 0.1
# Those shares count as different if they are about three standard errors apart.
IMBALANCE_ALPHA = 0.003
# Of the strata by the groups.
MOST_CELLS = 1_000_000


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
    marginals, attributes = scan(source, columns, options)
    if columns.of_model:  # a model took its numbers as lines, and its audit's CoD must be the same one
        attributes = [replace(attribute, as_line=attribute.edges is not None) for attribute in attributes]
    if modelled and columns.outcome not in marginals.columns:  # new rows, whose outcomes are not yet known
        columns = replace(columns, outcome=None)
    aggregation = _aggregation(marginals, attributes, columns, options, modelled, ranks, thresholds)
    sums = aggregation.over(source)

    if dropped is None and marginals.given > marginals.used:
        dropped = source.derive(columns.unscored)
    unscored = count_by_group(dropped if ranks else None, attributes, columns.roles)

    audits = []
    for position, prediction in enumerate(aggregation.predictions, start=-len(aggregation.predictions)):
        observed_shares = _observed_shares(sums.groups[prediction.name, aggregation.groupings[0].name])
        setup = AuditSetup(
            columns=columns,
            options=options,
            prediction=prediction,
            outcome=aggregation.outcome,
            rows=marginals.used,
            dropped=marginals.given - marginals.used,
            unobserved=marginals.unobserved,
            rough_bins=_roughly_binned(marginals, columns, options),
            refusals={attribute.name: attribute.refusals for attribute in attributes if attribute.refusals},
            observed_shares=observed_shares,
            estimable=_error_rates_are_estimable(observed_shares),
            strata=aggregation.strata,
        )
        recorded = [
            Tabulator(
                sums.groups[prediction.name, cells.name], prediction, cells, options, setup.outcome, setup.estimable
            )
            for cells in aggregation.groupings
        ]
        probable = _probable_tabulators(source, aggregation, setup, recorded[0].error_unit)
        tables = audit_tables(
            recorded, probable, columns=columns, sums=sums, position=position, ranks=ranks, unscored=unscored
        )
        if prediction is aggregation.predictions[0]:
            numbers = _varying_numbers(marginals, columns)
            curves = Curves(CurveFitter(source, aggregation, numbers, recorded[0].error_unit, options.level))
            calibration = calibration_table(recorded, sums.bands, options.level)
            tables = replace(tables, calibration=calibration, curves=curves if ranks else None)
            if setup.strata is not None:
                tables = with_strata(tables, recorded, sums.strata, setup.strata)
        audits.append((setup, tables))
    return audits


def scan(source: Source, columns: AuditColumns, options: AuditOptions) -> tuple[Marginals, list[Attribute]]:
    """The first pass, and the groups that it finds."""
    marginals = columns.marginals(source)
    if not marginals.used:
        raise InputError("No row has a prediction to audit." if marginals.given else "The data has no rows.")
    marginals.require(columns.attributes)
    sensitive = {name: marginals.columns[name] for name in columns.attributes}

    bins = options.bins or {}
    numeric = [name for name, marginal in sensitive.items() if isinstance(marginal, Distribution)]
    stray = [name for name in bins if name not in numeric]
    if stray:
        raise InputError(
            f"bins names {listing(stray)}, but the numeric sensitive attributes are {listing(numeric) or 'none'}."
        )
    for name, marginal in sensitive.items():
        if isinstance(marginal, Distribution):
            if name not in bins and not columns.of_model:
                _check_not_probabilities(name, marginal)
        elif marginal.kind == "category" and name not in columns.coded:
            _warn_of_measurements(name, marginal)

    attributes = []
    for name, marginal in sensitive.items():
        if isinstance(marginal, Distribution):
            attributes.append(grouping.binned(name, marginal, bins.get(name), marginals.used))
        else:
            attributes.append(grouping.labelled_groups(marginal))
    return marginals, attributes


def _check_not_probabilities(name: str, marginal: Distribution) -> None:
    values = marginal.values
    if len(values) > MAX_CODES and values[0] >= 0 and values[-1] <= 1:
        raise InputError(
            f"{name!r} lies between 0 and 1. If it is the probability of being in a group, cutting it into "
            f'quartiles would hide most of the gap: pass fs.Probabilities("race", {{"Black": "{name}"}}) or the like. ',
            advice("If it is a measurement, give its {}.", bins=""),
        )


def _warn_of_measurements(name: str, marginal: ColumnSummary) -> None:
    """A categorical column whose labels look like measurements would get a group for every value."""
    note = measurements_note(name, marginal.counts or ())
    if note:
        warn(f"{note}; for groups, wrap it in C().")


def _aggregation(
    marginals: Marginals,
    attributes: Sequence[Attribute],
    columns: AuditColumns,
    options: AuditOptions,
    modelled: str | None,
    ranks: bool,
    thresholds: Sequence[float] | None,
) -> Aggregation:
    """From the first pass, all that the second needs: the groups, the strata, and which values are favourable."""
    groupings = grouping.groupings(attributes, options.intersections)
    strata = _strata(marginals, columns, groupings)
    names = [cells.name for cells in groupings] + [probable.name for probable in columns.probabilities]
    check_attributes(options.reference or {}, names)

    predictions = [
        prediction_coding(name, marginals.columns[name], replace(options, threshold=threshold), modelled)
        for name, threshold in zip(columns.predictions, thresholds or repeat(options.threshold), strict=False)
    ]
    outcome = None
    if columns.outcome is not None:
        marginals.require([columns.outcome])
        marginal = marginals.columns[columns.outcome]
        outcome = outcome_coding(columns.outcome, marginal, predictions[0], options, bool(modelled))
    elif options.favourable_outcome is not None:
        raise InputError("favourable_outcome was given, but there is no outcome.")

    numbers = _varying_numbers(marginals, columns) if ranks else {}
    return Aggregation(
        columns=columns,
        predictions=predictions,
        outcome=outcome,
        groupings=groupings or [Grouping(())],  # the figures of all rows together are needed in any case
        strata=strata,
        same_scale=outcome is not None and (bool(modelled) or _on_same_scale(predictions[0], outcome)),
        ranks=ranks,
        missing_outcomes=bool(marginals.unobserved),
        splines={name: NaturalSpline.of(marginal, COD_KNOTS) for name, marginal in numbers.items()},
    )


def _varying_numbers(marginals: Marginals, columns: AuditColumns) -> dict[str, Distribution]:
    """The attributes along which there can be a curve."""
    by_name = {name: marginals.columns[name] for name in columns.attributes}
    return {
        name: marginal
        for name, marginal in by_name.items()
        if isinstance(marginal, Distribution) and len(marginal.values) > 1
    }


def _on_same_scale(prediction: OutcomeCoding, outcome: OutcomeCoding) -> bool:
    """Whether a prediction that was made elsewhere can be taken as an estimate of the outcome."""
    zero_or_one = outcome.cutoff is not None and outcome.cutoff.value == 0.5
    return outcome.kind == "scores" or (prediction.kind == "probabilities" and zero_or_one)


def _strata(marginals: Marginals, columns: AuditColumns, groupings: Sequence[Grouping]) -> Grouping | None:
    if not columns.by:
        return None
    if columns.probabilities:
        raise InputError(
            advice("{} pools counts of people, which Probabilities do not give. ", by=""),
            advice("Pass its column to {}, inside C().", controls=""),
        )
    marginals.require(columns.by)
    summaries = [cast(ColumnSummary, marginals.columns[name]) for name in columns.by]
    strata = Grouping(tuple(map(grouping.labelled, summaries)))
    size = strata.size * max(cells.size for cells in groupings)
    if size > MOST_CELLS:
        raise InputError(f"The strata and groups make {size:,} cells, past the limit of {MOST_CELLS:,}. Merge some.")
    return strata


def _roughly_binned(marginals: Marginals, columns: AuditColumns, options: AuditOptions) -> tuple[str, ...]:
    """The attributes that are cut at the quartiles of a thinned distribution."""
    names = []
    for name in columns.attributes:
        marginal = marginals.columns[name]
        if isinstance(marginal, Distribution) and not marginal.exact and name not in (options.bins or {}):
            names.append(name)
    return tuple(names)


def _observed_shares(sums: GroupSums) -> tuple[float, float] | None:
    """The shares of the favoured rows and of the rest whose outcome is known, if those differ by more than chance."""
    if "seen_if_not" not in sums.means:
        return None
    favoured = sums.means["seen_if_favoured"].pooled()
    others = sums.means["seen_if_not"].pooled()
    if not favoured.count[0] or not others.count[0]:
        return None
    shares = (float(favoured.mean[0]), float(others.mean[0]))
    _, low, high = intervals.rate_difference(favoured, others, IMBALANCE_ALPHA)
    differ = low[0] > 0 or high[0] < 0
    return shares if differ or min(shares) == 0 else None


def _error_rates_are_estimable(observed_shares: tuple[float, float] | None) -> bool:
    if observed_shares is None:
        return True
    favoured, others = observed_shares
    return min(favoured, others) > 0 and abs(favoured - others) < MOST_IMBALANCE


def _probable_tabulators(
    source: Source, aggregation: Aggregation, setup: AuditSetup, error_unit: float
) -> list[ProbableTabulator]:
    """Each attribute that is known by probabilities takes two more passes."""
    tabulators = []
    for groups in setup.columns.probabilities:
        means = probable_means(source, groups, aggregation, setup.prediction)
        tabulators.append(
            ProbableTabulator(means, setup.prediction, groups, setup.options, error_unit, setup.estimable)
        )
    return tabulators
