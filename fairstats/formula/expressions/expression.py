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
    return value.astype(float) if getattr(getattr(value, "dtype", None), "kind", None) == "b" else value


def _survival(time: Any, event: Any = 1.0) -> Array:
    """The time of an event, or minus the time of censoring. A time of 0 becomes a tiny one, to keep its sign."""
    time, event = np.broadcast_arrays(np.asarray(time), np.asarray(event))
    if time.dtype.kind not in "iuf" or (time < 0).any():
        raise InputError(
            f"The times in Surv() must be numbers of at least 0, not {listing(np.sort(time)[:1].tolist())}."
        )
    if event.dtype.kind not in "biuf" or not np.isin(event, (0, 1)).all():
        raise InputError(
            f"The event in Surv() must be 1 or True where it happened, and 0 or False where the time is censored, but "
            f"has "
            f"{listing(pd.unique(event).tolist())}. Say which is the event, as in Surv(time, status == 2)."
        )
    return np.where(event == 1, 1.0, -1.0) * np.maximum(time, 1e-300)


HELPERS = {"_number": _number, "_survival": _survival}


@dataclass(frozen=True, eq=False)
class Expression:
    """`code` is `text` with its columns renamed _v0, _v1, ... and its learned transforms _t0, _t1, ...

    `names` holds the other names in it: constants by value, the rest as Imported or CallersObject.
    """

    text: str
    code: str
    variables: tuple[str, ...]
    names: Mapping[str, Any]
    transforms: tuple[Transform, ...] = ()

    def run(self, chunk: Chunk | None, code: str | None = None, learn: Callable[..., Any] | None = None) -> Any:
        """Evaluate on complete rows. `code` may be one transform's call, which `learn` then receives."""
        scope: dict[str, Any] = {"__builtins__": {"__import__": __import__}, "_learn": learn, **HELPERS}
        for name, value in self.names.items():
            scope[name] = value.get() if isinstance(value, Imported | CallersObject) else value
        scope.update({f"_t{position}": transform for position, transform in enumerate(self.transforms)})
        columns = {} if chunk is None else {name: chunk.columns[name] for name in self.variables}
        scope.update({f"_v{position}": column.series() for position, column in enumerate(columns.values())})
        try:
            with np.errstate(all="ignore"):  # what is not finite is refused below, by name
                return eval(_compiled(code or self.code), scope)
        except FairstatsError:
            raise
        except Exception as error:
            for name, column in columns.items():
                if column.kind == "text":
                    check_not_numbers(name, column.counts())
            reason = " ".join(str(error).split())[:200].rstrip(".")
            raise InputError(f"The term {self.text} cannot be computed: {reason}.") from None

    def evaluate(self, chunk: Chunk) -> Column:
        """The value for each row. Numbers are float64, and may have several columns."""
        value = self.run(chunk)
        if isinstance(value, pd.Series | pd.DataFrame) and not value.index.equals(pd.RangeIndex(len(chunk))):
            raise self.not_rowwise()
        if np.ndim(value) not in (1, 2) or len(value) != len(chunk):
            raise InputError(f"The term {self.text} does not give one value for each row.")
        if np.ndim(value) == 2:
            matrix = np.asarray(value)
            if matrix.dtype.kind not in "biuf":
                raise InputError(f"The term {self.text} gives several columns that are not numbers.")
            column = Column("number", matrix.astype(float, copy=False), bool(np.isfinite(matrix).all()))
        else:
            column = read_column(value if hasattr(value, "dtype") else pd.Series(value), self.text)
        if not column.clean:
            bad = ~np.isfinite(column.values) if column.kind == "number" else column.missing()
            rows = np.flatnonzero(bad.reshape(len(chunk), -1).any(axis=1))
            if len(rows):
                first = {name: chunk.columns[name][rows[:1]].counts() for name in self.variables}
                inputs = ", ".join(f"{name} = {listing(value)}" for name, value in first.items())
                raise InputError(
                    f"The term {self.text} is infinite or undefined on some rows, the first with {inputs}. "
                    "Mend or drop those rows, or change the term."
                )
        return column

    def check_rowwise(self, chunk: Chunk, whole: Column) -> None:
        """Refuse an expression whose value for a row depends on the other rows, as x - x.mean() does."""
        probes = set(np.linspace(0, len(chunk) - 1, 6).astype(int).tolist())
        for column in (whole, *(chunk.columns[name] for name in self.variables)):
            values = column.values.reshape(len(chunk), -1)[:, 0]
            probes |= {int(values.argmin()), int(values.argmax())}
        size = float(np.abs(whole.values).max())
        for row in probes:
            rows = slice(row, row + 1)
            try:
                alone = self.evaluate(chunk.take(rows))
            except InputError:
                raise self.not_rowwise() from None
            if alone.kind == whole.kind == "number":
                same = alone.values.shape == whole.values[rows].shape
                same = same and np.allclose(alone.values, whole.values[rows], rtol=1e-9, atol=1e-12 * size)
            else:
                same = alone.counts() == whole[rows].counts()
            if not same:
                raise self.not_rowwise()

    def not_rowwise(self) -> InputError:
        return InputError(
            f"The term {self.text} depends on the other rows, so it would change with every batch of new data. "
            "Use center(x), standardize(x) or fixed numbers, which are remembered."
        )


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
        for name in (name for name in self.variables if chunk.columns[name].kind not in ("number", "flag")):
            raise InputError(f"{self} needs numbers, but {name!r} has {listing(chunk.columns[name].counts(), 3)}.")
        return self.expression.evaluate(chunk) if len(chunk) else Column("number", np.empty(0), True)
