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
from fairstats.model.auditing.rows import AuditData
from fairstats.model.results import Results, is_strict, predict_new_rows
from fairstats.pca import figures, text
from fairstats.pca.audit import ReductionAudit, audit_reduction
from fairstats.pca.details import AnyPCADetails
from fairstats.pca.fit import PCAFit, SavedPCADetails
from fairstats.pca.saving import pca_to_data
from fairstats.render import plots
from fairstats.render.summary import Summary

if TYPE_CHECKING:
    pass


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
    def bounds(self) -> pd.DataFrame:
        """Under `Recovery`, a row for each attribute: the `limit`, and the AUC `achieved` for its easiest `group`.

        That is on rows that neither the scores nor the probes were fitted to. `achieved_low` and `achieved_high` are
        the ends of its 95% interval, and `unbounded` is plain PCA's.
        """
        if self._fit.recovery is None:
            raise InputError("This reduction has no bound on recovery. Its audit() shows what the scores reveal.")
        return self._fit.recovery.table

    @property
    def cod(self) -> float:
        """The share of the scores' total variance that the attributes explain, beyond any legitimate factors."""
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
        """Each score's variance, with divisor n - 1 as in scikit-learn. After a transport, it is the variance
        of the columns that the score explains."""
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

    def plot(
        self, kind: str = "scree", ax: Any = None, *, data: Any = None, by: str | None = None, components: Any = None
    ) -> Any:
        """Draw on `ax`, or on new axes, and return them.

        Parameters
        ----------
        kind : {"scree", "loadings", "scores", "biplot", "frontier"}
            "scores" shows two components by group, before and after, and so takes and returns a pair of axes. "biplot"
            shows them after, with arrows for the columns. "frontier" is the variance kept against the CoD, or under
            `Recovery` against the AUC.
        ax : matplotlib.axes.Axes, optional
            Where to draw.
        data : optional
            Rows for "scores" and "biplot". The default is the training rows.
        by : str, optional
            The column that colours them. The default is the first attribute.
        components : pair of int, optional
            Which two they show, counted from 1. The default is the first two.

        Examples
        --------
        >>> import fairstats as fs
        >>> people = fs.datasets.load("personality").dropna()[:300]
        >>> pca = fs.fair_pca(people, sensitive="gender", d=2)
        >>> before, after = pca.plot("scores")
        >>> after.get_title()
        'Fair reduction, by gender'
        """
        check_choice("kind", kind, ("scree", "loadings", "scores", "biplot", "frontier"))
        if kind in ("scores", "biplot"):
            pair = figures.checked_pair(components, len(self._components))
            is_extra = isinstance(by, str) and by not in self._fit.predictor.design.attributes
            audited = self._audited(data, also=[by] if is_extra else [])
            if kind == "biplot":
                return figures.plot_biplot(self._fit, audited, by, pair, ax)
            return self._plot_before_and_after(audited, by, pair, ax)
        refuse_options(f"plot({kind!r})", data=data, by=by, components=components)
        if kind == "scree":
            return figures.plot_scree(self._fit, self._details, ax)
        if kind == "loadings":
            return figures.plot_loadings(self._fit, ax)
        return figures.plot_frontier(self._fit, self._details, ax)

    def _plot_before_and_after(self, audited: AuditData, by: str | None, pair: tuple[int, ...], axes: Any) -> Any:
        if axes is None:
            axes = plots.pair_of_axes()
        elif np.shape(axes) != (2,):
            raise InputError('plot("scores") draws before and after, so ax must be a pair of axes.')
        figures.plot_scores(self._details.plain, "Plain PCA", audited, by, pair, axes[0])
        figures.plot_scores(self._fit.projection, "Fair reduction", audited, by, pair, axes[1])
        return axes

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
        audited = self._audited(data)
        plain = self._details.plain
        pair = figures.most_different_pair(plain)
        plain_scores = plots.picture(
            "Plain PCA, on the components that differ most between the groups.",
            partial(figures.plot_scores, plain, "Plain PCA", audited, None, pair),
        )
        fair_scores = plots.picture(
            "The scores, on the components where plain PCA's groups differ most. Large markers are the groups' means.",
            partial(figures.plot_scores, self._fit.projection, "Fair reduction", audited, None, pair),
        )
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
