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
from fairstats.results.records import Baseline, Regression
from fairstats.results.sensitivity import sensitivity
from fairstats.results.subjects import Subjects, favourable_options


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
    options = Options.of(favourable_options(design, given))
    maps = [replace(baseline.map, relations=None) for baseline in baselines]

    def predict(chunk: Chunk) -> Array:
        values = np.hstack([linear.apply(chunk, strict), *(each.apply(chunk, False) for each in maps)])
        # A blind model scores rows whose attributes are unknown. There, a plain fit borrows the next one's.
        for column in range(len(maps), 0, -1):
            gaps = np.isnan(values[:, column])
            values[gaps, column] = values[gaps, (column + 1) % values.shape[1]]
        return mean_of(family, values)

    names = [f"predicted {response_label(record)}=", *(f"{baseline.name}=" for baseline in baselines)]
    source, layout = subjects.with_predictions(names, predict)
    (setting, figures), *others = running.run(source, layout, options, modelled=True)
    if brief:
        return Audit(setting, figures)
    notes = [note for note, applies in (
        ("The audit's intervals treat rows as independent, "
        "although the fit's errors are clustered.", record.roles.cluster),
        ("These rows are unweighted, although the fit was weighted.", record.roles.weights and not subjects.weights),
        ("Predictions here include the offset or exposure, which the bound leaves out.", record.roles.offsets),
        ("The bound is on the linear predictor. The CoD here is that of the predicted mean.", family),
    ) if applies]  # fmt: skip
    assumption = None
    if options.favourable is None and (design.outcome.levels is not None or family is not None):
        assumption = (
            f"A high prediction of {response_label(record)} is taken as favourable. "
            'If it is not, pass favourable="low".'
        )
    context = Context(
        subjects.training or (setting.rows == record.census.used and _matches_training(record, subjects)),
        {baseline.name: found for baseline, (_, found) in zip(baselines, others, strict=True)},
        sensitivity(subjects, linear, family),
        tuple(notes),
        assumption,
    )
    return Audit(setting, figures, context)


def response_label(record: Regression) -> str:
    outcome = record.map.design.outcome
    return outcome.name if outcome.levels is None else f"{outcome.name} = {outcome.levels[1]!r}"


def _matches_training(record: Regression, subjects: Subjects) -> bool:
    """Rows passed as new are the training rows if their predictions have the training mean and spread."""
    linear, roles = replace(record.map, roles=Roles(), relations=None), Roles(weights=subjects.weights)

    def summarise(chunk: Chunk) -> Moments | None:
        chunk = roles.usable(chunk, [*linear.names, *roles.names])
        values, weights = linear.apply(chunk, False), roles.weights_of(chunk)
        known = ~np.isnan(values[:, 0])
        return Moments.of([(values[known], None if weights is None else weights[known])])

    found = subjects.source.reduce(summarise)
    if found is None or not record.spread:
        return False
    return bool(
        np.allclose(
            [found.mean[0] - linear.level[0], found.sd[0]], [0, record.spread], rtol=0, atol=1e-7 * record.spread
        )
    )
