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
from fairstats.formula.design import Design
from fairstats.formula.model_data import TrainingData
from fairstats.model.fit import is_binary
from fairstats.model.options import ModelOptions
from fairstats.predictors.linear import LinearPredictor
from fairstats.regression.coordinates import Coordinates
from fairstats.regression.model import BoundedRegression
from fairstats.regression.scoring import Score, error_and_cod_table
from fairstats.regression.tuning.splits import Split


@dataclass(frozen=True, eq=False)
class FoldMoments:
    """The moments of the folds of one repeat.

    Attributes
    ----------
    data : has the design, but no rows
    labels : each row's fold
    tests, moments : each fold's rows, and their moments
    """

    data: TrainingData
    labels: Array
    tests: Sequence[Chunk]
    moments: Sequence[Moments]

    @classmethod
    def of(cls, data: TrainingData, chunk: Chunk, splits: Sequence[Split]) -> FoldMoments | None:
        """For one repeat. None if any fold lacks a level or a column, as a design of its own must then be learned."""
        data = replace(data, roles=replace(data.roles, counts=None))  # the chunk repeats its rows
        width = sum(terms.width for terms in data.design.terms)
        sizes = [len(split.test) for split in splits]
        if sum(sizes) != len(chunk) or min(sizes) <= width:
            return None
        labels = np.full(len(chunk), -1, dtype=np.int32)
        for split in splits:
            labels[split.test] = split.fold
        tests = in_threads(chunk.take, [split.test for split in splits])
        moments = [replace(data, source=Memory(test)).moments() for test in tests]
        if labels.min() < 0 or any(fold.root() is None for fold in moments):
            return None
        without_rows = replace(data, source=Memory(chunk.take(slice(0))))
        return cls(without_rows, labels, tests, moments)

    def regression(self, rows: Array, options: ModelOptions) -> BoundedRegression | None:
        """None unless the rows are whole folds."""
        counts = np.bincount(self.labels[rows], minlength=len(self.tests))
        chosen = [fold for fold, count in zip(self.moments, counts, strict=True) if count]
        is_increasing = (np.diff(rows) > 0).all()  # so no row is there twice
        if not is_increasing or not chosen or sum(fold.count for fold in chosen) != len(rows):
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
        design = self.data.design
        if is_binary(design, regression.options.family) or regression.data.design is not design:
            return None
        moments = self.moments[fold]
        n_sensitive = design.sensitive.width
        read = regression.coordinates.read

        # The root's columns have the covariances of [S, X, y], so they stand in for the centred rows.
        root = np.asarray(moments.root())
        sensitive = root[:, :n_sensitive]
        response = root[:, -1]
        scores = root[:, :-1][:, read] @ predictor.coefficients

        # A mean squared error is the residuals' variance plus the square of their mean.
        centre = (moments.origin[:-1][read] - predictor.centre) + moments.offset[:-1][read]
        mean_residuals = moments.mean[-1] - predictor.of_centred(centre)
        errors = ((response[:, None] - scores) ** 2).sum(axis=0) + mean_residuals**2

        criterion = regression.options.criterion
        cods = [criterion.value(np.c_[sensitive, score, response], n_sensitive) for score in scores.T]
        correlations = correlations_with(sensitive, moments.sd[:n_sensitive], scores)
        table = error_and_cod_table(regression, cods, errors, correlations)
        return Score(table, moments.count, skipped=0, constant=[], cutoffs=[None] * len(cods))


def moments_suffice(data: TrainingData, options: ModelOptions) -> bool:
    """Whether the fit needs nothing else, and every fold that has all the levels would learn this same design."""
    if not (options.family.least_squares and options.has_lone_eps):
        return False
    if options.kernel or options.confidence or options.criterion.covers:
        return False
    design = data.whole_design
    if design.absorbed or data.keeps_unknown or data.roles.offsets.names:
        return False
    learns_transforms = any(factor.expression and factor.expression.transforms for factor in design.factors)
    return not learns_transforms and _contrasts_span_levels(design)


def _contrasts_span_levels(design: Design) -> bool:
    """Whether every factor has a column for all of its levels but one, so that a missing level shows in the rank."""
    subterms = [subterm for terms in design.terms for subterm in terms.subterms]
    contrasts = [matrix for subterm in subterms for matrix in subterm.contrasts if matrix is not None]
    return all(matrix.shape[1] >= len(matrix) - 1 for matrix in contrasts)
