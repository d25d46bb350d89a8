"""A predictor judged on any rows, by a regression's loss and bounds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairstats.audit.reading.sums import SKETCH_SIZE
from fairstats.audit.statistics.ranking import Ranking
from fairstats.bounds.base import Inequalities, Summaries, System
from fairstats.bounds.cod import SubsetMoments
from fairstats.bounds.counting import DecisionCounter
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source
from fairstats.errors import InputError
from fairstats.families.base import Family
from fairstats.formula.applicants import Applicants
from fairstats.formula.design import Design, Terms
from fairstats.formula.model_data import Block, ModelData, ModelFrame, factor_values
from fairstats.model.fit import is_binary
from fairstats.predictors.base import Predictor
from fairstats.regression.model import BoundedEstimate, BoundedRegression

# A model's decision on some rows, and the values of any bounds that were counted along with it.
_Decided = tuple[Decision | None, dict[Inequalities, Array]]


@dataclass(frozen=True, eq=False)
class Score:
    """`table` has a row for each of the predictor's models. Rows with an unseen level are `skipped`.

    The CoD cannot cover a sensitive attribute that is `constant` on these rows, and is NaN if all are.
    """

    table: pd.DataFrame
    count: int
    skipped: int
    constant: list[str]
    cutoffs: list[float | None]


@dataclass(frozen=True, eq=False)
class _RowSums:
    """`deviances` has each model's total. `rows` are kept if they all came at once, and else any `tallies`."""

    summaries: Summaries
    deviances: Array
    weight: float
    count: int
    skipped: int
    rankings: Summaries
    tallies: Summaries
    rows: Rows | None = None

    def __add__(self, other: _RowSums) -> _RowSums:
        return _RowSums(
            summaries=self.summaries + other.summaries,
            deviances=self.deviances + other.deviances,
            weight=self.weight + other.weight,
            count=self.count + other.count,
            skipped=self.skipped + other.skipped,
            rankings=self.rankings + other.rankings,
            tallies=self.tallies + other.tallies,
        )


def score_estimates(
    regression: BoundedRegression, estimates: Sequence[BoundedEstimate], source: Source, weighing: Roles
) -> Score:
    """Each decides by the cutoff that its training rows gave it."""
    decisions = [estimate.decision for estimate in estimates]
    return score(regression, regression.predictor(estimates), source, weighing, decisions)


def score(
    regression: BoundedRegression,
    predictor: Predictor,
    source: Source,
    weighing: Roles,
    decisions: Sequence[Decision | None],
) -> Score:
    """`weighing` has the weights and counts of these rows.

    There is one of the `decisions` for each of the predictor's models. These rows set any cutoff that one lacks.
    """
    family = regression.options.family
    design = regression.data.whole_design
    reader = _ScoreReader.of(regression, predictor, source, weighing)

    # Each model is a point in the rows' z, which is a one, the scores, the offset, and the score without bounds.
    axes = np.eye(len(decisions) * family.outputs + 3)
    on_scores = axes[:, 1:-2]
    on_offset = axes[-2]
    points = [point for _, point in predictor.by_model(family, on_scores)]
    rules = [None if decision is None else replace(decision, selected=None) for decision in decisions]

    tabulated = [part for part in regression.parts if part.tabulated]
    counters = [] if reader.all_at_once else _counters(regression, reader, rules, points)
    summed = [part for part in tabulated if not (counters and part.bound.decides)]
    sums = reader.sum_rows(source, [regression.marginal, regression.joint, *summed], counters)
    marginal, joint, *summaries = sums.summaries.items

    cods = [regression.joint.values(joint, point, None)[0] for point in points]
    correlations = regression.strongest(marginal.correlations(len(design.sensitive.names), on_scores))
    table = error_and_cod_table(regression, cods, sums.deviances / sums.weight, correlations)
    if predictor.offsets.offset is not None:
        table["cod_with_offset"] = [regression.joint.values(joint, point + on_offset, None)[0] for point in points]
    if sums.rankings.items:
        table["auc"] = [ranking.auc for ranking in sums.rankings.items]

    system = System(summed, summaries, sums.rows)
    decided: list[_Decided]
    if counters:
        decided = [counter.result(tally) for counter, tally in zip(counters, sums.tallies.items, strict=True)]
    else:
        decided = [(system.decided(point, rule), {}) for point, rule in zip(points, rules, strict=True)]
    return Score(
        table=table.join(_bounds_table(regression, system, points, decided)),
        count=sums.count,
        skipped=sums.skipped,
        constant=_constant_attributes(design, marginal, joint),
        cutoffs=[None if decision is None else decision.cutoff for decision, _ in decided],
    )


