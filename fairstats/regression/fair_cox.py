"""`fair_cox`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

from fairstats.core.kernels import Kernel
from fairstats.data.frames import caller_namespace
from fairstats.families.cox import Cox
from fairstats.model.options import read_call
from fairstats.regression.fitting import fit_call
from fairstats.regression.results.cox import CoxResults


def fair_cox(
    formula: str,
    data: Any = None,
    *,
    sensitive: Any,
    eps: float | Mapping[str, float] | None = None,
    select: float | None = None,
    threshold: float | None = None,
    favourable: Any = None,
    reference: Mapping[str, Any] | None = None,
    legitimate: Any = None,
    signs: Mapping[str, str] | str | None = None,
    offset: Any = None,
    ridge: float | None = None,
    method: str = "qcqp",
    blind: bool | None = None,
    confidence: float | None = None,
    kernel: Kernel | str | None = None,
    weights: Any = None,
    counts: Any = None,
    cluster: Any = None,
    cov_type: str | None = None,
    missing: str = "drop",
    seed: int = 0,
) -> CoxResults:
    """Cox's proportional hazards model of the time to an event, with a bound on the CoD of its linear predictor.

    Tied times are handled by Efron's method. The rows must be in memory. Arguments not listed are as in `fair_glm`.
    For a path or a cross-validation, pass ``family="cox"`` to `fair_path` or `fair_cv`.

    Parameters
    ----------
    formula : str
        Such as ``"Surv(time, event) ~ x1 + x2"``. The event is 1 or True where it happened, and 0 or False where the
        time is censored. Times that differ only by rounding are tied.

    Returns
    -------
    CoxResults

    Examples
    --------
    >>> import fairstats as fs
    >>> wages = fs.datasets.load("wages")
    >>> fit = fs.fair_cox("Surv(experience, union == 'yes') ~ education + sector", wages, sensitive="gender", eps=0.001)
    >>> round(fit.cod, 6), fit.survival(wages[:2], times=[10, 20, 30]).shape
    (0.001, (2, 3))
    """
    return cast(CoxResults, fit_call(read_call(caller_namespace(), family=Cox(), **locals())))
