"""Calibration by group: whether one prediction means the same outcome in every group."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fairstats.audit.reading.sums import GroupSums
from fairstats.audit.statistics import intervals
from fairstats.audit.tabulating.groups import Tabulator
from fairstats.core.arrays import Array
from fairstats.data.labels import labelled_index

COLUMNS = ["n", "predicted", "observed", "observed_low", "observed_high"]


def calibration_table(
    tabulators: Sequence[Tabulator], bands: Mapping[str, GroupSums], level: float
) -> pd.DataFrame | None:
    """By (attribute, group, bin), where the bins are tenths of all rows' predictions. None without an outcome."""
    keys = []
    rows = []
    for tabulator in tabulators:
        grouping = tabulator.grouping
        if grouping.name not in bands:
            continue
        sums = bands[grouping.name]
        size = grouping.size + 1
        band_starts = size * np.arange(len(tabulator.prediction.tenths) + 1)
        cells = (tabulator.present[:, None] + band_starts).ravel()
        cells = cells[sums.means["mean"].count[cells] > 0]
        keys += [(grouping.name, grouping.label(cell % size), cell // size + 1) for cell in cells.tolist()]
        rows.append(_calibration_rows(tabulator, sums, cells, level))
    if not keys:
        return None
    return pd.DataFrame(np.vstack(rows), labelled_index(keys, "bin"), COLUMNS).astype({"n": int})


def _calibration_rows(tabulator: Tabulator, sums: GroupSums, cells: Array, level: float) -> Array:
    """(cells, `COLUMNS`). An outcome of 0 or 1 gets Wilson's interval, and any other Student's."""
    unit = tabulator.prediction.unit
    predicted = sums.means["mean"].mean[cells] * unit
    observed = sums.means["observed"][cells].scaled(unit)
    has_two_values = tabulator.outcome is not None and tabulator.outcome.kind == "decisions"
    if has_two_values and np.allclose(observed.total, observed.total_of_squares):
        interval = intervals.rate(observed, 1 - level)
    else:
        interval = intervals.mean(observed, 1 - level)
    return np.column_stack([observed.count, predicted, *interval])
