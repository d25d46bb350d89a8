"""How well each sensitive attribute can be told from a reduction's scores, and from plain PCA's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairstats.audit import running
from fairstats.audit.options import AuditOptions
from fairstats.audit.reading.grouping import Attribute
from fairstats.core.arrays import Array
from fairstats.core.moments import Moments, cod, cod_on_first
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source, merge_dicts, sample_rows
from fairstats.formula.design import Terms
from fairstats.formula.model_data import term_columns
from fairstats.model.auditing.rows import AuditData
from fairstats.pca.auditing.probes import MAX_ROWS, Probe, probe
from fairstats.pca.fit import Projection
from fairstats.predictors.linear import LinearPredictor


def attributes_of(audited: AuditData, options: AuditOptions) -> tuple[Source, Sequence[Attribute]]:
    """The rows to audit, and their attributes as an audit groups them."""
    source, columns = audited.with_predictions([], lambda chunk: np.empty((len(chunk), 0)))
    return source, running.scan(source, replace(columns, outcome=None), options)[1]


@dataclass(frozen=True, eq=False)
class _ScoreMatrix:
    """Lays rows out as [weight, attributes, fair scores, plain scores]. Workers get it, so it holds no rows."""

    roles: Roles
    attributes: Sequence[Attribute]
    fair: LinearPredictor
    plain: LinearPredictor
    strict: bool
    terms: Mapping[tuple[str, ...], Terms]

    @property
    def n_scores(self) -> int:
        return len(self.fair.intercept) + len(self.plain.intercept)

    @property
    def fair_columns(self) -> Array:
        """Counted from the end, as are `plain_columns`. So they pick from anything that ends with the scores."""
        return np.arange(-self.n_scores, -len(self.plain.intercept))

    @property
    def plain_columns(self) -> Array:
        return np.arange(-len(self.plain.intercept), 0)

    def rows(self, chunk: Chunk) -> Array:
        """Those that have all their scores."""
        return self._scored(chunk)[1]

    def _scored(self, chunk: Chunk) -> tuple[Chunk, Array]:
        """The rows that have all their scores: as they came, and laid out."""
        chunk = self.roles.usable(chunk, ())
        weights = self.roles.weights_of(chunk)
        if weights is None:
            weights = np.ones(len(chunk))
        targets = [_target(attribute, chunk) for attribute in self.attributes]
        scores = [predictor.predict(chunk, strict=self.strict) for predictor in (self.fair, self.plain)]
        rows = np.column_stack([weights, *targets, *scores])
        is_scored = np.flatnonzero(~np.isnan(rows[:, -self.n_scores :]).any(axis=1))
        return chunk.take(is_scored), rows[is_scored]

    def moments(self, chunk: Chunk) -> dict[str, Moments]:
        """For each attribute, where it is known: the moments of its value, terms or indicators, and the scores."""
        chunk, rows = self._scored(chunk)
        by_attribute = {}
        for position, attribute in enumerate(self.attributes, 1):
            regressors = rows[:, [position]]
            if own_terms := self.terms.get((attribute.name,)):
                regressors = term_columns(chunk, self.fair.design, [own_terms])
            elif attribute.edges is None:
                regressors = regressors == np.arange(1, len(attribute.labels))
            is_known = ~np.isnan(rows[:, position] + regressors.sum(axis=1))
            known = rows[is_known]
            regressors = regressors[is_known]
            moments = Moments.of([(np.hstack([regressors, known[:, -self.n_scores :]]), known[:, 0])])
            if moments is not None:
                by_attribute[attribute.name] = moments
        return by_attribute


def recovery_table(
    fair: Projection, plain: Projection, audited: AuditData, options: AuditOptions, strict: bool, seed: int
) -> pd.DataFrame:
    """The table of `ReductionAudit.attributes`. The CoDs are from all the rows, and the probes from a sample."""
    source, attributes = attributes_of(audited, options)
    roles = audited.roles
    matrix = _ScoreMatrix(roles, attributes, fair.predictor, plain.predictor, strict, audited.terms)
    moments = source.reduce(matrix.moments, merge_dicts) or {}
    repeated = source.derive(lambda chunk: chunk.take(roles.repeated(chunk, "A reduction's audit")))
    sample = sample_rows(repeated, matrix.rows, MAX_ROWS, seed)

    table = []
    for position, attribute in enumerate(attributes, 1):
        fair_cod, plain_cod = _cods(moments[attribute.name], matrix)
        attempt = _try_to_recover(attribute, sample[:, matrix.fair_columns], sample[:, position], seed)
        plain_attempt = _Attempt.of(sample[:, matrix.plain_columns], attempt.target, attempt.categorical, seed)
        table.append(
            {
                "cod": fair_cod,
                "metric": attempt.trees.metric,
                "linear_probe": attempt.linear.score,
                "tree_probe": attempt.trees.score,
                "recovered": attempt.succeeds,
                "recovered_by": attempt.recovered_by,
                "unprobed": attempt.trees.left_out,
                "plain_cod": plain_cod,
                "plain_linear_probe": plain_attempt.linear.score,
                "plain_tree_probe": plain_attempt.trees.score,
            }
        )
    return pd.DataFrame(table, pd.Index([attribute.name for attribute in attributes], name="attribute"))


def _is_continuous(attribute: Attribute) -> bool:
    return attribute.edges is not None and not attribute.by_value


def _target(attribute: Attribute, chunk: Chunk) -> Array:
    """A number's values, or else group positions; NaN where unknown."""
    codes = attribute.codes(chunk)
    values = chunk.columns[attribute.name].values if _is_continuous(attribute) else codes
    return np.where(codes < 0, np.nan, values)


def _cods(moments: Moments, matrix: _ScoreMatrix) -> tuple[float, float]:
    """The share of the fair scores' total variance that an attribute explains, and the share of the plain ones'."""
    variances = moments.sd**2
    n_regressors = len(variances) - matrix.n_scores
    explained = variances[n_regressors:] * cod_on_first(moments.rough_root(), n_regressors)

    def cod_of(columns: Array) -> float:
        return cod(explained[columns].sum(), variances[columns].sum())

    return cod_of(matrix.fair_columns), cod_of(matrix.plain_columns)


@dataclass(frozen=True, eq=False)
class _Attempt:
    """Both probes of one target."""

    target: Array
    categorical: bool
    linear: Probe
    trees: Probe

    @classmethod
    def of(cls, scores: Array, target: Array, categorical: bool, seed: int) -> "_Attempt":
        linear = probe(scores, target, categorical, trees=False, seed=seed)
        trees = probe(scores, target, categorical, trees=True, seed=seed)
        return cls(target, categorical, linear, trees)

    @property
    def succeeds(self) -> bool:
        return self.trees.succeeds or self.linear.succeeds

    @property
    def recovered_by(self) -> str:
        if self.trees.succeeds:
            return "trees"
        return "linear" if self.linear.succeeds else ""


def _try_to_recover(attribute: Attribute, scores: Array, target: Array, seed: int) -> _Attempt:
    """Scores can show which bin a number is in and leave its mean alone. So if its value is hidden, try its bins."""
    attempt = _Attempt.of(scores, target, not _is_continuous(attribute), seed)
    if attempt.categorical or attempt.succeeds:
        return attempt
    assert attribute.edges is not None
    bins = np.where(np.isnan(target), np.nan, np.searchsorted(attribute.edges, target, side="right"))
    on_bins = _Attempt.of(scores, bins, True, seed)
    return on_bins if on_bins.succeeds else attempt
