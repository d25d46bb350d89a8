"""One fold of a cross-validation: tune without the test rows, then score on them."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairstats.bounds.decisions import Decision
from fairstats.core.arrays import Array
from fairstats.core.kernels import Kernel
from fairstats.data.sources import Chunk, Memory
from fairstats.errors import (
    ConvergenceError,
    FairstatsWarning,
    InfeasibleError,
    InputError,
    SeparationError,
    TooFewRows,
)
from fairstats.formula.design import Design
from fairstats.formula.syntax.parsing import Specification
from fairstats.formula.training.learning import learn
from fairstats.model.cautions import Caution
from fairstats.model.options import ModelOptions
from fairstats.predictors.linear import LinearPredictor
from fairstats.regression.fitting import Solver, dilution, regression_for
from fairstats.regression.model import BoundedEstimate, BoundedRegression
from fairstats.regression.scoring import Score, score, score_estimates
from fairstats.regression.tuning.fold_moments import FoldMoments
from fairstats.regression.tuning.splits import Split

# These cost a fold one of its fits, and do not end the cross-validation.
TOLERATED = (SeparationError, ConvergenceError, TooFewRows, InfeasibleError)

# Estimates by the positions of their limits in the grid.
EstimatesByPosition = dict[int, BoundedEstimate]


@dataclass(frozen=True, eq=False, kw_only=True)
class FoldFits:
    """A fold's fits at some `limits`, as one predictor, and the positions of the `test` rows that they did not see."""

    test: Array
    limits: Sequence[float]
    predictor: LinearPredictor
    decisions: Sequence[Decision | None]


@dataclass(frozen=True, eq=False, kw_only=True)
class FoldResult:
    """What one fold found.

    Attributes
    ----------
    table : a row for each limit
    predictions : (test rows, limits, outputs)
    failures : why any fit failed
    constant : the attributes that have one value in the test rows
    cautions, notes : what to warn of at some limits, and at any
    """

    table: pd.DataFrame
    predictions: Array
    fits: list[FoldFits]
    failures: list[Exception]
    constant: list[str]
    cautions: dict[float, Caution]
    notes: list[str]


@dataclass(frozen=True, eq=False, kw_only=True)
class CrossValidation:
    """What every fold is to do.

    Attributes
    ----------
    design, chunk : of all of the usable rows
    grid : the limits of the leading bound
    ridges, kernels : the values to tune over
    refit : whether the validation rows join the training rows once tuning is done
    moments : those of the folds, if they can stand in for the rows
    """

    spec: Specification
    design: Design
    chunk: Chunk
    options: ModelOptions
    grid: Sequence[float]
    ridges: Sequence[float]
    kernels: Sequence[Kernel | None]
    refit: bool
    moments: FoldMoments | None = None

    @property
    def outputs(self) -> int:
        """How many predictions a fit gives each row."""
        return self.options.family.with_labels(self.design.outcome.levels or ()).outputs

    def run(self, split: Split) -> FoldResult:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FairstatsWarning)  # the whole data gave these once already
            return Fold.of(self, split).run()

    def regression(self, rows: Array, kernel: Kernel | None) -> BoundedRegression:
        """On the rows at these positions, with the least ridge."""
        options = replace(self.options, kernel=kernel, ridge=min(self.ridges))
        if self.moments is not None and (summed := self.moments.regression(rows, options)) is not None:
            return summed
        data = learn(self.spec, Memory(self.chunk.take(rows)), self.options.missing, fold_of=self.design)
        return regression_for(data, options, is_fold=True)


class Hyperparameters(NamedTuple):
    """A kernel and a ridge, and the regression that has them on the rows outside the validation set."""

    kernel: Kernel | None
    ridge: float
    regression: BoundedRegression


