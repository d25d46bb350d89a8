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
    errors: list[Array | None] = []
    for part in parts:
        if isinstance(part, Contrasts) and part.bound.decides:
            errors.append(_standard_errors(part, rows, favoured.astype(float), clusters))
        else:
            errors.append(None)
    return errors


def _standard_errors(part: Contrasts, rows: Rows, favoured: Array, clusters: Array | None) -> Array:
    """By the delta method. A ratio R of two rates varies as the first less R times the second, over the second."""
    rates = part.groups.means(rows, favoured)
    covariance = mean_covariance([part.groups], rows, [favoured], clusters)
    values = np.nan_to_num(part.compare(rates), posinf=0.0)
    contrasts, _ = part.contrast(values)
    variances = (contrasts @ covariance * contrasts).sum(axis=1)
    errors = np.sqrt(np.maximum(variances, 0))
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
        with_interval = np.array([expected, expected - half_width, expected + half_width])
        if part.bound.lower:  # a ratio of rates cannot be negative
            with_interval = np.maximum(with_interval, 0)
        forecasts.append(with_interval)
    return forecasts
