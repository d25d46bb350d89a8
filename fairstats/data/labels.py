"""Groups by their labels: finding the one that a caller names, and indexing a table by them."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from fairstats.data.columns import Label, fold, label_of
from fairstats.data.variables import bare_spelling


def group_label(group: Any) -> Label:
    """Of a group as a caller names it. One of an intersection may be a tuple."""
    return " & ".join(map(str, group)) if isinstance(group, tuple | list) else label_of(group)


def position_of(group: Any, labels: Sequence[Label]) -> int | None:
    """Where a group is among the labels, if need be without regard to case. None if that leaves it in doubt."""
    wanted = group_label(group)
    if wanted in labels:
        return labels.index(wanted)
    folded_labels = [fold(str(label)) for label in labels]
    folded = fold(str(wanted))
    return folded_labels.index(folded) if folded_labels.count(folded) == 1 else None


def look_alike(first: Label, second: Label) -> bool:
    """Whether two labels differ only in their accents and stops, or by one letter too many."""
    if not (isinstance(first, str) and isinstance(second, str)):
        return False
    short, long = sorted((bare_spelling(first), bare_spelling(second)), key=len)
    if not short:
        return False
    if short == long:
        return True
    is_word = len(long) > 3 and long.isalpha()
    return is_word and any(long[:letter] + long[letter + 1 :] == short for letter in range(1, len(long)))


def labelled_index(keys: list[tuple[Any, ...]], *more: str) -> pd.MultiIndex:
    """An (attribute, group) index in the order given. Labels of mixed types cannot be sorted."""
    levels = []
    codes = []
    for values in zip(*keys, strict=True):
        distinct = list(dict.fromkeys(values))
        positions = {value: position for position, value in enumerate(distinct)}
        levels.append(pd.Index(distinct, dtype=object, tupleize_cols=False))
        codes.append([positions[value] for value in values])
    return pd.MultiIndex(levels, codes, names=["attribute", "group", *more])
