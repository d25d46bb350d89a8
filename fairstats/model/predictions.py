"""What every fitted model of a response can do: predict, decide, explain itself, be audited, and be drawn."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np
import pandas as pd

from fairstats.audit.results import Audit
from fairstats.core.arrays import Array
from fairstats.data.sources import Chunk
from fairstats.errors import InputError, check_choice, check_flag, check_number, refuse_options
from fairstats.families.base import RESIDUALS
from fairstats.files import PathLike
from fairstats.model import bounds_text
from fairstats.model.applying import explanations, predicting
from fairstats.model.applying.effects import EffectErrors, effect_curve, plot_effect
from fairstats.model.applying.reasons import reason_table
from fairstats.model.applying.residuals import fitted_and_residual, plot_residuals
from fairstats.model.auditing.drivers import driver_table
from fairstats.model.auditing.fit_audit import audit_fit
from fairstats.model.auditing.out_of_fold import OutOfFoldScores
from fairstats.model.auditing.rows import AuditData
from fairstats.model.fit import PredictionFit
from fairstats.model.results import PredictionDetails, Results, is_strict

if TYPE_CHECKING:
    from matplotlib.axes import Axes

F = TypeVar("F", bound=PredictionFit)
D = TypeVar("D", bound=PredictionDetails)


class PredictionResults(Results[F, D]):
    """A fitted model of a response: a regression, or boosted trees."""

    # The name of the plot that only this kind of model has, which `_plot_own` draws.
    _own_plot: ClassVar[str]

    @property
    def _has_one_score(self) -> bool:
        """Whether a row has one score, and not one for each class."""
        return True

    @property
    def _out_of_fold(self) -> OutOfFoldScores | None:
        """The scores by which the training rows are audited, if they are not the model's own."""
        return None

    @property
    def auc(self) -> float:
        """The chance that a row where the response is 1 outscores one where it is 0: 0.5 is a coin's, and 1 is perfect.
        It is on the training rows, and out of fold for trees. NaN unless the response has two values."""
        return np.nan if self._details.auc is None else self._details.auc

    @property
    def fittedvalues(self) -> pd.Series:
        """Predictions for the rows that were used; lazy if they came from Dask."""
        return self._training_residuals("fittedvalues")["fitted"]

    @property
    def resid(self) -> pd.Series:
        """The response less `fittedvalues`."""
        return self._training_residuals("resid")["resid"]

    def _training_residuals(self, purpose: str, resid: str = "response") -> Any:
        """A frame of the columns fitted and resid."""
        return self._on_training(purpose, self._fitted_and_residual(resid, strict=True), ["fitted", "resid"])

    def _fitted_and_residual(self, resid: str, strict: bool) -> Callable[[Chunk], Array]:
        if not self._has_one_score:
            raise InputError("A multinomial model has a residual for each class, and no single one. See resid.")
        return fitted_and_residual(self._fit, resid, strict)

    def predict(
        self, data: Any = None, *, unseen: str = "raise", neutral: bool = False, interval: None = None
    ) -> pd.Series:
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
        interval : None
            It is R's, and is refused. A regression's intervals come from `get_prediction`.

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
        predicting.refuse_interval(interval)
        fit = self._fit
        return predicting.predict_series(
            fit.predictor, self._details, data, fit.family.mean, unseen=unseen, neutral=neutral
        )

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

    def decide(self, data: Any = None, *, select: float | None = None, unseen: str = "raise") -> pd.Series:
        """True where the decision is favourable, by the `cutoff` that the training rows set.

        Parameters
        ----------
        data, unseen
            As in `predict`. A row with no prediction gets no decision, which is ``pd.NA``.
        select : float, optional
            Move the cutoff, so that it favours this share of these rows. The fit's bounds were for its own cutoff, so
            check them with ``audit(data, select=...)``.

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_ols("wage ~ education + union", wages, sensitive="gender", threshold=10,
        ...                   favourable="high")
        >>> fit.decide({"education": [12, 16], "union": "no", "gender": "female"}).tolist()
        [False, True]
        """
        fit = predicting.with_share(self._fit, self._details, data, select, unseen)
        return predicting.decide(fit, self._details, data, unseen)

    def contributions(self, data: Any = None, *, unseen: str = "raise", neutral: bool = False) -> pd.DataFrame:
        """Each term's part of each row's score, which is the linear predictor.

        A part is measured from the average training row, whose score is in the column "Intercept". For trees the parts
        are Shapley values. Any offset and exposure are in the column "(offset)". A row's parts add up to its score.

        Parameters
        ----------
        data, unseen
            As in `predict`.
        neutral : bool
            Explain the neutral prediction. The attributes' terms give way to one column, "(attributes averaged)", and
            a row's parts add up to that prediction on the scale of the score.

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_ols("wage ~ education + union", wages, sensitive="gender", eps=0.05)
        >>> fit.contributions(wages).iloc[0].round(2).to_dict()
        {'Intercept': 9.02, 'education': -3.81, 'union': -0.41}
        """
        fit = self._fit
        strict = is_strict(unseen)
        if not check_flag("neutral", neutral):
            return explanations.contribution_table(fit.predictor, self._details, data, strict)
        mix = predicting.neutral_mix(fit.predictor, self._details)
        return explanations.neutral_contribution_table(fit.predictor, fit.family, mix, self._details, data, strict)

    def reasons(
        self,
        data: Any = None,
        *,
        top: int = 4,
        labels: Mapping[str, str] | None = None,
        select: float | None = None,
        favourable: Any = None,
        unseen: str = "raise",
    ) -> pd.DataFrame:
        """For each row with an adverse decision, the variables that count against it most.

        A variable counts against a row if its terms together contribute less than they do, on average, among the
        training rows that were selected. A term of several variables is shared equally among them. An offset is never
        a reason. A fit that makes no decision gives reasons for every row, against the average training row.

        Parameters
        ----------
        data, unseen
            As in `predict`.
        top : int
            The most reasons to give.
        labels : dict, optional
            From a variable, or a term such as ``"I(debt / income)"``, to your wording for it. Those that share a
            wording count as one reason.
        select : float, optional
            As in `decide`.
        favourable : "high", "low" or a label of the response, optional
            A fit that makes no decision needs it.

        Returns
        -------
        pandas.DataFrame
            The reasons, the worst first, in `reason_1` and so on. A cell with no reason is missing. With an offset,
            `offset_share` is its share of all that counts against the row.

        Examples
        --------
        >>> import fairstats as fs
        >>> loans = fs.datasets.load("mortgages")
        >>> fit = fs.fair_glm("deny ~ pirat + lvrat + chist", loans, sensitive="afam", blind=True, eps=1, select=0.8,
        ...                   favourable="no")
        >>> fit.reasons(loans, top=2).dropna().iloc[0].tolist()
        ['chist', 'lvrat']
        """
        self._require_sum_of_terms("reasons")
        fit = predicting.with_share(self._fit, self._details, data, select, unseen)
        return reason_table(fit, self._details, data, top, favourable, labels, is_strict(unseen))

    def drivers(
        self,
        data: Any = None,
        *,
        reference: Mapping[str, Any] | None = None,
        bins: Mapping[str, Any] | None = None,
        min_share: float = 0.02,
        unseen: str = "raise",
    ) -> pd.DataFrame:
        """Each term's part in each group's gap in the mean score, and how well it alone tells who is in the group.

        Parameters
        ----------
        data, unseen
            As in `audit`. The rows must be in memory.
        reference : dict, optional
            From attribute to the group to compare with. The default is the fit's own; or else the group with the best
            mean score, or the largest group if the fit makes no decision.
        bins, min_share
            As in `fair_audit`.

        Returns
        -------
        pandas.DataFrame
            By (attribute, group, term), the largest part first. `contribution` is the term's mean contribution in the
            group less that in the `reference`. These add up to the gap, and `share` is each as a share of it.
            `proxy_auc` is 0.5 for a term that says nothing about who is in which of the two groups, and 1 for one
            that tells them apart.

        Examples
        --------
        >>> import fairstats as fs
        >>> loans = fs.datasets.load("mortgages")
        >>> fit = fs.fair_glm("deny ~ pirat + lvrat + chist", loans, sensitive="afam", blind=True, eps=1)
        >>> fit.drivers().loc[("afam", "yes"), "share"].round(2).to_dict()
        {'chist': 0.52, 'lvrat': 0.32, 'pirat': 0.17}
        """
        self._require_sum_of_terms("drivers")
        strict = is_strict(unseen)
        return driver_table(self._fit, self._audited(data), strict, reference, bins, min_share)

    def _require_sum_of_terms(self, purpose: str) -> None:
        """An explanation needs one score, which is a sum over the model's terms."""
        if not self._has_one_score:
            raise InputError(
                f"A model of several classes has a score for each, and so has no {purpose}. Fit one class against the "
                "rest."
            )
        if self._fit.kernel is not None:
            raise InputError(f"A kernel mixes all terms together, so it has no {purpose}. Boosted trees do.")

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
        neutral: bool = False,
        **options: Any,
    ) -> Audit:
        """Audit the predictions, beside those of the plain fit, and of one with the attributes added.

        On new rows, the audit's `bounds` says whether each of the fit's is met.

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
        neutral : bool
            Audit the neutral predictions, as `predict` gives them.
        **options
            `threshold`, `reference`, `favourable`, `inclusive`, `select`, `bins`, `intersections`, `min_share`,
            `ratio_limit` and `level`, as in `fair_audit`. The first three default to the fit's own, if it has them.

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_ols("wage ~ education + union", wages, sensitive="gender", eps=0.05)
        >>> fit.audit(threshold=10, favourable="high").groups["rate"].round(2).tolist()
        [0.3, 0.4]
        """
        audited = self._audited(data, weights=weights, counts=counts, by=by, controls=controls, cluster=cluster)
        return self._audit(audited, is_strict(unseen), neutral, options)

    def _audit(
        self, audited: AuditData, strict: bool, neutral: bool, options: dict[str, Any], alone: bool = False
    ) -> Audit:
        if not check_flag("neutral", neutral):
            return audit_fit(self._fit, self._details, audited, strict, options, self._out_of_fold, alone=alone)
        if self._fit.family.response in ("ordered", "classes"):
            raise InputError("Audit one class's neutral predictions by passing their column to fair_audit.")
        mix = predicting.neutral_mix(self._fit.predictor, self._details)
        return audit_fit(self._fit, self._details, audited, strict, options, None, mix=mix, alone=alone)

    def plot(self, kind: str = "groups", ax: Axes | None = None, *, data: Any = None, **options: Any) -> Axes:
        """Draw the predictions by group, their gaps, the residuals or the trade-off.

        Parameters
        ----------
        kind : str
            ``"groups"``: predictions by group. ``"gaps"``: impact ratios with intervals, or gaps in the mean if
            there is no decision and no `favourable`. ``"residuals"``, ``"qq"``
            and ``"spread"``: residuals against predictions, against normal quantiles, and their size against
            predictions, thinned to 5,000 rows with the extremes kept. For a regression, ``"frontier"``: error against
            the first bound's value, on the training rows. For trees, ``"rounds"``: error out of fold as they grew.
            ``"effect"``: the mean prediction if every row had each value of one `variable`, beside the plain fit's.
        ax : matplotlib.axes.Axes, optional
            Where to draw. It is returned.
        data, **options
            As in `audit`. Plots of residuals take `resid`, which is "response", "pearson" or "deviance". The default is
            "response", and "pearson" for ``"spread"``. ``"effect"`` takes `variable`, and `alpha` for its band.

        Examples
        --------
        >>> import fairstats as fs
        >>> wages = fs.datasets.load("wages")
        >>> fit = fs.fair_ols("wage ~ education + union", wages, sensitive="gender", eps=0.05)
        >>> fit.plot("frontier").get_xlabel()
        'CoD'
        """
        check_choice("kind", kind, ("groups", "gaps", "residuals", "qq", "spread", "effect", self._own_plot))
        if kind == self._own_plot:
            refuse_options(f"plot({kind!r}) shows the training rows, and", data=data, **options)
            return self._plot_own(ax)

        weighing = {role: options.pop(role, None) for role in ("weights", "counts")}
        if kind == "gaps":  # no other has intervals
            weighing["cluster"] = options.pop("cluster", None)
        audited = self._audited(data, **weighing)
        strict = is_strict(options.pop("unseen", "raise"))
        if kind in ("groups", "gaps"):
            audit = self._audit(audited, strict, options.pop("neutral", False), options, alone=True)
            return audit.plot("groups" if kind == "groups" else None, ax)
        if kind == "effect":
            return self._plot_effect(audited, strict, options, ax)
        return self._plot_residuals(kind, audited, strict, options, ax)

    def _errors_of_effect(self) -> EffectErrors | None:
        """What the band of an effect's plot needs, if the model has standard errors."""
        return None

    def _plot_effect(self, audited: AuditData, strict: bool, options: dict[str, Any], ax: Axes | None) -> Axes:
        variable = options.pop("variable", None)
        alpha = check_number("alpha", options.pop("alpha", 0.05), 0, 1, strict=True)
        refuse_options("plot('effect')", **options)
        if not self._has_one_score:
            raise InputError("A model of several classes has a curve for each. Use get_margeff, or predict on a grid.")
        curve = effect_curve(self._fit, self._details, audited, strict, variable, self._errors_of_effect(), alpha)
        return plot_effect(self._fit, curve, alpha, ax)

    def _plot_residuals(
        self, kind: str, audited: AuditData, strict: bool, options: dict[str, Any], ax: Axes | None
    ) -> Axes:
        resid = options.pop("resid", "pearson" if kind == "spread" else "response")
        check_choice("resid", resid, RESIDUALS)
        refuse_options(f"plot({kind!r})", **options)
        response = audited.design.outcome
        if not set(response.variables) <= set(audited.source.names):
            raise InputError(f"Residuals need the response, {response.name}, in the data.")
        return plot_residuals(kind, resid, audited.source, self._fitted_and_residual(resid, strict), ax)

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
        audit = self.audit(data, **options)
        draw_residuals = None
        if "bias" in audit.groups and self._has_one_score and not options.get("neutral"):
            draw_residuals = partial(self.plot, "residuals", data=data, unseen=options.get("unseen", "raise"))
        return self._report(path, title, audit, draw_residuals)

    @abstractmethod
    def _plot_own(self, ax: Axes | None) -> Axes: ...

    @abstractmethod
    def _report(
        self, path: PathLike, title: str | None, audit: Audit, draw_residuals: Callable[[Axes], object] | None
    ) -> Path: ...
