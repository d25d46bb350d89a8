"""The data's columns as training knew them: their kinds and labels, with which other rows must agree.

The first pass over the rows gives a `DataSummary`. The labels that it finds are checked, their spellings are merged,
and each column becomes a `Variable`, to which later rows are made to `conform`.
"""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairstats.core.arrays import MAX_SIDE, Array, check_side
from fairstats.data.columns import (
    Column,
    Key,
    Label,
    check_exact,
    check_finite,
    fold,
    in_order,
    label_of,
    stand_for_numbers,
)
from fairstats.data.roles import Roles, RowCounts
from fairstats.data.sources import EVERY_ROW, Chunk, merge_dicts
from fairstats.errors import InputError, NumbersAsTextError, listing

# How a column is used.
BARE = "bare"  # as a term by itself
CODED = "coded"  # inside C()
INSIDE = "inside"  # inside another expression
ABSORBED = "absorbed"  # after the bar
CLUSTER = "cluster"  # for clusters

MAX_LEVELS = 1_000
TO_ABSORB = ' Least squares and fair_gap can absorb any number of levels after a bar, as in "y ~ x | firm".'
# Whole numbers with no more values than this may be codes for groups.
MAX_CODES = 20

_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_LOOKS_NUMERIC = re.compile(r"[\s$€£¥(+−-]*[.,]?\d[\d.,\s'’_]*([eE][+-]?\d+)?[\s%)$€£¥]*")
# Accents, invisible characters, stray quotes and stops, and the marks that join words. Signs such as + and < matter.
_INCIDENTAL = re.compile(
    r"""[\u0300-\u036f\u00ad\u200b-\u200f\ufeff'"’`]|[.,;:!?。]+$|(?<=[^\W\d])[\s_.-]+(?=[^\W\d])"""
)
_LOOKS_DATED = re.compile(r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)([ T].*)?")


# The first pass: what is missing, what kind each column is, and which labels occur


@dataclass(eq=False, slots=True)
class ColumnSummary:
    """A column over some rows. Summaries of different rows add up.

    Attributes
    ----------
    counts : of each label, or None if they are not kept
    orders : the lists of categories that were met
    values : a number's distinct values, if those were asked for and are few
    """

    name: Key
    use: str
    kind: str
    width: int = 1
    counts: Counter[Label] | None = None
    orders: frozenset[tuple[Label, ...]] = frozenset()
    ordered: bool = False
    values: frozenset[float] | None = None

    @classmethod
    def of(cls, name: Key, use: str, column: Column, repeats: Array | None = None, few: bool = False) -> ColumnSummary:
        """Each row stands for its number of `repeats`. If `few`, a number's distinct values are asked for."""
        if use in (CODED, ABSORBED, CLUSTER):
            check_exact(name, column)
        if column.kind == "number" and use not in (CODED, ABSORBED):
            width = 1 if column.values.ndim == 1 else column.values.shape[1]
            values = _few_values(column.values) if few and width == 1 else None
            return cls(name, use, "number", width, values=values)
        if column.values.ndim > 1:
            raise InputError(f"{name} needs one value for each row, not several columns.")
        orders = [tuple(column.labels)] if column.kind == "category" and use != CLUSTER else []
        counts = Counter(column.counts(repeats))
        return cls(name, use, column.kind, 1, counts, frozenset(orders), column.ordered)._within_limits()

    def __add__(self, other: ColumnSummary) -> ColumnSummary:
        kinds = {self.kind, other.kind}
        if len(kinds) > 1 and kinds != {"text", "category"}:
            raise InputError(f"{self.name!r} is {self.kind} in some rows and {other.kind} in others. Give it one type.")
        counts = None
        if self.counts is not None and other.counts is not None:
            counts = Counter(merge_dicts(self.counts, other.counts))
        values = None
        if self.values is not None and other.values is not None:
            values = _few_values([*self.values, *other.values])
        merged = replace(
            self,
            kind="text" if "text" in kinds else self.kind,
            counts=counts,
            orders=self.orders | other.orders,
            ordered=self.ordered or other.ordered,
            values=values,
        )
        return merged._within_limits()

    def categories(self) -> tuple[Label, ...]:
        """All of a category's labels, whether or not they occur."""
        categories = tuple(in_order((label for order in self.orders for label in order), self.orders))
        if self.ordered and categories not in self.orders:
            raise InputError(f"The ordered categories of {self.name!r} differ between partitions. Give it one list.")
        return categories

    def _within_limits(self) -> ColumnSummary:
        """Stop as soon as there are too many levels, not after the last row."""
        if self.counts is None or len(self.counts) <= MAX_LEVELS or self.use in (ABSORBED, CLUSTER):
            return self
        if self.use == INSIDE:
            return replace(self, counts=None)
        n_levels = len(set(map(fold, self.counts))) if self.kind == "text" else len(self.counts)
        if self.use == BARE and self.kind == "text" and n_levels > MAX_LEVELS:
            check_not_numbers(self.name, self.counts)
            check_level_count(self.name, n_levels)
        if self.kind != "date" and n_levels > MAX_SIDE:
            check_side(n_levels, f"The levels of {self.name!r}", TO_ABSORB)
        return self


