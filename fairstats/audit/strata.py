"""The categories that `by` splits the rows into."""

from __future__ import annotations

from typing import Any

from fairstats.data.columns import Key
from fairstats.data.frames import column_or_extra
from fairstats.errors import InputError


def by_columns(by: Any, columns: list[str], extras: dict[Key, Any]) -> list[Key]:
    """The columns that `by` names: one, several as in "a + b" or ["a", "b"], or values, which go into `extras`."""
    if isinstance(by, str) and by not in columns:
        names: list[Key] = [name.strip().strip("`") for name in by.split("+")]
    elif isinstance(by, list | tuple) and by and all(isinstance(name, str) and name in columns for name in by):
        names = list(by)
    else:
        return [] if (key := column_or_extra("by", by, extras)) is None else [key]
    if len(set(names)) < len(names):
        raise InputError(f"by names a column twice, in {by!r}.")
    return names
