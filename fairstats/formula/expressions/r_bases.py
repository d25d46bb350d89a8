"""R's poly() and ns(), column for column, so that their coefficients are R's too."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from fairstats.core.arrays import Array

MOST_DEGREE = 30


def learn_polynomials(x: Array, degree: Any = 1, *, raw: Any = False) -> dict[str, Any]:
    """The recurrence p' = (x - a) p - b p_before of orthogonal polynomials, each scaled to length 1 on these rows."""
    if x.ndim != 1 or not isinstance(degree, int) or not 0 < degree <= MOST_DEGREE:
        raise ValueError(f"poly() takes one column and a degree from 1 to {MOST_DEGREE}")
    if raw:
        return {"centres": np.zeros(degree), "lengths": None}
    if len(np.unique(x)) <= degree:
        raise ValueError("the degree must be less than the number of distinct values")
    centres, lengths = [], [np.sqrt(len(x))]
    before, latest = 0 * x, np.ones(len(x)) / lengths[0]
    for _ in range(degree):
        centres.append(x @ latest**2)
        new = (x - centres[-1]) * latest - lengths[-1] * before
        lengths.append(np.linalg.norm(new))
        before, latest = latest, new / lengths[-1]
    return {"centres": np.array(centres), "lengths": np.array(lengths)}


def polynomials(x: Array, state: Mapping[str, Any]) -> Array:
    centres, lengths = state["centres"][:MOST_DEGREE], state["lengths"]
    if lengths is None:
        return np.asarray(x[:, None] ** np.arange(1, len(centres) + 1))
    columns = [0 * x, np.ones(len(x)) / lengths[0]]
    for at, centre in enumerate(centres):
        columns.append(((x - centre) * columns[-1] - lengths[at] * columns[-2]) / lengths[at + 1])
    return np.column_stack(columns[2:])


def learn_natural_spline(x: Array, df: Any = None, knots: Any = None, *, boundary_knots: Any = None) -> dict[str, Any]:
    """Cubic B-splines without the first, and the combinations of them that are straight at both boundary knots."""
    from scipy.interpolate import BSpline

    low, high = (x.min(), x.max()) if boundary_knots is None else np.sort(boundary_knots)
    if knots is None:
        if not isinstance(df, int | None) or (df is not None and df < 1):
            raise ValueError("df must be a whole number of at least 1")
        knots = np.quantile(x[(x >= low) & (x <= high)], np.arange(1, df or 1) / (df or 1))
    elif df is not None:
        raise ValueError("ns() takes df or knots, but not both")
    if not (np.diff(inner := np.r_[low, np.sort(np.ravel(knots)), high]) > 0).all():
        raise ValueError(
            "its knots must differ, and lie inside the boundary knots. Give it knots=[...], or a smaller df"
        )
    every = np.r_[[low] * 3, inner, [high] * 3].astype(float)
    bends = BSpline(every, np.eye(len(every) - 4), 3)([low, high], nu=2)[:, 1:]
    straight = np.linalg.qr(bends.T, mode="complete")[0][:, 2:]
    return {"knots": every, "degree": 3, "include_intercept": False, "constraints": straight}
