"""The rows that a search for hidden scores works on. Some make each candidate, and the others judge it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairstats.audit.options import AuditOptions
from fairstats.audit.reading.grouping import Attribute
from fairstats.core.arrays import Array
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, sample_rows
from fairstats.errors import InputError, listing
from fairstats.formula.model_data import term_columns
from fairstats.groups.attribute_values import attribute_sources, attribute_values
from fairstats.groups.sizes import BOUNDED_ROWS
from fairstats.model.auditing.rows import AuditData
from fairstats.pca.auditing.probes import MAX_ROWS, MOST_GROUPS
from fairstats.pca.auditing.recovery import attributes_of
from fairstats.pca.components import leading
from fairstats.pca.model import PCAEstimator
from fairstats.predictors.linear import LinearPredictor

MOST_FITTING_ROWS = 10_000
# Loadings are sought among so many of plain PCA's leading directions, or among three for each component.
DIRECTIONS = 150


@dataclass(frozen=True, eq=False, kw_only=True)
class SampledRows:
    """In random order, with a counted row repeated.

    Attributes
    ----------
    groups : (rows, attributes), codes as an audit groups them. NaN if unknown, or in a group too small to judge
    values : (rows, attributes), as `attribute_values` gives them
    sensitive : the design's columns for the attributes
    paper : Kose and Shen's scores
    columns : the centred and scaled columns, on the sample's basis
    """

    weights: Array
    groups: Array
    values: Array
    sensitive: Array
    paper: Array
    columns: Array

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: slice | Array) -> SampledRows:
        return SampledRows(**{name: values[rows] for name, values in vars(self).items()})


@dataclass(frozen=True, eq=False)
class RecoverySample:
    """The orthonormal `basis` is in the covariances' coordinates. `too_small` names the groups that are not judged."""

    rows: SampledRows
    attributes: Sequence[Attribute]
    basis: Array
    too_small: list[str]

    @classmethod
    def of(cls, estimator: PCAEstimator, paper: LinearPredictor, seed: int) -> RecoverySample:
        data = estimator.data
        covariance = estimator.covariances.columns
        d = len(paper.intercept)
        variances, basis = leading(covariance, min(max(DIRECTIONS, 3 * d), len(covariance)))
        basis = basis[:, variances > 1e-12 * variances[0]]
        on_columns = basis if estimator.span is None else estimator.span @ basis
        no_adjustment = np.zeros((data.design.sensitive.width, basis.shape[1]))
        coordinates = estimator.predictor(on_columns, no_adjustment, np.zeros(basis.shape[1]))

        source, attributes = attributes_of(AuditData.of(data.design, data.roles, data, None), AuditOptions())
        read = partial(_read, data.roles, attributes, paper, coordinates)
        table = sample_rows(source, read, MOST_FITTING_ROWS + MAX_ROWS, seed)
        table = np.random.default_rng(seed).permutation(table)
        widths = [1, len(attributes), len(attribute_sources(data.design)), len(data.design.sensitive.names), d]
        weights, groups, values, sensitive, scores, columns = np.hsplit(table, np.cumsum(widths))
        too_small = _drop_small_groups(groups, attributes)
        rows = SampledRows(
            weights=weights[:, 0], groups=groups, values=values, sensitive=sensitive, paper=scores, columns=columns
        )
        return cls(rows, attributes, basis, too_small)

    @property
    def _n_fitting(self) -> int:
        return min(len(self.rows) // 2, MOST_FITTING_ROWS)

    @property
    def fitting(self) -> SampledRows:
        return self.rows[: self._n_fitting]

    @property
    def judging(self) -> SampledRows:
        return self.rows[self._n_fitting :]


def _read(
    roles: Roles, attributes: Sequence[Attribute], paper: LinearPredictor, coordinates: LinearPredictor, chunk: Chunk
) -> Array:
    """The fields of `SampledRows`, side by side."""
    design = paper.design
    chunk = chunk.take(roles.repeated(chunk, "Recovery"))
    weights = replace(roles, counts=None).weights_of(chunk)
    return np.column_stack(
        [
            np.ones(len(chunk)) if weights is None else weights,
            *(attribute.codes(chunk) for attribute in attributes),
            attribute_values(design, attribute_sources(design), chunk),
            term_columns(chunk, design, [replace(design.sensitive, features=None)]),
            paper.predict(chunk),
            coordinates.predict(chunk),
        ]
    )


def _drop_small_groups(groups: Array, attributes: Sequence[Attribute]) -> list[str]:
    """Make their codes NaN, and name them. A probe's AUC for a few rows is mostly luck."""
    names = []
    for codes, attribute in zip(groups.T, attributes, strict=True):
        sizes = np.bincount(codes[codes >= 0].astype(int), minlength=len(attribute.labels))
        commonest = np.argsort(-sizes, kind="stable")[:MOST_GROUPS]
        judged = commonest[sizes[commonest] >= BOUNDED_ROWS]
        if len(judged) < 2:
            raise InputError(
                f"Recovery needs two groups of {attribute.name!r} with {BOUNDED_ROWS} rows each, to tell a probe's "
                f"success from luck. The largest have {listing(sizes[commonest].tolist())}."
            )
        codes[~np.isin(codes, judged)] = np.nan
        names += [
            f"{attribute.name}: {attribute.labels[group]}" for group in np.setdiff1d(np.flatnonzero(sizes), judged)
        ]
    return names
