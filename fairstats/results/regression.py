"""The results of `fair_ols` and `fair_glm`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
import pandas as pd
import scipy

from fairstats.audit.result import Audit
from fairstats.audit.tabulating import labelled_index
from fairstats.constraints.base import Achieved, Constraint
from fairstats.core.solve import Certificate
from fairstats.errors import InputError, check_number, listing, warn
from fairstats.estimators.fits import RegressionFit
from fairstats.files import PathLike
from fairstats.formula.parsing import linear_constraints
from fairstats.predictors.linear import LinearPredictor
from fairstats.render.blocks import denoised
from fairstats.render.summary import Summary
from fairstats.results import base, regression_text
from fairstats.results.predictions import LinkedResults, PredictionResults

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class RegressionResults(PredictionResults[RegressionFit, base.AnyRegressionDetails]):
    """A fitted fair regression. It is immutable: each attribute gives a fresh object."""

    _own_plot = "frontier"

    @property
    def _linear(self) -> LinearPredictor:
        return cast(LinearPredictor, self._fit.predictor)

    @property
    def eps(self) -> Any:
        """The `eps` that was asked for: a number, or a dict by attribute. None if only `bounds` were."""
        return self._by_attribute(lambda record: record.limit)

    @property
    def bound(self) -> Any:
        """The same on the training rows, where it is tighter under ``confidence=``."""
        return self._by_attribute(lambda record: record.training_limit)

    def _by_attribute(self, pick: Callable[[Achieved], float]) -> Any:
        found = {each.attribute: pick(each) for each in self._fit.bounds if isinstance(each.measure, Constraint)}
        return found.get(None, found or None)

    @property
    def binding(self) -> bool:
        """Whether any bound changed the fit."""
        return self._fit.certificate.case != "slack"

    @property
    def certificate(self) -> Certificate:
        """The solver, its multiplier and its duality gap."""
        return self._fit.certificate

    @property
    def cod(self) -> float:
        """The criterion on the training rows, for all attributes together: the R² of the linear predictor on the
        sensitive columns, less what any legitimate factors explain, or under equalized odds their partial R² given
        the response. It is what a single `eps` bounds."""
        return self._fit.cod

    @property
    def marginal_cod(self) -> float:
        """The R² of the linear predictor on the sensitive columns, whatever the criterion."""
        return self._fit.marginal_cod

    @property
    def cod_with_offset(self) -> float:
        """Like `cod`, but of the linear predictor with its offset, which the bound leaves out. NaN for a model with
        an offset that was saved in format 1."""
        if self._fit.roles.offset is None:
            return self.cod
        return np.nan if self._fit.cod_with_offset is None else self._fit.cod_with_offset

    @property
    def correlations(self) -> pd.Series:
        """Each sensitive column's correlation with the linear predictor."""
        return pd.Series(self._fit.correlations, self._linear.design.sensitive.names, name="correlation", copy=True)

    @property
    def rsquared(self) -> float:
        """The share of the response's variance, or a GLM's null deviance, that the fit removes."""
        return 1 - self._fit.deviance / self._details.null_deviance

    @property
    def df_resid(self) -> int:
        """Rows less coefficients."""
        return self.nobs - self._fit.rank

    @property
    def rsquared_adj(self) -> float:
        """`rsquared`, adjusted for the number of coefficients as in OLS."""
        return 1 - (1 - self.rsquared) * (self.nobs - 1) / self.df_resid if self.df_resid > 0 else np.nan

    @property
    def mse(self) -> float:
        """The mean squared error on the training rows, with divisor n. For a GLM, the mean deviance."""
        return self._fit.deviance

    @property
    def aliased(self) -> list[str]:
        """Columns that others determine. Their coefficients are NaN."""
        return list(self._linear.aliased)

    @property
    def params(self) -> pd.Series:
        """Coefficients on the original columns: the intercept, the predictors, then the sensitive columns."""
        return self._fit.predictor.params().iloc[0].rename(None)

    @property
    def params_decorrelated(self) -> pd.Series:
        """The paper's alpha, on the sensitive columns, and beta, on the predictors less their fit to those."""
        self._linear.params()  # refuses a fit that has none
        values = pd.Series(self._fit.decorrelated, self._linear.design.names)
        return values.mask(values.index.isin(self.aliased))[~self._linear.design.stand_ins]

    @property
    def effects(self) -> pd.Series:
        """By (factor, level), what each level of an absorbed factor adds to a prediction.

        `params` then has no intercept: the first factor's effects include it, and any other's have a mean of 0.
        """
        if not (found := self._linear.effects()):
            raise InputError('This fit absorbs no factor. Write those after a bar, as in "y ~ x | firm".')
        keys = [(factor.name, level) for factor, _ in found for level in factor.levels or ()]
        values = np.concatenate([effects[:, 0] for _, effects in found])
        return pd.Series(values, labelled_index(keys).rename(["factor", "level"]), name="effect")

    def cov_params(self) -> pd.DataFrame:
        """The sandwich covariance of `params`, computed when first asked for. NaN where it does not apply.

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_ols("wage ~ education + union", wages, sensitive="gender", eps=0.05)
        >>> fit.cov_params().shape
        (4, 4)
        """
        names, order, inference = self.params.index, self._linear.order, self._details.inference
        if inference.covariance is None:
            warn(str(inference.reason))
            return pd.DataFrame(np.nan, names, names)
        aliased = names.isin(self.aliased)
        return pd.DataFrame(inference.covariance[np.ix_(order, order)], names, names).mask(aliased | aliased[:, None])

    @property
    def bse(self) -> pd.Series:
        """Standard errors: robust, or clustered if the fit had ``cluster=``."""
        covariance = self.cov_params()
        return pd.Series(np.sqrt(np.maximum(np.diag(covariance), 0)), covariance.index)

    @property
    def tvalues(self) -> pd.Series:
        """Coefficients over their standard errors."""
        return self.params / self.bse

    @property
    def df_params(self) -> pd.Series:
        """The degrees of freedom of each coefficient's t distribution. They are infinite, for the normal
        distribution, unless its standard error is classical or rests on few rows or few clusters."""
        df = self._details.inference.df
        return pd.Series(np.inf if df is None else df[self._linear.order], self.params.index).mask(self.params.isna())

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided, from the distribution that `df_params` gives."""
        below, df = -self.tvalues.abs(), self.df_params
        return 2 * scipy.special.ndtr(below).where(np.isinf(df), scipy.special.stdtr(df, below))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for the coefficients, in columns 0 and 1 as in statsmodels.

        Parameters
        ----------
        alpha : float
            The chance of missing the truth: 0.05 gives 95% intervals.

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_ols("wage ~ education + union", wages, sensitive="gender", eps=0.05)
        >>> fit.conf_int().loc["education"].round(2).tolist()
        [0.64, 0.97]
        """
        share, df = 1 - check_number("alpha", alpha, 0, 1, strict=True) / 2, self.df_params
        half = np.where(np.isinf(df), scipy.special.ndtri(share), scipy.special.stdtrit(df, share)) * self.bse
        return pd.DataFrame({0: self.params - half, 1: self.params + half})

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each coefficient, with the columns of R's broom: term, estimate, std_error, statistic, p_value,
        conf_low and conf_high.

        Parameters
        ----------
        alpha : float
            As in `conf_int`.

        Examples
        --------
        >>> import fairstats as fs
        >>> fit = fs.fair_ols("wage ~ education", fs.datasets.load("wages"), sensitive="gender", eps=0.05)
        >>> fit.tidy()["term"].tolist()
        ['Intercept', 'education', 'gender[T.male]']
        """
        columns = {"estimate": self.params, "std_error": self.bse, "statistic": self.tvalues, "p_value": self.pvalues}
        table = pd.DataFrame(columns).join(self.conf_int(alpha).set_axis(["conf_low", "conf_high"], axis=1))
        return table.rename_axis("term").reset_index()

    def t_test(self, hypotheses: Any) -> Any:
        """Test linear hypotheses about the coefficients, each by itself.

        Parameters
        ----------
        hypotheses : str, array or tuple
            Text such as ``"x1 = x2, x3 = 0"``; a matrix R, for Rb = 0; or a pair (R, r), for Rb = r.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_ols("wage ~ education + union", wages, sensitive="gender", eps=0.05)
        >>> bool(fit.t_test("education = 0.5").pvalue < 0.01)
        True
        """
        from statsmodels.stats.contrast import ContrastResults

        params = self.params
        matrix, constants = linear_constraints(hypotheses, list(params.index))
        used = matrix.any(axis=0)
        if aliased := list(params.index[used & params.isna()]):
            raise InputError(f"The hypothesis involves {listing(aliased)}, which is aliased and has no estimate.")
        covariance, df = self.cov_params().to_numpy(), self.df_params.to_numpy()
        involved = [(row[row != 0], row != 0) for row in matrix]  # so that one NaN does not spread to every test
        effect = np.array([row @ params[used].to_numpy() for row, used in involved])
        sd = np.sqrt([row @ covariance[np.ix_(used, used)] @ row for row, used in involved])
        z, fewest = (effect - constants) / sd, np.array([df[used].min(initial=np.inf) for _, used in involved])
        if np.isinf(fewest).all():
            return ContrastResults(effect=effect, statistic=z, sd=sd, df_denom=self.df_resid, distribution="norm")
        return ContrastResults(effect=effect, t=z, sd=sd, df_denom=fewest)

    @property
    def model(self) -> SimpleNamespace:
        """The formula and names, where statsmodels' `summary_col` looks for them."""
        design, names = self._linear.design, list(self.params.index)
        return SimpleNamespace(formula=design.formula, endog_names=design.outcome.name, exog_names=names)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The coefficients, the bound and the certificate, as text, HTML or LaTeX.

        Parameters
        ----------
        alpha : float
            For the coefficients' intervals, as in `conf_int`.

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_ols("wage ~ education + union", wages, sensitive="gender", eps=0.05)
        >>> list(fit.summary(alpha=0.1).tables[0].columns)
        ['coef', 'std err', 'z', 'P>|z|', '[0.05', '0.95]']
        """
        return regression_text.summary(self._fit, self._details, self._coefficients(alpha))

    def _plot_own(self, ax: Axes | None) -> Axes:
        return regression_text.plot_frontier(self._fit, self._details, ax)

    def _report(
        self, path: PathLike, title: str | None, audit: Audit, residuals: Callable[[Axes], object] | None
    ) -> Path:
        return regression_text.report(path, title, self._fit, self._details, self._coefficients(), audit, residuals)

    def _coefficients(self, alpha: float = 0.05) -> pd.DataFrame | None:
        if not self._fit.predictor.has_params:
            return None
        if self._details.inference.covariance is None:
            return self.params.to_frame("coef")
        table = pd.DataFrame({"coef": self.params, "std err": self.bse, "z": self.tvalues, "P>|z|": self.pvalues})
        table["coef"] = denoised(table["coef"], table["std err"].fillna(0))
        table = table.join(self.conf_int(alpha).set_axis([f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"], axis=1))
        return table if self._details.inference.df is None else table.assign(df=self.df_params)


class GLMResults(LinkedResults[RegressionFit, base.AnyRegressionDetails], RegressionResults):
    """A fitted fair GLM. `fittedvalues` are means, and `resid` are response residuals."""

    # statsmodels' summary_col calls every `rsquared` an R-squared, and adds these rows below it.
    default_model_infos: ClassVar = {"R2 is a share of": lambda result: "deviance"}

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        return self._details.llf


def results_for(fit: RegressionFit, details: base.AnyRegressionDetails) -> RegressionResults:
    return (RegressionResults if fit.family.least_squares else GLMResults)(fit, details)
