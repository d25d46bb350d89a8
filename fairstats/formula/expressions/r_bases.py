"""R's poly(), ns() and bs(), column for column, so that their coefficients are R's too."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from fairstats.core.arrays import Array

MOST_DEGREE = 30
CUBIC = 3


def _flag(name: str, value: Any) -> bool:
    if np.ndim(value) or value not in (True, False):
        raise ValueError(f"{name}= must be TRUE or FALSE")
    return bool(value)


def _boundaries(boundary_knots: Any) -> Array:
    if np.shape(boundary_knots) != (2,):
        raise ValueError("Boundary.knots= must be two numbers")
    return np.sort(boundary_knots)


def learn_polynomials(x: Array, degree: Any = 1, *, raw: Any = False) -> dict[str, Any]:
    """The three-term recurrence of orthogonal polynomials, each scaled to length 1 on these rows.

    It is lengths[k + 1] p[k + 1] = (x - centres[k]) p[k] - lengths[k] p[k - 1]. Raw powers have no lengths.
    """
    if x.ndim != 1 or not isinstance(degree, int) or not 0 < degree <= MOST_DEGREE:
        raise ValueError(f"poly() takes one column and a degree from 1 to {MOST_DEGREE}")
    if _flag("raw", raw):
        return {"centres": np.zeros(degree), "lengths": None}
    if len(np.unique(x)) <= degree:
        raise ValueError("the degree must be less than the number of distinct values")

    centres = []
    lengths = [np.sqrt(len(x))]
    previous = 0 * x
    current = np.ones(len(x)) / lengths[0]
    for _ in range(degree):
        centre = x @ current**2
        unscaled = (x - centre) * current - lengths[-1] * previous
        centres.append(centre)
        lengths.append(np.linalg.norm(unscaled))
        previous = current
        current = unscaled / lengths[-1]
    return {"centres": np.array(centres), "lengths": np.array(lengths)}


def polynomials(x: Array, state: Mapping[str, Any]) -> Array:
    """A column for each degree from 1 up, by the recurrence that was learned."""
    centres = state["centres"][:MOST_DEGREE]
    lengths = state["lengths"]
    if lengths is None:
        return np.asarray(x[:, None] ** np.arange(1, len(centres) + 1))

    # The recurrence starts from zero and a constant, which are not part of the basis.
    columns = [0 * x, np.ones(len(x)) / lengths[0]]
    for degree, centre in enumerate(centres):
        unscaled = (x - centre) * columns[-1] - lengths[degree] * columns[-2]
        columns.append(unscaled / lengths[degree + 1])
    return np.column_stack(columns[2:])


def b_spline_options(x: Array, intercept: Any = None, boundary_knots: Any = None, **options: Any) -> dict[str, Any]:
    """The arguments of R's bs(), as patsy's takes them."""
    if intercept is not None:
        options["include_intercept"] = _flag("intercept", intercept)
    if boundary_knots is not None:
        low, high = _boundaries(boundary_knots)
        if x.min() < low or x.max() > high:
            raise ValueError("Boundary.knots= must enclose the training rows. Widen them, or use ns()")
        options |= {"lower_bound": low, "upper_bound": high}
    if options.get("knots") is not None:
        options["knots"] = np.atleast_1d(options["knots"])
    elif options.get("df") is None:
        options["knots"] = []
    return options


def learn_natural_spline(
    x: Array, df: Any = None, knots: Any = None, intercept: Any = False, boundary_knots: Any = None
) -> dict[str, Any]:
    """Cubic B-splines, and the combinations of them that are straight at both boundary knots.

    The first is left out, unless there is an `intercept`.
    """
    from scipy.interpolate import BSpline

    intercept = _flag("intercept", intercept)
    low, high = (x.min(), x.max()) if boundary_knots is None else _boundaries(boundary_knots)
    if knots is None:
        knots = _quantile_knots(x[(x >= low) & (x <= high)], df, intercept)
    elif df is not None:
        raise ValueError("ns() takes df or knots, but not both")
    distinct_knots = np.r_[low, np.sort(np.ravel(knots)), high]
    if not (np.diff(distinct_knots) > 0).all():
        raise ValueError(
            "its knots must differ, and lie inside the boundary knots. Give it knots=[...], or a smaller df"
        )

    all_knots = np.r_[[low] * CUBIC, distinct_knots, [high] * CUBIC].astype(float)
    basis = BSpline(all_knots, np.eye(len(all_knots) - CUBIC - 1), CUBIC)
    second_derivatives = basis([low, high], nu=2)[:, 0 if intercept else 1 :]
    null_space = np.linalg.qr(second_derivatives.T, mode="complete")[0][:, 2:]
    return {"knots": all_knots, "degree": CUBIC, "include_intercept": intercept, "constraints": null_space}


def _quantile_knots(x: Array, df: Any, intercept: bool) -> Array:
    """The inner knots that give a natural spline `df` columns. The default is none."""
    fewest = 1 + intercept
    if df is None:
        df = fewest
    if not isinstance(df, int) or df < fewest:
        raise ValueError(f"df must be a whole number of at least {fewest}")
    pieces = df - intercept
    return np.asarray(np.quantile(x, np.arange(1, pieces) / pieces))
