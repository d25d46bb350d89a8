"""What the estimators share: frames in, and arrays out."""

import numbers
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import base
from sklearn.utils import multiclass, validation

from fairstats.core.arrays import Array
from fairstats.core.kernels import Kernel, as_kernel
from fairstats.data.frames import as_pandas
from fairstats.errors import InputError, check_choice, listing
from fairstats.families.links import Logit
from fairstats.regression.results.regression import RegressionResults

KERNEL_PREFIX = "kernel__"


class FairEstimator(base.BaseEstimator):
    """An estimator that hands X, as a frame, to one of the package's functions.

    `_labels` are the columns of the X that was fitted, and `_columns` are the names that the model knows them by.
    """

    sensitive: Any
    kernel: Kernel | str | None
    result_: Any
    _columns: list[str]
    _labels: list[Any]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    @property
    def _is_blind(self) -> bool:
        return bool(self.result_._fit.predictor.blind)

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """A fit that fails leaves nothing behind, not even the fit before it."""
        try:
            yield
        except BaseException:
            fitted = [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]
            for name in fitted:
                delattr(self, name)
            raise

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters. If `deep`, also a kernel's own, such as ``kernel__gamma``."""
        params = super().get_params(deep)
        if deep and isinstance(params.get("kernel"), Kernel):
            params |= {KERNEL_PREFIX + name: value for name, value in vars(params["kernel"]).items()}
        return dict(params)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. One such as ``kernel__gamma`` replaces the kernel with a changed copy."""
        kernel_params = {}
        if hasattr(self, "kernel"):
            for name in list(params):
                if name.startswith(KERNEL_PREFIX):
                    kernel_params[name.removeprefix(KERNEL_PREFIX)] = params.pop(name)
        super().set_params(**params)
        if kernel_params:
            self.kernel = _changed_kernel(self.kernel, kernel_params)
        return self

    def _training_frame(self, X: Any) -> pd.DataFrame:
        """X under the column names that the model will know, which are recorded. Frames keep their text columns."""
        frame = as_pandas(X)
        if frame is None:
            frame = self._array_as_frame(X, fitting=True)
        else:
            validation.validate_data(self, frame, reset=True, skip_check_array=True)
        self._labels = list(frame.columns)
        numbered = [f"x{position}" for position in range(frame.shape[1])]
        self._columns = list(map(str, getattr(self, "feature_names_in_", numbered)))
        return frame.set_axis(self._columns, axis=1)

    def _new_frame(self, X: Any) -> pd.DataFrame:
        """New rows, under the column names that the model knows."""
        validation.check_is_fitted(self)
        frame = as_pandas(X)
        if frame is None:
            return self._array_as_frame(X, fitting=False).set_axis(self._columns, axis=1)

        # A blind model may be given new rows without the sensitive columns.
        may_lack_columns = self._is_blind and hasattr(self, "feature_names_in_")
        if may_lack_columns and not set(self._columns) <= set(map(str, frame.columns)):
            return frame
        validation.validate_data(self, frame, reset=False, skip_check_array=True)
        labels = list(frame.columns)
        if labels != self._labels and set(labels) == set(self._labels):
            raise InputError("X has the columns of the fit in another order. Put them in the same order.")
        return frame.set_axis(self._columns, axis=1)

    def _array_as_frame(self, X: Any, fitting: bool) -> pd.DataFrame:
        least = 2 if fitting else 1
        refuses_nan = getattr(self, "missing", "raise") == "raise"
        array = validation.validate_data(
            self,
            X,
            reset=fitting,
            ensure_min_samples=least,
            ensure_min_features=least,
            ensure_all_finite=True if refuses_nan else "allow-nan",
        )
        return pd.DataFrame(array)

    def _arguments(self) -> dict[str, Any]:
        """The parameters, as the package's function takes them."""
        sensitive = self._sensitive_by_name()
        return {"missing": "raise", **self.get_params(deep=False), "sensitive": sensitive}

    def _sensitive_by_name(self) -> str | list[str]:
        """`sensitive`, with its positions turned into names."""
        sensitive = self.sensitive
        if sensitive is None:
            raise InputError("Pass sensitive=, the names or positions of the sensitive columns of X.")
        if isinstance(sensitive, str):
            return sensitive
        columns = list(sensitive) if isinstance(sensitive, Iterable) else [sensitive]
        self._check_positions([column for column in columns if not isinstance(column, str)])
        return [column if isinstance(column, str) else self._columns[column] for column in columns]

    def _check_positions(self, positions: list[Any]) -> None:
        count = len(self._columns)
        wrong = [position for position in positions if not _is_position(position, count)]
        if wrong:
            raise InputError(
                f"sensitive has {listing(wrong)}, which is no name or position among the {count} columns of X."
            )
        for position in positions:
            if position in self._labels and self._labels[position] != position:
                raise InputError(
                    f"sensitive={position} is the name of one column of X and the position of another. "
                    "Name the columns with text, as by X.rename(columns=str), and pass a name."
                )


