"""The audit of a fitted model: the common audit, with the plain fits beside it."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from fairstats.audit import running
from fairstats.audit.options import AuditOptions
from fairstats.audit.reading.sums import AuditColumns
from fairstats.audit.results import Audit
from fairstats.audit.tables import AuditSetup, AuditTables, Deferred, ModelContext
from fairstats.bounds.cod import Criterion
from fairstats.bounds.decisions import Decision
from fairstats.core.arrays import Array, ratio
from fairstats.data.columns import Key, Label, number_column
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source
from fairstats.errors import FairstatsWarning
from fairstats.families.base import Family
from fairstats.formula.design import Design, Terms
from fairstats.formula.model_data import ModelData
from fairstats.groups.favourable import end
from fairstats.model.auditing.bounds import bounds_table
from fairstats.model.auditing.out_of_fold import OutOfFoldScores
from fairstats.model.auditing.rows import AuditData, favourable_options, logged, response_label
from fairstats.model.auditing.sensitivity import MOST_LEVELS, sensitivity_table
from fairstats.model.fit import Baseline, PredictionFit
from fairstats.model.results import PredictionDetails
from fairstats.predictors.classes import ClassLogOdds
from fairstats.predictors.neutral import Mix
from fairstats.predictors.tree_features import digest_with_gaps

T = TypeVar("T")


def sets_cutoff(given: Mapping[str, Any]) -> bool:
    """Whether the caller's options put a cutoff in place of the fit's."""
    return given.get("threshold") is not None or given.get("select") is not None


def with_defaults(
    given: Mapping[str, Any],
    decision: Decision | None,
    references: Mapping[str, Label],
    family: Family,
    audited: AuditData,
) -> dict[str, Any]:
    """An audit's options. Those that the caller leaves out are the fit's own."""
    defaults: dict[str, Any] = {}
    if named := {name: group for name, group in references.items() if name in audited.names}:
        defaults["reference"] = named
    if decision is not None:
        defaults["favourable"] = end(decision.high)
        defaults["threshold"] = None if decision.cutoff is None or sets_cutoff(given) else decision.on_mean(family)
    return {**given, **{name: value for name, value in defaults.items() if given.get(name) is None}}


def audit_fit(
    fit: PredictionFit,
    details: PredictionDetails,
    audited: AuditData,
    strict: bool,
    given: Mapping[str, Any],
    out_of_fold: OutOfFoldScores | None,
    *,
    mix: Mix | None = None,
    alone: bool = False,
) -> Audit:
    """Audit a fit and its baselines, with the options `given`. If `alone`, it has only what a plot needs.

    The training rows are audited by their scores `out_of_fold`, if the fit has those. With a `mix` of attributes, the
    predictions are the neutral ones.
    """
    baselines = () if alone else details.baselines
    training = (out_of_fold is not None or not alone) and are_training_rows(fit, details, audited)
    if not training:
        out_of_fold = None
    scored_fit = fit
    scored_rows = audited
    if fit.family.outputs > 1:  # of several classes, the chance of the favourable one is audited
        chance = ClassLogOdds.of(fit.predictor, given.get("favourable"))
        given = {**given, "favourable": "high"}
        scored_fit = replace(fit, predictor=chance, family=chance.family)
        scored_rows = replace(audited, design=chance.design)
        baselines = tuple(replace(baseline, predictor=chance.like(baseline.predictor)) for baseline in baselines)

    auditor = _FitAuditor(scored_fit, scored_rows, strict, given, out_of_fold, mix)
    source = audited.source
    if source.in_memory:
        setup, tables, _ = auditor.audit(())
        lazy_baselines = _when_asked(source, partial(auditor.baseline_tables, baselines, ranks=False))
        lazy_ranked_baselines = _when_asked(source, partial(auditor.baseline_tables, baselines, ranks=True))
    else:  # the same passes serve all of the models
        setup, tables, baseline_tables = auditor.audit(baselines)
        lazy_baselines = lazy_ranked_baselines = Deferred(lambda: baseline_tables)
    if alone:
        return Audit(setup, tables)

    notes = [
        *_notes_on_weighing(scored_fit, scored_rows),
        *_notes_on_scale(scored_fit, scored_rows, setup),
        *_notes_on_comparisons(scored_fit, baselines, given, training, setup, tables),
    ]
    if mix is not None:
        notes.append("The predictions are neutral: each is averaged over the attributes that the training rows had.")
    score = partial(_bounded_score, fit, mix)
    sensitivity = partial(sensitivity_table, scored_rows, scored_fit.predictor, scored_fit.family, mix is not None)
    context = ModelContext(
        training=training,
        out_of_fold=out_of_fold is not None,
        plain=fit.learner,
        lazy_baselines=lazy_baselines,
        lazy_ranked_baselines=lazy_ranked_baselines,
        lazy_sensitivity=_when_asked(source, sensitivity),
        bounds=None if training and mix is None else bounds_table(fit, audited, tables, score),
        notes=tuple(notes),
        cautions=fit.notes,
        is_plain=scored_fit.is_plain,
        checked=training or fit.roles.weights in (None, audited.roles.weights),
    )
    return Audit(setup, tables, context)


def _when_asked(source: Source, compute: Callable[[], T]) -> Deferred[T]:
    """Only rows in memory can wait. Files may be gone by the time that the audit is read."""
    if not source.in_memory:
        computed = compute()
        return Deferred(lambda: computed)

    def on_same_rows() -> T:
        source.verify()
        with warnings.catch_warnings(action="ignore", category=FairstatsWarning):  # the audit itself has given them
            return compute()

    return Deferred(on_same_rows)


def _bounded_score(fit: PredictionFit, mix: Mix | None, chunk: Chunk) -> Array:
    """The linear predictor without any offset, which is what `eps` is on."""
    predictor = replace(fit.predictor, offsets=Roles())
    if mix is None:
        return predictor.predict(chunk, strict=False, quiet=True)[:, 0]
    return fit.family.link.of_each(mix.average(predictor, fit.family.mean, False, chunk)[:, 0])


@dataclass(frozen=True, eq=False)
class _FitAuditor:
    """Audits a fit that has one score, and any baselines on the rows that it scores."""

    fit: PredictionFit
    audited: AuditData
    strict: bool
    given: Mapping[str, Any]
    out_of_fold: OutOfFoldScores | None
    mix: Mix | None

    def audit(self, baselines: Sequence[Baseline]) -> tuple[AuditSetup, AuditTables, Mapping[str, AuditTables]]:
        """The fit's own audit, and the tables of each baseline by its name."""
        design = self.fit.predictor.design
        like = self.audited.like
        source, columns = self._predicted(baselines)
        like.check(design.reads(design.sensitive.factors))
        (setup, tables), *others = self._run(source, replace(columns, by=like.by), baselines, ranks=True)

        setup = replace(setup, logs=logged(design) and self.fit.family.least_squares, labels=design.labels)
        setup, tables = like.adjusted(setup, tables, source)
        if design.labels is not None and setup.outcome is not None and setup.prediction.decides:
            rule = f"is {design.labels[setup.prediction.high]!r}"
            setup = replace(setup, outcome=replace(setup.outcome, rule=rule))
        return setup, tables, _by_name(baselines, others)

    def baseline_tables(self, baselines: Sequence[Baseline], ranks: bool) -> Mapping[str, AuditTables]:
        if not baselines:
            return {}
        _, *others = self._run(*self._predicted(baselines), baselines, ranks)
        return _by_name(baselines, others)

    def _predicted(self, baselines: Sequence[Baseline]) -> tuple[Source, AuditColumns]:
        """The rows, with a column of predictions for the fit and then for each baseline."""
        fit = self.fit
        predict = _predicted_means(fit, baselines, self.strict, self.mix)
        if self.out_of_fold is not None:
            lookup = self.out_of_fold.lookup(self.audited.observed)
            predict = partial(_means_out_of_fold, predict, lookup, fit.family)
        label = f"{'predicted' if self.mix is None else 'neutral'} {response_label(fit.predictor.design)}"
        source, columns = self.audited.with_predictions([label, *(baseline.name for baseline in baselines)], predict)

        exposure = fit.roles.exposure
        if not fit.roles.by_rate:
            return source, replace(columns, exposure=exposure)
        if exposure is not None and columns.outcome is not None:
            # Rows count by their exposure, so totals would count it twice.
            source = source.derive(partial(_per_unit, columns.outcome, exposure))
        return source, columns

    @cached_property
    def _options(self) -> AuditOptions:
        fit = self.fit
        given = self.given
        are_other_scores = self.out_of_fold is not None or self.mix is not None  # than the fit's cutoff is for
        if are_other_scores and fit.decision and fit.decision.select and not sets_cutoff(given):
            given = {**given, "select": fit.decision.selected}
        completed = with_defaults(given, fit.decision, fit.references, fit.family, self.audited)
        return AuditOptions.of(favourable_options(fit.predictor.design, fit.family, completed))

    def _run(
        self, source: Source, columns: AuditColumns, baselines: Sequence[Baseline], ranks: bool
    ) -> list[tuple[AuditSetup, AuditTables]]:
        """Unless a share or a threshold was set for all, each model decides at its own cutoff."""
        family = self.fit.family
        decision = self.fit.decision
        options = self._options
        thresholds = None
        if decision and options.select is None and not sets_cutoff(self.given):
            thresholds = [decision.on_mean(family)]
            thresholds += [decision.on_mean(family, baseline.cutoff) for baseline in baselines]
        return running.run(
            source,
            columns,
            options,
            modelled=family.predicts if self.fit.roles.exposure is None else "rates for one unit of exposure",
            ranks=ranks,
            dropped=self.audited.dropped,
            thresholds=thresholds,
        )


