"""`FairRegressor` and `FairClassifier`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from fairstats.core.kernels import Kernel
from fairstats.regression.fair_glm import fair_glm
from fairstats.regression.fair_ols import fair_ols
from fairstats.sklearn.base import Classifier, Regressor, Supervised


@dataclass(eq=False, repr=False)
class _FairLinear(Supervised):
    """The parameters that the linear regressor and classifier share."""

    sensitive: Any = None
    _: KW_ONLY
    eps: Any = None
    ridge: float | None = None
    formula: str = "."
    method: str = "qcqp"
    criterion: str = "parity"
    blind: bool | None = None
    confidence: float | None = None
    kernel: Kernel | str | None = None
    seed: int = 0
    cov_type: str | None = None
    bounds: Any = None
    select: float | None = None
    threshold: float | None = None
    favourable: Any = None
    reference: Any = None
    legitimate: Any = None
    signs: Any = None
    missing: str = "raise"


class FairRegressor(Regressor, _FairLinear):
    """`fair_ols` as a scikit-learn regressor.

    Parameters
    ----------
    sensitive : str, int or list of them
        Names or positions of columns of X, or a formula's right side.
    formula : str
        The predictors, as a right side. The default is every other column. It cannot use your variables.
    eps : float or dict, optional
        As in `fair_ols`. The default, None, means 0.1, or no such bound if there are `bounds`.
    ridge, method, criterion, blind, confidence, kernel, seed, cov_type
        As in `fair_ols`.
    bounds, select, threshold, favourable, reference, legitimate, signs
        Likewise. In an array, the columns are named x0, x1 and so on.
    missing : {"raise", "drop", "keep"}
        Likewise, for the rows of `fit`.

    Attributes
    ----------
    result_ : RegressionResults
        With its `params`, `summary` and `audit`. A pickle of it holds no training rows.
    cod_ : float

    Examples
    --------
    >>> import fairstats as fs
    >>> from fairstats.sklearn import FairRegressor
    >>> wages = fs.datasets.load("wages")
    >>> model = FairRegressor(sensitive="age", eps=0.005).fit(wages[["education", "union", "age"]], wages["wage"])
    >>> round(model.cod_, 6)
    0.005
    """

    _function = staticmethod(fair_ols)


@dataclass(eq=False, repr=False, kw_only=True)
class FairClassifier(Classifier, _FairLinear):
    """Binomial `fair_glm` as a scikit-learn classifier of two classes.

    Its parameters and attributes are `FairRegressor`'s, with `classes_`. As there, the default `eps` of None means 0.1,
    or no such bound if there are `bounds`. The default `ridge` is 1, so that a search does not stop at a fold whose
    classes separate; pass 0 for `fair_glm`'s own default. With `select` or `threshold`, `predict` makes that decision,
    and so is what the `bounds` are on.

    Examples
    --------
    >>> import fairstats as fs
    >>> from fairstats.sklearn import FairClassifier
    >>> loans = fs.datasets.load("mortgages")
    >>> model = FairClassifier(sensitive="afam", eps=0.02).fit(loans.drop(columns="deny"), loans["deny"])
    >>> model.classes_.tolist()
    ['no', 'yes']
    """

    ridge: float | None = 1.0

    _function = staticmethod(fair_glm)
