"""A predictor judged on any rows, by its estimator's loss and bounds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairstats.audit.reading.sums import SKETCH_SIZE
from fairstats.audit.statistics.ranking import Ranking
from fairstats.bounds.base import Summaries, System
from fairstats.bounds.cod import SubsetMoments
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source
from fairstats.errors import InputError
from fairstats.formula.model_data import ModelData, factor_values
from fairstats.model.fit import Baseline, is_binary
from fairstats.predictors.base import Predictor
from fairstats.regression.coordinates import LinearEstimator
from fairstats.regression.fit import BoundedEstimate
from fairstats.solvers.quadratic import Estimate


@dataclass(frozen=True, eq=False)
class Score:
    """`table` has a row for each of the predictor's outputs. Rows with an unseen level are `skipped`.

    The CoD cannot cover a sensitive attribute that is `constant` on these rows, and is NaN if all are.
    """

    table: pd.DataFrame
    count: int
    skipped: int
    constant: list[str]
    cutoffs: list[float | None]


@dataclass(frozen=True, eq=False)
class _Sums:
    summaries: Summaries
    losses: Array
    weight: float
    count: int
    skipped: int
    rankings: Summaries
    rows: Rows | None = None

    def __add__(self, other: _Sums) -> _Sums:
        return _Sums(*(getattr(self, name) + getattr(other, name) for name in vars(self) if name != "rows"))


def decisions_of(estimates: Sequence[Estimate]) -> list[Decision | None]:
    return [each.decision if isinstance(each, BoundedEstimate) else None for each in estimates]


def score_estimates(
    estimator: LinearEstimator, estimates: Sequence[Estimate], source: Source, weighing: Roles
) -> Score:
    """Each decides by the cutoff that its training rows gave it."""
    return score(estimator, estimator.predictor(estimates), source, weighing, decisions_of(estimates))


def score(
    estimator: LinearEstimator,
    predictor: Predictor,
    source: Source,
    weighing: Roles,
    decisions: Sequence[Decision | None] | None = None,
) -> Score:
    """`weighing` has the weights and counts of these rows. Without `decisions`, these rows set the cutoffs."""
    design, family, plain = estimator.data.design, estimator.options.family, estimator.unbounded_predictor
    roles = replace(weighing.weighing, offset=predictor.offsets.offset, exposure=predictor.offsets.exposure)
    read, parts = ModelData(source, design, roles, strict=False).read, estimator.parts
    measured = [estimator.marginal, estimator.joint, *(part for part in parts if part.tabulated)]
    binary, exact = is_binary(design, family), source.in_memory
    whole = estimator.options.needs_rows or (estimator.decision is not None and source.in_memory)

    def summarise(chunk: Chunk) -> _Sums:
        """z is a one, the predictor's scores, the offset, and the score without bounds."""
        frame = read(chunk)
        scores, shift = predictor.scores(frame, quiet=True), Roles(offset=roles.offset).offset_of(frame.chunk)
        block, ones = next(frame.blocks([design.response], whole=True), None), np.ones(len(frame))
        y, offset = block.values[:, 0] if block else ones, 0.0 if shift is None else shift
        family.check(design.outcome.name, y, frame.chunk.index)
        z = np.c_[ones, scores, ones * offset, plain.scores(frame, quiet=True)[:, 0] if plain else 0 * ones]
        rows = Rows(
            chunk=frame.chunk, z=z, y=y, offset=offset, weights=roles.weights_of(frame.chunk), counts=None,
            plain=np.eye(z.shape[1])[-1],
        )  # fmt: skip
        models = predictor.by_model(family, scores + np.c_[block.offset if block else 0.0])
        losses = np.array(
            [own.total_deviance(y, linear, rows.mass, block.counts if block else None) for own, linear in models]
        )
        count = roles.size(frame.chunk)
        skipped = roles.size(roles.usable(chunk, design.variables)) - count
        ranked = _rankings(scores + np.c_[offset], y, rows.weights, exact) if binary else Summaries([])
        return _Sums(
            Summaries.of(measured, rows), losses, rows.mass.sum(), count, skipped, ranked, rows if whole else None
        )

    sums = summarise(source.whole(str(whole))) if whole else source.reduce(summarise)
    if sums is None or not sums.count:
        raise InputError(
            "No held-out row can be scored: each has a missing value or a level that training did not see."
        )
    (marginal, joint, *others), outputs = sums.summaries.each, len(sums.losses)
    axes, system, figures = np.eye(outputs * family.outputs + 3), System(measured[2:], others, sums.rows), []
    cutoffs = []
    points, sensitive = (
        [each for _, each in predictor.by_model(family, axes[:, 1:-2])],
        estimator.data.whole_design.sensitive.names,
    )
    for point, decision in zip(points, decisions or [estimator.decision] * outputs, strict=True):
        decision = system.decided(point, decision and replace(decision, selected=None))
        cutoffs.append(None if decision is None else decision.cutoff)
        values = iter(system.values(point, decision))
        figures.append(estimator.figures([next(values) if part.tabulated else np.empty(0) for part in parts], decision))
    cods = [estimator.joint.values(joint, point, None)[0] for point in points]
    table = estimator.table(
        cods, sums.losses / sums.weight, estimator.strongest(marginal.correlations(len(sensitive), axes[:, 1:-2]))
    )
    if roles.offset is not None:
        table["cod_with_offset"] = [estimator.joint.values(joint, point + axes[-2], None)[0] for point in points]
    if binary:
        table["auc"] = [each.auc for each in sums.rankings.each]
    covered = joint if isinstance(joint, SubsetMoments) and joint.moments else marginal
    sd = covered.moments.sd[covered.width - marginal.width :] if covered.moments else np.zeros(len(sensitive))
    constant = estimator.data.whole_design.constant_attributes(sd)
    return Score(table.join(pd.DataFrame(figures)), sums.count, sums.skipped, constant, cutoffs)