def _by_name(baselines: Sequence[Baseline], audits: Sequence[tuple[AuditSetup, AuditTables]]) -> dict[str, AuditTables]:
    return {baseline.name: tables for baseline, (_, tables) in zip(baselines, audits, strict=True)}


def _per_unit(outcome: Key, exposure: Key, chunk: Chunk) -> Chunk:
    """With the outcome as a rate."""
    rates = ratio(chunk.columns[outcome].values, chunk.columns[exposure].values)
    return chunk.replacing({outcome: number_column(rates)})


def _predicted_means(
    fit: PredictionFit, baselines: Sequence[Baseline], strict: bool, mix: Mix | None
) -> Callable[[Chunk], Array]:
    """A function that gives (rows, 1 + baselines): each model's mean, for one unit of any exposure."""
    predictor = fit.predictor.per_unit
    others = [baseline.predictor.per_unit for baseline in baselines]
    families = [fit.family]
    families += [other.families[0] if other.families else fit.family for other in others]

    def own_scores(chunk: Chunk) -> Array:
        if mix is None:
            return predictor.predict(chunk, strict)
        return fit.family.link.of_each(mix.average(predictor, fit.family.mean, strict, chunk))

    def predict(chunk: Chunk) -> Array:
        other_scores = [other.predict(chunk, strict=False, quiet=True) for other in others]
        scores = np.hstack([own_scores(chunk), *other_scores])
        # A blind model scores rows whose attributes are unknown. There, a fit that cannot borrows the one before it.
        for column in range(1, scores.shape[1]):
            gaps = np.isnan(scores[:, column])
            scores[gaps, column] = scores[gaps, column - 1]
        return np.column_stack([family.mean(linear) for family, linear in zip(families, scores.T, strict=True)])

    return predict


