"""The results of `fair_pca`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from fairstats.audit.options import AuditOptions
from fairstats.core.parts import Data
from fairstats.errors import InputError, check_choice, check_integer, refuse_options
from fairstats.files import PathLike
from fairstats.model.results import Results, is_strict, predict_new_rows
from fairstats.pca import figures, text
from fairstats.pca.audit import ReductionAudit, audit_reduction
from fairstats.pca.details import AnyPCADetails
from fairstats.pca.fit import PCAFit, SavedPCADetails
from fairstats.pca.saving import pca_to_data
from fairstats.render import plots
from fairstats.render.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class PCAResults(Results[PCAFit, AnyPCADetails]):
    """A fitted fair reduction. It is immutable: each attribute gives a fresh object."""

    _saved_details = SavedPCADetails

    def _to_data(self) -> Data:
        return pca_to_data(self._fit, cast(SavedPCADetails, self._details))

    @property
    def _components(self) -> list[str]:
        return self._fit.projection.component_names

    @property
    def beta(self) -> float:
        """The penalty that was given, or found from `eps`. NaN for blind and minimax reductions."""
        return self._fit.beta

    @property
    def cod(self) -> float:
        """The share of the scores' total variance that the sensitive attributes explain."""
        return self._fit.projection.cod

    @property
    def correlations(self) -> pd.DataFrame:
        """(components, sensitive columns)."""
        names = self._fit.predictor.design.sensitive.names
        return pd.DataFrame(self._fit.projection.correlations.T, self._components, names, copy=True)

    @property
    def loadings(self) -> pd.DataFrame:
        """(columns, components). With a kernel the columns are its features."""
        loadings = self._fit.projection.loadings
        names = self._fit.predictor.design.predictors.names
        if self._fit.kernel is not None:
            names = [f"feature{position + 1}" for position in range(len(loadings))]
        return pd.DataFrame(loadings, names, self._components, copy=True)

    @property
    def explained_variance(self) -> pd.Series:
        """Each score's variance, with divisor n - 1 as in scikit-learn."""
        return pd.Series(self._fit.projection.variance * (self.nobs / (self.nobs - 1)), self._components)

    @property
    def explained_variance_ratio(self) -> pd.Series:
        """Each score's variance over the total variance of the columns."""
        return pd.Series(self._fit.projection.variance / self._fit.total_variance, self._components)

    @property
    def reconstruction_error(self) -> pd.DataFrame:
        """By (attribute, group), on the training rows: n, the mean squared error, and plain PCA's."""
        return self._details.errors.copy()

    @property
    def scores(self) -> pd.DataFrame:
        """(rows used, components), under the data's index; lazy if the rows came from Dask."""
        return self._on_training("scores", self._fit.predictor.predict, self._components)

    def transform(self, data: Any, *, unseen: str = "raise") -> pd.DataFrame:
        """Scores for new rows, which need their sensitive attributes unless the reduction is blind or minimax.

        Parameters
        ----------
        data : frame, dict or Parquet path
            Any source that a fit takes. A row with a missing value gets NaN.
        unseen : {"raise", "nan"}
            What to do with a level that training did not see.

        Examples
        --------
        >>> import fairstats as fs
        >>> people = fs.datasets.load("personality").dropna()[:300]
        >>> pca = fs.fair_pca(people, sensitive="gender", d=2)
        >>> pca.transform(people[:5]).shape
        (5, 2)
        """
        return predict_new_rows(data, self._fit.predictor, unseen, self._components)

    def inverse_transform(self, scores: Any) -> pd.DataFrame:
        """Columns rebuilt from scores, in their own units. What was removed is not put back.

        Parameters
        ----------
        scores : frame or array of shape (rows, components)
            A frame's columns are matched by name if it has the components' names.

        Examples
        --------
        >>> import fairstats as fs
        >>> people = fs.datasets.load("personality").dropna()[:300]
        >>> pca = fs.fair_pca(people, sensitive="gender", d=2)
        >>> pca.inverse_transform(pca.scores).shape
        (300, 27)
        """
        fit = self._fit
        names = self._components
        if fit.kernel is not None:
            raise InputError("Scores of a kernel reduction cannot be mapped back to the original columns.")
        if hasattr(scores, "map_partitions"):  # a Dask frame
            return scores.map_partitions(_rebuild, fit, names, meta=_rebuild(scores._meta, fit, names))
        return _rebuild(scores, fit, names)

    def summary(self) -> Summary:
        """Each component beside plain PCA's, and the error by group, as text, HTML or LaTeX.

        Examples
        --------
        >>> import fairstats as fs
        >>> people = fs.datasets.load("personality").dropna()[:300]
        >>> pca = fs.fair_pca(people, sensitive="gender", d=2)
        >>> pca.summary().title
        'Fair principal components'
        """
        return text.summary(self._fit, self._details)

    def audit(self, data: Any = None, *, bins: Any = None, unseen: str = "raise", seed: int = 0) -> ReductionAudit:
        """Try to recover each attribute from the scores with linear and boosted-tree probes.

        Parameters
        ----------
        data : optional
            Rows to probe. The default is the training rows.
        bins : dict, optional
            Groups numeric attributes, as in `fair_audit`.
        unseen : {"raise", "nan"}
            With "nan", rows with a level that training did not see are left out.
        seed : int
            For the sample of rows, the folds and the trees.

        Examples
        --------
        >>> import fairstats as fs
        >>> people = fs.datasets.load("personality").dropna()[:300]
        >>> pca = fs.fair_pca(people, sensitive="gender", d=2)
        >>> pca.audit().attributes["metric"].tolist()
        ['AUC']
        """
        options = AuditOptions(bins=bins, intersections=False)
        strict = is_strict(unseen)
        seed = check_integer("seed", seed, 0)
        audited = self._audited(data)
        return audit_reduction(self._fit, self._details.plain, audited, options, strict, seed)

    def plot(self, kind: str = "scree", ax: Any = None, *, data: Any = None, by: str | None = None) -> Any:
        """Draw on `ax`, or on new axes, and return them.

        Parameters
        ----------
        kind : {"scree", "loadings", "scores", "frontier"}
            "scores" shows the first two components by group, before and after, and so takes and returns a
            pair of axes. "frontier" is the variance kept against the CoD.
        ax : matplotlib.axes.Axes, optional
            Where to draw.
        data : optional
            Rows for "scores". The default is the training rows.
        by : str, optional
            The attribute that colours "scores". The default is the first.

        Examples
        --------
        >>> import fairstats as fs
        >>> people = fs.datasets.load("personality").dropna()[:300]
        >>> pca = fs.fair_pca(people, sensitive="gender", d=2)
        >>> before, after = pca.plot("scores")
        >>> after.get_title()
        'Fair reduction, by gender'
        """
        check_choice("kind", kind, ("scree", "loadings", "scores", "frontier"))
        if kind == "scores":
            return self._plot_before_and_after(data, by, ax)
        refuse_options(f"plot({kind!r})", data=data, by=by)
        if kind == "scree":
            return figures.plot_scree(self._fit, self._details, ax)
        if kind == "loadings":
            return figures.plot_loadings(self._fit, ax)
        return figures.plot_frontier(self._fit, self._details, ax)

    def _plot_before_and_after(self, data: Any, by: str | None, pair: Any) -> Any:
        if pair is None:
            pair = plots.pair_of_axes()
        elif np.shape(pair) != (2,):
            raise InputError('plot("scores") draws before and after, so ax must be a pair of axes.')
        before, after = pair
        self._plot_plain_scores(data, by, before)
        self._plot_fair_scores(data, by, after)
        return pair

    def _plot_plain_scores(self, data: Any, by: str | None, ax: Axes) -> Axes:
        return figures.plot_scores(self._details.plain, "Plain PCA", self._audited(data), by, ax)

    def _plot_fair_scores(self, data: Any, by: str | None, ax: Axes) -> Axes:
        return figures.plot_scores(self._fit.projection, "Fair reduction", self._audited(data), by, ax)

    def report(
        self, path: PathLike, data: Any = None, *, title: str = "Fair principal components", **options: Any
    ) -> Path:
        """Write one self-contained HTML page.

        Parameters
        ----------
        path : str or path
            The file to write, which is returned.
        title : str
            The page's heading.
        data, **options
            As in `audit`. A loaded reduction needs `data`.

        Examples
        --------
        >>> import fairstats as fs
        >>> people = fs.datasets.load("personality").dropna()[:300]
        >>> pca = fs.fair_pca(people, sensitive="gender", d=2)
        >>> pca.report("components.html").name
        'components.html'
        """
        audit = self.audit(data, **options)
        caption = "The first scores of {}. Large markers are the groups' means."
        plain_scores = plots.picture(caption.format("plain PCA"), partial(self._plot_plain_scores, data, None))
        fair_scores = plots.picture(caption.format("this reduction"), partial(self._plot_fair_scores, data, None))
        return text.report(
            path, title, self._fit, self._details, audit, plain_scores=plain_scores, fair_scores=fair_scores
        )


def _rebuild(scores: Any, fit: PCAFit, names: Sequence[str]) -> pd.DataFrame:
    """The columns that some scores stand for. A Series is one row, unless there is only one component."""
    if isinstance(scores, pd.Series):
        scores = scores.to_frame() if len(names) == 1 else scores.to_frame().T
    if isinstance(scores, pd.DataFrame) and set(names) <= set(scores.columns):
        scores = scores[list(names)]
    try:
        values = np.atleast_2d(np.asarray(scores, dtype=float))
    except (TypeError, ValueError):
        raise InputError("scores must be numbers.") from None
    if values.ndim != 2 or values.shape[1] != len(names):
        raise InputError(f"scores must have {len(names)} columns, but has shape {values.shape}.")
    predictor = fit.projection.predictor
    column_means = predictor.centre[-len(fit.scales) :]
    rebuilt = values @ fit.projection.loadings.T / fit.scales + column_means
    index = scores.index if isinstance(scores, pd.DataFrame) else None
    return pd.DataFrame(rebuilt, index, predictor.design.predictors.names)
