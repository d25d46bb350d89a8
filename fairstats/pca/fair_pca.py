"""`fair_pca`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairstats.core.kernels import Kernel, as_kernel
from fairstats.data.frames import caller_namespace
from fairstats.data.sources import Source
from fairstats.errors import InputError, advice, check_choice, check_flag, check_integer, check_number
from fairstats.formula.model_data import TrainingData
from fairstats.formula.syntax.parsing import Specification, as_right_side, specify, variables_of
from fairstats.formula.training.learning import learn_and_sum
from fairstats.pca.details import PCADetails
from fairstats.pca.hiding.bound import Recovery
from fairstats.pca.hiding.search import RecoverySearch
from fairstats.pca.imputing import imputed
from fairstats.pca.model import PCAEstimator, PCAOptions
from fairstats.pca.results import PCAResults
from fairstats.render.progress import progress_bar


def fair_pca(
    data: Any,
    *,
    sensitive: Any,
    d: int | float,
    formula: str | Sequence[str] | None = None,
    bounds: Recovery | None = None,
    legitimate: Any = None,
    beta: float | None = None,
    eps: float | None = None,
    coding: str = "whitened",
    scale: bool = False,
    blind: bool | None = None,
    kernel: Kernel | str | None = None,
    method: str = "decorrelate",
    weights: Any = None,
    counts: Any = None,
    missing: str | None = None,
    seed: int = 0,
    progress: bool = True,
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
    formula : str or list of str, optional
        The columns to reduce, as a right side or by name. The default is all others. Every level gets an indicator.
    bounds : Recovery, optional
        A limit on how well a model can tell the groups apart by the scores. It takes the place of the one on the CoD.
    legitimate : str or list of str, optional
        Factors whose effect is to be kept, such as a diagnosis. Only what the attributes explain beyond them is
        removed. New rows do not need them, and they are not among the default columns.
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
    weights, counts
        As in `fair_ols`.
    missing : {"drop", "raise", "impute"}, optional
        By default, rows with a missing value are dropped, unless that is over half of them. "impute" fills a gap with
        its column's mean or commonest label, in new rows too, unless the row lacks over half of the columns.
    seed : int
        For the search under `bounds`.
    progress : bool
        Show that search's progress.

    Returns
    -------
    PCAResults

    Raises
    ------
    InfeasibleError
        If no scores were found within `bounds`.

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
    limit = _recovery_limit(
        bounds, n_components, beta=beta, eps=eps, legitimate=legitimate, coding=coding, method=method
    )
    if legitimate is not None and (coding == "raw" or method == "minimax"):
        raise InputError('legitimate cannot go with coding="raw" or method="minimax", which take no other factor.')
    seed = check_integer("seed", seed, 0)
    progress = check_flag("progress", progress)
    options = PCAOptions(
        method=method,
        eps=None if eps is None else check_number("eps", eps, 0, 1),
        beta=1.0 if beta is None else check_number("beta", beta, 0, np.inf),
        coding=coding,
        blind=blind,
    )

    if not isinstance(formula, str | None):
        formula = as_right_side(formula, (), "formula")
    spec, source = specify(
        formula,
        data,
        sensitive,
        caller_namespace(),
        response=False,
        blind=blind,
        legitimate=legitimate,
        weights=weights,
        counts=counts,
    )
    if spec.roles.offset is not None:
        raise InputError("A reduction takes no offset().")
    estimator = PCAEstimator.of(_training_data(spec, source, missing), scale, kernel)
    if n_components is None:
        n_components = estimator.fewest_components(d, options)
    if limit is None:
        fit = estimator.fit(n_components, options)
    else:
        with progress_bar(progress, "Hiding", "candidates") as on_candidate:
            search = RecoverySearch(estimator, n_components, limit, blind, seed, on_candidate)
            projection, record = search.run()
        fit = estimator.record(n_components, options, projection, search.notes, recovery=record)
    return PCAResults(fit, PCADetails(estimator, fit))


def _training_data(spec: Specification, source: Source, missing: str | None) -> TrainingData:
    if missing is not None:
        check_choice("missing", missing, ("drop", "raise", "impute"))
    attributes = set(variables_of(spec.sensitive))
    names = [name for name in variables_of(spec.predictors) if name not in attributes]
    if missing == "impute":
        source, fills, note = imputed(source, names)
        data = learn_and_sum(spec, source, "drop")
        design = replace(data.design, fills=fills)
        return replace(data, design=design, whole_design=design, notes=(*data.notes, *filter(None, [note])))

    data = learn_and_sum(spec, source, missing or "drop")
    counts = data.counts
    lacking_columns = sum(counts.missing.get(name, 0) for name in names)
    if missing is None and 2 * min(counts.dropped - counts.zero_weight, lacking_columns) > counts.total:
        raise InputError(
            f"Only {counts.used:,} of {counts.total:,} rows have every column. ",
            advice("To fill the gaps, pass {}. ", missing="impute"),
            advice("To use those rows alone, pass {}.", missing="drop"),
        )
    return data


def _recovery_limit(bounds: Any, n_components: int | None, *, coding: str, method: str, **others: Any) -> float | None:
    """Refuse what cannot go with it."""
    if bounds is None:
        return None
    if isinstance(bounds, list | tuple) and len(bounds) == 1:
        (bounds,) = bounds
    if not isinstance(bounds, Recovery):
        raise InputError(f"A reduction takes one bound, as in bounds=fs.Recovery(0.6), and not {bounds!r}.")
    if others["legitimate"] is not None:
        raise InputError(
            "Recovery cannot go with legitimate: a factor that differs between the groups would give them away."
        )
    if others["beta"] is not None or others["eps"] is not None or coding == "raw" or method == "minimax":
        raise InputError("Recovery chooses the scores itself, so it takes no beta, eps, coding or method.")
    if n_components is None:
        raise InputError(advice("Recovery sets the share of the variance, so {} must be a whole number.", d=""))
    return bounds.limit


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
