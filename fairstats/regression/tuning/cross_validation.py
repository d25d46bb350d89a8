"""Running every fold of a cross-validation, and gathering what they found."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd

from fairstats.errors import InputError, check_flag, check_integer, listing, require, warn
from fairstats.formula.model_data import TrainingData
from fairstats.model.bounding import unbounded_attributes
from fairstats.model.cautions import Caution
from fairstats.model.options import ModelOptions
from fairstats.model.text import data_facts
from fairstats.regression.tuning.cv import CVResults
from fairstats.regression.tuning.fold import CrossValidation, FoldResult
from fairstats.regression.tuning.fold_moments import FoldMoments, moments_suffice
from fairstats.regression.tuning.held_out import HeldOutFits
from fairstats.regression.tuning.splits import Split
from fairstats.regression.tuning.text import bound_facts, notes_by_limit

# As in "race: Asian (41)". Notes that differ only in these say the same.
COUNT_OF_ROWS = re.compile(r"\([\d,]+( rows?)?\)")


def cross_validate(
    task: CrossValidation, splits: list[Split], rows: TrainingData, n_jobs: int | None, progress: bool
) -> CVResults:
    """`rows` are all that could be fitted, as one design."""
    options = task.options
    results = _run_folds(task, splits, rows, n_jobs, progress)
    table = pd.concat([result.table for result in results], ignore_index=True)

    notes = _about_failures(results, table, options.family.error_name)
    notes += _about_test_rows(results, splits)
    notes += _about_fits(results, options.limit_name)
    notes += unbounded_attributes(rows.whole_design, options)
    for note in notes:
        warn(note)

    predictions = _held_out_predictions(task, splits, results, rows)
    held_out = HeldOutFits(task, rows, [fits for result in results for fits in result.fits])
    return CVResults(options, _facts(rows, options, splits), table, predictions, (*rows.notes, *notes), held_out)


def _run_folds(
    task: CrossValidation, splits: list[Split], rows: TrainingData, n_jobs: int | None, progress: bool
) -> list[FoldResult]:
    from tqdm import tqdm

    joblib = require("joblib", "sklearn", "Cross-validation")
    if n_jobs is not None and check_integer("n_jobs", n_jobs, -1) == 0:
        raise InputError("n_jobs must be -1 or at least 1, not 0.")
    # A process would get all of the rows, and have next to nothing to do with them if the moments suffice.
    in_this_process = n_jobs in (None, 1)
    jobs = _with_fold_moments(task, splits, rows) if in_this_process else ((task, split) for split in splits)
    calls = (joblib.delayed(fold_task.run)(split) for fold_task, split in jobs)
    results = joblib.Parallel(n_jobs, return_as="generator")(calls)
    bar_options = {} if check_flag("progress", progress) else {"disable": True}
    return list(tqdm(results, "Folds", len(splits), leave=False, delay=1, **bar_options))


def _with_fold_moments(
    task: CrossValidation, splits: list[Split], rows: TrainingData
) -> Iterator[tuple[CrossValidation, Split]]:
    """Each split, with a task that has the moments of its repeat's folds if those suffice."""
    for _, same_repeat in groupby(splits, lambda split: split.repeat):
        repeat = list(same_repeat)
        moments = FoldMoments.of(rows, task.chunk, repeat) if moments_suffice(rows, task.options) else None
        for split in repeat:
            yield replace(task, moments=moments), split


def _about_failures(results: Sequence[FoldResult], table: pd.DataFrame, error_name: str) -> list[str]:
    """A note if some fits failed. If all did, the first one's error is raised."""
    failures = [failure for result in results for failure in result.failures]
    if error_name not in table or table[error_name].isna().all():
        raise failures[0]
    if not table[error_name].isna().any():
        return []
    return [f"Some folds gave no fit, and the means leave them out (see the folds column). The first: {failures[0]}"]


def _about_test_rows(results: Sequence[FoldResult], splits: Sequence[Split]) -> list[str]:
    notes = []
    constant = dict.fromkeys(name for result in results for name in result.constant)
    if constant:
        notes.append(
            f"{listing(constant)} has one value in some test folds. Their CoD covers only the attributes that vary. "
            "If none does they give no CoD, and its mean leaves them out."
        )
    skipped = sum(int(result.table["skipped"].max()) for result in results)
    if skipped:
        notes.append(f"{skipped:,} test rows had a level that their training fold lacked, and were skipped.")
    if len(splits) > 1 and all(split.fold == 0 for split in splits):
        notes.append("There are no standard errors: they need at least two test folds that share no rows.")
    return notes


def _about_fits(results: Sequence[FoldResult], limit_name: str) -> list[str]:
    """Every fold's cautions and notes, once each. The figures are those of the first fold to have one."""
    cautions: dict[float, list[Caution]] = {}
    for result in results:
        for limit, caution in result.cautions.items():
            cautions.setdefault(limit, []).append(caution)
    by_limit = notes_by_limit(dict(sorted(cautions.items())), "In some folds", limit_name)
    notes: dict[str, str] = {}
    for result in results:
        for note in result.notes:
            notes.setdefault(COUNT_OF_ROWS.sub("", note), note)
    return by_limit + [f"In some folds: {note}" for note in notes.values()]


def _held_out_predictions(
    task: CrossValidation, splits: Sequence[Split], results: Sequence[FoldResult], rows: TrainingData
) -> pd.DataFrame:
    """Those of the first repeat, with a column for each limit, or for each limit and class."""
    chunk = task.chunk
    predictions = np.full((len(chunk), len(task.grid), task.outputs), np.nan)
    for split, result in zip(splits, results, strict=True):
        if split.repeat == 0:
            predictions[split.test] = result.predictions
    columns = pd.Index(task.grid, name=task.options.limit_name)
    if task.outputs > 1:
        columns = pd.MultiIndex.from_product([columns, pd.Index(rows.design.outcome.levels, name="class")])
    return pd.DataFrame(predictions.reshape(len(chunk), -1), chunk.index, columns, copy=False)


def _facts(rows: TrainingData, options: ModelOptions, splits: Sequence[Split]) -> tuple[tuple[str, str], ...]:
    repeats = splits[-1].repeat + 1
    folds = f"{round(len(splits) / repeats):,}"
    if repeats > 1:
        folds += f", {repeats} times"
    facts = [*data_facts(rows.whole_design, rows.counts, rows.roles, None), *bound_facts(options), ("Folds", folds)]
    if options.kernel:
        facts.append(("Kernel", f"{options.kernel.kind}, on {options.kernel.on}"))
    return tuple(facts)
