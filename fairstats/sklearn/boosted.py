"""`FairBoostRegressor` and `FairBoostClassifier`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from fairstats.boost.fair_boost import fair_boost
from fairstats.families.gaussian import Gaussian
from fairstats.sklearn.base import Classifier, Regressor, Supervised


@dataclass(eq=False, repr=False)
class _FairBoost(Supervised):
    """The parameters that the boosted regressor and classifier share."""

    sensitive: Any = None
    _: KW_ONLY
    formula: str = "."
    bounds: Any = None
    select: float | None = None
    threshold: float | None = None
    favourable: Any = None
    reference: Any = None
    signs: Any = None
    confidence: float | None = None
    blind: bool = True
    missing: str = "keep"
    params: Any = None
    seed: int = 0
    progress: bool = False

    _function = staticmethod(fair_boost)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "raise"
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class FairBoostRegressor(Regressor, _FairBoost):
    """`fair_boost` as a scikit-learn regressor.

    Parameters
    ----------
    sensitive, formula
        As in `FairRegressor`.
    family, bounds, select, threshold, favourable, reference, signs, confidence, blind, missing, params, seed, progress
        As in `fair_boost`, but by default the family is Gaussian and there is no progress bar.

    Attributes
    ----------
    result_ : BoostedResults

    Examples
    --------
    >>> import fairstats as fs
    >>> from fairstats.sklearn import FairBoostRegressor
    >>> wages = fs.datasets.load("wages")
    >>> model = FairBoostRegressor("gender", bounds=fs.MeanGap(0.5)).fit(wages.drop(columns="wage"), wages["wage"])
    >>> bool(model.result_.bounds["achieved"].max() <= 0.5)
    True
    """

    family: Any = Gaussian.kind


class FairBoostClassifier(Classifier, _FairBoost):
    """Binomial `fair_boost` as a scikit-learn classifier of two classes.

    Its parameters and attributes are `FairBoostRegressor`'s, without `family` and with `classes_`. With `select` or
    `threshold`, `predict` makes that decision, and so is what the `bounds` are on.

    Examples
    --------
    >>> import fairstats as fs
    >>> from fairstats.sklearn import FairBoostClassifier
    >>> loans = fs.datasets.load("mortgages")
    >>> model = FairBoostClassifier("afam", bounds=fs.ImpactRatio(0.8), select=0.8, favourable="no")
    >>> float((model.fit(loans.drop(columns="deny"), loans["deny"]).predict(loans.drop(columns="deny")) == "no").mean())
    0.8
    """
