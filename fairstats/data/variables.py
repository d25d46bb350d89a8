"""The data's columns as training knew them: their kinds and labels, with which other rows must agree."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fairstats.data.columns import Column, Key, Label, fold, label_of, stand_for_numbers
from fairstats.data.labels import check_not_numbers
from fairstats.data.sources import Chunk
from fairstats.errors import InputError, listing


@dataclass(frozen=True, eq=False)
class Variable:
    """A column of the data and its kind.

    Attributes
    ----------
    spellings : for text, the spelling that each folded label takes
    categories : for a category that an expression reads, all of its labels; they rank the rows if `ordered`
    """

    kind: str
    spellings: Mapping[Label, Label] | None = None
    categories: tuple[Label, ...] | None = None
    ordered: bool = False

    @cached_property
    def _spelt(self) -> frozenset[Label]:
        return frozenset((self.spellings or {}).values())

    def spell(self, label: Label) -> Label:
        # A file's reader turns "1" and "2" into numbers when no "3+" is among them.
        if not self.spellings:
            return label
        # A model saved in format 1 may keep apart two spellings that Unicode calls the same.
        return self.spellings.get(str(label).strip().casefold(), self.spellings.get(fold(str(label)), label))

    def conform(self, name: str, column: Column) -> Column:
        if column.clean and column.kind == self.kind == "number":
            return column
        check_finite(name, column)
        if self.spellings is not None:
            (codes, labels), spelt = column.coded(), self._spelt
            return Column("text", codes, column.clean, [each if each in spelt else self.spell(each) for each in labels])
        if self.categories is not None:
            return self._as_category(name, column, self.categories)
        convert = {"number": _as_numbers, "flag": _as_flags, "date": _as_dates}.get(self.kind)
        return column if convert is None or column.kind == self.kind else convert(name, column)

    def _as_category(self, name: str, column: Column, categories: tuple[Label, ...]) -> Column:
        codes, labels = column.coded()
        known: dict[Label, Label] = {str(label): label for label in categories}
        new = [label for label in column.counts() if str(label) not in known and label not in categories]
        numbers = stand_for_numbers(categories, self.ordered)
        if new and (not stand_for_numbers(new, False) if numbers else self.ordered):
            raise InputError(
                f"{name!r} has values with no place among its categories in training: {listing(new)}. "
                f"Those were {listing(categories, 8)}. Recode or drop these rows."
            )
        levels = (*categories, *new)
        places = {label: place for place, label in enumerate(levels)}
        moved = np.array([places.get(known.get(str(label), label), -1) for label in labels], dtype=np.intp)
        return Column("category", moved[codes], column.clean, levels, ordered=self.ordered and not numbers)


def check_finite(name: Key, column: Column) -> None:
    if column.kind == "number" and not column.clean and np.isinf(column.values).any():
        raise InputError(f"{name!r} has infinite values. Mend or drop those rows.")


def conform(chunk: Chunk, variables: Mapping[str, Variable], names: Iterable[str]) -> Chunk:
    """Complete rows with these columns as they were in training: finite, of the same kind, spelt alike."""
    return chunk.replacing({name: variables[name].conform(name, chunk.columns[name]) for name in names})


def _changed(name: str, held: str, found: Iterable[Label]) -> InputError:
    return InputError(f"{name!r} held {held} in training, but here has values such as {listing(found, 3)}.")


def _as_numbers(name: str, column: Column) -> Column:
    found = column.counts()
    if any(isinstance(label, str) for label in found):
        if column.kind == "text":
            check_not_numbers(name, found)
        raise _changed(name, "numbers", found)
    numbers = np.array([np.nan if isinstance(label, str) else label for label in column.labels], dtype=float)
    return Column("number", numbers[column.values], True)


def _as_flags(name: str, column: Column) -> Column:
    if wrong := [label for label in column.counts() if label not in (0, 1)]:
        raise _changed(name, "True or False", wrong)
    codes, labels = column.coded()
    return Column("flag", np.array([label == 1 for label in labels], dtype=np.int8)[codes], True, (False, True))


def _as_dates(name: str, column: Column) -> Column:
    """Text in the order year, month, day is unambiguous, and is how a CSV file holds dates."""
    codes, labels = column.coded()
    dates = pd.to_datetime(
        [label if isinstance(label, str) else "" for label in labels], errors="coerce", format="ISO8601"
    )
    if wrong := [labels[code] for code in np.unique(codes[dates.isna()[codes]])]:
        raise _changed(name, "dates", wrong)
    return Column("date", codes, True, [label_of(date) for date in dates.fillna(dates.max())], dates)
