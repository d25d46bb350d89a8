"""The results of `fair_pca`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairstats.audit.options import Options
from fairstats.audit.reduction import ReductionAudit
from fairstats.core.arrays import Array
from fairstats.design.sampling import sample_rows
from fairstats.design.sources import Chunk
from fairstats.errors import InputError, check_choice, check_integer, refuse_options
from fairstats.files import PathLike
from fairstats.render import plots
from fairstats.render.summary import Summary
from fairstats.results import base, reduction_text, storage
from fairstats.results.records import Reduction, ReductionDetails, SavedReductionDetails
from fairstats.results.reduction_audit import attributes_of, audit_reduction
from fairstats.results.subjects import Subjects

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLOTTED_ROWS = 3_000


@dataclass(frozen=True, eq=False, repr=False)
class PCAResults(base.Printable):
    """A fitted fair reduction. It is immutable: each attribute gives a fresh object."""

    _record: Reduction
    _details: ReductionDetails

    @property
    def _components(self) -> list[str]:
        return reduction_text.component_names(self._record.projection)

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._record.census.used

    @property
    def dropped(self) -> int:
        """The number of rows dropped for a missing value or a zero weight."""
        return self._record.census.dropped

    @property
    def beta(self) -> float:
        """The penalty that was given, or found from `eps`. NaN for blind and minimax reductions."""
        return self._record.beta

    @property
    def cod(self) -> float:
        """The share of the scores' total variance that the sensitive attributes explain."""
        return self._record.projection.cod

    @property
    def correlations(self) -> pd.DataFrame:
        """(components, sensitive columns)."""
        projection = self._record.projection
        return pd.DataFrame(
            projection.correlations.T, self._components, projection.map.design.sensitive.names, copy=True
        )

    @property
    def loadings(self) -> pd.DataFrame:
        """(columns, components). With a kernel the columns are its features."""
        projection = self._record.projection
        names = (
            projection.map.design.predictors.names
            if self._record.kernel is None
            else [f"feature{at + 1}" for at in range(len(projection.loadings))]
        )
        return pd.DataFrame(projection.loadings, names, self._components, copy=True)

    @property
    def explained_variance(self) -> pd.Series:
        """Each score's variance, with divisor n - 1 as in scikit-learn."""
        return pd.Series(self._record.projection.variance * (self.nobs / (self.nobs - 1)), self._components)

    @property
    def explained_variance_ratio(self) -> pd.Series:
        """Each score's variance over the total variance of the columns."""
        return pd.Series(self._record.projection.variance / self._record.total_variance, self._components)

    @property
    def reconstruction_error(self) -> pd.DataFrame:
        """By (attribute, group), on the training rows: n, the mean squared error, and plain PCA's."""
        return self._details.errors.frame()

    @property
    def scores(self) -> pd.DataFrame:
        """(rows used, components), under the data's index; lazy if the rows came from Dask."""
        rows = base.training_rows(self._details.rows, "scores")
        return base.on_training(rows, self._record.projection.map.apply, self._components)

    def transform(self, data: Any, *, unseen: str = "raise") -> pd.DataFrame:
        """Scores for new rows, which need their sensitive attributes unless the reduction is blind or minimax.

        A row with a missing value gets NaN, as does one with an unseen level if ``unseen="nan"``.
        """
        return base.on_new(data, self._record.projection.map, unseen, self._components)

    def inverse_transform(self, scores: Any) -> pd.DataFrame:
        """Columns rebuilt from (rows, components) scores, in their own units. What was removed is not put back."""
        record, names = self._record, self._components
        if record.kernel is not None:
            raise InputError("Scores of a kernel reduction cannot be mapped back to the original columns.")
        if hasattr(scores, "map_partitions"):
            return scores.map_partitions(_rebuild, record, names, meta=_rebuild(scores._meta, record, names))
        return _rebuild(scores, record, names)

    def summary(self) -> Summary:
        """Each component beside plain PCA's, and the error by group, as text, HTML or LaTeX."""
        return reduction_text.summary(self._record, self._details)

    def _subjects(self, data: Any) -> Subjects:
        return Subjects.of(self._record.projection.map.design, self._record.roles, self._details.rows, data)

    def audit(self, data: Any = None, *, bins: Any = None, unseen: str = "raise", seed: int = 0) -> ReductionAudit:
        """Try to recover each attribute from the scores with linear and boosted-tree probes.

        `data` defaults to the training rows. `bins` groups numeric attributes, as in `fair_audit`.
        """
        options, strict = Options(bins=bins, intersections=False), base.is_strict(unseen)
        return audit_reduction(
            self._record, self._details.plain, self._subjects(data), options, strict, check_integer("seed", seed, 0)
        )

    def plot(self, kind: str = "scree", ax: Any = None, *, data: Any = None, by: str | None = None) -> Any:
        """Draw on `ax`, or on new axes, and return them.

        Parameters
        ----------
        kind : {"scree", "scores", "frontier"}
            "scores" shows the first two components by group, before and after, and so takes and returns a
            pair of axes. "frontier" is the variance kept against the CoD.
        data : optional
            Rows for "scores". The default is the training rows.
        by : str, optional
            The attribute that colours "scores". The default is the first.
        """
        check_choice("kind", kind, ("scree", "scores", "frontier"))
        if kind != "scores":
            refuse_options(f"plot({kind!r})", data=data, by=by)
            return (reduction_text.plot_scree if kind == "scree" else reduction_text.plot_frontier)(
                self._record, self._details, ax
            )
        if ax is not None and np.shape(ax) != (2,):
            raise InputError('plot("scores") draws before and after, so ax must be a pair of axes.')
        pair = plots.pair_of_axes() if ax is None else ax
        for fair, axes in enumerate(pair):
            self._plot_scores(bool(fair), data, by, axes)
        return pair

    def _plot_scores(self, fair: bool, data: Any, by: str | None, ax: Axes) -> Axes:
        source, attributes = attributes_of(self._subjects(data), Options())
        named = {attribute.name: attribute for attribute in attributes}
        check_choice("by", by or attributes[0].name, named)
        attribute, linear = (
            named[by or attributes[0].name],
            (self._record.projection if fair else self._details.plain).map,
        )

        def compute(chunk: Chunk) -> Array:
            rows = np.c_[attribute.codes(chunk), linear.apply(chunk, strict=False)[:, :2]]
            return rows[(rows[:, 0] >= 0) & ~np.isnan(rows[:, 1])]

        rows = sample_rows(source, compute, PLOTTED_ROWS)
        second = {"PC2": rows[:, 2]} if rows.shape[1] > 2 else {"Group": rows[:, 0]}
        groups = pd.Series(pd.Categorical.from_codes(rows[:, 0].astype(int), list(attribute.labels)))
        title = f"{'Fair reduction' if fair else 'Plain PCA'}, by {attribute.name}"
        return plots.scatter(pd.DataFrame({"PC1": rows[:, 1], **second}), groups, ax, title)

    def report(
        self, path: PathLike, data: Any = None, *, title: str = "Fair principal components", **options: Any
    ) -> Path:
        """Write one self-contained HTML page. `data` and the other options go to `audit`."""
        audit = self.audit(data, **options)
        pictures = [
            plots.picture(
                f"The first scores {when}. Large markers are the groups' means.",
                partial(self._plot_scores, fair, data, None),
            )
            for fair, when in ((False, "of plain PCA"), (True, "of this reduction"))
        ]
        return reduction_text.report(path, title, self._record, self._details, audit, pictures)

    def save(self, path: PathLike) -> Path:
        """Write the reduction, without its training rows, for `fairstats.load`. It appears whole or not at all."""
        base.warn_of_landmarks(self._record.kernel)
        return storage.write(
            path,
            (self._record, SavedReductionDetails(self._details.plain, self._details.errors, self._details.frontier)),
        )


def _rebuild(scores: Any, record: Reduction, names: Sequence[str]) -> pd.DataFrame:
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
    linear = record.projection.map
    rebuilt = values @ record.projection.loadings.T / record.scales + linear.centre[-len(record.scales) :]
    return pd.DataFrame(
        rebuilt, scores.index if isinstance(scores, pd.DataFrame) else None, linear.design.predictors.names
    )
