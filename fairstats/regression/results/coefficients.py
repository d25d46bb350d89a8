"""A regression's coefficients, with their standard errors and tests."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from fairstats.core.arrays import Array
from fairstats.errors import InputError, check_number, listing, warn
from fairstats.formula.syntax.hypotheses import linear_constraints
from fairstats.inference.combinations import Relevelled
from fairstats.inference.sandwich import Inference
from fairstats.inference.wald import Wald
from fairstats.predictors.base import Predictor
from fairstats.predictors.linear import LinearPredictor

# A variance below this share of the terms that cancelled to give it is only rounding.
CANCELLATION = 1e-13


def flat_params(predictor: Predictor) -> pd.Series:
    """One model's coefficients. Those of several classes are each one's less the first one's, named "class:term"."""
    table = predictor.params()
    if len(table) == 1:
        return table.iloc[0].rename(None)
    labels = predictor.design.outcome.levels or ()
    names = [f"{label}:{term}" for label in labels[1:] for term in table]
    return pd.Series((table.iloc[1:] - table.iloc[0]).to_numpy().ravel(), names)


def critical_value(alpha: float, df: Any) -> Any:
    """How many standard errors an interval reaches to each side: Student's quantile, or the normal one."""
    probability = 1 - check_number("alpha", alpha, 0, 1, strict=True) / 2
    return np.where(np.isinf(df), scipy.special.ndtri(probability), scipy.special.stdtrit(df, probability))


def two_sided_p(statistic: pd.Series, df: Any) -> pd.Series:
    """From Student's distribution, or from the normal one where `df` is infinite."""
    lower_tail = -statistic.abs()
    return 2 * scipy.special.ndtr(lower_tail).where(np.isinf(df), scipy.special.stdtr(df, lower_tail))


@dataclass(frozen=True, eq=False)
class DeltaMethod:
    """Standard errors for functions of the coefficients.

    `covariance` and `df` are of the intercept and the coefficients in a predictor's own order, for each output in turn.
    A coefficient that is fixed at 0 has a variance of 0, and one that has no standard error has NaN. The `reason`
    says why some have none.
    """

    covariance: Array
    df: Array
    relevelled: Relevelled | None = None
    reason: str | None = None

    def errors(self, gradients: Array) -> tuple[Array, Array]:
        """For each gradient g, the root of g'Vg, and its degrees of freedom."""
        covariance = np.nan_to_num(self.covariance)
        variance = np.einsum("ij,ij->i", gradients @ covariance, gradients)
        swamped = variance < CANCELLATION * (np.abs(gradients) @ np.sqrt(np.abs(np.diag(covariance)))) ** 2
        if swamped.any():
            warn(
                f"Rounding swamps {swamped.sum():,} of the standard errors, so they are NaN. Centre columns with large "
                "means."
            )
        involved = gradients != 0
        unknown = (involved & np.isnan(np.diag(self.covariance))).any(axis=1)
        variance[unknown] = np.nan
        df = np.where(involved, self.df, np.inf).min(axis=1)
        variance, df = _at_best(variance, df, gradients, self.relevelled)
        lacking = np.isnan(variance) & unknown & ~np.isnan(gradients).any(axis=1)
        if self.reason and lacking.any():
            warn(f"{lacking.sum():,} of the standard errors are NaN. {self.reason}")
        variance[swamped] = np.nan
        return np.sqrt(variance), df


def _at_best(variance: Array, df: Array, gradients: Array, relevelled: Relevelled | None) -> tuple[Array, Array]:
    """Some combinations' variances and degrees of freedom, without the rare rows that cancel or hardly count.

    Each is given with the fewest degrees of freedom of a coefficient in it, which a lone coefficient keeps.
    """
    if relevelled is None:
        return variance, df
    other_variance, other_df = relevelled.errors(gradients)
    is_better = (np.count_nonzero(gradients, axis=1) > 1) & (other_df > np.nan_to_num(df, posinf=np.inf))
    return np.where(is_better & np.isnan(variance), other_variance, variance), np.where(is_better, other_df, df)


