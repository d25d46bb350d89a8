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
from fairstats.formula.syntax.parsing import Specification
from fairstats.formula.training.learning import learn
from fairstats.model.cautions import Caution
from fairstats.model.options import ModelOptions
from fairstats.regression.fitting import Solver, dilution, regression_for
from fairstats.regression.model import BoundedEstimate, BoundedRegression
from fairstats.regression.scoring import score_estimates
from fairstats.regression.tuning.fold_moments import FoldMoments
from fairstats.regression.tuning.splits import Split


@dataclass(frozen=True, eq=False)
class FoldResult:
    """A row for each eps, the test rows' predictions (rows, eps, outputs), why any fit failed, and any warnings."""

    table: pd.DataFrame
    predictions: Array
    failures: list[Exception]
    constant: list[str]
    cautions: dict[float, Caution]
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
    folds: FoldMoments | None = None

    @property
    def outputs(self) -> int:
        return self.options.family.with_labels(self.design.outcome.levels or ()).outputs

    def run(self, split: Split) -> FoldResult:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FairstatsWarning)  # the whole data gave these once already
            return self._run(split)

    def _regression(self, rows: Array, kernel: Kernel | None) -> BoundedRegression:
        options = replace(self.options, kernel=kernel, ridge=min(self.ridges))
        if self.folds and (summed := self.folds.regression(rows, options)):
            return summed
        learned = learn(self.spec, Memory(self.chunk.take(rows)), self.options.missing, fold_of=self.design)
        return regression_for(learned, options, is_fold=True)

    def _fits(
        self, regression: BoundedRegression, wanted: Sequence[int], failures: list[Exception], calibrated: bool
    ) -> dict[BoundedRegression, dict[int, BoundedEstimate]]:
        """The estimates by their positions in the grid, under the estimators that made them."""
        solver, found = (
            Solver(regression, self.options.method, calibrated),
            dict[BoundedRegression, dict[int, BoundedEstimate]](),
        )
        for position in wanted:
            try:
                maker, estimate = solver.at(self.grid[position])
            except (SeparationError, ConvergenceError, TooFewRows, InfeasibleError) as error:
                failures.append(error)
            else:
                found.setdefault(maker, {})[position] = estimate
        return found

    def _tune(
        self, split: Split, failures: list[Exception]
    ) -> dict[int, tuple[Kernel | None, float, BoundedRegression]]:
        """For each eps, the kernel and ridge with the least validation error, and their regression."""
        inner, validation = np.setdiff1d(split.train, split.validation), Memory(self.chunk.take(split.validation))
        best, least = {}, np.full(len(self.grid), np.inf)
        for kernel in self.kernels:
            first = self._regression(inner, kernel)
            for ridge in self.ridges:
                regression = first.variant(ridge=ridge)
                for maker, fits in self._fits(regression, range(len(self.grid)), failures, calibrated=False).items():
                    table = score_estimates(maker, list(fits.values()), validation, regression.data.roles).table
                    for position, error in zip(fits, table[self.options.family.error_name], strict=True):
                        if error < least[position]:
                            best[position], least[position] = (kernel, ridge, regression), error
        return best

    def _run(self, split: Split) -> FoldResult:
        failures: list[Exception] = []
        test = self.folds.tests[split.fold] if self.folds else self.chunk.take(split.test)
        predictions, rows = np.full((len(test), len(self.grid), self.outputs), np.nan), {}
        constant: list[str] = []
        cautions: dict[float, Caution] = {}
        notes: list[str] = []
        try:
            fitted = dict[BoundedRegression, dict[int, BoundedEstimate]]()
            for regression, wanted in self._chosen(split, failures).items():
                fitted |= self._fits(regression, wanted, failures, calibrated=True)
            for regression, fits in fitted.items():
                notes = [note for part in regression.parts for note in part.notes]
                predictor = regression.predictor(list(fits.values()))
                found = self.folds.score(regression, predictor, split.fold) if self.folds else None
                found = found or score_estimates(regression, list(fits.values()), Memory(test), regression.data.roles)
                features = regression.data.design.predictors.features
                constant = found.constant
                limits = [self.grid[position] for position in fits]
                cautions |= {limits[at]: caution for at, caution in dilution(regression, list(fits.values())).items()}
                means = predictor.means(regression.options.family, predictor.predict(test, strict=False))
                places = slice(None) if list(fits) == list(range(len(self.grid))) else list(fits)
                predictions[:, places] = means.reshape(len(test), len(fits), -1)
                for (position, estimate), figures in zip(fits.items(), found.table.to_dict("records"), strict=True):
                    chosen = {"ridge": regression.options.ridge, **({"gamma": features.gamma} if features else {})}
                    counts = {"n": found.count, "skipped": found.skipped}
                    own = {"train_cod": estimate.cod}
                    if "achieved" in figures:
                        own["train_achieved"] = regression.parts[0].worst(estimate.standing.values[0])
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

    def _chosen(self, split: Split, failures: list[Exception]) -> dict[BoundedRegression, list[int]]:
        """Each regression to fit, with the positions of the bounds that it serves."""
        if len(self.kernels) * len(self.ridges) == 1:
            rows = split.train if self.refit else np.setdiff1d(split.train, split.validation)
            return {self._regression(rows, self.kernels[0]): list(range(len(self.grid)))}
        whole = cache(lambda kernel: self._regression(split.train, kernel))
        final = cache(lambda kernel, ridge: whole(kernel).variant(ridge=ridge))
        chosen: dict[BoundedRegression, list[int]] = {}
        for position, (kernel, ridge, regression) in self._tune(split, failures).items():
            chosen.setdefault(final(kernel, ridge) if self.refit else regression, []).append(position)
        return chosen
