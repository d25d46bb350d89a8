"""Who is left out of an audit for want of a prediction. If that differs by group, the audit cannot see it."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fairstats.audit.reading.grouping import Attribute
from fairstats.core.arrays import Array
from fairstats.data.columns import Label, fold
from fairstats.data.labels import labelled_index
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source

COLUMNS = ["n", "share"]


def count_by_group(source: Source | None, attributes: Sequence[Attribute], roles: Roles) -> Counter[tuple[str, Label]]:
    """The rows of `source` in each (attribute, group). A label that no audited row has is a group too."""
    if source is None:
        return Counter()

    def summarise(chunk: Chunk) -> Counter[tuple[str, Label]]:
        counts = Counter[tuple[str, Label]]()
        repeats = roles.repeats(chunk)
        for attribute in attributes:
            if attribute.name not in chunk.columns:
                continue
            spellings = {fold(label): label for label in attribute.labels} if attribute.text else {}
            for label, count in _count_labels(attribute, chunk, repeats).items():
                counts[attribute.name, spellings.get(fold(label), label)] += count
        return +counts  # without those that are zero

    return source.reduce(summarise) or Counter()


def _count_labels(attribute: Attribute, chunk: Chunk, repeats: Array | None) -> Mapping[Label, int]:
    """The rows in each of a number's bins, or else with each value that the chunk has."""
    if attribute.edges is None or attribute.by_value:
        return chunk.columns[attribute.name].counts(repeats)
    with_unknown = np.bincount(attribute.codes(chunk) + 1, repeats, len(attribute.labels) + 1)
    return dict(zip(attribute.labels, with_unknown[1:].astype(int).tolist(), strict=True))


def unscored_table(counts: Counter[tuple[str, Label]], audited: pd.Series) -> pd.DataFrame:
    """With each count's share of its whole group, the largest first. `audited` is the audit's count in each group."""
    sizes = dict(zip(audited.index, audited, strict=True))
    shares = {key: count / (count + sizes.get(key, 0)) for key, count in counts.items()}
    keys = sorted(shares, key=lambda key: (-shares[key], str(key)))
    rows = [(counts[key], shares[key]) for key in keys]
    return pd.DataFrame(rows, labelled_index(keys) if keys else None, COLUMNS)
