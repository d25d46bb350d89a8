"""Formula functions that learn from the training rows: center, standardize, poly and the splines.

Each learns a small dict of arrays, which is all that is saved, and then treats every row alike.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairstats.core.arrays import Array, check_side
from fairstats.core.moments import Moments
from fairstats.formula.expressions import patsy_splines, r_bases

MOMENT_BASED = ("center", "standardize", "scale")
FROM_R = ("scale", "poly", "ns")
NAMES = (*MOMENT_BASED, "bs", "cr", "cc", "te", "poly", "ns")


@dataclass(frozen=True, eq=False)
class Transform:
    """One of the functions in `NAMES`, with the `state` that it learned. It is called as the formula calls it."""

    name: str
    state: Mapping[str, Any]

    def __call__(self, *args: Any, **options: Any) -> Array:
        if self.name == "scale" and "scale" in options:  # without it, the call is patsy's, as in older saved models
            return self._scale_as_r(*args, **options)
        if self.name in MOMENT_BASED:
            if len(args) < 3:  # the third is `rescale`
                options.setdefault("rescale", self.name != "center")
            return self._standardize(*args, **options)
        if self.name == "poly":
            return r_bases.polynomials(np.asarray(args[0], dtype=float), self.state)
        if self.name == "ns":
            b_splines = patsy_splines.b_spline(np.asarray(args[0], dtype=float), self.state)
            return np.asarray(b_splines @ self.state["constraints"])
        if self.name == "te":
            columns = math.prod(math.prod(np.shape(basis)[1:]) for basis in args)
            check_side(columns, "The spline te()")
            return patsy_splines.tensor_product(args, self.state["constraints"])

        knots = self.state["knots"]
        check_side(len(knots) // 2, f"The spline {self.name}()")
        if self.name == "bs":
            return patsy_splines.b_spline(np.asarray(args[0], dtype=float), self.state)
        return patsy_splines.cubic_regression_spline(self.name, args[0], knots, self.state["constraints"])

    def _standardize(self, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0) -> Array:
        """By the training rows' mean and standard deviation. A column that was constant there is not rescaled."""
        values = np.asarray(x, dtype=float)
        count = self.state["count"]
        sd = self.state["sd"] * np.sqrt(count / (count - ddof)) if rescale else 1.0
        if center:
            values = values - self.state["mean"]
        return values / np.where(sd > 0, sd, 1.0)

    def _scale_as_r(self, x: Any, center: Any = True, scale: Any = True) -> Array:
        """Each of `center` and `scale` is a flag or a number. True scales by the root mean square after centring."""
        mean = self.state["mean"]
        if _is_flag(center):
            center = mean if center else 0.0
        if _is_flag(scale):
            count = self.state["count"]
            mean_square = (self.state["sd"] ** 2 + (mean - center) ** 2) * count / max(count - 1, 1)
            scale = np.where(scale & (mean_square > 0), np.sqrt(mean_square), 1.0)
        return np.asarray((np.asarray(x, dtype=float) - center) / scale)


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


@dataclass(frozen=True, eq=False)
class ArgumentSummary:
    """What the rows say about one call: its first argument's moments and range, and its other arguments.

    The summaries of blocks of rows add up, so a transform that needs no more is learned in one pass.
    """

    moments: Moments
    low: float
    high: float
    args: tuple[Any, ...]
    options: Mapping[str, Any]

    @classmethod
    def of(cls, name: str, counts: Array | None, x: Any, *args: Any, **options: Any) -> ArgumentSummary:
        """Of the call name(x, *args, **options), on rows that each stand for so many `counts`."""
        if name == "te":
            columns = math.prod(np.size(basis) // len(x) for basis in (x, *args))
            check_side(columns, "The spline te()")
            args = ()  # they are rows, and not settings
        elif name not in MOMENT_BASED:
            _check_basis_size(name, *args, **options)

        values = np.array(x, dtype=float).reshape(len(x), -1)
        if name in MOMENT_BASED:
            _check_scaling(name, values.shape[1], args, options)
        if not np.isfinite(values).all():
            raise ValueError(f"the argument of {name}() is infinite or undefined on some rows")
        # The range is taken first, as the moments overwrite the values.
        low = values.min()
        high = values.max()
        moments = Moments.of([(values, counts)])
        assert moments is not None
        return cls(moments, low, high, args, options)

    def __add__(self, other: ArgumentSummary) -> ArgumentSummary:
        return ArgumentSummary(
            moments=self.moments + other.moments,
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            args=self.args,
            options=self.options,
        )

    def suffices(self, name: str) -> bool:
        """Whether `learn` can do without the rows. It cannot if the state depends on quantiles or the basis's mean."""
        if name in MOMENT_BASED:
            return True
        if name == "poly":
            return bool(self.options.get("raw"))
        has_fixed_knots = name == "te" or self.options.get("knots") is not None
        is_centred = isinstance(self.options.get("constraints"), str)
        return has_fixed_knots and not self.args and not is_centred

    def learn(self, name: str) -> Transform:
        """The transform, if this summary `suffices` for it."""
        if name in MOMENT_BASED:
            state = {"mean": self.moments.mean, "sd": self.moments.sd, "count": round(self.moments.weight)}
            return Transform(name, state)
        return learn_basis(name, np.array([self.low, self.high]), *self.args, **self.options)


def _check_scaling(name: str, width: int, args: tuple[Any, ...], options: Mapping[str, Any]) -> None:
    """Refuse a setting that would be misread, such as a number where only True or False is meant."""
    if name == "scale" and "scale" in options:
        for setting, value in options.items():
            is_numbers = np.asarray(value).dtype.kind in "iuf" and np.size(value) == width
            if not (_is_flag(value) or is_numbers):
                raise ValueError(f"{setting}= must be TRUE, FALSE, or one number for each column")
        return
    settings = dict(zip(("center", "rescale"), args, strict=False)) | dict(options)
    for setting in ("center", "rescale"):
        value = settings.get(setting, True)
        if np.ndim(value) or value not in (True, False):
            raise ValueError(f"{setting}= must be True or False. For numbers of your own, write scale(x, 40, 10)")


def _check_basis_size(name: str, df: Any = None, knots: Any = None, third: Any = None, *_: Any, **options: Any) -> None:
    """Before a spline's basis is made. The third argument of bs() is its degree."""
    if name != "poly" and not isinstance(df, int | np.integer | None):
        raise ValueError("df= must be a whole number, such as 4")
    degree = options.get("degree", third or 3) if name == "bs" else 0
    columns = max(df or 0, np.size(knots) + degree)
    check_side(int(columns), f"The spline {name}()")


def learn_basis(name: str, *args: Any, **options: Any) -> Transform:
    """A spline or poly(), from the arguments of its call on all of the training rows."""
    if name == "poly":
        state = r_bases.learn_polynomials(np.asarray(args[0], dtype=float), *args[1:], **options)
    elif name == "ns":
        state = r_bases.learn_natural_spline(np.asarray(args[0], dtype=float), *args[1:], **options)
    elif name == "bs" and len(args) == 1:
        state = patsy_splines.learn_state(name, *args, **r_bases.b_spline_options(np.asarray(args[0]), **options))
    else:
        state = patsy_splines.learn_state(name, *args, **options)
    return Transform(name, state)
