"""What to expect of a bound on decisions, on new rows from the same population."""

from collections.abc import Sequence

import numpy as np
import scipy

from fairstats.bounds.base import Inequalities
from fairstats.bounds.contrasts.inequalities import Contrasts
from fairstats.bounds.new_rows.margins import mean_covariance
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array, ratio

LEVEL = 0.95


def rate_errors(
    parts: Sequence[Inequalities], rows: Rows, favoured: Array, clusters: Array | None
) -> list[Array | None]:
    """For each part that is on decisions, the standard errors of its ratios or gaps. None for any other."""
    return [
        _errors(part, rows, favoured.astype(float), clusters)
        if isinstance(part, Contrasts) and part.bound.decides
        else None
        for part in parts
    ]


def _errors(part: Contrasts, rows: Rows, favoured: Array, clusters: Array | None) -> Array:
    """By the delta method. A ratio R of two rates varies as the first less R times the second, over the second."""
    groups = part.groups
    rates = ratio(groups.sums(rows, favoured), groups.sums(rows, np.ones(len(rows))))
    covariance = mean_covariance([groups], rows, [favoured], clusters)
    values = np.nan_to_num(part.compare(rates), posinf=0.0)
    contrasts = part.contrast(values)[0]
    errors = np.sqrt(np.maximum((contrasts @ covariance * contrasts).sum(axis=1), 0))
    return ratio(errors, rates[part.second]) if part.bound.lower else errors


def forecast(
    parts: Sequence[Inequalities], values: Sequence[Array], optimism: Sequence[Array], errors: Sequence[Array | None]
) -> list[Array | None]:
    """For each part with `errors`, (3, inequalities): its values less their optimism, and their intervals' ends."""
    forecasts: list[Array | None] = []
    for part, achieved, allowance, error in zip(parts, values, optimism, errors, strict=True):
        if error is None:
            forecasts.append(None)
            continue
        expected = achieved - allowance if part.bound.lower else achieved + allowance
        half_width = scipy.special.ndtri((1 + LEVEL) / 2) * error
        ends = np.array([expected, expected - half_width, expected + half_width])
        forecasts.append(np.maximum(ends, 0) if part.bound.lower else ends)
    return forecasts
