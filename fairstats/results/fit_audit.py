"""The audit of a fitted regression: the common audit, with plain regression beside it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairstats.audit import running
from fairstats.audit.figures import Context
from fairstats.audit.options import Options
from fairstats.audit.result import Audit
from fairstats.core.arrays import Array
from fairstats.core.irls import mean_of
from fairstats.core.moments import Moments
from fairstats.design.rows import Roles
from fairstats.design.sources import Chunk
from fairstats.errors import InputError
from fairstats.results.records import Baseline, Regression
from fairstats.results.sensitivity import MOST_LEVELS, sensitivity
from fairstats.results.subjects import Subjects, assumed_direction, favourable_options, response_label


def audit_fit(
    record: Regression,
    subjects: Subjects,
    baselines: Sequence[Baseline],
    strict: bool,
    given: Mapping[str, Any],
    brief: bool = False,
) -> Audit:
    """A `brief` audit has only what a plot needs."""
    design, family, linear = record.map.design, record.settings.family, record.map
    options = Options.of(favourable_options(design, family, given))
    maps = [replace(baseline.map, relations=None) for baseline in baselines]

    def predict(chunk: Chunk) -> Array:
        values = np.hstack([linear.apply(chunk, strict), *(each.apply(chunk, False) for each in maps)])
        # A blind model scores rows whose attributes are unknown. There, a plain fit borrows the next one's.
        for column in range(len(maps), 0, -1):
            gaps = np.isnan(values[:, column])
            values[gaps, column] = values[gaps, (column + 1) % values.shape[1]]
        return mean_of(family, values)

    names = [f"predicted {response_label(design)}=", *(f"{baseline.name}=" for baseline in baselines)]
    source, layout = subjects.with_predictions(names, predict)
    (setting, figures), *others = running.run(source, layout, options, modelled=True)
    if design.outcome.levels is not None and setting.outcome is not None:
        setting = replace(setting, outcome_rule=f"is {design.outcome.levels[setting.high]!r}")
    if brief:
        return Audit(setting, figures)
    training = _is_training(record, subjects)
    levels = max((len(design.factors[position].levels or ()) for position in design.sensitive.factors), default=0)
    notes = [note for note, applies in (
        ("The audit's intervals treat rows as independent, "
        "although the fit's errors are clustered.", record.roles.cluster),
        ("These rows are unweighted, although the fit was weighted.", record.roles.weights and not subjects.weights),
        ("Predictions here include the offset or exposure, which the bound leaves out.", record.roles.offsets),
        ("The bound is on the linear predictor. The CoD here is that of the predicted mean.", family),
        ("Rows that the fit dropped are audited too, where they have a prediction.",
         training and setting.rows > record.census.used),
        ("Where an attribute is unknown, the plain fit without the attributes stands in for the one with them.",
         linear.blind and baselines and figures.attributes["unknown"].any()),
        (f"Changes of attribute are shown for its first {MOST_LEVELS} levels only.",
         levels > MOST_LEVELS and not linear.blind),
    ) if applies]  # fmt: skip
    context = Context(
        training,
        {baseline.name: found for baseline, (_, found) in zip(baselines, others, strict=True)},
        sensitivity(subjects, linear, family),
        tuple(notes),
        assumed_direction(design, family, given),
        training or record.roles.weights in (None, subjects.weights),
    )
    return Audit(setting, figures, context)


def _is_training(record: Regression, subjects: Subjects) -> bool:
    if subjects.training and subjects.source.in_memory:
        return True
    matches = _matches_training(record, subjects)
    if subjects.training and not matches:  # Dask reads its files afresh in each pass
        raise InputError("The data has changed since the model was fitted to it. Fit again, or pass it as data=.")
    return matches


def _matches_training(record: Regression, subjects: Subjects) -> bool:
    """Whether the rows that a fit could use are as many as in training, with the same mean and spread of prediction."""
    linear, roles = (
        replace(record.map, roles=Roles(), relations=None),
        Roles(weights=record.roles.weights and subjects.weights),
    )
    design = linear.design
    names = [*design.reads(design.sensitive, design.predictors, *[design.response] * subjects.observed), *roles.names]

    def summarise(chunk: Chunk) -> Moments | None:
        chunk = roles.usable(chunk, names)
        values, weights = linear.apply(chunk, False), roles.weights_of(chunk)
        known = ~np.isnan(values[:, 0])
        return Moments.of([(values[known], None if weights is None else weights[known])])

    found = subjects.source.reduce(summarise)
    if found is None or found.count != record.census.used:
        return False
    if not record.spread:
        return subjects.training
    slack = 1e-6 * record.spread + 1e-13 * abs(linear.level[0])
    return bool(abs(found.mean[0] - linear.level[0]) <= slack and abs(found.sd[0] - record.spread) <= slack)
