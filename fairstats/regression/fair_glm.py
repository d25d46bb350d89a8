"""`fair_glm`."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from fairstats.bounds.base import Bound
from fairstats.core.kernels import Kernel
from fairstats.data.frames import caller_namespace
from fairstats.families.base import as_family
from fairstats.model.options import read_call
from fairstats.regression.fitting import fit_call
from fairstats.regression.results.regression import GLMResults


def fair_glm(
    formula: str,
    data: Any = None,
    *,
    sensitive: Any,
    family: Any = "binomial",
    eps: float | Mapping[str, float] | None = None,
    bounds: Bound | Sequence[Bound] | None = None,
    select: float | None = None,
    threshold: float | None = None,
    favourable: Any = None,
    reference: Mapping[str, Any] | None = None,
    legitimate: Any = None,
    signs: Mapping[str, str] | str | None = None,
    offset: Any = None,
    exposure: Any = None,
    ridge: float | None = None,
    method: str = "qcqp",
    criterion: str = "parity",
    blind: bool | None = None,
    confidence: float | None = None,
    kernel: Kernel | str | None = None,
    weights: Any = None,
    counts: Any = None,
    cluster: Any = None,
    cov_type: str | None = None,
    missing: str = "drop",
    seed: int = 0,
    weigh: str = "rows",
) -> GLMResults:
    """A generalised linear model, with bounds on the CoD of the linear predictor, or on its decisions.

    The `certificate` says whether the optimum is global. Arguments not listed are as in `fair_ols`; the ridge is
    added to the deviance. In a blind model of a yes or no, `eps` holds for the probabilities too.

    Parameters
    ----------
    family : str or a statsmodels family
        "binomial", "probit" or "cloglog", for a response that is 0 or 1, a bool, two labels of which the later is 1, or
        ``cbind(successes, failures)``. "poisson" or "negative_binomial" for counts. "gamma" or "tweedie" for amounts,
        with the log link. "ordinal" or "multinomial" for several labels. statsmodels' objects set Tweedie's power,
        which is otherwise 1.5, and fix the negative binomial's alpha, which is otherwise estimated.
    offset : str or array of shape (n,), optional
        Added to the linear predictor. `eps` leaves it out; a decision and `bounds` include it.
    exposure : str or array of shape (n,), optional
        With the log link; its logarithm is an offset. A decision and `bounds` are on the rate for one unit.
        Tweedie's family fits the rate instead, with the exposure as its weight in the fit, the bounds and audits.
    weigh : {"rows", "exposure"}
        For Poisson counts with an exposure: whether bounds and audits count each row alike, or by its exposure. The
        second gives the same prices as a fit of the rate with the exposure as `weights`.

    Returns
    -------
    GLMResults
        For ordinal and multinomial families, `ClassResults`.

    Raises
    ------
    SeparationError
        If some columns predict the response perfectly on some rows.
    ConvergenceError
        If the iteration does not settle.

    Examples
    --------
    >>> import fairstats as fs
    >>> loans = fs.datasets.load("mortgages")
    >>> fit = fs.fair_glm("deny ~ pirat + lvrat + chist + phist", loans, sensitive="afam", eps=0.02)
    >>> round(fit.cod, 6), bool(fit.predict(loans).between(0, 1).all())
    (0.02, True)
    """
    family = as_family(family)
    return cast(GLMResults, fit_call(read_call(caller_namespace(), **locals())))
