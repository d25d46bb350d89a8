"""`fair_pca`."""

from typing import Any

import numpy as np

from fairstats.core.kernels import Kernel, as_kernel
from fairstats.data.frames import caller_namespace
from fairstats.errors import InputError, advice, check_choice, check_flag, check_integer, check_number
from fairstats.formula.syntax.parsing import specify
from fairstats.formula.training.learning import learn_and_sum
from fairstats.pca.details import PCADetails
from fairstats.pca.model import PCAEstimator, PCAOptions
from fairstats.pca.results import PCAResults


def fair_pca(
    data: Any,
    *,
    sensitive: Any,
    d: int | float,
    formula: str | None = None,
    beta: float | None = None,
    eps: float | None = None,
    coding: str = "whitened",
    scale: bool = False,
    blind: bool | None = None,
    kernel: Kernel | str | None = None,
    method: str = "decorrelate",
    weights: Any = None,
    counts: Any = None,
    missing: str = "drop",
) -> PCAResults:
    """Principal components whose scores are not correlated with the sensitive attributes.

    By default the scores are a function of the columns alone, so they say no more of the attributes than those do.

    Parameters
    ----------
    data
        Any source that `fair_ols` takes.
    sensitive : str or list of str
        A formula's right side, or column names. They may be numeric or have many levels.
    d : int or float
        The number of components. Between 0 and 1, it is the share of the variance to keep, in as few as will do that.
    formula : str, optional
        The columns to reduce, as a right side. The default is all others. Every level gets an indicator.
    beta : float, optional
        Kose and Shen's penalty, from 0 (plain PCA) to infinity. It implies ``blind=False``, whose default is 1. About
        1 / (1 + beta n) of a correlation remains, so most values remove nearly all of it; `eps` is easier to steer by.
    eps : float, optional
        Instead of `beta`: the largest share of the scores' total variance that the attributes may explain.
    coding : {"whitened", "raw"}
        "whitened" gives the same scores whatever the labels or units of the attributes. "raw" is the paper's 0/1,
        and implies ``blind=False``.
    scale : bool
        Standardise the columns.
    blind : bool, optional
        By default, new rows get their scores without their sensitive attributes. The CoD is 0, or at most `eps`.
        False gives Kose and Shen's closed form, which takes each group's mean off the columns. Where those are
        discrete, that can add information about the attributes, and it warns.
    kernel : Kernel or {"rff", "nystroem"}, optional
        Reduce kernel features of the columns. ``on="both"`` also removes non-linear dependence on the attributes.
    method : {"decorrelate", "minimax"}
        "minimax" is Samadi et al.'s fair PCA, which evens out the groups' reconstruction losses. When its optimum
        is not a projection it returns more than `d` components, the last ones shrunk, and warns.
    weights, counts, missing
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
    kernel = as_kernel(kernel)
    n_components = _number_of_components(d, method)
    if blind is None:  # a minimax transform reads no attribute either, but is not found by the blind projection
        blind = beta is None and coding != "raw" and method != "minimax"
    scale = check_flag("scale", scale)
    blind = check_flag("blind", blind)
    _check_combination(beta, eps, coding, blind, kernel, method)
    options = PCAOptions(
        method=method,
        eps=None if eps is None else check_number("eps", eps, 0, 1),
        beta=1.0 if beta is None else check_number("beta", beta, 0, np.inf),
        coding=coding,
        blind=blind,
    )

    spec, source = specify(
        formula, data, sensitive, caller_namespace(), response=False, blind=blind, weights=weights, counts=counts
    )
    if spec.roles.offset is not None:
        raise InputError("A reduction takes no offset().")
    estimator = PCAEstimator.of(learn_and_sum(spec, source, missing), scale, kernel)
    if n_components is None:
        n_components = estimator.fewest_components(d, options)
    fit = estimator.fit(n_components, options)
    return PCAResults(fit, PCADetails(estimator, fit))


def _number_of_components(d: Any, method: str) -> int | None:
    """None if `d` is a share of the variance."""
    is_share = isinstance(d, float | np.floating) and 0 < d < 1
    if not is_share:
        return check_integer("d", d, 1)
    if method == "minimax":
        raise InputError(
            advice('method="minimax" sets its own share of the variance, so {} must be a whole number.', d="")
        )
    return None


def _check_combination(beta: Any, eps: Any, coding: str, blind: bool, kernel: Kernel | None, method: str) -> None:
    """Refuse arguments that contradict each other."""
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
