"""What a model of a response can do with its predictor alone: predict, be audited, and be drawn."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from fairstats.audit.results import Audit
from fairstats.core.arrays import Array
from fairstats.data.columns import AddedColumn, Key
from fairstats.data.frames import column_or_extra
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, sample_rows
from fairstats.errors import InputError, advice, check_choice, check_flag, refuse_options
from fairstats.families.base import RESIDUALS
from fairstats.families.links import Link
from fairstats.files import PathLike
from fairstats.formula.model_data import factor_values
from fairstats.model import bounds_text
from fairstats.model.auditing.fit_audit import audit_fit
from fairstats.model.explanations import D, Explanations, F
from fairstats.model.results import is_strict, on_new, outputs
from fairstats.predictors.base import Predictor
from fairstats.render import plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLOTTED_ROWS = 5_000


class PredictionResults(Explanations[F, D]):
    """`_own_plot` names the plot that only this kind of model has."""

    _own_plot: ClassVar[str]

    @property
    def auc(self) -> float:
        """The chance that a row where the response is 1 outscores one where it is 0: 0.5 is a coin's, and 1 is perfect.
        It is on the training rows, and out of fold for trees. NaN unless the response has two values."""
        return np.nan if self._details.auc is None else self._details.auc

    def _fitted_and_residual(self, strict: bool = True, kind: str = "response") -> Callable[[Chunk], Array]:
        predictor, design, family = self._fit.predictor, self._fit.predictor.design, self._fit.family
        trials = (
            Roles(extent=self._fit.roles.extent) if family.response == "proportion" and kind != "response" else None
        )

        def compute(chunk: Chunk) -> Array:
            linear, y = (
                predictor.predict(chunk, strict)[:, 0],
                factor_values(chunk, design, design.response.factors[0], True),
            )
            known, residuals = ~np.isnan(linear + y), np.full(len(y), np.nan)
            if kind != "response":
                family.check(design.outcome.name, y[known], chunk.index[known])
            residuals[known] = family.residuals(kind, y[known], linear[known])
            if trials is not None:
                residuals[known] *= np.sqrt(np.asarray(trials.extent_of(chunk, known)))
            return np.c_[family.mean(linear), residuals]

        return compute

    @property
    def fittedvalues(self) -> pd.Series:
        """Predictions for the rows that were used; lazy if they came from Dask."""
        return self._on_training("fittedvalues", self._fitted_and_residual(), ["fitted", "resid"])["fitted"]

    @property
    def resid(self) -> pd.Series:
        """The response less `fittedvalues`."""
        return self._on_training("resid", self._fitted_and_residual(), ["fitted", "resid"])["resid"]

    def predict(self, data: Any = None, *, unseen: str = "raise", neutral: bool = False) -> pd.Series:
        """Predict for new rows, or give `fittedvalues`.

        Parameters
        ----------
        data : frame, dict or Parquet path
            Any source that a fit takes. A Dask frame gives a lazy result.
        unseen : {"raise", "nan"}
            What to do with a level that training did not see.
        neutral : bool
            Average each row's prediction over the attributes that the training rows had. The row's own are not read,
            and no predictor stands in for them. It needs a fit that reads them, as with ``blind=False``. The fit's
            bounds are not on these averages.

        Returns
        -------
        pandas.Series
            With the data's index, and NaN for a row that has a missing value.

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_ols("wage ~ education + union", wages, sensitive="gender", eps=0.05)
        >>> fit.predict({"education": [12, 16], "union": "no"}).round(2).tolist()
        [7.84, 10.87]
        """
        return self._predict(data, self._fit.predictor, unseen, self._fit.family.mean, neutral)

    def _predict(
        self,
        data: Any,
        predictor: Predictor,
        unseen: str,
        finish: Callable[[Array], Array],
        neutral: bool = False,
        extras: Any = None,
        columns: Sequence[Any] | None = None,
    ) -> Any:
        """A Series, unless there are `columns`."""
        mix, names = None, columns or ["prediction"]
        if check_flag("neutral", neutral) and predictor.blind:
            raise InputError(
                "This fit left the attributes out, so other predictors may stand in for them, and there is nothing to ",
                advice("average over. For neutral predictions, fit with {}.", blind=False),
            )
        if neutral and (mix := self._details.mix) is None:
            raise InputError(
                "This model holds no mix of attributes to average over: it was saved in format 1, or an attribute "
                "is a date. Fit it again, with any date as a number."
            )
        if data is None:
            found = self._on_training("predict", outputs(predictor, True, finish, mix), names)
        else:
            found = on_new(data, predictor, unseen, names, finish, extras, mix)
        return found if columns else found["prediction"]

    def _with_offsets(self, data: Any, offset: Any, exposure: Any) -> tuple[Predictor, dict[Key, Any]]:
        """The predictor that reads these in place of its own, and those of them that are values."""
        predictor, extras, roles = self._fit.predictor, dict[Key, Any](), {}
        if data is None:
            if offset is not None or exposure is not None:
                raise InputError("Pass the data too, to predict with another offset or exposure.")
            return predictor, extras
        for role, value in (("offset", offset), ("exposure", exposure)):
            fitted = getattr(predictor.offsets, role)
            if value is None and isinstance(fitted, AddedColumn):
                raise InputError(f"The fit's {role} was given as values, so pass {role}= for the new rows too.")
            if value is not None and fitted is None:
                raise InputError(f"The fit had no {role}, so its predictions cannot take one.")
            roles[role] = column_or_extra(role, value, extras) or fitted
        return replace(predictor, offsets=Roles.of(roles)), extras

    @property
    def bounds(self) -> pd.DataFrame:
        """A row for each bound, attribute and group, on the training rows. For trees it is out of fold.

        `achieved` is the group's worst comparison, which is with its `reference`, and `unbounded` is the same figure
        for this model without any bound. `training_limit` is tighter than `limit` where the fit allows for new rows. A
        bound that is `binding` changed the fit, and its `multiplier` is how fast `mse` would fall as its limit was
        loosened. For trees that is not known. For a bound on decisions, `expected` is the figure to expect on new rows
        from the same population, and `expected_low` and `expected_high` are the ends of its 95% interval.
        """
        return bounds_text.table(self._fit)

    @property
    def cutoff(self) -> float | None:
        """The predicted mean past which a decision is favourable, or None if the fit has no `select` or `threshold`."""
        return None if self._fit.decision is None else self._fit.decision.on_mean(self._fit.family)

    def decide(self, data: Any = None, *, unseen: str = "raise") -> pd.Series:
        """True where the decision is favourable, by the `cutoff` that the training rows set.

        Parameters
        ----------
        data, unseen
            As in `predict`. A row with no prediction gets no decision, which is ``pd.NA``.

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_ols("wage ~ education + union", wages, sensitive="gender", threshold=10,
        ...                   favourable="high")
        >>> fit.decide({"education": [12, 16], "union": "no", "gender": "female"}).tolist()
        [False, True]
        """
        if (decision := self._fit.decision) is None:
            raise InputError(advice("This fit makes no decision. Fit it with {} or {}.", select="", threshold=""))
        predictor = self._fit.predictor.per_unit
        if data is not None and isinstance(predictor.offsets.offset, AddedColumn):
            raise InputError("The fit's offset was given as values. To decide on new rows, fit with its column's name.")

        def favours(linear: Array) -> Array:
            return np.where(np.isnan(linear), np.nan, decision.favours(linear))

        found = self._predict(data, predictor, unseen, favours).rename("decision")
        return found.astype(bool if isinstance(found, pd.Series) and found.notna().all() else "boolean")

    def audit(
        self,
        data: Any = None,
        *,
        weights: Any = None,
        counts: Any = None,
        unseen: str = "raise",
        by: Any = None,
        controls: Any = None,
        cluster: Any = None,
        **options: Any,
    ) -> Audit:
        """Audit the predictions, beside those of the plain fit, and of one with the attributes added.

        Parameters
        ----------
        data : optional
            New rows, with the sensitive attributes and perhaps the response. The default is the training rows.
        weights, counts : str or array, optional
            For new rows. The defaults are the fit's own columns, if they have them.
        unseen : {"raise", "nan"}
            With "nan", rows with a level that training did not see are left out and counted.
        by, controls, cluster : optional
            As in `fair_audit`. Without `data`, they can only name columns that the fit used. The default `cluster`
            is the fit's own.
        **options
            `threshold`, `reference`, `favourable`, `select`, `bins`, `intersections`, `min_share`, `ratio_limit`
            and `level`, as in `fair_audit`. The first three default to the fit's own, if it has them.

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_ols("wage ~ education + union", wages, sensitive="gender", eps=0.05)
        >>> fit.audit(threshold=10, favourable="high").groups["rate"].round(2).tolist()
        [0.3, 0.4]
        """
        return audit_fit(
            self._fit,
            self._details,
            self._audited(data, weights=weights, counts=counts, by=by, controls=controls, cluster=cluster),
            is_strict(unseen),
            options,
        )

    def plot(self, kind: str = "groups", ax: Axes | None = None, *, data: Any = None, **options: Any) -> Axes:
        """Draw the predictions by group, their gaps, the residuals or the trade-off.

        Parameters
        ----------
        kind : str
            ``"groups"``: predictions by group. ``"gaps"``: impact ratios with intervals, or gaps in the mean if
            there is no decision and no `favourable`. ``"residuals"``, ``"qq"``
            and ``"spread"``: residuals against predictions, against normal quantiles, and their size against
            predictions, on at most 5,000 rows. For a regression, ``"frontier"``: error against the first bound's value,
            on the training rows. For trees, ``"rounds"``: error out of fold as they were grown.
        ax : matplotlib.axes.Axes, optional
            Where to draw. It is returned.
        data, **options
            As in `audit`. Plots of residuals take `resid`, which is "response", "pearson" or "deviance". The default is
            "response", and "pearson" for ``"spread"``.

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_ols("wage ~ education + union", wages, sensitive="gender", eps=0.05)
        >>> fit.plot("frontier").get_xlabel()
        'CoD'
        """
        check_choice("kind", kind, ("groups", "gaps", "residuals", "qq", "spread", self._own_plot))
        if kind == self._own_plot:
            refuse_options(f"plot({kind!r}) shows the training rows, and", data=data, **options)
            return self._plot_own(ax)
        roles = ("weights", "counts", *(["cluster"] if kind == "gaps" else []))
        audited = self._audited(data, **{role: options.pop(role, None) for role in roles})
        strict = is_strict(options.pop("unseen", "raise"))
        if kind in ("groups", "gaps"):
            audit = audit_fit(self._fit, None, audited, strict, options)
            return audit.plot("groups" if kind == "groups" else None, ax)
        check_choice("resid", resid := options.pop("resid", "pearson" if kind == "spread" else "response"), RESIDUALS)
        refuse_options(f"plot({kind!r})", **options)
        if not set(audited.design.outcome.variables) <= set(audited.source.names):
            raise InputError(f"Residuals need the response, {audited.design.outcome.name}, in the data.")
        compute = self._fitted_and_residual(strict, resid)
        rows = sample_rows(audited.source, lambda chunk: (got := compute(chunk))[~np.isnan(got[:, 1])], PLOTTED_ROWS)
        name = "Residual" if resid == "response" else f"{resid.capitalize()} residual"
        if kind == "spread":
            name, rows[:, 1] = f"{name}: square root of its size", np.sqrt(np.abs(rows[:, 1]))
        points = pd.DataFrame(rows, columns=["Prediction", name])
        return plots.normal_quantiles(points[name], ax) if kind == "qq" else plots.residuals(points, ax)

    def report(self, path: PathLike, data: Any = None, *, title: str | None = None, **options: Any) -> Path:
        """Write one self-contained HTML page: findings, data, model, trade-off, audit, limits and versions.

        Parameters
        ----------
        path : str or path
            The file to write, which is returned.
        title : str, optional
            The default names the model and its response.
        data, **options
            As in `audit`. A loaded fit needs `data`.

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_ols("wage ~ education + union", wages, sensitive="gender", eps=0.05)
        >>> fit.report("wages.html", title="A fair wage model").name
        'wages.html'
        """
        audit, unseen = self.audit(data, **options), options.get("unseen", "raise")
        residuals = (
            partial(self.plot, "residuals", data=data, unseen=unseen)
            if "bias" in audit.groups and self._fit.family.outputs == 1
            else None
        )
        return self._report(path, title, audit, residuals)

    @abstractmethod
    def _plot_own(self, ax: Axes | None) -> Axes: ...

    @abstractmethod
    def _report(
        self, path: PathLike, title: str | None, audit: Audit, residuals: Callable[[Axes], object] | None
    ) -> Path: ...


class LinkedResults(PredictionResults[F, D]):
    """A model whose score goes through a link, and may have an offset."""

    @property
    def family(self) -> str:
        """Its name, such as "binomial" or "poisson"."""
        return self._fit.family.kind

    @property
    def deviance(self) -> float:
        """With any weights scaled to a mean of 1."""
        return self._fit.deviance * self.nobs * self._fit.extent

    @property
    def null_deviance(self) -> float:
        """The deviance of the intercept and any offset."""
        return self._details.null_deviance * self.nobs * self._fit.extent

    def predict(
        self,
        data: Any = None,
        *,
        which: str = "mean",
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
        neutral: bool = False,
    ) -> pd.Series:
        """Predict the mean or the linear predictor, for new rows or for the training rows.

        Parameters
        ----------
        data, unseen, neutral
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
        check_choice("which", which, ("mean", "linear"))
        finish = self._fit.family.mean if which == "mean" else Link().inverse
        if neutral is True and which == "linear":
            raise InputError('A neutral prediction is an average of means, so it cannot go with which="linear".')
        predictor, extras = self._with_offsets(data, offset, exposure)
        return self._predict(data, predictor, unseen, finish, neutral, extras)
