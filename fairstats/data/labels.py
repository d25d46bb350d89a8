"""Text labels: merging their spellings, and noticing labels that are not what they seem."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from fairstats.data.columns import Key, Label, fold, label_of
from fairstats.errors import InputError, NumbersAsTextError, listing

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


def group_label(group: Any) -> Label:
    """Of a group as a caller names it. One of an intersection may be a tuple."""
    return " & ".join(map(str, group)) if isinstance(group, tuple | list) else label_of(group)


def position_of(group: Any, labels: Sequence[Label]) -> int | None:
    """Where a group is among the labels, if need be without regard to case. None if that leaves it in doubt."""
    if (wanted := group_label(group)) in labels:
        return labels.index(wanted)
    folded = [fold(str(label)) for label in labels]
    spelt = fold(str(wanted))
    return folded.index(spelt) if folded.count(spelt) == 1 else None


def merge_spellings(name: Key, counts: Mapping[Label, int]) -> tuple[dict[Label, Label], str | None]:
    """Map each folded label to its commonest spelling. Also a note, if any label had several."""
    spellings: dict[Label, list[Label]] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], str(label))):
        spellings.setdefault(fold(label), []).append(label)
    canonical: dict[Label, Label] = {key: str(found[0]).strip() for key, found in spellings.items()}
    merged = [" = ".join(map(repr, found[:6])) for found in spellings.values() if len(found) > 1]
    if not merged:
        return canonical, None
    shown = "; ".join(merged[:5]) + (f"; and {len(merged) - 5:,} more" if len(merged) > 5 else "")
    return canonical, (
        f"Labels of {name!r} that differ only by case, outer spaces or Unicode form were merged: {shown}. "
        "To keep them apart, make the column a category."
    )


def _bare(label: Label) -> str:
    return _INCIDENTAL.sub("", unicodedata.normalize("NFD", str(fold(label)))).strip()


def near_spellings(name: Key, labels: Iterable[Label]) -> list[str]:
    """A note, if some labels that are kept apart look like one. Case and outer spaces were the caller's choice."""
    alike: dict[str, dict[str, str]] = {}
    for label in labels:
        if isinstance(label, str):
            alike.setdefault(_bare(label), {}).setdefault(label.strip().casefold(), label)
    if not (twins := [sorted(found.values()) for bare, found in alike.items() if bare and len(found) > 1]):
        return []
    # Two that differ only in Unicode's form would look the same on the screen.
    shown = (
        " and ".join(map(ascii if len(set(map(fold, each))) < len(each) else repr, each[:6])) for each in twins[:5]
    )
    return [
        f"Some labels of {name!r} look alike, but count as different: {'; '.join(shown)}. If they are one, mend them."
    ]


def look_alike(first: Label, second: Label) -> bool:
    """Whether two labels differ only in their accents and stops, or by one letter too many."""
    if not (isinstance(first, str) and isinstance(second, str)):
        return False
    short, long = sorted((_bare(first), _bare(second)), key=len)
    slip = len(long) > 3 and long.isalpha() and any(long[:at] + long[at + 1 :] == short for at in range(1, len(long)))
    return bool(short) and (short == long or slip)


def could_be_codes(values: Collection[Any], rows: int) -> bool:
    """Whether a column's distinct values are a few whole numbers, each on several rows."""
    return len(values) <= min(MAX_CODES, rows / 5) and all(float(value).is_integer() for value in values)


def measurements_note(name: Key, labels: Collection[Label], most: int = MAX_CODES) -> str | None:
    """What to say of a category whose labels are mostly numbers: fractions, or over `most` whole ones."""
    numbers = [str(label) for label in labels if _LOOKS_NUMERIC.fullmatch(str(label))]
    fractions = len(numbers) > 5 and not all(number.strip().lstrip("-").isdecimal() for number in numbers)
    if 2 * len(numbers) <= len(labels) or not (fractions or len(numbers) > most):
        return None
    return (
        f"{name!r} is a category whose {len(labels):,} labels are mostly numbers, as SPSS and Stata readers make of a "
        "measurement, so each value counts as a level. For the numbers, convert it with pd.to_numeric"
    )


def check_not_numbers(name: Key, counts: Mapping[Label, int]) -> None:
    """Refuse text that is mostly numbers or dates, which would become hundreds of dummies."""
    total = sum(counts.values())

    def mostly(pattern: re.Pattern[str]) -> bool:
        hits = [count for label, count in counts.items() if pattern.fullmatch(str(label))]
        return 2 * sum(hits) > total or (len(hits) > 10 and 2 * len(hits) > len(counts))

    if mostly(_LOOKS_DATED):
        raise date_error(name)
    if not mostly(_LOOKS_NUMERIC):
        return
    offending = [label for label in counts if not _PLAIN_NUMBER.fullmatch(str(label).strip())]
    offending.sort(key=lambda label: bool(_LOOKS_NUMERIC.fullmatch(str(label))))  # a stray word before "5,1"
    if {str(label).strip() for label in counts} - {"0", "1"}:  # those two give one fit whichever they are taken for
        found = f"such as {listing(counts, 3)}"
        found = f"these values are not plain numbers: {listing(offending)}" if offending else found
        raise NumbersAsTextError(
            f"{name!r} is text that mostly holds numbers; {found}. ",
            "Mend it and convert it with pd.to_numeric, or wrap it in C() if the values are labels.",
        )


def check_level_count(name: Key, count: int) -> None:
    if count > MAX_LEVELS:
        raise InputError(
            f"{name!r} is text with over {MAX_LEVELS:,} different values, so it looks like an identifier. "
            f"Leave it out, or wrap it in C() to fit a level for each.{TO_ABSORB}"
        )


def date_error(name: Key) -> InputError:
    return InputError(
        f"{name!r} holds dates or times. Use elapsed time instead, such as a number of days since a fixed date, "
        "or wrap it in C() for a level for each."
    )


def labelled_index(keys: list[tuple[Any, ...]], *more: str) -> pd.MultiIndex:
    """An (attribute, group) index in the order given. Labels of mixed types cannot be sorted."""
    levels, codes = [], []
    for values in zip(*keys, strict=True):
        distinct = list(dict.fromkeys(values))
        positions = {value: position for position, value in enumerate(distinct)}
        levels.append(pd.Index(distinct, dtype=object, tupleize_cols=False))
        codes.append([positions[value] for value in values])
    return pd.MultiIndex(levels, codes, names=["attribute", "group", *more])