def _rankings(scores: Array, y: Array, weights: Array | None, exact: bool) -> Summaries:
    return Summaries([Ranking.of(each, y > 0, weights, None if exact else SKETCH_SIZE) for each in scores.T])


def training_aucs(estimator: LinearEstimator, predictor: Predictor) -> list[float]:
    """One for each output. There are none unless the response has two values."""
    data, exact = estimator.data, estimator.data.source.in_memory
    if not is_binary(design := data.design, estimator.options.family):
        return []
    roles = data.roles

    def summarise(chunk: Chunk) -> Summaries:
        y = factor_values(chunk, design, design.response.factors[0], True)
        return _rankings(predictor.predict(chunk, quiet=True), y, roles.weights_of(chunk), exact)

    found = data.usable.reduce(summarise)
    assert found is not None
    return [each.auc for each in found.each]


def leading_column(table: pd.DataFrame) -> str:
    """The one that has the leading bound's values."""
    return "achieved" if "achieved" in table else "cod"


def cods_with_offset(estimator: LinearEstimator, estimates: Sequence[Estimate]) -> list[float]:
    """On the training rows. There are none without an offset."""
    if (data := estimator.data).roles.offset is None:
        return []
    return list(score_estimates(estimator, estimates, data.source, data.roles).table["cod_with_offset"])


def judged_baselines(estimator: LinearEstimator) -> tuple[Baseline, ...]:
    """The plain fits, each with its AUC, its value of the leading bound and its cutoff."""
    found = []
    for each in estimator.baselines:
        if not estimator.options.bounds:
            found.append(replace(each, auc=next(iter(training_aucs(estimator, each.predictor)), None)))
            continue
        judged = score(estimator, each.predictor, estimator.data.source, estimator.data.roles)
        row = judged.table.iloc[0].to_dict()
        found.append(
            replace(each, value=row[leading_column(judged.table)], cutoff=judged.cutoffs[0], auc=row.get("auc"))
        )
    return tuple(found)