@dataclass(frozen=True, eq=False)
class CoefficientTable:
    """A predictor's `flat_params`, with their covariance and degrees of freedom, and the tests that rest on those.

    `inference` is in the predictor's own order: the intercept and then the columns, for each equation in turn.
    """

    predictor: LinearPredictor
    params: pd.Series
    inference: Inference
    df_resid: int

    @property
    def _width(self) -> int:
        """The size of one equation."""
        return 1 + len(self.predictor.centre)

    @property
    def _equations(self) -> int:
        """One, or one for each class but the first."""
        return max(len(self.predictor.intercept) - 1, 1)

    @cached_property
    def _positions(self) -> Array:
        """The places of `params` in `inference`."""
        starts = self._width * np.arange(self._equations)
        return np.asarray((starts[:, None] + self.predictor.order).ravel())

    def covariance(self) -> pd.DataFrame:
        """NaN for an aliased coefficient. If the fit has none, it is NaN throughout, and a warning says why."""
        names = self.params.index
        if self.inference.covariance is None:
            warn(str(self.inference.reason))
            return pd.DataFrame(np.nan, names, names)
        values = self.inference.covariance[np.ix_(self._positions, self._positions)]
        aliased = self.params.isna().to_numpy()
        return pd.DataFrame(values, names, names).mask(aliased | aliased[:, None])

    def standard_errors(self) -> pd.Series:
        return pd.Series(np.sqrt(np.maximum(np.diag(self.covariance()), 0)), self.params.index)

    @cached_property
    def df(self) -> pd.Series:
        """Of each coefficient's t distribution. Infinity stands for the normal one."""
        df = np.inf if self.inference.df is None else self.inference.df[self._positions]
        return pd.Series(df, self.params.index).mask(self.params.isna())

    def p_values(self) -> pd.Series:
        return two_sided_p(self.params / self.standard_errors(), self.df)

    def intervals(self, alpha: float) -> pd.DataFrame:
        return self._intervals(alpha, self.standard_errors())

    def _intervals(self, alpha: float, errors: pd.Series) -> pd.DataFrame:
        half_width = critical_value(alpha, self.df) * errors
        return pd.DataFrame({0: self.params - half_width, 1: self.params + half_width})

    def by_term(self, alpha: float) -> pd.DataFrame:
        """A row for each coefficient, with the columns of R's broom."""
        errors = self.standard_errors()
        statistics = self.params / errors
        table = pd.DataFrame(
            {
                "estimate": self.params,
                "std_error": errors,
                "statistic": statistics,
                "p_value": two_sided_p(statistics, self.df),
            }
        )
        intervals = self._intervals(alpha, errors).set_axis(["conf_low", "conf_high"], axis=1)
        return table.join(intervals).rename_axis("term")

    def ratios(self, name: str, alpha: float) -> pd.DataFrame:
        """The exponential of each coefficient but the intercept, in the column `name`, with its interval."""
        is_slope = self._positions % self._width > 0
        slopes = self.by_term(alpha)[is_slope]
        with np.errstate(over="ignore"):
            ratios = slopes[["estimate", "conf_low", "conf_high"]].transform(np.exp)
        return ratios.rename(columns={"estimate": name}).assign(p_value=slopes["p_value"])

    def delta_method(self) -> DeltaMethod:
        """A coefficient that is aliased, or that a bound holds at 0, counts as fixed."""
        size = self._width * self._equations
        free = (self.params.fillna(0) != 0).to_numpy()
        positions = self._positions[free]
        covariance = np.zeros((size, size))
        covariance[np.ix_(positions, positions)] = self.covariance().to_numpy()[np.ix_(free, free)]
        df = np.full(size, np.inf)
        df[positions] = self.df[free]
        reason = None if self.inference.covariance is None else self.inference.reason  # else it was just given
        return DeltaMethod(covariance, df, self.inference.relevelled, reason)

    def _in_own_order(self, matrix: Array) -> Array:
        """From a column for each of `params` to one for each place in `inference`."""
        gradients = np.zeros((len(matrix), self._width * self._equations))
        gradients[:, self._positions] = matrix
        return gradients

    def _relevelled_for(self, matrix: Array) -> Relevelled | None:
        """None if the hypotheses involve a coefficient that a bound holds at 0, as those have no test."""
        return None if matrix[:, (self.params == 0).to_numpy()].any() else self.inference.relevelled

    def _restrictions(self, hypotheses: Any) -> tuple[Array, Array]:
        """R and r, for the hypothesis that Rb = r."""
        names = self.params.index
        matrix, constants = linear_constraints(hypotheses, list(names))
        if aliased := list(names[matrix.any(axis=0) & self.params.isna()]):
            raise InputError(f"The hypothesis involves {listing(aliased)}, which is aliased and has no estimate.")
        return matrix, constants

    def t_test(self, hypotheses: Any) -> Any:
        """Each hypothesis by itself."""
        from statsmodels.stats.contrast import ContrastResults

        matrix, constants = self._restrictions(hypotheses)
        params = self.params.to_numpy()
        covariance = self.covariance().to_numpy()
        param_df = self.df.to_numpy()
        effect, variance, df = np.empty((3, len(matrix)))
        for place, row in enumerate(matrix):
            involved = row != 0  # so that one NaN does not spread to every test
            contrast = row[involved]
            effect[place] = contrast @ params[involved]
            variance[place] = contrast @ covariance[np.ix_(involved, involved)] @ contrast
            df[place] = param_df[involved].min(initial=np.inf)

        variance, df = _at_best(variance, df, self._in_own_order(matrix), self._relevelled_for(matrix))
        sd = np.sqrt(variance)
        statistic = (effect - constants) / sd
        if np.isinf(df).all():
            return ContrastResults(
                effect=effect, statistic=statistic, sd=sd, df_denom=self.df_resid, distribution="norm"
            )
        return ContrastResults(effect=effect, t=statistic, sd=sd, df_denom=df)

    def wald_test(self, hypotheses: Any, use_f: bool | None) -> Any:
        """All of the hypotheses together. Unless `use_f` says, it is an F test if the degrees of freedom are finite."""
        matrix, constants = self._restrictions(hypotheses)
        result = self._as_contrast(self._wald(matrix, constants), use_f)
        if np.isnan(result.pvalue) and self.inference.covariance is not None:
            warn(
                f"There is no test of {listing(self.params.index[matrix.any(axis=0)])}: one has no standard error, or "
                "too few rows or clusters bear on so many hypotheses."
            )
        return result

    def _wald(self, matrix: Array, constants: Array) -> Wald:
        """If a rare reference level cancels from every hypothesis, it costs the test no degrees of freedom."""
        wald = Wald.of(matrix, constants, self.params.to_numpy(), self.covariance().to_numpy(), self.df.to_numpy())
        relevelled = self._relevelled_for(matrix)
        if relevelled is None or (np.count_nonzero(matrix, axis=1) == 1).all():
            return wald
        params = np.linalg.solve(relevelled.to_params, self._in_own_order(self.params.fillna(0).to_numpy()[None])[0])
        contrasts = relevelled.contrasts(self._in_own_order(matrix))
        other = Wald.of(contrasts, constants, params, relevelled.covariance, relevelled.df)
        return other if other.df > np.nan_to_num(wald.df, posinf=np.inf) else wald

    def _as_contrast(self, wald: Wald, use_f: bool | None) -> Any:
        """In statsmodels' form, but with a p-value that allows for few degrees of freedom."""
        from statsmodels.stats.contrast import ContrastResults

        chi_squared = ContrastResults(statistic=wald.statistic, distribution="chi2", df_denom=wald.constraints)
        if np.isinf(wald.df) and not use_f:
            return chi_squared
        is_classical = self.inference.cov_type == "classical"
        if is_classical and use_f is False:  # the textbook's test was asked for
            return chi_squared

        most_df = self.df_resid if self.inference.clusters is None else self.inference.clusters - 1
        df_denom, p_value = wald.as_f(is_classical, most_df)
        if use_f is False:
            result = chi_squared
        else:
            result = ContrastResults(F=wald.statistic / wald.constraints, df_num=wald.constraints, df_denom=df_denom)
        result.pvalue = np.float64(p_value)
        return result

    def wald_test_terms(self) -> Any:
        """For each term, the test that all of its coefficients are 0."""
        from statsmodels.stats.contrast import WaldTestResults

        design = self.predictor.design
        column_terms = np.array(
            ["Intercept", *(name for terms in self.predictor.terms for name in design.owners(terms))]
        )
        param_terms = column_terms[self._positions % len(column_terms)]
        estimated = self.params.notna().to_numpy()
        identity = np.eye(len(self.params))
        use_f = bool(np.isfinite(self.df).any())

        rows = {}
        for term in dict.fromkeys(param_terms[estimated].tolist()):
            matrix = identity[(param_terms == term) & estimated]
            test = self.wald_test(matrix, use_f)
            rows[term] = {
                "statistic": float(test.statistic),
                "pvalue": float(test.pvalue),
                "df_constraint": len(matrix),
            }
            if use_f:
                rows[term]["df_denom"] = test.df_denom
        return WaldTestResults(None, "F" if use_f else "chi2", None, table=pd.DataFrame.from_dict(rows, "index"))
