"""An audit's plots."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from fairstats.audit.periods import ratios_over_time
from fairstats.audit.statistics.intervals import column_names
from fairstats.audit.tables import PLAIN, AuditSetup, AuditTables
from fairstats.core.arrays import Array
from fairstats.errors import InputError, advice
from fairstats.render import bands, plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class GapAxis(NamedTuple):
    """How a gap is drawn: its label, its value when there is no gap, and whether it needs a decision."""

    label: str
    even: float
    of_rates: bool = True


GAP_AXES = {
    "impact_ratio": GapAxis("Impact ratio", 1.0),
    "smd": GapAxis("Standardised mean difference", 0.0, of_rates=False),
    "mean_diff": GapAxis("Mean difference", 0.0, of_rates=False),
    "rate_diff": GapAxis("Difference in favourable rate", 0.0),
    "auc": GapAxis("Chance of scoring higher than the reference", 0.5, of_rates=False),
    "ks": GapAxis("KS distance from the reference", 0.0, of_rates=False),
    "q10_diff": GapAxis("Difference at the 10th percentile", 0.0, of_rates=False),
    "q50_diff": GapAxis("Difference in the median", 0.0, of_rates=False),
    "q90_diff": GapAxis("Difference at the 90th percentile", 0.0, of_rates=False),
    "odds_ratio": GapAxis("Odds ratio", 1.0),
    "adjusted_odds_ratio": GapAxis("Odds ratio among like people", 1.0),
    "marginal_effect": GapAxis("Difference in favourable rate among like people", 0.0),
    "tpr_diff": GapAxis("Difference in true positive rate", 0.0),
    "fpr_diff": GapAxis("Difference in false positive rate", 0.0),
}


def _is_drawn(setup: AuditSetup, tables: AuditTables) -> Array:
    """For each group. Small intersections can run to hundreds of rows, so they stay in the tables."""
    return np.asarray(~tables.groups["small"] | tables.of(setup.singles))


def draw_gaps(
    setup: AuditSetup,
    tables: AuditTables,
    kind: str,
    plain: AuditTables | None,
    ax: Axes | None,
    drawn: Array | None = None,
) -> Axes:
    """One of `GAP_AXES` with its intervals, beside the same gap under any `plain` fit. `drawn` picks the groups."""
    if drawn is None:
        drawn = _is_drawn(setup, tables)
    groups = tables.groups
    if plain is not None:
        groups = groups.assign(**{PLAIN: tables.gaps_under(plain)[kind].to_numpy()})
    axis = GAP_AXES[kind]
    label = axis.label
    if kind == "mean_diff" and setup.logs:
        label = "Difference in percent"
        in_logs = groups.filter([*column_names(kind), PLAIN])
        groups = groups.assign(**{name: 100 * np.expm1(values) for name, values in in_logs.items()})
    label += f", with its {100 * setup.options.level:g}% interval"
    limit = setup.options.ratio_limit if kind == "impact_ratio" else None
    return plots.gaps(groups[drawn], kind, label, axis.even, limit, PLAIN, ax)


def draw_distributions(setup: AuditSetup, tables: AuditTables, ax: Axes | None) -> Axes:
    """A box plot of the predictions in each recorded group."""
    if tables.quantiles.empty:
        raise InputError("The spread of predictions within a group cannot be told from probabilities.")
    drawn = _is_drawn(setup, tables)[tables.is_recorded]
    return plots.boxes(tables.quantiles[drawn], "Prediction", setup.threshold, ax)


def draw_curve(setup: AuditSetup, curve: pd.DataFrame, ax: Axes | None) -> Axes:
    """The mean prediction along an attribute, above the mean error if there is one."""
    panels = [bands.Band("Mean prediction", curve[list(column_names("prediction"))])]
    if "error" in curve:
        panels.append(bands.Band("Prediction less outcome", curve[list(column_names("error"))], even=0.0))
    return bands.stacked_bands(panels, f"{curve.index.name} (shaded: {100 * setup.options.level:g}% intervals)", ax)


def draw_calibration(calibration: pd.DataFrame, groups: pd.DataFrame, ax: Axes | None) -> Axes:
    """A curve for each group that is not small."""
    large = set(groups.index[~groups["small"]])
    drawn = calibration[[(attribute, group) in large for attribute, group, _ in calibration.index]]
    names = np.array([f"{attribute}: {group}" for attribute, group, _ in drawn.index])
    curves = dict(list(drawn.groupby(names, sort=False)))
    return plots.calibration(curves, "outcome", ax, one_scale="bias" in groups)


def draw_over_time(setup: AuditSetup, tables: AuditTables, ax: Axes | None) -> Axes:
    """The lowest impact ratios in each period, with their intervals."""
    by_group = ratios_over_time(setup, tables)
    if not by_group:
        raise InputError(
            advice("A plot over time needs a decision, and at least two months or other periods in {}.", by="")
        )
    ratios = {name: table[list(column_names("impact_ratio"))] for name, table in by_group.items()}
    label = f"Impact ratio (shaded: {100 * setup.options.level:g}% intervals)"
    return bands.over_periods(ratios, label, setup.options.ratio_limit, ax)
