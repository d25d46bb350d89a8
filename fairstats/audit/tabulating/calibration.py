"""Calibration by group: whether one prediction means the same outcome in every group."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fairstats.audit.reading.sums import GroupSums
from fairstats.audit.statistics import intervals
from fairstats.audit.statistics.means import Means
from fairstats.audit.tabulating.groups import Tabulator
from fairstats.data.labels import labelled_index


def calibration_table(parts: Sequence[Tabulator], bands: Mapping[str, GroupSums], level: float) -> pd.DataFrame | None:
    """By (attribute, group, bin), where the bins are tenths of all rows' predictions. None without an outcome."""
    keys, rows = [], []
    for part in (part for part in parts if part.grouping.name in bands):
        means, size, unit = bands[part.grouping.name].means, part.grouping.size + 1, part.scale.unit
        cells = (part.present[:, None] + size * np.arange(len(part.scale.tenths) + 1)).ravel()
        cells = cells[means["mean"].count[cells] > 0]
        observed = means["observed"][cells]
        observed = Means(observed.sums * unit ** np.array([0, 0, 1, 2, 0, 1, 2])[:, None], observed.clustering)
        binary = (
            part.outcome is not None
            and part.outcome.kind == "decisions"
            and np.allclose(observed.sums[2], observed.sums[3])
        )
        interval = (intervals.rate if binary else intervals.mean)(observed, 1 - level)
        keys += [(part.grouping.name, part.grouping.label(cell % size), cell // size + 1) for cell in cells.tolist()]
        rows.append(np.column_stack([observed.count, means["mean"].mean[cells] * unit, *interval]))
    if not keys:
        return None
    names = ["n", "predicted", "observed", "observed_low", "observed_high"]
    return pd.DataFrame(np.vstack(rows), labelled_index(keys, "bin"), names).astype({"n": int})
