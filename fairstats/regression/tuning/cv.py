"""The results of `fair_cv`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairstats.bounds.custom import CustomBound
from fairstats.model.options import ModelOptions
from fairstats.model.pickling import NoRows
from fairstats.regression.scoring import leading_column
from fairstats.regression.tuning.text import table_by_limit
from fairstats.render import plots
from fairstats.render.blocks import Facts, Notes
from fairstats.render.summary import Printable, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The columns of the folds' table that start so are averaged, and get no standard error.
AVERAGED = ("achieved[", "selected", "corr[", "cod_with", "auc")


@dataclass(frozen=True, eq=False, repr=False)
class CVResults(Printable):
    """Held-out error and fairness for each bound."""

    _options: ModelOptions
    _facts: tuple[tuple[str, str], ...]
    _folds: pd.DataFrame
    _predictions: pd.DataFrame
    _notes: tuple[str, ...]

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the tables of figures, but no row's prediction."""
        bounds = tuple(bound.measure if isinstance(bound, CustomBound) else bound for bound in self._options.bounds)
        return vars(self) | {"_predictions": NoRows(), "_options": replace(self._options, bounds=bounds)}

    @property
    def folds(self) -> pd.DataFrame:
        """A row for each repeat, fold and eps: the held-out figures, the ridge and gamma chosen, and the number
        of test rows scored and skipped."""
        return self._folds.copy()

    @property
    def predictions(self) -> pd.DataFrame:
        """Each row's held-out prediction in the first repeat, a column for each eps. Ready for `fair_audit`.

        A multinomial model has a column for each eps and class."""
        return self._predictions.copy()

    @property
    def table(self) -> pd.DataFrame:
        """A row for each eps: held-out rmse (the root of the folds' mean squared error; for a GLM, mean_deviance)
        and the folds' mean cod, with their standard errors, train_cod, the commonest ridge and gamma, the folds that
        gave a fit, ``corr[...]``, and for a response of two values the folds' mean `auc`.
        Chance alone adds about (sensitive columns) / (a fold's rows) to cod.

        If one of `bounds` is varied, the first column is `limit`. `achieved`, ``achieved[...]`` and `selected` are as
        in a path's table, at the cutoff that each training fold set."""
        error = self._options.family.error_name
        power = self._options.family.error_power
        limit_name = self._options.limit_name
        # The mean of the folds' RMSEs would shrink with the folds, to the mean absolute error. Their squares' does not.
        folds = self._folds.assign(**{error: self._folds[error] ** (1 / power)})
        measures = ["achieved", "cod"] if "achieved" in folds else ["cod"]
        by_limit = folds.groupby(limit_name)

        table = pd.DataFrame(index=by_limit.size().index)
        for name in (error, *measures):
            table[name] = by_limit[name].mean()
            table[f"{name}_se"] = _standard_errors(folds, name, limit_name)
        table[f"{error}_se"] *= power * table[error] ** (power - 1)  # the delta method
        table[error] **= power

        for name in measures:
            table[f"train_{name}"] = by_limit[f"train_{name}"].mean()
        table["ridge"] = by_limit["ridge"].agg(_commonest)
        if self._options.kernel:
            table["gamma"] = by_limit["gamma"].agg(_commonest)
        table["folds"] = by_limit[error].count()
        averaged = [name for name in folds if name.startswith(AVERAGED)]
        return table.join(by_limit[averaged].mean()).reset_index()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw held-out error against the held-out value of the bound, with one standard error each way.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. It is returned.

        Examples
        --------
        >>> import fairstats as fs
        >>> cv = fs.fair_cv("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender", eps=[0, 1])
        >>> cv.plot().get_ylabel()
        'RMSE (held out)'
        """
        error = self._options.family.error_name
        measure = leading_column(self._folds)
        labels = {
            measure: f"{self._options.leading.title} (held out)",
            error: f"{self._options.family.error_label} (held out)",
        }
        curve = self.table[[measure, error, f"{measure}_se", f"{error}_se"]].rename(columns=labels)
        return plots.frontier(curve, {}, f"mean of folds, by {self._options.limit_name}", ax)

    def summary(self) -> Summary:
        """The table, as text, HTML or LaTeX.

        Examples
        --------
        >>> import fairstats as fs
        >>> cv = fs.fair_cv("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender", eps=[0, 1])
        >>> list(cv.summary().tables[0].index)
        ['0', '1']
        """
        caution = (
            "Chance alone adds about (sensitive columns) / (test rows) to a held-out CoD. Training folds overlap, "
            "so the standard errors are a rough guide."
        )
        table = self.table.astype({"ridge": object})
        table["ridge"] = [f"{ridge:g}" for ridge in table["ridge"]]
        blocks = (
            Facts(self._facts),
            table_by_limit("Held-out figures by bound", table),
            Notes([*self._notes, caution]),
        )
        return Summary("Cross-validation of a fair regression", blocks)


def _standard_errors(folds: pd.DataFrame, column: str, limit_name: str) -> pd.Series:
    """Of a column's mean at each limit: the root mean square of the repeats' standard errors.

    Repeats reuse the rows, so they steady the standard error but must not shrink it.
    """
    within_repeats = folds.groupby([limit_name, "repeat"])[column].sem()
    return np.sqrt((within_repeats**2).groupby(limit_name).mean())


def _commonest(values: pd.Series) -> Any:
    """The mode. Of several, the largest."""
    return values.mode().max()
