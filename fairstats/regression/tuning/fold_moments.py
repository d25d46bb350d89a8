"""Cross-validation of least squares from each fold's moments. A training set is then a sum, and is never read."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from fairstats.bounds.cod import correlations_with
from fairstats.core.arrays import Array
from fairstats.core.moments import Moments
from fairstats.core.threads import in_threads
from fairstats.data.roles import RowCounts
from fairstats.data.sources import Chunk, Memory
from fairstats.formula.model_data import TrainingData
from fairstats.model.fit import is_binary
from fairstats.model.options import ModelOptions
from fairstats.predictors.linear import LinearPredictor
from fairstats.regression.coordinates import Coordinates
from fairstats.regression.model import BoundedRegression
from fairstats.regression.scoring import Score, usual_columns
from fairstats.regression.tuning.splits import Split


@dataclass(frozen=True, eq=False)
class FoldMoments:
    """`labels` has each row's fold. `data` has the design, but no rows."""

    data: TrainingData
    labels: Array
    tests: Sequence[Chunk]
    moments: Sequence[Moments]

    @classmethod
    def of(cls, data: TrainingData, chunk: Chunk, splits: Sequence[Split]) -> FoldMoments | None:
        """For one repeat. None if any fold lacks a level or a column, as a design of its own must then be learned."""
        data = replace(data, roles=replace(data.roles, counts=None))  # the chunk repeats its rows
        width = sum(terms.width for terms in data.design.terms)
        if sum(len(split.test) for split in splits) != len(chunk) or min(len(split.test) for split in splits) <= width:
            return None
        labels = np.full(len(chunk), -1, dtype=np.int32)
        for split in splits:
            labels[split.test] = split.fold
        tests = in_threads(chunk.take, [split.test for split in splits])
        moments = [replace(data, source=Memory(test)).moments() for test in tests]
        if labels.min() < 0 or any(each.root() is None for each in moments):
            return None
        return cls(replace(data, source=Memory(chunk.take(slice(0)))), labels, tests, moments)

    def regression(self, rows: Array, options: ModelOptions) -> BoundedRegression | None:
        """None unless the rows are whole folds."""
        counts = np.bincount(self.labels[rows], minlength=len(self.tests))
        chosen = [each for each, count in zip(self.moments, counts, strict=True) if count]
        if (np.diff(rows) <= 0).any() or not chosen or sum(each.count for each in chosen) != len(rows):
            return None
        moments = reduce(operator.add, chosen)
        if (root := moments.root()) is None:
            return None
        data = replace(self.data, counts=RowCounts(len(rows), len(rows), {}, 0))
        coordinates = Coordinates(
            data=data, moments=moments, root=root, ridge=options.ridge, blind=options.blind, has_kernel=False
        )
        return BoundedRegression.of(coordinates, options)

    def score(self, regression: BoundedRegression, predictor: LinearPredictor, fold: int) -> Score | None:
        """As `score_estimates` gives it on that fold. None for a response of two values, whose AUC needs the rows."""
        design, moments = self.data.design, self.moments[fold]
        if is_binary(design, regression.options.family) or regression.data.design is not design:
            return None
        root, s, read = np.asarray(moments.root()), design.sensitive.width, regression.coordinates.read
        scores = root[:, :-1][:, read] @ predictor.coefficients
        centre = (moments.origin[:-1][read] - predictor.centre) + moments.offset[:-1][read]
        errors = ((root[:, -1:] - scores) ** 2).sum(axis=0) + (moments.mean[-1] - predictor.of_centred(centre)) ** 2
        cods = [regression.options.criterion.value(np.c_[root[:, :s], each, root[:, -1]], s) for each in scores.T]
        correlations = correlations_with(root[:, :s], moments.sd[:s], scores)
        return Score(usual_columns(regression, cods, errors, correlations), moments.count, 0, [], [None] * len(cods))


def moments_suffice(data: TrainingData, options: ModelOptions) -> bool:
    """Whether the fit needs nothing else, and every fold that has all the levels would learn this same design."""
    design = data.whole_design
    special = not options.has_lone_eps or options.kernel or options.confidence or options.criterion.covers
    if not options.family.least_squares or special or design.absorbed or data.keeps_unknown or data.roles.offsets.names:
        return False
    contrasts = [each for terms in design.terms for sub in terms.subterms for each in sub.contrasts if each is not None]
    learned = any(factor.expression and factor.expression.transforms for factor in design.factors)
    return not learned and all(each.shape[1] >= len(each) - 1 for each in contrasts)
