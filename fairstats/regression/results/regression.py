"""The results of `fair_ols` and `fair_glm`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
import pandas as pd

from fairstats.audit.results import Audit
from fairstats.bounds.base import BoundStatus
from fairstats.bounds.cod import Criterion
from fairstats.core.parts import Data
from fairstats.data.labels import labelled_index
from fairstats.errors import InputError, check_choice, check_flag
from fairstats.families.links import Link
from fairstats.files import PathLike
from fairstats.formula.model_data import require_training
from fairstats.model.predictions import LinkedResults
from fairstats.model.results import is_strict, on_rows
from fairstats.predictors.linear import LinearPredictor
from fairstats.regression.details import AnyRegressionDetails
from fairstats.regression.fit import RegressionFit, SavedRegressionDetails
from fairstats.regression.results.coefficients import Coefficients
from fairstats.regression.results.postestimation import MarginalEffects, Prediction, linear_with_errors, margins_of
from fairstats.regression.results.text import criteria, plot_frontier, report, summary
from fairstats.regression.saving import regression_to_data
from fairstats.render.summary import Summary
from fairstats.solvers.certificate import Certificate

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class RegressionResults(Coefficients):
    """A fitted fair regression. It is immutable: each attribute gives a fresh object."""

    _own_plot = "frontier"
    _saved_details = SavedRegressionDetails

    def _to_data(self) -> Data:
        return regression_to_data(self._fit, cast(SavedRegressionDetails, self._details))

    @property
    def eps(self) -> Any:
        """The `eps` that was asked for: a number, or a dict by attribute. None if only `bounds` were."""
        return self._by_attribute(lambda record: record.limit)

    @property
    def bound(self) -> Any:
        """The same on the training rows, where it is tighter under ``confidence=``."""
        return self._by_attribute(lambda record: record.training_limit)

    def _by_attribute(self, pick: Callable[[BoundStatus], float]) -> Any:
        found = {each.attribute: pick(each) for each in self._fit.bounds if isinstance(each.measure, Criterion)}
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
    def rsquared_adj(self) -> float:
        """`rsquared`, adjusted for the number of coefficients as in OLS."""
        return 1 - (1 - self.rsquared) * (self.nobs - 1) / self.df_resid if self.df_resid > 0 else np.nan

    @property
    def llf(self) -> float:
        """The log-likelihood, with any weights scaled to a mean of 1. For least squares it is the normal one, and for
        Cox's model the partial one. NaN for Tweedie's family."""
        return self._details.llf

    @property
    def aic(self) -> float:
        """-2 `llf` + 2k, for k parameters. They are counted as if there were no bound, so it compares models under
        one bound, and between bounds it differs only by the likelihood given up. NaN under a ridge."""
        return criteria(self._fit, self._details)[0]

    @property
    def bic(self) -> float:
        """-2 `llf` + k log n, likewise. For Cox's model n is the number of events."""
        return criteria(self._fit, self._details)[1]

    @property
    def scale(self) -> float:
        """Pearson's estimate of the dispersion: for least squares, the residual variance. 1 if the family has none."""
        return self._details.dispersion

    @property
    def mse(self) -> float:
        """The mean squared error on the training rows, with divisor n. For a GLM, the mean deviance."""
        return self._fit.deviance

    @property
    def params_decorrelated(self) -> Any:
        """The paper's alpha, on the sensitive columns, and beta, on the predictors less their fit to those."""
        self._linear.params()  # refuses a fit that has none
        design = self._linear.design
        table = pd.DataFrame(self._fit.decorrelated.reshape(len(design.names), -1), design.names, copy=True)
        table.loc[table.index.isin(self.aliased)] = np.nan
        if table.shape[1] == 1:
            return table.loc[~design.stand_ins, 0].rename(None)
        return table.sub(table[0], axis=0).set_axis(design.outcome.levels, axis=1).iloc[:, 1:]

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

    def get_prediction(
        self, data: Any = None, *, which: str = "mean", offset: Any = None, exposure: Any = None, unseen: str = "raise"
    ) -> Prediction:
        """Predictions with their standard errors and intervals.

        Parameters
        ----------
        data, which, offset, exposure, unseen
            As in `GLMResults.predict`. The result is held in memory.

        Examples
        --------
        >>> import fairstats as fs
        >>> fit = fs.fair_ols("wage ~ education", fs.datasets.load("wages"), sensitive="gender", eps=0.05)
        >>> fit.get_prediction({"education": [12], "gender": "female"}).summary_frame().shape
        (1, 6)
        """
        check_choice("which", which, ("mean", "linear"))
        family, uncertainty = self._fit.family, self._uncertainty
        if self._linear.design.absorbed:
            raise InputError(
                "Absorbed effects have no standard errors, so predictions have none. Add the factors as terms with C()."
            )
        predictor, extras = self._with_offsets(data, offset, exposure)
        compute, columns = (
            partial(linear_with_errors, cast(LinearPredictor, predictor), uncertainty, is_strict(unseen)),
            ["linear", "se", "df"],
        )
        table = (
            self._on_training("get_prediction", compute, columns)
            if data is None
            else on_rows(data, predictor.reads, compute, columns, extras)
        )
        link, table = (
            family.link if which == "mean" else Link(),
            table if isinstance(table, pd.DataFrame) else table.compute(),
        )
        noise = self.mse * self.nobs / self.df_resid if family.least_squares and self.df_resid > 0 else None
        return Prediction(table, link.inverse, link.slope, noise, self.df_resid)

    def get_margeff(self, at: str = "overall", *, dummy: bool = False, data: Any = None) -> MarginalEffects:
        """How much the predicted mean changes for one more unit of each column of the design.

        Parameters
        ----------
        at : {"overall", "mean"}
            Average each row's own effect, or take the effect at the columns' means.
        dummy : bool
            For a factor's level, give the change from the reference level in place of a slope.
        data : optional
            As in `audit`. A loaded fit needs it.

        Examples
        --------
        >>> import fairstats as fs
        >>> fit = fs.fair_glm("deny ~ pirat + lvrat", fs.datasets.load("mortgages"), sensitive="afam", eps=1)
        >>> fit.get_margeff(dummy=True).margeff.round(2).to_dict()
        {'pirat': 0.55, 'lvrat': 0.3}
        """
        check_choice("at", at, ("overall", "mean"))
        if not self._linear.design.has_intercept:
            raise InputError(
                f"A {self._fit.family.title}'s marginal effects depend on its thresholds or baseline, which have no "
                f"standard errors. Use its ratios, or compare predictions."
            )
        uncertainty, rows = (
            self._uncertainty,
            require_training(self._details.data, "get_margeff") if data is None else None,
        )
        source, roles = (rows.usable, rows.roles) if rows else ((audited := self._audited(data)).source, audited.roles)
        return margins_of(
            self._linear, self._fit.family, uncertainty, source, roles.weighing, at, check_flag("dummy", dummy)
        )

    @property
    def model(self) -> SimpleNamespace:
        """The formula and names, where statsmodels' `summary_col` looks for them."""
        design, names = self._linear.design, list(self._flat.index)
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
        return summary(self._fit, self._details, self._coefficients(alpha))

    def _plot_own(self, ax: Axes | None) -> Axes:
        return plot_frontier(self._fit, self._details, ax)

    def _report(
        self, path: PathLike, title: str | None, audit: Audit, residuals: Callable[[Axes], object] | None
    ) -> Path:
        return report(path, title, self._fit, self._details, self._coefficients(), audit, residuals)


