"""The results of `fair_cox`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.errors import InputError, check_number, refuse_options
from fairstats.families.cox import Cox
from fairstats.model.applying.predicting import predict_frame, with_offsets
from fairstats.regression.results.goodness_of_fit import ExplainedDeviance, GoodnessOfFit
from fairstats.regression.results.regression import GLMResults
from fairstats.render import plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_TIMES = 200
MOST_CURVES = 12


class CoxResults(GLMResults):
    """A fitted Cox model. A prediction is a row's hazard over that of the average training row, whose columns are all
    at their means. `resid` are martingale residuals: 1 for an event, less the row's cumulative hazard by then."""

    @property
    def _cox(self) -> Cox:
        return cast(Cox, self._fit.family)

    @property
    def _goodness_of_fit(self) -> GoodnessOfFit:
        return ExplainedDeviance(self._fit, self._details, sample_size=self.events)

    @property
    def events(self) -> int:
        """The number of rows with an event."""
        return self._cox.events

    @property
    def baseline(self) -> pd.DataFrame:
        """The average row's `cumulative_hazard` and `survival`, just after each time of an event."""
        columns = {"cumulative_hazard": self._cox.hazard, "survival": np.exp(-self._cox.hazard)}
        return pd.DataFrame(columns, pd.Index(self._cox.times, name="time", copy=True), copy=True)

    def survival(
        self, data: Any = None, times: Any = None, *, offset: Any = None, unseen: str = "raise", neutral: bool = False
    ) -> pd.DataFrame:
        """Each row's chance of having had no event by each time.

        Parameters
        ----------
        data, offset, unseen, neutral
            As in `predict`.
        times : number or list, optional
            They are the columns. The default is the times of the training events, thinned to 200. Past the last time
            that training saw, the chance is not known, and is NaN.

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_cox("Surv(experience, union == 'yes') ~ education", wages, sensitive="gender")
        >>> fit.survival(wages[:3], [10, 20]).shape
        (3, 2)
        """
        cox = self._cox
        times = self._checked_times(times)
        baseline_hazard = cox.cumulative_by(np.array(times))

        def curves(linear: Array) -> Array:
            return np.exp(-cox.mean(linear) * baseline_hazard)

        predictor, extras = with_offsets(self._linear, data, offset, None)
        return predict_frame(
            predictor, self._details, data, curves, times, unseen=unseen, neutral=neutral, extras=extras
        )

    def _checked_times(self, times: Any) -> list[float]:
        """The caller's, or else those of the training events, thinned."""
        if times is None:
            times = np.unique(np.quantile(self._cox.times, np.linspace(0, 1, MOST_TIMES), method="nearest"))
        if pd.api.types.infer_dtype(np.ravel(times)).startswith("timedelta"):
            raise InputError("times must be numbers in the unit that Surv() was given, not durations.")
        checked = [check_number("times", time, 0) for time in np.ravel(times).tolist()]
        if not checked or len(set(checked)) < len(checked):
            raise InputError("times must have at least one value, and none twice.")
        return checked

    def plot(self, kind: str = "groups", ax: Axes | None = None, *, data: Any = None, **options: Any) -> Axes:
        """Draw survival curves, or any of a regression's plots.

        Parameters
        ----------
        kind : str
            ``"survival"`` draws the curve of each row of `data`, at most 12, under its index. Without `data`, it draws
            the average row's. The others are as in `GLMResults.plot`.
        ax, data, **options
            As in `GLMResults.plot`.

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_cox("Surv(experience, union == 'yes') ~ education", wages, sensitive="gender")
        >>> fit.plot("survival", data=wages[:2]).get_xlabel()
        'Time'
        """
        if kind != "survival":
            return super().plot(kind, ax, data=data, **options)
        refuse_options("plot('survival')", **options)
        if data is not None and len(self.survival(data, 0)) > MOST_CURVES:
            raise InputError(f"At most {MOST_CURVES} curves can be told apart. Pass a few rows.")
        times = np.unique(np.r_[0.0, self._cox.times, self._cox.last])
        if data is None:
            return plots.steps(pd.DataFrame({"average row": np.exp(-self._cox.cumulative(times))}, times), ax)
        return plots.steps(self.survival(data, times).T, ax)
