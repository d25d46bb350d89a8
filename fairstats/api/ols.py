"""`fair_ols`."""

from typing import Any

from fairstats.api.arguments import regression_options, specify_regression
from fairstats.core.kernels import Kernel
from fairstats.data.frames import caller_namespace
from fairstats.errors import check_number
from fairstats.estimators.least_squares import LeastSquares
from fairstats.families.gaussian import Gaussian
from fairstats.formula.learning import learn
from fairstats.results.regression import RegressionResults
from fairstats.selection.calibration import fit_within


def fair_ols(
    formula: str,
    data: Any = None,
    *,
    sensitive: Any,
    eps: float = 0.1,
    ridge: float | None = None,
    method: str = "qcqp",
    criterion: str = "parity",
    blind: bool = False,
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

    This is the model of Komiyama, Takeda, Honda and Shimao (2018). The result is a certified global optimum.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ x1 + np.log(x2)"``. A dot stands for every column that has no other role.
    data : optional
        A pandas, Polars or Dask frame, an Arrow table, a dict of columns, or the path of a Parquet file or
        folder. Without it, variables are taken from the caller, as in R.
    sensitive : str or list of str
        A formula's right side, such as ``"race + age"``, or column names. Leave them out of `formula`.
    eps : float
        The largest share of the prediction's variance that the sensitive attributes may explain: its CoD.
        0 leaves no correlation, and 1 is ordinary least squares.
    ridge : float, optional
        A penalty on the squared coefficients of the standardised columns, added to the sum of squared errors.
        The default is 0, or 1 with a kernel.
    method : {"qcqp", "sdp", "exact"}
        The paper's two cvxpy programs, or a direct search for the multiplier. All give the same fit.
    criterion : {"parity", "equalized_odds"}
        With "equalized_odds" the bound is on the partial R² given the response.
    blind : bool
        Use the sensitive attributes to fit, but not to predict.
    confidence : float, optional
        Tighten the bound, by resampling, until it holds in the population with this probability.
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
    missing : {"drop", "raise"}
        What to do with rows that lack a value in a column that is used.
    seed : int
        For the resampling under `confidence`.

    Returns
    -------
    RegressionResults

    Examples
    --------
    >>> import fairstats as fs
    >>> wages = fs.datasets.load("wages")
    >>> fit = fs.fair_ols("wage ~ education + occupation + sector + union", wages, sensitive="gender + age", eps=0.05)
    >>> round(fit.cod, 6), round(fit.mse, 4)
    (0.05, 18.6656)
    """
    eps = check_number("eps", eps, 0, 1)
    options = regression_options(
        Gaussian(),
        criterion,
        ridge=ridge,
        method=method,
        blind=blind,
        confidence=confidence,
        kernel=kernel,
        seed=seed,
        cov_type=cov_type,
    )
    spec, source = specify_regression(
        formula, data, sensitive, caller_namespace(), options, weights=weights, counts=counts, cluster=cluster
    )
    return fit_within(LeastSquares.of(learn(spec, source, missing), options), eps)