def _few_values(values: Any) -> frozenset[float] | None:
    """The distinct values, or None if they are too many to be codes. The first rows usually settle that."""
    if len(np.unique(values[:1000])) > MAX_CODES:
        return None
    distinct = pd.unique(np.ravel(values))
    return None if len(distinct) > MAX_CODES else frozenset(distinct.tolist())


@dataclass(frozen=True, eq=False)
class DataSummary:
    """How many rows can be used, and a summary of each column on those rows."""

    counts: RowCounts
    columns: Mapping[Key, ColumnSummary]

    @classmethod
    def of(
        cls, chunk: Chunk, names: Sequence[Key], uses: Mapping[Key, str], roles: Roles, few: Collection[Key]
    ) -> DataSummary:
        """`names` decide which rows are complete; the columns in `uses` are summarised on those rows.

        One that is not among `names` may be missing there. Numbers among `few` have their distinct values kept.
        """
        masks = {name: chunk.columns[name].missing() for name in names if not chunk.columns[name].clean}
        n_missing = {name: roles.size(chunk, mask) for name, mask in masks.items() if mask.any()}
        complete = chunk.take(chunk.complete(n_missing))
        usable = roles.usable(complete, ())
        roles.offset_of(usable)  # a bad offset is refused now, with the other bad values
        repeats = roles.counts_of(usable)
        columns = _summarise_columns(usable, set(names), uses, repeats, few) if len(usable) else {}
        used = roles.size(usable)
        counts = RowCounts(
            total=roles.size(chunk),
            used=used,
            missing={name: count for name, count in n_missing.items() if count},
            zero_weight=roles.size(complete) - used,
        )
        return cls(counts, columns)

    def __add__(self, other: DataSummary) -> DataSummary:
        return DataSummary(self.counts + other.counts, merge_dicts(self.columns, other.columns))


def _summarise_columns(
    usable: Chunk, complete: Collection[Key], uses: Mapping[Key, str], repeats: Array | None, few: Collection[Key]
) -> dict[Key, ColumnSummary]:
    """Each on the rows that have it. Those in `complete` are known to lack none."""
    summaries = {}
    for name, use in uses.items():
        rows = EVERY_ROW if name in complete else usable.complete([name])
        column = usable.columns[name] if rows is EVERY_ROW else usable.columns[name][rows]
        if len(column):
            check_finite(name, column)
            column_repeats = None if repeats is None else repeats[rows]
            summaries[name] = ColumnSummary.of(name, use, column, column_repeats, name in few)
    return summaries


# Labels: merging their spellings, and noticing those that are not what they seem


def merge_spellings(name: Key, counts: Mapping[Label, int]) -> tuple[dict[Label, Label], str | None]:
    """Map each folded label to its commonest spelling. Also a note, if any label had several."""
    variants: dict[Label, list[Label]] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], str(label))):
        variants.setdefault(fold(label), []).append(label)
    commonest: dict[Label, Label] = {folded: str(spellings[0]).strip() for folded, spellings in variants.items()}
    merged = [" = ".join(map(repr, spellings[:6])) for spellings in variants.values() if len(spellings) > 1]
    if not merged:
        return commonest, None
    shown = "; ".join(merged[:5])
    if len(merged) > 5:
        shown += f"; and {len(merged) - 5:,} more"
    return commonest, (
        f"Labels of {name!r} that differ only by case, outer spaces or Unicode form were merged: {shown}. "
        "To keep them apart, make the column a category."
    )