def _bounds_table(
    regression: BoundedRegression, system: System, points: Sequence[Array], decided: Sequence[_Decided]
) -> pd.DataFrame:
    """The `bound_columns` of each model. The `system` has the bounds that were not counted."""
    rows = []
    for point, (decision, counted) in zip(points, decided, strict=True):
        summed = dict(zip(system.parts, system.values(point, decision), strict=True))
        rows.append(bound_columns(regression, counted | summed, decision))
    return pd.DataFrame(rows)


def _constant_attributes(design: Design, marginal: SubsetMoments, joint: Any) -> list[str]:
    """Those that have one value on the rows that the criterion covers."""
    covered = joint if isinstance(joint, SubsetMoments) and joint.moments else marginal
    sd = covered.moments.sd[covered.n_legitimate :] if covered.moments else np.zeros(len(design.sensitive.names))
    return design.constant_attributes(sd)


def _counters(
    regression: BoundedRegression, reader: _ScoreReader, rules: Sequence[Decision | None], points: Sequence[Array]
) -> list[DecisionCounter]:
    """One for each model, if they decide. A cutoff that is yet to be set is sought near that of the rows at hand."""
    at_hand = regression.deciding_rows
    if at_hand is None:
        return []
    sample = replace(reader.rows(reader.read(at_hand.chunk))[0], weights=at_hand.weights)
    models = zip(rules, points, strict=True)
    return [DecisionCounter.of(regression.parts, rule, point, sample) for rule, point in models if rule is not None]


@dataclass(frozen=True, eq=False, kw_only=True)
class _ScoreReader:
    """A task for a worker, which scores rows by the `predictor` and sums them up.

    Attributes
    ----------
    response : the terms that give the response as a number
    unbounded : the fit without bounds, if the criterion is a share of its figure
    all_at_once : whether the rows must come as one chunk
    """

    predictor: Predictor
    family: Family
    design: Design
    roles: Roles
    read: Callable[[Chunk], ModelFrame]
    response: Terms
    unbounded: Predictor | None
    in_memory: bool
    all_at_once: bool

    @classmethod
    def of(cls, regression: BoundedRegression, predictor: Predictor, source: Source, weighing: Roles) -> _ScoreReader:
        options = regression.options
        design = regression.data.design
        roles = replace(weighing.weighing, offset=predictor.offsets.offset, exposure=predictor.offsets.exposure)
        data = ModelData(source, design, roles, strict=False)
        if options.has_decision:
            data = Applicants.of(source, design, design, roles)
        if options.needs_rows:
            source.whole(options.needs_rows)
        return cls(
            predictor=predictor,
            family=options.family,
            design=design,
            roles=roles,
            read=data.read,
            response=data.design.response,
            unbounded=regression.unbounded_predictor if options.criterion.form else None,
            in_memory=source.in_memory,
            all_at_once=source.in_memory and bool(options.needs_rows or options.has_decision),
        )

    def rows(self, frame: ModelFrame) -> tuple[Rows, Block | None]:
        """With the block of the response, if there is any row."""
        block = next(frame.blocks([self.response], whole=True), None)
        ones = np.ones(len(frame))
        offset = Roles(offset=self.roles.offset).offset_of(frame.chunk)
        offset = 0 * ones if offset is None else offset
        without_bounds = self.unbounded.scores(frame, quiet=True)[:, 0] if self.unbounded else 0 * ones
        z = np.c_[ones, self.predictor.scores(frame, quiet=True), offset, without_bounds]
        rows = Rows(
            chunk=frame.chunk,
            columns=z,
            y=block.values[:, 0] if block else ones,
            offset=offset,
            weights=self.roles.weights_of(frame.chunk),
            counts=None,
            unbounded=np.eye(z.shape[1])[-1],
        )
        return rows, block

    def sum_rows(self, source: Source, parts: list[Inequalities], counters: list[DecisionCounter]) -> _RowSums:
        summarise = partial(self._sums, parts, counters)
        sums = summarise(source.whole("A score")) if self.all_at_once else source.reduce(summarise)
        if sums is None or not sums.count:
            raise InputError(
                "No held-out row can be scored: each has a missing value or a level that training did not see."
            )
        return sums

    def _sums(self, parts: list[Inequalities], counters: list[DecisionCounter], chunk: Chunk) -> _RowSums:
        rows, block = self.rows(self.read(chunk))
        known = rows.has_outcome
        observed = rows.with_outcome
        self.family.check(self.design.outcome.name, observed.y, rows.chunk.index[known])

        scores = observed.z[:, 1:-2]
        with_exposure = (rows.z[:, 1:-2] + np.c_[block.offset if block else 0.0])[known]
        counts = block.counts[known] if block and block.counts is not None else None
        deviances = [
            own_family.total_deviance(observed.y, linear, observed.mass, counts)
            for own_family, linear in self.predictor.by_model(self.family, with_exposure)
        ]
        rankings = Summaries([])
        if is_binary(self.design, self.family):
            rankings = _rankings(scores + np.c_[observed.offset], observed.y, observed.weights, self.in_memory)
        count = self.roles.size(rows.chunk, known)
        return _RowSums(
            summaries=Summaries.of(parts, rows),
            deviances=np.array(deviances),
            weight=observed.mass.sum(),
            count=count,
            skipped=self.roles.size(self.roles.usable(chunk, self.design.variables)) - count,
            rankings=rankings,
            tallies=Summaries([counter.tally(rows) for counter in counters]),
            rows=rows if self.all_at_once else None,
        )


