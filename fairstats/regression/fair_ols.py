"""`fair_ols`."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairstats.bounds.base import Bound
from fairstats.core.kernels import Kernel
from fairstats.data.frames import caller_namespace
from fairstats.model.options import read_call
from fairstats.regression.fitting import fit_call
from fairstats.regression.results.regression import RegressionResults


def fair_ols(
    formula: str,
    data: Any = None,
    *,
    sensitive: Any,
    eps: float | Mapping[str, float] | None = None,
    bounds: Bound | Sequence[Bound] | None = None,
    select: float | None = None,
    threshold: float | None = None,
    favourable: Any = None,
    reference: Mapping[str, Any] | None = None,
    legitimate: Any = None,
    signs: Mapping[str, str] | str | None = None,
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
) -> RegressionResults:
    """Least squares, with a bound on how much of the prediction the sensitive attributes explain.

    If the plain fit of the formula meets `eps`, that is the result. Otherwise it is the model of Komiyama, Takeda,
    Honda and Shimao (2018). Under one `eps` that is a certified global optimum. Under other bounds, its `certificate`
    says whether it is.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ x1 + np.log(x2)"``. A dot stands for every column that has no other role.
    data : optional
        A pandas, Polars or Dask frame, an Arrow table, a dict of columns, or the path of a Parquet file or
        folder. Without it, variables are taken from the caller, as in R.
    sensitive : str or list of str
        A formula's right side, such as ``"race + age"``, or column names. Leave them out of `formula`.
    eps : float or dict, optional
        The largest share of the prediction's variance that the sensitive attributes may explain: its CoD.
        0 leaves no correlation, and 1 is ordinary least squares. ``{"gender": 0.01, "age": 0.05}`` bounds each
        attribute by itself. The default is 0.1, or no such bound if there are `bounds`.
    bounds : ImpactRatio, RateGap, MeanGap, CustomBound, or a list of them, optional
        Bounds on groups' decisions or mean predictions.
    select, threshold : float, optional
        The decision: favour this share of the training rows, or the predictions past this value.
    favourable : "high", "low" or a label of the response, optional
        Which side of the decision is the good one for the person. A decision needs it.
    reference : dict, optional
        From attribute to the group that `bounds` and the fit's audits compare the others with. By default a bound
        compares every pair.
    legitimate : str or list of str, optional
        Factors that may explain a gap. `eps` then bounds only what the attributes explain beyond them.
    signs : dict or "free", optional
        From a term or a coefficient's name to "+" or "-". Its coefficients then have that sign, or are 0. A fit with a
        decision or with `bounds` also keeps the sign of each number that is in only one term and is significant in the
        plain fit. "free" lifts that, for one term or for all.
    ridge : float, optional
        A penalty on the squared coefficients of the standardised columns, added to the sum of squared errors.
        The default is 0, or 1 with a kernel.
    method : {"qcqp", "sdp", "exact"}
        The paper's two cvxpy programs, or a direct search for the multiplier. All give the same fit. With
        several bounds, "qcqp" is a cone program, and "exact" tries Newton's method before it.
    criterion : {"parity", "equalized_odds", "individual"}
        With "equalized_odds" the bound is on the partial R² given the response. With "individual" it is on Berk et
        al.'s sum over pairs of rows, as a share of that sum without a bound.
    blind : bool, optional
        True uses the sensitive attributes to fit, but not to predict. False is the paper's model at any `eps`, which
        reads them. By default they are read only if the plain fit does not meet `eps`, and never by a fit with a
        decision or with `bounds`, unless its formula has an interaction with one.
    confidence : float, optional
        Tighten the bounds, by resampling, until they hold in the population with this probability. By default, bounds
        on decisions are tightened to hold there on average. With 0, every limit is for the training rows.
    kernel : Kernel or {"rff", "nystroem"}, optional
        Fit a non-linear model on kernel features.
    weights : str or array of shape (n,), optional
        Sampling weights. Only their ratios matter, and rows of weight 0 are dropped.
    counts : str or array of shape (n,), optional
        How many times each row is repeated, as in a table of frequencies. The result is that of the repeated rows.
    cluster : str or array of shape (n,), optional
        Clusters for the standard errors and for `confidence`.
    cov_type : {"HC0", "HC1", "HC2", "HC3", "classical"}, optional
        The standard errors. The default is HC1, or HC0 for a GLM, with NaN for a coefficient that one row decides.
        "classical" assumes that all errors have one variance. Clustered errors are HC0 or HC1.
    missing : {"drop", "raise", "keep"}
        What to do with rows that lack a value in a column that is used. With "keep", a blind fit learns from rows
        whose attributes are unknown, and leaves them out of the bounds only.
    seed : int
        For the folds and resamples that tighten the bounds.

    Returns
    -------
    RegressionResults

    Raises
    ------
    InfeasibleError
        If no useful model meets all of the bounds.

    Examples
    --------
    >>> import fairstats as fs
    >>> wages = fs.datasets.load("wages")
    >>> fit = fs.fair_ols("wage ~ education + occupation + sector + union", wages, sensitive="gender", eps=0.01)
    >>> round(fit.cod, 6), round(fit.rsquared, 4)
    (0.01, 0.256)
    """
    return fit_call(read_call(caller_namespace(), **locals()))
