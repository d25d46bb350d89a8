"""A predictor judged on any rows, by its estimator's loss and constraint."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairstats.constraints.base import Covers
from fairstats.core.arrays import Array
from fairstats.core.moments import Moments
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source, merge_dicts
from fairstats.errors import InputError
from fairstats.estimators.linear import LinearEstimator
from fairstats.formula.model_data import ModelData
from fairstats.predictors.base import Predictor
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


@dataclass(frozen=True, eq=False)
class _Sums:
    """`moments` are of [S, scores, y], on all rows and on those that the constraint covers."""

    moments: dict[str, Moments]
    losses: Array | float
    count: int
    skipped: int

    def __add__(self, other: _Sums) -> _Sums:
        moments = merge_dicts(self.moments, other.moments)
        return _Sums(moments, self.losses + other.losses, self.count + other.count, self.skipped + other.skipped)


def score(estimator: LinearEstimator, predictor: Predictor, source: Source, weighing: Roles) -> Score:
    """`weighing` has the weights and counts of these rows."""
    design, mixing = estimator.data.design, estimator.bounded_columns
    family, constraint = estimator.options.family, estimator.options.constraint
    roles = replace(weighing.weighing, offset=predictor.offsets.offset, exposure=predictor.offsets.exposure)
    read = ModelData(source, design, roles, strict=False).read
    subsets: Mapping[str, Covers] = {"all": None, "covered": constraint.covers} if constraint.covers else {"all": None}

    def summarise(chunk: Chunk) -> _Sums:
        frame, moments, losses = read(chunk), dict[str, Moments](), 0.0
        scores, offset = predictor.scores(frame, quiet=True), Roles(offset=roles.offset).offset_of(frame.chunk)
        for block in frame.blocks([design.sensitive, design.response]):
            y, weights, mine = block.values[:, -1:], block.weights_or_ones, scores[block.rows]
            family.check(design.outcome.name, y)
            losses += weights @ family.deviance(y, mine + np.c_[block.offset])
            whole = [] if offset is None else [mine + offset[block.rows, None]]
            values = np.hstack([block.values[:, :-1] @ mixing, mine, *whole, y])
            for name, covers in subsets.items():
                rows = covers(y[:, 0]) if covers else np.ones(len(y), dtype=bool)
                if found := Moments.of([(values[rows], weights[rows])]):
                    moments = merge_dicts(moments, {name: found})
        count = roles.size(frame.chunk)
        return _Sums(moments, losses, count, roles.size(roles.usable(chunk, design.variables)) - count)

    sums = source.reduce(summarise)
    if sums is None or not sums.count:
        raise InputError(
            "No held-out row can be scored: each has a missing value or a level that training did not see."
        )
    moments, s, linear = sums.moments["all"], mixing.shape[1], len(design.sensitive.names)
    covered, deviances = (
        sums.moments.get("covered") if constraint.covers else moments,
        np.divide(sums.losses, moments.weight),
    )
    # Rows of one group show nothing about fairness. A CoD of 0 would say that they show it to be perfect.
    cods = np.full(len(moments.mean) - s - 1, np.nan)
    if covered is not None and covered.sd[:linear].any():
        cods = constraint.value(covered.rough_root(), s)
    correlations = moments.correlation(np.arange(linear), s + np.arange(len(deviances)))
    table = estimator.table(
        cods[: len(deviances)], deviances, np.where(moments.sd[:linear, None], correlations, np.nan)
    )
    if roles.offset is not None:
        table["cod_with_offset"] = cods[len(deviances) :]
    return Score(table, sums.count, sums.skipped, design.constant_attributes((covered or moments).sd))


def cods_with_offset(estimator: LinearEstimator, estimates: Sequence[Estimate]) -> list[float]:
    """On the training rows. There are none without an offset."""
    if (data := estimator.data).roles.offset is None:
        return []
    return list(score(estimator, estimator.predictor(estimates), data.source, data.roles).table["cod_with_offset"])
