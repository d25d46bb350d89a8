"""Fitted values and residuals, and their plots."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source, thin_rows
from fairstats.formula.model_data import factor_values
from fairstats.model.fit import PredictionFit
from fairstats.render import plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLOTTED_ROWS = 5_000


def fitted_and_residual(fit: PredictionFit, resid: str, strict: bool) -> Callable[[Chunk], Array]:
    """A function that gives (rows, 2): the predicted mean, and the residual of the kind `resid`."""
    predictor = fit.predictor
    design = predictor.design
    family = fit.family
    standardised = resid != "response"
    # A family's residuals are for one trial, and a proportion of n trials has 1 / n of that variance.
    trials = Roles(extent=fit.roles.extent) if standardised and family.response == "proportion" else None

    def compute(chunk: Chunk) -> Array:
        linear = predictor.predict(chunk, strict)[:, 0]
        y = factor_values(chunk, design, design.response.factors[0], True)
        known = ~np.isnan(linear + y)
        if standardised:
            family.check(design.outcome.name, y[known], chunk.index[known])
        residuals = np.full(len(y), np.nan)
        residuals[known] = family.residuals(resid, y[known], linear[known])
        if trials is not None:
            residuals[known] *= np.sqrt(np.asarray(trials.extent_of(chunk, known)))
        return np.c_[family.mean(linear), residuals]

    return compute


def plot_residuals(kind: str, resid: str, source: Source, compute: Callable[[Chunk], Array], ax: Axes | None) -> Axes:
    """Draw the rows, thinned, as "residuals", "qq" or "spread". `compute` is from `fitted_and_residual`."""

    def with_a_residual(chunk: Chunk) -> Array:
        pairs = compute(chunk)
        return pairs[~np.isnan(pairs[:, 1])]

    thinned = thin_rows(source, with_a_residual, PLOTTED_ROWS)
    fitted, residuals = thinned.rows.T
    label = "Residual" if resid == "response" else f"{resid.capitalize()} residual"
    if kind == "spread":
        label += ": square root of its size"
        residuals = np.sqrt(np.abs(residuals))
    points = pd.DataFrame({"Prediction": fitted, label: residuals})
    if kind == "qq":
        return plots.normal_quantiles(residuals, thinned.weights, ax)
    return plots.residuals(points, thinned.weights, ax)
