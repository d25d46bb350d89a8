"""A factor's Python expression, held with all that it needs to be evaluated on new rows."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.columns import Column, read_column
from fairstats.data.roles import Computed
from fairstats.data.sources import Chunk
from fairstats.data.variables import check_not_numbers
from fairstats.errors import FairstatsError, InputError, listing
from fairstats.formula.expressions.transforms import Transform


@dataclass(frozen=True)
class Imported:
    """A module, or something in one, kept by name."""

    module: str
    attribute: str = ""

    def get(self) -> Any:
        module = importlib.import_module(self.module)
        return getattr(module, self.attribute) if self.attribute else module


@dataclass(frozen=True, eq=False)
class CallersObject:
    """An object of the caller's, such as their own function. It is used but never saved."""

    value: Any

    def get(self) -> Any:
        return self.value


@lru_cache(maxsize=4096)
def _compiled(code: str) -> CodeType:
    return compile(code, "<formula>", "eval")


def _number(value: Any) -> Any:
    """True and False as 1 and 0. NumPy would take their sum for "or"."""
    dtype = getattr(value, "dtype", None)
    is_boolean = getattr(dtype, "kind", None) == "b"
    return value.astype(float) if is_boolean else value


def _flag(value: Any) -> Any:
    """Numbers as True unless they are 0, as in R. NumPy would combine their bits, and pandas take any text for True."""
    if not hasattr(value, "dtype") or value.dtype.kind == "b":
        return value
    if any(isinstance(label, str) for label in np.ravel(value)[:1]):
        raise TypeError("& and | take conditions or numbers, not text")
    return value != 0


def _survival(time: Any, event: Any = 1.0) -> Array:
    """The time of an event, or minus the time of censoring. A time of 0 becomes a tiny one, to keep its sign."""
    time, event = np.broadcast_arrays(np.asarray(time), np.asarray(event))
    if time.dtype.kind in "mM":
        raise InputError("The times in Surv() must be numbers, not dates or durations. Use a duration's .dt.days.")
    if time.dtype.kind not in "iuf" or (time < 0).any():
        raise InputError(
            f"The times in Surv() must be numbers of at least 0, not {listing(np.sort(time)[:1].tolist())}."
        )
    if event.dtype.kind not in "biuf" or not np.isin(event, (0, 1)).all():
        raise InputError(
            "The event in Surv() must be 1 or True where it happened, and 0 or False where the time is censored, but "
            f"has {listing(pd.unique(event).tolist())}. Say which is the event, as in Surv(time, status == 2)."
        )
    return np.where(event == 1, 1.0, -1.0) * np.maximum(time, 1e-300)


# What a formula's rewritten code may call besides its own names. Saved models have these names in their code.
HELPERS = {"_number": _number, "_flag": _flag, "_survival": _survival}


