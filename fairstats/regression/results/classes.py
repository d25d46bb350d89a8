"""The results of a model of several labels: ordinal or multinomial."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any, NoReturn, cast

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.sources import Chunk
from fairstats.errors import InputError, check_choice
from fairstats.families.multinomial import Multinomial
from fairstats.families.ordinal import Ordinal
from fairstats.formula.model_data import factor_values
from fairstats.model.applying.predicting import (
    check_neutral,
    predict_frame,
    predict_series,
    refuse_interval,
    with_offsets,
)
from fairstats.regression.results.regression import GLMResults
from fairstats.render.blocks import Table


class ClassResults(GLMResults):
    """A fitted model of several labels. `fittedvalues` and `resid` have a column for each label.

    A multinomial model's `params`, `bse` and `pvalues` have a column for each label but the first, which the others
    are measured from. In `tidy`, `cov_params` and hypotheses, its coefficients are named "label:term".
    """

    @property
    def _is_ordinal(self) -> bool:
        return self._fit.family.response == "ordered"

    @property
    def _has_one_score(self) -> bool:
        return self._is_ordinal

    @property
    def classes(self) -> list[Any]:
        """The response's labels, in order."""
        return list(self._linear.design.outcome.levels or ())

    @property
    def thresholds(self) -> pd.Series:
        """An ordinal model's. The chance of a label or a lower one is logistic(threshold - linear predictor)."""
        if not self._is_ordinal:
            raise AttributeError("A multinomial model has no thresholds.")
        # The fit has an intercept, and its first threshold at 0. They are reported for a score with no intercept.
        predictor = self._linear
        intercept = predictor.intercept - predictor.centre @ predictor.coefficients
        values = np.r_[0.0, self._fit.family.shape] - intercept
        return pd.Series(values, [f"{low}|{high}" for low, high in pairwise(self.classes)], name="threshold")

    def _shaped(self, values: pd.Series) -> Any:
        if self._is_ordinal:
            return values
        by_class = values.to_numpy().reshape(len(self.classes) - 1, -1)
        return pd.DataFrame(by_class.T, self._linear.params().columns, self.classes[1:])

    def _to_chances(self) -> Callable[[Array], Array]:
        """A function from the scores (rows, outputs) to each label's probability."""
        family = cast(Multinomial | Ordinal, self._fit.family)
        if self._is_ordinal:
            return lambda linear: family.chances(linear[:, 0])
        return family.chances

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
    ) -> Any:
        """Predict each label's probability, for new rows or for the training rows.

        Parameters
        ----------
        data, offset, exposure, unseen, neutral, interval
            As in `GLMResults.predict`.
        which : {"mean", "class", "linear"}
            A frame of the probabilities, the likeliest label, or the linear predictor. A multinomial model has one of
            those for each label, and they add up to 0.

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_glm("sector ~ education + experience", wages, sensitive="gender", family="multinomial")
        >>> fit.predict(wages[:2]).columns.tolist()
        ['construction', 'manufacturing', 'other']
        """
        refuse_interval(interval)
        check_choice("which", which, ("mean", "class", "linear"))
        predictor, extras = with_offsets(self._linear, data, offset, exposure)
        check_neutral(neutral, which)
        details = self._details
        options: dict[str, Any] = {"unseen": unseen, "neutral": neutral, "extras": extras}
        if which == "linear" and self._is_ordinal:
            first_threshold = self.thresholds.iloc[0]  # adding it takes out the fit's intercept
            return predict_series(predictor, details, data, lambda linear: linear + first_threshold, **options)
        if which == "linear":
            return predict_frame(predictor, details, data, lambda linear: linear, self.classes, **options)
        chances = predict_frame(predictor, details, data, self._to_chances(), self.classes, **options)
        return chances if which == "mean" else self._likeliest(chances)

    def _likeliest(self, chances: Any) -> Any:
        """Each row's most probable label, which is missing where its probabilities are."""
        labels = chances.fillna(0).idxmax(axis=1).astype(pd.CategoricalDtype(self.classes, ordered=self._is_ordinal))
        return labels.where(chances[self.classes[0]].notnull()).rename("prediction")

    @property
    def fittedvalues(self) -> Any:
        """Each label's probability, for the rows that were used."""
        return self.predict()

    @property
    def resid(self) -> Any:
        """1 for a row's own label and 0 for the others, less `fittedvalues`."""
        predictor = self._linear
        design = predictor.design
        to_chances = self._to_chances()

        def compute(chunk: Chunk) -> Array:
            chances = to_chances(predictor.predict(chunk))
            codes = factor_values(chunk, design, design.response.factors[0], True)
            indicators = codes[:, None] == np.arange(chances.shape[1])
            return np.asarray(indicators - chances)

        return self._on_training("resid", compute, self.classes)

    def contributions(self, data: Any = None, *, unseen: str = "raise", neutral: bool = False) -> pd.DataFrame:
        """For an ordinal model, as in `GLMResults.contributions`.

        Parameters
        ----------
        data, unseen
            As in `predict`.
        neutral : bool
            It is refused, since no one score gives a row's averaged chances.

        Examples
        --------
        >>> import fairstats as fs
        >>> loans = fs.datasets.load("mortgages")
        >>> fs.fair_glm("chist ~ pirat", loans, sensitive="afam", family="ordinal").contributions().shape
        (2380, 2)
        """
        if not self._is_ordinal:
            self._require_sum_of_terms("contributions")
        if neutral:
            raise InputError("No one score gives the neutral chances of several labels, so they have no contributions.")
        parts = super().contributions(data, unseen=unseen)
        return parts.assign(Intercept=parts["Intercept"] + self.thresholds.iloc[0])

    def get_prediction(self, *arguments: Any, **options: Any) -> NoReturn:
        """Not offered for several labels."""
        raise InputError("Predictions of several labels have no intervals. For one label's, fit it against the rest.")

    def _estimate_tables(self, alpha: float) -> list[Table]:
        [coefficients] = super()._estimate_tables(alpha)
        if self._is_ordinal:
            return [coefficients, Table("Thresholds", self.thresholds.to_frame())]
        caption = f"{coefficients.caption}, on each class's log odds against {self.classes[0]!r}"
        return [replace(coefficients, caption=caption)]

    def _correlation_table(self) -> Table:
        table = super()._correlation_table()
        if self._is_ordinal:
            return table
        return replace(table, caption=f"{table.caption} (the strongest among the classes)")
