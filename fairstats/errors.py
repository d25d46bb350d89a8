"""The exception and warning classes, and the helpers that word them."""

import difflib
import importlib
import inspect
import math
import numbers
import os
import sys
import warnings
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Argument:
    """An argument that a message mentions, perhaps with a value. The command line shows its flag instead."""

    name: str
    value: object = ""

    def __str__(self) -> str:
        if isinstance(self.value, str) and self.value:
            return f'{self.name}="{self.value}"'
        return f"{self.name}={self.value}"


class Message(str):
    """Text that keeps the `parts` it was joined from, so that the arguments in it can be spelt another way."""

    parts: list[str | Argument]

    def __new__(cls, *parts: str | Argument) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = []
        for part in parts:
            if isinstance(part, Message):
                message.parts.extend(part.parts)
            else:
                message.parts.append(part)
        return message


def advice(template: str, **arguments: object) -> Message:
    """Text with an argument in place of each {}. The template is the package's own, and never holds a user's text."""
    opening, *texts = template.split("{}")
    parts: list[str | Argument] = [opening]
    for (name, value), text_after in zip(arguments.items(), texts, strict=True):
        parts += [Argument(name, value), text_after]
    return Message(*parts)


def just_above(least: float) -> float:
    """The next number of three digits, for a message that gives the least value that works."""
    exponent = math.floor(math.log10(max(least, 1e-12)))
    step = 10 ** (exponent - 2)
    return float(f"{(least // step + 1) * step:.3g}")


class FairstatsError(Exception):
    """The root of every error that fairstats raises."""

    def __init__(self, *parts: str) -> None:
        super().__init__(Message(*parts))


class InputError(FairstatsError, ValueError):
    """The data, the formula or an argument cannot be used as given."""


class UnknownColumnError(InputError):
    """No column has the name that was given, or a name like it."""


class NumbersAsTextError(InputError):
    """A column of numbers was read as text."""


class FileFormatError(InputError):
    """A saved model is damaged, too new, or not safe to open."""


class SeparationError(InputError):
    """Some columns predict a GLM's response perfectly, so no finite fit exists."""


class InfeasibleError(InputError):
    """No useful model meets all the bounds. The message gives the best values that were reached."""


class TooFewRows(InputError):
    """No limit on the training rows keeps the population within a bound, with the confidence that was asked for."""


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
    frame = inspect.currentframe()
    depth = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame = frame.f_back
        depth += 1
    warnings.warn(message, FairstatsWarning, stacklevel=depth)


def require(module: str, extra: str, purpose: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise MissingExtraError(
            f'{purpose} needs {package}. Install it with: pip install "fairstats[{extra}]" '
            f'(in a clone: pip install ".[{extra}]")'
        ) from error


def listing(values: Iterable[object], most: int = 5) -> str:
    """Quote the first few values and count the rest."""
    items = list(values)
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def unknown_column(name: str, columns: Collection[str]) -> InputError:
    """The error for a column that is not there, with the nearest name."""
    folded = {column.strip().casefold(): column for column in columns}
    problem = f"There is no column {name!r} in the data."
    near = difflib.get_close_matches(name.strip().casefold(), folded, n=1)
    if near:
        return InputError(f"{problem} Did you mean {folded[near[0]]!r}?")
    return UnknownColumnError(f"{problem} Its columns are {listing(columns, 8) or 'none'}.")


def unknown_name(what: str, name: object, options: Collection[object]) -> InputError:
    """The error for an attribute, a group or a term that is not there, with the nearest one."""
    folded = {str(option).casefold(): option for option in options}
    near = difflib.get_close_matches(str(name).casefold(), folded, n=1, cutoff=0.4)
    hint = f" Did you mean {folded[near[0]]!r}?" if near else ""
    return InputError(f"{name!r} is not {what}.{hint} The choices are {listing(options, 12)}.")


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
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if is_real:
        is_within = low < value < high if strict else low <= value <= high
        if is_within:
            return float(value)
    raise InputError(f"{name} must be {_number_within(low, high, strict)}, not {value!r}.")


def _number_within(low: float, high: float, strict: bool) -> str:
    """The range in words. An end at the largest float, or past it, is no limit."""
    if high < sys.float_info.max:
        between = "strictly between" if strict else "between"
        return f"a number {between} {low:g} and {high:g}"
    if low > -sys.float_info.max:
        return f"a number above {low:g}" if strict else f"a number of at least {low:g}"
    return "a number"


def check_integer(name: str, value: Any, low: int) -> int:
    """Return a whole number of at least `low`."""
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < low:
        raise InputError(f"{name} must be a whole number of at least {low}, not {value!r}.")
    return int(value)


def refuse_options(call: str, /, **given: object) -> None:
    """For options that another kind of the same call takes, and that this one would ignore."""
    ignored = [name for name, value in given.items() if value is not None]
    if ignored:
        raise InputError(f"{call} does not take {listing(ignored)}.")
