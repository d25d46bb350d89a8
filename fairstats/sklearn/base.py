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


class FairEstimator(base.BaseEstimator):
    sensitive: Any
    kernel: Kernel | str | None
    result_: Any
    _columns: list[str]
    _labels: list[Any]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """A fit that fails leaves nothing behind, not even the fit before it."""
        try:
            yield
        except BaseException:
            for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
                delattr(self, name)
            raise

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters. If `deep`, also a kernel's own, such as ``kernel__gamma``."""
        params = super().get_params(deep)
        if deep and isinstance(params.get("kernel"), Kernel):
            params |= {f"kernel__{name}": value for name, value in vars(params["kernel"]).items()}
        return dict(params)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. One such as ``kernel__gamma`` replaces the kernel with a changed copy."""
        own = {
            name.removeprefix("kernel__"): params.pop(name)
            for name in list(params)
            if name.startswith("kernel__") and hasattr(self, "kernel")
        }
        super().set_params(**params)
        if own:
            if (kernel := as_kernel(self.kernel)) is None:
                raise InputError(f"kernel__{next(iter(own))} needs a kernel. Set kernel too.")
            for name in own:
                check_choice("A kernel's parameter", name, vars(kernel))
            self.kernel = replace(kernel, **own)
        return self

    def _frame(self, X: Any, fitting: bool) -> pd.DataFrame:
        """X under the column names that the model knows. Frames keep their text columns."""
        if not fitting:
            validation.check_is_fitted(self)
        if (given := as_pandas(X)) is not None:
            X = given
            # A blind model may be given new rows without the sensitive columns.
            blind = not fitting and self.result_._fit.predictor.blind and hasattr(self, "feature_names_in_")
            if blind and not set(self._columns) <= set(map(str, X.columns)):
                return X
            validation.validate_data(self, X, reset=fitting, skip_check_array=True)
            frame = X
        else:
            least, finite = 2 if fitting else 1, getattr(self, "missing", "raise") == "raise" or "allow-nan"
            frame = pd.DataFrame(
                validation.validate_data(
                    self,
                    X,
                    reset=fitting,
                    ensure_min_samples=least,
                    ensure_min_features=least,
                    ensure_all_finite=finite,
                )
            )
        labels = list(frame.columns)
        if not fitting and isinstance(X, pd.DataFrame) and labels != self._labels and set(labels) == set(self._labels):
            raise InputError("X has the columns of the fit in another order. Put them in the same order.")
        if fitting:
            self._labels = labels
            numbered = [f"x{at}" for at in range(frame.shape[1])]
            self._columns = list(map(str, getattr(self, "feature_names_in_", numbered)))
        return frame.set_axis(self._columns, axis=1)

    def _arguments(self) -> dict[str, Any]:
        """The parameters, with positions in `sensitive` turned into names."""
        sensitive = self.sensitive
        if sensitive is None:
            raise InputError("Pass sensitive=, the names or positions of the sensitive columns of X.")
        if not isinstance(sensitive, str):
            given = list(sensitive) if isinstance(sensitive, Iterable) else [sensitive]
            count = len(self._columns)
            positions = [at for at in given if not isinstance(at, str)]
            if wrong := [at for at in positions if not _is_position(at, count)]:
                raise InputError(
                    f"sensitive has {listing(wrong)}, which is no name or position among the {count} columns of X."
                )
            for at in positions:
                if at in self._labels and self._labels[at] != at:
                    raise InputError(
                        f"sensitive={at} is the name of one column of X and the position of another. "
                        "Name the columns with text, as by X.rename(columns=str), and pass a name."
                    )
            sensitive = [at if isinstance(at, str) else self._columns[at] for at in given]
        return {"missing": "raise", **self.get_params(deep=False), "sensitive": sensitive}


def _is_position(at: Any, count: int) -> bool:
    return isinstance(at, numbers.Integral) and not isinstance(at, bool) and -count <= int(at) < count


def call(_function: Any, /, *_arguments: Any, **_options: Any) -> Any:
    """A formula sees its caller's variables. This caller has none that a column's name could be mistaken for."""
    return _function(*_arguments, **_options)


def complete(values: Any) -> Array:
    found = np.array(values)
    if np.isnan(found).any():
        raise InputError("X has missing values (NaN). Fill them first, as with SimpleImputer.")
    return found


def weights_of(sample_weight: Any) -> Array | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=float)
    if not weights.any():
        raise InputError("Every sample weight is zero.")
    return weights


class Supervised(FairEstimator):
    _function: Any

    def _fit(self, frame: pd.DataFrame, y: Array | pd.Categorical, sample_weight: Any, counts: Any) -> Self:
        validation.check_consistent_length(frame, y)
        response, arguments = "y", self._arguments()
        while response in frame:
            response += "_"
        formula = f"{response} ~ {arguments.pop('formula')}"
        frame = frame.assign(**{response: y})
        self.result_ = call(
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
    def fit(self, X: Any, y: Any, sample_weight: Any = None, counts: Any = None) -> Self:
        """Fit to X of shape (n, columns) and y of shape (n,).

        `sample_weight` and `counts` are `fair_ols`'s `weights` and `counts`.
        """
        with self._fitting():
            return self._fit(self._frame(X, True), self._target(y, float), sample_weight, counts)

    def predict(self, X: Any) -> Array:
        """Predictions of shape (n,)."""
        frame = self._frame(X, False)
        return complete(self.result_.predict(frame))


class Classifier(base.ClassifierMixin, Supervised):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, counts: Any = None) -> Self:
        """Fit to X of shape (n, columns) and two-valued y of shape (n,).

        `sample_weight` and `counts` are `fair_ols`'s `weights` and `counts`.
        """
        with self._fitting():
            return self._fit_classes(self._frame(X, True), self._target(y, None), sample_weight, counts)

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
        frame = self._frame(X, False)
        return complete(self.result_.predict(frame, which="linear"))

    def decision_function(self, X: Any) -> Array:
        """The log odds of the second class, less those at the cutoff if there is one. Of shape (n,)."""
        odds, decision = self._log_odds(X), self.result_._fit.decision
        return odds if decision is None else odds - decision.cutoff

    def predict_proba(self, X: Any) -> Array:
        """Probabilities of shape (n, 2)."""
        odds = self._log_odds(X)
        return Logit().inverse(np.c_[-odds, odds])

    def predict(self, X: Any) -> Array:
        """The likelier class, or the one on that side of the cutoff. Of shape (n,)."""
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
