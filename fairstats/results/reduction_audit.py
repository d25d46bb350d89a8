"""Running a fitted reduction's audit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fairstats.audit import probes, running
from fairstats.audit.grouping import Attribute
from fairstats.audit.options import Options
from fairstats.audit.reduction import ReductionAudit, audit_scores
from fairstats.core.arrays import Array
from fairstats.design.sources import Chunk, Source
from fairstats.results.records import GroupErrors, Projection, Reduction
from fairstats.results.subjects import Subjects


def _squared_error(projection: Projection, scales: Array, strict: bool, chunk: Chunk) -> Array:
    def error(centred: Array, scores: Array) -> Array:
        return ((centred[:, -len(scales) :] * scales - scores @ projection.loadings.T) ** 2).sum(axis=1)

    return projection.map.apply(chunk, strict, error)


def group_errors(
    record: Reduction, plain: Projection, subjects: Subjects, options: Options, strict: bool = True
) -> GroupErrors:
    measures = [partial(_squared_error, each, record.scales, strict) for each in (record.projection, plain)]
    source, layout = subjects.with_predictions(
        ["error=", "plain error="], lambda chunk: np.hstack([each(chunk) for each in measures])
    )
    mine, theirs = (figures.groups for _, figures in running.run(source, layout, options, modelled=True, ranks=False))
    return GroupErrors(tuple(mine.index), np.c_[mine["n"], mine["mean"], theirs["mean"]])


def attributes_of(subjects: Subjects, options: Options) -> tuple[Source, Sequence[Attribute]]:
    source, layout = subjects.with_predictions([], lambda chunk: np.empty((len(chunk), 0)))
    return source, running.scan(source, replace(layout, outcome=None), options)[1]


def audit_reduction(
    record: Reduction, plain: Projection, subjects: Subjects, options: Options, strict: bool, seed: int
) -> ReductionAudit:
    errors = group_errors(record, plain, subjects, options, strict)
    source, attributes = attributes_of(subjects, options)
    projections = {"": record.projection, "plain_": plain}
    scorers = {prefix: partial(each.map.apply, strict=strict) for prefix, each in projections.items()}
    table = audit_scores(
        source, attributes, scorers, [len(each.variance) for each in projections.values()], subjects.weights, seed
    )
    notes = [
        "These are the training rows."
        if subjects.training
        else "These rows were passed in; they may or may not be training rows.",
        f"Probes are unweighted and {probes.FOLDS}-fold cross-validated, "
        f"on a random {probes.MAX_ROWS:,} rows if there are more. "
        "With several groups, the AUC is that of the one easiest to tell from the rest. "
        "A number has an AUC when its bins were recovered and its value was not.",
        f"An attribute counts as recovered when a probe passes AUC {probes.SUCCESS['AUC']} or R2 "
        f"{probes.SUCCESS['R2']}, and beats chance "
        "by two standard errors. Cross-validation can put a linear probe below chance on exactly decorrelated rows.",
    ]
    return ReductionAudit(table, errors.frame(), tuple(notes))
