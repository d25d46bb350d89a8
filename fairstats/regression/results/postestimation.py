"""What is worked out from a fit's coefficients and their covariance: predictions' intervals, and marginal effects."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from fairstats.core.arrays import Array
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source
from fairstats.errors import InputError, check_flag, check_number, listing, warn
from fairstats.families.base import Family
from fairstats.formula.model_data import term_columns
from fairstats.predictors.linear import LinearPredictor
from fairstats.regression.results import marginal_effects
from fairstats.render.blocks import Notes, Table
from fairstats.render.summary import Printable, Summary


def critical(alpha: float, df: Any) -> Any:
    """How many standard errors an interval reaches to each side."""
    share = 1 - check_number("alpha", alpha, 0, 1, strict=True) / 2
    return np.where(np.isinf(df), scipy.special.ndtri(share), scipy.special.stdtrit(df, share))


def two_sided(z: pd.Series, df: Any) -> pd.Series:
    return 2 * scipy.special.ndtr(-z.abs()).where(np.isinf(df), scipy.special.stdtr(df, -z.abs()))


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Of the intercept and the coefficients in a predictor's own order, for each output in turn.

    A coefficient that is fixed at 0 has a variance of 0, and one that has no standard error has NaN.
    """

    covariance: Array
    df: Array

    def of(self, gradients: Array) -> tuple[Array, Array]:
        """The standard error and the degrees of freedom of each of some functions, by the delta method."""
        known, involved = np.nan_to_num(self.covariance), gradients != 0
        variance = np.einsum("ij,ij->i", gradients @ known, gradients)
        if (lost := variance < 1e-13 * (np.abs(gradients) @ np.sqrt(np.abs(np.diag(known)))) ** 2).any():
            warn(
                f"Rounding swamps {lost.sum():,} of the standard errors, so they are NaN. Centre columns with large "
                f"means."
            )
        variance[lost | (involved & np.isnan(np.diag(self.covariance))).any(axis=1)] = np.nan
        return np.sqrt(variance), np.where(involved, self.df, np.inf).min(axis=1)


def linear_with_errors(predictor: LinearPredictor, uncertainty: Uncertainty, strict: bool, chunk: Chunk) -> Array:
    """(rows, 3): the linear predictor, its standard error and that one's degrees of freedom."""
    x, free = term_columns(chunk, predictor.design, predictor.terms), predictor.design.has_intercept
    gradients = np.c_[np.full(len(x), float(free)), x if free else x - predictor.centre]
    linear = predictor.predict(chunk, strict)[:, 0]
    return np.column_stack([linear, *uncertainty.of(np.where(np.isnan(linear)[:, None], np.nan, gradients))])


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
            se, df = total, np.minimum(df * (total / se) ** 4, self._df)
        half = critical(alpha, df) * se
        return pd.DataFrame({0: self._mean(linear - half), 1: self._mean(linear + half)}, self._table.index)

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
        for name in ("mean", "obs")[: 1 + (self._noise is not None)]:
            table[[f"{name}_ci_lower", f"{name}_ci_upper"]] = self.conf_int(name == "obs", alpha).to_numpy()
        return table

    def __repr__(self) -> str:
        return repr(self.summary_frame())


@dataclass(frozen=True, eq=False, repr=False)
class MarginalEffects(Printable):
    """How much the predicted mean changes for one more unit of each column, with the others held as they are."""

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
        effect, se, df = (self._table[name] for name in ("effect", "se", "df"))
        half = critical(alpha, df) * se
        columns = {"dy/dx": effect, "Std. Err.": se, "z": effect / se, "Pr(>|z|)": two_sided(effect / se, df)}
        return pd.DataFrame({**columns, "Conf. Int. Low": effect - half, "Conf. Int. Hi.": effect + half})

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


def _dummies(predictor: LinearPredictor) -> list[Array]:
    """The places of each main effect whose columns are 1 for one level each."""
    found, start = [], 1
    for subterm in (each for terms in predictor.terms for each in terms.subterms):
        contrast, *others = subterm.contrasts
        if not others and contrast is not None and np.isin(contrast, (0, 1)).all() and contrast.sum(axis=1).max() == 1:
            found.append(start + np.arange(len(subterm.names)))
        start += len(subterm.names)
    return found


def margins_of(
    predictor: LinearPredictor,
    family: Family,
    uncertainty: Uncertainty,
    source: Source,
    roles: Roles,
    at: str,
    dummy: bool,
) -> MarginalEffects:
    design, dummies = predictor.design, _dummies(predictor) if dummy else []
    coefficients = np.vstack([predictor.intercept - predictor.centre @ predictor.coefficients, predictor.coefficients])

    def over_rows(each: Callable[[Array, Array, Array], Array]) -> Array:
        def summarise(chunk: Chunk) -> Array | None:
            frame = predictor.per_unit.frame(roles.usable(chunk, []), True)
            weights = np.ones(len(frame)) * (1.0 if (own := roles.weights_of(frame.chunk)) is None else own)
            total = None
            for block in frame.blocks(predictor.terms):
                linear = predictor.of_centred(block.values - predictor.centre) + np.c_[block.offset]
                x, mass = np.c_[np.ones(len(linear)), block.values], weights[block.rows]
                total = np.r_[mass.sum(), each(x, linear, mass).ravel()] + (0 if total is None else total)
            return total

        if (found := source.reduce(summarise)) is None:
            raise InputError("No row has all that a prediction needs.")
        return np.asarray(found[1:] / found[0])

    def sums(x: Array, linear: Array, weights: Array) -> Array:
        return marginal_effects.sums(family, coefficients, x, linear, weights, dummies)

    size, outputs = coefficients.shape
    if at == "mean":
        means = over_rows(lambda x, linear, weights: weights @ np.c_[x, linear])[None]
    found = (sums(means[:, :size], means[:, size:], np.ones(1)) if at == "mean" else over_rows(sums)).reshape(
        outputs, size, -1
    )
    names = predictor.params().columns.drop("Intercept", errors="ignore")
    rows = found[:, predictor.order[predictor.order > 0]].reshape(outputs * len(names), -1)
    # With several classes, the first one's coefficients are the origin for the others'.
    se, df = uncertainty.of(rows[:, 1 + size * (outputs > 1) :])
    index = (
        names if outputs == 1 else pd.MultiIndex.from_product([design.outcome.levels, names], names=["class", "term"])
    )
    table = pd.DataFrame({"effect": rows[:, 0], "se": se, "df": df}, index)
    table.loc[np.tile(names.isin(predictor.aliased), outputs)] = np.nan
    return MarginalEffects(table, _notes(predictor, at, dummy))


def _notes(predictor: LinearPredictor, at: str, dummy: bool) -> list[str]:
    design, notes = (
        predictor.design,
        ["They are averaged over the rows." if at == "overall" else "They are taken at the columns' means."],
    )
    if _dummies(predictor):
        notes.append(
            "A level's effect is "
            + (
                "the change from the reference level."
                if dummy
                else "a slope. For the change from the reference level, pass dummy=True."
            )
        )
    if predictor.offsets.exposure is not None:
        notes.append("They are for one unit of exposure.")
    subterms = [each for terms in predictor.terms for each in terms.subterms]
    columns = [
        name for each in subterms for name in design.reads(each.factors) * (len(each.names) if each.plain else 1)
    ]
    if shared := list(dict.fromkeys(name for name in columns if columns.count(name) > 1)):
        notes.append(
            f"Several columns are made from {listing(shared)}, and cannot change one at a time, so none of their "
            "effects is the variable's own. For that, compare predictions at two of its values."
        )
        warn(notes[-1])
    return notes
