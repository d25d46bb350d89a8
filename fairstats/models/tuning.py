"""One fold of a cross-validation: tune without the test rows, then score on them."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.core.irls import Estimate, mean_of
from fairstats.core.kernels import Kernel
from fairstats.design.learning import learn
from fairstats.design.plan import Plan
from fairstats.design.sources import Chunk, Memory
from fairstats.design.spec import Design
from fairstats.errors import ConvergenceError, FairstatsWarning, InputError, SeparationError
from fairstats.models.confidence import TooFewRows, training_bound
from fairstats.models.folds import Split
from fairstats.models.scoring import score
from fairstats.models.study import Study
from fairstats.results.path import error_name
from fairstats.results.records import Settings


@dataclass(frozen=True, eq=False)
class Outcome:
    """A row for each eps, the test rows' predictions (rows, eps), and why any fit failed."""

    table: pd.DataFrame
    predictions: Array
    failures: list[Exception]
    constant: list[str]


@dataclass(frozen=True, eq=False)
class Task:
    plan: Plan
    design: Design
    chunk: Chunk
    settings: Settings
    grid: Sequence[float]
    ridges: Sequence[float]
    kernels: Sequence[Kernel | None]
    refit: bool

    def run(self, split: Split) -> Outcome:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FairstatsWarning)  # the whole data gave these once already
            return self._run(split)

    def _study(self, rows: Array, kernel: Kernel | None) -> Study:
        learned = learn(self.plan, Memory(self.chunk.take(rows)), fold_of=self.design)
        return Study.of(learned, replace(self.settings, kernel=kernel, ridge=min(self.ridges)), checked=False)

    def _fits(
        self, study: Study, wanted: Sequence[int], failures: list[Exception], calibrated: bool
    ) -> dict[int, Estimate]:
        found = {}
        for position in wanted:
            try:
                bound = training_bound(study, self.grid[position]) if calibrated else self.grid[position]
                found[position] = study.estimates([bound], self.settings.method)[0]
            except (SeparationError, ConvergenceError, TooFewRows) as error:
                failures.append(error)
        return found

    def _tune(self, split: Split, failures: list[Exception]) -> dict[int, tuple[Kernel | None, float, Study]]:
        """For each eps, the kernel and ridge with the least validation error, and their study."""
        inner, validation = np.setdiff1d(split.train, split.validation), Memory(self.chunk.take(split.validation))
        best, least = {}, np.full(len(self.grid), np.inf)
        for kernel in self.kernels:
            moments = self._study(inner, kernel)
            for ridge in self.ridges:
                study = moments.variant(ridge=ridge)
                fits = self._fits(study, range(len(self.grid)), failures, calibrated=False)
                if fits:
                    errors = score(study, study.linear_map(list(fits.values())), validation).table[
                        error_name(self.settings)
                    ]
                    for position, error in zip(fits, errors, strict=True):
                        if error < least[position]:
                            best[position], least[position] = (kernel, ridge, study), error
        return best

    def _run(self, split: Split) -> Outcome:
        failures: list[Exception] = []
        test = self.chunk.take(split.test)
        predictions, rows = np.full((len(test), len(self.grid)), np.nan), {}
        constant: list[str] = []
        try:
            for study, wanted in self._chosen(split, failures).items():
                fits = self._fits(study, wanted, failures, calibrated=True)
                if not fits:
                    continue
                linear = study.linear_map(list(fits.values()))
                found, features = score(study, linear, Memory(test)), study.rows.design.predictors.features
                constant = found.constant
                predictions[:, list(fits)] = mean_of(self.settings.family, linear.apply(test, strict=False))
                for (position, estimate), figures in zip(fits.items(), found.table.to_dict("records"), strict=True):
                    chosen = {"ridge": study.settings.ridge, **({"gamma": features.gamma} if features else {})}
                    rows[position] = {
                        **figures,
                        "train_cod": estimate.solution.cod,
                        **chosen,
                        "n": found.count,
                        "skipped": found.skipped,
                    }
        except InputError as error:  # such as a fold whose training rows have one value of the response
            failures.append(error)
        table = [
            {"repeat": split.repeat, "fold": split.fold, "eps": eps, **rows.get(at, {"n": 0, "skipped": 0})}
            for at, eps in enumerate(self.grid)
        ]
        return Outcome(pd.DataFrame(table), predictions, failures, constant)

    def _chosen(self, split: Split, failures: list[Exception]) -> dict[Study, list[int]]:
        """Each study to fit, with the positions of the bounds that it serves."""
        if len(self.kernels) * len(self.ridges) == 1:
            rows = split.train if self.refit else np.setdiff1d(split.train, split.validation)
            return {self._study(rows, self.kernels[0]): list(range(len(self.grid)))}
        whole = cache(lambda kernel: self._study(split.train, kernel))
        final = cache(lambda kernel, ridge: whole(kernel).variant(ridge=ridge))
        chosen: dict[Study, list[int]] = {}
        for position, (kernel, ridge, study) in self._tune(split, failures).items():
            chosen.setdefault(final(kernel, ridge) if self.refit else study, []).append(position)
        return chosen
