"""`fair_path`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fairstats.bounds.base import Bound
from fairstats.core.arrays import Array
from fairstats.core.kernels import Kernel
from fairstats.data.columns import AddedColumn
from fairstats.data.frames import caller_namespace, open_source
from fairstats.data.sources import Source
from fairstats.errors import InputError
from fairstats.formula.model_data import TrainingData
from fairstats.model.options import read_call, without
from fairstats.regression.fitting import regression_of
from fairstats.regression.tuning.path import PathResults
from fairstats.regression.tuning.path_fitting import default_grid, fit_path

DEFAULT_POINTS = 21


def fair_path(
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
    test: Any = None,
    family: Any = None,
    ridge: float | None = None,
    criterion: str = "parity",
    blind: bool | None = None,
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
    weigh: str = "rows",
) -> PathResults:
    """Fit at many bounds, with the exact solver and one set of moments.

    Arguments not listed are as in `fair_ols` and `fair_glm`.

    Parameters
    ----------
    eps : sequence of float, or dict, optional
        The default is 21 bounds from 0 to the plain fit's CoD. With ``blind=False`` they run to the CoD of the fit with
        the attributes added.
    bounds : optional
        One bound, or one entry of `eps`, may have a list of limits, as in ``ImpactRatio([0.6, 0.7, 0.8])``. If none
        has, the first runs in 11 steps from its limit to the value that it has without bounds.
    test : optional
        Held-out rows. The table gains their figures, and `audit`, `select` and `plot` use them.
    family : optional
        For a path of GLMs, any family of `fair_glm`, or "cox". The default is least squares.

    Returns
    -------
    PathResults

    Examples
    --------
    >>> import fairstats as fs
    >>> path = fs.fair_path("wage ~ education + occupation + union", fs.datasets.load("wages"), sensitive="gender")
    >>> path.table.shape[0]
    21
    >>> fit = path.select(impact_ratio=0.8, favourable="high")
    >>> bool(fit.audit(favourable="high").groups["impact_ratio"].min() >= 0.8)
    True
    """
    call = read_call(caller_namespace(), "path", **without(locals(), "test"))
    regression = regression_of(call)
    held_out = None if test is None else _test_source(regression.data, test, call.options.reads)
    grid = call.limits or default_grid(regression, DEFAULT_POINTS)
    return fit_path(regression, grid, held_out)


def _test_source(training: TrainingData, test: Any, other_columns: list[str]) -> Source:
    """The held-out rows, with the columns that scoring reads. They need no clusters."""
    roles = replace(training.roles, cluster=None, second_cluster=None)
    names = [*training.whole_design.variables, *other_columns, *roles.names]
    for name in names:
        if isinstance(name, AddedColumn):
            raise InputError(f"With test=, {name} must be the name of a column that both sets of rows have.")
    return open_source(test).select(names)
