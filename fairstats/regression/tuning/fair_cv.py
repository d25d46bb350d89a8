"""`fair_cv`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairstats.bounds.base import Bound
from fairstats.core.arrays import Array
from fairstats.core.kernels import Kernel
from fairstats.data.columns import Column, Key, check_exact
from fairstats.data.frames import attach, caller_namespace, column_or_extra, is_vector, open_source
from fairstats.data.variables import conform
from fairstats.errors import InputError, check_flag, check_integer, check_number
from fairstats.formula.applicants import applicants_of, counting_applicants
from fairstats.formula.training.learning import learn
from fairstats.model.options import as_list, read_call, ridge_for, without
from fairstats.regression.tuning.cross_validation import cross_validate
from fairstats.regression.tuning.cv import CVResults
from fairstats.regression.tuning.fold import CrossValidation
from fairstats.regression.tuning.splits import make_splits

DEFAULT_GRID = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
OWN_ARGUMENTS = ("ridge", "gamma", "folds", "repeats", "stratify", "groups", "refit", "n_jobs", "progress")


def fair_cv(
    formula: str,
    data: Any = None,
    *,
    sensitive: Any,
    eps: float | Sequence[float] | Array | Mapping[str, Any] | None = None,
    bounds: Bound | Sequence[Bound] | None = None,
    select: float | None = None,
    threshold: float | None = None,
    favourable: Any = None,
    reference: Mapping[str, Any] | None = None,
    legitimate: Any = None,
    signs: Mapping[str, str] | str | None = None,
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
    blind: bool | None = None,
    confidence: float | None = None,
    kernel: Kernel | str | None = None,
    weights: Any = None,
    counts: Any = None,
    cluster: Any = None,
    offset: Any = None,
    exposure: Any = None,
    missing: str = "drop",
    n_jobs: int | None = None,
    progress: bool = True,
    seed: int = 0,
    weigh: str = "rows",
) -> CVResults:
    """Held-out error and held-out CoD for each bound.

    Levels, spline knots, kernel features and tuning are all learned without the test fold. Test rows with a level
    that their training fold lacks are skipped and counted. Arguments not listed are as in `fair_ols` and `fair_glm`.

    Parameters
    ----------
    eps : sequence of float, or dict, optional
        The default is 0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5 and 1. Each fold takes its plain fit where that meets `eps`,
        unless `blind` is given.
    bounds : optional
        One bound, or one entry of `eps`, may have a list of limits, as in ``ImpactRatio([0.6, 0.7, 0.8])``.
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
    counts : str or array of shape (n,), optional
        The rows are repeated before they are split, so `predictions` has a row for each repeat.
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
    arguments = without(locals(), *OWN_ARGUMENTS)
    if eps is None and bounds is None:
        arguments["eps"] = DEFAULT_GRID[1:] if confidence else DEFAULT_GRID
    ridges = [ridge_for(value, kernel) for value in as_list("ridge", ridge)]
    fold_labels = folds if _are_labels(folds) else None
    # Columns that only define the folds are not predictors.
    reserved = [name for name in (groups, fold_labels) if isinstance(name, str)]
    call = read_call(caller_namespace(), "cv", ridge=max(ridges), reserved=reserved, **arguments)
    kernels = _kernels(call.options.kernel, gamma)

    roles = call.spec.roles
    all_rows = call.source.whole("Cross-validation")
    rows = learn(call.spec, call.source, missing)
    if call.options.has_decision:
        rows = counting_applicants(rows)
    variables = rows.design.variables
    kept = applicants_of(rows).kept(all_rows)
    complete = applicants_of(rows).narrow(all_rows)
    repeated = roles.repeated(complete, "Cross-validation")
    usable = np.arange(len(all_rows))[kept][repeated]

    columns = _fold_columns(call.source if data is None else data, stratify=stratify, groups=groups, folds=fold_labels)
    if groups is None and roles.cluster is not None:
        columns["groups"] = all_rows.columns[roles.cluster]
    codes = {argument: _codes(argument, column[usable]) for argument, column in columns.items()}
    splits = make_splits(
        folds,
        repeats=check_integer("repeats", repeats, 1),
        seed=seed,
        usable=usable,
        n_rows=len(all_rows),
        strata=codes.get("stratify"),
        groups=codes.get("groups"),
        labels=codes.get("folds"),
    )
    task = CrossValidation(
        spec=replace(call.spec, roles=replace(roles, counts=None)),  # the rows are repeated instead
        design=rows.whole_design,
        chunk=conform(complete.take(repeated), variables, variables),
        options=call.options,
        grid=call.limits or [call.options.leading.limit],
        ridges=ridges,
        kernels=kernels,
        refit=check_flag("refit", refit),
    )
    return cross_validate(task, list(splits), rows, n_jobs, progress)


def _are_labels(folds: Any) -> bool:
    """Whether `folds` gives each row's fold, by a column's name or as values."""
    if isinstance(folds, str):
        return True
    return is_vector(folds) and len(folds) > 0 and np.isscalar(next(iter(folds)))


def _kernels(kernel: Kernel | None, gamma: Any) -> list[Kernel | None]:
    """One for each `gamma`."""
    if gamma is None:
        return [kernel]
    if kernel is None:
        raise InputError("gamma applies only with a kernel.")
    return [replace(kernel, gamma=check_number("gamma", value, 0, strict=True)) for value in as_list("gamma", gamma)]


def _fold_columns(data: Any, **arguments: Any) -> dict[str, Column]:
    """The columns that the arguments name, or that they are."""
    extras: dict[Key, Any] = {}
    names = {}
    for argument, value in arguments.items():
        if name := column_or_extra(argument, value, extras):
            names[argument] = name
    columns = attach(open_source(data), names.values(), extras).whole("Cross-validation").columns
    return {argument: columns[name] for argument, name in names.items()}


def _codes(argument: str, column: Column) -> Array:
    """A whole number for each row, the same for rows with the same label."""
    if column.missing().any():
        raise InputError(f"{argument} has missing values. Give every usable row one.")
    check_exact(argument, column)
    return column.clusters()[0]
