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
from fairstats.core.arrays import Array
from fairstats.core.parts import Data
from fairstats.data.frames import caller_namespace
from fairstats.data.labels import labelled_index
from fairstats.data.roles import Roles
from fairstats.data.sources import Source
from fairstats.errors import InputError, check_choice, check_flag, listing, warn
from fairstats.families.links import Link
from fairstats.files import PathLike
from fairstats.formula.model_data import require_training
from fairstats.formula.syntax.updating import updated_formula
from fairstats.groups.sizes import TESTED_ROWS
from fairstats.model import bounds_text
from fairstats.model.applying.augmenting import augmented_rows, augmented_training_rows
from fairstats.model.applying.effects import EffectErrors
from fairstats.model.applying.predicting import predict_with_link, refuse_interval, with_offsets
from fairstats.model.predictions import PredictionResults
from fairstats.model.results import is_strict, on_rows
from fairstats.predictors.linear import LinearPredictor
from fairstats.regression.details import AnyRegressionDetails, RegressionDetails
from fairstats.regression.fit import RegressionFit, SavedRegressionDetails
from fairstats.regression.intervals.quantiles import ResidualQuantiles
from fairstats.regression.results import text
from fairstats.regression.results.coefficients import CoefficientTable, flat_params
from fairstats.regression.results.effects.marginal_effects import marginal_effects
from fairstats.regression.results.goodness_of_fit import ExplainedDeviance, ExplainedVariance, GoodnessOfFit
from fairstats.regression.results.influence import RowInfluence, row_influence
from fairstats.regression.results.postestimation import (
    MarginalEffects,
    Prediction,
    ResponseNoise,
    linear_gradients,
    linear_with_errors,
)
from fairstats.regression.results.report import plot_frontier, why_no_coefficients, write_report
from fairstats.regression.saving import regression_to_data
from fairstats.render.blocks import Block, Notes, Table
from fairstats.render.summary import Summary
from fairstats.solvers.certificate import Certificate

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class RegressionResults(PredictionResults[RegressionFit, AnyRegressionDetails]):
    """A fitted fair regression. It is immutable: each attribute gives a fresh object."""

    _own_plot = "frontier"
    _saved_details = SavedRegressionDetails

    def _to_data(self) -> Data:
        return regression_to_data(self._fit, cast(SavedRegressionDetails, self._details))

    @property
    def _linear(self) -> LinearPredictor:
        return cast(LinearPredictor, self._fit.predictor)

    # The bounds

    @property
    def eps(self) -> Any:
        """The `eps` that was asked for: a number, or a dict by attribute. None if only `bounds` were."""
        return self._by_attribute(lambda status: status.limit)

    @property
    def bound(self) -> Any:
        """The same on the training rows, where it is tighter under ``confidence=``."""
        return self._by_attribute(lambda status: status.training_limit)

    def _by_attribute(self, limit_of: Callable[[BoundStatus], float]) -> Any:
        """The limits of the criterion, in the form that `eps` takes."""
        limits = {
            status.attribute: limit_of(status) for status in self._fit.bounds if isinstance(status.measure, Criterion)
        }
        if None in limits:  # one limit for all attributes together
            return limits[None]
        return limits or None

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

    # Goodness of fit

    @property
    def _goodness_of_fit(self) -> GoodnessOfFit:
        return ExplainedVariance(self._fit, self._details, sample_size=self.nobs)

    @property
    def rsquared(self) -> float:
        """The share of the response's variance, or a GLM's null deviance, that the fit removes."""
        return self._goodness_of_fit.share_explained(self._fit.deviance)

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
        one bound, and between bounds it differs only by the likelihood given up. NaN under a ridge, and only a
        rough guide with weights or clusters."""
        return self._goodness_of_fit.aic

    @property
    def bic(self) -> float:
        """-2 `llf` + k log n, likewise. For Cox's model n is the number of events."""
        return self._goodness_of_fit.bic

    @property
    def scale(self) -> float:
        """Pearson's estimate of the dispersion: for least squares, the residual variance. 1 if the family has none."""
        return self._details.dispersion

    @property
    def mse(self) -> float:
        """The mean squared error on the training rows, with divisor n. For a GLM, the mean deviance."""
        return self._fit.deviance

    @property
    def df_resid(self) -> int:
        """Rows less coefficients."""
        return self.nobs - self._fit.rank

    # The coefficients

    @property
    def _coefficients(self) -> CoefficientTable:
        """It needs the covariance, which may take a pass over the rows."""
        return CoefficientTable(self._linear, flat_params(self._linear), self._details.inference, self.df_resid)

    def _shaped(self, values: pd.Series) -> Any:
        """A figure for each coefficient, as users get it."""
        return values

    @property
    def params(self) -> Any:
        """Coefficients on the original columns: the intercept, the predictors, then the sensitive columns."""
        return self._shaped(flat_params(self._linear))

    @property
    def aliased(self) -> list[str]:
        """Columns that others determine. Their coefficients are NaN."""
        return list(self._linear.aliased)

    @property
    def params_decorrelated(self) -> Any:
        """The paper's alpha, on the sensitive columns, and beta, on the predictors less their fit to those."""
        self._linear.params()  # refuses a fit that has none
        design = self._linear.design
        table = pd.DataFrame(self._fit.decorrelated.reshape(len(design.names), -1), design.names, copy=True)
        table.loc[table.index.isin(self.aliased)] = np.nan
        if self._has_one_score:
            return table.loc[~design.stand_ins, 0].rename(None)
        against_first_class = table.sub(table[0], axis=0).set_axis(design.outcome.levels, axis=1)
        return against_first_class.iloc[:, 1:]

    @property
    def effects(self) -> pd.Series:
        """By (factor, level), what each level of an absorbed factor adds to a prediction.

        `params` then has no intercept: the first factor's effects include it, and any other's have a mean of 0.
        """
        absorbed = self._linear.effects()
        if not absorbed:
            raise InputError('This fit absorbs no factor. Write those after a bar, as in "y ~ x | firm".')
        keys = [(factor.name, level) for factor, _ in absorbed for level in factor.levels or ()]
        values = np.concatenate([effects[:, 0] for _, effects in absorbed])
        return pd.Series(values, labelled_index(keys).rename(["factor", "level"]), name="effect")

    def cov_params(self) -> pd.DataFrame:
        """The sandwich covariance of `params`, computed when first asked for. NaN where it does not apply.

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_ols("wage ~ education + union", wages, sensitive="gender", eps=0.05)
        >>> fit.cov_params().shape
        (3, 3)
        """
        return self._coefficients.covariance()

    @property
    def bse(self) -> Any:
        """Standard errors: robust, or clustered if the fit had ``cluster=``."""
        return self._shaped(self._coefficients.standard_errors())

    @property
    def tvalues(self) -> Any:
        """Coefficients over their standard errors."""
        return self.params / self.bse

    @property
    def df_params(self) -> Any:
        """The degrees of freedom of each coefficient's t distribution. They are infinite, for the normal
        distribution, unless its standard error is classical or rests on few rows or few clusters."""
        return self._shaped(self._coefficients.df)

    @property
    def pvalues(self) -> Any:
        """Two-sided, from the distribution that `df_params` gives."""
        return self._shaped(self._coefficients.p_values())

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
        [0.59, 0.93]
        """
        return self._coefficients.intervals(alpha)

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
        ['Intercept', 'education']
        """
        return self._coefficients.by_term(alpha).reset_index()

    def glance(self) -> pd.DataFrame:
        """The fit in one row, with the columns of R's broom, and its `cod` and whether a bound is `binding`.

        Examples
        --------
        >>> import fairstats as fs
        >>> fit = fs.fair_ols("wage ~ education", fs.datasets.load("wages"), sensitive="gender", eps=0.05)
        >>> fit.glance()["nobs"].tolist()
        [534]
        """
        if self._fit.family.least_squares:
            accuracy = {"r_squared": self.rsquared, "adj_r_squared": self.rsquared_adj, "sigma": np.sqrt(self.scale)}
        else:
            accuracy = {"null_deviance": self._fit.total(self._details.null_deviance)}
        row = {
            **accuracy,
            "log_lik": self.llf,
            "aic": self.aic,
            "bic": self.bic,
            "deviance": self._fit.total(self._fit.deviance),
            "df_residual": self.df_resid,
            "nobs": self.nobs,
            "cod": self.cod,
            "binding": self.binding,
        }
        return pd.DataFrame([row])

    def augment(self, data: Any = None, *, unseen: str = "raise") -> pd.DataFrame:
        """The rows with their predictions in `.fitted`, and in `.resid` their residuals if they have the response.

        Parameters
        ----------
        data : frame or dict, optional
            The default is the training rows, with the columns that the fit used.
        unseen
            As in `predict`.

        Examples
        --------
        >>> import fairstats as fs
        >>> fit = fs.fair_ols("wage ~ education", fs.datasets.load("wages"), sensitive="gender", eps=0.05)
        >>> fit.augment({"education": [12]}).columns.tolist()
        ['education', '.fitted']
        """
        residuals = self._fitted_and_residual("response", is_strict(unseen))
        if data is None:
            return augmented_training_rows(require_training(self._details.data, "augment"), residuals)
        return augmented_rows(data, self._linear, self.predict(data, unseen=unseen), residuals)

    def update(self, formula: str | None = None, **changes: Any) -> RegressionResults:
        """Make the fit's call again with some arguments changed. As in R, the data is taken as it is now.

        Parameters
        ----------
        formula : str, optional
            A dot stands for the same side of the old formula, as in ``". ~ . + age"``.
        **changes
            Any other arguments of the function that made the fit.

        Examples
        --------
        >>> import fairstats as fs
        >>> fit = fs.fair_ols("wage ~ education", fs.datasets.load("wages"), sensitive="gender", eps=0.05)
        >>> fit.update(". ~ . + union", eps=1).params.index.tolist()
        ['Intercept', 'education', 'union[T.yes]']
        """
        details = self._details
        if not isinstance(details, RegressionDetails) or details.refit is None:
            raise InputError(
                "Only a fit that comes straight from fair_ols, fair_glm or fair_cox has a call to update. One that was "
                "loaded, unpickled or picked from a path has none, so call the function again."
            )
        design = self._linear.design
        if formula is not None:
            changes["formula"] = updated_formula(design.formula, formula)
        return cast(RegressionResults, details.refit({**caller_namespace(), **design.constants}, changes))

    # Tests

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
        return self._coefficients.t_test(hypotheses)

    def wald_test(self, hypotheses: Any, *, use_f: bool | None = None, scalar: bool = True) -> Any:
        """Test linear hypotheses about the coefficients, all together.

        If a coefficient rests on few rows or clusters, as `df_params` shows, the p-value allows for that.

        Parameters
        ----------
        hypotheses
            As in `t_test`.
        use_f : bool, optional
            Whether the statistic is F or chi-squared. The default is F if any of those degrees of freedom is finite.
        scalar : True
            For programs written for statsmodels. The statistic is always one number.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults

        Examples
        --------
        >>> import fairstats as fs
        >>> fit = fs.fair_ols("wage ~ education + experience", fs.datasets.load("wages"), sensitive="gender", eps=0.05)
        >>> bool(fit.wald_test("education = 0, experience = 0").pvalue < 0.001)
        True
        """
        _check_scalar(scalar)
        if use_f is not None:
            use_f = check_flag("use_f", use_f)
        return self._coefficients.wald_test(hypotheses, use_f)

    def f_test(self, hypotheses: Any) -> Any:
        """`wald_test` with the F statistic.

        Parameters
        ----------
        hypotheses
            As in `t_test`.

        Examples
        --------
        >>> import fairstats as fs
        >>> fit = fs.fair_ols("wage ~ education + experience", fs.datasets.load("wages"), sensitive="gender", eps=0.05)
        >>> fit.f_test("education = 0, experience = 0").df_num
        2
        """
        return self.wald_test(hypotheses, use_f=True)

    def wald_test_terms(self, *, scalar: bool = True) -> Any:
        """For each term, `wald_test` of whether all of its coefficients are 0.

        Parameters
        ----------
        scalar
            As in `wald_test`.

        Returns
        -------
        statsmodels.stats.contrast.WaldTestResults
            Its `table` has statistic, pvalue and df_constraint, and df_denom if the statistics are F.

        Examples
        --------
        >>> import fairstats as fs
        >>> fit = fs.fair_ols("wage ~ education + sector", fs.datasets.load("wages"), sensitive="gender", eps=0.05)
        >>> fit.wald_test_terms().table["df_constraint"].to_dict()
        {'Intercept': 1, 'education': 1, 'sector': 2}
        """
        _check_scalar(scalar)
        return self._coefficients.wald_test_terms()

    # Functions of the coefficients

    def get_prediction(
        self,
        data: Any = None,
        *,
        which: str = "mean",
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
        method: str = "groups",
    ) -> Prediction:
        """Predictions with their standard errors and intervals.

        Parameters
        ----------
        data, which, offset, exposure, unseen
            As in `GLMResults.predict`. The result is held in memory.
        method : {"groups", "normal"}
            For least squares' interval for a new response. "groups" holds in each group, by quantiles of the
            residuals. "normal" is the textbook's. It also serves under 100 rows, and for a model saved by 0.1.0.

        Examples
        --------
        >>> import fairstats as fs
        >>> fit = fs.fair_ols("wage ~ education", fs.datasets.load("wages"), sensitive="gender", eps=0.05)
        >>> fit.get_prediction({"education": [12], "gender": "female"}).summary_frame().shape
        (1, 6)
        """
        check_choice("which", which, ("mean", "linear"))
        delta_method = self._coefficients.delta_method()
        if self._linear.design.absorbed:
            raise InputError(
                "Absorbed effects have no standard errors, so predictions have none. Add the factors as terms with C()."
            )
        predictor, extras = with_offsets(self._linear, data, offset, exposure)
        check_choice("method", method, ("groups", "normal"))
        quantiles = self._details.residual_quantiles if method == "groups" else None
        predictor = cast(LinearPredictor, predictor)
        compute = partial(linear_with_errors, predictor, delta_method, quantiles, is_strict(unseen))
        attributes = [f"attribute {position}" for position in range(len(quantiles.attributes) if quantiles else 0)]
        columns = ["linear", "se", "df", *attributes]
        if data is None:
            table = self._on_training("get_prediction", compute, columns)
        else:
            table = on_rows(data, predictor.reads, compute, columns, extras)
        if not isinstance(table, pd.DataFrame):  # it is Dask's
            table = table.compute()
        link = self._fit.family.link if which == "mean" else Link()
        noise = self._response_noise(quantiles, table[attributes].to_numpy())
        return Prediction(table.drop(columns=attributes), link.inverse, link.slope, noise)

    def _response_noise(self, quantiles: ResidualQuantiles | None, attributes: Array) -> ResponseNoise | None:
        """None if a response's variance depends on its mean."""
        if not self._fit.family.least_squares or self.df_resid <= 0:
            return None
        if quantiles and (pooled := quantiles.pooled_groups(self._linear.design, attributes)):
            warn(
                f"Too small for intervals of their own, with under {TESTED_ROWS} training rows: {listing(pooled, 12)}. "
                "They are pooled, so the intervals for their new responses may hold less often."
            )
        variance = self.mse * self.nobs / self.df_resid
        return ResponseNoise(variance, self.df_resid, self._fit.rank / self.nobs, quantiles, attributes)

    def get_influence(self) -> RowInfluence:
        """How much each training row moves the fit under its bounds: leverage, Cook's distance and dfbetas.

        Examples
        --------
        >>> import fairstats as fs
        >>> fit = fs.fair_ols("wage ~ education", fs.datasets.load("wages"), sensitive="gender", eps=1)
        >>> int(fit.get_influence().summary_frame()["cooks_d"].idxmax())
        170
        """
        require_training(self._details.data, "get_influence")
        details = cast(RegressionDetails, self._details)
        return row_influence(details.regression, details.estimate, self.scale, list(self.params.index))

    def get_margeff(self, at: str = "overall", *, dummy: bool = True, data: Any = None) -> MarginalEffects:
        """How much the predicted mean changes with each variable, through all of its terms.

        A number's effect is a slope, which takes in its squares, splines and interactions. A term that only steps,
        such as ``I(age >= 62)``, has an effect of its own. An effect that aliased columns leave open is NaN.

        Parameters
        ----------
        at : {"overall", "mean"}
            Average each row's own effect, or take the effect at the variables' means, with levels in their shares.
        dummy : bool
            For a level, give the change from the reference level, and for a column of 0 and 1 the change from 0 to 1.
            False gives slopes for those too, as statsmodels does by default.
        data : optional
            As in `audit`. A loaded fit needs it.

        Examples
        --------
        >>> import fairstats as fs
        >>> fit = fs.fair_glm("deny ~ pirat + lvrat", fs.datasets.load("mortgages"), sensitive="afam", eps=1)
        >>> fit.get_margeff().margeff.round(2).to_dict()
        {'pirat': 0.55, 'lvrat': 0.3}
        """
        check_choice("at", at, ("overall", "mean"))
        family = self._fit.family
        if not self._linear.design.has_intercept:
            raise InputError(
                f"A {family.title}'s marginal effects depend on its thresholds or baseline, which have no "
                "standard errors. Use its ratios, or compare predictions."
            )
        delta_method = self._coefficients.delta_method()
        rows = self._rows_to_average(data)
        training = rows if self._details.data is None else self._rows_to_average(None)
        return marginal_effects(self._linear, family, delta_method, rows, training, at, check_flag("dummy", dummy))

    def _rows_to_average(self, data: Any) -> tuple[Source, Roles]:
        """Those of `data`, or else the training rows, with the roles that weigh them."""
        if data is None:
            training = require_training(self._details.data, "get_margeff")
            return training.usable, training.roles.weighing
        audited = self._audited(data)
        return audited.source, audited.roles.weighing

    # Presentation

    @property
    def model(self) -> SimpleNamespace:
        """The formula and names, where statsmodels' `summary_col` looks for them."""
        design = self._linear.design
        names = list(flat_params(self._linear).index)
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
        return text.regression_summary(self._fit, self._details, self._goodness_of_fit, self._tables(alpha))

    def _tables(self, alpha: float = 0.05, estimates: bool = True) -> list[Table]:
        """Those of the summary, which the report has too."""
        tables = []
        if not bounds_text.is_single(self._fit):
            tables.append(bounds_text.block(self._fit))
        if estimates and self._linear.has_params:
            tables += self._estimate_tables(alpha)
        return [*tables, self._correlation_table()]

    def _estimate_tables(self, alpha: float) -> list[Table]:
        return [text.coefficient_table(self._coefficients, alpha)]

    def _correlation_table(self) -> Table:
        return text.correlation_table(self._fit, self._details)

    def _errors_of_effect(self) -> EffectErrors | None:
        if not self._linear.has_params or self._linear.design.absorbed or self._fit.family.response == "ordered":
            return None
        if self._details.inference.covariance is None:
            return None
        return EffectErrors(partial(linear_gradients, self._linear), self._coefficients.delta_method().errors)

    def _plot_own(self, ax: Axes | None) -> Axes:
        return plot_frontier(self._fit, self._details, ax)

    def _report(
        self, path: PathLike, title: str | None, audit: Audit, draw_residuals: Callable[[Axes], object] | None
    ) -> Path:
        withheld = why_no_coefficients(self._details.disclosures, self._linear.design)
        tables: list[Block] = [*self._tables(estimates=withheld is None)]
        if withheld and self._linear.has_params:
            tables.append(Notes([withheld]))
        return write_report(path, title, self._fit, self._details, self._goodness_of_fit, tables, audit, draw_residuals)


