"""`CustomBound`: a bound on the caller's own function of the predictions."""

from __future__ import annotations

import sys
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fairstats.bounds.base import BOUNDS, Bound, Comparison, Context, Inequalities, Slack, Smooth
from fairstats.bounds.decisions import Decision
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array
from fairstats.core.parts import Data
from fairstats.data.columns import Column
from fairstats.errors import InputError


@BOUNDS.register
@dataclass(frozen=True)
class CustomBound(Bound):
    """A bound of your own, on any smooth function of the predictions.

    Parameters
    ----------
    limit : float
        The most that the function may give.
    function : callable
        ``function(predictions, rows, weights)`` gives one number. The first and the last are arrays of shape (n,),
        and `rows` is a frame of the model's columns. Use the weights in every mean: resampling works through them.
        The function is differentiated numerically, so it must not count or rank. It is not saved.
    name : str
        What tables and reports call it.
    columns : list of str
        Columns that `rows` should have besides the model's.

    Examples
    --------
    >>> import numpy as np, fairstats as fs
    >>> def overpaid(predictions, rows, weights):
    ...     return np.average(predictions - rows["wage"], weights=weights * (rows["ethnicity"] == "hispanic"))
    >>> bound = fs.CustomBound(0.25, overpaid, name="Bias for Hispanics")
    >>> fit = fs.fair_ols("wage ~ education + union", fs.datasets.load("wages"), sensitive="ethnicity", blind=True,
    ...                   bounds=bound)
    >>> fit.bounds["achieved"].round(6).tolist()
    [0.25]
    """

    function: Any
    _: KW_ONLY
    name: str = "Custom bound"
    columns: Any = ()

    kind = "custom"
    label = "Custom bound"
    span = (-sys.float_info.max, sys.float_info.max)

    def __post_init__(self) -> None:
        if not callable(self.function) or not isinstance(self.name, str):
            raise InputError('CustomBound takes a limit and then a function, as in CustomBound(0.1, f, name="Gap").')
        super().__post_init__()
        columns = (self.columns,) if isinstance(self.columns, str) else tuple(self.columns)
        object.__setattr__(self, "columns", columns)

    @property
    def title(self) -> str:
        return self.name

    @property
    def measure(self) -> CustomBound:
        """A fit's record does without the function, which may hold on to the data."""
        return replace(self, function=_not_saved)

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(self.columns)

    @property
    def resampled(self) -> bool:
        return True

    def describe(self, scores: str, attributes: str) -> str:
        return "the caller's own function of the predictions"

    def inequalities(self, context: Context) -> Inequalities:
        return CustomInequality(self, context)

    def to_data(self) -> Data:
        return {"kind": self.kind, "name": self.name}

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        return cls(data["limit"], _not_saved, name=data["name"])


def _not_saved(*arguments: Any) -> float:
    raise InputError("A custom bound's function is not saved with the model.")


def _frame(rows: Rows) -> pd.DataFrame:
    """The rows' own columns, as the caller's function takes them."""
    return pd.DataFrame({str(name): _series(column) for name, column in rows.chunk.columns.items()})


def _series(column: Column) -> pd.Series:
    """With NaN where a value is missing."""
    known = np.flatnonzero(~column.missing())
    return column[known].series().set_axis(known).reindex(range(len(column)))


class CustomInequality(Smooth):
    """The one inequality of a `CustomBound`: its function is at most its limit."""

    def __init__(self, bound: CustomBound, context: Context) -> None:
        super().__init__(bound, [Comparison()])
        self.function = bound.function
        self.family = context.family

    def _value(self, rows: Rows, linear: Array) -> float:
        """The caller's function at this linear predictor. It is given copies, in case it changes its arguments."""
        frame = rows.once("frame", lambda: _frame(rows))
        predictions = self.family.mean(linear.copy())
        weights = rows.mass / rows.mass.mean()
        try:
            value = self.function(predictions, frame.copy(deep=False), weights)
        except KeyError as error:
            raise InputError(f"{self.bound.title} reads {error}, which its rows lack. Name it in columns=.") from error
        if np.ndim(value) or not isinstance(value, int | float | np.number):
            raise InputError(f"The function of {self.bound.title} must give one number, not a {type(value).__name__}.")
        return float(value)

    def values(self, summary: Rows, point: Array, decision: Decision | None) -> Array:
        return np.array([self._value(summary, summary.linear(point))])

    def slack(self, rows: Rows, point: Array, limits: Array, decision: Decision | None) -> Array:
        """A point where the function is NaN counts as far outside."""
        return np.nan_to_num(limits - self.values(rows, point, None), nan=-1e300)

    def _gradient(self, rows: Rows, point: Array) -> Array:
        """By central differences, with a step in proportion to the coefficients of the fit without bounds."""
        linear = rows.linear(point)
        scale = np.linalg.norm(rows.unbounded[1:]) or 1.0
        step = 1e-5 * scale
        changes = [
            self._value(rows, linear + step * column) - self._value(rows, linear - step * column) for column in rows.z.T
        ]
        if not np.isfinite(changes).all():
            raise InputError(f"The function of {self.bound.title} gives a value that is not finite.")
        return np.array(changes) / (2 * step)

    def smoothed(self, rows: Rows, anchor: Array, limits: Array) -> Slack:
        def slack(point: Array) -> tuple[Array, Array]:
            return self.slack(rows, point, limits, None), -self._gradient(rows, point)[None]

        return slack

    def grain(self, rows: Rows) -> Array:
        """What the function can change by, when the coefficients without bounds change by a billionth."""
        steepness = np.linalg.norm(self._gradient(rows, rows.unbounded))
        return np.array([1e-9 * steepness * np.linalg.norm(rows.unbounded[1:])])
