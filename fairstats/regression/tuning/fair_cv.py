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
from fairstats.formula.training.learning import learn
from fairstats.model import arguments
from fairstats.model.bound_arguments import with_bounds
from fairstats.regression.tuning.cv import CVResults, cross_validate
from fairstats.regression.tuning.fold import CrossValidation
from fairstats.regression.tuning.splits import splits

DEFAULT_EPS = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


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
    if eps is None and bounds is None:
        eps = DEFAULT_EPS[1:] if confidence else DEFAULT_EPS
    ridges = [arguments.ridge_for(value, kernel) for value in arguments.as_list("ridge", ridge)]
    family = arguments.family_for(family, formula, caller_namespace())
    options = arguments.regression_options(
        family, criterion, ridge=ridges[0], method=method, blind=blind, confidence=confidence, kernel=kernel, seed=seed
    )
    options, limits = with_bounds(
        options, eps, several=True, bounds=bounds, legitimate=legitimate, signs=signs, select=select,
        threshold=threshold, favourable=favourable, reference=reference, missing=missing,
    )  # fmt: skip
    if (select is not None or threshold is not None) and not options.decides:
        raise InputError(
            "Cross-validation has no use for a decision that no bound is on. Add one, such as ImpactRatio."
        )
    if options.reference and not any(each.compares for each in options.bounds):
        raise InputError("Cross-validation has no use for a reference without a bound that compares groups.")
    if gamma is not None and options.kernel is None:
        raise InputError("gamma applies only with a kernel.")
    kernels = [options.kernel]
    if options.kernel is not None and gamma is not None:
        gammas = [check_number("gamma", value, 0, strict=True) for value in arguments.as_list("gamma", gamma)]
        kernels = [replace(options.kernel, gamma=value) for value in gammas]
    labelled = isinstance(folds, str) or (is_vector(folds) and len(folds) and np.isscalar(next(iter(folds))))
    splitting = {"stratify": stratify, "groups": groups, "folds": folds if labelled else None}
    # Columns that only define the folds are not predictors.
    reserved = [value for name, value in splitting.items() if isinstance(value, str) and name != "stratify"]
    roles = {"weights": weights, "counts": counts, "cluster": cluster, "offset": offset, "exposure": exposure}
    spec, source, options = arguments.specify_regression(
        formula,
        data,
        sensitive,
        caller_namespace(),
        replace(options, ridge=max(ridges)),
        reserved=reserved,
        weigh=weigh,
        legitimate=legitimate,
        **roles,
    )
    if spec.roles.second_cluster is not None:
        raise InputError("Cross-validation keeps each cluster in one fold, so it takes only one column of clusters.")
    given = source.whole("Cross-validation")
    rows = learn(spec, source, missing)
    kept = spec.roles.usable_rows(given, rows.design.variables)
    repeated = spec.roles.repeated(chunk := given.take(kept), "Cross-validation")
    usable = np.arange(len(given))[kept][repeated]
    chunk = conform(chunk.take(repeated), rows.design.variables, rows.design.variables)
    spec = replace(spec, roles=replace(spec.roles, counts=None))
    columns = _fold_columns(source if data is None else data, splitting)
    if groups is None and spec.roles.cluster is not None:
        columns["groups"] = given.columns[spec.roles.cluster]
    codes = {name: _codes(name, column[usable]) for name, column in columns.items()}
    repeats = check_integer("repeats", repeats, 1)
    parts = list(splits(folds, repeats, seed, usable, len(given), *map(codes.get, ("stratify", "groups", "folds"))))
    task = CrossValidation(
        spec=spec, design=rows.whole_design, chunk=chunk, options=options, grid=limits or [options.leading.limit],
        ridges=ridges, kernels=kernels, refit=check_flag("refit", refit), missing=missing,
    )  # fmt: skip
    return cross_validate(task, parts, rows, n_jobs, progress)


def _fold_columns(data: Any, given: dict[str, Any]) -> dict[str, Column]:
    extras: dict[Key, Any] = {}
    names = {argument: name for argument, value in given.items() if (name := column_or_extra(argument, value, extras))}
    columns = attach(open_source(data), names.values(), extras).whole("Cross-validation").columns
    return {argument: columns[name] for argument, name in names.items()}


def _codes(argument: str, column: Column) -> Array:
    if column.missing().any():
        raise InputError(f"{argument} has missing values. Give every usable row one.")
    check_exact(argument, column)
    return column.clusters()[0]
