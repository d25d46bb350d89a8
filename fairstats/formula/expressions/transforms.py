"""Formula functions that learn from the training rows: center, standardize, poly and the splines.

Each learns a small dict of arrays, which is all that is saved, and then treats every row alike.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy

from fairstats.core.arrays import Array, check_side
from fairstats.core.moments import Moments
from fairstats.formula.expressions import r_bases

MOMENT_BASED = ("center", "standardize", "scale")
FROM_R = ("scale", "poly", "ns")
NAMES = (*MOMENT_BASED, "bs", "cr", "cc", "te", "poly", "ns")


@dataclass(frozen=True, eq=False)
class Transform:
    name: str
    state: Mapping[str, Any]

    def __call__(self, *args: Any, **options: Any) -> Array:
        if self.name in MOMENT_BASED:
            options = {"rescale": self.name != "center", **options} if len(args) < 3 else options
            return self._standardize(*args, **options)
        if self.name == "poly":
            return r_bases.polynomials(np.asarray(args[0], dtype=float), self.state)
        if self.name == "ns":
            return np.asarray(self._b_spline(np.asarray(args[0], dtype=float)) @ self.state["constraints"])
        sizes = (
            [math.prod(np.shape(each)[1:]) for each in args] if self.name == "te" else [len(self.state["knots"]) // 2]
        )
        check_side(math.prod(sizes), f"The spline {self.name}()")
        if self.name == "bs":
            return self._b_spline(np.asarray(args[0], dtype=float))
        knots, constraints = self.state["knots"], self.state["constraints"]
        if self.name == "te":
            return np.asarray(patsy.te(*map(np.asarray, args), constraints=constraints))
        return np.asarray(
            getattr(patsy, self.name)(np.asarray(args[0]), None, knots[1:-1], *knots[[0, -1]], constraints)
        )

    def _standardize(self, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0) -> Array:
        values, count = np.asarray(x, dtype=float), self.state["count"]
        sd = self.state["sd"] * np.sqrt(count / (count - ddof)) if rescale else 1.0
        return (values - self.state["mean"] if center else values) / np.where(sd > 0, sd, 1.0)

    def _b_spline(self, x: Array) -> Array:
        """patsy's basis, continued in a straight line past the boundary knots as `cr` is."""
        from scipy.interpolate import BSpline

        knots, degree = self.state["knots"], int(self.state["degree"])
        basis = BSpline(knots, np.eye(len(knots) - degree - 1), degree)
        # Just inside the last knot, where tied knots leave an interval of no width.
        inside = np.clip(x.ravel(), knots[0], np.nextafter(knots[-1], knots[0]))
        values, beyond = basis(inside), x.ravel() - inside
        if degree and beyond.any():
            values += basis(inside, nu=1) * beyond[:, None]
        return values if self.state["include_intercept"] else values[:, 1:]


@dataclass(frozen=True, eq=False)
class ArgumentSummary:
    """What the rows say about one call: its first argument's moments and range, and its other arguments."""

    moments: Moments
    low: float
    high: float
    args: tuple[Any, ...]
    options: Mapping[str, Any]

    @classmethod
    def of(cls, name: str, counts: Array | None, x: Any, *args: Any, **options: Any) -> ArgumentSummary:
        if name == "te":
            check_side(math.prod(np.size(each) // len(x) for each in (x, *args)), "The spline te()")
        elif name not in MOMENT_BASED:
            _check_size(name, *args, **options)
        values = np.array(x, dtype=float).reshape(len(x), -1)
        if not np.isfinite(values).all():
            raise ValueError(f"the argument of {name}() is infinite or undefined on some rows")
        low, high, moments = values.min(), values.max(), Moments.of([(values, counts)])
        assert moments is not None
        return cls(moments, low, high, () if name == "te" else args, options)

    def __add__(self, other: ArgumentSummary) -> ArgumentSummary:
        low, high = min(self.low, other.low), max(self.high, other.high)
        return ArgumentSummary(self.moments + other.moments, low, high, self.args, self.options)

    def suffices(self, name: str) -> bool:
        """False when the state depends on quantiles, or on the mean of the basis."""
        if name in MOMENT_BASED or name == "poly":
            return name in MOMENT_BASED or bool(self.options.get("raw"))
        fixed = name == "te" or self.options.get("knots") is not None
        return fixed and not self.args and not isinstance(self.options.get("constraints"), str)

    def learn(self, name: str) -> Transform:
        if name in MOMENT_BASED:
            return Transform(
                name, {"mean": self.moments.mean, "sd": self.moments.sd, "count": round(self.moments.weight)}
            )
        return learn_spline(name, np.array([self.low, self.high]), *self.args, **self.options)


def _check_size(name: str, df: Any = None, knots: Any = None, third: Any = None, *_: Any, **options: Any) -> None:
    """Before a spline's basis is made. The third argument of bs() is its degree."""
    degree = options.get("degree", third or 3) if name == "bs" else 0
    check_side(int(max(df or 0, np.size(knots) + degree)), f"The spline {name}()")


def learn_spline(name: str, *args: Any, **options: Any) -> Transform:
    """Let patsy place the knots. It keeps them to itself, so this is the one place that reads its private fields."""
    if name in FROM_R:
        learn = r_bases.learn_polynomials if name == "poly" else r_bases.learn_natural_spline
        return Transform(name, learn(np.asarray(args[0], dtype=float), *args[1:], **options))
    spline = getattr(patsy, name).__patsy_stateful_transform__()
    spline.memorize_chunk(*(np.asarray(arg) if hasattr(arg, "iloc") else arg for arg in args), **options)
    arguments = spline._tmp.get("args", {})
    spline.memorize_finish()
    if name != "bs":
        return Transform(name, {"knots": getattr(spline, "_all_knots", None), "constraints": spline._constraints})
    intercept = bool(arguments["include_intercept"])
    return Transform(name, {"knots": spline._all_knots, "degree": spline._degree, "include_intercept": intercept})
