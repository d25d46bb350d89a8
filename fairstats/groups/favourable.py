"""Which end of a score is the good one. The data cannot say, so it is asked for and never assumed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairstats.data.columns import Label
from fairstats.data.labels import position_of
from fairstats.errors import InputError, advice, listing

ENDS = ("high", "low")


def is_several(favourable: Any) -> bool:
    """Whether it is a collection of labels, and not one label or an end."""
    return isinstance(favourable, list | tuple | set | frozenset | np.ndarray)


def direction_needed(purpose: str, labels: Sequence[Label] | None = None, argument: str = "favourable") -> InputError:
    """The error for a `purpose` that cannot do without a direction. The outcome may have two `labels`."""
    first, second = labels or ENDS
    return InputError(
        f"{purpose} needs to know which {'value' if labels else 'end'} is the good one for the person. ",
        advice("Pass {} ", **{argument: first}),
        advice("or {}.", **{argument: second}),
    )


def label_position(favourable: Any, labels: Sequence[Label] | None) -> int | None:
    """Which of two labels it names, if it names either."""
    if labels is None:
        return None
    if is_several(favourable):
        if len(favourable) != 1:
            raise InputError(f"There are two labels, so the favourable one must be one of them, not {favourable!r}.")
        (favourable,) = favourable
    return position_of(favourable, labels)


def high_is_good(
    favourable: Any, name: object, labels: Sequence[Label] | None = None, argument: str = "favourable"
) -> bool:
    """Reads "high", "low", or one of the two `labels` of the column `name`, of which the second is the high one.

    A label that is itself "high" or "low" means that label.
    """
    position = label_position(favourable, labels)
    if position is not None:
        return position == 1
    if isinstance(favourable, str) and favourable in ENDS:
        return favourable == "high"
    choices = listing(dict.fromkeys([*ENDS, *(labels or ())]))
    raise InputError(f"For {name}, {argument} must be one of {choices}, not {favourable!r}.")


def end(high: bool) -> str:
    """The name of the good end."""
    return "high" if high else "low"