class GLMResults(LinkedResults[RegressionFit, AnyRegressionDetails], RegressionResults):
    """A fitted fair GLM. `fittedvalues` are means, and `resid` are response residuals."""

    # statsmodels' summary_col calls every `rsquared` an R-squared, and adds these rows below it.
    default_model_infos: ClassVar = {"R2 is a share of": lambda result: "deviance"}

    @property
    def resid_pearson(self) -> pd.Series:
        """`resid` over the standard deviation that the family gives it, at a dispersion of 1."""
        return self._on_training("resid", self._fitted_and_residual(kind="pearson"), ["fitted", "resid"])["resid"]

    @property
    def resid_deviance(self) -> pd.Series:
        """The square root of each row's deviance, with the sign of `resid`."""
        return self._on_training("resid", self._fitted_and_residual(kind="deviance"), ["fitted", "resid"])["resid"]

    def _ratios(self, kind: str, alpha: float) -> pd.DataFrame:
        if (family := self._fit.family).ratio != kind:
            instead = f"{family.ratio}_ratios" if family.ratio else "get_margeff"
            raise InputError(
                f"The coefficients of a {family.title} are not logarithms of {kind} ratios. Use {instead}()."
            )
        table = self.tidy(alpha).set_index("term")[self._order % (len(self._linear.centre) + 1) > 0]
        with np.errstate(over="ignore"):
            ratios = table[["estimate", "conf_low", "conf_high"]].transform(np.exp)
        return ratios.rename(columns={"estimate": f"{kind}_ratio"}).assign(p_value=table["p_value"])

    def odds_ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """By what factor one more unit of each column multiplies the odds: of the event, of a higher level, or of a
        class against the first.

        Parameters
        ----------
        alpha : float
            As in `conf_int`.

        Examples
        --------
        >>> import fairstats as fs
        >>> fit = fs.fair_glm("deny ~ pirat", fs.datasets.load("mortgages"), sensitive="afam")
        >>> fit.odds_ratios().columns.tolist()
        ['odds_ratio', 'conf_low', 'conf_high', 'p_value']
        """
        return self._ratios("odds", alpha)

    def rate_ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """With the log link, by what factor one more unit of each column multiplies the mean.

        Parameters
        ----------
        alpha : float
            As in `conf_int`.

        Examples
        --------
        >>> import fairstats as fs
        >>> fit = fs.fair_glm("wage ~ education", fs.datasets.load("wages"), sensitive="gender", family="gamma")
        >>> fit.rate_ratios().columns.tolist()
        ['rate_ratio', 'conf_low', 'conf_high', 'p_value']
        """
        return self._ratios("rate", alpha)

    def hazard_ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """For Cox's model and the complementary log-log, by what factor one more unit of each column multiplies the
        hazard.

        Parameters
        ----------
        alpha : float
            As in `conf_int`.

        Examples
        --------
        >>> import fairstats as fs
        >>> fit = fs.fair_glm("deny ~ pirat", fs.datasets.load("mortgages"), sensitive="afam", family="cloglog")
        >>> fit.hazard_ratios().columns.tolist()
        ['hazard_ratio', 'conf_low', 'conf_high', 'p_value']
        """
        return self._ratios("hazard", alpha)
