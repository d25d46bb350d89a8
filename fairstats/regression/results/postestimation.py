"""Figures that follow from a fit's coefficients, with their intervals: predictions, and marginal effects."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.sources import Chunk
from fairstats.errors import InputError, check_flag
from fairstats.formula.model_data import term_columns
from fairstats.predictors.linear import LinearPredictor
from fairstats.regression.results.coefficients import DeltaMethod, critical_value, two_sided_p
from fairstats.render.blocks import Notes, Table
from fairstats.render.summary import Printable, Summary


def linear_with_errors(predictor: LinearPredictor, delta_method: DeltaMethod, strict: bool, chunk: Chunk) -> Array:
    """(rows, 3): the linear predictor, its standard error and that one's degrees of freedom."""
    x = term_columns(chunk, predictor.design, predictor.terms)
    if predictor.design.has_intercept:
        gradients = np.c_[np.ones(len(x)), x]
    else:  # the score is measured from the average row's
        gradients = np.c_[np.zeros(len(x)), x - predictor.centre]
    linear = predictor.predict(chunk, strict)[:, 0]
    gradients[np.isnan(linear)] = np.nan
    return np.column_stack([linear, *delta_method.errors(gradients)])


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """Predictions with their intervals. An interval is made for the linear predictor, and then taken through the link.

    `_noise` is the variance of a response about its prediction, which has `_df` degrees of freedom.
    """

    _table: pd.DataFrame
    _mean: Callable[[Any], Any]
    _slope: Callable[[Any], Any]
    _noise: float | None
    _df: float

    @property
    def predicted_mean(self) -> pd.Series:
        """The predictions."""
        return pd.Series(self._mean(self._table["linear"].to_numpy()), self._table.index, name="mean", copy=True)

    @property
    def se_mean(self) -> pd.Series:
        """Their standard errors."""
        return (self._table["se"] * self._slope(self._table["linear"].to_numpy())).rename("mean_se")

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """The lower and upper ends, in columns 0 and 1.

        Parameters
        ----------
        obs : bool
            For least squares: the interval for a new response, if errors are normal and of one size. Otherwise it is
            for the prediction that a fit to the whole population would make.
        alpha : float
            The chance of missing: 0.05 gives 95% intervals.

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_ols("wage ~ education", wages, sensitive="gender", eps=0.05)
        >>> fit.get_prediction(wages[:1]).conf_int(obs=True).shape
        (1, 2)
        """
        linear, se, df = self._table.to_numpy().T
        if check_flag("obs", obs):
            if self._noise is None:
                raise InputError("Only least squares has an interval for a new response.")
            # Welch and Satterthwaite's rule, but never more than the fit has.
            total = np.sqrt(se**2 + self._noise)
            df = np.minimum(df * (total / se) ** 4, self._df)
            se = total
        half_width = critical_value(alpha, df) * se
        ends = {0: self._mean(linear - half_width), 1: self._mean(linear + half_width)}
        return pd.DataFrame(ends, self._table.index)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The columns mean, mean_se, mean_ci_lower and mean_ci_upper; for least squares, obs_ci_lower and obs_ci_upper
        too.

        Parameters
        ----------
        alpha : float
            As in `conf_int`.

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_ols("wage ~ education", wages, sensitive="gender", eps=0.05)
        >>> fit.get_prediction(wages[:3]).summary_frame().shape
        (3, 6)
        """
        table = self.predicted_mean.to_frame().assign(mean_se=self.se_mean.to_numpy())
        table[["mean_ci_lower", "mean_ci_upper"]] = self.conf_int(alpha=alpha).to_numpy()
        if self._noise is not None:
            table[["obs_ci_lower", "obs_ci_upper"]] = self.conf_int(obs=True, alpha=alpha).to_numpy()
        return table

    def __repr__(self) -> str:
        return repr(self.summary_frame())


@dataclass(frozen=True, eq=False, repr=False)
class MarginalEffects(Printable):
    """How much the predicted mean changes with each variable, with the others held as they are."""

    _table: pd.DataFrame
    _notes: list[str]

    @property
    def margeff(self) -> pd.Series:
        """The effects. For several classes they are by (class, term)."""
        return self._table["effect"].copy()

    @property
    def margeff_se(self) -> pd.Series:
        """Their standard errors, by the delta method, with the rows taken as fixed."""
        return self._table["se"].copy()

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The effects with their standard errors, tests and intervals.

        Parameters
        ----------
        alpha : float
            The chance that an interval misses.

        Examples
        --------
        >>> import fairstats as fs
        >>> fit = fs.fair_glm("deny ~ pirat", fs.datasets.load("mortgages"), sensitive="afam", eps=0.1)
        >>> list(fit.get_margeff().summary_frame().index)
        ['pirat']
        """
        effect = self._table["effect"]
        se = self._table["se"]
        df = self._table["df"]
        half_width = critical_value(alpha, df) * se
        return pd.DataFrame(
            {
                "dy/dx": effect,
                "Std. Err.": se,
                "z": effect / se,
                "Pr(>|z|)": two_sided_p(effect / se, df),
                "Conf. Int. Low": effect - half_width,
                "Conf. Int. Hi.": effect + half_width,
            }
        )

    def summary(self, alpha: float = 0.05) -> Summary:
        """The same as text, HTML or LaTeX.

        Parameters
        ----------
        alpha : float
            As in `summary_frame`.

        Examples
        --------
        >>> import fairstats as fs
        >>> fit = fs.fair_glm("deny ~ pirat", fs.datasets.load("mortgages"), sensitive="afam", eps=0.1)
        >>> fit.get_margeff().summary().title
        'Marginal effects'
        """
        table = Table("Change in the predicted mean", self.summary_frame(alpha), {"z": 2, "Pr(>|z|)": 3})
        return Summary("Marginal effects", [table, Notes(self._notes)])