def _changed_kernel(given: Kernel | str | None, changes: dict[str, Any]) -> Kernel:
    kernel = as_kernel(given)
    if kernel is None:
        raise InputError(f"{KERNEL_PREFIX}{next(iter(changes))} needs a kernel. Set kernel too.")
    for name in changes:
        check_choice("A kernel's parameter", name, vars(kernel))
    return replace(kernel, **changes)


def _is_position(value: Any, count: int) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and -count <= int(value) < count


def call_without_variables(_function: Any, /, *_arguments: Any, **_options: Any) -> Any:
    """A formula sees its caller's variables. This caller has none that a column's name could be mistaken for."""
    return _function(*_arguments, **_options)


def without_nan(values: Any) -> Array:
    """Predictions or scores as an array. A NaN among them comes from a missing value in X."""
    array = np.array(values)
    if np.isnan(array).any():
        raise InputError("X has missing values (NaN). Fill them first, as with SimpleImputer.")
    return array


def weights_of(sample_weight: Any) -> Array | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=float)
    if not weights.any():
        raise InputError("Every sample weight is zero.")
    return weights


class Supervised(FairEstimator):
    """An estimator whose `_function` fits a formula. y joins the frame under a name that no column of X has."""

    _function: Any

    def _fit(self, frame: pd.DataFrame, y: Array | pd.Categorical, sample_weight: Any, counts: Any) -> Self:
        validation.check_consistent_length(frame, y)
        arguments = self._arguments()
        response = "y"
        while response in frame:
            response += "_"
        formula = f"{response} ~ {arguments.pop('formula')}"
        frame = frame.assign(**{response: y})
        self.result_ = call_without_variables(
            self._function,
            formula,
            frame,
            weights=weights_of(sample_weight),
            counts=None if counts is None else np.asarray(counts),
            **arguments,
        )
        if isinstance(self.result_, RegressionResults):
            self.cod_ = self.result_.cod
        return self

    def _target(self, y: Any, dtype: Any) -> Array:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        flat = validation.column_or_1d(y, warn=True)
        return validation.check_array(flat, ensure_2d=False, dtype=dtype, input_name="y")


class Regressor(base.RegressorMixin, Supervised):
    """A model of a number."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, counts: Any = None) -> Self:
        """Fit to X of shape (n, columns) and y of shape (n,).

        `sample_weight` and `counts` are `fair_ols`'s `weights` and `counts`.
        """
        with self._fitting():
            return self._fit(self._training_frame(X), self._target(y, float), sample_weight, counts)

    def predict(self, X: Any) -> Array:
        """Predictions of shape (n,)."""
        frame = self._new_frame(X)
        return without_nan(self.result_.predict(frame))


class Classifier(base.ClassifierMixin, Supervised):
    """A model of two classes, whose linear predictor is the log odds of the second."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, counts: Any = None) -> Self:
        """Fit to X of shape (n, columns) and two-valued y of shape (n,).

        `sample_weight` and `counts` are `fair_ols`'s `weights` and `counts`.
        """
        with self._fitting():
            return self._fit_classes(self._training_frame(X), self._target(y, None), sample_weight, counts)

    def _fit_classes(self, frame: pd.DataFrame, labels: Array, sample_weight: Any, counts: Any) -> Self:
        multiclass.check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) != 2:
            raise InputError(f"Only binary classification is supported, but y has {len(classes)} class(es).")
        weights = weights_of(sample_weight)
        if weights is not None and weights.shape == codes.shape and np.ptp(codes[weights != 0]) == 0:
            raise InputError("Only one class has any sample weight.")
        self._fit(frame, pd.Categorical.from_codes(codes, classes), sample_weight, counts)
        self.classes_ = classes
        return self

    def _log_odds(self, X: Any) -> Array:
        frame = self._new_frame(X)
        return without_nan(self.result_.predict(frame, which="linear"))

    def decision_function(self, X: Any) -> Array:
        """The log odds of the second class, less those at the cutoff if there is one. Of shape (n,)."""
        log_odds = self._log_odds(X)
        decision = self.result_._fit.decision
        return log_odds if decision is None else log_odds - decision.cutoff

    def predict_proba(self, X: Any) -> Array:
        """Probabilities of shape (n, 2)."""
        log_odds = self._log_odds(X)
        return Logit().inverse(np.c_[-log_odds, log_odds])

    def predict(self, X: Any) -> Array:
        """The likelier class, or the one on that side of the cutoff. Of shape (n,)."""
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
