"""Fitting a path: its grid of limits, its table, and what to warn of."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairstats.bounds.cod import CoDBound
from fairstats.data.sources import Source
from fairstats.errors import (
    warn,
)
from fairstats.model.cautions import Caution, ConstantPrediction
from fairstats.model.fit import is_binary
from fairstats.regression.confidence.tightening import small_groups
from fairstats.regression.details import default_limits
from fairstats.regression.fitting import cautions_for, general_notes
from fairstats.regression.model import BoundedEstimate, BoundedRegression
from fairstats.regression.scoring import (
    bound_columns,
    cods_with_offset,
    error_and_cod_table,
    score_estimates,
    training_aucs,
)
from fairstats.regression.tuning.path import PathResults
from fairstats.regression.tuning.stretches import Stretch, fit_stretches, in_order_of_limits
from fairstats.regression.tuning.text import notes_by_limit, warn_of_held_out_rows


def default_grid(regression: BoundedRegression, points: int) -> list[float]:
    """Past the plain fit's own value every limit would give that fit, so the grid ends there."""
    options = regression.options
    if options.prefers_plain:
        limits = default_limits(regression.without_attributes, points)
        if isinstance(options.leading, CoDBound) and options.leading.attribute is None:
            # Reading the attributes, a model can reach 0 where a blind one may not.
            limits = (np.linspace(0, 1, points) ** 2 * limits[-1]).tolist()
    else:
        limits = default_limits(regression, points)
    grid = sorted(set(limits))
    if options.confidence is not None:  # no sample can promise a CoD of 0
        grid = [limit for limit in grid if limit != 0]
    return grid or [1.0]


def fit_path(regression: BoundedRegression, grid: Sequence[float], test: Source | None) -> PathResults:
    """Fit at each limit of the `grid`, and score the fits on the training rows and on any `test` rows."""
    stretches = fit_stretches(regression, grid)
    limit_name = regression.options.limit_name
    tables = []
    cautions: dict[float, list[Caution]] = {}
    for stretch in stretches:
        with_offset = cods_with_offset(stretch.regression, stretch.estimates)
        cautions |= _cautions_by_limit(stretch, with_offset)
        tables.append(_training_table(stretch, with_offset, limit_name))
    table = in_order_of_limits(stretches, tables)

    general = dict.fromkeys(note for stretch in stretches for note in general_notes(stretch.regression))
    notes = [f"On this path: {note}" for note in (*general, *small_groups(regression, grid[0]))]
    notes += notes_by_limit(dict(sorted(cautions.items())), "On this path", limit_name)
    for note in notes:
        warn(note)

    if test is not None:
        table = table.join(_test_table(regression, stretches, test))
    return PathResults(regression, stretches, table, test, (*regression.data.notes, *notes))


def _cautions_by_limit(stretch: Stretch, with_offset: list[float]) -> dict[float, list[Caution]]:
    cautions = cautions_for(stretch.regression, stretch.estimates, with_offset)
    by_limit = dict(zip(stretch.limits, cautions, strict=True))
    if 0 in by_limit:  # that no useful fit has a CoD of exactly 0 is the usual start of a path
        by_limit[0] = [caution for caution in by_limit[0] if not isinstance(caution, ConstantPrediction)]
    return by_limit


def _training_table(stretch: Stretch, with_offset: list[float], limit_name: str) -> pd.DataFrame:
    """A row for each limit. `with_offset` has the CoDs that count the offset, if there is one."""
    regression = stretch.regression
    estimates = stretch.estimates
    cods = [estimate.cod for estimate in estimates]
    deviances = [estimate.optimum.deviance for estimate in estimates]
    table = error_and_cod_table(regression, cods, deviances, regression.correlations(estimates))
    table.insert(0, limit_name, stretch.limits)
    table.insert(3, "binding", [not estimate.is_slack for estimate in estimates])
    if with_offset:
        table["cod_with_offset"] = with_offset
    if regression.options.confidence is not None:
        leading = regression.parts[0]
        table.insert(1, "bound", [leading.tightest(estimate.standing.training_limits[0]) for estimate in estimates])

    achieved = pd.DataFrame([_achieved(regression, estimate) for estimate in estimates])
    for column in reversed(achieved.columns):
        table.insert(table.columns.get_loc("cod"), column, achieved[column])
    if is_binary(regression.data.design, regression.options.family):
        table["auc"] = training_aucs(regression, regression.predictor(estimates))
    return table


def _achieved(regression: BoundedRegression, estimate: BoundedEstimate) -> dict[str, float]:
    values = dict(zip(regression.parts, estimate.standing.values, strict=True))
    return bound_columns(regression, values, estimate.decision)


def _test_table(regression: BoundedRegression, stretches: Sequence[Stretch], test: Source) -> pd.DataFrame:
    weighing, _ = regression.data.roles.measured(test, quiet=True)
    scores = [score_estimates(stretch.regression, stretch.estimates, test, weighing) for stretch in stretches]
    warn_of_held_out_rows(scores[0])
    return in_order_of_limits(stretches, [scored.table for scored in scores]).add_prefix("test_")
