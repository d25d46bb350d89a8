"""Figures that follow from a fit's coefficients, with their intervals: predictions, and marginal effects."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array, ratio
from fairstats.data.sources import Chunk
from fairstats.errors import InputError, check_flag, check_number
from fairstats.formula.model_data import term_columns
from fairstats.predictors.linear import LinearPredictor
from fairstats.regression.intervals.quantiles import ResidualQuantiles
from fairstats.regression.results.coefficients import DeltaMethod, critical_value, two_sided_p
from fairstats.render.blocks import Notes, Table
from fairstats.render.summary import Printable, Summary


def linear_gradients(predictor: LinearPredictor, chunk: Chunk) -> Array:
    """Of each row's linear predictor, in the intercept and the coefficients."""
    x = term_columns(chunk, predictor.design, predictor.terms)
    if predictor.design.has_intercept:
        return np.asarray(np.c_[np.ones(len(x)), x])
    return np.asarray(np.c_[np.zeros(len(x)), x - predictor.centre])  # the score is measured from the average row's


def linear_with_errors(
    predictor: LinearPredictor,
    delta_method: DeltaMethod,
    quantiles: ResidualQuantiles | None,
    strict: bool,
    chunk: Chunk,
) -> Array:
    """The linear predictor, its standard error, that one's degrees of freedom, and what any `quantiles` read."""
    gradients = linear_gradients(predictor, chunk)
    linear = predictor.predict(chunk, strict)[:, 0]
    gradients[np.isnan(linear)] = np.nan
    attributes = [] if quantiles is None else [quantiles.values(predictor.design, chunk)]
    return np.column_stack([linear, *delta_method.errors(gradients), *attributes])


@dataclass(frozen=True, eq=False)
class ResponseNoise:
    """How a response lies about its prediction under least squares.

    Attributes
    ----------
    variance, df : the residual variance, and its degrees of freedom
    typical_leverage : the coefficients for each training row
    quantiles : if None, the errors are taken to be normal
    attributes : what those need to know of each row
    """

    variance: float
    df: float
    typical_leverage: float
    quantiles: ResidualQuantiles | None
    attributes: Array

    def ends(self, se: Array, df: Array, alpha: float) -> Array:
        """(2, rows), about predictions that have these standard errors."""
        total = np.sqrt(se**2 + self.variance)
        if self.quantiles is None:
            # Welch and Satterthwaite's rule, but never more than the fit has.
            half_width = critical_value(alpha, np.minimum(df * (total / se) ** 4, self.df)) * total
            return np.array([-half_width, half_width])
        check_number("alpha", alpha, 0, 1, strict=True)
        ends = self.quantiles.ends(self.attributes, alpha, np.sqrt(self.variance))
        # Held-out residuals have a typical row's error of estimation in them. A row far from the others has more.
        stretch = np.maximum(ratio(total, np.sqrt(self.variance * (1 + self.typical_leverage)), 1.0), 1.0)
        middle = ends.mean(axis=0)
        return np.asarray(middle + stretch * (ends - middle))


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """Predictions with their intervals. Each is made for the linear predictor, and then taken through the link."""

    _table: pd.DataFrame
    _mean: Callable[[Any], Any]
    _slope: Callable[[Any], Any]
    _noise: ResponseNoise | None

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
            For least squares: the interval for a new response. Otherwise it is for the prediction that a fit to the
            whole population would make.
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
        if not check_flag("obs", obs):
            low, high = np.outer([-1, 1], critical_value(alpha, df) * se)
        elif self._noise is None:
            raise InputError("Only least squares has an interval for a new response.")
        else:
            low, high = self._noise.ends(se, df, alpha)
        return pd.DataFrame({0: self._mean(linear + low), 1: self._mean(linear + high)}, self._table.index)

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
