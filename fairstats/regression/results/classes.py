"""The results of a model of several labels: ordinal or multinomial."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, cast

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.sources import Chunk
from fairstats.errors import InputError, check_choice
from fairstats.families.multinomial import Multinomial
from fairstats.families.ordinal import Ordinal
from fairstats.formula.model_data import factor_values
from fairstats.regression.results.regression import GLMResults
from fairstats.regression.results.text import thresholds


class ClassResults(GLMResults):
    """A fitted model of several labels. `fittedvalues` and `resid` have a column for each label.

    A multinomial model's `params`, `bse` and `pvalues` have a column for each label but the first, which the others
    are measured from. In `tidy`, `cov_params` and hypotheses, its coefficients are named "label:term".
    """

    @property
    def classes(self) -> list[Any]:
        """The response's labels, in order."""
        return list(self._linear.design.outcome.levels or ())

    @property
    def _ordered(self) -> bool:
        return self._fit.family.outputs == 1

    @property
    def thresholds(self) -> pd.Series:
        """An ordinal model's. The chance of a label or a lower one is logistic(threshold - linear predictor)."""
        if not self._ordered:
            raise AttributeError("A multinomial model has no thresholds.")
        return thresholds(self._fit)

    def _shaped(self, values: pd.Series) -> Any:
        if self._ordered:
            return values
        by_class = values.to_numpy().reshape(len(self.classes) - 1, -1)
        return pd.DataFrame(by_class.T, self._linear.params().columns, self.classes[1:])

    def _chances(self, linear: Array) -> Array:
        return cast(Multinomial | Ordinal, self._fit.family).chances(linear[:, 0] if self._ordered else linear)

    def predict(
        self,
        data: Any = None,
        *,
        which: str = "mean",
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
        neutral: bool = False,
    ) -> Any:
        """Predict each label's probability, for new rows or for the training rows.

        Parameters
        ----------
        data, offset, exposure, unseen, neutral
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
        check_choice("which", which, ("mean", "class", "linear"))
        predictor, extras = self._with_offsets(data, offset, exposure)
        if which == "linear":
            if neutral is True:
                raise InputError('A neutral prediction is an average of means, so it cannot go with which="linear".')
            shift, columns = (self.thresholds.iloc[0], None) if self._ordered else (0.0, self.classes)
            return self._predict(data, predictor, unseen, lambda linear: linear + shift, neutral, extras, columns)
        chances = self._predict(data, predictor, unseen, self._chances, neutral, extras, self.classes)
        if which == "mean":
            return chances
        likeliest = chances.fillna(0).idxmax(axis=1).astype(pd.CategoricalDtype(self.classes, self._ordered))
        return likeliest.where(chances[self.classes[0]].notnull()).rename("prediction")

    @property
    def fittedvalues(self) -> Any:
        """Each label's probability, for the rows that were used."""
        return self.predict()

    @property
    def resid(self) -> Any:
        """1 for a row's own label and 0 for the others, less `fittedvalues`."""
        predictor, design, chances = self._linear, self._linear.design, self._chances

        def compute(chunk: Chunk) -> Array:
            found = chances(predictor.predict(chunk))
            return np.asarray(
                (factor_values(chunk, design, design.response.factors[0], True)[:, None] == np.arange(found.shape[1]))
                - found
            )

        return self._on_training("resid", compute, self.classes)

    def _fitted_and_residual(self, strict: bool = True, kind: str = "response") -> Callable[[Chunk], Array]:
        if not self._ordered:
            raise InputError("A multinomial model has a residual for each class, and no single one. See resid.")
        return super()._fitted_and_residual(strict, kind)

    def contributions(self, data: Any = None, *, unseen: str = "raise") -> pd.DataFrame:
        """For an ordinal model, as in `GLMResults.contributions`.

        Parameters
        ----------
        data, unseen
            As in `predict`.

        Examples
        --------
        >>> import fairstats as fs
        >>> loans = fs.datasets.load("mortgages")
        >>> fs.fair_glm("chist ~ pirat", loans, sensitive="afam", family="ordinal").contributions().shape
        (2380, 2)
        """
        if not self._ordered:
            self._by_term("contributions")
        found = super().contributions(data, unseen=unseen)
        return found.assign(Intercept=found["Intercept"] + self.thresholds.iloc[0])

    def get_prediction(self, *arguments: Any, **options: Any) -> NoReturn:
        """Not offered for several labels."""
        raise InputError("Predictions of several labels have no intervals. For one label's, fit it against the rest.")