def _means_out_of_fold(
    predict: Callable[[Chunk], Array], lookup: Callable[[Chunk], Array], family: Family, chunk: Chunk
) -> Array:
    """A row that the fit dropped was seen by no part of it, and keeps its prediction."""
    means = predict(chunk)
    held_out = family.mean(lookup(chunk)[:, : means.shape[1]])
    return np.where(np.isnan(held_out), means, held_out)


def _notes_on_weighing(fit: PredictionFit, audited: AuditData) -> list[str]:
    """Where the audit's clusters or weights are not the fit's."""
    notes = []
    if fit.roles.cluster and not audited.roles.cluster:
        notes.append("These rows lack the fit's clusters, so the audit's intervals treat them as independent.")
    if fit.roles.second_cluster and audited.roles.cluster:
        notes.append(f"An audit allows for one way of clustering, here by {audited.roles.cluster}.")
    if fit.roles.weights and not audited.roles.weights:
        notes.append("These rows are unweighted, although the fit was weighted.")
    return notes


def _notes_on_scale(fit: PredictionFit, audited: AuditData, setup: AuditSetup) -> list[str]:
    """What the audited predictions are, where that is not plain or is not what was bounded."""
    bounds_a_cod = any(isinstance(status.measure, Criterion) for status in fit.bounds)
    notes = []
    if fit.roles.offset and bounds_a_cod:
        notes.append("Predictions here include the offset, which the bound leaves out.")
    if fit.family.response == "ordered":
        notes.append("Predictions and outcomes are positions among the levels, counted from 0.")
    if audited.roles.extent:
        notes.append("Rows count in proportion to their trials or exposure, as they do in the fit.")
    if fit.roles.exposure and not fit.roles.by_rate and setup.outcome:
        notes.append("Bias and RMSE set each rate times its row's exposure against the outcome.")
    if bounds_a_cod and not fit.family.least_squares:
        notes.append("The bound is on the linear predictor. The CoD here is that of the predicted mean.")
    return notes