def bare_spelling(label: Label) -> str:
    """A folded label without its accents, stops and other incidental marks."""
    return _INCIDENTAL.sub("", unicodedata.normalize("NFD", str(fold(label)))).strip()


def near_spellings(name: Key, labels: Iterable[Label]) -> list[str]:
    """A note, if some labels that are kept apart look like one. Case and outer spaces were the caller's choice."""
    alike: dict[str, dict[str, str]] = {}
    for label in labels:
        if isinstance(label, str):
            spellings = alike.setdefault(bare_spelling(label), {})
            spellings.setdefault(label.strip().casefold(), label)
    twins = [sorted(spellings.values()) for bare, spellings in alike.items() if bare and len(spellings) > 1]
    if not twins:
        return []
    shown = "; ".join(map(_show_apart, twins[:5]))
    return [f"Some labels of {name!r} look alike, but count as different: {shown}. If they are one, mend them."]


def _show_apart(labels: Sequence[str]) -> str:
    """Two that differ only in Unicode's form would look the same on the screen, so those are shown escaped."""
    look_the_same = len(set(map(fold, labels))) < len(labels)
    return " and ".join(map(ascii if look_the_same else repr, labels[:6]))


def could_be_codes(values: Collection[Any], rows: int) -> bool:
    """Whether a column's distinct values are a few whole numbers, each on several rows."""
    return len(values) <= min(MAX_CODES, rows / 5) and all(float(value).is_integer() for value in values)


def measurements_note(name: Key, labels: Collection[Label], most: int = MAX_CODES) -> str | None:
    """What to say of a category whose labels are mostly numbers: fractions, or over `most` whole ones."""
    numbers = [str(label) for label in labels if _LOOKS_NUMERIC.fullmatch(str(label))]
    has_fractions = len(numbers) > 5 and not all(number.strip().lstrip("-").isdecimal() for number in numbers)
    if 2 * len(numbers) <= len(labels) or not (has_fractions or len(numbers) > most):
        return None
    return (
        f"{name!r} is a category whose {len(labels):,} labels are mostly numbers, as SPSS and Stata readers make of a "
        "measurement, so each value counts as a level. For the numbers, convert it with pd.to_numeric"
    )


def check_not_numbers(name: Key, counts: Mapping[Label, int]) -> None:
    """Refuse text that is mostly numbers or dates, which would become hundreds of dummies."""
    if _mostly_match(_LOOKS_DATED, counts):
        raise date_error(name)
    if not _mostly_match(_LOOKS_NUMERIC, counts):
        return
    if {str(label).strip() for label in counts} <= {"0", "1"}:  # those two give one fit whichever they are taken for
        return
    offending = [label for label in counts if not _PLAIN_NUMBER.fullmatch(str(label).strip())]
    offending.sort(key=lambda label: bool(_LOOKS_NUMERIC.fullmatch(str(label))))  # a stray word before "5,1"
    if offending:
        examples = f"these values are not plain numbers: {listing(offending)}"
    else:
        examples = f"such as {listing(counts, 3)}"
    raise NumbersAsTextError(
        f"{name!r} is text that mostly holds numbers; {examples}. ",
        "Mend it and convert it with pd.to_numeric, or wrap it in C() if the values are labels.",
    )


def _mostly_match(pattern: re.Pattern[str], counts: Mapping[Label, int]) -> bool:
    """Whether most rows match, or else most of many labels."""
    matching = [count for label, count in counts.items() if pattern.fullmatch(str(label))]
    most_rows = 2 * sum(matching) > sum(counts.values())
    most_labels = len(matching) > 10 and 2 * len(matching) > len(counts)
    return most_rows or most_labels


def check_level_count(name: Key, count: int) -> None:
    if count > MAX_LEVELS:
        raise InputError(
            f"{name!r} is text with over {MAX_LEVELS:,} different values, so it looks like an identifier. "
            f"Leave it out, or wrap it in C() to fit a level for each.{TO_ABSORB}"
        )


