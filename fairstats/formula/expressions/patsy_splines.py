"""patsy's splines bs(), cr(), cc() and te(), split into a state of plain arrays and a basis that is made from it."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import patsy

from fairstats.core.arrays import Array


def learn_state(name: str, *args: Any, **options: Any) -> dict[str, Any]:
    """From the arguments of a spline's call, on all of the training rows."""
    args = tuple(np.asarray(argument) if hasattr(argument, "iloc") else argument for argument in args)
    if name == "te":
        constraints = options.get("constraints")
        if _asks_for_centring(constraints):
            constraints = tensor_product(args, None).mean(axis=0)
        return {"knots": None, "constraints": _as_matrix(constraints)}

    knots, arguments = _place_knots(name, args, options)
    if name == "bs":
        return {
            "knots": knots,
            "degree": arguments["degree"],
            "include_intercept": bool(arguments["include_intercept"]),
        }
    constraints = arguments["constraints"]
    if _asks_for_centring(constraints):
        constraints = cubic_regression_spline(name, arguments["x"], knots, None).mean(axis=0)
    return {"knots": knots, "constraints": _as_matrix(constraints)}


def _place_knots(name: str, args: Sequence[Any], options: Mapping[str, Any]) -> tuple[Array, dict[str, Any]]:
    """Let patsy check a call and place its knots. With them come all of the call's arguments, by name."""
    spline = getattr(patsy, name).__patsy_stateful_transform__()
    spline.memorize_chunk(*args, **options)
    call = inspect.signature(spline.memorize_chunk).bind(*args, **options)
    call.apply_defaults()
    if name == "cr":
        _check_inner_knot(call.arguments["df"], call.arguments["knots"], call.arguments["constraints"])
    spline.memorize_finish()
    # patsy has no public way to give its knots, so this one private field is read.
    return spline._all_knots, call.arguments


def _check_inner_knot(df: int | None, knots: Any, constraints: Any) -> None:
    """cr() has a column for each knot, less one for each constraint, and two of its knots are the boundaries."""
    fewest = 3 if constraints is None else 3 - len(np.atleast_2d(constraints))
    if df is not None and df < fewest:
        raise ValueError(f"df= must be at least {fewest}. With fewer it cannot bend, so write the column alone")
    if knots is not None and not np.size(knots):
        raise ValueError("knots= must have at least one number. With none it cannot bend, so write the column alone")


def _asks_for_centring(constraints: Any) -> bool:
    """To be centred, a spline has coefficients that are orthogonal to the mean of its unconstrained basis."""
    return isinstance(constraints, str) and constraints == "center"


def _as_matrix(constraints: Any) -> Array | None:
    """With a row for each constraint."""
    if constraints is None:
        return None
    matrix = np.atleast_2d(constraints)
    if matrix.ndim != 2:
        raise ValueError("Constraints must be 2-d array or 1-d vector.")
    return matrix


def b_spline(x: Array, state: Mapping[str, Any]) -> Array:
    """The basis of bs(), continued in a straight line past the boundary knots as that of cr() is."""
    from scipy.interpolate import BSpline

    knots = state["knots"]
    degree = int(state["degree"])
    basis = BSpline(knots, np.eye(len(knots) - degree - 1), degree)
    # Just inside the last knot, where tied knots leave an interval of no width.
    inside = np.clip(x.ravel(), knots[0], np.nextafter(knots[-1], knots[0]))
    overshoot = x.ravel() - inside
    values = basis(inside)
    if degree and overshoot.any():
        values += basis(inside, nu=1) * overshoot[:, None]
    return values if state["include_intercept"] else values[:, 1:]


def cubic_regression_spline(name: str, x: Any, knots: Array, constraints: Array | None) -> Array:
    """The basis of cr(), or of the cyclic cc(). The first and last of the `knots` are the boundaries."""
    basis = getattr(patsy, name)(
        np.asarray(x),
        knots=knots[1:-1],
        lower_bound=knots[0],
        upper_bound=knots[-1],
        constraints=constraints,
    )
    return np.asarray(basis)


def tensor_product(marginal_bases: Sequence[Any], constraints: Array | None) -> Array:
    """The basis of te(): every product of one column from each of the marginal bases."""
    return np.asarray(patsy.te(*map(np.asarray, marginal_bases), constraints=constraints))
