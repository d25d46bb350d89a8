"""Stata's files, whose numbers may have labels."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from fairstats.errors import listing, warn

# Between a repeated label and its code. Stata ends its strings with this character, so no label has it.
_TAG = "\0"


def read_stata(path: Path) -> pd.DataFrame:
    """With a category for each labelled column. Codes that share a label become one level."""
    with pd.read_stata(path, iterator=True) as reader:
        # pandas refuses a column in which two codes have one label. It has no public way to tell which set of labels
        # is a column's, so they cannot be applied here instead. They are made distinct in the dicts that it will use.
        for labels in reader.value_labels().values():
            _tag_repeated(labels)
        frame = reader.read()
    for name in frame.select_dtypes("category"):
        frame[name] = _merge_tagged(frame[name], name)
    return frame


def read_without_labels(path: Path) -> pd.DataFrame:
    return pd.read_stata(path, convert_categoricals=False)


def _tag_repeated(labels: dict[int, str]) -> None:
    """Add its code, in place, to each label that several codes have."""
    counts = Counter(labels.values())
    labels.update({code: f"{label}{_TAG}{code}" for code, label in labels.items() if counts[label] > 1})


def _merge_tagged(column: pd.Series, name: str) -> pd.Categorical:
    """Take the tags off, and make one level of those that are then alike."""
    labels = [level.partition(_TAG)[0] if isinstance(level, str) else level for level in column.cat.categories]
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        warn(f"Several codes of {name!r} have the label {listing(repeated)}, and count as one level.")
    new_codes, levels = pd.factorize(pd.Index(labels, dtype=object))
    new_codes = np.r_[new_codes, -1]  # so that -1, the code of a missing value, stays -1
    return pd.Categorical.from_codes(new_codes[column.cat.codes], list(levels), ordered=True)


def restore_numbers(frame: pd.DataFrame, stored: pd.DataFrame) -> None:
    """Turn columns whose values mostly have no label back into the `stored` numbers, in place.

    pandas makes a category of any number with value labels, even an age with one for "refused".
    """
    lost_labels = []
    for name in frame.select_dtypes("category"):
        values = frame[name].dropna().unique()
        labels = [value for value in values if isinstance(value, str)]
        if 2 * len(labels) < len(values):
            frame[name] = stored[name].astype(float).where(frame[name].notna())
            lost_labels += [f"{name} = {label}" for label in labels]
    if lost_labels:
        warn(
            f"Columns whose values mostly have no label are read as numbers, and so are {listing(lost_labels)}. "
            "Pass --na for any that means missing."
        )
