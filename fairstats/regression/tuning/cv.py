"""The results of `fair_cv`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairstats.bounds.custom import CustomBound
from fairstats.errors import refuse_options
from fairstats.model.options import ModelOptions
from fairstats.model.pickling import NoRows
from fairstats.regression.results.regression import RegressionResults
from fairstats.regression.scoring import leading_column
from fairstats.regression.tuning.held_out import HeldOutFits
from fairstats.regression.tuning.path_audit import most_accurate_within, read_targets
from fairstats.regression.tuning.text import table_by_limit
from fairstats.render import plots
from fairstats.render.axes import DASHED
from fairstats.render.blocks import Facts, Notes, denoised, number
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
    _held_out: HeldOutFits

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the tables of figures, but no row and no row's prediction."""
        bounds = tuple(bound.measure if isinstance(bound, CustomBound) else bound for bound in self._options.bounds)
        options = replace(self._options, bounds=bounds)
        return vars(self) | {"_predictions": NoRows(), "_held_out": NoRows(), "_options": options}

    @property
    def folds(self) -> pd.DataFrame:
        """A row for each repeat, fold and eps: the held-out figures, the ridge and gamma chosen, the number
        of test rows scored and skipped, and the plain fit's error on those rows."""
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

        `cost` is the error less that of the plain fit, which is the formula with no bound. Both are tested on the same
        folds, so `cost_se` is free of the luck of the folds, and is the standard error to compare bounds by.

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
        table = table.join(self._costs())

        for name in measures:
            table[f"train_{name}"] = by_limit[f"train_{name}"].mean()
        table["ridge"] = by_limit["ridge"].agg(_commonest)
        if self._options.kernel:
            table["gamma"] = by_limit["gamma"].agg(_commonest)
        table["folds"] = by_limit[error].count()
        averaged = [name for name in folds if name.startswith(AVERAGED)]
        return table.join(by_limit[averaged].mean()).reset_index()

    def _costs(self) -> pd.DataFrame:
        """By limit, the paired difference from the plain fit's error, over the folds that gave both fits."""
        error = self._options.family.error_name
        power = self._options.family.error_power
        limit_name = self._options.limit_name
        folds = self._folds.dropna(subset=[error, f"plain_{error}"])
        deviances = folds[[error, f"plain_{error}"]] ** (1 / power)
        means = deviances.groupby(folds[limit_name]).transform("mean")

        # The delta method: to first order an error is linear in the folds' deviances, and so is a difference of two.
        linearised = means**power + (power * means ** (power - 1) * (deviances - means)).fillna(0.0)
        folds = folds.assign(cost=denoised(linearised[error] - linearised[f"plain_{error}"], folds[error]))
        costs = folds.groupby(limit_name)["cost"].mean()
        return pd.DataFrame({"cost": costs, "cost_se": _standard_errors(folds, "cost", limit_name)})

    def select(
        self, *, impact_ratio: float | None = None, smd: float | None = None, cod: float | None = None, **options: Any
    ) -> RegressionResults:
        """Choose the bound with the least held-out error that meets every target given, and fit it to all rows.

        Bounds that failed in more folds than others are passed over. A ridge or gamma that was tuned takes the value
        that most folds chose.

        Parameters
        ----------
        impact_ratio, smd : float, optional
            As in a path's `select`. They are judged on the first repeat's held-out predictions, all folds together.
            A fit that decides is judged at the cutoff that each training fold set.
        cod : float, optional
            The most that the held-out CoD in `table` may be.
        **options
            As in a path's `audit`.

        Examples
        --------
        >>> import fairstats as fs
        >>> cv = fs.fair_cv("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender", eps=[0, 1])
        >>> cv.select(smd=0.1).eps
        0.0
        """
        targets = read_targets(impact_ratio, smd, cod)
        limit_name = self._options.limit_name
        table = self.table
        table = table[table["folds"] == table["folds"].max()].reset_index(drop=True)
        if set(targets) == {"cod"}:
            refuse_options("select(cod=)", **options)
        else:
            gaps = self._held_out.gaps(table[limit_name].tolist(), options, needs_ratio="impact_ratio" in targets)
            table = table.drop(columns="selected", errors="ignore").join(gaps)
        chosen = table.loc[most_accurate_within(table, targets, self._options.family.error_name)]
        return self._held_out.refit(float(chosen[limit_name]), float(chosen["ridge"]), chosen.get("gamma"))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each bound's `cost` against its held-out value, with one standard error each way.

        If no fold has a plain fit, the error itself is drawn.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. It is returned.

        Examples
        --------
        >>> import fairstats as fs
        >>> cv = fs.fair_cv("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender", eps=[0, 1])
        >>> cv.plot().get_ylabel()
        "RMSE less the plain fit's (held out)"
        """
        family = self._options.family
        table = self.table
        measure = leading_column(table)
        has_costs = table["cost"].notna().any()
        height = "cost" if has_costs else family.error_name
        labels = {
            measure: f"{self._options.leading.title} (held out)",
            "cost": f"{family.error_label} less the plain fit's (held out)",
            family.error_name: f"{family.error_label} (held out)",
        }
        curve = table[[measure, height, f"{measure}_se", f"{height}_se"]].rename(columns=labels)
        ax = plots.frontier(curve, {}, f"mean of folds, by {self._options.limit_name}", ax)
        if has_costs:
            ax.axhline(0, **DASHED)
        return ax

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
        on_cost = (
            "cost is the error less the plain fit's on the same folds. Compare bounds by it and by cost_se, which "
            "leaves out the luck of the folds. select() picks a bound by its held-out gaps."
        )
        table = self.table.astype({"ridge": object})
        table["ridge"] = [f"{ridge:g}" for ridge in table["ridge"]]
        blocks = (
            Facts([*self._facts, *self._cost_facts(table)]),
            table_by_limit("Held-out figures by bound", table),
            Notes([*self._notes, on_cost, caution]),
        )
        return Summary("Cross-validation of a fair regression", blocks)

    def _cost_facts(self, table: pd.DataFrame) -> list[tuple[str, str]]:
        """What the tightest bound costs."""
        priced = table.dropna(subset="cost")
        if priced.empty:
            return []
        family = self._options.family
        limit_name = self._options.limit_name
        tightest = priced.iloc[-1 if self._options.leading.lower else 0]
        plain = tightest[family.error_name] - tightest["cost"]
        cost = number(tightest["cost"])
        if np.isfinite(tightest["cost_se"]):
            cost += f" (standard error {number(tightest['cost_se'])})"
        label = f"Cost at {limit_name} = {tightest[limit_name]:.4g}"
        return [(label, f"{cost}, on the plain fit's {family.error_label} of {number(plain)}")]


def _standard_errors(folds: pd.DataFrame, column: str, limit_name: str) -> pd.Series:
    """Of a column's mean at each limit: the root mean square of the repeats' standard errors.

    Repeats reuse the rows, so they steady the standard error but must not shrink it.
    """
    within_repeats = folds.groupby([limit_name, "repeat"])[column].sem()
    return np.sqrt((within_repeats**2).groupby(limit_name).mean())


def _commonest(values: pd.Series) -> Any:
    """The mode. Of several, the largest."""
    return values.mode().max()