@dataclass(frozen=True, eq=False)
class Expression:
    """Python code that computes a factor from columns.

    Attributes
    ----------
    text : as it was written
    code : the same with its `variables` renamed _v0, _v1, ... and its learned `transforms` _t0, _t1, ...
    names : the other names in it: constants by value, the rest as Imported or CallersObject
    """

    text: str
    code: str
    variables: tuple[str, ...]
    names: Mapping[str, Any]
    transforms: tuple[Transform, ...] = ()

    def run(self, chunk: Chunk | None, code: str | None = None, learn: Callable[..., Any] | None = None) -> Any:
        """Evaluate on complete rows. `code` may be one transform's call, which `learn` then receives."""
        columns = {} if chunk is None else {name: chunk.columns[name] for name in self.variables}
        scope = self._scope(columns, learn)
        try:
            with np.errstate(all="ignore"):  # what is not finite is refused by `evaluate`, by name
                return eval(_compiled(code or self.code), scope)
        except FairstatsError:
            raise
        except Exception as error:
            # Numbers that were read as text are a likely cause, and have a better message.
            for name, column in columns.items():
                if column.kind == "text":
                    check_not_numbers(name, column.counts())
            reason = " ".join(str(error).split())[:200].rstrip(".")
            raise InputError(f"The term {self.text} cannot be computed: {reason}.") from None

    def _scope(self, columns: Mapping[str, Column], learn: Callable[..., Any] | None) -> dict[str, Any]:
        """Every name that the code can see."""
        scope: dict[str, Any] = {"__builtins__": {"__import__": __import__}, "_learn": learn, **HELPERS}
        for name, value in self.names.items():
            scope[name] = value.get() if isinstance(value, Imported | CallersObject) else value
        for position, transform in enumerate(self.transforms):
            scope[f"_t{position}"] = transform
        for position, column in enumerate(columns.values()):
            scope[f"_v{position}"] = column.series()
        return scope

    def evaluate(self, chunk: Chunk) -> Column:
        """The value for each row. Numbers are float64, and may have several columns."""
        value = self.run(chunk)
        if isinstance(value, pd.Series | pd.DataFrame) and not value.index.equals(pd.RangeIndex(len(chunk))):
            raise self.not_rowwise()
        if np.ndim(value) not in (1, 2) or len(value) != len(chunk):
            raise InputError(f"The term {self.text} does not give one value for each row.")
        column = self._as_column(value)
        if not column.clean:
            self._check_defined(column, chunk)
        return column

    def _as_column(self, value: Any) -> Column:
        if np.ndim(value) == 1:
            return read_column(value if hasattr(value, "dtype") else pd.Series(value), self.text)
        matrix = np.asarray(value)
        if matrix.dtype.kind not in "biuf":
            raise InputError(f"The term {self.text} gives several columns that are not numbers.")
        return Column("number", matrix.astype(float, copy=False), bool(np.isfinite(matrix).all()))

    def _check_defined(self, column: Column, chunk: Chunk) -> None:
        """Refuse a value that is infinite or missing, and show the inputs of the first row that has one."""
        is_undefined = ~np.isfinite(column.values) if column.kind == "number" else column.missing()
        rows = np.flatnonzero(is_undefined.reshape(len(chunk), -1).any(axis=1))
        if not len(rows):
            return
        first_row = rows[:1]
        inputs = ", ".join(f"{name} = {listing(chunk.columns[name][first_row].counts())}" for name in self.variables)
        raise InputError(
            f"The term {self.text} is infinite or undefined on some rows, the first with {inputs}. "
            "Mend or drop those rows, or change the term."
        )

    def check_rowwise(self, chunk: Chunk, whole: Column) -> None:
        """Refuse an expression whose value for a row depends on the other rows, as x - x.mean() does.

        `whole` is its value on all of the chunk. A few rows are evaluated alone, and must give the same.
        """
        magnitude = float(np.abs(whole.values).max())
        for row in self._rows_to_probe(chunk, whole):
            one_row = slice(row, row + 1)
            try:
                alone = self.evaluate(chunk.take(one_row))
            except InputError:
                raise self.not_rowwise() from None
            if not _same_values(alone, whole[one_row], magnitude):
                raise self.not_rowwise()

    def _rows_to_probe(self, chunk: Chunk, whole: Column) -> set[int]:
        """Some that are evenly spaced, and those at which the value or any input is least or greatest."""
        rows = set(np.linspace(0, len(chunk) - 1, 6).astype(int).tolist())
        inputs = [chunk.columns[name] for name in self.variables]
        for column in (whole, *inputs):
            values = column.values.reshape(len(chunk), -1)[:, 0]
            rows |= {int(values.argmin()), int(values.argmax())}
        return rows

    def not_rowwise(self) -> InputError:
        """The error for an expression whose value for a row depends on the other rows."""
        return InputError(
            f"The term {self.text} depends on the other rows, so it would change with every batch of new data. "
            "Use center(x), standardize(x) or fixed numbers, which are remembered."
        )


def _same_values(first: Column, second: Column, magnitude: float) -> bool:
    """Whether two columns of one row agree, but for the rounding of numbers of that magnitude."""
    if first.kind != "number" or second.kind != "number":
        return first.counts() == second.counts()
    if first.values.shape != second.values.shape:
        return False
    return np.allclose(first.values, second.values, rtol=1e-9, atol=1e-12 * magnitude)


@dataclass(frozen=True, eq=False)
class Calculation(Computed):
    """An offset or a number of trials, from columns of numbers."""

    expression: Expression

    def __repr__(self) -> str:
        return self.expression.text

    @property
    def variables(self) -> tuple[str, ...]:
        return self.expression.variables

    def column(self, chunk: Chunk) -> Column:
        for name in self.variables:
            column = chunk.columns[name]
            if column.kind not in ("number", "flag"):
                raise InputError(f"{self} needs numbers, but {name!r} has {listing(column.counts(), 3)}.")
        if not len(chunk):
            return Column("number", np.empty(0), True)
        return self.expression.evaluate(chunk)
