"""Findings that only a fitted model's audit has: against the plain fit, and on its use of the attributes."""

import numpy as np
import pandas as pd

from fairstats.audit.tables import AuditSetup, AuditTables, ModelContext, worse_over_better
from fairstats.audit.text.phrases import MOST_FINDINGS
from fairstats.render.blocks import in_words, percent, to_show_gap

MOST_NAMED = 12
# A gap is wider than the plain fit's if it is so by this much: in standard deviations, or as an impact ratio.
WIDER_MEAN = 0.001
WIDER_RATIO = 0.005


def which_rows(context: ModelContext) -> str:
    """Whether these are the rows that the model was fitted to."""
    if context.out_of_fold:
        return "These are the training rows. Each is scored by the trees that never saw it, as a new row would be."
    if context.training:
        return "These are the training rows, on which a model's accuracy and gaps are not those of new ones."
    if not context.checked:
        return "These rows lack the fit's weights, so whether they are the training rows could not be checked."
    return "These are not the training rows. Whether some of them were among those was not checked."


def widened_gaps(setup: AuditSetup, tables: AuditTables, context: ModelContext | None) -> list[str]:
    """The groups that are further from their reference than they are under the plain fit."""
    if context is None or context.plain_fit is None:
        return []
    groups = tables.groups
    compared = (tables.of(setup.singles) & ~groups["small"] & ~groups["reference"]).to_numpy()
    model = groups[compared]
    plain = tables.gaps_under(context.plain_fit)[compared]
    if tables.decides and not setup.prediction.at_median:
        figure = "impact_ratio"
        description = "an impact ratio of"
        wider = worse_over_better(model) < worse_over_better(plain) - WIDER_RATIO
    else:
        figure = "mean_diff"
        description = "a mean gap of"
        wider = model[figure].abs() > plain[figure].abs() + WIDER_MEAN * tables.sd
    if not wider.any():
        return []

    named = []
    for ((attribute, group), gap), plain_gap in zip(model[figure][wider].items(), plain[figure][wider], strict=True):
        size = min(abs(gap - plain_gap), abs(gap)) or 1.0
        shown, plain_shown = to_show_gap(size, gap, plain_gap)
        named.append(f"{attribute}: {group} ({description} {shown}, against {plain_shown})")
    if len(named) > MOST_NAMED:
        named = [*named[:MOST_NAMED], f"{len(named) - MOST_NAMED:,} more"]
    return [f"The gap is wider than in the plain fit for {in_words(named)}."]


def lowest_ratios(tables: AuditTables, context: ModelContext) -> list[str]:
    """The model's lowest impact ratio, beside that of the first fit that it is compared with."""
    baseline = context.first_baseline
    if not tables.decides or baseline is None:
        return []
    lowest = tables.worst()["impact_ratio"]
    baseline_lowest = context.baselines[baseline].worst()["impact_ratio"]
    if pd.isna(lowest) or pd.isna(baseline_lowest):
        return []
    which = "any group or intersection"
    if tables.groups["small"].any():
        which += " large enough to compare"
    if (tables.groups["impact_ratio"] > 1).any():
        which += ", with a ratio above 1 inverted,"
    return [f"The lowest impact ratio of {which} is {lowest:.2f}, against {baseline_lowest:.2f} for the {baseline}."]


def direct_effects(setup: AuditSetup, tables: AuditTables, context: ModelContext) -> list[str]:
    """For each attribute that the model reads, the change of it that moves a prediction most."""
    moves = context.sensitivity[context.sensitivity["largest"] > 1e-9 * tables.sd]
    if not len(moves):
        return []
    lines = []
    for attribute in moves.index.unique(0)[:MOST_FINDINGS]:
        changes = moves.loc[attribute]
        change = changes.iloc[changes["mean_abs"].argmax()]
        lines.append(
            f"Two people who differ only in {attribute} get different predictions: a change from {change.name} "
            f"{_movement(change, setup.logs)}."
        )
    return lines


def _movement(change: pd.Series, logs: bool) -> str:
    """What one row of the table of sensitivity does to a prediction.

    The sizes are compared after rounding, since a distinction that the digits would not show is not worth making.
    """
    sizes = [abs(change["mean"]), change["mean_abs"], change["largest"]]
    net, average, largest = to_show_gap(change["mean_abs"], *sizes)
    if logs:
        sign = np.sign(change["mean"]) if net == average else 1
        net, average, largest = (percent(abs(np.expm1(sign * abs(size)))) for size in sizes)

    if net != average:
        verb = "moves"
    elif change["mean"] > 0:
        verb = "raises"
    else:
        verb = "lowers"
    if largest == average:
        return f"{verb} it by {average}"
    return f"{verb} it by {average} on average, and by up to {largest}"
