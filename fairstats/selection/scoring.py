"""A predictor judged on any rows, by its estimator's loss and constraint."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairstats.constraints.base import Covers
from fairstats.core.arrays import Array
from fairstats.core.moments import Moments
from fairstats.data.sources import Chunk, Source, merge_dicts
from fairstats.errors import InputError
from fairstats.estimators.linear import LinearEstimator
from fairstats.formula.model_data import ModelData, ModelFrame
from fairstats.predictors.base import Predictor


@dataclass(frozen=True, eq=False)
class Score:
    """`table` has a row for each of the predictor's outputs. Rows with an unseen level are `skipped`.

    The CoD cannot cover a sensitive attribute that is `constant` on these rows, and is NaN if all are.
    """

    table: pd.DataFrame
    count: int
    skipped: int
    constant: list[str]


def score(estimator: LinearEstimator, predictor: Predictor, source: Source) -> Score:
    design, roles, mixing = estimator.data.design, estimator.data.roles, estimator.bounded_columns
    family, constraint = estimator.options.family, estimator.options.constraint
    roles = replace(roles, cluster=None, weights=roles.weights if roles.weights in source.names else None)
    read = ModelData(source, design, roles, strict=False).read
    subsets: Mapping[str, Covers] = {"all": None, "covered": constraint.covers} if constraint.covers else {"all": None}

    def blocks(frame: ModelFrame, covers: Covers) -> Iterator[tuple[Array, Array]]:
        """The sensitive columns, the scores, y, and the scores' deviances."""
        scores = predictor.scores(frame, quiet=True)
        for block in frame.blocks([design.sensitive, design.response]):
            y, rows = block.values[:, -1:], covers(block.values[:, -1]) if covers else slice(None)
            family.check(design.outcome.name, y)
            losses = np.minimum(family.deviance(y, scores[block.rows] + np.c_[block.offset]), 1e140)
            values = np.hstack([block.values[:, :-1] @ mixing, scores[block.rows], y, losses])
            yield values[rows], block.weights_or_ones[rows]

    def summarise(chunk: Chunk) -> tuple[int, dict[str, Moments]]:
        frame = read(chunk)
        found = {name: moments for name, covers in subsets.items() if (moments := Moments.of(blocks(frame, covers)))}
        return len(roles.usable(chunk, design.variables)) - len(frame), found

    skipped, found = source.reduce(summarise, lambda a, b: (a[0] + b[0], merge_dicts(a[1], b[1]))) or (0, {})
    if not found:
        raise InputError(
            "No held-out row can be scored: each has a missing value or a level that training did not see."
        )
    moments, s, linear = found["all"], mixing.shape[1], len(design.sensitive.names)
    covered, outputs = found.get("covered") if constraint.covers else moments, (len(moments.mean) - s) // 2
    # Rows of one group show nothing about fairness. A CoD of 0 would say that they show it to be perfect.
    cods = np.full(outputs, np.nan)
    if covered is not None and covered.sd[:linear].any():
        cods = constraint.value(covered.rough_root()[:, :-outputs], s)
    correlations = moments.correlation(np.arange(linear), s + np.arange(outputs))
    table = estimator.table(cods, moments.mean[-outputs:], np.where(moments.sd[:linear, None], correlations, np.nan))
    return Score(table, moments.count, skipped, design.constant_attributes((covered or moments).sd))
