"""The results of `fair_cv`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairstats.render import plots
from fairstats.render.blocks import Facts, Notes
from fairstats.render.summary import Summary
from fairstats.results import base
from fairstats.results.path import error_name, figures_table
from fairstats.results.records import Settings
from fairstats.results.regression_text import cod_label, error_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class CVResults(base.Printable):
    """Held-out error and fairness for each bound."""

    _settings: Settings
    _facts: tuple[tuple[str, str], ...]
    _folds: pd.DataFrame
    _predictions: pd.DataFrame
    _notes: tuple[str, ...]

    @property
    def folds(self) -> pd.DataFrame:
        """A row for each repeat, fold and eps: the held-out figures, the ridge and gamma chosen, and the number
        of test rows scored and skipped."""
        return self._folds.copy()

    @property
    def predictions(self) -> pd.DataFrame:
        """Each row's held-out prediction in the first repeat, a column for each eps. Ready for `fair_audit`."""
        return self._predictions.copy()

    @property
    def table(self) -> pd.DataFrame:
        """A row for each eps: held-out rmse (the root of the folds' mean squared error; for a GLM, mean_deviance)
        and the folds' mean cod, with their standard errors, train_cod, the commonest ridge and gamma, the folds that
        gave a fit, and ``corr[...]``. Chance alone adds about (sensitive columns) / (a fold's rows) to cod."""
        folds, error = self._folds, error_name(self._settings)
        if error == "rmse":  # the mean of the folds' roots would shrink with the folds, to the mean absolute error
            folds = folds.assign(rmse=folds["rmse"] ** 2)
        by_eps = folds.groupby("eps")
        table = pd.DataFrame(index=by_eps.size().index)
        for name in (error, "cod"):
            # Repeats reuse the rows, so they steady the standard error but must not shrink it.
            within = folds.groupby(["eps", "repeat"])[name].sem()
            table[name], table[f"{name}_se"] = by_eps[name].mean(), np.sqrt((within**2).groupby("eps").mean())
        if error == "rmse":
            table["rmse"] = np.sqrt(table["rmse"])
            table["rmse_se"] /= 2 * table["rmse"]
        table["train_cod"] = by_eps["train_cod"].mean()
        for name in ("ridge", *(["gamma"] if self._settings.kernel else [])):
            table[name] = by_eps[name].agg(lambda chosen: chosen.mode().max())
        table["folds"] = by_eps[error].count()
        return table.join(by_eps[[name for name in folds if name.startswith("corr[")]].mean()).reset_index()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw held-out error against held-out CoD, with one standard error each way, and return the axes."""
        error = error_name(self._settings)
        labels = {"cod": f"{cod_label(self._settings)} (held out)", error: f"{error_label(self._settings)} (held out)"}
        return plots.frontier(
            self.table[["cod", error, "cod_se", f"{error}_se"]].rename(columns=labels), {}, "mean of folds, by eps", ax
        )

    def summary(self) -> Summary:
        """The table, as text, HTML or LaTeX."""
        caution = (
            "Chance alone adds about (sensitive columns) / (test rows) to a held-out CoD. Training folds overlap, "
            "so the standard errors are a rough guide."
        )
        table = self.table.astype({"ridge": object})
        table["ridge"] = [f"{ridge:g}" for ridge in table["ridge"]]
        blocks = Facts(self._facts), figures_table("Held-out figures by bound", table), Notes([*self._notes, caution])
        return Summary("Cross-validation of a fair regression", blocks)
