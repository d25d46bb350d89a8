"""The results of `fair_ols` and `fair_glm`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy

from fairstats.audit.result import Audit
from fairstats.core.arrays import Array
from fairstats.core.irls import mean_of
from fairstats.core.solve import Certificate
from fairstats.design.formulas import linear_constraints
from fairstats.design.opening import column_or_extra
from fairstats.design.rows import Roles
from fairstats.design.sampling import sample_rows
from fairstats.design.sources import Chunk
from fairstats.errors import InputError, check_choice, check_number, listing, refuse_options, warn
from fairstats.files import PathLike
from fairstats.render import plots
from fairstats.render.summary import Summary
from fairstats.results import base, regression_text, storage
from fairstats.results.fit_audit import audit_fit
from fairstats.results.records import Regression, RegressionDetails, SavedRegressionDetails
from fairstats.results.subjects import Subjects, assumed_direction, factor_values

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLOTTED_ROWS = 5_000


@dataclass(frozen=True, eq=False, repr=False)
class RegressionResults(base.Printable):
    """A fitted fair regression. It is immutable: each attribute gives a fresh object."""

    _record: Regression
    _details: RegressionDetails

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._record.census.used

    @property
    def dropped(self) -> int:
        """The number of rows dropped for a missing value or a zero weight."""
        return self._record.census.dropped

    @property
    def eps(self) -> float:
        """The bound that was asked for."""
        return self._record.eps

    @property
    def bound(self) -> float:
        """The bound on the training rows: `eps`, or a tighter one under ``confidence=``."""
        return self._record.bound

    @property
    def binding(self) -> bool:
        """Whether the bound changed the fit."""
        return self._record.certificate.case != "slack"

    @property
    def certificate(self) -> Certificate:
        """The solver, its multiplier and its duality gap."""
        return self._record.certificate

    @property
    def cod(self) -> float:
        """The bounded quantity on the training rows: the R² of the linear predictor on the sensitive columns,
        or under equalized odds their partial R² given the response."""
        return self._record.cod

    @property
    def marginal_cod(self) -> float:
        """The R² of the linear predictor on the sensitive columns, whatever the criterion."""
        return self._record.marginal_cod

    @property
    def correlations(self) -> pd.Series:
        """Each sensitive column's correlation with the linear predictor."""
        return pd.Series(
            self._record.correlations, self._record.map.design.sensitive.names, name="correlation", copy=True
        )

    @property
    def rsquared(self) -> float:
        """The share of the response's variance, or a GLM's null deviance, that the fit removes."""
        return 1 - self._record.deviance / self._details.null_deviance

    @property
    def df_resid(self) -> int:
        """Rows less coefficients."""
        return self.nobs - self._record.rank

    @property
    def rsquared_adj(self) -> float:
        """`rsquared`, adjusted for the number of coefficients as in OLS."""
        return 1 - (1 - self.rsquared) * (self.nobs - 1) / self.df_resid if self.df_resid > 0 else np.nan

    @property
    def mse(self) -> float:
        """The mean squared error on the training rows, with divisor n. For a GLM, the mean deviance."""
        return self._record.deviance

    @property
    def aliased(self) -> list[str]:
        """Columns that others determine. Their coefficients are NaN."""
        design = self._record.map.design
        names = design.sensitive.names + design.predictors.names
        return [names[position] for position in self._record.aliased]

    def _layout(self) -> tuple[pd.Index, Array]:
        """The coefficients' names, and their places among the intercept and the map's columns."""
        linear = self._record.map
        if self._record.settings.kernel is not None:
            raise InputError("A kernel fit has no meaningful coefficients. Use predict(), correlations or audit().")
        sensitive, predictors = [] if linear.blind else linear.design.sensitive.names, linear.design.predictors.names
        order = np.r_[0, 1 + len(sensitive) + np.arange(len(predictors)), 1 + np.arange(len(sensitive))]
        return pd.Index(["Intercept", *predictors, *sensitive]), order

    @property
    def params(self) -> pd.Series:
        """Coefficients on the original columns: the intercept, the predictors, then the sensitive columns."""
        linear, (names, order) = self._record.map, self._layout()
        values = np.r_[linear.level[0] - linear.centre @ linear.coefficients[:, 0], linear.coefficients[:, 0]]
        return pd.Series(np.where(names.isin(self.aliased), np.nan, values[order]), names)

    @property
    def params_decorrelated(self) -> pd.Series:
        """The paper's alpha, on the sensitive columns, and beta, on the predictors less their fit to those."""
        self._layout()
        design, values = self._record.map.design, self._record.decorrelated.copy()
        values[self._record.aliased] = np.nan
        return pd.Series(values, design.sensitive.names + design.predictors.names)

    def cov_params(self) -> pd.DataFrame:
        """The sandwich covariance of `params`, computed when first asked for. NaN where it does not apply."""
        (names, order), inference = self._layout(), self._details.inference
        if inference.covariance is None:
            warn(str(inference.reason))
            return pd.DataFrame(np.nan, names, names)
        aliased = names.isin(self.aliased)
        return pd.DataFrame(
            np.where(aliased | aliased[:, None], np.nan, inference.covariance[np.ix_(order, order)]), names, names
        )

    @property
    def bse(self) -> pd.Series:
        """Standard errors: robust, or clustered if the fit had ``cluster=``."""
        covariance = self.cov_params()
        return pd.Series(np.sqrt(np.diag(covariance)), covariance.index)

    @property
    def tvalues(self) -> pd.Series:
        """Coefficients over their standard errors."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided, from the normal distribution."""
        return 2 * scipy.special.ndtr(-self.tvalues.abs())

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Normal intervals of level 1 - alpha, in columns 0 and 1 as in statsmodels."""
        half = scipy.special.ndtri(1 - check_number("alpha", alpha, 0, 1, strict=True) / 2) * self.bse
        return pd.DataFrame({0: self.params - half, 1: self.params + half})

    def t_test(self, hypotheses: Any) -> Any:
        """Test linear hypotheses such as ``"x1 = x2, x3 = 0"``. Returns statsmodels' ContrastResults."""
        from statsmodels.stats.contrast import ContrastResults

        params = self.params
        matrix, constants = linear_constraints(hypotheses, list(params.index))
        used = matrix.any(axis=0)
        if aliased := list(params.index[used & params.isna()]):
            raise InputError(f"The hypothesis involves {listing(aliased)}, which is aliased and has no estimate.")
        matrix = matrix[:, used]
        effect = matrix @ params[used].to_numpy()
        sd = np.sqrt(np.diag(matrix @ self.cov_params().loc[used, used].to_numpy() @ matrix.T))
        return ContrastResults(
            effect=effect, statistic=(effect - constants) / sd, sd=sd, df_denom=self.df_resid, distribution="norm"
        )

    @property
    def model(self) -> SimpleNamespace:
        """The formula and names, where statsmodels' `summary_col` looks for them."""
        design = self._record.map.design
        return SimpleNamespace(
            formula=design.formula, endog_names=design.outcome.name, exog_names=list(self._layout()[0])
        )

    def _fitted_and_residual(self, strict: bool = True) -> Callable[[Chunk], Array]:
        linear, family = self._record.map, self._record.settings.family

        def compute(chunk: Chunk) -> Array:
            fitted = mean_of(family, linear.apply(chunk, strict)[:, 0])
            return np.c_[fitted, factor_values(linear.design, linear.design.outcome, chunk, True) - fitted]

        return compute

    @property
    def fittedvalues(self) -> pd.Series:
        """Predictions for the rows that were used; lazy if they came from Dask."""
        rows = base.training_rows(self._details.rows, "fittedvalues")
        return base.on_training(rows, self._fitted_and_residual(), ["fitted", "resid"])["fitted"]

    @property
    def resid(self) -> pd.Series:
        """The response less `fittedvalues`."""
        rows = base.training_rows(self._details.rows, "resid")
        return base.on_training(rows, self._fitted_and_residual(), ["fitted", "resid"])["resid"]

    def predict(self, data: Any = None, *, unseen: str = "raise") -> pd.Series:
        """Predict for new rows, or give `fittedvalues`.

        Parameters
        ----------
        data : frame, dict or Parquet path
            Any source that a fit takes. A Dask frame gives a lazy result.
        unseen : {"raise", "nan"}
            What to do with a level that training did not see.

        Returns
        -------
        pandas.Series
            With the data's index, and NaN for a row that has a missing value.
        """
        if data is None:
            return self.fittedvalues
        return base.on_new(data, self._record.map, unseen, ["prediction"])["prediction"]

    def summary(self, alpha: float = 0.05) -> Summary:
        """The coefficients, the bound and the certificate, as text, HTML or LaTeX."""
        return regression_text.summary(self._record, self._details, self._coefficient_table(alpha))

    def _coefficient_table(self, alpha: float = 0.05) -> pd.DataFrame | None:
        if self._record.settings.kernel is not None:
            return None
        if self._details.inference.covariance is None:
            return self.params.to_frame("coef")
        table = pd.DataFrame({"coef": self.params, "std err": self.bse, "z": self.tvalues, "P>|z|": self.pvalues})
        return table.join(self.conf_int(alpha).set_axis([f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"], axis=1))

    def _subjects(self, data: Any, weights: Any = None) -> Subjects:
        return Subjects.of(self._record.map.design, self._record.roles, self._details.rows, data, weights)

    def audit(self, data: Any = None, *, weights: Any = None, unseen: str = "raise", **options: Any) -> Audit:
        """Audit the predictions, beside those of plain regression with and without the sensitive attributes.

        Parameters
        ----------
        data : optional
            New rows, with the sensitive attributes and perhaps the response. The default is the training rows.
        weights : str or array, optional
            For new rows. The default is the fit's own weights column, if they have it.
        unseen : {"raise", "nan"}
            With "nan", rows with a level that training did not see are left out and counted.
        **options
            `threshold`, `reference`, `favourable`, `bins`, `intersections`, `min_share`, `ratio_limit` and
            `level`, as in `fair_audit`.
        """
        return audit_fit(
            self._record, self._subjects(data, weights), self._details.baselines, base.is_strict(unseen), options
        )

    def plot(self, kind: str = "groups", ax: Axes | None = None, *, data: Any = None, **options: Any) -> Axes:
        """Draw on `ax`, or on new axes, and return them.

        Parameters
        ----------
        kind : str
            ``"groups"``: predictions by group. ``"gaps"``: impact ratios with intervals. ``"residuals"`` and
            ``"qq"``: diagnostics, on at most 5,000 rows. ``"frontier"``: error against CoD on the training rows.
        data, **options
            As in `audit`.
        """
        check_choice("kind", kind, ("groups", "gaps", "residuals", "qq", "frontier"))
        if kind == "frontier":
            refuse_options("plot('frontier') shows the training rows, and", data=data, **options)
            return regression_text.plot_frontier(self._record, self._details, ax)
        subjects, strict = (
            self._subjects(data, options.pop("weights", None)),
            base.is_strict(options.pop("unseen", "raise")),
        )
        if kind == "gaps" and (assumption := assumed_direction(subjects.design, self._record.settings.family, options)):
            warn(assumption)
        if kind in ("groups", "gaps"):
            return audit_fit(self._record, subjects, (), strict, options, brief=True).plot(
                "groups" if kind == "groups" else "impact_ratio", ax
            )
        refuse_options(f"plot({kind!r})", **options)
        if not subjects.observed:
            raise InputError(f"Residuals need the response, {self._record.map.design.outcome.name}, in the data.")
        compute = self._fitted_and_residual(strict)
        rows = sample_rows(
            subjects.source, lambda chunk: (found := compute(chunk))[~np.isnan(found[:, 1])], PLOTTED_ROWS
        )
        points = pd.DataFrame(rows, columns=["Prediction", "Residual"])
        return plots.residuals(points, ax) if kind == "residuals" else plots.normal_quantiles(points["Residual"], ax)

    def report(self, path: PathLike, data: Any = None, *, title: str | None = None, **options: Any) -> Path:
        """Write one self-contained HTML page: findings, data, model, trade-off, audit, limits and versions.

        `data` and the other options go to `audit`. A loaded fit needs `data`.
        """
        audit = self.audit(data, **options)
        observed = "bias" in audit.groups
        residuals = (
            partial(self.plot, "residuals", data=data, unseen=options.get("unseen", "raise")) if observed else None
        )
        return regression_text.report(
            path, title, self._record, self._details, self._coefficient_table(), audit, residuals
        )

    def save(self, path: PathLike) -> Path:
        """Write the fit, without its training rows, for `fairstats.load`. The file appears whole or not at all."""
        base.warn_of_landmarks(self._record.settings.kernel)
        found = self._details
        details = SavedRegressionDetails(
            found.inference, found.baselines, found.null_deviance, found.llf, found.frontier
        )
        return storage.write(path, (self._record, details))


class GLMResults(RegressionResults):
    """A fitted fair GLM. `fittedvalues` are means, and `resid` are response residuals."""

    @property
    def family(self) -> str:
        """Either "binomial" or "poisson"."""
        return str(self._record.settings.family)

    @property
    def deviance(self) -> float:
        """With any weights scaled to a mean of 1."""
        return self._record.deviance * self.nobs

    @property
    def null_deviance(self) -> float:
        """The deviance of the intercept and any offset."""
        return self._details.null_deviance * self.nobs

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        return self._details.llf

    def predict(
        self, data: Any = None, *, which: str = "mean", offset: Any = None, exposure: Any = None, unseen: str = "raise"
    ) -> pd.Series:
        """Predict the mean, or with ``which="linear"`` the linear predictor, offset included.

        An offset or exposure that the fit took from a column is read from that column of `data`. `offset` and
        `exposure` replace it with another column's name or with values. Otherwise as `RegressionResults.predict`.
        """
        check_choice("which", which, ("mean", "linear"))
        linear, finish = self._record.map, partial(mean_of, self.family if which == "mean" else None)
        if data is None:
            if offset is not None or exposure is not None:
                raise InputError("Pass the data too, to predict with another offset or exposure.")
            rows = base.training_rows(self._details.rows, "predict")
            return base.on_training(rows, lambda chunk: finish(linear.apply(chunk)), ["prediction"])["prediction"]
        extras: dict[str, Any] = {}
        roles = {}
        for role, value in (("offset", offset), ("exposure", exposure)):
            fitted = getattr(linear.roles, role)
            if value is None and fitted == f"{role}=":
                raise InputError(f"The fit's {role} was given as values, so pass {role}= for the new rows too.")
            if value is not None and fitted is None:
                raise InputError(f"The fit had no {role}, so its predictions cannot take one.")
            roles[role] = column_or_extra(role, value, extras) or fitted
        return base.on_new(data, replace(linear, roles=Roles(**roles)), unseen, ["prediction"], finish, extras)[
            "prediction"
        ]


def results_for(record: Regression, details: RegressionDetails) -> RegressionResults:
    return (GLMResults if record.settings.family else RegressionResults)(record, details)
