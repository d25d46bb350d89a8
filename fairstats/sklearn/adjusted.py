"""`FairAdjustedRegressor`."""

import numbers
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import base, model_selection, pipeline, utils
from sklearn.utils import validation

from fairstats.adjust.fair_adjust import fair_adjust, sensitive_names
from fairstats.core.arrays import Array
from fairstats.errors import InputError, check_flag, check_integer, check_number
from fairstats.sklearn.base import Supervised, weights_of, without_nan


@dataclass(eq=False, repr=False)
class FairAdjustedRegressor(base.RegressorMixin, base.MetaEstimatorMixin, Supervised):
    """Any regressor, with its predictions put through `fair_adjust`.

    The adjustment is learnt from out-of-fold predictions, since a regressor's fit to its own training rows is spread
    unlike its predictions for new ones. The regressor is then fitted to all rows.

    Parameters
    ----------
    estimator : regressor
    sensitive : str, int or list of them
        Names or positions of columns of X, or text such as ``"sex + age"``.
    strength, legitimate
        As in `fair_adjust`.
    drop_sensitive : bool
        Keep the sensitive columns from the regressor. By default it gets all of X. The adjustment reads them anyway.
    cv : int or splitter
        A number of shuffled folds, or a splitter that tests each row once.
    seed : int
        For shuffling the folds.

    Attributes
    ----------
    estimator_ : the fitted regressor
    result_ : AdjustmentResults
        Its errors are out of fold.

    Examples
    --------
    >>> import fairstats as fs
    >>> from sklearn.linear_model import LinearRegression
    >>> from fairstats.sklearn import FairAdjustedRegressor
    >>> wages = fs.datasets.load("wages")
    >>> X = wages[["education", "experience", "gender"]]
    >>> model = FairAdjustedRegressor(LinearRegression(), "gender", drop_sensitive=True).fit(X, wages["wage"])
    >>> model.predict(X).shape
    (534,)
    """

    estimator: Any = None
    sensitive: Any = None
    _: KW_ONLY
    strength: float = 1.0
    legitimate: Any = None
    drop_sensitive: bool = False
    cv: Any = 5
    seed: int = 0

    # Whether X may have gaps is for the regressor to say.
    missing = "keep"

    @property
    def _is_blind(self) -> bool:
        return False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, counts: Any = None, groups: Any = None) -> Self:
        """Fit to X of shape (n, columns) and y of shape (n,).

        `sample_weight` and `counts` are `fair_adjust`'s `weights` and `counts`, and the regressor gets their product.
        Rows with the same label in `groups`, such as one person's, stay in one fold.
        """
        with self._fitting():
            if not hasattr(self.estimator, "fit") or _is_classifier(self.estimator):
                raise InputError(f"estimator must be a regressor, not {type(self.estimator).__name__}.")
            check_number("strength", self.strength, 0, 1)
            frame = self._training_frame(X)
            target = self._target(y, float)
            validation.check_consistent_length(frame, target)
            sensitive = self._sensitive_by_name()
            names, _ = sensitive_names(sensitive, self._columns, {})
            self._dropped = names if check_flag("drop_sensitive", self.drop_sensitive) else []
            weights = weights_of(sample_weight)
            repeats = None if counts is None else np.asarray(counts)

            inputs = self._inputs(X, frame)
            params = _weight_params(self.estimator, weights, repeats)
            out_of_fold = model_selection.cross_val_predict(
                self.estimator, inputs, target, groups=groups, cv=self._folds(groups), params=params
            )
            self.result_ = fair_adjust(
                frame,
                prediction=np.ravel(out_of_fold),
                sensitive=sensitive,
                strength=self.strength,
                legitimate=self.legitimate,
                outcome=target,
                weights=weights,
                counts=repeats,
            )
            self.estimator_ = base.clone(self.estimator).fit(inputs, target, **params)
        return self

    def predict(self, X: Any) -> Array:
        """Adjusted predictions of shape (n,)."""
        frame = self._new_frame(X)
        scores = np.ravel(self.estimator_.predict(self._inputs(X, frame)))
        return without_nan(self.result_.predict(frame, prediction=scores))

    def _inputs(self, X: Any, frame: pd.DataFrame) -> Any:
        """X as it was given, but for any columns that the regressor must not see."""
        if not self._dropped:
            return X
        kept = frame.drop(columns=self._dropped)
        return kept if hasattr(self, "feature_names_in_") else kept.to_numpy()

    def _folds(self, groups: Any) -> Any:
        """Shuffled, since rows that are sorted by group would leave a fold's group out of its training rows."""
        if not isinstance(self.cv, numbers.Integral):
            return self.cv
        n_folds = check_integer("cv", self.cv, 2)
        if groups is not None:
            return model_selection.GroupKFold(n_folds)
        return model_selection.KFold(n_folds, shuffle=True, random_state=self.seed)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags.allow_nan = utils.get_tags(self.estimator).input_tags.allow_nan
        return tags


def _is_classifier(estimator: Any) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and bool(base.is_classifier(estimator))


def _weight_params(estimator: Any, weights: Array | None, counts: Array | None) -> dict[str, Array]:
    """The arguments by which a regressor, or a pipeline's last step, takes the rows' weights."""
    given = [values for values in (weights, counts) if values is not None]
    if not given:
        return {}
    prefix = ""
    while isinstance(estimator, pipeline.Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    takes_any = validation.has_fit_parameter(estimator, "params") or validation.has_fit_parameter(
        estimator, "fit_params"
    )
    if not (takes_any or validation.has_fit_parameter(estimator, "sample_weight")):
        raise InputError(f"{type(estimator).__name__} takes no sample_weight, so it cannot use weights or counts.")
    return {f"{prefix}sample_weight": np.prod(given, axis=0)}