def _notes_on_comparisons(
    fit: PredictionFit,
    baselines: Sequence[Baseline],
    given: Mapping[str, Any],
    training: bool,
    setup: AuditSetup,
    tables: AuditTables,
) -> list[str]:
    """Which fits, rows and levels are compared, and how."""
    design = fit.predictor.design
    most_levels = max((len(design.factors[position].levels or ()) for position in design.sensitive.factors), default=0)
    notes = []
    if baselines and fit.decision and fit.decision.select and not sets_cutoff(given):
        notes.append("Each other fit is cut where it selects the same share of the training rows as this one.")
    if training and setup.rows > fit.counts.used + fit.counts.without_outcome:
        notes.append("Rows that the fit dropped are audited too, where they have a prediction.")
    if fit.predictor.blind and len(baselines) > 1 and tables.attributes["unknown"].any():
        notes.append("Where an attribute is unknown, the plain fit stands in for the one with the attributes added.")
    if most_levels > MOST_LEVELS and not fit.predictor.blind:
        notes.append(f"Changes of attribute are shown for its first {MOST_LEVELS} levels only.")
    return notes


def are_training_rows(fit: PredictionFit, details: PredictionDetails, audited: AuditData) -> bool:
    """Whether the rows that a fit could use have exactly the training rows' attributes and predictors, in any order."""
    if audited.training:
        details.verify()
        return True
    if fit.roles.weights and not audited.roles.weights:  # a weight of 0 would have dropped a row
        return False

    roles = replace(
        audited.roles,
        cluster=None,
        weights=audited.roles.weights if fit.roles.weights else None,
        offset=fit.roles.offset,
        exposure=fit.roles.exposure,
    )
    data = ModelData(audited.source, _required_design(fit, audited), roles, strict=False)
    if fit.keeps_gaps:
        return digest_with_gaps(data.usable, audited.design, roles) == details.digest
    count, digest = data.digest()
    if count != fit.counts.used:
        return False
    if details.digest:
        return digest == details.digest
    # A file of format 1 has no digest, but its linear predictor is centred on the training rows' means.
    return data.has_means(count, fit.predictor.centre)  # type: ignore[attr-defined]


def _required_design(fit: PredictionFit, audited: AuditData) -> Design:
    """The terms in which a missing value would have dropped a row from the fit, of those that these rows have."""
    design = audited.design
    if not audited.observed:
        design = replace(design, response=Terms(()))
    if not set(design.reads(design.legitimate.factors)) <= set(audited.source.names):
        design = replace(design, legitimate=Terms(()))
    if fit.unknown is None:
        return design
    return design.response_only if fit.keeps_gaps else design.without_attributes
