"""`fair_cv`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.core.kernels import Kernel
from fairstats.design.columns import Column, check_exact
from fairstats.design.learning import learn
from fairstats.design.opening import attach, caller_namespace, column_or_extra, is_vector, open_source
from fairstats.design.sources import Chunk
from fairstats.design.variables import conform
from fairstats.errors import (
    InputError,
    check_flag,
    check_integer,
    check_number,
    listing,
    require,
    warn,
)
from fairstats.models import arguments
from fairstats.models.folds import Split, splits
from fairstats.models.tuning import Outcome, Task
from fairstats.models.uncertainty import cluster_keys
from fairstats.results.base import data_facts
from fairstats.results.path import error_name
from fairstats.results.validation import CVResults

DEFAULT_EPS = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


def fair_cv(
    formula: str,
    data: Any = None,
    *,
    sensitive: Any,
    eps: float | Sequence[float] | Array | None = None,
    ridge: float | Sequence[float] | None = None,
    gamma: float | Sequence[float] | None = None,
    folds: Any = 5,
    repeats: int = 1,
    stratify: Any = None,
    groups: Any = None,
    refit: bool = True,
    family: Any = None,
    method: str = "exact",
    criterion: str = "parity",
    blind: bool = False,
    confidence: float | None = None,
    kernel: Kernel | str | None = None,
    weights: Any = None,
    cluster: Any = None,
    offset: Any = None,
    exposure: Any = None,
    missing: str = "drop",
    n_jobs: int | None = None,
    progress: bool = True,
    seed: int = 0,
) -> CVResults:
    """Held-out error and held-out CoD for each bound.

    Levels, spline knots, kernel features and tuning are all learned without the test fold. Test rows with a level
    that their training fold lacks are skipped and counted. Arguments not listed are as in `fair_ols` and `fair_glm`.

    Parameters
    ----------
    eps : sequence of float, optional
        The default is 0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5 and 1.
    ridge, gamma : float or sequence of float, optional
        Given several, the pair with the least error on a validation fold is chosen, for each eps and test fold.
    folds : int, str, array, splitter or list
        A number of folds; a column or array of fold labels; a scikit-learn splitter; or (train, test) positions.
        A fold that tests a row again counts as the start of a repeat.
    repeats : int
        How many times to draw the folds.
    stratify : str or array of shape (n,), optional
        Labels to balance across the folds.
    groups : str or array of shape (n,), optional
        Rows of one group stay in one fold. The default is `cluster`.
    refit : bool
        After tuning, fit again with the validation fold included. False is Komiyama et al.'s 3/1/1 scheme.
    n_jobs : int, optional
        Processes to spread the folds over; -1 for one on each core.
    progress : bool
        Show a progress bar on a run that takes over a second.

    Returns
    -------
    CVResults

    Examples
    --------
    >>> import fairstats as fs
    >>> cv = fs.fair_cv("wage ~ education + occupation", fs.datasets.load("wages"), sensitive="gender",
    ...                 eps=[0, 0.05, 1], ridge=[0, 10, 100])
    >>> list(cv.table.columns[:5])
    ['eps', 'rmse', 'rmse_se', 'cod', 'cod_se']
    """
    grid = arguments.eps_grid(DEFAULT_EPS[confidence is not None :] if eps is None else eps)
    ridges = [arguments.ridge_for(value, kernel) for value in arguments.as_list("ridge", ridge)]
    settings = arguments.settings_of(family, ridges[0], method, criterion, blind, confidence, kernel, seed)
    if gamma is not None and settings.kernel is None:
        raise InputError("gamma applies only with a kernel.")
    kernels = [settings.kernel]
    if settings.kernel is not None and gamma is not None:
        kernels = [
            replace(settings.kernel, gamma=check_number("gamma", value, 0, strict=True))
            for value in arguments.as_list("gamma", gamma)
        ]
    labelled = isinstance(folds, str) or (is_vector(folds) and len(folds) and np.isscalar(next(iter(folds))))
    splitting = {"stratify": stratify, "groups": groups, "folds": folds if labelled else None}
    # Columns that only define the folds are not predictors.
    reserved = [value for name, value in splitting.items() if isinstance(value, str) and name != "stratify"]
    roles = {"weights": weights, "cluster": cluster, "offset": offset, "exposure": exposure}
    plan, source = arguments.plan_of(formula, data, sensitive, caller_namespace(), settings, reserved=reserved, **roles)
    given = source.whole("Cross-validation")
    rows = learn(plan, source, missing)
    usable = np.zeros(len(given), dtype=bool)
    usable[rows.reader.usable(Chunk(pd.RangeIndex(len(given)), given.columns)).index] = True
    chunk = conform(given.take(usable), rows.design.variables, rows.design.variables)
    columns = _fold_columns(source if data is None else data, splitting)
    if groups is None and plan.roles.cluster is not None:
        columns["groups"] = given.columns[plan.roles.cluster]
    codes = {name: _codes(name, column[usable]) for name, column in columns.items()}
    parts = list(
        splits(
            folds,
            check_integer("repeats", repeats, 1),
            seed,
            usable,
            codes.get("stratify"),
            codes.get("groups"),
            codes.get("folds"),
        )
    )
    task = Task(plan, rows.design, chunk, settings, grid, ridges, kernels, check_flag("refit", refit))
    outcomes = _run_all(task, parts, n_jobs, progress)

    table = pd.concat([outcome.table for outcome in outcomes], ignore_index=True)
    failures = [failure for outcome in outcomes for failure in outcome.failures]
    if error_name(settings) not in table or table[error_name(settings)].isna().all():
        raise failures[0]
    notes = (
        [f"Some folds gave no fit, and the means leave them out (see the folds column). The first: {failures[0]}"]
        if table[error_name(settings)].isna().any()
        else []
    )
    if constant := dict.fromkeys(name for outcome in outcomes for name in outcome.constant):
        notes.append(
            f"{listing(constant)} has one value in some test folds. Their CoD covers only the attributes that vary. "
            "If none does they give no CoD, and its mean leaves them out."
        )
    if skipped := sum(int(outcome.table["skipped"].max()) for outcome in outcomes):
        notes.append(f"{skipped:,} test rows had a level that their training fold lacked, and were skipped.")
    if len(parts) > 1 and not any(part.fold for part in parts):
        notes.append("There are no standard errors: they need at least two test folds that share no rows.")
    for note in notes:
        warn(note)
    predictions = np.full((len(chunk), len(grid)), np.nan)
    for part, outcome in zip(parts, outcomes, strict=True):
        if part.repeat == 0:
            predictions[part.test] = outcome.predictions
    rounds = parts[-1].repeat + 1
    facts = [
        *data_facts(rows.design, rows.census, plan.roles, None, "Formula"),
        ("Folds", f"{round(len(parts) / rounds):,}" + f", {rounds} times" * (rounds > 1)),
    ]
    facts += [("Kernel", f"{settings.kernel.kind}, on {settings.kernel.on}")] if settings.kernel else []
    return CVResults(
        settings,
        tuple(facts),
        table,
        pd.DataFrame(predictions, chunk.index, pd.Index(grid, name="eps")),
        (*rows.notes, *notes),
    )


def _fold_columns(data: Any, given: dict[str, Any]) -> dict[str, Column]:
    extras: dict[str, Any] = {}
    names = {argument: name for argument, value in given.items() if (name := column_or_extra(argument, value, extras))}
    columns = attach(open_source(data), names.values(), extras).whole("Cross-validation").columns
    return {argument: columns[name] for argument, name in names.items()}


def _codes(argument: str, column: Column) -> Array:
    if column.missing().any():
        raise InputError(f"{argument} has missing values. Give every usable row one.")
    check_exact(argument, column)
    return cluster_keys(column)[0]


def _run_all(task: Task, parts: list[Split], n_jobs: int | None, progress: bool) -> list[Outcome]:
    from tqdm import tqdm

    joblib = require("joblib", "sklearn", "Cross-validation")
    if n_jobs is not None and check_integer("n_jobs", n_jobs, -1) == 0:
        raise InputError("n_jobs must be -1 or at least 1, not 0.")
    running = joblib.Parallel(n_jobs, return_as="generator")(joblib.delayed(task.run)(part) for part in parts)
    quiet = {} if check_flag("progress", progress) else {"disable": True}
    return list(tqdm(running, "Folds", len(parts), leave=False, delay=1, **quiet))
