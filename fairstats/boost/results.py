"""The results of `fair_boost`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from fairstats.audit.results import Audit
from fairstats.boost import results_text
from fairstats.boost.details import BoostedDetails
from fairstats.boost.fit import BoostedFit
from fairstats.boost.saving import boosted_to_data
from fairstats.core.parts import Data
from fairstats.files import PathLike
from fairstats.model.applying.predicting import predict_with_link, refuse_interval
from fairstats.model.auditing.out_of_fold import OutOfFoldScores
from fairstats.model.fit import SavedDetails
from fairstats.model.predictions import PredictionResults
from fairstats.model.results import PredictionDetails
from fairstats.render.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class BoostedResults(PredictionResults[BoostedFit, PredictionDetails]):
    """Fitted boosted trees. `bounds`, `auc`, `deviance` and an audit of the training rows are out of fold: each row is
    scored by trees that never saw it. `fittedvalues` are not, and flatter the model."""

    _own_plot = "rounds"
    _saved_details = SavedDetails

    def _to_data(self) -> Data:
        return boosted_to_data(self._fit, cast(SavedDetails, self._details))

    @property
    def _out_of_fold(self) -> OutOfFoldScores | None:
        return self._details.out_of_fold if isinstance(self._details, BoostedDetails) else None

    @property
    def rounds(self) -> int:
        """The number of rounds that the model keeps. Each added a tree for every fold."""
        return self._fit.rounds

    @property
    def binding(self) -> bool:
        """Whether the bounds changed the fit."""
        return bool(self._details.baselines)

    @property
    def family(self) -> str:
        """Its name, such as "binomial" or "poisson"."""
        return self._fit.family.kind

    @property
    def deviance(self) -> float:
        """With any weights scaled to a mean of 1."""
        return self._fit.total(self._fit.deviance)

    @property
    def null_deviance(self) -> float:
        """The deviance of the intercept and any offset."""
        return self._fit.total(self._details.null_deviance)

    def predict(
        self,
        data: Any = None,
        *,
        which: str = "mean",
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
        neutral: bool = False,
        interval: None = None,
    ) -> pd.Series:
        """Predict the mean or the linear predictor, for new rows or for the training rows.

        Parameters
        ----------
        data, unseen, neutral, interval
            As in `RegressionResults.predict`.
        which : {"mean", "linear"}
            The linear predictor includes any offset.
        offset, exposure : str, array or number, optional
            A column's name or values, in place of the column of `data` that the fit took its own from.

        Examples
        --------
        >>> import fairstats as fs
        >>> loans = fs.datasets.load("mortgages")
        >>> fit = fs.fair_glm("deny ~ pirat + lvrat", loans, sensitive="afam", eps=0.02)
        >>> fit.predict(loans[:2]).round(2).tolist()
        [0.06, 0.11]
        """
        refuse_interval(interval)
        return predict_with_link(
            self._fit,
            self._details,
            data,
            which=which,
            offset=offset,
            exposure=exposure,
            unseen=unseen,
            neutral=neutral,
        )

    def summary(self) -> Summary:
        """The bounds and what they cost, as text, HTML or LaTeX.

        Examples
        --------
        >>> import fairstats as fs
        >>> fs.fair_boost("deny ~ .", fs.datasets.load("mortgages"), sensitive="afam").summary().title
        'Fair boosted trees'
        """
        return results_text.boosted_summary(self._fit, self._details)

    def _plot_own(self, ax: Axes | None) -> Axes:
        return results_text.plot_rounds(self._fit, self._details, ax)

    def _report(
        self, path: PathLike, title: str | None, audit: Audit, draw_residuals: Callable[[Axes], object] | None
    ) -> Path:
        return results_text.write_report(path, title, self._fit, self._details, audit, draw_residuals)
