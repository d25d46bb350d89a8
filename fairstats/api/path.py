"""`fair_path`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fairstats.api.arguments import eps_grid, regression_options, specify_regression
from fairstats.core.arrays import Array
from fairstats.core.kernels import Kernel
from fairstats.data.columns import AddedColumn
from fairstats.data.frames import caller_namespace, open_source
from fairstats.data.sources import Source
from fairstats.errors import InputError
from fairstats.estimators.glm import estimator_for
from fairstats.families.base import as_family
from fairstats.families.gaussian import Gaussian
from fairstats.formula.learning import learn
from fairstats.formula.model_data import TrainingData
from fairstats.selection.path import PathResults, fit_path

DEFAULT_POINTS = 21


def fair_path(
    formula: str,
    data: Any = None,
    *,
    sensitive: Any,
    eps: float | Sequence[float] | Array | None = None,
    test: Any = None,
    family: Any = None,
    ridge: float | None = None,
    criterion: str = "parity",
    blind: bool = False,
    confidence: float | None = None,
    kernel: Kernel | str | None = None,
    weights: Any = None,
    counts: Any = None,
    cluster: Any = None,
    cov_type: str | None = None,
    offset: Any = None,
    exposure: Any = None,
    missing: str = "drop",
    seed: int = 0,
) -> PathResults:
    """Fit at many bounds, with the exact solver and one set of moments.

    Arguments not listed are as in `fair_ols` and `fair_glm`.

    Parameters
    ----------
    eps : sequence of float, optional
        The default is 21 bounds from 0 to the unconstrained fit's CoD.
    test : optional
        Held-out rows. The table gains their figures, and `audit`, `select` and `plot` use them.
    family : {"binomial", "poisson"}, optional
        For a path of GLMs. The default is least squares.

    Returns
    -------
    PathResults

    Examples
    --------
    >>> import fairstats as fs
    >>> path = fs.fair_path("wage ~ education + occupation + union", fs.datasets.load("wages"), sensitive="gender")
    >>> path.table.shape[0]
    21
    >>> fit = path.select(impact_ratio=0.8)
    >>> bool(fit.audit().groups["impact_ratio"].min() >= 0.8)
    True
    """
    grid, family = None if eps is None else eps_grid(eps), Gaussian() if family is None else as_family(family)
    options = regression_options(
        family,
        criterion,
        ridge=ridge,
        method="exact",
        blind=blind,
        confidence=confidence,
        kernel=kernel,
        seed=seed,
        cov_type=cov_type,
    )
    roles = {"weights": weights, "counts": counts, "cluster": cluster, "offset": offset, "exposure": exposure}
    spec, source = specify_regression(formula, data, sensitive, caller_namespace(), options, **roles)
    estimator = estimator_for(learn(spec, source, missing), options)
    held_out = None if test is None else _test_source(estimator.data, test)
    if grid is None:  # no sample can promise a CoD of 0
        grid = estimator.default_limits(DEFAULT_POINTS)[0 if confidence is None else 1 :] or [1.0]
    return fit_path(estimator, grid, held_out)


def _test_source(training: TrainingData, test: Any) -> Source:
    names = [*training.design.variables, *replace(training.roles, cluster=None).names]
    for name in (name for name in names if isinstance(name, AddedColumn)):
        raise InputError(f"With test=, {name} must be the name of a column that both sets of rows have.")
    return open_source(test).select(names)