def error_and_cod_table(regression: BoundedRegression, cods: Any, deviances: Any, correlations: Array) -> pd.DataFrame:
    """Those of a table with a row for each of some fits, on any rows."""
    family = regression.options.family
    names = ["cod", family.error_name, *(f"corr[{name}]" for name in regression.data.whole_design.sensitive.names)]
    return pd.DataFrame(np.c_[cods, family.error(np.asarray(deviances)), correlations.T], columns=names)


def bound_columns(
    regression: BoundedRegression, values: dict[Inequalities, Array], decision: Decision | None
) -> dict[str, float]:
    """Further columns for one fit: the worst value of each bound that `cod` is not, and the share selected."""
    columns: dict[str, float] = {}
    for position, part in enumerate(regression.parts):
        if not part.tabulated or part is regression.joint:
            continue
        name = f"achieved[{part.bound.title}]" if position else "achieved"
        if name in columns:
            name = f"achieved[{part.bound.title}, bound {position + 1}]"
        columns[name] = part.worst(values[part])
    if decision is not None and decision.selected is not None:
        columns["selected"] = decision.selected
    return columns


def leading_column(table: pd.DataFrame) -> str:
    """The one that has the leading bound's values."""
    return "achieved" if "achieved" in table else "cod"


def _rankings(scores: Array, y: Array, weights: Array | None, exact: bool) -> Summaries:
    return Summaries([Ranking.of(column, y > 0, weights, None if exact else SKETCH_SIZE) for column in scores.T])


def training_aucs(regression: BoundedRegression, predictor: Predictor) -> list[float]:
    """One for each output. There are none unless the response has two values."""
    data = regression.data
    design = data.design
    if not is_binary(design, regression.options.family):
        return []
    roles = data.roles
    in_memory = data.source.in_memory

    def summarise(chunk: Chunk) -> Summaries:
        y = factor_values(chunk, design, design.response.factors[0], True)
        return _rankings(predictor.predict(chunk, quiet=True), y, roles.weights_of(chunk), in_memory)

    rankings = data.usable.reduce(summarise)
    assert rankings is not None
    return [ranking.auc for ranking in rankings.items]


def cods_with_offset(regression: BoundedRegression, estimates: Sequence[BoundedEstimate]) -> list[float]:
    """On the training rows. There are none without an offset."""
    data = regression.data
    if data.roles.offset is None:
        return []
    return list(score_estimates(regression, estimates, data.source, data.roles).table["cod_with_offset"])