@dataclass(eq=False)
class Fold:
    """One fold at work. It fills in the parts of a `FoldResult`, so that a failure loses only the fits still to come.

    `figures` has the table's row for each position in the grid that gave a fit.
    """

    task: CrossValidation
    split: Split
    test: Chunk
    predictions: Array
    figures: dict[int, dict[str, float]] = field(default_factory=dict)
    plain_error: float = np.nan
    fits: list[FoldFits] = field(default_factory=list)
    failures: list[Exception] = field(default_factory=list)
    constant: list[str] = field(default_factory=list)
    cautions: dict[float, Caution] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, task: CrossValidation, split: Split) -> Fold:
        test = task.chunk.take(split.test) if task.moments is None else task.moments.tests[split.fold]
        predictions = np.full((len(test), len(task.grid), task.outputs), np.nan)
        return cls(task, split, test, predictions)

    def run(self) -> FoldResult:
        try:
            fits: dict[BoundedRegression, EstimatesByPosition] = {}
            regressions = self._final_regressions()
            for regression, positions in regressions.items():
                fits |= self._fit(regression, positions, looks_ahead=True)
            for regression, estimates in fits.items():
                self._test(regression, estimates)
            if fits:
                self._test_plain(self._of_loosest_limit(regressions))
        except InputError as error:  # such as a fold whose training rows have one value of the response
            self.failures.append(error)
        return FoldResult(
            table=self._table(),
            predictions=self.predictions,
            fits=self.fits,
            failures=self.failures,
            constant=self.constant,
            cautions=self.cautions,
            notes=self.notes,
        )

    def _final_regressions(self) -> dict[BoundedRegression, list[int]]:
        """Each regression to fit, with the positions of the limits that it serves."""
        task = self.task
        split = self.split
        if len(task.kernels) == 1 and len(task.ridges) == 1:
            rows = split.train if task.refit else split.train_less_validation()
            return {task.regression(rows, task.kernels[0]): list(range(len(task.grid)))}

        with_kernel = cache(lambda kernel: task.regression(split.train, kernel))
        refitted = cache(lambda kernel, ridge: with_kernel(kernel).variant(ridge=ridge))
        positions: dict[BoundedRegression, list[int]] = {}
        for position, best in self._tune().items():
            regression = refitted(best.kernel, best.ridge) if task.refit else best.regression
            positions.setdefault(regression, []).append(position)
        return positions

    def _tune(self) -> dict[int, Hyperparameters]:
        """For each position in the grid, the kernel and ridge with the least validation error."""
        task = self.task
        rows = self.split.train_less_validation()
        validation = Memory(task.chunk.take(self.split.validation))
        best = {}
        least_errors = np.full(len(task.grid), np.inf)
        for kernel in task.kernels:
            with_kernel = task.regression(rows, kernel)
            for ridge in task.ridges:
                regression = with_kernel.variant(ridge=ridge)
                for position, error in self._validation_errors(regression, validation).items():
                    if error < least_errors[position]:
                        least_errors[position] = error
                        best[position] = Hyperparameters(kernel, ridge, regression)
        return best

    def _validation_errors(self, regression: BoundedRegression, validation: Memory) -> dict[int, float]:
        errors: dict[int, float] = {}
        fits = self._fit(regression, range(len(self.task.grid)), looks_ahead=False)
        for fitted, estimates in fits.items():
            table = score_estimates(fitted, list(estimates.values()), validation, regression.data.roles).table
            errors.update(zip(estimates, table[self.task.options.family.error_name], strict=True))
        return errors

    def _fit(
        self, regression: BoundedRegression, positions: Sequence[int], looks_ahead: bool
    ) -> dict[BoundedRegression, EstimatesByPosition]:
        """The estimates at these positions in the grid, under the regressions that made them."""
        solver = Solver(regression, self.task.options.method, looks_ahead)
        limits = [self.task.grid[position] for position in positions]
        fits: dict[BoundedRegression, EstimatesByPosition] = {}
        for position, outcome in zip(positions, solver.along(limits, TOLERATED), strict=True):
            if isinstance(outcome, Exception):
                self.failures.append(outcome)
            else:
                fits.setdefault(outcome.regression, {})[position] = outcome.estimate
        return fits

    def _test(self, regression: BoundedRegression, by_position: EstimatesByPosition) -> None:
        """Record these estimates' figures, predictions and cautions on the test rows."""
        positions = list(by_position)
        estimates = list(by_position.values())
        self.notes += [note for part in regression.parts for note in part.notes]
        predictor = regression.predictor(estimates)
        scored = self._score(regression, estimates, predictor)
        self.constant += scored.constant
        limits = [self.task.grid[position] for position in positions]
        decisions = [estimate.decision for estimate in estimates]
        if self.split.repeat == 0:
            self.fits.append(FoldFits(test=self.split.test, limits=limits, predictor=predictor, decisions=decisions))
        for index, caution in dilution(regression, estimates).items():
            self.cautions[limits[index]] = caution

        means = predictor.means(regression.options.family, predictor.predict(self.test, strict=False))
        # A slice is quicker to assign to than a list of columns.
        columns = slice(None) if positions == list(range(len(self.task.grid))) else positions
        self.predictions[:, columns] = means.reshape(len(self.test), len(estimates), -1)

        features = regression.data.design.predictors.features
        for position, estimate, row in zip(positions, estimates, scored.table.to_dict("records"), strict=True):
            row["train_cod"] = estimate.cod
            if "achieved" in row:
                row["train_achieved"] = regression.parts[0].worst(estimate.standing.values[0])
            row["ridge"] = regression.options.ridge
            if features:
                row["gamma"] = features.gamma
            row["n"] = scored.count
            row["skipped"] = scored.skipped
            self.figures[position] = row

    def _of_loosest_limit(self, regressions: dict[BoundedRegression, list[int]]) -> BoundedRegression:
        """Its ridge and kernel are the best for a fit that is all but free of the bound."""
        sign = -1 if self.task.options.leading.lower else 1
        return max(regressions, key=lambda one: max(sign * self.task.grid[position] for position in regressions[one]))

    def _test_plain(self, regression: BoundedRegression) -> None:
        """Record the error of the formula as it was typed. It keeps the ridge, whose effect is no cost of a bound."""
        options = regression.options
        if regression.data.design.stands_without_attributes:
            plain = regression.plain(options.ridge)
        else:
            plain = regression.variant(blind=False)
        try:
            predictor = plain.unbounded_predictor
        except (SeparationError, ConvergenceError) as error:
            self.notes.append(f"The plain fit failed, so the costs leave those folds out. {error}")
            return
        moments = self.task.moments
        scored = None if moments is None else moments.score(plain, predictor, self.split.fold)
        if scored is None:
            scored = score(regression, predictor, Memory(self.test), regression.data.roles, [regression.decision])
        self.plain_error = float(scored.table[options.family.error_name].iloc[0])

    def _score(
        self, regression: BoundedRegression, estimates: Sequence[BoundedEstimate], predictor: LinearPredictor
    ) -> Score:
        """From the test fold's moments if they will do, and else from its rows."""
        moments = self.task.moments
        if moments is not None and (scored := moments.score(regression, predictor, self.split.fold)) is not None:
            return scored
        return score_estimates(regression, estimates, Memory(self.test), regression.data.roles)

    def _table(self) -> pd.DataFrame:
        rows = []
        for position, limit in enumerate(self.task.grid):
            keys = {"repeat": self.split.repeat, "fold": self.split.fold, self.task.options.limit_name: limit}
            rows.append(keys | self.figures.get(position, {"n": 0, "skipped": 0}))
        return pd.DataFrame(rows).assign(**{f"plain_{self.task.options.family.error_name}": self.plain_error})