def date_error(name: Key) -> InputError:
    return InputError(
        f"{name!r} holds dates or times. Use elapsed time as a number instead, such as the days since a fixed date or "
        "a duration's .dt.days. For a predictor with a level for each value, wrap it in C()."
    )


# Making other rows agree with training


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
        """A label as training spelt it, or as it is if training never saw it."""
        if not self.spellings:
            return label
        # A file's reader turns "1" and "2" into numbers when no "3+" is among them.
        text = str(label)
        # A model saved in format 1 may keep apart two spellings that Unicode calls the same.
        caseless = text.strip().casefold()
        if caseless in self.spellings:
            return self.spellings[caseless]
        return self.spellings.get(fold(text), label)

    def conform(self, name: str, column: Column) -> Column:
        """The column as it was in training: finite, of the same kind, and spelt alike."""
        if column.clean and column.kind == self.kind == "number":
            return column
        check_finite(name, column)
        if self.spellings is not None:
            codes, labels = column.coded()
            respelt = [label if label in self._spelt else self.spell(label) for label in labels]
            return Column("text", codes, column.clean, respelt)
        if self.categories is not None:
            return self._as_category(name, column, self.categories)
        if column.kind == self.kind or self.kind not in _CONVERSIONS:
            return column
        return _CONVERSIONS[self.kind](name, column)

    def _as_category(self, name: str, column: Column, categories: tuple[Label, ...]) -> Column:
        """With training's categories, and any new ones after them."""
        codes, labels = column.coded()
        by_text: dict[Label, Label] = {str(label): label for label in categories}
        new = [label for label in column.counts() if str(label) not in by_text and label not in categories]
        are_numbers = stand_for_numbers(categories, self.ordered)
        # A new number has its place among numbers. A new label has none among ordered labels.
        have_a_place = stand_for_numbers(new, False) if are_numbers else not self.ordered
        if new and not have_a_place:
            raise InputError(
                f"{name!r} has values with no place among its categories in training: {listing(new)}. "
                f"Those were {listing(categories, 8)}. Recode or drop these rows."
            )
        levels = (*categories, *new)
        positions = {label: position for position, label in enumerate(levels)}
        recoding = np.array([positions.get(by_text.get(str(label), label), -1) for label in labels], dtype=np.intp)
        return Column("category", recoding[codes], column.clean, levels, ordered=self.ordered and not are_numbers)


def conform(chunk: Chunk, variables: Mapping[str, Variable], names: Iterable[str]) -> Chunk:
    """Complete rows with these columns as they were in training: finite, of the same kind, spelt alike."""
    return chunk.replacing({name: variables[name].conform(name, chunk.columns[name]) for name in names})


def _changed_kind(name: str, in_training: str, labels: Iterable[Label]) -> InputError:
    return InputError(f"{name!r} held {in_training} in training, but here has values such as {listing(labels, 3)}.")


def _as_numbers(name: str, column: Column) -> Column:
    counts = column.counts()
    if any(isinstance(label, str) for label in counts):
        if column.kind == "text":
            check_not_numbers(name, counts)
        raise _changed_kind(name, "numbers", counts)
    numbers = np.array([np.nan if isinstance(label, str) else label for label in column.labels], dtype=float)
    return Column("number", numbers[column.values], True)


def _as_flags(name: str, column: Column) -> Column:
    if wrong := [label for label in column.counts() if label not in (0, 1)]:
        raise _changed_kind(name, "True or False", wrong)
    codes, labels = column.coded()
    flags = np.array([label == 1 for label in labels], dtype=np.int8)
    return Column("flag", flags[codes], True, (False, True))


def _as_dates(name: str, column: Column) -> Column:
    """Text in the order year, month, day is unambiguous, and is how a CSV file holds dates."""
    codes, labels = column.coded()
    texts = [label if isinstance(label, str) else "" for label in labels]
    dates = pd.to_datetime(texts, errors="coerce", format="ISO8601")
    unreadable_rows = dates.isna()[codes]
    if wrong := [labels[code] for code in np.unique(codes[unreadable_rows])]:
        raise _changed_kind(name, "dates", wrong)
    return Column("date", codes, True, [label_of(date) for date in dates.fillna(dates.max())], dates)


_CONVERSIONS = {"number": _as_numbers, "flag": _as_flags, "date": _as_dates}
