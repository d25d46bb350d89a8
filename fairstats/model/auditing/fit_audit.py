"""The audit of a fitted regression: the common audit, with plain regression beside it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fairstats.audit import running
from fairstats.audit.options import AuditOptions
from fairstats.audit.results import Audit
from fairstats.audit.tables import ModelContext
from fairstats.bounds.cod import Criterion
from fairstats.bounds.decisions import Decision
from fairstats.core.arrays import Array
from fairstats.data.columns import Label
from fairstats.data.sources import Chunk
from fairstats.families.base import Family
from fairstats.formula.design import Terms
from fairstats.formula.model_data import ModelData
from fairstats.groups.favourable import end
from fairstats.model.auditing.rows import AuditData, favourable_options, logged, response_label
from fairstats.model.auditing.sensitivity import MOST_LEVELS, sensitivity_table
from fairstats.model.fit import PredictionFit
from fairstats.model.results import PredictionDetails
from fairstats.predictors.classes import ClassChance
from fairstats.predictors.tree_features import digest_with_gaps


def sets_cutoff(given: Mapping[str, Any]) -> bool:
    return given.get("threshold") is not None or given.get("select") is not None


def with_defaults(
    given: Mapping[str, Any],
    decision: Decision | None,
    references: Mapping[str, Label],
    family: Family,
    audited: AuditData,
) -> dict[str, Any]:
    """An audit's options. Those that the caller leaves out are the fit's own."""
    own: dict[str, Any] = {}
    if named := {name: group for name, group in references.items() if name in audited.names}:
        own["reference"] = named
    if decision is not None:
        own["favourable"] = end(decision.high)
        own["threshold"] = None if decision.cutoff is None or sets_cutoff(given) else decision.on_mean(family)
    return {**given, **{name: value for name, value in own.items() if given.get(name) is None}}


def audit_fit(
    fit: PredictionFit, details: PredictionDetails | None, audited: AuditData, strict: bool, given: Mapping[str, Any]
) -> Audit:
    """Without `details`, the audit has only what a plot needs."""
    whole, baselines, own = (fit, audited), details.baselines if details else (), not sets_cutoff(given)
    if fit.family.outputs > 1:
        chance, given = ClassChance.of(fit.predictor, given.get("favourable")), {**given, "favourable": "high"}
        fit, audited = replace(fit, predictor=chance, family=chance.family), replace(audited, design=chance.design)
        baselines = tuple(replace(each, predictor=chance.like(each.predictor)) for each in baselines)
    predictor, design, family, roles = fit.predictor, fit.predictor.design, fit.family, fit.roles
    given = with_defaults(given, fit.decision, fit.references, family, audited)
    options, thresholds = AuditOptions.of(favourable_options(design, family, given)), None
    if own and fit.decision:
        thresholds = [fit.decision.on_mean(family, cutoff) for cutoff in (None, *(each.cutoff for each in baselines))]

    families = [family, *(each.predictor.families[0] if each.predictor.families else family for each in baselines)]

    def predict(chunk: Chunk) -> Array:
        plain = [each.predictor.per_unit.predict(chunk, strict=False, quiet=True) for each in baselines]
        values = np.hstack([predictor.per_unit.predict(chunk, strict), *plain])
        # A blind model scores rows whose attributes are unknown. There, a fit that cannot borrows the one before it.
        for column in range(1, values.shape[1]):
            gaps = np.isnan(values[:, column])
            values[gaps, column] = values[gaps, column - 1]
        return np.column_stack([each.mean(own) for each, own in zip(families, values.T, strict=True)])

    names = [baseline.name for baseline in baselines]
    source, columns = audited.with_predictions([f"predicted {response_label(design)}", *names], predict)
    columns = replace(columns, exposure=roles.exposure, by=audited.like.by)
    audited.like.check(design.reads(design.sensitive.factors))
    kind = family.predicts if roles.exposure is None else "rates for one unit of exposure"
    (setup, tables), *others = running.run(
        source, columns, options, modelled=kind, dropped=audited.dropped, thresholds=thresholds
    )
    setup = replace(setup, logs=logged(design) and family.least_squares, labels=design.labels)
    setup, tables = audited.like.adjusted(setup, tables, source)
    if design.labels is not None and setup.outcome is not None and setup.prediction.decides:
        rule = f"is {design.labels[setup.prediction.high]!r}"
        setup = replace(setup, outcome=replace(setup.outcome, rule=rule))
    if details is None:
        return Audit(setup, tables)
    training = are_training_rows(whole[0], details, whole[1])
    levels = max((len(design.factors[position].levels or ()) for position in design.sensitive.factors), default=0)
    on_cod = any(isinstance(each.measure, Criterion) for each in fit.bounds)
    notes = {
        "These rows lack the fit's clusters, so the audit's intervals treat them as independent.": (
            roles.cluster and not audited.roles.cluster
        ),
        f"An audit allows for one way of clustering, here by {audited.roles.cluster}.": (
            roles.second_cluster and audited.roles.cluster
        ),
        "These rows are unweighted, although the fit was weighted.": roles.weights and not audited.roles.weights,
        "Predictions here include the offset, which the bound leaves out.": roles.offset and on_cod,
        "Predictions and outcomes are positions among the levels, counted from 0.": family.response == "ordered",
        "Rows count in proportion to their trials or exposure, as they do in the fit.": audited.roles.extent,
        "Bias and RMSE set each rate times its row's exposure against the outcome.": roles.exposure and setup.outcome,
        "The bound is on the linear predictor. The CoD here is that of the predicted mean.": (
            not family.least_squares and on_cod
        ),
        "Each other fit is cut where it selects the same share of the training rows as this one.": (
            thresholds and baselines and fit.decision and fit.decision.select
        ),
        "Rows that the fit dropped are audited too, where they have a prediction.": (
            training and setup.rows > fit.counts.used
        ),
        "Where an attribute is unknown, the plain fit stands in for the one with the attributes added.": (
            predictor.blind and len(baselines) > 1 and tables.attributes["unknown"].any()
        ),
        f"Changes of attribute are shown for its first {MOST_LEVELS} levels only.": (
            levels > MOST_LEVELS and not predictor.blind
        ),
    }
    context = ModelContext(
        training=training,
        plain=fit.learner,
        baselines={name: found for name, (_, found) in zip(names, others, strict=True)},
        sensitivity=sensitivity_table(audited, predictor, family),
        notes=tuple(note for note, applies in notes.items() if applies),
        cautions=fit.notes,
        is_plain=fit.is_plain,
        checked=training or roles.weights in (None, audited.roles.weights),
    )
    return Audit(setup, tables, context)


def are_training_rows(fit: PredictionFit, details: PredictionDetails, audited: AuditData) -> bool:
    """Whether the rows that a fit could use have exactly the training rows' attributes and predictors, in any order."""
    if audited.training:
        details.verify()
        return True
    if fit.roles.weights and not audited.roles.weights:  # a weight of 0 would have dropped a row
        return False
    design = audited.design if audited.observed else replace(audited.design, response=Terms(()))
    if not set(design.reads(design.legitimate.factors)) <= set(audited.source.names):
        design = replace(design, legitimate=Terms(()))
    if fit.unknown is not None:
        design = design.response_only if fit.keeps_gaps else design.without_attributes
    roles = replace(audited.roles, cluster=None, weights=audited.roles.weights if fit.roles.weights else None)
    roles = replace(roles, offset=fit.roles.offset, exposure=fit.roles.exposure)
    data = ModelData(audited.source, design, roles, strict=False)
    if fit.keeps_gaps:
        return digest_with_gaps(data.usable, audited.design, roles) == details.digest
    count, digest = data.digest()
    if count != fit.counts.used:
        return False
    # A file of format 1 has no digest, but its linear predictor is centred on the training rows' means.
    return digest == details.digest if details.digest else data.has_means(count, fit.predictor.centre)  # type: ignore[attr-defined]
