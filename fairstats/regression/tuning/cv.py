"""Cross-validation over all folds, and the results of `fair_cv`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairstats.bounds.custom import CustomBound
from fairstats.errors import InputError, check_flag, check_integer, listing, require, warn
from fairstats.formula.model_data import TrainingData
from fairstats.model.bounding import unbounded_attributes
from fairstats.model.options import ModelOptions
from fairstats.model.pickling import NoRows
from fairstats.model.text import data_facts
from fairstats.regression.scoring import leading_column
from fairstats.regression.tuning.fold import CrossValidation, FoldResult
from fairstats.regression.tuning.fold_moments import FoldMoments, moments_suffice
from fairstats.regression.tuning.path import bound_facts, notes_by_eps, table_by_eps
from fairstats.regression.tuning.splits import Split
from fairstats.render import plots
from fairstats.render.blocks import Facts, Notes
from fairstats.render.summary import Printable, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class CVResults(Printable):
    """Held-out error and fairness for each bound."""

    _options: ModelOptions
    _facts: tuple[tuple[str, str], ...]
    _folds: pd.DataFrame
    _predictions: pd.DataFrame
    _notes: tuple[str, ...]

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the tables of figures, but no row's prediction."""
        bounds = tuple(bound.measure if isinstance(bound, CustomBound) else bound for bound in self._options.bounds)
        return vars(self) | {"_predictions": NoRows(), "_options": replace(self._options, bounds=bounds)}

    @property
    def folds(self) -> pd.DataFrame:
        """A row for each repeat, fold and eps: the held-out figures, the ridge and gamma chosen, and the number
        of test rows scored and skipped."""
        return self._folds.copy()

    @property
    def predictions(self) -> pd.DataFrame:
        """Each row's held-out prediction in the first repeat, a column for each eps. Ready for `fair_audit`.

        A multinomial model has a column for each eps and class."""
        return self._predictions.copy()

    @property
    def table(self) -> pd.DataFrame:
        """A row for each eps: held-out rmse (the root of the folds' mean squared error; for a GLM, mean_deviance)
        and the folds' mean cod, with their standard errors, train_cod, the commonest ridge and gamma, the folds that
        gave a fit, ``corr[...]``, and for a response of two values the folds' mean `auc`.
        Chance alone adds about (sensitive columns) / (a fold's rows) to cod.

        If one of `bounds` is varied, the first column is `limit`. `achieved`, ``achieved[...]`` and `selected` are as
        in a path's table, at the cutoff that each training fold set."""
        error, power = self._options.family.error_name, self._options.family.error_power
        # The mean of the folds' RMSEs would shrink with the folds, to the mean absolute error. Their squares' does not.
        folds = self._folds.assign(**{error: self._folds[error] ** (1 / power)})
        limit, leading = self._options.limit_name, ["achieved"] if "achieved" in folds else []
        grouped = folds.groupby(limit)
        table = pd.DataFrame(index=grouped.size().index)
        for name in (error, *leading, "cod"):
            # Repeats reuse the rows, so they steady the standard error but must not shrink it.
            within = folds.groupby([limit, "repeat"])[name].sem()
            table[name], table[f"{name}_se"] = grouped[name].mean(), np.sqrt((within**2).groupby(limit).mean())
        table[f"{error}_se"] *= power * table[error] ** (power - 1)  # the delta method
        table[error] **= power
        for name in (*leading, "cod"):
            table[f"train_{name}"] = grouped[f"train_{name}"].mean()
        for name in ("ridge", *(["gamma"] if self._options.kernel else [])):
            table[name] = grouped[name].agg(lambda chosen: chosen.mode().max())
        table["folds"] = grouped[error].count()
        return table.join(
            grouped[
                [name for name in folds if name.startswith(("achieved[", "selected", "corr[", "cod_with", "auc"))]
            ].mean()
        ).reset_index()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw held-out error against the held-out value of the bound, with one standard error each way.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. It is returned.

        Examples
        --------
        >>> import fairstats as fs
        >>> cv = fs.fair_cv("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender", eps=[0, 1])
        >>> cv.plot().get_ylabel()
        'RMSE (held out)'
        """
        error, value = self._options.family.error_name, leading_column(self._folds)
        labels = {value: self._options.leading.title, error: self._options.family.error_label}
        labels = {name: f"{label} (held out)" for name, label in labels.items()}
        curve = self.table[[value, error, f"{value}_se", f"{error}_se"]].rename(columns=labels)
        return plots.frontier(curve, {}, f"mean of folds, by {self._options.limit_name}", ax)

    def summary(self) -> Summary:
        """The table, as text, HTML or LaTeX.

        Examples
        --------
        >>> import fairstats as fs
        >>> cv = fs.fair_cv("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender", eps=[0, 1])
        >>> list(cv.summary().tables[0].index)
        ['0', '1']
        """
        caution = (
            "Chance alone adds about (sensitive columns) / (test rows) to a held-out CoD. Training folds overlap, "
            "so the standard errors are a rough guide."
        )
        table = self.table.astype({"ridge": object})
        table["ridge"] = [f"{ridge:g}" for ridge in table["ridge"]]
        blocks = Facts(self._facts), table_by_eps("Held-out figures by bound", table), Notes([*self._notes, caution])
        return Summary("Cross-validation of a fair regression", blocks)


def cross_validate(
    task: CrossValidation, parts: list[Split], rows: TrainingData, n_jobs: int | None, progress: bool
) -> CVResults:
    """`rows` are all that could be fitted, as one design."""
    options, chunk, grid, error = task.options, task.chunk, task.grid, task.options.family.error_name
    results = _run_all(task, parts, rows, n_jobs, progress)

    table = pd.concat([result.table for result in results], ignore_index=True)
    failures = [failure for result in results for failure in result.failures]
    if error not in table or table[error].isna().all():
        raise failures[0]
    notes = []
    if table[error].isna().any():
        notes.append(
            f"Some folds gave no fit, and the means leave them out (see the folds column). The first: {failures[0]}"
        )
    if constant := dict.fromkeys(name for result in results for name in result.constant):
        notes.append(
            f"{listing(constant)} has one value in some test folds. Their CoD covers only the attributes that vary. "
            "If none does they give no CoD, and its mean leaves them out."
        )
    if skipped := sum(int(result.table["skipped"].max()) for result in results):
        notes.append(f"{skipped:,} test rows had a level that their training fold lacked, and were skipped.")
    if len(parts) > 1 and not any(part.fold for part in parts):
        notes.append("There are no standard errors: they need at least two test folds that share no rows.")
    notes += notes_by_eps(
        {eps: [note] for result in results for eps, note in result.cautions.items()},
        "In some folds",
        options.limit_name,
    )
    notes += [f"In some folds: {note}" for note in next((result.notes for result in results if result.notes), [])]
    notes += unbounded_attributes(rows.whole_design, options)
    for note in notes:
        warn(note)
    predictions = np.full((len(chunk), len(grid), task.outputs), np.nan)
    for part, result in zip(parts, results, strict=True):
        if part.repeat == 0:
            predictions[part.test] = result.predictions
    rounds = parts[-1].repeat + 1
    folds = f"{round(len(parts) / rounds):,}" + (f", {rounds} times" if rounds > 1 else "")
    facts = [*data_facts(rows.whole_design, rows.counts, rows.roles, None), *bound_facts(options), ("Folds", folds)]
    facts += [("Kernel", f"{options.kernel.kind}, on {options.kernel.on}")] if options.kernel else []
    columns = pd.Index(grid, name=options.limit_name)
    if task.outputs > 1:
        columns = pd.MultiIndex.from_product([columns, pd.Index(rows.design.outcome.levels, name="class")])
    predicted = pd.DataFrame(predictions.reshape(len(chunk), -1), chunk.index, columns, copy=False)
    return CVResults(options, tuple(facts), table, predicted, (*rows.notes, *notes))


def _tasks(task: CrossValidation, parts: list[Split], rows: TrainingData) -> Iterator[tuple[CrossValidation, Split]]:
    for _, grouped in groupby(parts, lambda part: part.repeat):
        repeat = list(grouped)
        folds = FoldMoments.of(rows, task.chunk, repeat) if moments_suffice(rows, task.options) else None
        yield from ((replace(task, folds=folds), part) for part in repeat)


def _run_all(
    task: CrossValidation, parts: list[Split], rows: TrainingData, n_jobs: int | None, progress: bool
) -> list[FoldResult]:
    from tqdm import tqdm

    joblib = require("joblib", "sklearn", "Cross-validation")
    if n_jobs is not None and check_integer("n_jobs", n_jobs, -1) == 0:
        raise InputError("n_jobs must be -1 or at least 1, not 0.")
    # A process would get all of the rows, and have next to nothing to do with them if the moments suffice.
    each = _tasks(task, parts, rows) if n_jobs in (None, 1) else ((task, part) for part in parts)
    running = joblib.Parallel(n_jobs, return_as="generator")(joblib.delayed(its.run)(part) for its, part in each)
    quiet = {} if check_flag("progress", progress) else {"disable": True}
    return list(tqdm(running, "Folds", len(parts), leave=False, delay=1, **quiet))
