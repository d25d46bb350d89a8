"""One fold of a cross-validation: tune without the test rows, then score on them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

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
from fairstats.formula.syntax.specification import Specification
from fairstats.formula.training.learning import learn
from fairstats.model.options import ModelOptions
from fairstats.regression.choosing import estimator_for
from fairstats.regression.coordinates import LinearEstimator
from fairstats.regression.fit import BoundedEstimate
from fairstats.regression.fitting import Solver
from fairstats.regression.scoring import score_estimates
from fairstats.regression.tuning.fold_moments import FoldMoments
from fairstats.regression.tuning.splits import Split
from fairstats.solvers.quadratic import Estimate


@dataclass(frozen=True, eq=False)
class FoldResult:
    """A row for each eps, the test rows' predictions (rows, eps, outputs), why any fit failed, and any warnings."""

    table: pd.DataFrame
    predictions: Array
    failures: list[Exception]
    constant: list[str]
    cautions: dict[float, str]
    notes: list[str]


@dataclass(frozen=True, eq=False, kw_only=True)
class CrossValidation:
    spec: Specification
    design: Design
    chunk: Chunk
    options: ModelOptions
    grid: Sequence[float]
    ridges: Sequence[float]
    kernels: Sequence[Kernel | None]
    refit: bool
    missing: str
    folds: FoldMoments | None = None

    @property
    def outputs(self) -> int:
        return self.options.family.with_labels(self.design.outcome.levels or ()).outputs

    def run(self, split: Split) -> FoldResult:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FairstatsWarning)  # the whole data gave these once already
            return self._run(split)

    def _estimator(self, rows: Array, kernel: Kernel | None) -> LinearEstimator:
        options = replace(self.options, kernel=kernel, ridge=min(self.ridges))
        if self.folds and (summed := self.folds.estimator(rows, options)):
            return summed
        learned = learn(self.spec, Memory(self.chunk.take(rows)), self.missing, fold_of=self.design)
        return estimator_for(learned, options, checked=False)

    def _fits(
        self, estimator: LinearEstimator, wanted: Sequence[int], failures: list[Exception], calibrated: bool
    ) -> dict[LinearEstimator, dict[int, Estimate]]:
        """The estimates by their positions in the grid, under the estimators that made them."""
        solver, found = Solver(estimator, self.options.method, calibrated), dict[LinearEstimator, dict[int, Estimate]]()
        for position in wanted:
            try:
                maker, estimate = solver.at(self.grid[position])
            except (SeparationError, ConvergenceError, TooFewRows, InfeasibleError) as error:
                failures.append(error)
            else:
                found.setdefault(maker, {})[position] = estimate
        return found

    def _tune(self, split: Split, failures: list[Exception]) -> dict[int, tuple[Kernel | None, float, LinearEstimator]]:
        """For each eps, the kernel and ridge with the least validation error, and their estimator."""
        inner, validation = np.setdiff1d(split.train, split.validation), Memory(self.chunk.take(split.validation))
        best, least = {}, np.full(len(self.grid), np.inf)
        for kernel in self.kernels:
            first = self._estimator(inner, kernel)
            for ridge in self.ridges:
                estimator = first.variant(ridge=ridge)
                for maker, fits in self._fits(estimator, range(len(self.grid)), failures, calibrated=False).items():
                    table = score_estimates(maker, list(fits.values()), validation, estimator.data.roles).table
                    for position, error in zip(fits, table[self.options.family.error_name], strict=True):
                        if error < least[position]:
                            best[position], least[position] = (kernel, ridge, estimator), error
        return best

    def _run(self, split: Split) -> FoldResult:
        failures: list[Exception] = []
        test = self.folds.tests[split.fold] if self.folds else self.chunk.take(split.test)
        predictions, rows = np.full((len(test), len(self.grid), self.outputs), np.nan), {}
        constant: list[str] = []
        cautions: dict[float, str] = {}
        notes: list[str] = []
        try:
            fitted = dict[LinearEstimator, dict[int, Estimate]]()
            for estimator, wanted in self._chosen(split, failures).items():
                fitted |= self._fits(estimator, wanted, failures, calibrated=True)
            for estimator, fits in fitted.items():
                notes = [note for part in estimator.parts for note in part.notes]
                predictor = estimator.predictor(list(fits.values()))
                found = self.folds.score(estimator, predictor, split.fold) if self.folds else None
                found = found or score_estimates(estimator, list(fits.values()), Memory(test), estimator.data.roles)
                features = estimator.data.design.predictors.features
                constant, diluted = found.constant, estimator.dilution(list(fits.values()))
                cautions |= {self.grid[at]: its[0] for at, its in zip(fits, diluted, strict=True) if its}
                means = predictor.means(estimator.options.family, predictor.predict(test, strict=False))
                places = slice(None) if list(fits) == list(range(len(self.grid))) else list(fits)
                predictions[:, places] = means.reshape(len(test), len(fits), -1)
                for (position, estimate), figures in zip(fits.items(), found.table.to_dict("records"), strict=True):
                    chosen = {"ridge": estimator.options.ridge, **({"gamma": features.gamma} if features else {})}
                    counts = {"n": found.count, "skipped": found.skipped}
                    own = {"train_cod": estimate.solution.cod}
                    if isinstance(estimate, BoundedEstimate) and "achieved" in figures:
                        own["train_achieved"] = estimator.parts[0].worst(estimate.values[0])
                    rows[position] = {**figures, **own, **chosen, **counts}
        except InputError as error:  # such as a fold whose training rows have one value of the response
            failures.append(error)
        table = [
            {
                "repeat": split.repeat,
                "fold": split.fold,
                self.options.limit_name: eps,
                **rows.get(at, {"n": 0, "skipped": 0}),
            }
            for at, eps in enumerate(self.grid)
        ]
        return FoldResult(pd.DataFrame(table), predictions, failures, constant, cautions, notes)

    def _chosen(self, split: Split, failures: list[Exception]) -> dict[LinearEstimator, list[int]]:
        """Each estimator to fit, with the positions of the bounds that it serves."""
        if len(self.kernels) * len(self.ridges) == 1:
            rows = split.train if self.refit else np.setdiff1d(split.train, split.validation)
            return {self._estimator(rows, self.kernels[0]): list(range(len(self.grid)))}
        whole = cache(lambda kernel: self._estimator(split.train, kernel))
        final = cache(lambda kernel, ridge: whole(kernel).variant(ridge=ridge))
        chosen: dict[LinearEstimator, list[int]] = {}
        for position, (kernel, ridge, estimator) in self._tune(split, failures).items():
            chosen.setdefault(final(kernel, ridge) if self.refit else estimator, []).append(position)
        return chosen
