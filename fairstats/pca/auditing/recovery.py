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
from fairstats.errors import InputError, listing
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
    """Lays rows out as [weight, attributes, legitimate columns, fair scores, plain scores].

    Workers get it, so it holds no rows.
    """

    roles: Roles
    attributes: Sequence[Attribute]
    fair: LinearPredictor
    plain: LinearPredictor
    strict: bool
    terms: Mapping[tuple[str, ...], Terms]
    legitimate: Terms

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

    @property
    def legitimate_columns(self) -> Array:
        return np.arange(-self.n_scores - self.legitimate.width, -self.n_scores)

    def people(self, chunk: Chunk) -> Array:
        """The rows that have all their scores, with each repeated by its count."""
        chunk = self.roles.usable(chunk, ())
        repeated = chunk.take(self.roles.repeated(chunk, "A reduction's audit"))
        return replace(self, roles=replace(self.roles, counts=None))._scored(repeated)[1]

    def _scored(self, chunk: Chunk) -> tuple[Chunk, Array]:
        """The rows that have all their scores: as they came, and laid out."""
        chunk = self.roles.usable(chunk, ())
        weights = self.roles.weights_of(chunk)
        if weights is None:
            weights = np.ones(len(chunk))
        targets = [_target(attribute, chunk) for attribute in self.attributes]
        scores = [predictor.predict(chunk, strict=self.strict) for predictor in (self.fair, self.plain)]
        legitimate = [term_columns(chunk, self.fair.design, [self.legitimate])] if self.legitimate.width else []
        rows = np.column_stack([weights, *targets, *legitimate, *scores])
        is_scored = np.flatnonzero(~np.isnan(rows[:, 1 + len(targets) :]).any(axis=1))
        return chunk.take(is_scored), rows[is_scored]

    def moments(self, chunk: Chunk) -> dict[str, Moments]:
        """For each attribute, where it is known: the moments of any legitimate columns, its own, and the scores."""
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
            moments = Moments.of(
                [(np.hstack([known[:, self.legitimate_columns], regressors, known[:, -self.n_scores :]]), known[:, 0])]
            )
            if moments is not None:
                by_attribute[attribute.name] = moments
        return by_attribute


def recovery_table(
    fair: Projection, plain: Projection, audited: AuditData, options: AuditOptions, strict: bool, seed: int
) -> pd.DataFrame:
    """The table of `ReductionAudit.attributes`. The CoDs are from all the rows, and the probes from a sample."""
    source, attributes = attributes_of(audited, options)
    design = audited.design
    if not set(design.reads(design.legitimate.factors)) <= set(audited.source.names):
        raise InputError(f"This audit needs the legitimate factors, {listing(design.term_names(design.legitimate))}.")
    matrix = _ScoreMatrix(
        audited.roles, attributes, fair.predictor, plain.predictor, strict, audited.terms, design.legitimate
    )
    moments = source.reduce(matrix.moments, merge_dicts) or {}
    sample = sample_rows(source, matrix.people, MAX_ROWS, seed)
    weights = sample[:, 0]
    fair_scores, plain_scores = (
        _less_fit(sample[:, columns], sample[:, matrix.legitimate_columns])
        for columns in (matrix.fair_columns, matrix.plain_columns)
    )

    table = []
    for position, attribute in enumerate(attributes, 1):
        fair_cod, plain_cod = _cods(moments[attribute.name], matrix)
        attempt = _try_to_recover(attribute, fair_scores, sample[:, position], weights, seed)
        plain_attempt = _Attempt.of(plain_scores, attempt.target, weights, attempt.categorical, seed, attempt.attempts)
        table.append(
            {
                "cod": fair_cod,
                "metric": attempt.trees.metric,
                "linear_probe": attempt.linear.score,
                "tree_probe": attempt.trees.score,
                "chance": attempt.trees.chance,
                "p_value": attempt.p_value,
                "recovered": bool(attempt.recovered_by),
                "recovered_by": attempt.recovered_by,
                "unprobed": attempt.trees.left_out,
                "plain_cod": plain_cod,
                "plain_linear_probe": plain_attempt.linear.score,
                "plain_tree_probe": plain_attempt.trees.score,
                "plain_p_value": plain_attempt.p_value,
            }
        )
    return pd.DataFrame(table, pd.Index([attribute.name for attribute in attributes], name="attribute"))


def _less_fit(scores: Array, legitimate: Array) -> Array:
    """What any legitimate columns leave of the scores."""
    if not legitimate.size:
        return scores
    regressors = np.c_[np.ones(len(scores)), legitimate]
    return np.asarray(scores - regressors @ np.linalg.lstsq(regressors, scores)[0])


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
    root = moments.rough_root()
    shares = cod_on_first(root, n_regressors)
    if matrix.legitimate.width:
        shares = np.maximum(shares - cod_on_first(root, matrix.legitimate.width)[-matrix.n_scores :], 0)
    explained = variances[n_regressors:] * shares

    def cod_of(columns: Array) -> float:
        return cod(explained[columns].sum(), variances[columns].sum())

    return cod_of(matrix.fair_columns), cod_of(matrix.plain_columns)


@dataclass(frozen=True, eq=False)
class _Attempt:
    """Both probes of one target. They are among so many `attempts` on its attribute."""

    target: Array
    categorical: bool
    linear: Probe
    trees: Probe
    attempts: int

    @classmethod
    def of(
        cls, scores: Array, target: Array, weights: Array, categorical: bool, seed: int, attempts: int
    ) -> "_Attempt":
        linear = probe(scores, target, weights, categorical=categorical, trees=False, seed=seed)
        trees = probe(scores, target, weights, categorical=categorical, trees=True, seed=seed)
        return cls(target, categorical, linear, trees, attempts)

    @property
    def p_value(self) -> float:
        return float(np.min([one.p_values(self.attempts).min() for one in (self.linear, self.trees)]))

    @property
    def recovered_by(self) -> str:
        """The stronger of the probes that succeed, or nothing."""
        by_name = {"trees": self.trees, "linear": self.linear}
        successful = [name for name, one in by_name.items() if one.succeeds(self.attempts)]
        return max(successful, key=lambda name: by_name[name].score, default="")


def _try_to_recover(attribute: Attribute, scores: Array, target: Array, weights: Array, seed: int) -> _Attempt:
    """Scores can show which bin a number is in and leave its mean alone. So if its value is hidden, try its bins."""
    if not _is_continuous(attribute):
        return _Attempt.of(scores, target, weights, True, seed, attempts=2)
    on_value = _Attempt.of(scores, target, weights, False, seed, attempts=4)
    if on_value.recovered_by:
        return on_value
    assert attribute.edges is not None
    bins = np.where(np.isnan(target), np.nan, np.searchsorted(attribute.edges, target, side="right"))
    on_bins = _Attempt.of(scores, bins, weights, True, seed, attempts=4)
    return on_bins if on_bins.recovered_by else on_value
