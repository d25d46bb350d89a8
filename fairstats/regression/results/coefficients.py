"""A regression's coefficients, with their standard errors and tests."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.errors import InputError, check_flag, listing, warn
from fairstats.formula.syntax.hypotheses import linear_constraints
from fairstats.inference.wald import Wald
from fairstats.model.predictions import PredictionResults
from fairstats.predictors.base import Predictor
from fairstats.predictors.linear import LinearPredictor
from fairstats.regression.details import AnyRegressionDetails
from fairstats.regression.fit import RegressionFit
from fairstats.regression.results.postestimation import Uncertainty, critical, two_sided
from fairstats.render.blocks import denoised


def flat_params(predictor: Predictor) -> pd.Series:
    """One model's coefficients. Those of several classes are each one's less the first one's, named "class:term"."""
    table = predictor.params()
    if len(table) == 1:
        return table.iloc[0].rename(None)
    names = [f"{label}:{term}" for label in (predictor.design.outcome.levels or ())[1:] for term in table]
    return pd.Series((table.iloc[1:] - table.iloc[0]).to_numpy().ravel(), names)


class Coefficients(PredictionResults[RegressionFit, AnyRegressionDetails]):
    @property
    def _linear(self) -> LinearPredictor:
        return cast(LinearPredictor, self._fit.predictor)

    @property
    def _flat(self) -> pd.Series:
        return flat_params(self._linear)

    @property
    def _order(self) -> Array:
        """The places of those in the covariance."""
        starts = (len(self._linear.centre) + 1) * np.arange(max(self._fit.family.outputs - 1, 1))
        return np.asarray((starts[:, None] + self._linear.order).ravel())

    def _shaped(self, values: pd.Series) -> Any:
        """A figure for each coefficient, as users get it."""
        return values

    @property
    def df_resid(self) -> int:
        """Rows less coefficients."""
        return self.nobs - self._fit.rank

    @property
    def aliased(self) -> list[str]:
        """Columns that others determine. Their coefficients are NaN."""
        return list(self._linear.aliased)

    @property
    def params(self) -> Any:
        """Coefficients on the original columns: the intercept, the predictors, then the sensitive columns."""
        return self._shaped(self._flat)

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
        names, order, inference = self._flat.index, self._order, self._details.inference
        if inference.covariance is None:
            warn(str(inference.reason))
            return pd.DataFrame(np.nan, names, names)
        aliased = self._flat.isna().to_numpy()
        return pd.DataFrame(inference.covariance[np.ix_(order, order)], names, names).mask(aliased | aliased[:, None])

    @property
    def _se(self) -> pd.Series:
        covariance = self.cov_params()
        return pd.Series(np.sqrt(np.maximum(np.diag(covariance), 0)), covariance.index)

    @property
    def _df(self) -> pd.Series:
        df = self._details.inference.df
        return pd.Series(np.inf if df is None else df[self._order], self._flat.index).mask(self._flat.isna())

    @property
    def bse(self) -> Any:
        """Standard errors: robust, or clustered if the fit had ``cluster=``."""
        return self._shaped(self._se)

    @property
    def tvalues(self) -> Any:
        """Coefficients over their standard errors."""
        return self.params / self.bse

    @property
    def df_params(self) -> Any:
        """The degrees of freedom of each coefficient's t distribution. They are infinite, for the normal
        distribution, unless its standard error is classical or rests on few rows or few clusters."""
        return self._shaped(self._df)

    @property
    def pvalues(self) -> Any:
        """Two-sided, from the distribution that `df_params` gives."""
        return self._shaped(two_sided(self._flat / self._se, self._df))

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
        half = critical(alpha, self._df) * self._se
        return pd.DataFrame({0: self._flat - half, 1: self._flat + half})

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
        z = self._flat / (se := self._se)
        columns = {"estimate": self._flat, "std_error": se, "statistic": z, "p_value": two_sided(z, self._df)}
        table = pd.DataFrame(columns).join(self.conf_int(alpha).set_axis(["conf_low", "conf_high"], axis=1))
        return table.rename_axis("term").reset_index()

    def _hypotheses(self, hypotheses: Any) -> tuple[Array, Array]:
        params = self._flat
        matrix, constants = linear_constraints(hypotheses, list(params.index))
        if aliased := list(params.index[matrix.any(axis=0) & params.isna()]):
            raise InputError(f"The hypothesis involves {listing(aliased)}, which is aliased and has no estimate.")
        return matrix, constants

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

        params, (matrix, constants) = self._flat, self._hypotheses(hypotheses)
        covariance, df = self.cov_params().to_numpy(), self._df.to_numpy()
        involved = [(row[row != 0], row != 0) for row in matrix]  # so that one NaN does not spread to every test
        effect = np.array([row @ params[used].to_numpy() for row, used in involved])
        sd = np.sqrt([row @ covariance[np.ix_(used, used)] @ row for row, used in involved])
        z, fewest = (effect - constants) / sd, np.array([df[used].min(initial=np.inf) for _, used in involved])
        if np.isinf(fewest).all():
            return ContrastResults(effect=effect, statistic=z, sd=sd, df_denom=self.df_resid, distribution="norm")
        return ContrastResults(effect=effect, t=z, sd=sd, df_denom=fewest)

    def _wald(self, matrix: Array, constants: Array, use_f: bool | None) -> Any:
        from statsmodels.stats.contrast import ContrastResults

        inference, arrays = (
            self._details.inference,
            (each.to_numpy() for each in (self._flat, self.cov_params(), self._df)),
        )
        test = Wald.of(matrix, constants, *arrays)
        if np.isinf(test.df) and not use_f:
            found = ContrastResults(statistic=test.statistic, distribution="chi2", df_denom=test.constraints)
        else:
            most = self.df_resid if inference.clusters is None else inference.clusters - 1
            df, p = test.as_f(inference.cov_type == "classical", most)
            found = ContrastResults(F=test.statistic / test.constraints, df_num=test.constraints, df_denom=df)
            if use_f is False:
                found = ContrastResults(statistic=test.statistic, distribution="chi2", df_denom=test.constraints)
            if use_f is not False or inference.cov_type != "classical":
                found.pvalue = np.float64(p)
        if np.isnan(found.pvalue) and inference.covariance is not None:
            warn(
                f"There is no test of {listing(self._flat.index[matrix.any(axis=0)])}: one has no standard error, or "
                f"too few rows or clusters bear on so many hypotheses."
            )
        return found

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
        if not check_flag("scalar", scalar):
            raise InputError("The statistic is always one number, so scalar can only be True.")
        return self._wald(*self._hypotheses(hypotheses), use_f if use_f is None else check_flag("use_f", use_f))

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
        from statsmodels.stats.contrast import WaldTestResults

        params, linear, use_f = self._flat, self._linear, bool(np.isfinite(self._df).any())
        owners = np.array(["Intercept", *(name for terms in linear.terms for name in linear.design.owners(terms))])
        owners, rows = owners[self._order % len(owners)], {}
        for term in dict.fromkeys(owners[params.notna()].tolist()):
            matrix = np.eye(len(params))[(owners == term) & params.notna()]
            test = self.wald_test(matrix, use_f=use_f, scalar=scalar)
            rows[term] = {
                "statistic": float(test.statistic),
                "pvalue": float(test.pvalue),
                "df_constraint": len(matrix),
            }
            rows[term] |= {"df_denom": test.df_denom} if use_f else {}
        return WaldTestResults(None, "F" if use_f else "chi2", None, table=pd.DataFrame.from_dict(rows, "index"))

    @property
    def _uncertainty(self) -> Uncertainty:
        params, order = self._flat, self._order
        size = (len(self._linear.centre) + 1) * max(self._fit.family.outputs - 1, 1)
        covariance, df, free = np.zeros((size, size)), np.full(size, np.inf), (params.fillna(0) != 0).to_numpy()
        covariance[np.ix_(order[free], order[free])] = self.cov_params().to_numpy()[np.ix_(free, free)]
        df[order[free]] = self._df[free]
        return Uncertainty(covariance, df)

    def _coefficients(self, alpha: float = 0.05) -> pd.DataFrame | None:
        if not self._fit.predictor.has_params:
            return None
        if self._details.inference.covariance is None:
            return self._flat.to_frame("coef")
        names = ["coef", "std err", "z", "P>|z|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        table = self.tidy(alpha).set_index("term").rename_axis(None).set_axis(names, axis=1)
        table["coef"] = denoised(table["coef"], table["std err"].fillna(0))
        return table if self._details.inference.df is None else table.assign(df=self._df)
