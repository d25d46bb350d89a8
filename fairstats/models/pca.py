"""`fair_pca`."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from fairstats.core.components import smallest_weight
from fairstats.core.kernels import Kernel, as_kernel
from fairstats.core.minimax import minimax
from fairstats.design.features import with_kernel
from fairstats.design.learning import learn
from fairstats.design.opening import caller_namespace
from fairstats.design.plan import make_plan
from fairstats.errors import InputError, check_choice, check_flag, check_integer, check_number, warn
from fairstats.models.reducing import Details, Reducer
from fairstats.results.records import Reduction
from fairstats.results.reduction import PCAResults


def fair_pca(
    data: Any,
    *,
    sensitive: Any,
    d: int,
    formula: str | None = None,
    beta: float | None = None,
    eps: float | None = None,
    coding: str = "whitened",
    scale: bool = False,
    blind: bool = False,
    kernel: Kernel | str | None = None,
    method: str = "decorrelate",
    weights: Any = None,
    missing: str = "drop",
) -> PCAResults:
    """Principal components whose scores are not correlated with the sensitive attributes, after Kose and Shen.

    Parameters
    ----------
    data
        Any source that `fair_ols` takes.
    sensitive : str or list of str
        A formula's right side, or column names. They may be numeric or have many levels.
    d : int
        The number of components.
    formula : str, optional
        The columns to reduce, as a right side. The default is all others. Every level gets an indicator.
    beta : float, optional
        The paper's penalty, from 0 (plain PCA) to infinity. The default is 1. About 1 / (1 + beta n) of a
        correlation remains, so most values remove nearly all of it; `eps` is easier to steer by.
    eps : float, optional
        Instead of `beta`: the largest share of the scores' total variance that the attributes may explain.
    coding : {"whitened", "raw"}
        "whitened" gives the same scores whatever the labels or units of the attributes. "raw" is the paper's 0/1.
    scale : bool
        Standardise the columns.
    blind : bool
        Find components that new rows get without their sensitive attributes. Their CoD is 0, or at most `eps`.
    kernel : Kernel or {"rff", "nystroem"}, optional
        Reduce kernel features of the columns. ``on="both"`` also removes non-linear dependence on the attributes.
    method : {"decorrelate", "minimax"}
        "minimax" is Samadi et al.'s fair PCA, which evens out the groups' reconstruction losses. When its optimum
        is not a projection it returns more than `d` components, the last ones shrunk, and warns.
    weights, missing
        As in `fair_ols`.

    Returns
    -------
    PCAResults

    Examples
    --------
    >>> import fairstats as fs
    >>> pca = fs.fair_pca(fs.datasets.load("personality"), sensitive="gender", d=25)
    >>> pca.scores.shape, bool(pca.cod < 1e-6)
    ((2236, 25), True)
    """
    d, kernel, scale, blind = (
        check_integer("d", d, 1),
        as_kernel(kernel),
        check_flag("scale", scale),
        check_flag("blind", blind),
    )
    _check_combination(beta, eps, coding, blind, kernel, method)
    eps = None if eps is None else check_number("eps", eps, 0, 1)
    beta = 1.0 if beta is None else check_number("beta", beta, 0, np.inf)
    plan, source = make_plan(formula, data, sensitive, caller_namespace(), response=False, blind=blind, weights=weights)
    rows = with_kernel(learn(plan, source, missing), kernel)
    if not rows.design.predictors.width:
        raise InputError("There is no column to reduce.")
    reducer = Reducer.of(rows, scale and kernel is None)  # a kernel standardises its inputs, and never its features
    scatter, raw, notes, losses = reducer.scatter, coding == "raw", list(rows.notes), None
    if method == "minimax":
        scatter.top(scatter.columns, d)
        optimum = minimax(reducer.group_moments(), scatter.columns, d)
        found, beta, losses = scatter.describe(optimum.loadings), np.nan, (optimum.loss, optimum.gap)
        if len(found.variance) > d:
            notes.append(
                f"No projection to d={d} evens out the groups' losses, so the optimum has {len(found.variance)} "
                "components, of which the last are shrunk."
            )
            warn(notes[-1])
    elif blind:
        found, beta = (
            smallest_weight(partial(scatter.blind, d), eps, 1.0)[1] if eps else scatter.blind(d, np.inf),
            np.nan,
        )
    elif eps is None:
        found = scatter.decorrelated(d, beta, raw)
    else:
        beta, found = smallest_weight(lambda weight: scatter.decorrelated(d, weight, raw), eps, 1 / scatter.count)
    record = Reduction(
        method, coding, blind, scale, kernel, d, beta, eps, rows.census, plan.roles, reducer.projection(found, raw),
        reducer.scales, reducer.total_variance, losses, tuple(notes),
    )  # fmt: skip
    return PCAResults(record, Details(reducer, record))


def _check_combination(beta: Any, eps: Any, coding: str, blind: bool, kernel: Kernel | None, method: str) -> None:
    check_choice("coding", coding, ("whitened", "raw"))
    check_choice("method", method, ("decorrelate", "minimax"))
    if beta is not None and eps is not None:
        raise InputError("Give beta or eps, not both: eps chooses a beta.")
    if method == "minimax" and (beta is not None or eps is not None or blind or coding == "raw"):
        raise InputError(
            'method="minimax" takes no beta, eps, blind or coding. Its transform never reads the attributes.'
        )
    if blind and (beta is not None or coding == "raw"):
        raise InputError("blind=True takes no beta or coding. To leave some correlation, give eps.")
    if coding == "raw" and kernel is not None and kernel.on == "both":
        raise InputError(
            'coding="raw" has no meaning for kernel features of the attributes. Use Kernel(on="predictors").'
        )