def _check_scalar(scalar: bool) -> None:
    if not check_flag("scalar", scalar):
        raise InputError("The statistic is always one number, so scalar can only be True.")


class GLMResults(RegressionResults):
    """A fitted fair GLM. `fittedvalues` are means, and `resid` are response residuals."""

    # statsmodels' summary_col calls every `rsquared` an R-squared, and adds these rows below it.
    default_model_infos: ClassVar = {"R2 is a share of": lambda result: "deviance"}

    @property
    def _goodness_of_fit(self) -> GoodnessOfFit:
        return ExplainedDeviance(self._fit, self._details, sample_size=self.nobs)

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

    @property
    def resid_pearson(self) -> pd.Series:
        """`resid` over the standard deviation that the family gives it, at a dispersion of 1."""
        return self._training_residuals("resid", "pearson")["resid"]

    @property
    def resid_deviance(self) -> pd.Series:
        """The square root of each row's deviance, with the sign of `resid`."""
        return self._training_residuals("resid", "deviance")["resid"]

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

    def _ratios(self, kind: str, alpha: float) -> pd.DataFrame:
        family = self._fit.family
        if family.ratio != kind:
            instead = f"{family.ratio}_ratios" if family.ratio else "get_margeff"
            raise InputError(
                f"The coefficients of a {family.title} are not logarithms of {kind} ratios. Use {instead}()."
            )
        return self._coefficients.ratios(f"{kind}_ratio", alpha)
