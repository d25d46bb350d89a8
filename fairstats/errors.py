"""The exception and warning classes, and the helpers that word them."""

from __future__ import annotations

import difflib
import importlib
import numbers
import os
import sys
import warnings
from collections.abc import Collection, Hashable, Iterable
from types import FrameType
from typing import Any


class FairstatsError(Exception):
    """The root of every error that fairstats raises."""


class InputError(FairstatsError, ValueError):
    """The data, the formula or an argument cannot be used as given."""


class FileFormatError(InputError):
    """A saved model is damaged, too new, or not safe to open."""


class SeparationError(InputError):
    """Some columns predict a GLM's response perfectly, so no finite fit exists."""


class SolverError(FairstatsError):
    """A solution could not be certified."""


class ConvergenceError(SolverError):
    """An iterative fit did not settle."""


class MissingExtraError(FairstatsError, ImportError):
    """An optional dependency is not installed."""


class FairstatsWarning(UserWarning):
    """The root of every warning that fairstats gives."""


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside the package."""
    package = os.path.dirname(__file__) + os.sep
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FairstatsWarning, stacklevel=level)


def require(module: str, extra: str, purpose: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'{purpose} needs {module.partition(".")[0]}. Install it with: pip install "fairstats[{extra}]" '
            f'(in a clone: pip install ".[{extra}]")'
        ) from error


def listing(values: Iterable[object], most: int = 5) -> str:
    """Quote the first few values and count the rest."""
    items = list(values)
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def unknown_column(name: str, columns: Collection[str], where: str = "the data") -> InputError:
    """The error for a column that is not there, with the nearest name."""
    folded = {column.strip().casefold(): column for column in columns}
    near = difflib.get_close_matches(name.strip().casefold(), folded, n=1)
    hint = f"Did you mean {folded[near[0]]!r}?" if near else f"Its columns are {listing(columns, 8) or 'none'}."
    return InputError(f"There is no column {name!r} in {where}. {hint}")


def check_choice(name: str, value: object, options: Collection[str]) -> None:
    """Refuse an argument that is not one of the options, and list them."""
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {listing(options, 20)}, not {value!r}.")


def check_flag(name: str, value: object) -> bool:
    """Refuse anything but True or False: the text "no" would count as true."""
    if isinstance(value, str) or not isinstance(value, Hashable) or value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_number(name: str, value: Any, low: float, high: float = sys.float_info.max, *, strict: bool = False) -> float:
    """Return a real number within [low, high], or within (low, high) when `strict`."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not real or not (low < value < high if strict else low <= value <= high):
        if high >= sys.float_info.max:
            limits = "" if low <= -sys.float_info.max else f" {'above' if strict else 'of at least'} {low:g}"
        else:
            limits = f" {'strictly ' if strict else ''}between {low:g} and {high:g}"
        raise InputError(f"{name} must be a number{limits}, not {value!r}.")
    return float(value)


def check_integer(name: str, value: Any, low: int) -> int:
    """Return a whole number of at least `low`."""
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < low:
        raise InputError(f"{name} must be a whole number of at least {low}, not {value!r}.")
    return int(value)


def refuse_options(call: str, /, **given: object) -> None:
    """For options that another kind of the same call takes, and that this one would ignore."""
    if idle := [name for name, value in given.items() if value is not None]:
        raise InputError(f"{call} does not take {listing(idle)}.")
